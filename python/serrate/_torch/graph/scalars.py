"""The ops of `arith`, `math` and `affine`, on scalars and on tensors alike."""

import base64
import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .description import Op, Type, Untranslatable
from .emitter import aten
from .fields import Field, pointwise
from .numbers import Symbol, is_natural
from .translator import Translator, translates


def bits_in(dtype: torch.dtype) -> int:
    return 1 if dtype == torch.bool else 8 * int(dtype.itemsize)


def _is_natural(x: Field) -> bool:
    return isinstance(x.data, int | Symbol) and is_natural(x.data)


def in_signed_order(x: Field) -> Field:
    """Flipping the sign bit turns the order of unsigned integers into that of signed ones."""
    return x if x.dtype == torch.bool else x ^ torch.iinfo(x.dtype).min


def _on_unsigned(function: Callable[[Field, Field], Field]) -> Callable[[Field, Field], Field]:
    def apply(a: Field, b: Field) -> Field:
        if _is_natural(a) and _is_natural(b):
            return function(a, b)
        result = function(in_signed_order(a), in_signed_order(b))
        return in_signed_order(result) if result.dtype == a.dtype else result

    return apply


def _extend_signed(x: Field, dtype: torch.dtype) -> Field:
    return -x.to(dtype) if x.dtype == torch.bool else x.to(dtype)


def _extend_unsigned(x: Field, dtype: torch.dtype) -> Field:
    if x.dtype == torch.bool or x.dtype.itemsize >= dtype.itemsize:
        return _truncate(x, dtype)
    return x.to(dtype) & (2 ** bits_in(x.dtype) - 1)


def _truncate(x: Field, dtype: torch.dtype) -> Field:
    return (x & 1).differs(0) if dtype == torch.bool and x.dtype != dtype else x.to(dtype)


def _shift_right_unsigned(x: Field, count: Field) -> Field:
    vacated = (x.like(-1) << (x.like(bits_in(x.dtype) - 1) - count)) << 1
    return (x >> count) & ~vacated


def _safe_divisor(b: Field) -> Field:
    """Elements that the IR never divides are divided here too, and must not end the process."""
    return b.equals(0).choose(1, b) if not b.is_constant or b.data == 0 else b


