"""Ops on each element, with PyTorch's promotion of types."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from ..ir.elements import widened
from ..ir.loops import cast, compute
from ..ir.scalars import Scalar
from ..ir.sizes import is_static, product
from ..ir.slices import require_all
from ..ir.views import Tensor, broadcast
from .registry import Call, translates

Body = Callable[..., Scalar]


def arithmetic(call: Call, body: Body, *operands: Any) -> Tensor:
    """Computes in the result's type, or in f32 for narrower floats."""
    examples = [x for x in call.examples[:2] if isinstance(x, torch.Tensor)]
    dtype = widened(call.dtype)
    # An op in place computes in the promoted type, and only then converts.
    if examples and examples[0].dtype == call.dtype and examples[-1].dim() > 0:
        dtype = torch.promote_types(dtype, examples[-1].dtype)
    return compute(
        lambda *elements: body(*(x.to(dtype) for x in elements)),
        *(call.tensor(x, dtype) for x in operands),
        dtype=call.dtype,
    )


def _register(names: str, body: Body) -> None:
    every = " ".join(f"{name} prims::{name}" for name in names.split())
    translates(every)(lambda call, *operands: arithmetic(call, body, *operands))


def _sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + (-x).math("exp"))


def _gelu(x: Scalar, approximate: str) -> Scalar:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).math("tanh"))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).math("erf"))


def _signs_differ(rest: Scalar, divisor: Scalar) -> Scalar:
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = a % b
    return _signs_differ(rest, b).choose(rest + b, rest)


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    rest = a % b
    if not a.is_float:
        return a / b - _signs_differ(rest, b)
    # As in Python, this agrees with the remainder even where a / b rounds up to a whole number.
    whole = ((a - rest) / b - _signs_differ(rest, b)).math("roundeven")
    return b.equals(0).choose(a / b, whole)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if base.is_float:
        return base.math("powf", exponent)
    return base.equals(0).choose(exponent.equals(0).to(base.dtype), _integer_power(base, exponent))


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    return base.equals(0).choose(1, base).math("ipowi", exponent)


def _rounding(function: str) -> Body:
    return lambda x: x.math(function) if x.is_float else x


def _calling(function: str) -> Body:
    return lambda x, *others: x.math(function, *others)


for _name in [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "copysign"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
]:
    _register(_name, _calling(_name))

for _name, _body in {
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "round.default": _rounding("roundeven"),
    "neg": operator.neg,
    "abs": abs,
    "sign sgn": lambda x: (x > 0).to(x.dtype) - (x < 0),
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "sigmoid": _sigmoid,
    "silu": lambda x: x / (1 + (-x).math("exp")),
    "relu": lambda x: x.maximum(0),
    "mul": operator.mul,
    "maximum max.other clamp_min": Scalar.maximum,
    "minimum min.other clamp_max": Scalar.minimum,
    "fmax": lambda a, b: a.apply("arith.maxnumf", b) if a.is_float else a.maximum(b),
    "fmin": lambda a, b: a.apply("arith.minnumf", b) if a.is_float else a.minimum(b),
    "bitwise_not": operator.invert,
    "bitwise_and __and__": operator.and_,
    "bitwise_or __or__": operator.or_,
    "bitwise_xor __xor__": operator.xor,
    "bitwise_left_shift __lshift__ shift_left": operator.lshift,
    "bitwise_right_shift __rshift__ shift_right_arithmetic": operator.rshift,
}.items():
    _register(_name, _body)


def _scaled(call: Call, body: Body, a: Any, b: Any, alpha: Any) -> Tensor:
    alpha = call.options.get("alpha", alpha)
    if alpha != 1:
        return arithmetic(call, lambda a, b, alpha: body(a, b * alpha), a, b, alpha)
    # Masks add an offset of 0 to their positions, which must still be known as an iota.
    if isinstance(b, int) and b == 0 and isinstance(a, Tensor) and a.value.is_iota:
        return cast(a, call.dtype)
    return arithmetic(call, body, a, b)


@translates("add prims::add")
def add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return _scaled(call, operator.add, a, b, alpha)


