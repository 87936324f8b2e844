"""From a trace and placements to a module, with the ways into and out of it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .._errors import Error
from .._imported import Imported
from .._mesh import Mesh
from .._text import quote
from .aliases import Slot
from .boundary import Boundary
from .decompose import Decomposer
from .ir.builder import Builder, Location, Value
from .ir.elements import Unsupported, is_supported
from .ir.loops import store
from .ir.sizes import is_static, plain
from .ir.symbols import Symbols
from .ir.views import Tensor, retype, view
from .opaque.carriers import carrier_shape, carrier_type
from .placements import Placements
from .sizes import example_values
from .trace import Input, Step, Trace
from .translate import Translator

# A sharding up to the end of its last dimension, and the rest. The name of an axis is any string.
_DIMENSIONS = re.compile(r'((?:"(?:\\.|[^"])*"|[^]"])*)(.*)', re.DOTALL)
_LOOKUP, _AXIS = re.compile(r"serrate\.gather (%\d+)\["), re.compile(r"{[^}]")
_LEAST_TABLE_ROWS = 1024


@dataclass
class _Argument:
    value: Value
    names: Sequence[str]
    # None for the seed of random numbers.
    source: Input | None
    slot: Slot | None = None
    initial: Tensor | None = None

    @property
    def name(self) -> str:
        return self.names[0] if self.names else "constant"

    def is_written(self) -> bool:
        return self.slot is not None and self.slot.read() is not self.initial


@dataclass
class Variant:
    """A program for some of the calls that a model takes."""

    imported: Imported
    boundary: Boundary
    argument_names: list[str]


@dataclass
class Pins:
    """Annotations that count in place of any key's, each as the text of its attributes."""

    arguments: dict[Input, str] = field(default_factory=dict)
    results: dict[int, str] = field(default_factory=dict)
    # The sharding in which the ops get an argument, if that is not its own.
    uses: dict[Input, str] = field(default_factory=dict)
    # The positions of the gradients that the caller can take as only their rows that are not zero.
    gradients: Collection[int] = ()
    # Whether the back end fills its own buckets, since it cuts the program into two passes.
    schedules: bool = False


@dataclass
class Written:
    """A trace as a module."""

    imported: Imported
    argument_names: list[str]
    # None stands for the seed of random numbers.
    arguments: list[Input | None]
    # The last results are the new values of these.
    changed: list[Input]
    # What the sizes must satisfy.
    conditions: list[Any]


