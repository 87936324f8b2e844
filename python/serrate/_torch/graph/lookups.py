"""Reads and writes at computed positions: gathers, scatters, and reads in a linalg op's body."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

import torch

from .combiners import combine, fold, identity_of
from .description import Op
from .emitter import aten
from .fields import Field, common_order
from .numbers import Size, Symbol, clamp, product
from .rows import IN_BOUNDS, Added, Picked, find_picked
from .translator import Translator, translates

# Where a dimension of a table is read: along a dimension of the result, or at these indices.
Position = int | Field


def is_within(index: Field, size: Size) -> Field:
    return (index >= 0) & (index < size)


def look_up(table: Field, positions: Sequence[Position], shape: Sequence[Size]) -> Field:
    """An index out of range gives some element, and no error."""
    emit, indices = table.emit, [x for x in positions if isinstance(x, Field)]
    if not indices and len(set(positions)) == len(positions):
        return table.over(shape, positions)  # type: ignore[arg-type]
    if not table.dims or 0 in table.shape:
        return Field(emit, 0 if table.dims else table.data, table.dtype, tuple(shape))
    taken = {dim for x in indices for dim in x.dims}
    along: dict[int, int] = {}
    found: dict[int, Field] = {}
    for dim in table.dims:
        if isinstance(at := positions[dim], Field):
            table, found[dim] = _in_range(table, dim, at.to(torch.int64))
        elif at in taken or positions.count(at) > 1:
            found[dim] = Field.iota(emit, shape, at)
        else:
            along[dim] = at
    tensor, dims = table.tensor, list(table.dims)
    for dim in [dim for dim, index in found.items() if index.is_on_host]:
        tensor = emit(aten.select.int, tensor, dims.index(dim), found.pop(dim).data)
        dims.remove(dim)
    order = common_order(list(found.values()))
    if len(found) == 1:
        ((dim, index),) = found.items()
        flat, axis = index.reshaped(index.dims, [-1]), dims.index(dim)
        tensor = emit(aten.index_select.default, tensor, axis, flat)
        before, after = ([along[x] for x in part] for part in (dims[:axis], dims[axis + 1 :]))
        order = (*before, *order, *after)
        if len(index.dims) != 1:
            tensor = emit(aten.view.default, tensor, [shape[dim] for dim in order])
    else:
        rest = [dim for dim in dims if dim in along]
        if found:
            leading = replace(table, data=tensor, dims=tuple(dims)).aligned([*found, *rest])
            tensor = emit(aten.index.Tensor, leading, [x.aligned(order) for x in found.values()])
        order = (*order, *(along[dim] for dim in rest))
    return Field(emit, tensor, table.dtype, tuple(shape), order)


def _in_range(table: Field, dim: int, index: Field) -> tuple[Field, Field]:
    # A dimension of unknown size may be empty, and then no index would do.
    if isinstance(table.shape[dim], Symbol):
        table = table.padded(dim)
    last = table.shape[dim] - 1
    if isinstance(index.data, int | Symbol):
        return table, replace(index, data=clamp(index.data, last))
    return table, replace(index, data=table.emit(aten.clamp.default, index.data, 0, last))


def _between_two_more(index: Field, size: Size) -> Field:
    """Its place after an entry is added at each end, to which those out of range then point."""
    if index.is_on_host:
        return index.maximum(-1).minimum(size) + 1
    return replace(index, data=index.emit(aten.clamp.default, index.data, -1, size)) + 1


def add_up(
    combiner: str,
    updates: Field,
    dims: Sequence[int],
    index: Field,
    size: Size,
    is_in_bounds: bool = False,
) -> Field:
    """Combines the updates that have the same index, which varies along their dimensions `dims`.

    In the result, `dims` have become one leading dimension of that size. Updates whose index is out
    of range are dropped.
    """
    emit, shape, margin = updates.emit, updates.shape, int(not is_in_bounds)
    rest = [dim for dim in range(len(shape)) if dim not in dims]
    count, trailing = product(shape[dim] for dim in dims), [shape[dim] for dim in rest]
    index = index if is_in_bounds else _between_two_more(index, size)
    places, sizes = index.over(shape).reshaped(dims, [count]), [size + 2 * margin, *trailing]

    def primitive(kind: str, x: Field) -> Field:
        terms, start = x.reshaped([*dims, *rest], [count, *trailing]), identity_of(kind, x.dtype)
        table = emit.anew(aten.full.default, sizes, start, dtype=x.dtype, device=emit.device)
        if kind == "sum":
            table = emit.fill_in(aten.index_add_.default, table, 0, places, terms)
        else:
            each = Field(emit, places, torch.int64, (count, *trailing), (0,)).dense()
            table = emit.fill_in(aten.scatter_reduce_.two, table, 0, each, terms, kind)
        return Field.of(emit, table, x.dtype, sizes).narrow(0, margin, size)

    return fold(combiner, updates, primitive)


def _locate(
    op: Op, table: Field, indices: Sequence[Field], shape: Sequence[Size]
) -> tuple[list[Position], Field]:
    """The position in the table of each element of a gather's result, and whether it exists."""
    rest = (x.to(torch.int64).over(shape, op["index_dims"]) for x in indices)
    positions: list[Position] = [next(rest) if dim < 0 else dim for dim in op["dims"]]
    pairs = () if IN_BOUNDS in op.attributes else zip(positions, table.shape, strict=True)
    conditions = (is_within(x, size) for x, size in pairs if isinstance(x, Field))
    return positions, functools.reduce(
        operator.and_, conditions, Field(table.emit, True, torch.bool)
    )


