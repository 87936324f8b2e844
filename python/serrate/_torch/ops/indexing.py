"""Reads and writes at positions that tensors hold."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from ..ir.elements import Unsupported, widened
from ..ir.lookups import Selector, assign, gather, scatter
from ..ir.loops import MAX, MIN, PRODUCT, SUM, cast, compute, iota, reduce, reshape
from ..ir.scalars import Scalar
from ..ir.sizes import Size, is_static, plain, product
from ..ir.slices import concat, narrow, read_into, require_all, scan
from ..ir.views import (
    Tensor,
    as_column,
    broadcast,
    broadcast_shape,
    constant,
    place,
    swap,
    view,
    without,
)
from .jagged import offsets_of, spread
from .reductions import norm
from .registry import Call, translates

_COMBINERS = {"sum": SUM, "add": SUM, "mean": SUM, "prod": PRODUCT, "multiply": PRODUCT}
_COMBINERS |= {"amax": MAX, "amin": MIN}


def checked(positions: Tensor, size: Size, wraps: bool = False) -> Tensor:
    """Positions that fail the run if they are out of range. With `wraps`, -1 is the last."""
    if positions.value.is_iota and positions.ir.symbols.assume(positions.value.shape[0] <= size):
        return positions

    def body(position: Scalar) -> Scalar:
        position = position.to(torch.int64)
        if wraps:
            position = (position < 0).choose(position + size, position)
        limit = f" for a dimension of size {size}" if is_static(size) else ""
        ((position >= 0) & (position < size)).require(f"an index is out of range{limit}")
        return position

    return compute(body, positions, dtype=torch.int64)


def _selector(positions: Tensor, size: Size, taken: Sequence[Selector], wraps: bool) -> Selector:
    """All positions in order are no lookup. Attention masks index with those."""
    along = [dim for dim, parts in enumerate(positions.dims) if parts]
    if positions.value.is_iota and len(along) == 1 and along[0] not in taken:
        is_whole = len(positions.dims[along[0]]) == 1
        if is_whole and positions.ir.symbols.assume_equal(positions.shape[along[0]], size):
            return along[0]
    return checked(positions, size, wraps)


def _along(x: Tensor, dim: int, positions: Tensor) -> list[Selector]:
    """For ops that replace one dimension by those of `positions`."""
    rank = x.rank - 1 + positions.rank
    positions = place(positions, range(dim, dim + positions.rank), rank)
    selector = _selector(positions, x.shape[dim], [], wraps=False)
    return [*range(dim), selector, *range(rank - (x.rank - 1 - dim), rank)]


def _at_least_vector(x: Tensor) -> Tensor:
    return x if x.rank else Tensor(x.value, ((),))


def _with_rank_of_result(call: Call, x: Tensor) -> Tensor:
    """Undoes `_at_least_vector`."""
    return x if call.shape else without(x, [0])


@translates("embedding")
def embedding(call: Call, table: Tensor, ids: Tensor, *_: Any) -> Tensor:
    return gather(table, _along(table, 0, ids), [*ids.shape, *table.shape[1:]])


@translates("embedding_renorm")
def limit_norms(call: Call, table: Tensor, ids: Tensor, limit: float, order: float) -> Tensor:
    """Scales down those rows that are looked up and whose norm is above the limit."""
    unused, hits = (
        constant(call.ir, is_used, torch.bool, shape)
        for is_used, shape in ((False, table.shape[:1]), (True, ids.shape))
    )
    used = scatter(MAX, unused, [checked(ids, table.shape[0], wraps=True)], hits)

    def limited(x: Scalar, norm: Scalar, is_used: Scalar) -> Scalar:
        norm = norm.to(torch.float64)
        scale = (limit / (norm + 1e-7)).to(widened(x.dtype))
        return (is_used & (norm > limit)).choose(scale * x, x)

    return compute(limited, table, cast(norm(table, [1], order), table.dtype), as_column(used))


@translates("index_select")
def index_select(call: Call, x: Tensor, dim: int, positions: Tensor) -> Tensor:
    x = _at_least_vector(x)
    offsets, is_all = positions.value.rows_of, positions.shape == positions.value.shape
    if offsets and is_all and call.ir.symbols.assume_equal(x.shape[dim], offsets.shape[0] - 1):
        return swap(spread(call, swap(x, 0, dim), view(offsets), positions.shape[0]), 0, dim)
    selectors = _along(x, dim % x.rank, _at_least_vector(positions))
    return _with_rank_of_result(call, gather(x, selectors, call.shape or [1]))


@translates("embedding_dense_backward")
def embedding_backward(
    call: Call, gradient: Tensor, ids: Tensor, count: Size, padding: Size, by_frequency: bool
) -> Tensor:
    ids = as_column(ids)
    if by_frequency:
        gradient = cast(gradient, widened(call.dtype))
        ones = constant(call.ir, 1, torch.int64, ids.shape)
        uses = scatter(SUM, constant(call.ir, 0, torch.int64, [count]), [ids], ones)
        gradient = compute(lambda g, n: g / n, gradient, gather(uses, [ids], ids.shape))
    if padding != -1:
        gradient = compute(lambda g, i: i.equals(padding).choose(0, g), gradient, ids)
    table = constant(call.ir, 0, gradient.dtype, call.shape)
    return scatter(SUM, table, [ids, gradient.rank - 1], gradient)


@translates("index_add.default")
def index_add(call: Call, x: Tensor, dim: int, positions: Tensor, updates: Tensor) -> Tensor:
    x, updates, alpha = _at_least_vector(x), _at_least_vector(updates), call.options["alpha"]
    if alpha != 1:
        x = cast(x, widened(x.dtype))
        updates = compute(lambda update: update * alpha, cast(updates, x.dtype))
    selectors = _along(x, dim % x.rank, _at_least_vector(positions))
    return _with_rank_of_result(call, scatter(SUM, x, selectors, updates))


def _element_selectors(x: Tensor, dim: int, positions: Tensor) -> list[Selector]:
    """For ops with one position for each entry, which may be fewer than `x` has."""
    selectors: list[Selector] = [
        d if x.ir.symbols.assume_equal(size, used) else iota(x.ir, used, d, x.rank)
        for d, (size, used) in enumerate(zip(x.shape, positions.shape, strict=True))
        if d != dim % x.rank
    ]
    selectors.insert(dim % x.rank, checked(positions, x.shape[dim]))
    return selectors


@translates("gather.default")
def gather_op(call: Call, x: Tensor, dim: int, positions: Tensor) -> Tensor:
    x, positions = _at_least_vector(x), _at_least_vector(positions)
    entries = gather(x, _element_selectors(x, dim, positions), positions.shape)
    return _with_rank_of_result(call, entries)


def _scatter_elements(
    call: Call, x: Tensor, dim: int, positions: Tensor, source: Any, how: str | None
) -> Tensor:
    if 0 in positions.shape:
        return x
    if x.rank == 0:
        return without(_scatter_elements(call, as_column(x), dim, positions, source, how), [0])
    positions, updates = _at_least_vector(positions), call.tensor(source)
    for d in range(updates.rank):
        if not call.ir.symbols.assume_equal(updates.shape[d], positions.shape[d]):
            updates = narrow(updates, d, 0, positions.shape[d])
    updates, selectors = broadcast(updates, positions.shape), _element_selectors(x, dim, positions)
    if how is None:
        return assign(x, selectors, updates)
    combiner, counts_old = _COMBINERS[how], call.options.get("include_self", True)
    if not counts_old:
        identity = constant(call.ir, combiner.identity(x.dtype), x.dtype, positions.shape)
        x = assign(x, selectors, identity)
    if how != "mean":
        return scatter(combiner, x, selectors, updates)
    if not x.dtype.is_floating_point:
        raise Unsupported("as a mean of integers")
    olds = constant(call.ir, int(counts_old), torch.int64, x.shape)
    counts = scatter(SUM, olds, selectors, constant(call.ir, 1, torch.int64, positions.shape))
    totals = scatter(SUM, cast(x, widened(x.dtype)), selectors, updates)
    return compute(lambda total, count: total / count.maximum(1), totals, counts)


@translates("scatter")
def scatter_op(call: Call, x: Tensor, dim: int, positions: Tensor, source: Any) -> Tensor:
    return _scatter_elements(call, x, dim, positions, source, call.options.get("reduce"))


@translates("scatter_add")
def scatter_add(call: Call, x: Tensor, dim: int, positions: Tensor, source: Tensor) -> Tensor:
    return _scatter_elements(call, x, dim, positions, source, "sum")


translates("scatter_reduce")(_scatter_elements)


@translates("index_reduce")
def index_reduce(
    call: Call, x: Tensor, dim: int, positions: Tensor, source: Tensor, how: str
) -> Tensor:
    if x.rank:
        along = place(_at_least_vector(positions), [dim % x.rank], x.rank)
        positions = broadcast(along, source.shape)
    return _scatter_elements(call, x, dim, positions, source, how)


def _select(call: Call, x: Tensor, mask: Tensor, count: Size | None) -> Tensor:
    """The entries along the leading dimensions at which the mask is set.

    Each position is a jagged row with one entry or none, so every entry stays on its device.
    """
    size = product(mask.shape)
    lengths = cast(cast(reshape(mask, [size]), torch.bool), torch.int64)
    count = call.ir.symbols.new_size() if count is None else count
    read_into(count, reduce(SUM, [0], lengths))
    return spread(call, reshape(x, [size, *x.shape[mask.rank :]]), offsets_of(lengths), count)


def _nonzero(call: Call, mask: Tensor, count: Size | None) -> list[Tensor]:
    """For each dimension, the positions of the entries that are not zero."""
    size = product(mask.shape)
    found = _select(call, iota(call.ir, size), reshape(mask, [size]), count)
    if mask.rank == 1:
        return [found]
    return [
        compute(lambda i, d=dim: i / product(mask.shape[d + 1 :]) % mask.shape[d], found)
        for dim in range(mask.rank)
    ]


@translates("nonzero")
def nonzero(call: Call, mask: Tensor) -> Tensor:
    columns = [as_column(x) for x in _nonzero(call, mask, call.shape[0])]
    return concat(columns, 1) if columns else constant(call.ir, 0, torch.int64, call.shape)


@translates("masked_select")
def masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    shape = broadcast_shape([x, mask]) or [1]
    return _select(call, broadcast(x, shape), broadcast(mask, shape), call.shape[0])


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _advanced(
    call: Call, x: Tensor, indices: Sequence[Tensor | None], count: Size | None = None
) -> tuple[list[Selector], list[Size]]:
    """NumPy's advanced indexing, as selectors and the shape of what they select."""
    if any(_is_mask(index) and index.rank == 0 for index in indices if index):
        raise Unsupported("with a single truth value as an index")
    indices = list(
        itertools.chain(*(_nonzero(call, i, count) if i and _is_mask(i) else [i] for i in indices))
    )
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    inner = broadcast_shape(list(given.values()))
    # The indices' dimensions stay in place only if they are adjacent.
    first = min(given) if max(given) - min(given) == len(given) - 1 else 0
    kept = [dim for dim in range(x.rank) if dim not in given]
    shape = [x.shape[dim] for dim in kept]
    shape[first:first] = inner
    end = first + len(inner)
    selectors: list[Selector] = []
    for dim, size in enumerate(x.shape):
        if dim in kept:
            selectors.append(kept.index(dim) + (len(inner) if kept.index(dim) >= first else 0))
        else:
            index = place(given[dim], range(end - given[dim].rank, end), len(shape))
            selectors.append(_selector(index, size, selectors, wraps=True))
    return selectors, shape


