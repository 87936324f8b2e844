"""What is done with each op that jaxlib's conversion to linalg would leave."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from . import expansions
from .annotations import ANNOTATIONS
from .checkpoints import keep_apart
from .collectives import COLLECTIVES
from .control_flow import rewrite_case, rewrite_if, rewrite_while
from .copier import Copier, Rewrite, Values
from .matching import MAX, MIN, PRODUCT, SUM, UMAX, UMIN, body_op, dtype_of, expand, find_combiner
from .places import Unsupported
from .sorting import rewrite_sort

_HINTS = ("LayoutConstraint", "annotate_device_placement")


def _integers(op: ir.Operation, name: str, default: int) -> tuple[int, ...]:
    rank = op.operands[0].type.rank
    return tuple(op.attributes[name]) if name in op.attributes else (default,) * rank


def _padding(op: ir.Operation) -> tuple[tuple[int, int], ...]:
    rank = op.operands[0].type.rank
    if "padding" not in op.attributes:
        return ((0, 0),) * rank
    flat = ir.DenseIntElementsAttr(op.attributes["padding"])
    return tuple((flat[2 * d], flat[2 * d + 1]) for d in range(rank))


def _custom_call(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    target = op.attributes["call_target_name"].value
    if target in _HINTS:
        return operands
    if target == "ApproxTopK":
        dimension = op.attributes["mhlo.backend_config"]["reduction_dim"].value
        takes_least = "_lt_" in op.attributes["called_computations"][0].value
        options = (op.results[0].type.shape[dimension], dimension, takes_least)
        return expand(copier, expansions.top_k, operands[:1], *options)
    if not target.startswith("serrate."):
        raise Unsupported("{primitive}, a call out of the program")
    parsed = ir.DictAttr(
        ir.Attribute.parse(op.attributes["mhlo.backend_config"]["attributes"].value)
    )
    attributes = {parsed[i].name: parsed[i].attr for i in range(len(parsed))}
    if target == "serrate.sort":
        return _argsort(op.result.type, operands[0], attributes)
    return ir.Operation.create(target, [op.result.type], operands, attributes).results


def _argsort(wanted: ir.Type, keys: ir.Value, attributes: dict[str, ir.Attribute]) -> Values:
    """JAX can't write an operand of type index, nor as a rule a result of 64 bits."""
    operands = [keys]
    if (first := attributes.pop("first", None)) is not None:
        operands += ir.Operation.create(
            "arith.constant", [first.type], [], {"value": first}
        ).results
    elements = keys.type.element_type, ir.IntegerType.get_signless(64)
    types = [ir.RankedTensorType.get(wanted.shape, x) for x in elements]
    order = ir.Operation.create("serrate.sort", types, operands, attributes).results[1]
    return [stablehlo.convert(wanted, order)]


