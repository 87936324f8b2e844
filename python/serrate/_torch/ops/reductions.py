"""Reductions, scans, and the normalizations that are built from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..ir.elements import widened
from ..ir.loops import MAX, MIN, PRODUCT, SUM, Combiner, cast, compute, iota, reduce, sum_products
from ..ir.scalars import Scalar
from ..ir.sizes import Size, product
from ..ir.slices import require_all, scan
from ..ir.views import Tensor, as_column, constant, without
from .registry import Call, translates


def _dims(x: Tensor, dims: int | Sequence[int] | None) -> Sequence[int]:
    listed = [dims] if isinstance(dims, int) else dims
    return listed if x.rank and listed else range(x.rank)


def _reduced(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    """Drops the dimensions that were reduced, unless the op keeps them."""
    return x if x.rank == len(call.shape) else without(x, dims)


def _positions(x: Tensor, dim: int) -> Tensor:
    return iota(x.ir, x.shape[dim], dim, x.rank) if x.rank else constant(x.ir, 0, torch.int64)


def _count(x: Tensor, dims: Sequence[int]) -> Size:
    return product(x.shape[dim] for dim in dims)


def _mean(x: Tensor, dims: Sequence[int], dtype: torch.dtype) -> Tensor:
    return compute(lambda total: total / _count(x, dims), reduce(SUM, dims, x, dtype=dtype))


def _register(names: str, combiner: Combiner) -> None:
    def translate(call: Call, x: Tensor, dims: Any = None, *_: Any) -> Tensor:
        x, dims = cast(x, call.dtype), _dims(x, dims)
        return _reduced(call, reduce(combiner, dims, x, dtype=widened(call.dtype)), dims)

    translates(names)(translate)


_register("sum prims::sum", SUM)
_register("prod prims::prod", PRODUCT)
_register("amax max.default prims::amax", MAX)
_register("amin min.default prims::amin", MIN)


def _register_truth(name: str, combiner: Combiner) -> None:
    @translates(name)
    def translate(call: Call, x: Tensor, dims: Any = None, *_: Any) -> Tensor:
        dims = [] if dims == [] else _dims(x, dims)
        return cast(_reduced(call, reduce(combiner, dims, x, dtype=torch.bool), dims), call.dtype)


_register_truth("any", MAX)
_register_truth("all", MIN)


@translates("mean")
def mean(call: Call, x: Tensor, dims: Any = None, *_: Any) -> Tensor:
    dims = _dims(x, dims)
    return _reduced(call, _mean(x, dims, widened(call.dtype)), dims)


def norm(x: Tensor, dims: Sequence[int], order: float) -> Tensor:
    sizes = compute(abs, cast(x, widened(x.dtype)))
    if abs(order) == torch.inf:
        return reduce(MAX if order > 0 else MIN, dims, sizes)
    if order in (0, 1):
        return reduce(SUM, dims, sizes, term=lambda size: size if order else size.differs(0))
    if order == 2:
        return compute(lambda total: total.math("sqrt"), sum_products(dims, x, x, sizes.dtype))
    powers = reduce(SUM, dims, sizes, term=lambda size: size.math("powf", order))
    return compute(lambda total: total.math("powf", 1 / order), powers)


def _moments(x: Tensor, dims: Sequence[int], correction: Any = 0) -> tuple[Tensor, Tensor]:
    """The variance and the mean."""
    dtype = widened(x.dtype)
    centre = _mean(x, dims, dtype)

    def square(x: Scalar, centre: Scalar) -> Scalar:
        deviation = x.to(dtype) - centre
        return deviation * deviation

    squares = reduce(SUM, dims, x, centre, term=square, dtype=dtype)
    count = _count(x, dims)
    return compute(lambda s: s / (s.like(count) - correction).maximum(0), squares), centre


@translates("var_mean.correction", first_result="var.correction prims::var")
def variance(call: Call, x: Tensor, dims: Any, correction: Any = None) -> Any:
    dims, correction = _dims(x, dims), call.options.get("correction", correction)
    moments = _moments(x, dims, 1 if correction is None else correction)
    return [_reduced(call, moment, dims) for moment in moments]


def _find_extreme(combiner: Combiner, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The extreme along a dimension, and its first position. A NaN is the most extreme."""
    dims = _dims(x, dim)
    extreme = reduce(combiner, dims, x)
    size = _count(x, dims)

    def position_if_extreme(i: Scalar, x: Scalar, extreme: Scalar) -> Scalar:
        return (x.equals(extreme) | x.differs(x)).choose(i, size)

    return extreme, reduce(MIN, dims, _positions(x, dim), x, extreme, term=position_if_extreme)