def _floor_divide(a: Field, b: Field) -> Field:
    b = _safe_divisor(b)
    if b.is_on_host and not b.equals_constant(-1):
        return a // b
    # The lowest number over -1 would trap.
    return b.equals(-1).choose(-a, a // b.equals(-1).choose(1, b))


def _divide(a: Field, b: Field) -> Field:
    quotient = _floor_divide(a, b)
    if _is_natural(a) and _is_natural(b):
        return quotient
    return ((quotient < 0) & (quotient * b).differs(a)).choose(quotient + 1, quotient)


def _remainder(a: Field, b: Field) -> Field:
    if isinstance(b.data, int) and b.data > 0 and not a.is_on_host:
        return pointwise(aten.fmod, a, b)
    return a - _divide(a, b) * b


def _divide_unsigned(a: Field, b: Field) -> Field:
    if a.dtype != torch.int64:
        wide = (_extend_unsigned(x, torch.int64) for x in (a, b))
        return _floor_divide(*wide).to(a.dtype)
    if _is_natural(a) and _is_natural(b):
        return _floor_divide(a, b)
    at_least = _on_unsigned(operator.ge)
    # Half of the dividend is not negative, and twice its quotient is short by at most 1.
    short = (b < 0).choose(0, _floor_divide(_shift_right_unsigned(a, a.like(1)), b) * 2)
    return short + at_least(a - short * b, b).to(torch.int64)


def _ceil_divide_unsigned(a: Field, b: Field) -> Field:
    return a.equals(0).choose(0, _divide_unsigned(a - 1, b) + 1)


def _unsigned_to_float(x: Field, dtype: torch.dtype) -> Field:
    if x.dtype == torch.bool or _is_natural(x):
        return x.to(dtype)
    if x.dtype != torch.int64:
        return _extend_unsigned(x, torch.int64).to(dtype)
    # The lowest bit is kept, so that the half rounds as the whole would.
    half = _shift_right_unsigned(x, x.like(1)) | (x & 1)
    return (x < 0).choose(half.to(dtype) * 2, x.to(dtype))


def _float_to_signed(x: Field, dtype: torch.dtype) -> Field:
    """It saturates, and NaN gives 0, as on the other back ends. JAX relies on that."""
    if dtype == torch.bool:
        return x <= -1
    x, highest = x.to(torch.promote_types(x.dtype, torch.float32)), torch.iinfo(dtype).max
    converted = _is_nan(x).choose(0.0, x).maximum(-highest - 1.0).to(dtype)
    return (x >= highest + 1.0).choose(highest, converted)


def _float_to_unsigned(x: Field, dtype: torch.dtype) -> Field:
    x = x.to(torch.float64)
    if dtype == torch.bool:
        return x >= 1
    # The upper half of the range has the bits of negative numbers.
    count = 2.0 ** bits_in(dtype)
    x = pointwise(aten.trunc.default, x)
    signed = (x >= count / 2).choose(x - count, x.maximum(0.0))
    return (x >= count).choose(-1, _float_to_signed(signed, dtype))


def _count_ones(x: Field) -> Field:
    return functools.reduce(operator.add, ((x >> bit) & 1 for bit in range(bits_in(x.dtype))))


def _count_leading_zeros(x: Field) -> Field:
    for step in range(int(math.log2(bits_in(x.dtype)))):
        x = x | (x >> 2**step)
    return _count_ones(~x)


def _round_away_from_zero(x: Field) -> Field:
    whole = pointwise(aten.trunc.default, x)
    is_up = pointwise(aten.abs.default, x - whole) >= 0.5
    return is_up.choose(whole + pointwise(aten.sign.default, x), whole)


def _cube_root(x: Field) -> Field:
    root = pointwise(
        aten.pow,
        pointwise(aten.abs.default, x.to(torch.float64)),
        Field(x.emit, 1 / 3, torch.float64),
    )
    return pointwise(aten.copysign.Tensor, root.to(x.dtype), x)


def _integer_power(base: Field, exponent: Field) -> Field:
    """Only 1 and -1 have negative powers that are not 0."""
    is_unit = pointwise(aten.abs.default, base).equals(1)
    power = pointwise(aten.pow, base, (exponent < 0).choose(exponent & 1, exponent))
    return ((exponent < 0) & ~is_unit).choose(0, power)


def _is_nan(x: Field) -> Field:
    return x.differs(x)


def _magnitude(x: Field) -> Field:
    return pointwise(aten.abs.default, x)


_SAME_NAMES = "acos acosh asin asinh atan atanh atan2 ceil cos cosh erf erfc exp exp2 expm1 floor"
_SAME_NAMES += " log log10 log1p log2 rsqrt sin sinh sqrt tan tanh trunc"
_ATEN_OPS = {f"math.{name}": getattr(aten, name).default for name in _SAME_NAMES.split()} | {
    "math.absf": aten.abs.default,
    "math.absi": aten.abs.default,
    "math.copysign": aten.copysign.Tensor,
    "math.powf": aten.pow,
    "math.roundeven": aten.round.default,
    "arith.remf": aten.fmod,
    "arith.maxnumf": aten.fmax.default,
    "arith.minnumf": aten.fmin.default,
}
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(pointwise, op) for name, op in _ATEN_OPS.items()},
    **dict.fromkeys(("arith.addf", "arith.addi"), operator.add),
    **dict.fromkeys(("arith.subf", "arith.subi"), operator.sub),
    **dict.fromkeys(("arith.mulf", "arith.muli"), operator.mul),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), Field.maximum),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), Field.minimum),
    "arith.divf": operator.truediv,
    "arith.negf": operator.neg,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": lambda a, b: ~a if b.data is True else a ^ b,
    "arith.maxui": _on_unsigned(Field.maximum),
    "arith.minui": _on_unsigned(Field.minimum),
    "arith.shli": operator.lshift,
    "arith.shrsi": operator.rshift,
    "arith.shrui": _shift_right_unsigned,
    "arith.divsi": _divide,
    "arith.divui": _divide_unsigned,
    "arith.floordivsi": _floor_divide,
    "arith.ceildivsi": lambda a, b: (q := _floor_divide(a, b)) + (q * b).differs(a).to(a.dtype),
    "arith.ceildivui": _ceil_divide_unsigned,
    "arith.remsi": _remainder,
    "arith.remui": lambda a, b: a - _divide_unsigned(a, b) * b,
    "arith.select": Field.choose,
    "math.cbrt": _cube_root,
    "math.clampf": lambda x, low, high: x.minimum(high).maximum(low),
    "math.ctlz": _count_leading_zeros,
    "math.ctpop": _count_ones,
    "math.cttz": lambda x: _count_ones(~x & (x - 1)),
    "math.fma": lambda a, b, c: a * b + c,
    "math.fpowi": lambda x, n: pointwise(aten.pow, x.to(torch.float64), n.to(torch.float64)).to(
        x.dtype
    ),
    "math.ipowi": _integer_power,
    "math.isfinite": lambda x: _magnitude(x) < math.inf,
    "math.isinf": lambda x: _magnitude(x).equals(math.inf),
    "math.isnan": _is_nan,
    "math.isnormal": lambda x: (
        (_magnitude(x) < math.inf) & (_magnitude(x) >= torch.finfo(x.dtype).tiny)
    ),
    "math.round": _round_away_from_zero,
    "math.sincos": lambda x: [pointwise(aten.sin.default, x), pointwise(aten.cos.default, x)],
}
_TAKE_BOOLS = ("arith.andi", "arith.ori", "arith.xori", "arith.select")
_CASTS: dict[str, Callable[[Field, torch.dtype], Field]] = {
    **dict.fromkeys(("arith.extf", "arith.truncf"), Field.to),
    **dict.fromkeys(("arith.extui", "arith.index_castui"), _extend_unsigned),
    **dict.fromkeys(("arith.bitcast", "tensor.bitcast"), Field.with_bits_as),
    "builtin.unrealized_conversion_cast": Field.with_bits_as,
    "arith.extsi": _extend_signed,
    "arith.sitofp": lambda x, dtype: (
        _extend_signed(x, torch.int8) if x.dtype == torch.bool else x
    ).to(dtype),
    "arith.trunci": _truncate,
    "arith.index_cast": lambda x, dtype: _truncate(_extend_signed(x, torch.int64), dtype),
    "arith.uitofp": _unsigned_to_float,
    "arith.fptosi": _float_to_signed,
    "arith.fptoui": _float_to_unsigned,
}
_COMPARISONS: dict[str, Callable[[Field, Field], Field]] = {
    "eq": Field.equals,
    "ne": Field.differs,
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}
_OPPOSITES = {"eq": "ne", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def apply_elementwise(name: str, *operands: Field) -> Any:
    if operands[0].dtype != torch.bool or name in _TAKE_BOOLS:
        return ELEMENTWISE[name](*operands)
    # PyTorch's arithmetic on bools does not wrap.
    extend = _extend_unsigned if name.endswith("ui") else _extend_signed
    return _truncate(ELEMENTWISE[name](*(extend(x, torch.int8) for x in operands)), torch.bool)


@translates(" ".join(ELEMENTWISE))
def _elementwise(t: Translator, op: Op) -> Any:
    operands = t.read(op.operands)
    if "serrate.bounded" in op.attributes and operands[0].dtype == torch.int64:
        # It is a size, so the host needs it in any case.
        operands = [x if x.dims else t.number(t.size(x)).over(x.shape) for x in operands]
    return apply_elementwise(op.name, *operands)


@translates("arith.addui_extended")
def _add_with_carry(t: Translator, op: Op) -> list[Field]:
    a, b = t.read(op.operands)
    total = apply_elementwise("arith.addi", a, b)
    return [total, _on_unsigned(operator.lt)(total, a)]


@translates("arith.mului_extended arith.mulsi_extended")
def _multiply_in_full(t: Translator, op: Op) -> list[Field]:
    """The low and the high half of the product, from products of halves that can't overflow."""
    a, b = t.read(op.operands)
    if a.dtype == torch.bool:
        return [a & b, a & False]
    bits = bits_in(a.dtype) // 2

    def halves(x: Field) -> tuple[Field, Field]:
        return x & (2**bits - 1), _shift_right_unsigned(x, x.like(bits))

    (a_low, a_high), (b_low, b_high) = halves(a), halves(b)
    middle, carry = halves(a_high * b_low + halves(a_low * b_low)[1])
    high = a_high * b_high + carry + halves(a_low * b_high + middle)[1]
    if op.name == "arith.mulsi_extended":
        high = high - (a < 0).choose(b, 0) - (b < 0).choose(a, 0)
    return [a * b, high]


@translates(" ".join(_CASTS))
def _cast(t: Translator, op: Op) -> Field:
    if op.attributes.get("roundingmode"):
        raise Untranslatable("PyTorch rounds only to the nearest number")
    return _CASTS[op.name](t[op.operands[0]], t.result_type(op).dtype)


@translates("arith.cmpi")
def _compare_integers(t: Translator, op: Op) -> Field:
    predicate, operands = op["predicate"], t.read(op.operands)
    compare = _COMPARISONS[predicate[-2:]]
    if predicate[0] == "s" and operands[0].dtype == torch.bool:
        operands = [_extend_signed(x, torch.int8) for x in operands]
    return (_on_unsigned(compare) if predicate[0] == "u" else compare)(*operands)


@translates("arith.cmpf")
def _compare_floats(t: Translator, op: Op) -> Field:
    predicate, (a, b) = op["predicate"], t.read(op.operands)
    if predicate in ("true", "false"):
        return Field(t.emit, predicate == "true", torch.bool, a.shape)
    if predicate in ("ord", "uno"):
        has_nan = _is_nan(a) | _is_nan(b)
        return has_nan if predicate == "uno" else ~has_nan
    if predicate in ("one", "ueq"):
        are_apart = (a < b) | (a > b)
        return are_apart if predicate == "one" else ~are_apart
    if predicate[0] == "o" or predicate == "une":
        return _COMPARISONS[predicate[1:]](a, b)
    return ~_COMPARISONS[_OPPOSITES[predicate[1:]]](a, b)


def read_elements(encoded: Any, type: Type) -> torch.Tensor:
    """The elements of a constant tensor. If all are equal, this has no dimensions."""
    if not isinstance(encoded, str):
        raise Untranslatable("its elements are not stored densely")
    if not (data := bytearray(base64.b64decode(encoded))):
        return torch.zeros((), dtype=type.dtype, device="cpu")
    flat = torch.frombuffer(data, dtype=type.dtype)
    return flat.reshape(() if len(flat) == 1 else type.shape)


def hold_elements(t: Translator, elements: torch.Tensor, shape: Sequence[int]) -> Field:
    if not elements.dim():
        return Field(t.emit, elements.item(), elements.dtype, tuple(shape))
    return Field.of(t.emit, t.emit.attribute(elements), elements.dtype, shape)


@translates("arith.constant ub.poison")
def _constant(t: Translator, op: Op) -> Field:
    type, value = t.result_type(op), op["value"] if op.name == "arith.constant" else 0
    if isinstance(value, dict):
        (value,) = struct.unpack("d", struct.pack("q", value["bits"]))
    shape: Any = type.shape or ()
    if isinstance(value, int | float):
        return Field(t.emit, value, type.dtype, tuple(shape))
    return hold_elements(t, read_elements(value, type), shape)


_AFFINE: dict[str, Callable[[Field, Field], Field]] = {
    "add": operator.add,
    "mul": operator.mul,
    "mod": lambda a, b: a % _safe_divisor(b),
    "floordiv": _floor_divide,
    "ceildiv": lambda a, b: _floor_divide(a + b - 1, b),
}


def evaluate(
    t: Translator, expression: Any, dims: Sequence[Field], symbols: Sequence[Field] = ()
) -> Field:
    """An affine expression."""
    kind, *parts = expression
    if kind in _AFFINE:
        return _AFFINE[kind](*(evaluate(t, part, dims, symbols) for part in parts))
    return (
        t.number(parts[0]) if kind == "constant" else (dims if kind == "dim" else symbols)[parts[0]]
    )


@translates("affine.apply affine.min affine.max")
def _affine(t: Translator, op: Op) -> Field:
    operands, count = t.read(op.operands), op["map"]["dims"]
    results = (evaluate(t, x, operands[:count], operands[count:]) for x in op["map"]["results"])
    return functools.reduce(Field.minimum if op.name == "affine.min" else Field.maximum, results)


@translates("cf.assert")
def _check(t: Translator, op: Op) -> None:
    t.require(op, t[op.operands[0]])
