"""A model's forward pass and its backward pass, as one trace.

The backward pass starts from a *tangent* for each result that has a gradient. The op
`serrate::with_tangent(x)` stands for that: it gives x, to be returned, and the tangent, which so
has the sizes and the sharding of x. Each call's loss uses only some results. Which those are is
known only when its backward pass begins, so the trace has all, and is then pruned.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from ..._errors import Error
from ..capture import Dynamic, record
from ..decompose import Decomposer
from ..ir.loops import store
from ..ir.views import Tensor, view
from ..names import Names
from ..nested import Jagged
from ..opaque import register_rule
from ..ops.registry import Call as OpCall
from ..ops.registry import translates
from ..recording import Recording
from ..state.replay import find_traced
from ..structure import Call
from ..trace import Branch, Input, Step, Trace, leaves
from ..twins import Twin, is_real, untraced
from ..watched import WatchedCapture

aten = torch.ops.aten
_LOOKUPS = (
    aten.embedding,
    aten._embedding_bag,
    aten._embedding_bag_forward_only,
    aten.index_select,
)
_LIBRARY = torch.library.Library("serrate", "FRAGMENT")
_LIBRARY.define("with_tangent(Tensor x, int position) -> (Tensor, Tensor)")
_LIBRARY.define("constrain(Tensor x, str sharding) -> Tensor")
WITH_TANGENT = torch.ops.serrate.with_tangent.default
register_rule(WITH_TANGENT, "...->...,...")


@torch.library.register_fake("serrate::with_tangent", lib=_LIBRARY)
def _two_like(x: torch.Tensor, position: int) -> tuple[torch.Tensor, torch.Tensor]:
    return x.new_empty(x.shape), x.new_empty(x.shape)


@translates("serrate::constrain")
def _constrain(call: OpCall, x: Tensor, sharding: str) -> Tensor:
    return view(call.ir.constrain(store(x), sharding))


@dataclass
class Pruned:
    """The trace for a loss that uses some of the results."""

    steps: list[Step]
    # What stands for each of those results, by its identity.
    returned: dict[int, torch.Tensor]
    gradients: list[tuple[Input, torch.Tensor]]


class Joint:
    def __init__(
        self, call: Call, names: Names, choices: Sequence[Dynamic], **details: Any
    ) -> None:
        """`details` are those of an `Example`."""
        self.capture = WatchedCapture()
        # The results that have a gradient.
        self.differentiable: list[torch.Tensor] = []
        self._gradients: dict[Twin, torch.Tensor] = {}
        _, self.trace = record(
            self.capture, call, names, choices, epilogue=self._go_back, **details
        )
        _refuse_other_changes(self.trace)
        self.steps = list(
            Decomposer(self.trace.fake_mode, self.trace.to_fake).run(self.trace.steps)
        )
        inputs = {id(x.fake): x for x in self.trace.inputs}
        self.gradients = [(inputs[id(x.initial)], fake) for x, fake in self._gradients.items()]
        order = {x: at for at, x in enumerate(self.trace.inputs)}
        self.gradients.sort(key=lambda pair: order[pair[0]])
        self._gradients = {}
        for source, _ in (x for x in self.gradients if x[1].layout != torch.strided):
            raise Error(f"the gradient of {source.names[0]} is sparse; make it dense")
        # Only these can hold a gradient whose sum is pending.
        self.dtensors = {
            x for x, _ in self.gradients if isinstance(self.trace.given[x.source], DTensor)
        }

    def _go_back(self, recording: Recording, handed_on: Any) -> None:
        twins = recording.twins
        with untraced():
            for x in twins.by_real.values():
                if x.fake.grad_fn is not None:
                    name = x.names[0] if x.names else "a tensor that it has not made"
                    raise Error(f"the model writes what has a gradient to {name}; work on a copy")
            found = recording.recorder.unwatched(list, find_traced(handed_on))
            tensors = (x for x in reversed(found) if torch.is_tensor(x) and not is_real(x))
            self.differentiable = [x for x in tensors if x.grad_fn is not None]
        self._gradients = {}
        if self.differentiable:
            pairs = (WITH_TANGENT(x.detach(), at) for at, x in enumerate(self.differentiable))
            self._gradients = recording.gradients.take(self.differentiable, [x for _, x in pairs])

    def likely_used(self) -> frozenset[int]:
        """The losses among the results, or else the first result."""
        scalars = [at for at, x in enumerate(self.differentiable) if not x.dim()]
        return frozenset(scalars or range(len(self.differentiable))[:1])

    def find_tables(self) -> set[Input]:
        """The weights of which the model only looks up some entries."""
        are_tables: dict[int, bool] = {}
        for step in (step for step in self.steps if not step.is_in_backward):
            is_lookup = getattr(step.op, "overloadpacket", None) in _LOOKUPS
            for x in _tensors_read(step):
                are_tables[id(x)] = are_tables.get(id(x), True) and is_lookup
        return {x for x in self.trace.inputs if are_tables.get(id(x.fake), True)}

    def prune(self, used: Collection[int], shardings: dict[int, str]) -> Pruned:
        """`shardings` are for those results, by their positions, that propagation may not choose.

        The other tangents are zero. What follows from them alone is added to no gradient, so that
        it is never computed, and a weight that only they reach has none.
        """
        pruned = Pruned([], {}, [])
        # By the memory of each tensor that follows from a tangent: whether from one that is used.
        is_live: dict[int, bool] = {}
        for step in self.steps:
            if step.op is WITH_TANGENT:
                is_live[_memory(step.result[1])] = step.args[1] in used
                pruned.steps += self._prune_tangent(step, step.args[1] in used, shardings, pruned)
                continue
            states = [is_live.get(_memory(x)) for x in _tensors_read(step)]
            if step.op is aten.add.Tensor and set(states) == {True, False} and not step.kwargs:
                live = step.args[states.index(True)]
                if live.dtype == step.result.dtype and str(live.shape) == str(step.result.shape):
                    step = replace(step, op=aten.clone.default, args=[live])
            if set(states) - {None}:
                is_written = getattr(getattr(step.op, "_schema", None), "is_mutable", False)
                for x in filter(torch.is_tensor, leaves([step.result, *step.args[:is_written]])):
                    is_live[_memory(x)] = True in states or is_live.get(_memory(x), False)
            pruned.steps.append(step)
        is_any_used = bool(used)
        pruned.gradients = [x for x in self.gradients if is_live.get(_memory(x[1]), is_any_used)]
        return pruned

    def _prune_tangent(
        self, step: Step, is_used: bool, shardings: dict[int, str], pruned: Pruned
    ) -> Iterator[Step]:
        (x, position), (same, tangent) = step.args, step.result
        if not is_used:
            yield replace(step, op=aten.zeros_like.default, args=[x], result=tangent)
            return
        pruned.returned[id(self.differentiable[position])] = same
        if position in shardings:
            with self.trace.fake_mode:
                pinned = x.new_empty(x.shape)
            constrain = torch.ops.serrate.constrain.default
            yield replace(step, op=constrain, args=[x, shardings[position]], result=pinned)
            step = replace(step, args=[pinned, position])
        yield step


def _memory(fake: torch.Tensor) -> int:
    return int(fake.untyped_storage()._cdata) if fake.layout == torch.strided else id(fake)


def _tensors_read(step: Step) -> Iterator[torch.Tensor]:
    for x in leaves([*step.args, *step.kwargs.values()]):
        if isinstance(x, Branch):
            yield from (y for inner in x.steps for y in _tensors_read(inner))
        elif isinstance(x, torch.Tensor):
            yield x


def _refuse_other_changes(trace: Trace) -> None:
    for _, attribute, _ in trace.assignments:
        raise Error(f"the model sets a tensor's `{attribute}`; do so outside its forward pass")
    if any(isinstance(x, Jagged) for x in trace.returned):
        raise Error("the model returns a nested tensor; return its values and offsets instead")
