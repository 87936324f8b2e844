"""Keeps f32 inside an op on f16 or bf16, where eager does and PyTorch's tracing would not.

Eager's kernel for `addr` computes `beta * x + alpha * outer(a, b)` in f32, and rounds once. Its
decomposition is four ops on halves, each of which would round and could overflow.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .ir.elements import is_half, widened
from .ops import functional_name
from .trace import Step, leaves, same_as

_NORMS = {
    *("aten::native_layer_norm", "aten::native_group_norm", "aten::native_batch_norm"),
    *("aten::_native_batch_norm_legit", "aten::_batch_norm_with_update"),
}
_WEIGHT_NORM = "aten::_weight_norm_interface"
# Pointwise ops that only copy or choose. Rounding their results loses nothing.
_EXACT = {"clone", "where", "masked_fill", "neg", "abs", "clamp", "clamp_min", "clamp_max"}
# The ops that round, other than those that PyTorch tags as pointwise.
_SUMS = {"sum", "mean", "prod", "var", "cumsum", "mm", "bmm", "mv", "dot", "addmm", "index_add"}


def _is_half_tensor(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and is_half(x.dtype)


def _rounds(step: Step) -> bool:
    if not hasattr(step.op, "_schema") or not any(map(_is_half_tensor, leaves(step.result))):
        return False
    name = functional_name(step.op).partition("::")[2]
    return name in _SUMS or (torch.Tag.pointwise in step.op.tags and name not in _EXACT)


def loses_precision(step: Step, parts: Sequence[Step]) -> bool:
    """Whether the parts of one kernel round to halves more than once, or round an f32 result."""
    halves = [x for x in leaves(list(step.args)) if _is_half_tensor(x)]
    writes = [part for part in parts if part.op is not same_as and part.op._schema.is_mutable]
    # A write would go to the argument's copy in f32, and be lost.
    if any(part.args[0] is x for part in writes for x in halves):
        return False
    return sum(map(_rounds, parts)) > 1 or any(
        _is_half_tensor(part.args[0]) and part.result.dtype == torch.float32
        for part in parts
        if part.op is same_as
    )


def in_f32(decomposition: Callable[..., Any], traced: Any) -> Callable[..., Any]:
    """Runs the decomposition with f32 for all halves, and gives results of the `traced` types."""

    def widen(argument: Any) -> Any:
        if isinstance(argument, torch.dtype):
            return widened(argument)
        return argument.float() if _is_half_tensor(argument) else argument

    def run(*args: Any, **kwargs: Any) -> list[Any]:
        args, kwargs = pytree.tree_map(widen, (args, kwargs))
        pairs = zip(leaves(decomposition(*args, **kwargs)), leaves(traced), strict=False)
        return [x.to(like.dtype) if _is_half_tensor(like) else x for x, like in pairs]

    return run


def with_eager_statistics(op: Any, args: Sequence[Any], result: Any) -> Any:
    """Gives a norm the f32 statistics that it has in eager, where its fake ones are halves.

    That is a weight norm of halves, or another norm of halves with f32 weights, as under autocast.
    """
    name = op._schema.name if hasattr(op, "_schema") else ""
    if name not in (*_NORMS, _WEIGHT_NORM) or not _is_half_tensor(args[0]):
        return result
    if name in _NORMS and all(_is_half_tensor(x) for x in args if isinstance(x, torch.Tensor)):
        return result
    return result[0], *(x.float() for x in result[1:3]), *result[3:]
