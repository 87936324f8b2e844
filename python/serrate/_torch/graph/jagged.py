"""The jagged ops, as ATen's searches, lookups and sums by index.

Those take any offsets without harm, which FBGEMM's kernels do not. So a rank with bad offsets can
go on until all ranks have heard of them.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from .combiners import scan
from .description import Op
from .emitter import aten
from .fields import Field
from .lookups import add_up, is_within, look_up
from .numbers import Size, greater
from .rows import IN_BOUNDS, find_picked, pool
from .translator import Translator, translates


def _entry(vector: Field, index: Field) -> Field:
    return look_up(vector, [index], index.shape).to(torch.int64)


def count_rows(offsets: Field) -> Size:
    return greater(offsets.shape[0] - 1, 0)


def check_offsets(t: Translator, op: Op, offsets: Field, limit: Size | Field | None) -> None:
    offsets, rows = offsets.to(torch.int64), count_rows(offsets)
    t.require(op, (offsets >= 0) if limit is None else (offsets >= 0) & (offsets <= limit))
    t.require(op, offsets.narrow(0, 0, rows) <= offsets.narrow(0, 1, rows))


def _check_levels(t: Translator, op: Op, levels: Sequence[Field], entries: Size) -> None:
    for offsets in reversed(levels):
        check_offsets(t, op, offsets, entries)
        entries = count_rows(offsets)


def _optional_size(t: Translator, op: Op, name: str, dynamic: Sequence[int]) -> Size | None:
    return greater(t.size(t[dynamic[0]]), 0) if dynamic else op.attributes.get(f"static_{name}")


def _total(t: Translator, op: Op, dynamic: Sequence[int], offsets: Field) -> Size:
    if (total := _optional_size(t, op, "total", dynamic)) is not None:
        return total
    return greater(t.size(_entry(offsets, t.number(count_rows(offsets)))), 0)


def _find_rows(offsets: Field, entries: Field) -> tuple[Field, Field, Field]:
    """Each entry's row, its place in that row, and whether it has a row."""
    emit = offsets.emit
    posts, wanted = (
        emit(aten.contiguous.default, x) for x in (offsets.to(torch.int64).dense(), entries.tensor)
    )
    row = replace(entries, data=emit(aten.searchsorted.Tensor, posts, wanted, right=True)) - 1
    return row, entries - _entry(offsets, row), is_within(row, count_rows(offsets))


def bounds_of_rows(offsets: Field, row: Field) -> tuple[Field, Field]:
    """The first entry and the length of each row."""
    begin = _entry(offsets, row)
    return begin, _entry(offsets, row + 1) - begin


def _take(
    values: Field,
    indices: Sequence[Field],
    exists: Field,
    shape: Sequence[Size],
    other: Field | int,
) -> Field:
    """The trailing dimensions of the values are those of the result."""
    trailing = range(len(shape) - len(values.shape) + len(indices), len(shape))
    return exists.choose(look_up(values, [*indices, *trailing], shape), other).over(shape)


@translates("serrate.check_offsets")
def _check_shard(t: Translator, op: Op) -> None:
    offsets, base, _, *limit = t.read(op.operands)
    check_offsets(t, op, offsets.to(torch.int64) + base, limit[0] if limit else None)


@translates("serrate.cumsum")
def _cumsum(t: Translator, op: Op) -> Field:
    terms, bases = t[op.operands[0]], t.read(op.segments()[1])
    dim = len(terms.shape) - 1
    sums = scan("sum", terms, dim)
    after = sums
    for base in bases:
        rows = [0] if dim and len(base.shape) == 1 else [t.number(0)] * len(base.shape)
        after = sums + look_up(base, rows, terms.shape).to(terms.dtype)
    # A sum has wrapped if its sign is that of neither term.
    t.require(op, (((after - terms) ^ after) & (terms ^ after)) >= 0)
    return {
        "inclusive": sums,
        "exclusive": sums - terms,
        "complete": sums.padded(dim, is_before=True),
    }[op["kind"]]


@translates("serrate.jagged_to_padded")
def _pad(t: Translator, op: Op) -> Field:
    (values,), levels, _, (padding,) = map(t.read, op.segments())
    widths = t.shape(op["static_widths"], op.segments()[2])
    _check_levels(t, op, levels, values.shape[0])
    shape = (count_rows(levels[0]), *widths, *values.shape[1:])
    entry, exists = Field.iota(t.emit, shape, 0), Field(t.emit, True, torch.bool)
    for level, offsets in enumerate(levels):
        (begin, length), place = (
            bounds_of_rows(offsets, entry),
            Field.iota(t.emit, shape, level + 1),
        )
        entry, exists = begin + place, exists & (place < length)
    return _take(values, [entry], exists, shape, padding)


