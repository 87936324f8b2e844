"""Makes a check that fails on one rank fail on all.

A rank only notes the number of a check that fails. The ranks share their notes before any of them
takes a size from the data, and at the end of a pass, and then all raise the same error. The places
follow from the IR alone, so they are the same on each rank.
"""

from collections.abc import Iterable, Sequence

from .collectives import all_reduce
from .description import Op, Type
from .emitter import aten
from .translator import Translator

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
    return cause and f"{op.source}: {cause}"


class Checks:
    def __init__(self, ops: Iterable[Op], types: Sequence[Type]) -> None:
        self._types = types
        self.messages: dict[str, int] = {}
        self.numbers: dict[Op, int] = {}
        for op in (inner for outer in ops for inner in outer.walk()):
            if message := _message(op):
                self.numbers[op] = self.messages.setdefault(message, len(self.messages) + 1)
        self._unshared: dict[int, str] = {}
        # The sizes and conditions that come from the data.
        self._from_data: set[int] = set()

    def before(self, t: Translator, op: Op) -> None:
        reads_data = not self._from_data.isdisjoint(op.uses) or op.name == "tensor.extract"
        has_counts = "counts" in op.attributes.get("cut", ()) or any(
            "counts" in cut
            for cut in (op["from"] + op["to"] if op.name == "serrate.exchange" else ())
        )
        may_wait = (
            reads_data and not op.name.startswith(_NEVER_WAIT) and op.name != "tensor.extract"
        )
        if may_wait or has_counts or self._needs_valid_data(op):
            self.share(t)
            # What this op takes to the host has passed all checks so far, and stays there.
            self._from_data.difference_update(op.uses)
        # What the program has counted itself is right for any data.
        if (reads_data or op.blocks) and "serrate.bounded" not in op.attributes:
            self._from_data.update(x for x in op.results if self._types[x].shape is None)
        for inner in op.walk():
            if inner in self.numbers:
                self._unshared[self.numbers[inner]] = _message(inner) or ""

    def _needs_valid_data(self, op: Op) -> bool:
        if op.name.removeprefix("serrate.") in _SIZED_BY_OFFSETS:
            has_size = any(self._types[x] == Type("index", None) for x in op.operands)
            return not has_size and "static_total" not in op.attributes
        return op.name in ("func.call", "scf.while", "serrate.route")

    def share(self, t: Translator) -> None:
        if not self._unshared:
            return
        failure = t.failure
        if any(axis.size > 1 for axis in t.mesh_axes):
            failure = all_reduce(t, [failure], t.mesh_axes, "max", 1)[0]()
        for number, message in self._unshared.items():
            t.emit.anew(aten._assert_async.msg, failure.differs(number).tensor, message)
        self._unshared.clear()
        t.failure = t.number(0)
