"""Bags of embeddings: a lookup for each id, and a reduction of each bag's ids."""

import operator
from dataclasses import dataclass
from typing import Any

import torch

from ..ir.elements import Unsupported, highest, widened
from ..ir.lookups import gather, scatter
from ..ir.loops import SUM, cast, compute, iota, sum_products
from ..ir.scalars import Scalar
from ..ir.sizes import Size, shape_of
from ..ir.slices import require_all
from ..ir.views import Tensor, as_column, constant, without
from .indexing import checked
from .jagged import (
    closed,
    lengths_of,
    positions_in_rows,
    require_of_rows,
    require_total,
    segment_reduce,
    spread,
)
from .registry import Call, translates

_MODES = ("sum", "mean", "max")
_NOWHERE = highest(torch.int64)


@dataclass
class _Bags:
    call: Call
    # A column, so that it broadcasts against the entries that are looked up.
    ids: Tensor
    # With the last offset, which PyTorch may leave out.
    offsets: Tensor
    # The id that counts for nothing, or a negative number.
    padding: int

    @classmethod
    def of(cls, call: Call, ids: Tensor, offsets: Tensor, count: Size, padding: int) -> "_Bags":
        has_last = call.ir.symbols.assume_equal(offsets.shape[0], count + 1)
        offsets = offsets if has_last else closed(offsets, ids.shape[0])
        return cls(call, as_column(ids), offsets, padding)

    def rows(self, count: Size) -> Tensor:
        """The padding has the position -1, which reads zero and writes nothing."""
        return self.masked(checked(self.ids, count), -1)

    def look_up(self, table: Tensor) -> Tensor:
        return gather(table, [self.rows(table.shape[0]), 1], [self.ids.shape[0], table.shape[1]])

    def masked(self, entries: Tensor, neutral: Any) -> Tensor:
        if self.padding < 0:
            return entries
        return compute(lambda x, i: i.equals(self.padding).choose(neutral, x), entries, self.ids)

    def reduce(self, kind: str, entries: Tensor) -> Tensor:
        return segment_reduce(self.call, kind, entries, self.offsets)

    def spread(self, per_bag: Tensor) -> Tensor:
        return spread(self.call, per_bag, self.offsets, self.ids.shape[0])

    def sizes(self) -> Tensor:
        if self.padding < 0:
            return as_column(lengths_of(self.offsets))
        is_counted = compute(lambda i: i.differs(self.padding), self.ids, dtype=torch.int64)
        return self.reduce("sum", is_counted)

    def averaged(self, per_bag: Tensor) -> Tensor:
        per_bag = cast(per_bag, widened(per_bag.dtype))
        return compute(lambda x, size: x / size.maximum(1), per_bag, self.sizes())

    def zero_if_empty(self, per_bag: Tensor) -> Tensor:
        return compute(lambda x, size: size.equals(0).choose(0, x), per_bag, self.sizes())


def _check_offsets(call: Call, total: Size, offsets: Tensor) -> None:
    """Reads the offsets in the layout that they have, with or without the last."""
    message = "the offsets must start at 0, and neither decrease nor pass the end of the ids"

    def fits(start: Scalar, end: Scalar, bag: Scalar) -> Scalar:
        is_inside = (start >= 0) & (start <= end) & (end <= total)
        return is_inside & (bag.differs(0) | start.equals(0))

    if not call.ir.symbols.assume_equal(offsets.shape[0], call.shape[0] + 1):
        require_all(fits, message, offsets, offsets, iota(call.ir, call.shape[0]))
        return
    require_of_rows(fits, message, offsets)
    # Eager's fast sum, which has no second result, ignores ids after the last offset. Its other
    # kernels count them in the last bag, or only in its size.
    if call.examples[4] != _MODES.index("sum") or shape_of(call.result[1]) != (0,):
        require_total(offsets, total, "the last offset is not the number of ids")


