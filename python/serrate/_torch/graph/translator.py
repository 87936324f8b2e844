"""Goes through the ops of one device's program, and has each one's translation add its nodes."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch

from ..._errors import Error
from .cuts import Cut, Window, mesh_axes
from .description import Block, Description, Op, Type, Untranslatable, read_split
from .emitter import Emitter, aten
from .fields import Field
from .groups import Groups
from .numbers import Size, Symbol, greater

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Each takes the translator and the op, and gives the op's result or a list of them.
_TRANSLATIONS: dict[str, Callable[..., Any]] = {}
# A result that is on its way. Calling it waits for it.
Arriving = Callable[[], Field]


def translates(names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        _TRANSLATIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register


class Translator:
    def __init__(
        self,
        description: Description,
        groups: Groups,
        emit: Emitter,
        host_ops: Mapping[int, Any],
        check_numbers: Mapping[Op, int],
    ) -> None:
        self.groups, self.emit, self.host_ops = groups, emit, host_ops
        self.types, self.mesh_axes = description.types, mesh_axes(description.axis_sizes)
        self.device = groups.device
        self._check_numbers = check_numbers
        self._values: dict[int, Field] = {}
        self._arriving: dict[int, Arriving] = {}
        self._required: set[torch.fx.Node] = set()
        self._failure = self.number(0)
        # The checks since then: whether each has passed, and its number.
        self._outcomes: list[tuple[Field, int]] = []
        # Within the body of a linalg op: the index of each loop, and where the body is running.
        self.positions: Sequence[Field] | None = None
        self.mask = Field(emit, True, torch.bool)

    def __getitem__(self, value: int) -> Field:
        if value in self._arriving:
            self._values[value] = self._arriving.pop(value)()
        return self._values[value]

    @property
    def failure(self) -> Field:
        """The number of the first check that has failed on this rank, or 0."""
        if self._outcomes:
            first = self.number(0)
            while self._outcomes:
                passes, number = self._outcomes.pop()
                first = passes.choose(first, number)
            self._failure = self._failure.equals(0).choose(first, self._failure)
        return self._failure

    @failure.setter
    def failure(self, number: Field) -> None:
        self._failure = number

    def bind(self, values: Iterable[int], fields: Iterable[Field | Arriving]) -> None:
        for value, x in zip(values, fields, strict=True):
            if isinstance(x, Field):
                self._values[value] = x
            else:
                self._arriving[value] = x

    def read(self, values: Iterable[int]) -> list[Field]:
        return [self[value] for value in values]

    def wait_for_all(self) -> None:
        self.read(list(self._arriving))

    def run(self, op: Op, *others: Op) -> None:
        """The others are collectives of the same kind, which travel together with the first."""
        outer, self.emit.source = self.emit.source, op.source
        try:
            is_loop_nest = "indexing_maps" in op.attributes
            if (translation := _TRANSLATIONS.get("linalg" if is_loop_nest else op.name)) is None:
                raise Untranslatable("PyTorch has no such op")
            if op.blocks:
                # A region can't wait for what was sent outside it.
                self.read(op.uses)
            results = translation(self, op, *others)
        except Untranslatable as reason:
            raise Error(f"{op.source}: {op.name} can't be put in a graph: {reason}") from None
        results = [results] if isinstance(results, Field) else results or []
        self.bind([x for each in (op, *others) for x in each.results], results)
        self.emit.source = outer

    def run_block(self, block: Block, arguments: Sequence[Field]) -> list[Field]:
        self.bind(block.arguments, arguments)
        for op in block.ops:
            self.run(op)
            self.read(op.results)
        return self.read(block.terminator.operands)

    @contextlib.contextmanager
    def in_body(self, positions: Sequence[Field]) -> Iterator[None]:
        if self.positions is not None:
            raise Untranslatable("it is in the body of another op on tensors")
        self.positions = positions
        try:
            yield
        finally:
            self.positions = None

    @contextlib.contextmanager
    def where(self, condition: Field) -> Iterator[None]:
        outer, self.mask = self.mask, self.mask & condition
        try:
            yield
        finally:
            self.mask = outer

    @property
    def loop_sizes(self) -> tuple[Size, ...]:
        return self.positions[0].shape if self.positions else ()

    def require(self, op: Op, condition: Field) -> None:
        """Notes a failure and goes on, so that no rank leaves the others in a collective."""
        holds = condition | ~self.mask
        if holds.equals_constant(True):
            return
        # A body that never runs can't fail.
        holds_everywhere = self.emit(
            aten.all.default, holds.over(self.loop_sizes or holds.shape).dense()
        )
        # The ops on one jagged tensor all ask the same of its offsets.
        if holds_everywhere not in self._required:
            self._required.add(holds_everywhere)
            passes = Field(self.emit, holds_everywhere, torch.bool)
            self._outcomes.append((passes, self._check_numbers[op]))

    def number(self, size: Size) -> Field:
        return Field(self.emit, size, torch.int64)

    def size(self, x: Field) -> Size:
        """A number for the host, which has to wait for the device if it comes from the data."""
        if x.dims:
            raise Untranslatable("one of its sizes varies within the body of another op")
        if isinstance(x.data, int | Symbol):
            return x.data
        return Symbol(self.emit(aten._local_scalar_dense.default, x.data), self.emit)

    def mixed(self, static: Sequence[int | None], dynamic: Iterable[int]) -> list[Field]:
        """A list of numbers in which each None stands for the next of some values."""
        rest = iter(dynamic)
        return [self[next(rest)] if x is None else self.number(x) for x in static]

    def shape(self, static: Sequence[int | None] | None, dynamic: Iterable[int]) -> list[Size]:
        return [greater(self.size(x), 0) for x in self.mixed(static or (), dynamic)]

    def result_type(self, op: Op) -> Type:
        return self.types[op.results[0]]

    def of_tensor(self, tensor: torch.fx.Node, type: Type) -> Field:
        """For a tensor of whose sizes nothing is known but its type."""
        sizes = enumerate(type.shape or ())
        shape = [self.emit.size(tensor, dim) if x is None else x for dim, x in sizes]
        return Field.of(self.emit, tensor, type.dtype, shape)

    def size_in(self, described: Any) -> Size:
        """An entry of an attribute that is a number or names a value."""
        return described if isinstance(described, int) else self.size(self[described["value"]])

    def counts(self, vector: Field, count: int) -> list[Size]:
        """Its first entries, as sizes. They come to the host together."""
        on_host = vector.dense()
        if self.emit.device.type != "cpu":
            on_host = self.emit(aten._to_copy.default, on_host, device=torch.device("cpu"))
        each = self.emit(aten.unbind.int, on_host)
        entries = (self.emit(operator.getitem, each, at) for at in range(count))
        return [greater(self.size(Field(self.emit, x, torch.int64)), 0) for x in entries]

    def cut(self, described: Mapping[str, Any]) -> Cut:
        cut = read_split(described)
        if "window" in described:
            cut = cut._replace(window=Window(*map(self.size_in, described["window"])))
        if "counts" in described:
            pieces = max(1, len(self.groups.members(cut.axes)))
            sizes = self.counts(self[described["counts"]], pieces - 1)
            cut = cut._replace(starts=list(itertools.accumulate(sizes, initial=0)))
        return cut