@translates("index.Tensor _unsafe_index")
def index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    counts = [size for size in call.shape if call.ir.symbols.unknowns(size)]
    if len(indices) == 1 and (mask := indices[0]) and _is_mask(mask) and mask.rank:
        return _select(call, x, mask, call.shape[0])
    return gather(x, *_advanced(call, x, indices, counts[0] if counts else None))


@translates("index_put _unsafe_index_put _index_put_impl")
def index_put(
    call: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, adds: bool, *_: Any
) -> Tensor:
    mask = indices[-1]
    if mask and _is_mask(mask) and not any(indices[:-1]) and product(values.shape) == 1:
        mask = place(mask, range(len(indices) - 1, len(indices) - 1 + mask.rank), x.rank)
        return compute(
            lambda x, m, v: m.to(torch.bool).choose(x + v if adds else v.to(x.dtype), x),
            x,
            mask,
            reshape(values, ()),
        )
    selectors, shape = _advanced(call, x, indices)
    values = broadcast(Tensor(values.value, values.dims[max(0, values.rank - len(shape)) :]), shape)
    return scatter(SUM, x, selectors, values) if adds else assign(x, selectors, values)


@translates("one_hot")
def one_hot(call: Call, ids: Tensor, _: Any) -> Tensor:
    classes = call.shape[-1]
    if call.ir.symbols.unknowns(classes):
        read_into(classes, compute(lambda top: top + 1, reduce(MAX, range(ids.rank), ids)))
    ids = checked(as_column(ids), classes)
    return compute(Scalar.equals, ids, iota(call.ir, classes), dtype=call.dtype)


