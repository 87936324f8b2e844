"""FBGEMM's arithmetic on jagged tensors, as padding or unpadding and dense ops."""

import operator
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from ..ir.elements import Unsupported, widened
from ..ir.loops import cast, compute, reshape, sum_products
from ..ir.sizes import Size, divided, product
from ..ir.views import Tensor, as_column, broadcast_dim, swap, without
from .contractions import matmul
from .jagged import segment_reduce, to_padded, unpadded
from .reductions import softmax
from .registry import Call, translates


def _register_with_dense(name: str, body: Any) -> None:
    @translates(f"fbgemm::{name}", first_result=f"fbgemm::{name}_forward")
    def translate(call: Call, values: Tensor, offsets: Sequence[Tensor], *dense: Tensor) -> Any:
        for operand in dense:
            values = compute(body, values, unpadded(call, operand, offsets, values.shape[0]))
        return values, offsets


_register_with_dense("jagged_dense_elementwise_mul", operator.mul)
_register_with_dense("jagged_dense_elementwise_add_jagged_output", operator.add)
_register_with_dense("jagged_dense_dense_elementwise_add_jagged_output", operator.add)


@translates("fbgemm::jagged_dense_elementwise_add")
def add_to_dense(call: Call, values: Tensor, offsets: Sequence[Tensor], dense: Tensor) -> Tensor:
    padded = to_padded(call, values, offsets, dense.shape[1 : 1 + len(offsets)])
    return compute(operator.add, padded, dense)


@translates("fbgemm::jagged_dense_elementwise_mul_backward")
def multiply_backward(
    call: Call, gradient: Tensor, offsets: Sequence[Tensor], dense: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    widths = dense.shape[1 : 1 + len(offsets)]
    return (
        compute(operator.mul, gradient, unpadded(call, dense, offsets, values.shape[0])),
        to_padded(call, compute(operator.mul, gradient, values), offsets, widths),
    )


@translates("fbgemm::jagged_softmax", first_result="fbgemm::jagged_softmax_forward")
def row_softmax(call: Call, values: Tensor, offsets: Tensor, width: Size) -> Any:
    weights = softmax(to_padded(call, values, offsets, width, -torch.inf), 1).weights
    return unpadded(call, weights, offsets, values.shape[0]), offsets


@translates("fbgemm::jagged_softmax_backward")
def row_softmax_backward(
    call: Call, gradient: Tensor, weights: Tensor, offsets: Tensor, width: Size
) -> Tensor:
    g, w = (to_padded(call, x, offsets, width) for x in (gradient, weights))
    mean = sum_products([1], g, w, widened(call.dtype))
    padded = compute(lambda g, w, mean: (mean.like(g) - mean) * w, g, w, mean)
    return unpadded(call, padded, offsets, gradient.shape[0])


@translates("fbgemm::jagged_dense_bmm", first_result="fbgemm::jagged_dense_bmm_forward")
def rows_times_dense(
    call: Call, values: Tensor, offsets: Tensor, dense: Tensor, width: Size
) -> Any:
    padded = matmul(to_padded(call, values, offsets, width), dense, call.dtype)
    return unpadded(call, padded, offsets, values.shape[0]), offsets


@translates("fbgemm::jagged_jagged_bmm fbgemm::jagged_jagged_bmm_forward")
def rows_times_rows(call: Call, a: Tensor, b: Tensor, offsets: Tensor, width: Size) -> Tensor:
    a, b = (to_padded(call, x, offsets, width) for x in (a, b))
    return matmul(swap(a, 1, 2), b, call.dtype)


def _by_heads(call: Call, vectors: Tensor, values: Tensor, offsets: Tensor) -> list[Tensor]:
    """From a vector for each row and head: each token's entry of it, and its values, by heads."""
    symbols, rows = call.ir.symbols, offsets.shape[0] - 1
    example_vectors, example_rows = symbols.example(vectors.shape[0]), symbols.example(rows)
    if not example_vectors or not example_rows:
        raise Unsupported("without rows, or with a number of them that depends on data")
    heads = example_vectors // example_rows
    symbols.require(sympy.Eq(vectors.shape[0], heads * rows), "each row must have as many heads")
    vectors = swap(reshape(vectors, [rows, heads, vectors.shape[1]]), 1, 2)
    return [
        as_column(unpadded(call, vectors, offsets, values.shape[0])),
        reshape(values, [values.shape[0], heads, divided(values.shape[1], heads)]),
    ]


@translates(
    "fbgemm::batched_dense_vec_jagged_2d_mul fbgemm::batched_dense_vec_jagged_2d_mul_forward"
)
def vectors_times_rows(call: Call, vectors: Tensor, values: Tensor, offsets: Tensor) -> Tensor:
    weights, values = _by_heads(call, vectors, values, offsets)
    terms = compute(operator.mul, cast(weights, widened(call.dtype)), values)
    sums = segment_reduce(call, "sum", terms, offsets, width=vectors.shape[1])
    return reshape(sums, [product(sums.shape[:2]), sums.shape[2]])


@translates("fbgemm::batched_dense_vec_jagged_2d_mul_backward")
def vectors_times_rows_backward(
    call: Call, gradient: Tensor, vectors: Tensor, values: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    weights, by_heads = _by_heads(call, vectors, values, offsets)
    rows, width = offsets.shape[0] - 1, vectors.shape[1]
    gradient = reshape(gradient, [rows, *by_heads.shape[1:]])
    repeated = Tensor(gradient.value, (gradient.dims[0], broadcast_dim(width), *gradient.dims[1:]))
    gradient = unpadded(call, repeated, offsets, values.shape[0])
    of_weights = without(sum_products([2], gradient, by_heads, widened(call.dtype)), [2])
    of_vectors = swap(to_padded(call, of_weights, offsets, width), 1, 2)
    of_values = compute(operator.mul, gradient, weights)
    return (
        Tensor(of_vectors.value, (of_vectors.dims[0] + of_vectors.dims[1], of_vectors.dims[2])),
        Tensor(of_values.value, (of_values.dims[0], of_values.dims[1] + of_values.dims[2])),
    )
