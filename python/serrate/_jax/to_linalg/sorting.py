"""Recognises the comparators of sorts. Any other is refused, since the sort would ignore it."""

import functools
from collections.abc import Hashable

import jax
from jax import Array, lax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from . import expansions
from .copier import Copier, Values
from .finding import find_all
from .matching import dtype_of, expand
from .places import Unsupported


def rewrite_sort(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    block = op.regions[0].blocks[0]
    dimension = op.opview.dimension.value % operands[0].type.rank
    direction = _plain_direction(block)
    if direction == "GT":
        return expand(copier, expansions.sort_descending, operands, dimension)
    key_count = sum(any(True for _ in argument.uses) for argument in list(block.arguments)[::2])
    if direction != "LT" and not (key_count and _is_jaxs_comparator(block, operands[:key_count])):
        raise Unsupported("{primitive} with a comparator of its own")
    return expand(copier, expansions.sort, operands, dimension, key_count)


def _plain_direction(block: ir.Block) -> str | None:
    """The direction of a comparator that only compares the first operand's entries."""
    compare = block.operations[-1].operands[0].owner
    if getattr(compare, "name", "") != "stablehlo.compare" or "TOTALORDER" in str(compare):
        return None
    if list(compare.operands) != list(block.arguments)[:2] or len(block.operations) != 2:
        return None
    return str(stablehlo.ComparisonDirectionAttr(compare.attributes["comparison_direction"]).value)


def _sort_by(*keys: Array) -> tuple[Array, ...]:
    return lax.sort(keys, num_keys=len(keys))


def _is_jaxs_comparator(block: ir.Block, keys: Values) -> bool:
    types = tuple(jax.ShapeDtypeStruct((2,), dtype_of(key)) for key in keys)
    module = ir.Module.parse(expansions.lower(_sort_by, types))
    (sort,) = find_all(module, stablehlo.SortOp)
    formulas: dict[Hashable, int] = {}

    @functools.cache
    def number(value: ir.Value) -> int:
        """Equal for values that are computed alike, wherever their constants are."""
        if isinstance(value, ir.BlockArgument):
            is_own = value.owner in (block, sort.regions[0].blocks[0])
            return formulas.setdefault(value.arg_number if is_own else value, len(formulas))
        op = value.owner.operation
        attributes = frozenset((name, op.attributes[name]) for name in op.attributes)
        formula = (op.name, attributes, *map(number, op.operands))
        return formulas.setdefault(formula, len(formulas))

    ours, theirs = (each.operations[-1].operands[0] for each in (block, sort.regions[0].blocks[0]))
    return number(ours) == number(theirs)
