"""Adaptive pools, whose windows share a dimension out as evenly as they can, and may overlap.

Of `count` windows over `size` entries, window `i` runs from `floor(i * size / count)` to
`ceil((i + 1) * size / count)`. With the two numbers swapped, the same formula says which windows
hold an entry. So the gradient of an average is a sum over adaptive windows too.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

from ..ir.elements import widened
from ..ir.lookups import Selector, gather, scatter
from ..ir.loops import SUM, cast, compute, iota, reduce, reshape
from ..ir.scalars import Scalar
from ..ir.sizes import Size, divided, is_static, product, quotient
from ..ir.views import Tensor, broadcast_dim, constant, without
from .convolutions import peaks_of_windows
from .registry import Call, translates_pools


def _start(i: Scalar, size: Size, count: Size) -> Scalar:
    return i * size / count


def _end(i: Scalar, size: Size, count: Size) -> Scalar:
    return ((i + 1) * size + (count - 1)) / count


def _windows(x: Tensor, dim: int, count: Size) -> Tensor:
    """Replaces a dimension by the windows and their entries. A short one repeats its last entry."""
    size, before, after = x.shape[dim], x.shape[:dim], x.shape[dim + 1 :]
    if (width := quotient(size, count)) is not None:
        return reshape(x, [*before, count, width, *after])
    shared = math.gcd(size, count) if is_static(size) and is_static(count) else 1
    width = divided(size + 2 * count - shared - 1, count)
    positions = compute(
        lambda i, j: (_start(i, size, count) + j).minimum(_end(i, size, count) - 1),
        iota(x.ir, count, dim, x.rank + 1),
        iota(x.ir, width, dim + 1, x.rank + 1),
    )
    selectors: list[Selector] = [*range(dim), positions, *range(dim + 2, x.rank + 1)]
    return gather(x, selectors, [*before, count, width, *after])


def _sum_windows(x: Tensor, counts: Sequence[Size]) -> Tensor:
    for dim, count in enumerate(counts, x.rank - len(counts)):
        x = _sum_along(x, dim, count)
    return x


def _sum_along(x: Tensor, dim: int, count: Size) -> Tensor:
    size = x.shape[dim]
    if (times := quotient(count, size)) is not None:
        repeated = x.dims[dim] + broadcast_dim(times)
        return Tensor(x.value, (*x.dims[:dim], repeated, *x.dims[dim + 1 :]))
    entries = _windows(x, dim, count)
    if quotient(size, count) is None:
        entries = compute(
            lambda x, i, j: (_start(i, size, count) + j < _end(i, size, count)).choose(x, 0),
            entries,
            *(iota(x.ir, entries.shape[d], d, entries.rank) for d in (dim, dim + 1)),
        )
    return without(reduce(SUM, [dim + 1], entries), [dim + 1])


def _over_areas(pooled: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Divides by the number of entries in each window over dimensions of `sizes`."""
    counts = pooled.shape[-len(sizes) :]

    def area(*windows: Scalar) -> Scalar:
        sides = zip(windows, sizes, counts, strict=True)
        return math.prod((_end(*side) - _start(*side) for side in sides), start=windows[0].like(1))

    windows = (iota(pooled.ir, count, dim, len(counts)) for dim, count in enumerate(counts))
    return compute(operator.truediv, pooled, compute(area, *windows))


def _average(call: Call, rank: int, x: Tensor, _: Any) -> Tensor:
    return _over_areas(_sum_windows(cast(x, widened(x.dtype)), call.shape[-rank:]), x.shape[-rank:])


def _average_backward(call: Call, rank: int, gradient: Tensor, x: Tensor) -> Tensor:
    shares = _over_areas(cast(gradient, widened(x.dtype)), x.shape[-rank:])
    return _sum_windows(shares, x.shape[-rank:])


def _maximum(call: Call, rank: int, x: Tensor, _: Any) -> list[Tensor]:
    plane, lead = x.shape[-rank:], x.rank - rank
    positions = reshape(iota(x.ir, product(plane)), plane)
    for dim, count in enumerate(call.shape[-rank:]):
        x, positions = _windows(x, lead + 2 * dim, count), _windows(positions, 2 * dim, count)
    return peaks_of_windows(x, positions, range(lead + 1, x.rank, 2))


# PyTorch pools one dimension as two.
def _max_pool_backward(call: Call, rank: int, gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    lead = x.shape[:-rank]
    zeros = constant(x.ir, 0, x.dtype, [*lead, product(x.shape[-rank:])])
    return reshape(scatter(SUM, zeros, [*range(len(lead)), rest[-1]], gradient), x.shape)


translates_pools(
    {
        "_adaptive_avg_pool{0}d": _average,
        "_adaptive_avg_pool{0}d_backward": _average_backward,
        "adaptive_max_pool{0}d": _maximum,
        "adaptive_max_pool{0}d_backward": _max_pool_backward,
    }
)
