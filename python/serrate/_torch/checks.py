"""Checks of the data that eager makes, and that PyTorch's decompositions leave out.

Each is written in PyTorch, takes its op's arguments, and is traced beside the op.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._errors import Error
from .stand_ins import call_traceably
from .trace import Step

Check = Callable[..., None]


def _require(holds: Tensor, message: str) -> None:
    # Its translation tests each element where it lies, whereas `all()` would need a collective.
    torch.ops.aten._assert_async.msg(holds, message)


def _require_below(positions: Tensor, size: Any, lowest: int = 0) -> None:
    _require((positions >= lowest) & (positions < size), "an index is out of range")


def _require_fraction(x: Tensor, name: str) -> None:
    _require((x >= 0) & (x <= 1), f"an element of {name} is not between 0 and 1")


def _binary_cross_entropy(input: Tensor, target: Tensor, *_: Any, **__: Any) -> None:
    _require_fraction(input, "the input")
    _require_fraction(target, "the target")


def _index_copy(input: Tensor, dim: int, index: Tensor, *_: Any, **__: Any) -> None:
    _require_below(index, input.shape[dim] if input.dim() else 1)


def _max_unpool(input: Tensor, indices: Tensor, sizes: Sequence[Any], *_: Any, **__: Any) -> None:
    _require_below(indices, math.prod(sizes))


def _multilabel_margin_loss(input: Tensor, target: Tensor, reduction: Any = 1, **_: Any) -> None:
    if input.dim() < 2 and reduction in (0, "none"):
        raise NotImplementedError("it gives the unreduced loss of a single sample the wrong shape")
    _require_below(target, input.shape[-1] if input.dim() else 1, lowest=-1)


def _one_hot(input: Tensor, num_classes: Any = -1) -> None:
    is_inferred = isinstance(num_classes, int) and num_classes == -1
    _require_below(input, torch.iinfo(input.dtype).max if is_inferred else num_classes)


def _quantile(input: Tensor, q: Any, *_: Any, **__: Any) -> None:
    if isinstance(q, Tensor):
        _require_fraction(q, "q")


# PyTorch takes these apart before a recorder sees them.
_OF_COMPOSITES: dict[str, Check] = {
    "multilabel_margin_loss": _multilabel_margin_loss,
    "one_hot": _one_hot,
    "quantile": _quantile,
    "nanquantile": _quantile,
}
_CHECKS: dict[str, Check] = {
    "binary_cross_entropy": _binary_cross_entropy,
    "index_copy": _index_copy,
    "max_unpool2d": _max_unpool,
    "max_unpool3d": _max_unpool,
    "multilabel_margin_loss_forward": _multilabel_margin_loss,
}
_CHECKS.update(_OF_COMPOSITES)


def trace_check(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Traces the check of an ATen op that is about to be decomposed, if it has one."""
    if check := _CHECKS.get(op._schema.name.removeprefix("aten::")):
        check(*args, **kwargs)


# The ops that convert their numbers to the type of their result, and refuse one that does not fit.
_FILLS = {
    *("full", "full_like", "new_full", "fill", "scalar_tensor", "masked_fill", "index_fill"),
    *("where", "scatter", "constant_pad_nd", "clamp", "clamp_min", "clamp_max"),
}


def check_arguments(step: Step) -> None:
    """Refuses the numbers that fake tensors would let through, or would misread."""
    name = step.op._schema.name.removeprefix("aten::").removesuffix("_")
    if name not in _FILLS and name != "unique_consecutive":
        return
    names = (parameter.name for parameter in step.op._schema.arguments)
    arguments = {**dict(zip(names, step.args, strict=False)), **step.kwargs}
    if name in _FILLS:
        _check_fill_values(step, name, arguments)
    elif (arguments.get("dim") or 0) < 0:
        raise Error(
            f"{step.location}: PyTorch traces {step.op} with the wrong shape for a negative dim; "
            "count the dimension from the front"
        )


def _check_fill_values(step: Step, name: str, arguments: Mapping[str, Any]) -> None:
    """Asks eager to fill a small tensor with each."""
    # Where eager fills a single element, it lets a number overflow to a half's infinity.
    fills_whole = "full" in name or name == "fill"
    is_single = fills_whole and all(isinstance(n, int) and n == 1 for n in step.result.shape)
    count = 1 if is_single or name in ("where", "scalar_tensor") else 2
    for parameter in step.op._schema.arguments:
        number, dtype = arguments.get(parameter.name), step.result.dtype
        if "number" in str(parameter.type) and isinstance(number, int | float):
            try:
                torch.full([count], number, dtype=dtype, device="cpu")
            except RuntimeError:
                raise Error(f"{step.location}: the value {number} does not fit {dtype}") from None


class CompositeChecker(TorchFunctionMode):
    """Traces the checks of composite ops as a model calls them, and calls stand-ins."""

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = call_traceably(op, args, kwargs or {})
        # The name of an ATen op ends in that of its overload.
        if check := _OF_COMPOSITES.get(getattr(op, "__name__", "").partition(".")[0]):
            check(*args, **(kwargs or {}))
        return result