class _Importer:
    def __init__(self, trace: Trace, placements: Placements, pins: Pins) -> None:
        self._trace, self._placements, self._pins = trace, placements, pins
        self._shape_env = trace.fake_mode.shape_env
        self.ir = Builder(lambda ir: Symbols(ir, example_values(self._shape_env)))
        self._seed = Value(self.ir, self.ir.new_name(), (), torch.int64)
        self.translator = Translator(self.ir, lambda: view(self._seed))
        self.arguments = [_Argument(self._seed, ["seed"], None)]
        self._by_identity: dict[int, _Argument] = {}

    def declare(self, source: Input) -> None:
        fake = source.fake
        names: Sequence[str] = source.names
        try:
            shape = carrier_shape(fake)
        except Unsupported as reason:
            if source.is_argument:
                raise Error(f"{names[0]} can't be an argument: no program runs {reason}") from None
            return
        if source.is_argument:
            names = self._placements.up_to_first_key(names)
        value = Value(self.ir, self.ir.new_name(), tuple(shape), carrier_type(fake.dtype))
        used = (
            self.ir.constrain(value, self._pins.uses[source])
            if source in self._pins.uses
            else value
        )
        slot = self.translator.define([fake], used)
        self.arguments.append(argument := _Argument(value, names, source, slot, slot.read()))
        self._by_identity[id(fake)] = argument

    def write_function(self, steps: Any) -> tuple[str, list[_Argument], list[Value]]:
        """Its text, the arguments that it changes, and its results, in which those come last."""
        self.translator.run(steps)
        self._require_deferred_checks()
        traced = self._trace.outputs
        try:
            results = [self.translator.result(x) for x in traced]
            written = [argument for argument in self.arguments if argument.is_written()]
            results += [retype(store(x.slot.read()), x.value.shape) for x in written if x.slot]
        except Unsupported as reason:
            raise Error(f"cannot import the model's return {reason}") from None
        self.ir.location = Location()
        body = self.ir.finish_block("return", results)
        self.translator.refusals.report()
        self.arguments = [
            argument
            for argument in self.arguments
            if argument.value.name in self.ir.live
            or (argument.source and argument.source.is_argument)
        ]
        arguments = ",".join(f"\n    {self._spell(argument)}" for argument in self.arguments)
        owners = [self._trace.gradient_of.get(id(x)) for x in traced]
        # A gradient that an optimizer has used lies as suits the optimizer's state. But that of a
        # split table must never be whole.
        tables = set(_LOOKUP.findall(body))
        unchanged = {
            key: x
            for key, x in self._by_identity.items()
            if not x.is_written() or self._is_split_table(x, tables)
        }
        owners += [x.source and self._trace.gradient_of.get(id(x.source.fake)) for x in written]
        like = [
            unchanged.get(id(owner), x)
            for owner, x in zip(owners, [None] * len(traced) + written, strict=True)
        ]
        bases = self._find_bases(written, results, "serrate.scatter" in body)
        types = ", ".join(
            _spell_result(x, [self._spell_sharding(at, x, like[at]), bases.get(at)])
            for at, x in enumerate(results)
        )
        return f"func.func @main({arguments})\n    -> ({types}) {{\n{body}}}\n", written, results

    def _require_deferred_checks(self) -> None:
        """What `torch._check` has said of numbers that depend on data."""
        self.ir.location = Location()
        for checks in getattr(self._shape_env, "deferred_runtime_asserts", {}).values():
            for condition in (plain(self._shape_env.replace(check.expr)) for check in checks):
                self.ir.symbols.require(condition, f"the check {condition} failed")

    def _is_split_table(self, argument: _Argument, tables: Collection[str]) -> bool:
        is_table = argument.value.name in tables
        return is_table and bool(_AXIS.search(self._find_sharding(argument)[0] or ""))

    def _find_bases(
        self, written: Sequence[_Argument], results: Sequence[Value], scatters: bool
    ) -> dict[int, str]:
        """By position, the `serrate.updates` of results. Small tables are not worth a sort."""
        numbers = {id(x): at for at, x in enumerate(self.arguments)}
        bases: dict[int, Any] = dict.fromkeys(self._pins.gradients if scatters else (), '"zeros"')
        for at, x in enumerate(written, len(results) - len(written)):
            if id(x) in numbers and x.source and is_supported(x.source.fake.dtype):
                bases[at] = numbers[id(x)]
        rows = [results[at].shape[0] for at in bases if results[at].shape]
        if scatters and all(is_static(size) and size < _LEAST_TABLE_ROWS for size in rows):
            return {}
        return {at: f"serrate.updates = {x}" for at, x in bases.items() if results[at].shape}

    def _spell_sharding(self, position: int, value: Value, like: _Argument | None) -> str | None:
        """A gradient or a new value of an annotated tensor lies as that tensor does."""
        if position in self._pins.results:
            return self._pins.results[position]
        sharding, is_partial = self._find_sharding(like) if like else (None, False)
        if not like or not sharding or is_partial or like.value.type != value.type:
            return None
        return f"serrate.sharding = {sharding}"

    def _find_sharding(self, argument: _Argument) -> tuple[str | None, bool]:
        """Its annotation, and whether that leaves a reduction pending."""
        if argument.source is None:
            return None, False
        fake = argument.source.fake
        sharding = self._placements.attribute(argument.names, fake.dim())
        if not (found := _DIMENSIONS.match(sharding or "")) or not sharding:
            return None, False
        dimensions, rest = found.groups()
        is_partial = rest.startswith("], partial")
        if is_partial and not is_supported(fake.dtype):
            raise Error(f"{argument.name} holds {fake.dtype}, so it can't be partial")
        if fake.is_complex():
            dimensions += ", {}" if fake.dim() else "{}"
        return dimensions + rest, is_partial

    def _spell(self, argument: _Argument) -> str:
        value, attributes = argument.value, []
        if argument.source in self._pins.arguments:
            attributes.append(self._pins.arguments[argument.source])
        elif sharding := self._find_sharding(argument)[0]:
            attributes.append(f"serrate.sharding = {sharding}")
        example = [self.ir.symbols.example(size) for size in value.shape]
        if not all(map(is_static, value.shape)) and None not in example:
            attributes.append(f"serrate.example_shape = array<i64: {', '.join(map(str, example))}>")
        listed = f" {{{', '.join(attributes)}}}" if attributes else ""
        return f"{value.name}: {value.type}{listed} loc({quote(argument.name)})"

    def conditions(self) -> list[Any]:
        guards = [guard.expr for guard in getattr(self._shape_env, "guards", ())]
        conditions = [*guards, *self.ir.symbols.assumptions]
        return [self._shape_env.replace(condition) for condition in conditions]


def _spell_result(value: Value, attributes: Sequence[str | None]) -> str:
    listed = ", ".join(filter(None, attributes))
    return f"{value.type} {{{listed}}}" if listed else value.type


def write_module(
    trace: Trace, steps: Sequence[Step], title: str, mesh: Mesh, placements: Placements, pins: Pins
) -> Written:
    """The steps are the trace's, decomposed."""
    importer = _Importer(trace, placements, pins)
    for source in trace.inputs:
        importer.declare(source)
    function, written, results = importer.write_function(steps)
    declarations, host_ops = importer.translator.opaque.finish(function)
    body = f"{mesh._declaration()}\n{declarations}{function}"
    if pins.schedules:
        body = f"module attributes {{serrate.target = {{schedules}}}} {{\n{body}}}\n"
    text = importer.ir.location_aliases() + body
    arguments, changed = (
        [x.source for x in importer.arguments],
        [x.source for x in written if x.source],
    )
    fakes = [*trace.outputs, *(x.fake for x in changed)]
    types = (
        [x.fake.dtype if x else torch.int64 for x in arguments],
        [getattr(fake, "dtype", x.dtype) for fake, x in zip(fakes, results, strict=True)],
    )
    imported = Imported(
        text,
        lambda inputs: inputs,
        lambda results: results,
        host_ops,
        types,
        title,
        updates_arguments=True,
    )
    names = [x.name for x in importer.arguments]
    return Written(imported, names, arguments, changed, importer.conditions())


def import_trace(trace: Trace, title: str, mesh: Mesh, placements: Placements) -> Variant:
    steps = list(Decomposer(trace.fake_mode, trace.to_fake).run(trace.steps))
    stored = {id(x) for _, name, x in trace.assignments if name == "grad"} | trace.sparse
    gradients = [
        at for at, x in enumerate(trace.outputs) if id(x) in stored and is_supported(x.dtype)
    ]
    x = write_module(trace, steps, title, mesh, placements, Pins(gradients=gradients))
    boundary = Boundary(trace, x.arguments, x.imported.torch_types[1], x.changed, x.conditions)
    return Variant(x.imported, boundary, x.argument_names)