@translates("serrate.gather")
def _gather(t: Translator, op: Op) -> Field:
    table, *indices = t.read(op.operands)
    sizes = dict(zip(op["index_dims"], indices[0].shape if indices else (), strict=True))
    sizes.update(zip(op["dims"], table.shape, strict=True))
    shape = [sizes[dim] for dim in range(len(t.result_type(op).shape or ()))]
    positions, exists = _locate(op, table, indices, shape)
    if not _takes_rows(op, table, shape):
        return exists.choose(look_up(table, positions, shape), 0)
    ids, exists = indices[0].to(torch.int64), exists.over(shape[:1])
    if IN_BOUNDS in op.attributes and 0 not in table.shape:
        rows = _select_rows(table, ids, shape)
    elif isinstance(table.shape[0], Symbol):
        # It may be empty, and rows of zeros are cheaper than a mask for all that is read.
        zeros = table.like(0).over([1, *table.shape[1:]]).dense()
        tensor = t.emit(aten.cat.default, [zeros, table.dense(), zeros])
        padded = Field.of(t.emit, tensor, table.dtype, [table.shape[0] + 2, *table.shape[1:]])
        return _select_rows(padded, _between_two_more(ids, table.shape[0]), shape)
    else:
        rows = exists.over(shape).choose(look_up(table, positions, shape), 0)
    if rows.dims == (0, 1) and table.shape[0] and _has_wide_floats(table):
        rows.tensor.meta["rows"] = Picked(table, ids, exists)
    return rows


def _select_rows(table: Field, ids: Field, shape: Sequence[Size]) -> Field:
    tensor = table.emit(aten.index_select.default, table.dense(), 0, ids.dense())
    return Field.of(table.emit, tensor, table.dtype, shape)


def _takes_rows(op: Op, table: Field, shape: Sequence[Size]) -> bool:
    """Whether a vector of ids chooses along the first dimension, and the others stay."""
    dims = [-1, *range(1, len(shape))]
    return op["dims"] == dims and op["index_dims"] == [0] and len(table.shape) == len(shape)


def _has_wide_floats(table: Field) -> bool:
    """Sums of narrower ones would be rounded too often."""
    return table.dtype in (torch.float32, torch.float64) and 0 not in table.shape[1:]


