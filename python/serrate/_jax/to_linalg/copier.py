"""Copies StableHLO, inlining calls, giving ops their Python lines, and applying rewrites."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from .grid import Axis
from .places import Place, Problems, Unsupported
from .shardings import Sharding, ShardingReader

Values = Sequence[ir.Value]
Rewrite = Callable[["Copier", ir.Operation, Values], Values | None]
"""From an op and the copies of its operands to its new results, or None to copy it as it is."""

_ANNOTATIONS = ("sdy.", "mhlo.sharding")


class Copier:
    """Copies the body of one function of `module` to the insertion point."""

    def __init__(
        self,
        module: ir.Module,
        rewrites: Mapping[str, Rewrite],
        reader: ShardingReader,
        problems: Problems,
        opaque: tuple[str, ...],
    ) -> None:
        self.reader, self.grid = reader, reader.grid
        self.manual_axes: tuple[Axis, ...] = ()
        self.group_members: Iterator[int] | None = None
        """Counts the members of sharding groups, if every two of them form a group."""
        self.copies: dict[ir.Value, ir.Value] = {}
        self._symbols = ir.SymbolTable(module.operation)
        self._rewrites = rewrites
        self._problems = problems
        self._opaque = opaque
        self._caller = self._current = Place()
        self._is_expansion = False
        self._callees: tuple[str, ...] = ()

    def inline(self, body: ir.Region, arguments: Values, caller: Place) -> Values:
        inner = copy.copy(self)
        inner.copies, inner._caller = {}, caller
        return inner.copy_block(body.blocks[0], arguments)

    def call(self, callee: str, arguments: Values) -> Values | None:
        if callee.startswith(self._opaque):
            return None
        function = self._symbols[callee]
        if callee in self._callees or len(function.regions[0].blocks) != 1:
            why = "calls itself" if callee in self._callees else "is not one block of ops"
            raise Unsupported(f"a call to @{callee}, which {why}")
        inner = copy.copy(self)
        inner._callees = (*self._callees, callee)
        inputs = map(self.annotate, arguments, self.read_signature(function, "arg_attrs"))
        results = inner.inline(function.regions[0], list(inputs), self._current)
        return list(map(self.annotate, results, self.read_signature(function, "res_attrs")))

    def read_signature(self, function: ir.OpView, key: str) -> list[Sharding | None]:
        """The shardings among a function's "arg_attrs" or "res_attrs"."""
        types = function.type.inputs if key == "arg_attrs" else function.type.results
        if key not in function.attributes:
            return [None] * len(types)
        shardings: list[Sharding | None] = []
        for attributes in function.attributes[key]:
            self._check_annotations([attribute.name for attribute in attributes])
            is_sharded = "sdy.sharding" in attributes
            shardings.append(self.reader.read(attributes["sdy.sharding"]) if is_sharded else None)
        return shardings

    def within_manual(self, axes: tuple[Axis, ...]) -> Copier:
        """A copier for the body of a manual computation."""
        inner = copy.copy(self)
        inner.manual_axes = (*self.manual_axes, *axes)
        return inner

    def on_free_axes(self, sharding: Sharding) -> Sharding:
        """Shardy may list a manual axis as replicated, which goes without saying."""
        free = (axis for axis in sharding.replicated if axis not in self.manual_axes)
        return dataclasses.replace(sharding, replicated=tuple(free))

    def annotate(
        self, value: ir.Value, sharding: Sharding | None, name: str = "serrate.constrain"
    ) -> ir.Value:
        if sharding is None or not self.grid.sizes:
            return value
        if (sharding := self.on_free_axes(sharding)).is_undecided:
            return value
        attributes = {"sharding": sharding.attribute()}
        return ir.Operation.create(name, [value.type], [value], attributes).result

    def annotate_each(self, values: Values, op: ir.Operation, attribute: str) -> Values:
        if attribute not in op.attributes or not values:
            return values
        return list(map(self.annotate, values, self.reader.read_each(op.attributes[attribute])))

    def expand(self, text: str, arguments: Values) -> Values:
        """Inlines @main of another module, in the place of the current op."""
        module = ir.Module.parse(text)
        inner = copy.copy(self)
        inner._symbols, inner._is_expansion = ir.SymbolTable(module.operation), True
        return inner.inline(inner._symbols["main"].regions[0], arguments, self._current)

    def copy_block(self, block: ir.Block, arguments: Values) -> Values:
        """Copies all but the terminator, and returns what that would be given."""
        self.copies.update(zip(block.arguments, arguments, strict=True))
        *ops, terminator = (op.operation for op in block.operations)
        outer = self._current
        for op in ops:
            self._current = self._caller if self._is_expansion else self._caller.within(op.location)
            with self._current.location():
                self.copies.update(zip(op.results, self._convert(op), strict=True))
        self._current = outer
        return [self.copies[value] for value in terminator.operands]

    def copy_op(
        self,
        op: ir.Operation,
        operands: Values,
        types: Sequence[ir.Type] | None = None,
        **changes: ir.Attribute | None,
    ) -> Values:
        """`types` are new ones for the results. `changes` sets attributes, and None drops one."""
        if len(op.regions) > 0 and not op.name.startswith(("stablehlo.", "chlo.", "mhlo.")):
            raise Unsupported(f"{op.name}, which has regions but is not StableHLO's")
        for value in (*operands, *op.results):
            _check_type(value.type)
        attributes = {name: op.attributes[name] for name in op.attributes} | changes
        attributes = {
            name: value
            for name, value in attributes.items()
            if value is not None and not name.startswith(_ANNOTATIONS)
        }
        new = ir.Operation.create(
            op.name, types or op.results.types, operands, attributes, regions=len(op.regions)
        )
        for old, region in zip(op.regions, new.regions, strict=True):
            block = region.blocks.append(*old.blocks[0].arguments.types)
            with ir.InsertionPoint(block):
                yielded = self.copy_block(old.blocks[0], block.arguments)
                ir.Operation.create("stablehlo.return", [], yielded)
        return new.results

    def _convert(self, op: ir.Operation) -> Values:
        operands = [self.copies[value] for value in op.operands]
        try:
            self._check_annotations(list(op.attributes))
            rewrite = self._rewrites.get(op.name)
            results = rewrite(self, op, operands) if rewrite else None
            if results is None:
                results = self.copy_op(op, operands)
            elif [value.type for value in results] != list(op.results.types):
                raise Unsupported("{primitive}, whose results would have other types than JAX's")
            if _has_custom_rule(op):
                raise Unsupported("a custom sdy.sharding_rule")
            return self.annotate_each(results, op, "sdy.sharding")
        except Unsupported as problem:
            primitive = self._current.primitive or _describe(op)
            self._problems.add(str(problem).replace("{primitive}", primitive), self._current)
            return ir.Operation.create("serrate.unsupported", op.results.types, operands).results

    def _check_annotations(self, names: Sequence[str]) -> None:
        for name in names:
            if name == "mhlo.sharding" and "sdy.sharding" not in names:
                raise Unsupported(
                    "GSPMD's mhlo.sharding, if it is no regular tiling or is mixed with Shardy's; "
                    "lower the function with Shardy"
                )
            if name.startswith("sdy.") and name not in ("sdy.sharding", "sdy.sharding_rule"):
                raise Unsupported(f"the attribute {name}")


def _has_custom_rule(op: ir.Operation) -> bool:
    """Any other rule is only Shardy's note of what the op does."""
    name = "sdy.sharding_rule"
    return name in op.attributes and sdy.OpShardingRuleAttr(op.attributes[name]).is_custom


def _describe(op: ir.Operation) -> str:
    is_call = op.name == "stablehlo.custom_call"
    return str(op.attributes["call_target_name"].value if is_call else op.name)


def _check_type(type: ir.Type) -> None:
    element = getattr(type, "element_type", None)
    if isinstance(element, ir.ComplexType):
        raise Unsupported("complex numbers")
    if getattr(element, "width", 8) in (2, 4, 6):
        raise Unsupported(f"elements of type {element}")
