"""Notes the ATen ops that some code runs on fake tensors, its backward pass included."""

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .ir.builder import Location
from .precision import with_eager_statistics
from .trace import Branch, Step, is_model_code

aten = torch.ops.aten
_LIFTS = (aten.lift_fresh.default, aten.lift_fresh_copy.default)
_SQUEEZES = (aten.squeeze, aten.squeeze_, aten.squeeze_copy)
# The parts of a decomposed op take the streams that follow its own.
_STREAMS_PER_OP = 1 << 20


class Recorder(TorchDispatchMode):
    def __init__(
        self, to_fake: Callable[[torch.Tensor], torch.Tensor], locate: Callable[[str], Location]
    ) -> None:
        super().__init__()
        self.steps: list[Step] = []
        # This stands for the state of PyTorch's generator, which a trace leaves alone.
        self.random_ops = 0
        self.locate = locate
        # The function of PyTorch's that the model is in, which may run several ops.
        self.function: Any = None
        self._to_fake = to_fake
        # How many steps there were, a fake that then changed, and what those steps have seen.
        self._renamed: list[tuple[int, torch.Tensor, torch.Tensor]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """PyTorch need not shield each op from Dynamo, which is never on while this is."""
        return False

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self.settle()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.record(op, types, args, kwargs or {})

    def record(self, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if op.namespace == "profiler":
            with _disable_current_modes():
                return op(*args, **kwargs)
        if op in _LIFTS and not isinstance(args[0], FakeTensor):
            result = op(*args)
            op, args = aten.clone.default, (self.to_constant(args[0], result),)
        else:
            args, kwargs = self._as_fake(args), {k: self._as_fake(v) for k, v in kwargs.items()}
            traced = args
            if op.overloadpacket in _SQUEEZES:
                self._require_no_ones(*args)
            if torch.Tag.inplace_view in op.tags:
                args = [self.keep_old_view(args[0]), *args[1:]]
            result = with_eager_statistics(op, args, op(*traced, **kwargs))
        # An op such as `contiguous` may have had nothing to do.
        is_idle = bool(args) and result is args[0] and not op._schema.is_mutable
        if op.namespace != "prim" and not is_idle:
            step = self.add(op, args, kwargs, result)
            if torch.Tag.nondeterministic_seeded in op.tags:
                self.random_ops += 1
                step.stream = self.random_ops * _STREAMS_PER_OP
        return result

    def to_constant(self, tensor: torch.Tensor, lifted: torch.Tensor) -> torch.Tensor:
        """For a tensor that has just been made from Python's numbers or NumPy's memory."""
        with _disable_current_modes():
            return self._to_fake(tensor.clone())

    def add(self, op: Any, args: Any, kwargs: Any, result: Any) -> Step:
        location = self.locate(_name_of(self.function or op))
        self.steps.append(step := Step(op, args, kwargs, result, location))
        step.is_in_backward = torch._C._current_autograd_node() is not None
        return step

    def _require_no_ones(self, x: torch.Tensor, dims: Any = None) -> None:
        """PyTorch traces a size that depends on data as if it were never 1."""
        dims = range(x.dim()) if dims is None else [dims] if isinstance(dims, int) else dims
        for size in (x.shape[dim] for dim in dims if x.dim()):
            if has_free_unbacked_symbols(size):
                message = "squeeze would drop a dimension whose size depends on the data"
                self.add(aten._assert_scalar.default, [size != 1, message], {}, None)

    def keep_old_view(self, fake: torch.Tensor) -> torch.Tensor:
        """An op such as `t_` is about to change a fake that earlier steps have seen."""
        old = fake.detach()
        self._renamed.append((len(self.steps), fake, old))
        return old

    def settle(self) -> None:
        """Gives each step the fakes as they were when it ran."""
        if not self._renamed:
            return
        old_views: dict[int, torch.Tensor] = {}
        for position in reversed(range(len(self.steps))):
            while self._renamed and self._renamed[-1][0] > position:
                _, fake, old = self._renamed.pop()
                old_views[id(fake)] = old
            _rename(self.steps[position], old_views)
        self._renamed.clear()

    def _as_fake(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._as_fake(item) for item in argument]
        is_real = isinstance(argument, torch.Tensor) and not isinstance(argument, FakeTensor)
        return self._to_fake(argument) if is_real else argument


def _name_of(function: Any) -> str:
    """As in "linear", "matmul" for `@`, or "T" for that property."""
    if getattr(function, "__name__", None) == "__get__":
        function = function.__self__
    return str(getattr(function, "__name__", "")).partition(".")[0].strip("_")


def _rename(nest: Any, fakes: Mapping[int, torch.Tensor]) -> Any:
    if isinstance(nest, list | tuple):
        return [_rename(item, fakes) for item in nest]
    if isinstance(nest, Step):
        nest.args, nest.result = _rename(nest.args, fakes), _rename(nest.result, fakes)
        nest.kwargs = {name: _rename(value, fakes) for name, value in nest.kwargs.items()}
    elif isinstance(nest, Branch):
        nest.steps, nest.results = _rename(nest.steps, fakes), _rename(nest.results, fakes)
    return fakes.get(id(nest), nest)


class Locator:
    """Finds the line and the module that run an op. A gradient gets those of its forward op."""

    def __init__(self, module_names: Mapping[int, str]) -> None:
        self._module_names = module_names
        self._forward: dict[int, Location] = {}

    def __call__(self, op: str) -> Location:
        node = torch._C._current_autograd_node()
        if node is not None and node._sequence_nr() in self._forward:
            forward = self._forward[node._sequence_nr()]
            return forward._replace(op=f"the gradient of {forward.op}")
        location = self.from_stack()._replace(op=op)
        # Autograd has made this op's node already.
        self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, location)
        return location

    def from_stack(self) -> Location:
        line: FrameType | None = None
        fallback: FrameType | None = None
        module: str | None = None
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code is not enter_model.__code__:
            if line is None and is_model_code(frame.f_code.co_filename):
                line = frame
            if module is None and frame.f_code.co_name == "forward":
                module = self._module_names.get(id(frame.f_locals.get("self")))
                fallback = fallback or frame
            frame = frame.f_back if line is None or module is None else None
        line = line or fallback
        if line is None:
            return Location(module=module or "")
        return Location(line.f_code.co_filename, line.f_lineno, module or "")


def enter_model(target: Any, args: Any, kwargs: Any) -> Any:
    """Calls a model. The frames outside this one are not the model's."""
    return target(*args, **kwargs)
