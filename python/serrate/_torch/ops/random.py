"""Random numbers that are a hash of a key and a position, and so the same on every mesh."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..ir.elements import Unsupported, widened
from ..ir.loops import compute, iota
from ..ir.scalars import Scalar
from ..ir.sizes import Size
from ..ir.slices import require_all
from ..ir.views import Tensor, broadcast, constant
from .registry import Call, translates

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def mix(bits: Scalar) -> Scalar:
    """The finalizer of Steele, Lea and Flood's SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits.apply("arith.shrui", shift)) * factor
    return bits ^ bits.apply("arith.shrui", 31)


def _draw(
    call: Call, body: Callable[..., Scalar], shape: Sequence[Size], dtype: Any, *others: Tensor
) -> Tensor:
    """`body` of 64 random bits for each position, and of the elements of `others`."""
    if call.options.get("generator") is not None:
        raise Unsupported("with a generator of its own")

    def element(key: Scalar, *rest: Scalar) -> Scalar:
        counter = key.like(0)
        for size, position in zip(shape, rest, strict=False):
            counter = counter * size + position
        return body(mix(key + counter * _GOLDEN_GAMMA), *rest[len(shape) :])

    positions = [iota(call.ir, size, dim, len(shape)) for dim, size in enumerate(shape)]
    return compute(element, broadcast(call.new_key(), shape), *positions, *others, dtype=dtype)


def _fraction(bits: Scalar, dtype: torch.dtype) -> Scalar:
    """Uniform in [0, 1), with no more digits than `dtype` holds."""
    if not dtype.is_floating_point:
        raise Unsupported(f"on {dtype}")
    digits = 1 - int(math.log2(torch.finfo(dtype).eps))
    return bits.apply("arith.shrui", 64 - digits).to(widened(dtype)) * 0.5**digits


@translates("rand rand_like")
def rand(call: Call, *_: Any) -> Tensor:
    return uniform(call, None, 0, 1)


@translates("uniform")
def uniform(call: Call, _: Any, low: float, high: float) -> Tensor:
    def scaled(bits: Scalar) -> Scalar:
        return _fraction(bits, call.dtype) * (high - low) + low

    return _draw(call, scaled, call.shape, call.dtype)


@translates("randn randn_like")
def randn(call: Call, *_: Any) -> Tensor:
    return normal(call, None, 0, 1)


@translates("normal.default normal_functional")
def normal(call: Call, _: Any, mean: float, deviation: float) -> Tensor:
    def box_muller(bits: Scalar) -> Scalar:
        radius = ((1 - _fraction(bits, torch.float64)).math("log") * -2).math("sqrt")
        angle = _fraction(mix(bits), torch.float64) * math.tau
        return radius * angle.math("cos") * deviation + mean

    return _draw(call, box_muller, call.shape, call.dtype)


@translates("bernoulli")
def bernoulli(call: Call, x: Tensor, chance: Any = None) -> Tensor:
    chances = x if chance is None else call.tensor(chance, torch.float32)
    if not isinstance(chance, float) or not 0 <= chance <= 1:
        message = "a probability is not between 0 and 1"
        chances = require_all(lambda p: (p >= 0) & (p <= 1), message, chances)
    return _draw(
        call, lambda b, p: _fraction(b, torch.float32) < p, call.shape, call.dtype, chances
    )


def drop(call: Call, x: Tensor, chance: float) -> tuple[Tensor, Tensor]:
    kept = _draw(call, lambda bits: _fraction(bits, torch.float32) >= chance, x.shape, torch.bool)
    scale = 0 if chance == 1 else 1 / (1 - chance)
    return compute(lambda x, kept: x.to(widened(x.dtype)) * kept * scale, x, kept), kept


@translates("dropout")
def dropout(call: Call, x: Tensor, chance: float, is_training: bool) -> Tensor:
    return drop(call, x, chance)[0] if is_training and chance else x


@translates("native_dropout")
def native_dropout(call: Call, x: Tensor, chance: float, is_training: bool | None) -> Any:
    if is_training is False or not chance:
        return x, constant(call.ir, True, torch.bool, x.shape)
    return drop(call, x, chance)
