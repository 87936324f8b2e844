"""Writes into a trace what has become of the twins, and what the model hands on."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .gradients import Gradients
from .ir.sizes import SYMBOLIC_TYPES
from .nested import Jagged, is_jagged
from .trace import Given, Trace
from .twins import Twin, Twins, geometry, is_real


class Outcome:
    def __init__(
        self, twins: Twins, gradients: Gradients, trace: Trace, positions: Mapping[int, int]
    ) -> None:
        self._twins, self._gradients = twins, gradients
        self._trace, self._positions = trace, positions
        self._outputs: dict[int, Any] = {}

    def describe(self, returned: Sequence[Any]) -> None:
        trace = self._trace
        trace.returned = [self._value(x) for x in returned]
        for x in self._twins.by_real.values():
            self._note_changes(x)
        trace.histories = {self._positions[id(x.real)]: None for x in self._gradients.with_history}
        leaves = (id(x.real) for x in self._gradients.leaves if x.real.requires_grad)
        trace.leaves = [self._positions[key] for key in leaves if key in self._positions]
        for x, gradient in self._gradients.changes():
            if x.real.is_leaf:
                self._assign(x, "grad", gradient)
            elif gradient is not None:
                trace.histories[self._positions[id(x.real)]] = self._value(gradient)
        trace.outputs = list(self._outputs.values())
        trace.sparse = {id(x) for x in trace.outputs if x in self._gradients.sparse}
        for x in (x for x in trace.outputs if id(x) in trace.sparse):
            self._gradients.sparse.check_unchanged(x)
        initial = {key: x.initial for key, x in self._twins.by_fake.items()}
        trace.gradient_of = {
            key: initial.get(id(x), x) for key, x in self._gradients.owners.items()
        }

    def _note_changes(self, x: Twin) -> None:
        if x.initial is not x.fake and geometry(x.initial) != geometry(x.fake):
            self._outputs[id(x.fake)] = x.fake
            self._trace.assignments.append((self._value(x.fake), "data", x.fake))
        if x.fake.is_leaf and x.fake.requires_grad != x.real.requires_grad:
            self._assign(x, "requires_grad", x.fake.requires_grad)

    def _assign(self, x: Twin, name: str, value: Any) -> None:
        self._trace.assignments.append((self._value(x.fake), name, self._value(value)))

    def _value(self, value: Any) -> Any:
        real = x.real if (x := self._twins.by_fake.get(id(value))) else value
        if is_real(real):
            return Given(self._positions[id(real)]) if id(real) in self._positions else real
        if is_jagged(value):
            return Jagged.of(value, self._value)
        if isinstance(value, (torch.Tensor, *SYMBOLIC_TYPES)) and id(value) not in self._outputs:
            self._outputs[id(value)] = value
            if isinstance(value, torch.Tensor) and value.is_leaf and value.requires_grad:
                self._trace.assignments.append((value, "requires_grad", True))
            has_own_gradient = torch.is_tensor(value) and (value.is_leaf or value.retains_grad)
            if has_own_gradient and value.grad is not None:
                self._trace.assignments.append((value, "grad", self._value(value.grad)))
        return value
