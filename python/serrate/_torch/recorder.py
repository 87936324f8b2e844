"""Notes the ATen ops that some code runs on fake tensors, its backward pass included."""

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .._errors import Error
from .ir.builder import Location
from .precision import with_eager_statistics
from .trace import CHANGES_ITS_SHAPE, Step, is_model_code, leaves

_LIFTS = (torch.ops.aten.lift_fresh.default, torch.ops.aten.lift_fresh_copy.default)


class Recorder(TorchDispatchMode):
    def __init__(
        self, to_fake: Callable[[torch.Tensor], torch.Tensor], locate: Callable[[], Location]
    ) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self._to_fake, self._locate = to_fake, locate

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "profiler":
            with _disable_current_modes():
                return op(*args, **kwargs)
        if op in _LIFTS and not isinstance(args[0], FakeTensor):
            result = op(*args)
            with _disable_current_modes():
                op, args = torch.ops.aten.clone.default, (self._to_fake(args[0].clone()),)
        else:
            args, kwargs = self._as_fake(args), {k: self._as_fake(v) for k, v in kwargs.items()}
            traced = args
            if torch.Tag.inplace_view in op.tags:
                args = [self._keep_old_view(args[0]), *args[1:]]
            result = with_eager_statistics(op, args, op(*traced, **kwargs))
        if op.namespace != "prim":
            step = Step(op, args, kwargs, result, self._locate())
            step.is_in_backward = torch._C._current_autograd_node() is not None
            if torch.Tag.nondeterministic_seeded in op.tags:
                with _disable_current_modes(), torch._C.DisableTorchFunction():
                    step.stream = int(torch.randint(2**62, (), device="cpu"))
            self.steps.append(step)
        return result

    def _keep_old_view(self, fake: torch.Tensor) -> torch.Tensor:
        """An op such as `t_` is about to change the shape that earlier steps have seen."""
        old = fake.detach()

        def renamed(nest: Any) -> Any:
            if isinstance(nest, list | tuple):
                return list(map(renamed, nest))
            return old if nest is fake else nest

        for step in reversed(self.steps):
            is_new = all(x is not fake for x in leaves([step.args, list(step.kwargs.values())]))
            is_origin = is_new and any(x is fake for x in leaves(step.result))
            step.args, step.result = renamed(step.args), renamed(step.result)
            step.kwargs = {name: renamed(value) for name, value in step.kwargs.items()}
            if is_origin:
                return old
        raise Error(f"{self._locate()}: {CHANGES_ITS_SHAPE}")

    def _as_fake(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._as_fake(item) for item in argument]
        is_real = isinstance(argument, torch.Tensor) and not isinstance(argument, FakeTensor)
        return self._to_fake(argument) if is_real else argument


class Locator:
    """Finds the line and the module that run an op. A gradient gets those of its forward op."""

    def __init__(self, module_names: Mapping[int, str]) -> None:
        self._module_names = module_names
        self._forward: dict[int, Location] = {}
        self._outermost = sys._getframe(1)

    def __call__(self) -> Location:
        node = torch._C._current_autograd_node()
        if node is not None and node._sequence_nr() in self._forward:
            return self._forward[node._sequence_nr()]
        location = self._from_stack()
        # Autograd has made this op's node already.
        self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, location)
        return location

    def _from_stack(self) -> Location:
        line: FrameType | None = None
        fallback: FrameType | None = None
        module: str | None = None
        frame: FrameType | None = sys._getframe(2)
        while frame and frame is not self._outermost and (line is None or module is None):
            if line is None and is_model_code(frame.f_code.co_filename):
                line = frame
            if module is None and frame.f_code.co_name == "forward":
                module = self._module_names.get(id(frame.f_locals.get("self")))
                fallback = fallback or frame
            frame = frame.f_back
        line = line or fallback
        if line is None:
            return Location(module=module or "")
        return Location(line.f_code.co_filename, line.f_lineno, module or "")
