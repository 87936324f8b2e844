"""What PyTorch's own optimizers need in order to be traced."""

import functools
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.sgd import sgd
from torch.overrides import TorchFunctionMode

from .ir.elements import is_half, widened

_SCHEDULERS = torch.optim.lr_scheduler.__file__
_OPTIMIZERS = os.path.dirname(_SCHEDULERS) + os.sep


class Rates:
    """Gives an optimizer a tensor for each learning rate while it steps, so that rates can vary."""

    def __init__(self) -> None:
        # By the identity of a group of parameters.
        self.tensors: dict[int, Tensor] = {}
        self._saved: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._are_read_elsewhere = False

    def note_code(self, file: str, strings: Collection[str]) -> None:
        is_optimizers = file.startswith(_OPTIMIZERS) and file != _SCHEDULERS
        self._are_read_elsewhere |= "lr" in strings and not is_optimizers

    def entries(self) -> dict[int, tuple[str, bool]]:
        """For a guard: each group's rate, and whether the trace has taken it only as a tensor."""
        return dict.fromkeys(self.tensors, ("lr", not self._are_read_elsewhere))

    def begin_step(self, optimizer: Any, snapshots: Mapping[int, Any]) -> None:
        if not type(optimizer).__module__.startswith("torch."):
            return
        for group in optimizer.param_groups:
            # The plain loop gives the same numbers from ops that can be imported, except on halves.
            has_halves = any(is_half(weight.dtype) for weight in group["params"])
            unwanted = ["foreach"] if has_halves else ["fused", "foreach"]
            options: dict[str, Any] = {name: False for name in unwanted if name in group}
            rate, snapshot = group.get("lr"), snapshots.get(id(group))
            items = snapshot.items if snapshot else []
            before = dict(zip(items[: len(items) // 2], items[len(items) // 2 :], strict=True))
            # A rate that the model has set is a constant of the trace.
            if isinstance(rate, float | int) and before.get("lr") is rate:
                tensor = torch.tensor(rate, dtype=torch.float64, device="cpu")
                options["lr"] = self.tensors.setdefault(id(group), tensor)
            self._saved.append((group, {name: group[name] for name in options}))
            group.update(options)

    def restore(self) -> None:
        while self._saved:
            group, options = self._saved.pop()
            group.update(options)


def _counting(loop: Callable[..., None], *lists: list[Tensor], **options: Any) -> None:
    """The last list has the step counts, which go up before a fused op but inside a loop."""
    loop(*lists[:-1], [count - 1 for count in lists[-1]], **options)


def _sgd(
    weights: list[Tensor],
    gradients: list[Tensor],
    momenta: list[Any],
    is_first_step: bool,
    **options: Any,
) -> None:
    if is_first_step or not momenta:
        momenta[:] = [None] * len(weights)
    sgd(weights, gradients, momenta, **options)


_LOOPS: dict[Any, Callable[..., None]] = {
    torch._fused_adam_: functools.partial(_counting, adam),
    torch._fused_adamw_: functools.partial(_counting, adam, decoupled_weight_decay=True),
    torch._fused_adagrad_: functools.partial(_counting, adagrad),
    torch._fused_sgd_: _sgd,
}


class FusedStepsInF32(TorchFunctionMode):
    """A fused optimizer on f16 or bf16 weights computes a step in f32, and rounds once.

    Its ops can't be traced, so PyTorch's plain loop takes their place, on copies in f32.
    """

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op not in _LOOPS:
            return op(*args, **(kwargs or {}))
        copies = [[x.to(widened(x.dtype)) for x in tensors] for tensors in args]
        _LOOPS[op](*copies, **kwargs, fused=False, foreach=False)
        for position, (tensors, updated) in enumerate(zip(args, copies, strict=True)):
            # The second list has the gradients, which stay as they are.
            for x, new in zip(tensors, updated, strict=False) if position != 1 else ():
                if new is not x:
                    x.copy_(new)
        return None
