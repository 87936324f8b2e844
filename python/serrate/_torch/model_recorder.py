"""Records the ops of a model, as opposed to a decomposition, and holds it to what eager allows."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._errors import Error
from .ir.builder import Location
from .nested import NestedTensor
from .opaque import find_rule
from .ops import find_translation
from .recorder import Recorder
from .strictness import check_types
from .trace import CHANGES_ITS_SHAPE
from .twins import Twins, geometry


class ModelRecorder(Recorder):
    def __init__(self, twins: Twins, locate: Callable[[str], Location]) -> None:
        super().__init__(twins.to_fake, locate)
        self._twins = twins
        # What watches the model's Python, if anything does.
        self.profiler: Any = None
        # The fakes that share their memory with a NumPy array.
        self._borrowed: list[torch.Tensor] = []

    def record(self, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # PyTorch's subclass turns the op into ops on plain tensors, which come back here.
        if NestedTensor in types:
            return NotImplemented
        # Below autograd, a composite op arrives whole. It stays so only if it has a translation.
        if _is_composite(op) and not find_translation(op) and not find_rule(op):
            with self:
                return op.decompose(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            return self.unwatched(self._record_checked, op, types, args, kwargs)

    def unwatched(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls what runs none of the model's Python, without the cost of watching it."""
        if self.profiler is None or sys.getprofile() is not self.profiler:
            return function(*args)
        sys.setprofile(None)
        try:
            return function(*args)
        finally:
            sys.setprofile(self.profiler)

    def _record_checked(self, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if op.namespace == "prim":
            return super().record(op, types, args, kwargs)
        is_reshaping = torch.Tag.inplace_view in op.tags and id(args[0]) in self._twins.by_fake
        before = geometry(args[0]) if is_reshaping else None
        result = super().record(op, types, args, kwargs)
        if is_reshaping and geometry(args[0]) != before:
            raise Error(f"{self.locate('')}: {CHANGES_ITS_SHAPE}")
        if self._borrowed and op._schema.is_mutable:
            written = pytree.tree_leaves([args[0], kwargs.get("out", [])])
            if any(torch._C._is_alias_of(x, y) for x in written for y in self._borrowed):
                raise Error(
                    f"{self.locate('')}: the model writes to a tensor made from NumPy's memory"
                )
        check_types(op, args, kwargs, result)
        return result

    def to_constant(self, tensor: torch.Tensor, lifted: torch.Tensor) -> torch.Tensor:
        if not tensor.untyped_storage().resizable():
            self._borrowed.append(lifted)
        fake = super().to_constant(tensor, lifted)
        self._twins.by_fake[id(fake)].is_constant = True
        return fake

    def keep_old_view(self, fake: torch.Tensor) -> torch.Tensor:
        old = super().keep_old_view(fake)
        if (x := self._twins.by_fake.get(id(fake))) and x.initial is fake:
            x.initial = old
        return old


@functools.cache
def _is_composite(op: Any) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if op.namespace == "prim" or not torch._C._dispatch_has_kernel(op.name()):
        return False
    return has_kernel(op.name(), "CompositeImplicitAutograd") and not has_kernel(op.name(), "CPU")
