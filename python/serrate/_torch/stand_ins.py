"""FBGEMM's ops that can't be traced as they are, written with ops that can.

Fake tensors skip an op's kernel. So they lose a gradient that eager gets from the ops inside the
kernel, and they stop at a wrapper that reads a tensor's data or a symbolic size in C++.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from .trace import leaves

# This op exists only in traces, where it becomes `serrate.jagged_select`.
_LIBRARY = torch.library.Library("serrate", "FRAGMENT")
_LIBRARY.define(
    "slice_rows(Tensor values, Tensor offsets, Tensor into, Tensor starts, SymInt? total) -> Tensor"
)


@torch.library.register_fake("serrate::slice_rows", lib=_LIBRARY)
def _empty_slices(values: Tensor, offsets: Any, into: Any, starts: Any, total: Any) -> Tensor:
    total = torch.library.get_ctx().new_dynamic_size() if total is None else total
    return values.new_empty([total, *values.shape[1:]])


def _save_rows(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:4])
    ctx.total = inputs[0].shape[0]


def _put_slices_back(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    offsets, into, starts = ctx.saved_tensors
    of_values = torch.ops.serrate.slice_rows(gradient, into, offsets, -starts, ctx.total)
    return of_values, None, None, None, None


torch.library.register_autograd(
    "serrate::slice_rows", _put_slices_back, setup_context=_save_rows, lib=_LIBRARY
)


# The parameters have the names that they have in FBGEMM's schemas.
def _jagged_slice(x_values: Tensor, x_lengths: Tensor, start: Tensor, slice_length: Any) -> Any:
    is_inside = (start >= 0) & (start <= x_lengths)
    torch.ops.aten._assert_async.msg(is_inside, "a slice starts outside its row")
    lengths = (x_lengths - start).clamp(0, slice_length)
    offsets, into = map(torch.ops.fbgemm.asynchronous_complete_cumsum, (x_lengths, lengths))
    return torch.ops.serrate.slice_rows(x_values, offsets, into, start, None), lengths


def _add_to_dense(x_values: Tensor, x_offsets: Sequence[Tensor], y: Tensor) -> Any:
    return torch.ops.fbgemm.jagged_to_padded_dense(x_values, x_offsets, y.shape[1:-1]) + y


def _pack_segments(
    t_in: Tensor,
    lengths: Tensor,
    max_length: Any,
    pad_minf: bool = False,
    return_presence_mask: bool = False,
) -> tuple[Tensor, Tensor | None]:
    packed = torch.ops.fbgemm.pack_segments(t_in, lengths, max_length)
    is_present = torch.arange(max_length, device=lengths.device) < lengths[:, None]
    if pad_minf:
        packed = packed.masked_fill(~is_present[(..., *[None] * (t_in.dim() - 1))], -torch.inf)
    return packed, is_present if return_presence_mask else None


_STAND_INS: dict[str, Callable[..., Any]] = {
    "fbgemm::jagged_slice": _jagged_slice,
    "fbgemm::jagged_dense_elementwise_add": _add_to_dense,
    "fbgemm::pack_segments_v2": _pack_segments,
}
# Eager passes no gradient through these either.
_WITHOUT_GRADIENTS = {"fbgemm::segment_sum_csr", "fbgemm::permute_1D_sparse_data"}


def call_traceably(op: Any, args: Sequence[Any], kwargs: Any) -> Any:
    """Calls what a model has called, or its stand-in."""
    if not isinstance(op, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        return op(*args, **kwargs)
    name = getattr(op, "overloadpacket", op)._qualified_op_name
    result = _STAND_INS.get(name, op)(*args, **kwargs)
    if name not in _WITHOUT_GRADIENTS:
        _refuse_unknown_gradients(name, result)
    return result


def _refuse_unknown_gradients(name: str, result: Any) -> None:
    def refuse(_: Any) -> None:
        raise Error(
            f"{name} has no formula for its gradient, so eager's depends on what its kernel calls. "
            "Give it one with torch.library.register_autograd, or detach its operands"
        )

    for x in leaves(result):
        if isinstance(x, Tensor) and x.grad_fn and "WarnNotImplemented" in x.grad_fn.name():
            x.grad_fn.register_prehook(refuse)
