"""Ops that only rearrange, repeat, cut or join."""

import itertools
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv, PythonMod

from ..ir import slices, views
from ..ir.elements import Unsupported
from ..ir.lookups import assign, gather
from ..ir.loops import cast, compute, iota, reshape
from ..ir.scalars import Scalar
from ..ir.sizes import Size, is_static, plain, product, shape_of
from ..ir.views import Tensor
from .registry import Call, translates

# What PyTorch writes for a slice without an end.
_NO_END = 2**62


@translates(
    "view view_copy _unsafe_view reshape _reshape_alias view_as reshape_as flatten unflatten ravel "
    "squeeze squeeze_copy unsqueeze unsqueeze_copy prims::reshape prims::collapse_view "
    "prims::collapse prims::split_dim prims::squeeze"
)
def view(call: Call, x: Tensor, *rest: Any) -> Tensor:
    if x.dtype == call.dtype:
        return reshape(x, call.shape)
    if x.dtype.itemsize != call.dtype.itemsize or torch.bool in (x.dtype, call.dtype):
        raise Unsupported("to a type of another size")
    return compute(lambda x: x.with_bits_as(call.dtype), x, dtype=call.dtype)


@translates("permute permute_copy prims::transpose")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return views.permute(x, order)


@translates("transpose.int transpose.default transpose_copy t t_copy")
def transpose(call: Call, x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    return views.swap(x, a, b)


@translates("expand expand_copy expand_as broadcast_to")
def expand(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x if x.shape == call.shape else views.broadcast(x, call.shape)


@translates("prims::broadcast_in_dim")
def broadcast_in_dim(call: Call, x: Tensor, _: Any, dims: Sequence[int]) -> Tensor:
    placed = reshape(x, views.place(x, dims, len(call.shape)).shape)
    return expand(call, placed)


@translates("repeat")
def repeat(call: Call, x: Tensor, times: Sequence[Size]) -> Tensor:
    dims = ((),) * (len(times) - x.rank) + x.dims
    repeated = (views.broadcast_dim(n) + dim for n, dim in zip(times, dims, strict=True))
    return Tensor(x.value, tuple(repeated))


def position(call: Call, index: Size, size: Size) -> Size:
    """An index that may count from the end."""
    if is_static(index) or index.is_nonnegative:
        return size + index if index < 0 else index
    if call.ir.symbols.assume(index >= 0):
        return index
    if call.ir.symbols.assume(index < 0):
        return size + index
    return sympy.Piecewise((size + index, index < 0), (index, True))


def _bound(call: Call, index: Size | None, size: Size, default: Size) -> Size:
    if index is None:
        return default
    if is_static(index) and index >= _NO_END:
        return size
    index = position(call, index, size)
    symbols = call.ir.symbols
    if symbols.assume(index >= 0) and symbols.assume(index <= size):
        return index
    return plain(sympy.Max(0, sympy.Min(index, size)))


def _length(call: Call, traced: Size, computed: Size) -> Size:
    """PyTorch makes up a symbol for a length that depends on data."""
    if call.ir.symbols.unknowns(traced):
        call.ir.symbols.bind(traced, call.ir.index(computed))
    return traced


@translates("slice.Tensor slice_copy")
def slice_(call: Call, x: Tensor, dim: int, start: Any, end: Any, step: Size) -> Tensor:
    dim %= x.rank
    size = call.shape[dim]
    start = _bound(call, start, x.shape[dim], 0)
    if call.ir.symbols.unknowns(size):
        span = sympy.Max(0, _bound(call, end, x.shape[dim], x.shape[dim]) - start)
        _length(call, size, FloorDiv(span + step - 1, step))
    return slices.narrow(x, dim, start, size, step)


def _start(call: Call, index: Size, length: Size, size: Size) -> Size:
    """Where a slice begins. PyTorch has checked that it fits, unless that depends on data."""
    start = position(call, index, size)
    fits = plain(sympy.And(start >= 0, start + length <= size))
    if call.ir.symbols.example(fits) is None:
        call.ir.symbols.require(fits, "an index is out of range")
    return start


@translates("narrow.default narrow_copy")
def narrow(call: Call, x: Tensor, dim: int, start: Size, length: Size) -> Tensor:
    dim %= x.rank
    size = _length(call, call.shape[dim], length)
    return slices.narrow(x, dim, _start(call, start, size, x.shape[dim]), size)


@translates("select.int select_copy")
def select(call: Call, x: Tensor, dim: int, index: Size) -> Tensor:
    dim %= x.rank
    return reshape(slices.narrow(x, dim, _start(call, index, 1, x.shape[dim]), 1), call.shape)


@translates(
    "split split_copy unsafe_split split_with_sizes split_with_sizes_copy unsafe_split_with_sizes "
    "chunk unsafe_chunk"
)
def split(call: Call, x: Tensor, _: Any, dim: int) -> list[Tensor]:
    dim %= x.rank
    sizes = [shape_of(piece)[dim] for piece in call.result]
    starts = itertools.accumulate(sizes, initial=0)
    return [slices.narrow(x, dim, start, size) for size, start in zip(sizes, starts, strict=False)]


@translates("unbind.int unbind_copy")
def unbind(call: Call, x: Tensor, dim: int) -> list[Tensor]:
    return [select(call, x, dim, index) for index in range(len(call.result))]


@translates("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, part: Tensor, dim: int, start: Any, _: Any, step: Size
) -> Tensor:
    dim %= x.rank
    return slices.overwrite(x, part, dim, _bound(call, start, x.shape[dim], 0), step)


@translates("select_scatter")
def select_scatter(call: Call, x: Tensor, part: Tensor, dim: int, index: Size) -> Tensor:
    dim %= x.rank
    part = views.place(part, [other for other in range(x.rank) if other != dim], x.rank)
    return slices.overwrite(x, part, dim, position(call, index, x.shape[dim]))


@translates("cat concat concatenate prims::cat")
def concat(call: Call, tensors: Sequence[Tensor], dim: int) -> Tensor:
    # An empty vector joins tensors of any rank.
    rank = len(call.shape)
    return slices.concat([cast(x, call.dtype) for x in tensors if x.rank == rank], dim % rank)


@translates("stack")
def stack(call: Call, tensors: Sequence[Tensor], dim: int) -> Tensor:
    rank = len(call.shape)
    others = [other for other in range(rank) if other != dim % rank]
    return concat(call, [views.place(x, others, rank) for x in tensors], dim)


@translates("constant_pad_nd")
def pad(call: Call, x: Tensor, edges: Sequence[Size], padding: Any) -> Tensor:
    pairs = zip(edges[::2], edges[1::2], strict=True)
    return slices.pad(x, {x.rank - 1 - i: pair for i, pair in enumerate(pairs)}, padding)


@translates("flip prims::rev")
def flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims if x.rank else ():
        x = slices.reverse(x, dim % x.rank)
    return x


@translates("roll")
def roll(call: Call, x: Tensor, shifts: Sequence[Size], dims: Sequence[int]) -> Tensor:
    if 0 in x.shape:
        return x
    if not dims:
        return reshape(roll(call, reshape(x, [product(x.shape)]), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        if not call.ir.symbols.assume(abs(shift) <= size):
            shift = plain(PythonMod(shift, size))
        cut = position(call, -shift, size)
        halves = [(cut, size - cut), (0, cut)]
        x = slices.concat([slices.narrow(x, dim % x.rank, *half) for half in halves], dim % x.rank)
    return x


@translates("tril")
def lower_triangle(call: Call, x: Tensor, diagonal: Size) -> Tensor:
    return compute(lambda x, i, j: (j - i <= diagonal).choose(x, 0), x, *_rows_and_columns(x))


@translates("triu")
def upper_triangle(call: Call, x: Tensor, diagonal: Size) -> Tensor:
    return compute(lambda x, i, j: (j - i >= diagonal).choose(x, 0), x, *_rows_and_columns(x))


def _rows_and_columns(x: Tensor) -> list[Tensor]:
    return [iota(x.ir, x.shape[dim], dim, 2) for dim in (-2, -1)]


@translates("diagonal.default diagonal_copy")
def diagonal(call: Call, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    steps = iota(call.ir, call.shape[-1])
    starts = {first % x.rank: max(0, -offset), second % x.rank: max(0, offset)}
    others = itertools.count()
    selectors = [
        compute(lambda i, d=dim: i + starts[d], steps) if dim in starts else next(others)
        for dim in range(x.rank)
    ]

    def take(x: Tensor) -> Tensor:
        entries = gather(x, selectors, call.shape)
        entries.origin = views.Origin(x, take, lambda x, new: assign(x, selectors, new))
        return entries

    return take(x)


@translates("unfold unfold_copy")
def unfold(call: Call, x: Tensor, dim: int, width: Size, step: Size) -> Tensor:
    if x.rank == 0:
        return views.broadcast(x, call.shape)
    dim %= x.rank
    starts = iota(call.ir, call.shape[dim], dim, x.rank + 1)
    positions = compute(lambda i, j: i * step + j, starts, iota(call.ir, width))
    return gather(x, [positions if d == dim else d for d in range(x.rank)], call.shape)


def _order_in_memory(call: Call, sizes: Sequence[Size], strides: Sequence[Size]) -> Any:
    """The dimensions from major to minor, or None if they leave gaps or overlap."""
    symbols = call.ir.symbols
    order = sorted(range(len(sizes)), key=lambda dim: -(symbols.example(strides[dim]) or 0))
    for position, dim in enumerate(order):
        dense = product(sizes[minor] for minor in order[position + 1 :])
        if sizes[dim] != 1 and not symbols.assume_equal(strides[dim], dense):
            return None
    return order


@translates("as_strided prims::as_strided")
def as_strided(call: Call, x: Tensor, sizes: Any, strides: Any, offset: Size | None) -> Tensor:
    traced = call.examples[0]
    held = _order_in_memory(call, x.shape, [plain(stride) for stride in traced.stride()])
    start = 0 if offset is None else plain(offset - plain(traced.storage_offset()))
    last = start + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    count, assume = product(x.shape), call.ir.symbols.assume
    if held is None or not (assume(start >= 0) and assume(last < count)):
        raise Unsupported("that reads memory outside its operand")
    flat = reshape(views.permute(x, held), [count])
    if (order := _order_in_memory(call, sizes, strides)) is not None:
        dense = reshape(slices.narrow(flat, 0, start, product(sizes)), [sizes[d] for d in order])
        return views.permute(dense, [order.index(dim) for dim in range(len(order))])

    def address(*indices: Scalar) -> Scalar:
        terms = (index * stride for index, stride in zip(indices, strides, strict=True))
        return sum(terms, indices[0].like(start))

    indices = (iota(call.ir, size, dim, len(sizes)) for dim, size in enumerate(sizes))
    return gather(flat, [compute(address, *indices)], sizes)
