"""Copies StableHLO, inlining calls, giving ops their Python lines, and applying rewrites."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence

from jaxlib.mlir import ir

from .places import Place, Problems, Unsupported

Values = Sequence[ir.Value]
Rewrite = Callable[["Copier", ir.Operation, Values], Values | None]
"""From an op and the copies of its operands to its new results, or None to copy it as it is."""


class Copier:
    """Copies the body of one function of `module` to the insertion point."""

    def __init__(
        self,
        module: ir.Module,
        rewrites: Mapping[str, Rewrite],
        mesh: Mapping[str, int],
        problems: Problems,
        opaque: tuple[str, ...],
    ) -> None:
        self.mesh = mesh
        self.copies: dict[ir.Value, ir.Value] = {}
        self._symbols = ir.SymbolTable(module.operation)
        self._rewrites = rewrites
        self._problems = problems
        self._opaque = opaque
        self._caller = self._current = Place()
        self._is_expansion = False

    def inline(self, body: ir.Region, arguments: Values, caller: Place) -> Values:
        inner = copy.copy(self)
        inner.copies, inner._caller = {}, caller
        return inner.copy_block(body.blocks[0], arguments)

    def call(self, callee: str, arguments: Values) -> Values | None:
        if callee.startswith(self._opaque):
            return None
        return self.inline(self._symbols[callee].regions[0], arguments, self._current)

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
        for value in (*operands, *op.results):
            _check_type(value.type)
        attributes = {name: op.attributes[name] for name in op.attributes} | changes
        attributes = {name: value for name, value in attributes.items() if value is not None}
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
            rewrite = self._rewrites.get(op.name)
            results = rewrite(self, op, operands) if rewrite else None
            if results is None:
                return self.copy_op(op, operands)
            if [value.type for value in results] != list(op.results.types):
                raise Unsupported("{primitive}, whose results would have other types than JAX's")
            return results
        except Unsupported as problem:
            primitive = self._current.primitive or op.name
            self._problems.add(str(problem).replace("{primitive}", primitive), self._current)
            return ir.Operation.create("serrate.unsupported", op.results.types, operands).results


def _check_type(type: ir.Type) -> None:
    element = getattr(type, "element_type", None)
    if isinstance(element, ir.ComplexType):
        raise Unsupported("complex numbers")
    if getattr(element, "width", 8) in (2, 4, 6):
        raise Unsupported(f"elements of type {element}")