def _register_extremes(name: str, combiner: Combiner) -> None:
    @translates(f"{name}.dim")
    def extreme(call: Call, x: Tensor, dim: int, *_: Any) -> list[Tensor]:
        return [_reduced(call, found, [dim]) for found in _find_extreme(combiner, x, dim)]

    @translates(f"arg{name}")
    def position(call: Call, x: Tensor, dim: int | None, *_: Any) -> Tensor:
        if dim is not None:
            return extreme(call, x, dim)[1]
        # The first dimension takes all the entries, and the others have size 1.
        x = Tensor(x.value, (sum(x.dims, ()), *[()] * (x.rank - 1)))
        return _reduced(call, _find_extreme(combiner, x, 0)[1], range(x.rank))


_register_extremes("max", MAX)
_register_extremes("min", MIN)


@translates("cumsum")
def running_sum(call: Call, x: Tensor, dim: int) -> Tensor:
    return scan(SUM, cast(x, call.dtype), dim % max(1, x.rank))


@translates("cumprod")
def running_product(call: Call, x: Tensor, dim: int) -> Tensor:
    return scan(PRODUCT, cast(x, call.dtype), dim % max(1, x.rank))


def _register_running_extreme(name: str, combiner: Combiner) -> None:
    def position_if_extreme(i: Scalar, x: Scalar, extreme: Scalar) -> Scalar:
        return (x.equals(extreme) | x.differs(x)).choose(i, 0)

    @translates(name)
    def translate(call: Call, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        dim %= max(1, x.rank)
        extremes = scan(combiner, x, dim)
        positions = compute(position_if_extreme, _positions(x, dim), x, extremes)
        return extremes, scan(MAX, positions, dim)


_register_running_extreme("cummax", MAX)
_register_running_extreme("cummin", MIN)


class Softmax(NamedTuple):
    """The weights are `exp(x - peak) / total`."""

    weights: Tensor
    peak: Tensor
    total: Tensor


def softmax(x: Tensor, dim: int, zeroes_masked_rows: bool = False) -> Softmax:
    x, dims = cast(x, widened(x.dtype)), _dims(x, dim)
    peak = reduce(MAX, dims, x)
    if zeroes_masked_rows:
        peak = compute(lambda peak: peak.equals(-torch.inf).choose(0, peak), peak)
    weights = compute(lambda x, peak: (x - peak).math("exp"), x, peak)
    total = reduce(SUM, dims, weights)
    if zeroes_masked_rows:
        total = compute(lambda total: total.equals(0).choose(1, total), total)
    return Softmax(compute(lambda weight, total: weight / total, weights, total), peak, total)


@translates("softmax _softmax")
def softmax_op(call: Call, x: Tensor, dim: int, *_: Any) -> Tensor:
    return softmax(cast(x, call.dtype), dim).weights


@translates("_safe_softmax")
def safe_softmax(call: Call, x: Tensor, dim: int, *_: Any) -> Tensor:
    return softmax(cast(x, call.dtype), dim, zeroes_masked_rows=True).weights


@translates("log_softmax _log_softmax")
def log_softmax(call: Call, x: Tensor, dim: int, *_: Any) -> Tensor:
    x, dims = cast(cast(x, call.dtype), widened(call.dtype)), _dims(x, dim)
    shifted = compute(lambda x, peak: x - peak, x, reduce(MAX, dims, x))
    total = reduce(SUM, dims, shifted, term=lambda x: x.math("exp"))
    return compute(lambda x, log: x - log, shifted, compute(lambda t: t.math("log"), total))


@translates("native_layer_norm", first_result="layer_norm")
def layer_norm(
    call: Call, x: Tensor, sizes: Sequence[Size], weight: Any, bias: Any, epsilon: float, *_: Any
) -> Any:
    spread, centre = _moments(x, range(x.rank - len(sizes), x.rank))
    scale = compute(lambda spread: (spread + epsilon).math("rsqrt"), spread)
    result = compute(lambda c, x, scale: (x.to(c.dtype) - c) * scale, centre, x, scale)
    if weight is not None:
        result = compute(lambda x, weight: x * weight, result, weight)
    if bias is not None:
        result = compute(lambda x, bias: x + bias, result, bias)
    return result, centre, scale


@translates("nll_loss_backward")
def nll_loss_backward(
    call: Call,
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: Size,
    total_weight: Tensor,
) -> Tensor:
    """By comparison, where PyTorch's decomposition would scatter."""
    gradient, classes = cast(gradient, widened(call.dtype)), x.shape[-1]
    is_mean = reduction == 1
    if is_mean:
        gradient = compute(lambda g, total: g / total, gradient, total_weight)
    target = require_all(
        lambda label: label.equals(ignored) | ((label >= 0) & (label < classes)),
        "a label is out of range",
        cast(target, torch.int64),
    )
    # A single sample's label may be a vector of one entry.
    target, gradient = (t if t.rank == x.rank else as_column(t) for t in (target, gradient))
    return compute(
        lambda g, target, i, w: (i.equals(target) & i.differs(ignored)).choose(-g * w, 0),
        gradient,
        target,
        iota(call.ir, classes),
        call.tensor(1 if weight is None else weight),
    )
