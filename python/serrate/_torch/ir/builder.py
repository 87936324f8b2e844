"""The text of a function's body, without repeated or unused ops."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from ..._text import quote
from .elements import name_of
from .sizes import Number, Size, is_static
from .symbols import Symbols

_NAME = re.compile(r"%\d+")
_ASSERTION = re.compile(r"^ *cf\.assert ", re.MULTILINE)


class Location(NamedTuple):
    """A Python line, and the path of the module that ran it."""

    file: str = ""
    line: int = 0
    module: str = ""
    phase: str = ""
    # What the user called, such as "linear".
    op: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file else "an unknown line"
        return f"{place} ({self.module})" if self.module else place

    def spell(self) -> str:
        place = f"{quote(self.file)}:{self.line}:0" if self.file else "unknown"
        named = f"{quote(self.module)}({place})" if self.module else place
        known = [("op", self.op), ("phase", self.phase)]
        notes = ", ".join(f"{key} = {quote(x)}" for key, x in known if x)
        return f"fused<{{{notes}}}>[{named}]" if notes else named


def tensor_type(shape: Sequence[Size], dtype: torch.dtype) -> str:
    sizes = "".join(f"{size}x" if is_static(size) else "?x" for size in shape)
    return f"tensor<{sizes}{name_of(dtype)}>"


@dataclass(eq=False)
class Value:
    """A tensor in the IR."""

    ir: "Builder"
    name: str
    shape: tuple[Size, ...]
    dtype: torch.dtype
    # A scalar that is this number. It has no name, and is written wherever it is used.
    number: Number | None = None
    # It holds 0, 1, 2, ...
    is_iota: bool = False
    # If it holds the row of each entry of a jagged tensor, that tensor's offsets.
    rows_of: "Value | None" = None
    # If it holds the offsets of some lengths, those.
    lengths: "Value | None" = None
    # The value that it is a reshape, a conversion or the running sum of.
    reshaped_from: "Value | None" = None
    cast_from: "Value | None" = None
    summed_from: "Value | None" = None
    location: Location = field(init=False)

    def __post_init__(self) -> None:
        self.location = self.ir.location

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.dtype)


class _Op(NamedTuple):
    name: str
    text: str
    location: str
    # It has no result, or its regions check the data, so it stays even if nothing reads it.
    is_kept: bool


class Builder:
    def __init__(self, symbols: Callable[["Builder"], Symbols]) -> None:
        self.symbols = symbols(self)
        self.location = Location()
        self.is_in_backward = False
        self._aliases: dict[Location, str] = {}
        self._ops: list[_Op] = []
        self._known: ChainMap[str, str] = ChainMap()
        self._count = 0
        # The names that what has been written so far depends on.
        self.live: set[str] = set()

    def new_name(self) -> str:
        self._count += 1
        return f"%{self._count}"

    @property
    def here(self) -> str:
        place = self.location._replace(phase="backward") if self.is_in_backward else self.location
        return f"loc({self._aliases.setdefault(place, f'#l{len(self._aliases)}')})"

    def emit(self, text: str, results: int = 1, has_effects: bool = False) -> str:
        """Adds an op unless it is there already."""
        key = text.replace(self.here, "")
        is_kept = has_effects or not results or bool(_ASSERTION.search(text))
        # What a checkpoint computes again must not be kept from the forward pass.
        if self.is_in_backward and text.startswith("linalg.generic") and not is_kept:
            if key in self._known:
                text = text.replace("{", "{serrate.recomputed, ", 1)
            key += " again"
        if key not in self._known:
            name = self._known[key] = self.new_name() if results else ""
            prefix = f"{name}:{results} = " if results > 1 else f"{name} = " * results
            self._ops.append(_Op(name, prefix + text, self.here, is_kept))
        return self._known[key]

    def value(self, text: str, shape: Sequence[Size], dtype: torch.dtype) -> Value:
        """Adds an op whose text lacks only the type of its result."""
        return Value(self, self.emit(text + tensor_type(shape, dtype)), tuple(shape), dtype)

    def index(self, size: Size) -> str:
        return self.symbols.index(size)

    def mixed(self, size: Size) -> str:
        """A size where an op takes a number or an index value."""
        return str(size) if is_static(size) else self.index(size)

    def dim(self, value: Value, axis: int) -> str:
        return self.emit(f"tensor.dim {value.name}, {self.index(axis)} : {value.type}")

    def empty(self, shape: Sequence[Size], dtype: torch.dtype) -> Value:
        sizes = ", ".join(self.index(size) for size in shape if not is_static(size))
        return self.value(f"tensor.empty({sizes}) : ", shape, dtype)

    def constrain(self, value: Value, sharding: str) -> Value:
        name = self.emit(f"serrate.constrain {value.name} : {value.type} to {sharding}")
        return Value(self, name, value.shape, value.dtype)

    def require(self, condition: str, message: str) -> None:
        self.emit(f"cf.assert {condition}, {quote(message)}", results=0)

    def finish_block(self, terminator: str, values: Iterable[Value]) -> str:
        """The ops that `values` or an effect depends on, and the op that hands them on."""
        values = list(values)
        names = ", ".join(value.name for value in values)
        types = ", ".join(value.type for value in values)
        lines = [f"{terminator} {names} : {types} {self.here}" if values else terminator]
        live = {value.name.partition("#")[0] for value in values}
        for op in reversed(self._ops):
            if op.is_kept or op.name in live:
                live.update(_NAME.findall(op.text))
                lines.append(f"{op.text} {op.location}")
        self.live = live
        return "".join(f"  {line}\n" for line in reversed(lines))

    def region(self, build: Callable[[], Sequence[Value]]) -> tuple[str, Sequence[Value]]:
        """The text of the `scf` block that `build` writes, and the values that it yields."""
        outer = self._ops, self._known
        self._ops, self._known = [], self._known.new_child()
        try:
            with self.symbols.scope():
                values = build()
            return self.finish_block("scf.yield", values), values
        finally:
            self._ops, self._known = outer

    def location_aliases(self) -> str:
        return "".join(f"{name} = loc({place.spell()})\n" for place, name in self._aliases.items())
