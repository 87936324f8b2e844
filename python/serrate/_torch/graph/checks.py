"""Makes a check that fails on one rank fail on all.

A rank only notes the number of a check that fails. The ranks share their notes before any of them
takes a size from the data, and at the end of a pass, and then all raise the same error. The places
follow from the IR alone, so they are the same on each rank. Each takes an exchange, so later checks
that can be made by then are made early.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from .collectives import all_reduce
from .description import Op, Type
from .emitter import aten
from .rows import IN_BOUNDS
from .schedule import Step
from .translator import Arriving, Translator

_BAD_OFFSETS = "the offsets are negative, decrease or pass the end"
_MESSAGES = {
    "serrate.cumsum": "the cumsum overflows",
    "serrate.check_offsets": _BAD_OFFSETS,
    "serrate.jagged_to_padded": _BAD_OFFSETS,
    "serrate.segment_reduce": _BAD_OFFSETS,
    "serrate.positions": _BAD_OFFSETS,
    "serrate.padded_to_jagged": f"{_BAD_OFFSETS}, or are for another number of rows",
    "serrate.jagged_select": f"{_BAD_OFFSETS}, or a selected row does not exist",
    "serrate.jagged_concat": f"{_BAD_OFFSETS}, or are not those of the joined rows",
}
# These keep what they read of the data on the device.
_NEVER_WAIT = (
    "arith.",
    "math.",
    "affine.",
    "linalg.",
    "cf.",
    "tensor.from_elements",
    "serrate.check_offsets",
    "serrate.cumsum",
)
_SIZED_BY_OFFSETS = ("padded_to_jagged", "positions", "jagged_select", "jagged_concat")


def _message(op: Op) -> str | None:
    cause = op["msg"] if op.name == "cf.assert" else _MESSAGES.get(op.name)
    if op.name == "serrate.attention" and op.segments()[3]:
        cause = _BAD_OFFSETS
    if IN_BOUNDS in op.attributes:
        return None
    return cause and f"{op.source}: {cause}"


def _waits_for(op: Op, from_data: set[int]) -> bool:
    """Whether it may take one of these values to the host."""
    is_on_device = op.name.startswith(_NEVER_WAIT) or op.name == "tensor.extract"
    # Where a slice goes may stay on the device, but not how large it is.
    uses = op.segments()[3] if op.name == "tensor.insert_slice" else op.uses
    return not is_on_device and not from_data.isdisjoint(uses)


def _list_results(steps: Mapping[Op, Step]) -> set[int]:
    return {x for step in steps.values() for op in step for x in op.results}


class Checks:
    def __init__(
        self, ops: Iterable[Op], types: Sequence[Type], valid_rows: Container[str]
    ) -> None:
        """`valid_rows` names the jagged cuts whose lengths the caller checks on all ranks."""
        self._types, self._valid_rows = types, valid_rows
        self.messages: dict[str, int] = {}
        self.numbers: dict[Op, int] = {}
        for op in (inner for outer in ops for inner in outer.walk()):
            if message := _message(op):
                self.numbers[op] = self.messages.setdefault(message, len(self.messages) + 1)
        self._unshared: dict[int, str] = {}
        # The failure of all ranks while it is on its way, and the checks that it is about.
        self._in_flight: list[tuple[Arriving, dict[int, str]]] = []
        # The sizes and conditions that come from the data.
        self._from_data: set[int] = set()
        # What the program has counted itself, which is right for any data.
        self._counted: set[int] = set()

    def go_through(self, t: Translator, steps: Sequence[Step]) -> Iterator[Step]:
        """Gives the steps of a pass in the order in which the caller has to run them."""
        left = {step[0]: step for step in steps}
        checking = {op for op in left if any(x in self.numbers for x in op.walk())}

        def take(op: Op) -> Iterator[Step]:
            self._note(op)
            yield left.pop(op)
            checking.discard(op)
            if not checking:
                self._start_sharing(t)

        for op in filter(left.__contains__, list(left)):
            if self._needs_valid_data(op):
                for early in self._find_early(left) if self._unshared else ():
                    yield from take(early)
                self.share(t)
                # What this op takes to the host has passed all checks so far, and stays there.
                self._from_data.difference_update(op.uses)
                yield from take(op)
                # The checks of other jagged tensors' lengths have just been shared too.
                for cut in self._find_ready_cuts(left):
                    yield from take(cut)
            else:
                yield from take(op)

    def _find_ready_cuts(self, left: Mapping[Op, Step]) -> list[Op]:
        missing = _list_results(left)
        cuts = (op for op in left if op.name == "serrate.shard_range" and self._has_counts(op))
        return [op for op in cuts if missing.isdisjoint(op.uses)]

    def _find_early(self, left: Mapping[Op, Step]) -> list[Op]:
        """The checks that need no collective and no large tensor first, and what leads to them."""
        possible, missing, from_data = [], _list_results(left), set(self._from_data)
        for op in left:
            is_ready = missing.isdisjoint(op.uses)
            is_plain = op.name.startswith((*_NEVER_WAIT, "tensor.")) or (
                op.name == "serrate.shard_range" and not self._has_counts(op)
            )
            is_light = all(self._is_light(x) for x in op.results)
            if is_ready and is_plain and is_light and not _waits_for(op, from_data):
                possible.append(op)
                missing.difference_update(op.results)
                from_data.update(self._list_from_data(op, from_data))
        needed: set[int] = set()
        early = []
        for op in reversed(possible):
            if any(x in self.numbers for x in op.walk()) or not needed.isdisjoint(op.results):
                early.append(op)
                needed.update(op.uses)
        return early[::-1]

    def _has_counts(self, op: Op) -> bool:
        """Whether it reads the counts of a jagged cut, and these may be wrong."""
        is_exchange = op.name == "serrate.exchange"
        cuts = op["from"] + op["to"] if is_exchange else [op.attributes.get("cut", ())]
        return any("counts" in cut and cut["rows"] not in self._valid_rows for cut in cuts)

    def _is_light(self, value: int) -> bool:
        type = self._types[value]
        return len(type.shape or ()) < 2 or type.element == "i64"

    def _list_from_data(self, op: Op, from_data: set[int]) -> list[int]:
        reads_data = op.blocks or op.name == "tensor.extract" or not from_data.isdisjoint(op.uses)
        if not reads_data or "serrate.bounded" in op.attributes:
            return []
        return [x for x in op.results if self._types[x].shape is None]

    def _note(self, op: Op) -> None:
        self._from_data.update(self._list_from_data(op, self._from_data))
        self._counted.update(op.results if "serrate.bounded" in op.attributes else ())
        for inner in op.walk():
            if inner in self.numbers:
                self._unshared[self.numbers[inner]] = _message(inner) or ""

    def _needs_valid_data(self, op: Op) -> bool:
        if _waits_for(op, self._from_data) or self._has_counts(op):
            return True
        if op.name.removeprefix("serrate.") in _SIZED_BY_OFFSETS:
            has_size = any(self._types[x] == Type("index", None) for x in op.operands)
            return not has_size and "static_total" not in op.attributes
        if op.name == "serrate.route":
            return self._counted.isdisjoint(op.operands)
        return op.name in ("func.call", "scf.while")

    def _start_sharing(self, t: Translator) -> None:
        if not self._unshared:
            return
        own = t.failure
        is_alone = all(axis.size == 1 for axis in t.mesh_axes)
        arriving = (lambda: own) if is_alone else all_reduce(t, [own], t.mesh_axes, "max", 1)[0]
        self._in_flight.append((arriving, self._unshared))
        self._unshared, t.failure = {}, t.number(0)

    def share(self, t: Translator) -> None:
        self._start_sharing(t)
        for arriving, messages in self._in_flight:
            failure = arriving()
            for number, message in messages.items():
                t.emit.anew(aten._assert_async.msg, failure.differs(number).tensor, message)
        self._in_flight.clear()
