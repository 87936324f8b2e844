"""Convolutions and pools of any rank, and their gradients."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..ir.elements import highest, lowest, widened
from ..ir.loops import MAX, MIN, SUM, cast, compute, iota, reduce, reshape, sum_products, unpack
from ..ir.scalars import Scalar
from ..ir.sizes import Number, Size, divided, is_static, plain, product
from ..ir.slices import overwrite, pad, reverse, windows
from ..ir.views import Tensor, broadcast_dim, constant, place, swap, view, without
from .registry import Call, translates, translates_pools


@dataclass
class _Slide:
    """A window's way along one dimension."""

    width: Size
    stride: int
    padding: Size
    dilation: int

    @property
    def span(self) -> Size:
        return (self.width - 1) * self.dilation + 1


def _slides(rank: int, *lists: Sequence[Any]) -> list[_Slide]:
    """From lists of each field, in which one entry stands for all."""
    return [_Slide(*(entries[dim % len(entries)] for entries in lists)) for dim in range(rank)]


def _windows(x: Tensor, slides: Sequence[_Slide], counts: Sequence[Size], fill: Number) -> Tensor:
    """Slides along the last dimensions, to `counts` positions."""
    edges, ways = {}, {}
    for dim, (slide, count) in enumerate(zip(slides, counts, strict=True), x.rank - len(slides)):
        needed = (count - 1) * slide.stride + slide.span
        after = plain(needed - slide.padding - x.shape[dim])
        # Entries that no window reaches can stay, unless the window alone gives the extent.
        if count != 1 and slide.stride != 1:
            most = max(slide.padding, 0) + slide.stride - 1
            after = max(after, 0) if is_static(after) else most
        edges[dim] = (slide.padding, after)
        ways[dim] = (count, slide.stride, slide.width, slide.dilation)
    return windows(pad(x, edges, fill), ways)


def _grouped(x: Tensor, dim: int, groups: Size, rank: int) -> Tensor:
    """Splits a dimension of channels, and makes each of the last `rank` one axis."""
    shape = x.shape
    x = reshape(x, [*shape[:dim], groups, divided(shape[dim], groups), *shape[dim + 1 :]])
    return view(*unpack(x, range(x.rank - rank, x.rank)))


# The loops are: batch, group, output channel, input channel, positions, window.
def _patches(x: Tensor, groups: Size, slides: Sequence[_Slide], counts: Sequence[Size]) -> Tensor:
    rank = len(slides)
    patches = _windows(_grouped(x, 1, groups, 0), slides, counts, 0)
    return place(patches, [0, 1, *range(3, 4 + 2 * rank)], 4 + 2 * rank)


def _convolve(
    x: Tensor,
    weight: Tensor,
    groups: Size,
    slides: Sequence[_Slide],
    counts: Sequence[Size],
    dtype: torch.dtype,
) -> Tensor:
    rank = len(slides)
    window = range(4 + rank, 4 + 2 * rank)
    kernel = place(_grouped(weight, 0, groups, rank), [1, 2, 3, *window], 4 + 2 * rank)
    y = sum_products([3, *window], _patches(x, groups, slides, counts), kernel, dtype)
    return Tensor(y.value, (y.dims[0], y.dims[1] + y.dims[2], *y.dims[4 : 4 + rank]))


def _convolve_transposed(
    x: Tensor,
    weight: Tensor,
    groups: Size,
    slides: Sequence[_Slide],
    counts: Sequence[Size],
    dtype: torch.dtype,
) -> Tensor:
    """Spreads `x` out by the strides, and convolves it with the mirrored kernel."""
    for dim, slide in enumerate(slides, 2):
        shape = list(x.shape)
        shape[dim] = (shape[dim] - 1) * slide.stride + 1
        if shape[dim] != x.shape[dim]:
            x = overwrite(constant(x.ir, 0, x.dtype, shape), x, dim, 0, slide.stride)
        weight = reverse(weight, dim)
    weight = swap(_grouped(weight, 0, groups, 0), 1, 2)
    weight = Tensor(weight.value, (weight.dims[0] + weight.dims[1], *weight.dims[2:]))
    back = [_Slide(s.width, 1, s.span - 1 - s.padding, s.dilation) for s in slides]
    return _convolve(x, weight, groups, back, counts, dtype)


def _kernel_gradient(x: Tensor, gradient: Tensor, groups: Size, slides: Sequence[_Slide]) -> Tensor:
    rank = len(slides)
    positions = range(4, 4 + rank)
    patches = _patches(x, groups, slides, gradient.shape[2:])
    gradient = place(_grouped(gradient, 1, groups, rank), [0, 1, 2, *positions], 4 + 2 * rank)
    y = sum_products([0, *positions], gradient, patches, gradient.dtype)
    return Tensor(y.value, (y.dims[1] + y.dims[2], y.dims[3], *y.dims[4 + rank :]))


