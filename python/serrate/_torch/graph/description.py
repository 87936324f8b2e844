"""A partitioned module, read from the data that python/extension/Description.cpp writes."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ..._errors import Error
from .cuts import Axis, Cut

_DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f8E4M3FNUZ": torch.float8_e4m3fnuz,
    "f8E5M2": torch.float8_e5m2,
    "f8E5M2FNUZ": torch.float8_e5m2fnuz,
    "index": torch.int64,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "i1": torch.bool,
}
_UNSIGNED = {"ui8": torch.uint8, "ui16": torch.uint16, "ui32": torch.uint32, "ui64": torch.uint64}


class Untranslatable(Exception):
    """An op has no form in PyTorch. The message says what about it."""


class Type(NamedTuple):
    element: str
    # None for a scalar, and for each size that is dynamic.
    shape: Sequence[int | None] | None

    @property
    def dtype(self) -> torch.dtype:
        """Inside a graph all integers are signed, as few of PyTorch's ops take any others."""
        if (found := _DTYPES.get(self.element.lstrip("us"))) is None:
            raise Untranslatable(f"PyTorch has no type like {self.element}")
        return found

    @property
    def outer_dtype(self) -> torch.dtype:
        return _UNSIGNED.get(self.element) or self.dtype


class Source(NamedTuple):
    """Where an op comes from. What is not known is empty."""

    place: str = ""
    module: str = ""
    # What the user called, such as "linear".
    op: str = ""
    phase: str = ""

    def __str__(self) -> str:
        place = self.place or "an unknown line"
        return f"{place} ({self.module})" if self.module else place


@dataclass
class Block:
    arguments: Sequence[int]
    ops: Sequence["Op"]
    terminator: "Op"


@dataclass(eq=False)
class Op:
    """Values are numbers. A call of a function with a body has that body as its block."""

    name: str
    operands: Sequence[int]
    results: Sequence[int]
    attributes: Mapping[str, Any]
    source: Source
    blocks: Sequence[Block] = field(default_factory=list)

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    def segments(self) -> list[Sequence[int]]:
        """The operands, in the groups that the op's definition has."""
        rest = iter(self.operands)
        return [[next(rest) for _ in range(count)] for count in self["operandSegmentSizes"]]

    def walk(self) -> Iterator["Op"]:
        yield self
        for block in self.blocks:
            for op in (*block.ops, block.terminator):
                yield from op.walk()

    @functools.cached_property
    def uses(self) -> Sequence[int]:
        """Its operands, and the values from outside that its blocks read."""
        inner = list(self.walk())
        own = {x for op in inner for x in op.results}
        own.update(x for op in inner for block in op.blocks for x in block.arguments)
        return list(dict.fromkeys(x for op in inner for x in op.operands if x not in own))


class Sharding(NamedTuple):
    splits: tuple[Cut, ...]
    partial: tuple[Axis, ...] = ()
    combiner: str = "sum"
    # Whether each shard lacks the sum of the last entries of those before it.
    is_local: bool = False


class Port:
    """An argument or a result of the entry function."""

    def __init__(self, attributes: Mapping[str, Any], local: Type) -> None:
        self.attributes, self.name = attributes, attributes.get("name", "")
        self.type = Type(*attributes.get("serrate.global_type", local))
        self.sharding = Sharding((Cut(),) * len(self.type.shape or ()))
        if given := attributes.get("serrate.sharding"):
            self.sharding = Sharding(
                tuple(map(read_split, given["splits"])),
                read_axes(given["partial"]),
                given["combiner"],
                given["is_local"],
            )
        # The argument and the dimension whose global size this argument is, if it is one.
        self.size_of: Sequence[int] | None = attributes.get("serrate.size_of")


def read_axes(axes: Sequence[Sequence[int]]) -> tuple[Axis, ...]:
    return tuple(Axis(*axis) for axis in axes)


def read_split(split: Mapping[str, Any]) -> Cut:
    axes, owners = read_axes(split["axes"]), tuple(split["owners"])
    return Cut(axes, split["rows"], split["fenceposts"], owners=owners)


class Description:
    def __init__(self, text: str) -> None:
        read = json.loads(text)
        self.axis_names: Sequence[str] = read["axis_names"]
        self.axis_sizes: Sequence[int] = read["axis_sizes"]
        self.types = [Type(*x) for x in read["types"]]
        self._functions = {x["attributes"]["sym_name"]: x for x in read["functions"]}
        self._bodies: dict[str, list[Block] | None] = {}
        (self.body,) = self._read_function(read["entry"])
        self._functions.clear()
        self.arguments = self._read_ports(read["arguments"], self.body.arguments)
        self.results = self._read_ports(read["results"], self.body.terminator.operands)

    def _read_ports(self, attributes: Sequence[Any], values: Sequence[int]) -> list[Port]:
        return [Port(x, self.types[value]) for x, value in zip(attributes, values, strict=True)]

    def _read_function(self, name: str) -> list[Block]:
        if name not in self._bodies:
            self._bodies[name] = None
            self._bodies[name] = list(map(self._read_block, self._functions[name]["blocks"]))
        blocks = self._bodies[name]
        if blocks is None or len(blocks) > 1:
            raise Error(f"@{name} calls itself or has several blocks, which a graph can't have")
        return blocks

    def _read_block(self, block: Mapping[str, Any]) -> Block:
        *ops, terminator = (op for read in block["ops"] for op in self._read_op(read))
        return Block(block["arguments"], ops, terminator)

    def _read_op(self, read: Mapping[str, Any]) -> Iterator[Op]:
        name, attributes, source = read["name"], read["attributes"], Source(*read["source"])
        blocks = list(map(self._read_block, read["blocks"]))
        if name == "func.call":
            blocks = self._read_function(attributes["callee"])
        if name == "serrate.all_reduce":
            # Its tensors may belong to different passes. The schedule joins them again.
            for operand, result in zip(read["operands"], read["results"], strict=True):
                yield Op(name, [operand], [result], attributes, source)
        else:
            yield Op(name, read["operands"], read["results"], attributes, source, blocks)
