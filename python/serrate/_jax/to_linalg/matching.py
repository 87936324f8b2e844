"""What several rewrites ask of an op: its element types, and what its region does."""

from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
import numpy as np
from jaxlib.mlir import ir

from . import expansions
from .copier import Copier, Values
from .places import Unsupported

# The values of Serrate's Combiner enum.
SUM, MAX, MIN, PRODUCT, UMAX, UMIN, AND, OR, XOR = 0, 2, 3, 4, 7, 8, 9, 10, 11


def find_dtype(element: ir.Type | None) -> np.dtype | None:
    if isinstance(element, ir.IntegerType) and element.width in (1, 8, 16, 32, 64):
        kind = "uint" if element.is_unsigned else "int"
        return np.dtype("bool" if element.width == 1 else f"{kind}{element.width}")
    if isinstance(element, ir.FloatType) and element.width == 8:
        return jnp.dtype(f"float8_{str(element)[2:].lower()}")
    floats = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
    return jnp.dtype(floats[str(element)]) if str(element) in floats else None


def dtype_of(value: ir.Value) -> np.dtype:
    """The type of the elements, if there is arithmetic on them."""
    element = value.type.element_type
    dtype = find_dtype(element)
    if dtype is None or dtype.name.startswith("float8"):
        raise Unsupported(f"{{primitive}} on elements of type {element}")
    return dtype


def expand(
    copier: Copier, function: Callable[..., object], operands: Values, *options: Hashable
) -> Values:
    types = tuple(jax.ShapeDtypeStruct(value.type.shape, dtype_of(value)) for value in operands)
    return copier.expand(expansions.lower(function, types, *options), operands)


def body_op(region: ir.Region) -> ir.Operation | None:
    """The op that a region applies to its two arguments, if it does no more than that."""
    block = region.blocks[0]
    first, *rest = (op.operation for op in block.operations)
    is_whole = len(rest) == 1 and list(rest[0].operands) == list(first.results)
    return first if is_whole and list(first.operands) == list(block.arguments) else None


def find_combiner(region: ir.Region) -> int | None:
    if (op := body_op(region)) is None:
        return None
    kind = dtype_of(op.operands[0]).kind
    combiners = {
        "add": OR if kind == "b" else SUM,
        "multiply": AND if kind == "b" else PRODUCT,
        "maximum": UMAX if kind in "ub" else MAX,
        "minimum": UMIN if kind in "ub" else MIN,
        "and": AND,
        "or": OR,
        "xor": XOR,
    }
    return combiners.get(op.name.removeprefix("stablehlo."))