@translates("serrate.scatter")
def _scatter(t: Translator, op: Op) -> Field:
    updates, table, *indices = t.read(op.operands)
    positions, exists = _locate(op, table, indices, updates.shape)
    shared = {dim for x in positions if isinstance(x, Field) for dim in op["index_dims"]}
    # The table's dimensions that are indexed, or that the indices run along, count as one.
    merged, flat = [], t.number(0)
    for dim, at in enumerate(positions):
        if isinstance(at, Field) or at in shared:
            merged.append(dim)
            index = at if isinstance(at, Field) else Field.iota(t.emit, updates.shape, at)
            flat = flat * table.shape[dim] + index if merged[1:] else index
    kept = sorted(set(range(len(positions))) - set(merged), key=op["dims"].__getitem__)
    dims = [dim for dim in range(len(updates.shape)) if dim not in (op["dims"][x] for x in kept)]
    size = product(table.shape[dim] for dim in merged)
    if 0 in table.shape:
        return table
    # A single index shows by itself whether it is in range.
    flat = flat if len(merged) == 1 else exists.choose(flat, -1)
    sums = add_up(op["combiner"], updates, dims, flat, size, IN_BOUNDS in op.attributes)
    order = (*merged, *kept)
    tensor = sums.reshaped(range(len(sums.shape)), [table.shape[dim] for dim in order])
    sums = replace(table, data=tensor, dims=order)
    if op["combiner"] != "sum":
        return combine(op["combiner"], table, sums)
    if (
        op["dims"][:1] == [-1]
        and _has_wide_floats(table)
        and len(indices) == 1
        and _adds_rows(op, updates)
    ):
        count = product(indices[0].shape)
        ids = indices[0].to(torch.int64).reshaped(range(len(indices[0].shape)), [count])
        rows = updates.reshaped(range(len(updates.shape)), [count, *table.shape[1:]])
        sums.tensor.meta["rows"] = Added(ids, rows, find_picked(updates))
    # The sums have started from zero.
    return (
        sums
        if table.equals_constant(0) and repr(table.data) != "-0.0"
        else combine("sum", table, sums)
    )


def _adds_rows(op: Op, updates: Field) -> bool:
    """Whether the updates have the ids' dimensions, and then the table's others."""
    return [*op["index_dims"], *op["dims"][1:]] == list(range(len(updates.shape)))


def _locate_slices(
    t: Translator, table: Field, indices: Field, indexed: Sequence[int], rank: int
) -> tuple[list[Position], list[Size]]:
    """For upstream's gather and scatter: the positions in the table, and the slices' shape."""
    batch = range(len(indices.shape) - 1)
    shape, dims = list(indices.shape[:-1]), {}
    keeps_ones = rank == len(batch) + len(table.shape)
    for dim, size in enumerate(table.shape):
        dims[dim] = len(shape)
        shape += [size] if dim not in indexed else [1] * keeps_ones
    found = {
        dim: look_up(indices, [*batch, t.number(at)], shape).to(torch.int64)
        for at, dim in enumerate(indexed)
    }
    return [found.get(dim, at) for dim, at in dims.items()], shape


@translates("tensor.gather")
def _gather_slices(t: Translator, op: Op) -> Field:
    (table, indices), rank = t.read(op.operands), len(t.result_type(op).shape or ())
    return look_up(table, *_locate_slices(t, table, indices, op["gather_dims"], rank))


@translates("tensor.scatter")
def _scatter_slices(t: Translator, op: Op) -> Field:
    updates, table, indices = t.read(op.operands)
    if op["scatter_dims"] == [0] and (len(indices.shape), len(updates.shape)) == (
        2,
        len(table.shape),
    ):
        ids = look_up(indices, [0, t.number(0)], indices.shape[:1]).to(torch.int64)
        ids = ids.minimum(table.shape[0] - 1).maximum(0)
        tensor = t.emit(aten.index_copy.default, table.dense(), 0, ids.dense(), updates.dense())
        return Field.of(t.emit, tensor, table.dtype, table.shape)
    positions, shape = _locate_slices(t, table, indices, op["scatter_dims"], len(updates.shape))
    places = [
        x.minimum(size - 1).maximum(0) if isinstance(x, Field) else Field.iota(t.emit, shape, x)
        for x, size in zip(positions, table.shape, strict=True)
    ]
    spread = [x.over(shape).dense() for x in places]
    tensor = t.emit(aten.index_put.default, table.dense(), spread, updates.dense())
    return Field.of(t.emit, tensor, table.dtype, table.shape)


@translates("tensor.extract")
def _extract(t: Translator, op: Op) -> Field:
    table, *indices = t.read(op.operands)
    loops = {id(x): dim for dim, x in enumerate(t.positions or ()) if x.dims}
    shape = t.loop_sizes

    def position(index: Field, size: Size) -> Position:
        dim = loops.get(id(index))
        return dim if dim is not None and shape[dim] == size else index

    return look_up(table, list(map(position, indices, table.shape)), shape)
