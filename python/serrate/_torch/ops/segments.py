"""`torch.segment_reduce` and its gradient."""

import functools
import operator

import torch

from ..._errors import Error
from ..ir.elements import widened
from ..ir.lookups import Selector, gather, scatter
from ..ir.loops import MAX, MIN, PRODUCT, SUM, Combiner, cast, compute
from ..ir.scalars import Scalar
from ..ir.slices import narrow, on_every_device, pad, require_all, scan
from ..ir.views import Tensor, constant, place
from .jagged import lengths_of, offsets_of, require_total, segment_reduce, spread
from .registry import Call, translates

_COMBINERS = {"sum": SUM, "mean": SUM, "prod": PRODUCT}
_COMBINERS |= {"max": MAX, "amax": MAX, "min": MIN, "amin": MIN}


class _Segments:
    """Segments of the values along the dimension that is the last of the lengths or offsets.

    Along the first dimension they are the rows of a jagged tensor. Along a later one, each position
    in the dimensions before it has segments of its own, which takes a scatter or a gather.
    """

    def __init__(self, call: Call, values: Tensor, kind: str) -> None:
        if kind not in _COMBINERS:
            raise Error(f"{call.ir.location}: segment_reduce has no reduction {kind!r}")
        self._call, self._shape = call, values.shape
        offsets, lengths = call.options["offsets"], call.options["lengths"]
        self._axis = axis = (offsets or lengths).rank - 1
        if call.options["axis"] % values.rank != axis:
            raise Error(f"{call.ir.location}: the axis must be the last of the lengths or offsets")
        if offsets is None:
            offsets = pad(scan(SUM, lengths, axis), {axis: (1, 0)}) if axis else offsets_of(lengths)
        self._offsets = offsets
        self.lengths = self._among_values(lengths_of(offsets))

    def _among_values(self, x: Tensor) -> Tensor:
        return place(x, range(x.rank), len(self._shape))

    def check_total(self) -> None:
        total, axis = self._shape[self._axis], self._axis
        message = "the lengths do not add up to the number of values"
        if axis == 0:
            require_total(self._offsets, total, message)
        else:
            ends = narrow(self._offsets, axis, self._offsets.shape[axis] - 1, 1)
            require_all(lambda end: end.equals(total), message, ends)

    @functools.cached_property
    def _selectors(self) -> list[Selector]:
        """They take a value to its segment, or out of range if it is in none."""
        ir, axis, total = self._call.ir, self._axis, self._shape[self._axis]
        offsets = on_every_device(self._offsets, axis)
        require_all(lambda length: length >= 0, "the offsets decrease", lengths_of(offsets))
        require_all(lambda at: (at >= 0) & (at <= total), "an offset is out of range", offsets)
        zeros = constant(ir, 0, torch.int64, self._shape[: axis + 1])
        ones = constant(ir, 1, torch.int64, offsets.shape)
        begun = scan(SUM, scatter(SUM, zeros, [*range(axis), offsets], ones), axis)
        segments = self._among_values(compute(lambda count: count - 1, begun))
        return [*range(axis), segments, *range(axis + 1, len(self._shape))]

    def reduce(self, combiner: Combiner, x: Tensor) -> Tensor:
        if self._axis == 0 and combiner is not PRODUCT:
            return segment_reduce(self._call, combiner.on_numbers, x, self._offsets)
        shape = list(x.shape)
        shape[self._axis] = self.lengths.shape[self._axis]
        start = constant(x.ir, combiner.identity(x.dtype), x.dtype, shape)
        return scatter(combiner, start, self._selectors, x)

    def spread(self, per_segment: Tensor) -> Tensor:
        """Gives each value the entry of its segment, or zero if it is in none."""
        if self._axis == 0:
            return spread(self._call, per_segment, self._offsets, self._shape[0])
        return gather(per_segment, self._selectors, self._shape)

    def count(self, holds: Tensor) -> Tensor:
        return self.reduce(SUM, cast(holds, torch.int64))

    def zero_outside(self, x: Tensor) -> Tensor:
        """For the values that lie before the first offset or after the last."""
        if self._call.options["offsets"] is None:
            return x
        inside = self.spread(compute(lambda length: length.like(1), self.lengths))
        return compute(lambda x, inside: inside.equals(1).choose(x, 0), x, inside)


@translates("segment_reduce")
def reduce_segments(call: Call, values: Tensor, kind: str) -> Tensor:
    options, segments = call.options, _Segments(call, values, kind)
    if options["offsets"] is None and not options["unsafe"]:
        require_all(lambda length: length >= 0, "a length is negative", options["lengths"])
        segments.check_total()
    combiner, initial = _COMBINERS[kind], options["initial"]
    reduced = segments.reduce(combiner, cast(values, widened(call.dtype)))
    if initial is not None:
        reduced = compute(lambda x: combiner.combine(x, x.like(initial)), reduced)
    if kind != "mean":
        return reduced
    # The mean of no values is the initial value, and without one it is 0 / 0.
    return compute(lambda x, n: x / n.maximum(int(initial is not None)), reduced, segments.lengths)


def _extremes_gradient(
    segments: _Segments, gradient: Tensor, extremes: Tensor, values: Tensor
) -> Tensor:
    is_extreme = compute(
        lambda x, extreme: x.equals(extreme) | x.differs(x),
        values,
        segments.spread(extremes),
        dtype=torch.bool,
    )
    # Eager shares a positive gradient out among ties, and gives each of them all of a negative one.
    shares = compute(lambda g, n: (g > 0).choose(g / n, g), gradient, segments.count(is_extreme))
    return compute(lambda g, holds: holds.choose(g, 0), segments.spread(shares), is_extreme)


def _product_gradient(
    segments: _Segments, gradient: Tensor, products: Tensor, values: Tensor, initial: float
) -> Tensor:
    """A zero or a NaN can't be divided out of the product, so that of the others is made anew."""
    is_zero = compute(lambda x: x.equals(0), values, dtype=torch.bool)
    is_nan = compute(lambda x: x.differs(x), values, dtype=torch.bool)
    factors = compute(lambda x, zero, nan: (zero | nan).choose(1, x), values, is_zero, is_nan)
    rest = compute(lambda g, x: g * x * initial, gradient, segments.reduce(PRODUCT, factors))

    def of_entry(x: Scalar, whole: Scalar, rest: Scalar, zeros: Scalar, nans: Scalar) -> Scalar:
        others = (nans > x.differs(x)).choose(torch.nan, rest * (zeros <= x.equals(0)))
        return (x.equals(0) | x.differs(x)).choose(others, whole / x)

    whole = compute(operator.mul, gradient, products)
    per_segment = whole, rest, segments.count(is_zero), segments.count(is_nan)
    return segments.zero_outside(compute(of_entry, values, *map(segments.spread, per_segment)))


@translates("_segment_reduce_backward")
def reduce_segments_backward(
    call: Call, gradient: Tensor, reduced: Tensor, values: Tensor, kind: str
) -> Tensor:
    segments, initial = _Segments(call, values, kind), call.options["initial"]
    gradient, reduced, values = (cast(x, widened(x.dtype)) for x in (gradient, reduced, values))
    if kind == "prod":
        initial = 1 if initial is None else initial
        return _product_gradient(segments, gradient, reduced, values, initial)
    if kind == "mean":
        gradient = compute(operator.truediv, gradient, segments.lengths)
    if kind in ("sum", "mean"):
        return segments.spread(gradient)
    return _extremes_gradient(segments, gradient, reduced, values)