@translates("repeat_interleave.Tensor")
def rows_of_entries(call: Call, lengths: Tensor) -> Tensor:
    """Each position of `lengths`, as many times as its entry says."""
    total = call.shape[0]
    checked_lengths = require_all(lambda n: n >= 0, "a number of repeats is negative", lengths)
    summed = reduce(SUM, [0], checked_lengths, dtype=torch.int64)
    if call.ir.symbols.unknowns(total):
        read_into(plain(total), summed)
    else:
        require_all(lambda n: n.equals(total), "output_size is not the sum of the repeats", summed)
    offsets = offsets_of(lengths)
    rows = spread(call, cast(iota(call.ir, lengths.shape[0]), call.dtype), offsets, total)
    rows.value.rows_of = offsets.value
    return rows


@translates("masked_scatter")
def masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    is_set = cast(reshape(broadcast(mask, call.shape), [product(call.shape)]), torch.int64)
    slots = compute(lambda rank, is_set: is_set * rank - 1, scan(SUM, is_set, 0), is_set)
    count = product(source.shape)
    slots = require_all(lambda slot: slot < count, "the source has too few elements", slots)
    taken = gather(reshape(source, [count]), [reshape(slots, call.shape)], call.shape)
    return compute(lambda x, is_set, taken: is_set.choose(taken, x), x, mask, taken)


@translates("histc")
def histogram(call: Call, x: Tensor, bins: Size, low: Any, high: Any) -> Tensor:
    if low == high:
        raise Unsupported("without a range")

    def bin_of(x: Scalar) -> Scalar:
        x = x.to(widened(x.dtype) if x.is_float else torch.float64)
        found = ((x - low) * bins / (high - low)).to(torch.int64).minimum(bins - 1)
        return ((x >= low) & (x <= high)).choose(found, -1)

    zeros, ones = (constant(call.ir, n, torch.int64, s) for n, s in ((0, [bins]), (1, x.shape)))
    return cast(scatter(SUM, zeros, [compute(bin_of, x, dtype=torch.int64)], ones), call.dtype)


@translates("bincount")
def count_bins(call: Call, ids: Tensor, weights: Tensor | None, at_least: Size) -> Tensor:
    top = reduce(MAX, [0], ids, dtype=torch.int64)
    read_into(call.shape[0], compute(lambda top: (top.maximum(-1) + 1).maximum(at_least), top))
    amounts = broadcast(call.tensor(1 if weights is None else weights), ids.shape)
    zeros = constant(call.ir, 0, call.dtype, call.shape)
    return scatter(SUM, zeros, [checked(ids, call.shape[0])], amounts)
