"""Gradients that are left as each rank's own terms, until a backward pass reduces them."""

import weakref

import torch
from torch.distributed.tensor import DTensor


class Accumulation:
    """Each copy of a model has its own."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = weakref.ref(model)
        self.reduces, self._is_pending = True, False

    @property
    def stays_local(self) -> bool:
        """Whether the next backward pass should leave its gradients unreduced."""
        return self._is_pending or not self.reduces

    def begin_backward(self, is_local: bool) -> None:
        self._is_pending |= is_local
        if self._is_pending and self.reduces:
            torch.autograd.Variable._execution_engine.queue_callback(self._reduce)

    def _reduce(self) -> None:
        self._is_pending, model = False, self._model()
        for x in () if model is None else model.parameters():
            if isinstance(x.grad, DTensor) and x.grad.placements != x.placements:
                x.grad = x.grad.redistribute(placements=x.placements)