@translates("convolution _convolution")
def convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
    is_transposed: bool,
    _: Any,
    groups: Size,
    *__: Any,
) -> Tensor:
    slides = _slides(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    convolve = _convolve_transposed if is_transposed else _convolve
    operands = cast(x, call.dtype), cast(weight, call.dtype), groups, slides, call.shape[2:]
    if bias is None:
        return convolve(*operands, call.dtype)
    y = convolve(*operands, widened(call.dtype))
    return compute(operator.add, y, place(cast(bias, call.dtype), [1], y.rank))


@translates("convolution_backward")
def convolution_backward(
    call: Call,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    _: Any,
    stride: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
    is_transposed: bool,
    __: Any,
    groups: Size,
    ___: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    slides = _slides(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    back = _convolve if is_transposed else _convolve_transposed
    wide, narrow = (gradient, x) if is_transposed else (x, gradient)
    others = [0, *range(2, x.rank)]
    return (
        back(gradient, weight, groups, slides, x.shape[2:], x.dtype),
        _kernel_gradient(wide, narrow, groups, slides),
        without(reduce(SUM, others, gradient, dtype=widened(x.dtype)), others),
    )


def peaks_of_windows(entries: Tensor, positions: Tensor, window: Sequence[int]) -> list[Tensor]:
    """Each window's maximum, and its position: that of the first, or of the last NaN."""

    def rank_of(i: Scalar, x: Scalar, peak: Scalar) -> Scalar:
        return x.differs(x).choose(~i, x.equals(peak).choose(i, highest(torch.int64)))

    peaks = reduce(MAX, window, entries)
    best = reduce(MIN, window, positions, entries, peaks, term=rank_of)
    return [without(x, window) for x in (peaks, compute(lambda i: i.maximum(~i), best))]


def _max_pool(call: Call, rank: int, x: Tensor, width: Any, stride: Any, *rest: Any) -> Any:
    slides, counts = _slides(rank, width, stride or width, *rest[:2]), call.shape[-rank:]
    window = range(x.rank, x.rank + rank)
    entries = _windows(x, slides, counts, lowest(x.dtype))
    plane, beyond = x.shape[-rank:], highest(torch.int64)
    positions = _windows(reshape(iota(x.ir, product(plane)), plane), slides, counts, beyond)
    return peaks_of_windows(entries, positions, window)


def _max_pool_backward(
    call: Call, rank: int, gradient: Tensor, x: Tensor, width: Any, stride: Any, *rest: Any
) -> Tensor:
    """Each entry looks at the few windows that hold it, so no device needs another's rows."""
    slides, plane = _slides(rank, width, stride or width, *rest[:2]), x.shape[-rank:]
    # With each result repeated by the stride, those windows lie a stride apart.
    reach = [divided(s.span - 1, s.stride) for s in slides]
    back = [
        _Slide(n + 1, 1, n * s.stride - s.padding, s.stride)
        for n, s in zip(reach, slides, strict=True)
    ]

    def around(y: Tensor, fill: Number) -> Tensor:
        repeated = (
            dim + broadcast_dim(s.stride) for dim, s in zip(y.dims[-rank:], slides, strict=True)
        )
        return _windows(Tensor(y.value, (*y.dims[:-rank], *repeated)), back, plane, fill)

    window = range(x.rank, x.rank + rank)
    own = place(reshape(iota(x.ir, product(plane)), plane), range(rank), 2 * rank)
    totals = reduce(
        SUM,
        window,
        around(gradient, 0),
        around(rest[-1], -1),
        own,
        term=lambda share, peak, own: peak.equals(own).choose(share, 0),
        dtype=widened(x.dtype),
    )
    return without(totals, window)


def _divisors(x: Tensor, slides: Sequence[_Slide], counts: Sequence[Size], *options: Any) -> Tensor:
    counts_padding, fixed = options
    if fixed is not None:
        return constant(x.ir, fixed, torch.int64)

    def size_of_window(*positions: Scalar) -> Scalar:
        total = positions[0].like(1)
        for position, slide, size in zip(positions, slides, x.shape[-len(slides) :], strict=True):
            margin = slide.padding if counts_padding else 0
            begin = position * slide.stride - slide.padding
            total *= (begin + slide.width).minimum(size + margin) - begin.maximum(-margin)
        return total

    return compute(size_of_window, *(iota(x.ir, n, d, len(counts)) for d, n in enumerate(counts)))


def _average_pool(call: Call, rank: int, x: Tensor, width: Any, stride: Any, *rest: Any) -> Tensor:
    slides, counts = _slides(rank, width, stride or width, rest[0], [1]), call.shape[-rank:]
    window = range(x.rank, x.rank + rank)
    totals = reduce(SUM, window, _windows(x, slides, counts, 0), dtype=widened(x.dtype))
    return compute(
        operator.truediv, without(totals, window), _divisors(x, slides, counts, *rest[2:])
    )


def _average_pool_backward(
    call: Call, rank: int, gradient: Tensor, x: Tensor, width: Any, stride: Any, *rest: Any
) -> Tensor:
    slides, counts = _slides(rank, width, stride or width, rest[0], [1]), gradient.shape[-rank:]
    gradient = cast(gradient, widened(x.dtype))
    shares = compute(operator.truediv, gradient, _divisors(x, slides, counts, *rest[2:]))
    shares = reshape(shares, [product(x.shape[:-rank]), 1, *counts])
    ones = constant(x.ir, 1, shares.dtype, [1, 1, *(slide.width for slide in slides)])
    spread = _convolve_transposed(shares, ones, 1, slides, x.shape[-rank:], shares.dtype)
    return reshape(spread, x.shape)


translates_pools(
    {
        "max_pool{0}d": lambda *arguments: _max_pool(*arguments)[0],
        "max_pool{0}d_with_indices": _max_pool,
        "max_pool{0}d_with_indices_backward": _max_pool_backward,
        "avg_pool{0}d": _average_pool,
        "avg_pool{0}d_backward": _average_pool_backward,
    }
)
