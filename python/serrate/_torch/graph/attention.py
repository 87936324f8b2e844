"""Attention as PyTorch's fused kernels, which never store its scores.

A trace holds it as two opaque ops with rules, so its batch and its heads may be split. In the graph
these become the ATen ops for the device.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from ..opaque import register_rule
from .emitter import Emitter, aten
from .fields import Field

_LIBRARY = torch.library.Library("serrate", "FRAGMENT")
_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? bias"
_OPTIONS = "bool is_causal, float? scale"
_LIBRARY.define(f"attention({_OPERANDS}, {_OPTIONS}) -> (Tensor, Tensor)")
_LIBRARY.define(
    f"attention_backward({_OPERANDS}, Tensor gradient, Tensor result, Tensor totals, {_OPTIONS})"
    " -> (Tensor, Tensor, Tensor)"
)
_FORWARD, _BACKWARD = torch.ops.serrate.attention, torch.ops.serrate.attention_backward
register_rule(_FORWARD, "bhqd,bhkd,bhkd,bhqk->bhqd,bhq; whole qkd; flops 4bhqkd")
register_rule(
    _BACKWARD, "bhqd,bhkd,bhkd,bhqk,bhqd,bhqd,bhq->bhqd,bhkd,bhkd; whole qkd; flops 10bhqkd"
)
# CUDA's kernel reads rows of heads and of the bias in pieces, and pads its rows of totals.
_HEAD_PIECE, _BIAS_PIECE, _TOTALS_PIECE = 8, 16, 32


@torch.library.register_fake("serrate::attention", lib=_LIBRARY)
def _empty_results(query: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    wide = torch.promote_types(query.dtype, torch.float32)
    return query.new_empty(query.shape), query.new_empty(query.shape[:3], dtype=wide)


@torch.library.register_fake("serrate::attention_backward", lib=_LIBRARY)
def _empty_gradients(*operands: Any) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in operands[:3])


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    ctx.save_for_backward(*inputs[:4], *output)
    ctx.options = inputs[4:]


def _go_back(ctx: Any, gradient: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    return *_BACKWARD(*saved[:4], gradient, *saved[4:], *ctx.options), None, None, None


torch.library.register_autograd("serrate::attention", _go_back, setup_context=_save, lib=_LIBRARY)


def has_kernel(device_type: str, size: int, dtype: torch.dtype) -> bool:
    fits_cuda = device_type == "cuda" and size % _HEAD_PIECE == 0 and dtype.itemsize < 8
    return device_type == "cpu" or fits_cuda


def attend(
    device_type: str,
    keeps_padding: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    is_causal: bool,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """For a trace. None if that device has no kernel for these."""
    if not query.dim() == key.dim() == value.dim() == 4 or isinstance(scale, torch.SymFloat):
        return None
    if has_free_unbacked_symbols([query, key, value]):
        return None
    rows, heads, _, size = query.shape
    if enable_gqa and key.shape[1] != heads:
        key, value = (x.repeat_interleave(heads // x.shape[1], 1) for x in (key, value))
    fits = key.shape == value.shape == (rows, heads, key.shape[2], size) and key.numel() > 0
    if not fits or not has_kernel(device_type, size, query.dtype):
        return None
    if bias is not None:
        if bias.requires_grad or bias.dtype != query.dtype or is_causal:
            return None
        # The compiler must see a mask of each row's own, to find the padding.
        if not keeps_padding and bias.dim() == 4 and bias.shape[0] != 1 and bias.stride(0) != 0:
            return None
        bias = bias.expand(*query.shape[:3], key.shape[2])
    return _FORWARD(query, key, value, bias, is_causal, scale)[0]


def _by_rows(x: Field, padding: Any = 0) -> Node:
    """The kernels take any strides but the last. That dimension is stored with some padding."""
    last, emit = len(x.shape) - 1, x.emit
    x = x.stored_along([last])
    order = (*(dim for dim in x.dims if dim != last), last)
    tensor = emit(aten.contiguous.default, x.along(order))
    if padding != 0:
        tensor = emit(aten.constant_pad_nd.default, tensor, [0, padding])
        tensor = emit(aten.narrow.default, tensor, -1, 0, x.shape[last])
    return Field(emit, tensor, x.dtype, x.shape, order).dense()


def _items(emit: Emitter, results: Node, count: int) -> list[Node]:
    return [emit(operator.getitem, results, at) for at in range(count)]


def _dense(x: Field) -> Node:
    """A head that is broadcast must be there once for each use, or its gradient would not be."""
    return _by_rows(x.stored_along(range(len(x.shape))))


def run_forward(operands: Sequence[Field], is_causal: bool, scale: float | None) -> list[Node]:
    emit, tensors, biases = operands[0].emit, list(map(_dense, operands[:3])), operands[3:]
    if emit.device.type == "cpu":
        op, bias = (
            aten._scaled_dot_product_flash_attention_for_cpu,
            next(map(_by_rows, biases), None),
        )
        return _items(
            emit, emit.anew(op.default, *tensors, 0.0, is_causal, attn_mask=bias, scale=scale), 2
        )
    op = aten._scaled_dot_product_efficient_attention.default
    call = emit.anew(op, *tensors, _bias_for_cuda(biases), True, 0.0, is_causal, scale=scale)
    result, totals = _items(emit, call, 2)
    return [result, emit(aten.narrow.default, totals, 2, 0, operands[0].shape[2])]


def run_backward(operands: Sequence[Field], is_causal: bool, scale: float | None) -> list[Node]:
    emit, biases, totals = operands[0].emit, operands[3:-3], operands[-1]
    *tensors, gradient, result = map(_dense, [*operands[:3], *operands[-3:-1]])
    if emit.device.type == "cpu":
        op, bias = (
            aten._scaled_dot_product_flash_attention_for_cpu_backward,
            next(map(_by_rows, biases), None),
        )
        arguments = gradient, *tensors, result, totals.dense(), 0.0, is_causal
        return _items(emit, emit.anew(op.default, *arguments, attn_mask=bias, scale=scale), 3)
    padded = emit(
        aten.constant_pad_nd.default,
        _dense(totals),
        [0, (0 - totals.shape[2]) % _TOTALS_PIECE],
        torch.inf,
    )
    # Without dropout, the state of the generator is not read.
    state = emit(aten.zeros.default, [], dtype=torch.int64, device=emit.device)
    wanted = [True, True, True, False]
    arguments = (
        gradient,
        *tensors,
        _bias_for_cuda(biases),
        result,
        padded,
        state,
        state,
        0.0,
        wanted,
        is_causal,
    )
    op = aten._scaled_dot_product_efficient_attention_backward.default
    return _items(emit, emit.anew(op, *arguments, scale=scale), 3)


def _bias_for_cuda(biases: Sequence[Field]) -> Node | None:
    return next((_by_rows(x, (0 - x.shape[3]) % _BIAS_PIECE) for x in biases), None)


# Each takes the op's tensors and then its options.
KERNELS: dict[Any, Callable[..., list[Node]]] = {
    _FORWARD.default: run_forward,
    _BACKWARD.default: run_backward,
}
