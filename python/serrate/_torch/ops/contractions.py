"""Matrix products and attention, each as one op with all of its dimensions apart."""

import math
import operator

import torch

from ..ir.elements import Unsupported, widened
from ..ir.loops import cast, compute, iota, sum_products
from ..ir.sizes import divided
from ..ir.views import Tensor, broadcast_dim, swap, without
from .random import drop
from .reductions import Softmax, softmax
from .registry import Call, translates


def matmul(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """As `torch.matmul`, with a result in `dtype`, which may be wider than the operands' type."""
    *batch, rows, inner = ((),) * (a.rank == 1) + a.dims
    left = Tensor(a.value, (*batch, rows, (), inner))
    *batch, inner, columns = b.dims + ((),) * (b.rank == 1)
    right = Tensor(b.value, (*batch, (), columns, inner))
    unit_dims = [-1] + [-2] * (b.rank == 1) + [-3] * (a.rank == 1)
    return without(sum_products([-1], left, right, dtype), unit_dims)


@translates("matmul mm.default bmm.default mv dot")
def matmul_op(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return matmul(cast(a, call.dtype), cast(b, call.dtype), call.dtype)


@translates("linear")
def linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    weight = swap(weight, 0, -1)
    return matmul_op(call, x, weight) if bias is None else add_matmul(call, bias, x, weight)


@translates("addmm.default baddbmm.default addmv")
def add_matmul(call: Call, bias: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A product of halves stays in f32 until it has been scaled and has its bias."""
    alpha, beta = call.options.get("alpha", 1), call.options.get("beta", 1)
    result = matmul(cast(a, call.dtype), cast(b, call.dtype), widened(call.dtype))
    if alpha != 1:
        result = compute(lambda x: x * alpha, result)
    if beta == 0:
        return result
    return compute(
        lambda x, bias: x + (bias if beta == 1 else x.like(bias) * beta),
        result,
        cast(bias, call.dtype),
    )


@translates("addbmm")
def add_matmuls(call: Call, bias: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A sum over the batch is one product with a longer inner dimension."""
    left = Tensor(a.value, (a.dims[1], a.dims[0] + a.dims[2]))
    right = Tensor(b.value, (b.dims[0] + b.dims[1], b.dims[2]))
    return add_matmul(call, bias, left, right)


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    group = broadcast_dim(divided(query.shape[-3], x.shape[-3]))
    return Tensor(x.value, (*x.dims[:-3], x.dims[-3] + group, *x.dims[-2:]))


def _attention_weights(
    call: Call, query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool
) -> Softmax:
    scale = call.options["scale"]
    scores = matmul(query, swap(key, -1, -2), widened(call.dtype))
    if scale is None:
        scores = compute(lambda s: s * s.like(query.shape[-1]).math("rsqrt"), scores)
    elif scale != 1:
        scores = compute(lambda s: s * scale, scores)
    if is_causal:
        rows, columns = (iota(call.ir, scores.shape[dim], dim, 2) for dim in (-2, -1))
        scores = compute(lambda s, i, j: (j <= i).choose(s, -math.inf), scores, rows, columns)
    if mask is not None and mask.dtype == torch.bool:
        scores = compute(lambda s, kept: kept.choose(s, -math.inf), scores, mask)
    elif mask is not None:
        scores = compute(operator.add, scores, mask)
    return softmax(scores, -1, zeroes_masked_rows=True)


@translates("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
) -> Tensor:
    query, key, value = (cast(x, call.dtype) for x in (query, key, value))
    if call.options.get("enable_gqa"):
        key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    weights = _attention_weights(call, query, key, mask, is_causal).weights
    return matmul(drop(call, weights, dropout)[0] if dropout else weights, value, weights.dtype)


@translates("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    call: Call, query: Tensor, key: Tensor, value: Tensor, dropout: float, is_causal: bool
) -> tuple[Tensor, Tensor]:
    """Also gives the logarithm of each query's sum of exponentials."""
    if dropout:
        raise Unsupported("with dropout")
    key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    weights, peak, total = _attention_weights(
        call, query, key, call.options["attn_mask"], is_causal
    )
    logarithm = compute(lambda peak, total: peak + total.math("log"), peak, total)
    return matmul(weights, value, weights.dtype), without(logarithm, [-1])
