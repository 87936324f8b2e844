"""Fused optimizers on f16 or bf16 weights, whose kernels compute a step in f32 and round once.

Their ops can't be traced, so PyTorch's plain loop takes their place, on copies in f32.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.sgd import sgd
from torch.overrides import TorchFunctionMode

from .ir.elements import widened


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
