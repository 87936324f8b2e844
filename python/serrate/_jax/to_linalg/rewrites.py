"""What is done with each op that jaxlib's conversion to linalg would leave."""

import dataclasses
from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from . import expansions
from .control_flow import rewrite_case, rewrite_while
from .copier import Copier, Rewrite, Values
from .places import Unsupported
from .shardings import read_shardy, sharding_attribute

# The values of Serrate's Combiner enum.
_SUM, _MAX, _MIN, _PRODUCT, _UMAX, _UMIN, _AND, _OR, _XOR = 0, 2, 3, 4, 7, 8, 9, 10, 11
_HINTS = ("LayoutConstraint", "annotate_device_placement")


def _dtype(value: ir.Value) -> np.dtype:
    element = value.type.element_type
    if isinstance(element, ir.IntegerType) and element.width in (1, 8, 16, 32, 64):
        kind = "uint" if element.is_unsigned else "int"
        return np.dtype("bool" if element.width == 1 else f"{kind}{element.width}")
    floats = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
    if str(element) not in floats:
        raise Unsupported(f"{{primitive}} on elements of type {element}")
    return jnp.dtype(floats[str(element)])


def _expand(
    copier: Copier, function: Callable[..., object], operands: Values, *options: Hashable
) -> Values:
    types = tuple(jax.ShapeDtypeStruct(value.type.shape, _dtype(value)) for value in operands)
    return copier.expand(expansions.lower(function, types, *options), operands)


def _body_op(region: ir.Region) -> ir.Operation | None:
    """The op that a region applies to its two arguments, if it does no more than that."""
    block = region.blocks[0]
    first, *rest = (op.operation for op in block.operations)
    is_whole = len(rest) == 1 and list(rest[0].operands) == list(first.results)
    return first if is_whole and list(first.operands) == list(block.arguments) else None


def _combiner(region: ir.Region) -> int | None:
    if (op := _body_op(region)) is None:
        return None
    kind = _dtype(op.operands[0]).kind
    combiners = {
        "add": _OR if kind == "b" else _SUM,
        "multiply": _AND if kind == "b" else _PRODUCT,
        "maximum": _UMAX if kind in "ub" else _MAX,
        "minimum": _UMIN if kind in "ub" else _MIN,
        "and": _AND,
        "or": _OR,
        "xor": _XOR,
    }
    return combiners.get(op.name.removeprefix("stablehlo."))


def _integers(op: ir.Operation, name: str, default: int) -> tuple[int, ...]:
    rank = op.operands[0].type.rank
    return tuple(op.attributes[name]) if name in op.attributes else (default,) * rank


def _padding(op: ir.Operation) -> tuple[tuple[int, int], ...]:
    rank = op.operands[0].type.rank
    if "padding" not in op.attributes:
        return ((0, 0),) * rank
    flat = ir.DenseIntElementsAttr(op.attributes["padding"])
    return tuple((flat[2 * d], flat[2 * d + 1]) for d in range(rank))


