"""Each of the IR's ways to combine values, in terms of the four that PyTorch has everywhere."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import torch

from .emitter import aten
from .fields import Field, pointwise
from .numbers import Size, Symbol, product
from .scalars import apply_elementwise, bits_in, in_signed_order

# Takes "sum", "prod", "amax" or "amin", and a field that is not of bools.
Primitive = Callable[[str, Field], Field]

# The op that joins two floats, and the one for integers.
_OPS = {
    "sum": ("arith.addf", "arith.addi"),
    "product": ("arith.mulf", "arith.muli"),
    "max": ("arith.maximumf", "arith.maxsi"),
    "min": ("arith.minimumf", "arith.minsi"),
    "maxnum": ("arith.maxnumf",),
    "minnum": ("arith.minnumf",),
    "umax": ("arith.maxui",),
    "umin": ("arith.minui",),
    "and": ("arith.andi",),
    "or": ("arith.ori",),
    "xor": ("arith.xori",),
}
COMBINER_OF_OP = {name: combiner for combiner, names in _OPS.items() for name in names}
_PRIMITIVES = {"sum": "sum", "product": "prod", "max": "amax", "min": "amin"}
# As a signed integer of one bit, true is -1.
_ON_BOOLS = {"sum": "xor", "product": "and", "max": "and", "min": "or", "umax": "or", "umin": "and"}
_ON_BITS = {"and": "amin", "or": "amax", "xor": "sum"}


def identity_of(primitive: str, dtype: torch.dtype) -> float:
    if primitive in ("sum", "prod"):
        return int(primitive == "prod")
    if dtype.is_floating_point:
        return -math.inf if primitive == "amax" else math.inf
    return int(torch.iinfo(dtype).min if primitive == "amax" else torch.iinfo(dtype).max)


def identity(combiner: str, like: Field) -> Field:
    """What changes nothing that it is combined with."""
    nothing = like.like(0).over([0])
    found = reduce(combiner, nothing, [0]).over(like.shape)
    # Adding 0.0 would turn -0.0 into 0.0.
    return (
        replace(found, data=-0.0) if combiner == "sum" and like.dtype.is_floating_point else found
    )


def combine(combiner: str, initial: Field, term: Field) -> Field:
    if initial.is_constant and initial.data == identity(combiner, term).data:
        return term
    name = _OPS[combiner][0 if term.dtype.is_floating_point else -1]
    return apply_elementwise(name, initial, term)


def fold(combiner: str, x: Field, primitive: Primitive) -> Field:
    """Combines the elements of `x` that `primitive` would, with the meaning of `combiner`."""
    if x.dtype == torch.bool:
        return _fold_bit(_ON_BOOLS.get(combiner, combiner), x.to(torch.int32), primitive).differs(0)
    if combiner in _ON_BITS:
        bits = range(bits_in(x.dtype))
        each = (_fold_bit(combiner, (x >> bit) & 1, primitive) << bit for bit in bits)
        return functools.reduce(operator.or_, each)
    if combiner in ("umax", "umin"):
        return in_signed_order(fold(combiner[1:], in_signed_order(x), primitive))
    if combiner in ("maxnum", "minnum"):
        kind, is_number = _PRIMITIVES[combiner[:3]], x.equals(x)
        best = primitive(kind, is_number.choose(x, identity_of(kind, x.dtype)))
        return fold("or", is_number, primitive).choose(best, math.nan)
    is_narrow = x.dtype.is_floating_point and x.dtype.itemsize < 4
    return primitive(_PRIMITIVES[combiner], x.to(torch.float32) if is_narrow else x).to(x.dtype)


def _fold_bit(combiner: str, bit: Field, primitive: Primitive) -> Field:
    """Of no terms, the lowest integer is even and the highest is odd, as they have to be."""
    return primitive(_ON_BITS[combiner], bit) & 1


def reduce(combiner: str, x: Field, dims: Collection[int]) -> Field:
    """The result keeps the shape of `x`, but does not depend on `dims`."""
    return fold(combiner, x, functools.partial(_reduce, dims)) if dims else x


def _reduce(dims: Collection[int], primitive: str, x: Field) -> Field:
    if any(x.shape[dim] == 0 for dim in dims):
        return Field(x.emit, identity_of(primitive, x.dtype), x.dtype, x.shape)
    shape, x = x.shape, x.stored_along(list(dims))
    if primitive in ("amax", "amin"):
        # PyTorch has no maximum of nothing.
        for dim in (dim for dim in dims if isinstance(shape[dim], Symbol)):
            x = x.padded(dim, identity_of(primitive, x.dtype))
    axes, tensor = sorted(map(x.dims.index, dims)), x.tensor
    options: dict[str, Any] = {} if x.dtype.is_floating_point else {"dtype": x.dtype}
    if primitive == "prod":
        for axis in reversed(axes):
            tensor = x.emit(aten.prod.dim_int, tensor, axis, **options)
    elif primitive == "sum":
        tensor = x.emit(aten.sum.dim_IntList, tensor, axes, **options)
    else:
        tensor = x.emit(getattr(aten, primitive).default, tensor, axes)
    return Field(x.emit, tensor, x.dtype, shape, tuple(dim for dim in x.dims if dim not in dims))


def scan(combiner: str, x: Field, dim: int) -> Field:
    def running(primitive: str, x: Field) -> Field:
        x = x.stored_along([dim])
        axis = x.dims.index(dim)
        if primitive == "prod" and x.dtype.is_floating_point and x.emit.device.type != "cpu":
            # A GPU multiplies later terms apart, where they may overflow and then meet an earlier
            # zero. It takes them in order, as the CPU does in f64, only along an outer dimension.
            twice = x.emit(aten.stack.default, [x.data, x.data], -1)
            products = x.emit(aten.cumprod.default, twice, axis, dtype=torch.float64)
            wide = replace(x, data=x.emit(aten.select.int, products, -1, 0), dtype=torch.float64)
            return wide.to(x.dtype)
        if primitive in ("sum", "prod"):
            op = getattr(aten, f"cum{primitive}").default
            return replace(x, data=x.emit(op, x.data, axis, dtype=x.dtype))
        pair = x.emit(getattr(aten, f"cum{primitive[1:]}").default, x.data, axis)
        return replace(x, data=x.emit(operator.getitem, pair, 0))

    return fold(combiner, x, running)


def _as_matrix(x: Field, groups: Sequence[Sequence[int]]) -> torch.fx.Node:
    tensor = x.along([dim for group in groups for dim in group])
    if len(groups) == 3 and x.dims and x.dims[-1] in groups[0]:
        # `bmm` would copy each matrix by itself.
        tensor = x.emit(aten.contiguous.default, tensor)
    if all(len(group) == 1 for group in groups):
        return tensor
    sizes = [product(x.shape[dim] for dim in group) for group in groups]
    return x.emit(aten.reshape.default, tensor, sizes)


def _is_thin(shape: Sequence[Size], rows: Sequence[int], columns: Sequence[int]) -> bool:
    height, width = (product(shape[dim] for dim in dims) for dims in (rows, columns))
    return isinstance(height, int) and isinstance(width, int) and width < min(128, height // 4)


def contract(
    a: Field, b: Field, dims: Collection[int], dtype: torch.dtype, last: int | None
) -> Field:
    """Sums the products over `dims`, in `dtype`. The result should have `last` innermost."""
    if last in a.dims and last not in b.dims:
        a, b = b, a
    emit, shape = a.emit, max(a.shape, b.shape, key=len)
    a, b = a.over(shape), b.over(shape)
    summed = [dim for dim in a.dims if dim in dims and dim in b.dims]
    batch = [dim for dim in a.dims if dim not in dims and dim in b.dims]
    rows, columns = ([dim for dim in x.dims if dim not in y.dims] for x, y in ((a, b), (b, a)))
    is_on_cpu = emit.device.type == "cpu"
    if is_on_cpu and not batch and a.dims[:1] == tuple(summed) and _is_thin(shape, rows, columns):
        # MKL takes up to three times as long for such a gradient of a weight as for its transpose.
        a, b, rows, columns = b, a, columns, rows
    has_kernel = dtype.is_floating_point or (is_on_cpu and dtype != torch.bool)
    if not (summed and rows + columns and has_kernel) or 0 in shape:
        return reduce("sum", pointwise(aten.mul, a.to(dtype), b.to(dtype)), dims)
    # Only a GPU multiplies halves into f32 without first converting them.
    is_mixed = a.dtype == b.dtype and a.dtype.itemsize == 2 and dtype == torch.float32
    options = [dtype] if is_mixed and emit.device.type == "cuda" else []
    a, b = (a, b) if options else (a.to(dtype), b.to(dtype))
    leading = [batch] if batch else []
    op = getattr(aten.bmm if batch else aten.mm, "dtype" if options else "default")
    matrices = _as_matrix(a, [*leading, rows, summed]), _as_matrix(b, [*leading, summed, columns])
    tensor, order = emit(op, *matrices, *options), (*batch, *rows, *columns)
    if any(len(group) != 1 for group in (*leading, rows, columns)):
        tensor = emit(aten.view.default, tensor, [shape[dim] for dim in order])
    return reduce("sum", Field(emit, tensor, dtype, shape, order), set(dims) - set(summed))