def _scatter(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    found = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    numbers = expansions.ScatterDimensions(
        *(tuple(getattr(found, f.name)) for f in dataclasses.fields(expansions.ScatterDimensions))
    )
    batches = (d - (d > found.index_vector_dim) for d in numbers.scatter_indices_batching_dims)
    numbers = dataclasses.replace(numbers, scatter_indices_batching_dims=tuple(batches))
    region = op.regions[0]
    block, body = region.blocks[0], body_op(region)
    if list(block.operations[-1].operands) == [block.arguments[1]]:
        action = ("set", MAX)
    elif body is not None and body.name == "stablehlo.subtract":
        action = ("subtract", SUM)
    elif (combiner := find_combiner(region)) is not None:
        action = ("combine", combiner)
    else:
        raise Unsupported("{primitive} with a function of its own")
    table, starts, updates = operands
    starts = _with_index_vector_last(starts, found.index_vector_dim)
    return expand(copier, expansions.scatter, [table, starts, updates], numbers, *action)


def _with_index_vector_last(starts: ir.Value, dimension: int) -> ir.Value:
    shape = starts.type.shape
    if dimension == len(shape):
        type = ir.RankedTensorType.get([*shape, 1], starts.type.element_type)
        return stablehlo.reshape(type, starts)
    order = [*(d for d in range(len(shape)) if d != dimension), dimension]
    return starts if dimension == len(shape) - 1 else stablehlo.transpose(starts, order)


def _reduce_window(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    """jaxlib pads with the initial value, which XLA counts only once in each sum or product."""
    combiner = find_combiner(op.regions[0])
    if combiner not in (SUM, PRODUCT) or _is_identity(op.operands[1], combiner):
        return _as_scan(copier, op, operands)
    x, initial = operands
    identity = expand(copier, jnp.zeros_like if combiner == SUM else jnp.ones_like, [initial])
    windows = copier.copy_op(op, [x, *identity])
    return expand(copier, jnp.add if combiner == SUM else jnp.multiply, [*windows, initial])


def _as_scan(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    """A cumulative sum or the like is a window as long as its dimension, with that much padding."""
    window, padding = _integers(op, "window_dimensions", 1), _padding(op)
    wide = [d for d, size in enumerate(window) if size > 1 or padding[d] != (0, 0)]
    steps = ("window_strides", "base_dilations", "window_dilations")
    if len(wide) != 1 or any(step != 1 for name in steps for step in _integers(op, name, 1)):
        return None
    (dimension,) = wide
    size = operands[0].type.shape[dimension]
    if window[dimension] != size or padding[dimension] not in ((size - 1, 0), (0, size - 1)):
        return None
    if (combiner := find_combiner(op.regions[0])) is None or not _is_identity(
        op.operands[1], combiner
    ):
        return None
    reverse = padding[dimension][0] == 0
    return expand(copier, expansions.scan, operands[:1], combiner, dimension, reverse)


def _is_identity(value: ir.Value, combiner: int) -> bool:
    while getattr(value.owner, "name", "") == "stablehlo.broadcast_in_dim":
        value = value.owner.operands[0]
    if getattr(value.owner, "name", "") != "stablehlo.constant":
        return False
    number = ir.DenseElementsAttr(value.owner.attributes["value"]).get_splat_value()
    dtype = dtype_of(value)
    least, greatest = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    )
    identities = {SUM: 0, PRODUCT: 1, MAX: least, UMAX: 0, MIN: greatest, UMIN: greatest}
    return bool(number.value == identities.get(combiner))


def _contraction(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    """jaxlib would widen unsigned operands as signed ones, round float operands to the type of
    a narrower result before it multiplies them, and refuse any `algorithm`.
    """
    element = op.result.type.element_type
    types = [element, *(value.type.element_type for value in operands)]
    if all(isinstance(type, ir.FloatType) for type in types):
        widest = ir.RankedTensorType.get(op.result.type.shape, max(types, key=lambda t: t.width))
        (result,) = copier.copy_op(op, operands, [widest], algorithm=None)
        return [result if widest == op.result.type else stablehlo.convert(op.result.type, result)]
    widened = [
        stablehlo.convert(ir.RankedTensorType.get(value.type.shape, element), value)
        if isinstance(value.type.element_type, ir.IntegerType)
        and value.type.element_type != element
        and dtype_of(value).kind != "i"
        else value
        for value in operands
    ]
    return copier.copy_op(op, widened, algorithm=None)


def _reduce(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    """jaxlib leaves a reduction of no elements, or over no dimensions."""
    inputs, initial = operands[: len(op.results)], operands[len(op.results) :]
    shape = inputs[0].type.shape
    if 0 in shape:
        return [
            stablehlo.broadcast_in_dim(result.type, value, [])
            for result, value in zip(op.results, initial, strict=True)
        ]
    if len(op.attributes["dimensions"]) > 0:
        return None
    stacked = [
        stablehlo.reshape(ir.RankedTensorType.get([1, *shape], value.type.element_type), value)
        for value in inputs
    ]
    return copier.copy_op(op, [*stacked, *initial], dimensions=ir.DenseI64ArrayAttr.get([0]))


def _slice(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    """An empty slice may start at the end of its operand, which the tensor dialect refuses."""
    if 0 not in op.result.type.shape:
        return None
    element = op.result.type.element_type
    zero = (ir.IntegerAttr if isinstance(element, ir.IntegerType) else ir.FloatAttr).get(element, 0)
    return [stablehlo.constant(ir.DenseElementsAttr.get_splat(op.result.type, zero))]


def _pad(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    """jaxlib's slices are out of bounds too if none of the operand is left in the result."""
    lows, steps = op.attributes["edge_padding_low"], op.attributes["interior_padding"]
    dimensions = zip(operands[0].type.shape, op.result.type.shape, lows, steps, strict=True)
    for size, padded, low, gap in dimensions:
        first_kept = max(0, -(low // (gap + 1)))
        if first_kept >= size or low + first_kept * (gap + 1) >= padded:
            return [stablehlo.broadcast_in_dim(op.result.type, operands[1], [])]
    return None


def _top_k(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    last = operands[0].type.rank - 1
    return expand(copier, expansions.top_k, operands, op.attributes["k"].value, last, False)


def _select_and_scatter(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    select = body_op(op.regions[0])
    if select is None or select.name != "stablehlo.compare" or find_combiner(op.regions[1]) != SUM:
        return None
    direction = stablehlo.ComparisonDirectionAttr(select.attributes["comparison_direction"]).value
    if direction not in ("GE", "LE"):
        return None
    window, strides = (_integers(op, name, 1) for name in ("window_dimensions", "window_strides"))
    options = (direction == "GE", window, strides, _padding(op))
    return expand(copier, expansions.select_and_scatter, operands, *options)


def _calling(attribute: str) -> Rewrite:
    return lambda copier, op, operands: copier.call(op.attributes[attribute].value, operands)


def _refusing(why: str) -> Rewrite:
    def refuse(copier: Copier, op: ir.Operation, operands: Values) -> None:
        raise Unsupported(why)

    return refuse


REWRITES: dict[str, Rewrite] = {
    "func.call": _calling("callee"),
    "stablehlo.composite": _calling("decomposition"),
    "stablehlo.while": rewrite_while,
    "stablehlo.case": rewrite_case,
    "stablehlo.if": rewrite_if,
    "stablehlo.optimization_barrier": keep_apart,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.scatter": _scatter,
    "stablehlo.dot_general": _contraction,
    "stablehlo.convolution": _contraction,
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.select_and_scatter": _select_and_scatter,
    "stablehlo.slice": _slice,
    "stablehlo.pad": _pad,
    "stablehlo.sort": rewrite_sort,
    "stablehlo.fft": _refusing("{primitive}"),
    # jaxlib would give the same few numbers on every call.
    "stablehlo.rng": _refusing("{primitive}, which has no key; use jax.random"),
    "chlo.top_k": _top_k,
    **ANNOTATIONS,
    **COLLECTIVES,
}