def _constraint(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    axes = read_shardy(op.attributes["sharding"])
    if not axes:
        return operands
    for name in (name for names in axes for name in names or ()):
        if name not in copier.mesh:
            raise Unsupported(f"a constraint on {name!r}, which is no axis of the mesh")
    attributes = {"sharding": sharding_attribute(axes)}
    return ir.Operation.create("serrate.constrain", [op.result.type], operands, attributes).results


def _custom_call(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    target = op.attributes["call_target_name"].value
    if target in _HINTS:
        return operands
    if target == "ApproxTopK":
        dimension = op.attributes["mhlo.backend_config"]["reduction_dim"].value
        takes_least = "_lt_" in op.attributes["called_computations"][0].value
        options = (op.results[0].type.shape[dimension], dimension, takes_least)
        return _expand(copier, expansions.top_k, operands[:1], *options)
    if not target.startswith("serrate."):
        raise Unsupported("{primitive}, a call out of the program")
    parsed = ir.DictAttr(
        ir.Attribute.parse(op.attributes["mhlo.backend_config"]["attributes"].value)
    )
    attributes = {parsed[i].name: parsed[i].attr for i in range(len(parsed))}
    return ir.Operation.create(target, [op.result.type], operands, attributes).results


def _scatter(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    found = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    numbers = expansions.ScatterDimensions(
        *(tuple(getattr(found, f.name)) for f in dataclasses.fields(expansions.ScatterDimensions))
    )
    region = op.regions[0]
    block, body = region.blocks[0], _body_op(region)
    if list(block.operations[-1].operands) == [block.arguments[1]]:
        action = ("set", _MAX)
    elif body is not None and body.name == "stablehlo.subtract":
        action = ("subtract", _SUM)
    elif (combiner := _combiner(region)) is not None:
        action = ("combine", combiner)
    else:
        raise Unsupported("{primitive} with a function of its own")
    return _expand(copier, expansions.scatter, operands, numbers, *action)


def _reduce_window(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    """jaxlib pads with the initial value, which XLA counts only once in each sum or product."""
    combiner = _combiner(op.regions[0])
    if combiner not in (_SUM, _PRODUCT) or _is_identity(op.operands[1], combiner):
        return _as_scan(copier, op, operands)
    x, initial = operands
    identity = _expand(copier, jnp.zeros_like if combiner == _SUM else jnp.ones_like, [initial])
    windows = copier.copy_op(op, [x, *identity])
    return _expand(copier, jnp.add if combiner == _SUM else jnp.multiply, [*windows, initial])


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
    if (combiner := _combiner(op.regions[0])) is None or not _is_identity(op.operands[1], combiner):
        return None
    reverse = padding[dimension][0] == 0
    return _expand(copier, expansions.scan, operands[:1], combiner, dimension, reverse)


def _is_identity(value: ir.Value, combiner: int) -> bool:
    while getattr(value.owner, "name", "") == "stablehlo.broadcast_in_dim":
        value = value.owner.operands[0]
    if getattr(value.owner, "name", "") != "stablehlo.constant":
        return False
    number = ir.DenseElementsAttr(value.owner.attributes["value"]).get_splat_value()
    dtype = _dtype(value)
    least, greatest = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    )
    identities = {_SUM: 0, _PRODUCT: 1, _MAX: least, _UMAX: 0, _MIN: greatest, _UMIN: greatest}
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
        and _dtype(value).kind != "i"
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


def _sort(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    """JAX's comparators are all ascending, and read only the keys."""
    left_sides = list(op.regions[0].blocks[0].arguments)[::2]
    key_count = sum(any(True for _ in argument.uses) for argument in left_sides)
    return _expand(copier, expansions.sort, operands, op.attributes["dimension"].value, key_count)


def _top_k(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    last = operands[0].type.rank - 1
    return _expand(copier, expansions.top_k, operands, op.attributes["k"].value, last, False)


def _select_and_scatter(copier: Copier, op: ir.Operation, operands: Values) -> Values | None:
    select = _body_op(op.regions[0])
    if select is None or select.name != "stablehlo.compare" or _combiner(op.regions[1]) != _SUM:
        return None
    direction = stablehlo.ComparisonDirectionAttr(select.attributes["comparison_direction"]).value
    if direction not in ("GE", "LE"):
        return None
    window, strides = (_integers(op, name, 1) for name in ("window_dimensions", "window_strides"))
    options = (direction == "GE", window, strides, _padding(op))
    return _expand(copier, expansions.select_and_scatter, operands, *options)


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
    "stablehlo.optimization_barrier": lambda copier, op, operands: operands,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.scatter": _scatter,
    "stablehlo.dot_general": _contraction,
    "stablehlo.convolution": _contraction,
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.select_and_scatter": _select_and_scatter,
    "stablehlo.slice": _slice,
    "stablehlo.pad": _pad,
    "stablehlo.sort": _sort,
    "stablehlo.fft": _refusing("{primitive}"),
    # jaxlib would give the same few numbers on every call.
    "stablehlo.rng": _refusing("{primitive}, which has no key; use jax.random"),
    "chlo.top_k": _top_k,
    "sdy.sharding_constraint": _constraint,
    "sdy.reshard": _constraint,
    "sdy.manual_computation": _refusing("shard_map; give Serrate the program for one device"),
}
