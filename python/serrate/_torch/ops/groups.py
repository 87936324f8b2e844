"""Dense ops that are jagged inside: bags of embeddings, and a matmul for each group of rows."""

import operator
from typing import Any

import torch

from ..ir.elements import Unsupported, widened
from ..ir.lookups import gather, scatter
from ..ir.loops import MAX, SUM, cast, compute, iota, reduce, store
from ..ir.scalars import Scalar
from ..ir.sizes import Size
from ..ir.slices import concat, cumsum, narrow, on_every_device, pad, read_into, require_all
from ..ir.views import Tensor, as_column, constant, place, swap
from .contractions import matmul
from .indexing import checked, rows_by_ends
from .jagged import (
    closed,
    require_of_rows,
    require_total,
    segment_reduce,
    starts_and_ends,
    to_padded,
    unpadded,
)
from .registry import Call, translates

_MODES = ("sum", "mean", "max")


def _lengths(offsets: Tensor) -> Tensor:
    starts, ends = starts_and_ends(offsets)
    return compute(operator.sub, ends, starts)


def _bags(ids: Tensor, offsets: Tensor, count: Size) -> Tensor:
    """The offsets of `count` bags, which PyTorch may give without the last."""
    has_last = offsets.ir.symbols.assume_equal(offsets.shape[0], count + 1)
    return offsets if has_last else closed(offsets, ids.shape[0])


def _check_bags(ids: Tensor, offsets: Tensor, count: Size) -> None:
    """Reads the offsets in the layout that they have, with or without the last."""
    message = "the offsets must start at 0, and neither decrease nor pass the end of the ids"

    def fits(start: Scalar, end: Scalar, bag: Scalar) -> Scalar:
        is_inside = (start >= 0) & (start <= end) & (end <= ids.shape[0])
        return is_inside & (bag.differs(0) | start.equals(0))

    if offsets.ir.symbols.assume_equal(offsets.shape[0], count + 1):
        require_of_rows(fits, message, offsets)
    else:
        require_all(fits, message, offsets, offsets, iota(offsets.ir, count))


def _sizes_without(call: Call, ids: Tensor, offsets: Tensor, padding: int) -> Tensor:
    if padding < 0:
        return _lengths(offsets)
    counted = compute(lambda i: i.differs(padding), ids, dtype=torch.int64)
    return segment_reduce(call, "sum", counted, offsets)


@translates("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    _: bool,
    mode: int,
    __: bool,
    weights: Tensor | None,
    ___: bool,
    padding: int,
) -> Any:
    _check_bags(ids, offsets, call.shape[0])
    kind, offsets = _MODES[mode], _bags(ids, offsets, call.shape[0])
    rows = checked(as_column(ids), table.shape[0])
    entries = gather(table, [rows, 1], [ids.shape[0], table.shape[1]])
    if weights is not None:
        entries = compute(operator.mul, cast(entries, widened(call.dtype)), as_column(weights))
    if padding >= 0:
        neutral = -torch.inf if kind == "max" else 0
        entries = compute(lambda x, i: i.equals(padding).choose(neutral, x), entries, rows)
    bags = segment_reduce(call, "max" if kind == "max" else "sum", entries, offsets)
    if kind != "sum":

        def finish(bag: Scalar, size: Scalar) -> Scalar:
            bag = bag.to(widened(bag.dtype))
            return size.equals(0).choose(0, bag) if kind == "max" else bag / size.maximum(1)

        bags = compute(finish, bags, as_column(_sizes_without(call, ids, offsets, padding)))
    # The other results are only for the backward op, which does without them here.
    return bags, None, None, None


@translates("_embedding_bag_backward")
def embedding_bag_backward(
    call: Call, gradient: Tensor, ids: Tensor, offsets: Tensor, *rest: Any
) -> Tensor:
    by_frequency, mode, is_sparse, weights, padding = rest[4:]
    if by_frequency or is_sparse or _MODES[mode] == "max":
        raise Unsupported("in mode max, sparse, or scaled by frequency")
    offsets = _bags(ids, offsets, gradient.shape[0])
    if _MODES[mode] == "mean":
        sizes = as_column(_sizes_without(call, ids, offsets, padding))
        gradient = compute(lambda g, n: g.to(widened(g.dtype)) / n.maximum(1), gradient, sizes)
    ends = on_every_device(narrow(offsets, 0, 1, gradient.shape[0]), 0)
    require_all(operator.le, "the offsets decrease", *starts_and_ends(pad(ends, {0: (1, 0)})))
    bags = rows_by_ends(ends, ids.shape[0])
    gradient = on_every_device(gradient, 0)
    entries = gather(gradient, [as_column(bags), 1], [ids.shape[0], gradient.shape[1]])
    if weights is not None:
        entries = compute(operator.mul, entries, as_column(weights))
    if padding >= 0:
        ids = compute(lambda i: i.equals(padding).choose(-1, i), ids)
    return scatter(SUM, constant(call.ir, 0, call.dtype, call.shape), [as_column(ids), 1], entries)


@translates("segment_reduce")
def reduce_segments(call: Call, values: Tensor, kind: str) -> Tensor:
    options = call.options
    if kind == "prod" or options["axis"] != 0 or options["initial"] is not None:
        raise Unsupported("as a product, with an initial value, or along a later axis")
    offsets = options["offsets"] or cumsum("complete", store(options["lengths"]))
    if options["offsets"] is None and not options["unsafe"]:
        require_all(lambda length: length >= 0, "a length is negative", options["lengths"])
        require_total(offsets, values.shape[0], "the lengths do not add up to the number of values")
    reduced = segment_reduce(call, kind, values, offsets)
    if kind != "mean":
        return reduced
    lengths = place(_lengths(offsets), [0], values.rank)
    return compute(lambda mean, length: length.equals(0).choose(torch.nan, mean), reduced, lengths)


@translates("_grouped_mm transformers::grouped_mm_fallback")
def grouped_matmul(call: Call, a: Tensor, b: Tensor, ends: Tensor | None, *rest: Any) -> Tensor:
    """Each group is padded to the longest."""
    if any(isinstance(option, Tensor) for option in rest):
        raise Unsupported("with a bias")
    if ends is None:
        return matmul(a, b, call.dtype)
    offsets = concat([constant(call.ir, 0, ends.dtype, [1]), ends], 0)
    width = call.ir.symbols.new_size()
    read_into(width, reduce(MAX, [0], _lengths(offsets)))

    def rows(x: Tensor) -> Tensor:
        return to_padded(call, x, offsets, width)

    def columns(x: Tensor) -> Tensor:
        return swap(rows(swap(x, 0, 1)), 1, 2)

    if b.rank == 3:
        return unpadded(call, matmul(rows(a), b, call.dtype), offsets, a.shape[0])
    if a.rank == 2:
        return matmul(columns(a), rows(b), call.dtype)
    result = swap(matmul(a, columns(b), call.dtype), 1, 2)
    return swap(unpadded(call, result, offsets, b.shape[1]), 0, 1)


@translates("transformers::grouped_mm_fallback_backward")
def grouped_matmul_backward(
    call: Call, x: Tensor, weight: Tensor, ends: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor]:
    return (
        grouped_matmul(call, gradient, swap(weight, 1, 2), ends),
        grouped_matmul(call, swap(x, 0, 1), gradient, ends),
    )
