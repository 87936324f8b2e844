"""Padding with a tensor's own entries. As slices, it moves only those at the edges."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..ir.elements import widened
from ..ir.loops import SUM, cast, compute, reduce
from ..ir.sizes import Size
from ..ir.slices import concat, narrow, overwrite, pad, reverse
from ..ir.views import Tensor, broadcast
from .registry import Call, translates

# For the padding at one end of a dimension: where its source starts, and that source's size.
_Source = Callable[[Size, Size, bool], tuple[Size, Size]]


def _mirrored(size: Size, count: Size, is_first: bool) -> tuple[Size, Size]:
    return 1 if is_first else size - 1 - count, count


def _repeated(size: Size, count: Size, is_first: bool) -> tuple[Size, Size]:
    return 0 if is_first else size - 1, 1


def _edges(x: Tensor, padding: Sequence[Size]) -> Iterator[tuple[int, list[Size], list[Size]]]:
    """Each dimension, with what is added at its two ends, and what is then cut off there."""
    for at in range(len(padding) // 2):
        ends = padding[2 * at : 2 * at + 2]
        added = [n if x.ir.symbols.assume(n > 0) else 0 for n in ends]
        yield x.rank - 1 - at, added, [more - n for more, n in zip(added, ends, strict=True)]


def _register(kind: str, source: _Source) -> None:
    @translates(" ".join(f"{kind}_pad{rank}d" for rank in (1, 2, 3)))
    def extend(call: Call, x: Tensor, padding: Sequence[Size]) -> Tensor:
        for dim, added, cut in _edges(x, padding):
            parts = [x]
            for count, is_first in zip(added, (True, False), strict=True):
                if count != 0:
                    edge = reverse(narrow(x, dim, *source(x.shape[dim], count, is_first)), dim)
                    edge = broadcast(edge, [*x.shape[:dim], count, *x.shape[dim + 1 :]])
                    parts.insert(0 if is_first else len(parts), edge)
            x = pad(concat(parts, dim), {dim: (-cut[0], -cut[1])})
        return x

    @translates(" ".join(f"{kind}_pad{rank}d_backward" for rank in (1, 2, 3)))
    def fold_back(call: Call, gradient: Tensor, x: Tensor, padding: Sequence[Size]) -> Any:
        total = cast(gradient, widened(x.dtype))
        for dim, added, cut in _edges(x, padding):
            size, whole = x.shape[dim], pad(total, {dim: (cut[0], cut[1])})
            total = narrow(whole, dim, added[0], size)
            for count, is_first in zip(added, (True, False), strict=True):
                if count != 0:
                    begin, length = source(size, count, is_first)
                    edge = narrow(whole, dim, 0 if is_first else added[0] + size, count)
                    edge = reverse(edge, dim) if length == count else reduce(SUM, [dim], edge)
                    sums = compute(operator.add, narrow(total, dim, begin, length), edge)
                    total = overwrite(total, sums, dim, begin)
        return total


_register("reflection", _mirrored)
_register("replication", _repeated)
