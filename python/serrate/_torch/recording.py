"""Runs Python on twins for its tensors, and gives the trace of what it did to them.

Every capture ends here. What runs is either a graph from PyTorch, or the model's own code.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._higher_order_ops.cond import _merge_output
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from .._errors import Error
from .checks import CompositeChecker
from .composites import plain_form
from .gradients import Gradients
from .ir.builder import Location
from .model_recorder import ModelRecorder
from .names import Names
from .nested import is_jagged
from .optimizers import FusedStepsInF32
from .outcome import Outcome
from .questions import Questions
from .structure import Flat
from .substitution import Substitution
from .trace import Branch, Input, Trace, same_as
from .twins import Twins, WholeOf, is_real, untraced


@dataclass
class Example:
    """What a recording has to know of the call that it is for."""

    flat: Flat
    names: Names
    # For each of the arguments' tensors, its dynamic dimensions.
    dynamic: Sequence[Sequence[int]]
    whole_of: WholeOf | None = None
    # Traces attention as a fused kernel, where there is one.
    attention: Callable[..., Any] | None = None
    # Runs after the model, with the recording and all that the model has returned or stored.
    epilogue: Callable[["Recording", Any], None] | None = None


class Recording:
    def __init__(self, example: Example, locate: Callable[[str], Location]) -> None:
        shape_env = ShapeEnv(duck_shape=False, prefer_deferred_runtime_asserts_over_guards=False)
        self.fake_mode = FakeTensorMode(shape_env=shape_env, allow_non_fake_inputs=True)
        self._example, flat = example, example.flat
        names = {key: list(listed) for key, listed in example.names.of_tensors.items()}
        for name, x in reversed(list(zip(flat.names, flat.leaves, strict=True))):
            names[id(x)] = [name, *filter(None, [flat.nested.get(name)]), *names.get(id(x), ())]
        # A plan needs no data, so either the arguments or the weights may be on the meta device.
        weight = example.names.first_weight
        moved = [x for x in flat.leaves if weight is not None and (weight.is_meta or x.is_meta)]
        self.twins = Twins(
            self.fake_mode,
            names,
            dict(zip(map(id, flat.leaves), example.dynamic, strict=True)),
            {id(x): weight.device for x in moved if weight is not None},
            example.whole_of,
        )
        for x in flat.leaves:
            self.twins.of(x)
        self.gradients, self.questions = Gradients(self.twins), Questions(self.twins)
        self.recorder = ModelRecorder(self.twins, locate)
        self.reads_offsets = False
        # An epilogue's backward pass runs apart from the call, and can write nothing.
        self.may_write_in_backward = example.epilogue is None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        # Only symbolic sizes need the slower kernels that are written in Python.
        is_symbolic = bool(self.fake_mode.shape_env.var_to_sources)
        with (
            self.fake_mode,
            enable_python_dispatcher() if is_symbolic else contextlib.nullcontext(),
            self.recorder,
            CompositeChecker(),
            FusedStepsInF32(),
            Substitution(self),
        ):
            yield

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Calls one of PyTorch's functions on fakes."""
        function = plain_form(op, args, fused=self._example.attention)
        if not torch.is_inference_mode_enabled():
            return function(*args, **kwargs)
        # Without autograd's keys, autocast would not reach the parts of a composite op.
        with torch.inference_mode(False), torch.no_grad():
            return function(*args, **kwargs)

    def replace_data(self, fake: torch.Tensor, new: torch.Tensor) -> None:
        """`fake.data = new`, after which the two share their memory."""
        with untraced():
            self.recorder.keep_old_view(fake)
            fake.data, fake.constant = new, None
            self.recorder.add(same_as, [new], {}, fake)

    def cond(self, predicate: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> Any:
        """Records both sides of `torch.cond`."""
        if isinstance(predicate, bool):
            return (then if predicate else otherwise)(*operands)
        recorder, sides = self.recorder, []
        to_fake = functools.partial(pytree.tree_map_only, is_real, self.twins.to_fake)
        for function in (then, otherwise):
            recorder.settle()
            start = len(recorder.steps)
            results, structure = pytree.tree_flatten(to_fake(function(*operands)))
            recorder.settle()
            sides.append(Branch(recorder.steps[start:], results))
            del recorder.steps[start:]
        pairs = list(zip(sides[0].results, sides[1].results, strict=True))
        with untraced():
            merged = [_merge_output(a.detach(), b.detach(), self.fake_mode) for a, b in pairs]
        recorder.add(torch.ops.higher_order.cond, [to_fake(predicate), *sides], {}, merged)
        merged = [_AfterCond.apply(x, *pair) for x, pair in zip(merged, pairs, strict=True)]
        return pytree.tree_unflatten(merged, structure)

    def finish(self, found: Sequence[torch.Tensor], returned: Sequence[Any]) -> Trace:
        """`found` are the tensors that the capture finds for each call, beside the arguments."""
        twins, flat = self.twins, self._example.flat
        given: list[Any] = [*flat.leaves, *found]
        given += [part for _, _, part in twins.parts]
        positions = {id(x): at for at, x in reversed(list(enumerate(given))) if x is not None}
        for x in twins.by_real.values():
            if id(x.real) not in positions and not (x.is_constant or x.real.is_meta):
                raise Error(
                    f"the model reads a tensor of shape {list(x.real.shape)} that is kept where "
                    "Serrate can't follow it; make it an argument or a buffer"
                )
        parts = [(positions[id(x.real)], name) for x, name, _ in twins.parts]
        inputs = self._list_inputs(positions)

        def add_constant(tensor: torch.Tensor) -> torch.Tensor:
            inputs.append(Input(twins.to_fake(tensor), [], tensor))
            return inputs[-1].fake

        trace = Trace(self.recorder.steps, inputs, self.fake_mode, add_constant, given, parts, [])
        trace.reads_offsets = self.reads_offsets
        asked = self.questions.asked
        trace.questions = [(positions[key], name) for key, name in asked if key in positions]
        Outcome(self.twins, self.gradients, trace, positions).describe(returned)
        return trace

    def _list_inputs(self, positions: Mapping[int, int]) -> list[Input]:
        """First the arguments, and then the weights as the model lists them."""
        arguments = dict.fromkeys(map(id, self._example.flat.leaves))
        listed = dict.fromkeys([*arguments, *self._example.names.of_tensors, *self.twins.by_real])
        return [
            Input(x.initial, x.names, positions.get(key, x.real), key in arguments)
            for key in listed
            if (x := self.twins.by_real.get(key)) and not is_jagged(x.real)
        ]


class _AfterCond(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, result: torch.Tensor, *sides: torch.Tensor) -> torch.Tensor:
        return result.detach()

    @staticmethod
    def backward(*_: Any) -> None:
        raise Error("a gradient can't pass through torch.cond; use torch.where")