@translates("serrate.padded_to_jagged")
def _unpad(t: Translator, op: Op) -> Field:
    padded, levels = t[op.operands[0]], t.read(op.segments()[1])
    shape = (_total(t, op, op.segments()[2], levels[-1]), *padded.shape[len(levels) + 1 :])
    _check_levels(t, op, levels, shape[0])
    t.require(op, t.number(padded.shape[0]).equals(count_rows(levels[0])))
    source, exists = [Field.iota(t.emit, shape, 0)], Field(t.emit, True, torch.bool)
    for level in reversed(range(len(levels))):
        row, place, has_row = _find_rows(levels[level], source[0])
        source[:1], exists = [row, place], exists & has_row & (place < padded.shape[level + 1])
    return _take(padded, source, exists, shape, 0)


@translates("serrate.segment_reduce")
def _reduce_rows(t: Translator, op: Op) -> Field:
    values, offsets = t.read(op.operands[:2])
    if not (is_in_bounds := IN_BOUNDS in op.attributes):
        check_offsets(t, op, offsets, values.shape[0])
    rows, width = count_rows(offsets), _optional_size(t, op, "width", op.operands[2:])
    row, place, _ = _find_rows(offsets, Field.iota(t.emit, values.shape, 0))
    kept = row if width is None else (place < width).choose(row, -1)

    def combined(combiner: str, terms: Field) -> Field:
        if combiner == "sum" and width is None and (picked := find_picked(terms)):
            return pool(picked, offsets, rows, is_in_bounds)
        if combiner == "sum" and terms.equals_constant(0):
            return terms.like(0).over([rows, *values.shape[1:]])
        return add_up(combiner, terms.over(values.shape), [0], kept, rows)

    if op["kind"] != "mean":
        return combined(op["kind"], values)
    count = bounds_of_rows(offsets, Field.iota(t.emit, (rows, *values.shape[1:]), 0))[1]
    count = (count if width is None else count.minimum(width)).maximum(1)
    if values.dtype.is_floating_point:
        wide = torch.promote_types(values.dtype, torch.float32)
        return (combined("sum", values.to(wide)) / count.to(wide)).to(values.dtype)
    # The sum of the integers might wrap, which those of their quotients and remainders don't.
    terms, divisor = (
        values.to(torch.int64),
        look_up(count, [row, *range(1, len(values.shape))], values.shape),
    )
    rest = combined("sum", terms % divisor)
    floor = combined("sum", terms // divisor) + rest // count
    return ((floor < 0) & (rest % count).differs(0)).choose(floor + 1, floor).to(values.dtype)


@translates("serrate.positions")
def _positions(t: Translator, op: Op) -> Field:
    offsets = t[op.operands[0]]
    total = _total(t, op, op.operands[1:], offsets)
    check_offsets(t, op, offsets, total)
    _, place, exists = _find_rows(offsets, Field.iota(t.emit, [total], 0))
    return exists.choose(place, 0).to(t.result_type(op).dtype)


@translates("serrate.jagged_select")
def _select(t: Translator, op: Op) -> Field:
    (values,), (offsets,), (into,), rows, starts = map(t.read, op.segments()[:5])
    shape = (_total(t, op, op.segments()[6], into), *values.shape[1:])
    check_offsets(t, op, offsets, values.shape[0])
    check_offsets(t, op, into, shape[0])
    for count in [
        rows[0].shape[0] if rows else count_rows(offsets),
        *(x.shape[0] for x in starts),
    ]:
        t.require(op, t.number(count).equals(count_rows(into)))
    row, place, exists = _find_rows(into, Field.iota(t.emit, shape, 0))
    if (width := _optional_size(t, op, "width", op.segments()[5])) is not None:
        exists = exists & (place < width)
    if not rows and not starts and into.data is offsets.data and shape == values.shape:
        # No entry changes its place.
        return exists.choose(values, 0).over(shape)
    if starts:
        place = place + _entry(starts[0], row)
    if rows:
        t.require(op, is_within(rows[0].to(torch.int64), count_rows(offsets)))
        row = _entry(rows[0], row)
    begin, length = bounds_of_rows(offsets, row)
    return _take(values, [begin + place], exists & (place >= 0) & (place < length), shape, 0)


@translates("serrate.jagged_concat")
def _concat(t: Translator, op: Op) -> Field:
    first, first_offsets, second, second_offsets, into = t.read(op.operands[:5])
    shape = (_total(t, op, op.operands[5:], into), *first.shape[1:])
    posts, joined = Field.iota(t.emit, into.shape, 0), t.number(0)
    for values, offsets in ((first, first_offsets), (second, second_offsets)):
        check_offsets(t, op, offsets, values.shape[0])
        t.require(op, t.number(offsets.shape[0]).equals(into.shape[0]))
        joined = joined + _entry(offsets, posts) - _entry(offsets, t.number(0))
    check_offsets(t, op, into, shape[0])
    t.require(op, into.to(torch.int64).equals(joined))
    row, place, exists = _find_rows(into, Field.iota(t.emit, shape, 0))
    begin, length = bounds_of_rows(first_offsets, row)
    later = _take(second, [_entry(second_offsets, row) + place - length], exists, shape, 0)
    return _take(first, [begin + place], exists & (place < length), shape, later)