def _maxima(bags: _Bags, table: Tensor) -> tuple[Tensor, Tensor]:
    """Each bag's maxima, and the id that first has each. As in eager, only a first NaN counts."""
    count = table.shape[0]
    positions = positions_in_rows(bags.call, bags.offsets, bags.ids.shape[0])
    positions = as_column(cast(positions, torch.int64))
    first = constant(table.ir, 0, torch.int64)
    if bags.padding >= 0:
        first = bags.spread(bags.reduce("min", bags.masked(positions, _NOWHERE)))
    entries = compute(
        lambda x, at, first: (x.equals(x) | at.equals(first)).choose(x, -torch.inf),
        bags.masked(bags.look_up(table), -torch.inf),
        positions,
        first,
    )
    peaks = bags.reduce("max", entries)

    # A key orders by position, and has the id as its remainder.
    def key_if_peak(at: Scalar, row: Scalar, x: Scalar, peak: Scalar) -> Scalar:
        return (x.equals(peak) | x.differs(x)).choose(at * count + row, _NOWHERE)

    keys = compute(key_if_peak, positions, bags.ids, entries, bags.spread(peaks))
    winners = compute(lambda key: key % count, bags.reduce("min", bags.masked(keys, _NOWHERE)))
    return bags.zero_if_empty(peaks), bags.zero_if_empty(winners)


@translates("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(call: Call, table: Tensor, ids: Tensor, offsets: Tensor, *rest: Any) -> Any:
    """The results that are left out are only for the backward ops, which do without them here."""
    _, mode, _, weights, _, padding = rest
    _check_offsets(call, ids.shape[0], offsets)
    bags = _Bags.of(call, ids, offsets, call.shape[0], padding)
    if _MODES[mode] == "max":
        peaks, winners = _maxima(bags, table)
        return peaks, None, None, cast(winners, call.result[3].dtype)
    entries = bags.look_up(table)
    if weights is not None:
        entries = cast(entries, widened(call.dtype))
        entries = compute(
            operator.mul, entries, bags.masked(cast(as_column(weights), entries.dtype), 0)
        )
    sums = bags.reduce("sum", entries)
    return bags.averaged(sums) if _MODES[mode] == "mean" else sums, None, None, None


@translates("_embedding_bag_backward")
def table_gradient(
    call: Call, gradient: Tensor, ids: Tensor, offsets: Tensor, *rest: Any
) -> Tensor:
    _, _, winners, count, by_frequency, mode, is_sparse, weights, padding = rest
    if is_sparse:
        raise Unsupported("with a sparse gradient")
    bags = _Bags.of(call, ids, offsets, gradient.shape[0], padding)
    zeros = constant(call.ir, 0, call.dtype, call.shape)
    if _MODES[mode] == "max":
        return scatter(SUM, zeros, [winners, 1], bags.zero_if_empty(gradient))
    entries = bags.spread(bags.averaged(gradient) if _MODES[mode] == "mean" else gradient)
    if weights is not None:
        entries = compute(operator.mul, entries, as_column(weights))
    if by_frequency:
        ones = constant(call.ir, 1, torch.int64, ids.shape)
        uses = scatter(SUM, constant(call.ir, 0, torch.int64, [count]), [ids], ones)
        entries = cast(entries, widened(call.dtype))
        entries = compute(operator.truediv, entries, gather(uses, [bags.ids], bags.ids.shape))
    return scatter(SUM, zeros, [bags.rows(count), 1], entries)


@translates("_embedding_bag_per_sample_weights_backward")
def weights_gradient(
    call: Call, gradient: Tensor, table: Tensor, ids: Tensor, offsets: Tensor, *rest: Any
) -> Tensor:
    bags = _Bags.of(call, ids, offsets, gradient.shape[0], padding=rest[-1])
    products = sum_products([1], bags.spread(gradient), bags.look_up(table), widened(call.dtype))
    return without(bags.masked(products, 0), [1])