@translates("sub prims::sub")
def subtract(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return _scaled(call, operator.sub, a, b, alpha)


@translates("rsub")
def subtract_from(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return _scaled(call, operator.sub, b, a, alpha)


def _division(body: Body, call: Call, a: Any, b: Any) -> Tensor:
    """An integer divisor of zero fails the run, whether or not its quotient is read."""
    number = b.value.number if isinstance(b, Tensor) else b
    is_safe = number is not None and (number != 0 if is_static(number) else number.is_positive)
    if not call.dtype.is_floating_point and not is_safe:
        b = require_all(
            lambda b, count: b.differs(0) | count.equals(0),
            "integer division by zero",
            call.tensor(b, torch.int64),
            call.tensor(product(call.shape), torch.int64),
        )
    return arithmetic(call, body, a, b)


for _names, _body in {
    "fmod prims::fmod": operator.mod,
    "remainder prims::remainder": _remainder,
    "floor_divide": _floor_divide,
}.items():
    translates(_names)(functools.partial(_division, _body))


@translates("div true_divide prims::div")
def divide(call: Call, a: Any, b: Any) -> Tensor:
    bodies: dict[str | None, Body] = {
        None: operator.truediv,
        "trunc": lambda a, b: _rounding("trunc")(a / b),
        "floor": _floor_divide,
    }
    return _division(bodies[call.options.get("rounding_mode")], call, a, b)


@translates("pow prims::pow")
def power(call: Call, base: Any, exponent: Any) -> Tensor:
    number = exponent.value.number if isinstance(exponent, Tensor) else exponent
    if number is not None and is_static(number) and not getattr(exponent, "rank", 0):
        if number in (1, 2, 3, 4):
            return arithmetic(
                call, lambda x: functools.reduce(operator.mul, [x] * int(number)), base
            )
        if call.dtype.is_floating_point and number in (0.5, -0.5):
            return arithmetic(call, _calling("sqrt" if number > 0 else "rsqrt"), base)
        if call.dtype.is_floating_point and number in (-1, -2):
            return arithmetic(call, lambda x: 1 / (x if number == -1 else x * x), base)
    return arithmetic(call, _power, base, exponent)


@translates("gelu")
def gelu(call: Call, x: Tensor) -> Tensor:
    return arithmetic(call, lambda x: _gelu(x, call.options["approximate"]), x)


@translates("clamp clip")
def clamp(call: Call, x: Tensor, low: Any, high: Any) -> Tensor:
    if low is None or high is None:
        body = Scalar.minimum if low is None else Scalar.maximum
        return arithmetic(call, body, x, high if low is None else low)
    return arithmetic(call, lambda x, low, high: x.maximum(low).minimum(high), x, low, high)


def common_type(examples: Sequence[Any]) -> Any:
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
    return elementwise_dtypes(*examples, type_promotion_kind=kind)[1]


def _register_test(names: str, body: Body, compared_as: torch.dtype | None = None) -> None:
    def translate(call: Call, *operands: Any) -> Tensor:
        dtype = compared_as or common_type(call.examples)
        return compute(
            lambda *elements: body(*(x.to(dtype).to(widened(dtype)) for x in elements)),
            *(call.tensor(x, dtype) for x in operands),
            dtype=torch.bool,
        )

    translates(" ".join(f"{name} prims::{name}" for name in names.split()))(translate)


for _name, _body in {
    "eq": Scalar.equals,
    "ne": Scalar.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "isnan": lambda x: x.differs(x),
    "isinf": lambda x: abs(x).equals(math.inf) if x.is_float else x.differs(x),
    "isfinite": lambda x: abs(x) < math.inf if x.is_float else x.equals(x),
    "signbit": lambda x: (x.like(1).math("copysign", x) if x.is_float else x) < 0,
}.items():
    _register_test(_name, _body)

for _name in ("and", "or", "xor"):
    _register_test(f"logical_{_name}", getattr(operator, f"__{_name}__"), torch.bool)
_register_test("logical_not", operator.invert, torch.bool)


@translates("where.self where.ScalarSelf where.ScalarOther where.Scalar prims::where")
def where(call: Call, condition: Tensor, if_true: Any, if_false: Any) -> Tensor:
    return compute(
        lambda holds, a, b: holds.to(torch.bool).choose(a.to(call.dtype), b),
        condition,
        call.tensor(if_true),
        call.tensor(if_false),
        dtype=call.dtype,
    )


@translates("masked_fill")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return where(call, mask, value, x)


@translates(
    "to _to_copy type_as clone contiguous alias detach lift_fresh lift_fresh_copy alias_copy "
    "detach_copy positive resolve_conj resolve_neg requires_grad prims::convert_element_type "
    "prims::clone prims::view_of prims::device_put"
)
def convert(call: Call, x: Tensor, *_: Any) -> Tensor:
    # `vmap` converts a Python number that meets a tensor of another type.
    return cast(call.tensor(x), call.dtype)


@translates("copy fill prims::copy_to prims::fill")
def copy(call: Call, _: Tensor, source: Any, *__: Any) -> Tensor:
    source = call.tensor(source)
    # Leading dimensions of size 1 may be dropped.
    extra = max(0, source.rank - len(call.shape))
    return broadcast(cast(Tensor(source.value, source.dims[extra:]), call.dtype), call.shape)
