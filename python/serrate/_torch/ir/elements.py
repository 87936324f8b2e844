"""PyTorch's element types in MLIR, where integers have no sign."""

import functools
import math

import torch

from .sizes import Number


class Unsupported(Exception):
    """An op can't be imported. The message, which may be empty, says what about it."""


_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.bool: "i1",
}
_BITS_AS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_supported(dtype: torch.dtype) -> bool:
    return dtype in _NAMES


def name_of(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise Unsupported(f"on {dtype}")
    return _NAMES[dtype]


def is_unsigned(dtype: torch.dtype) -> bool:
    return dtype in (torch.uint8, torch.bool)


def is_half(dtype: object) -> bool:
    return dtype in (torch.float16, torch.bfloat16)


def widened(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch computes on elements of `dtype`."""
    return torch.float32 if is_half(dtype) else dtype


def bits_of(dtype: torch.dtype) -> torch.dtype:
    """The integer type that holds the bits of `dtype`."""
    return _BITS_AS[dtype.itemsize] if dtype.is_floating_point else dtype


def lowest(dtype: torch.dtype) -> Number:
    if dtype.is_floating_point:
        return -torch.inf
    return 0 if dtype == torch.bool else torch.iinfo(dtype).min


def highest(dtype: torch.dtype) -> Number:
    if dtype.is_floating_point:
        return torch.inf
    return 1 if dtype == torch.bool else torch.iinfo(dtype).max


@functools.lru_cache(maxsize=1024)
def _float_bits(spelling: str, dtype: torch.dtype) -> str:
    number = torch.tensor(float.fromhex(spelling), dtype=torch.float64, device="cpu").to(dtype)
    bits = int(number.view(bits_of(dtype))) % 256**dtype.itemsize
    return f"0x{bits:0{2 * dtype.itemsize}X}"


def literal(number: Number, dtype: torch.dtype) -> str:
    """What follows `arith.constant`. Floats are written as bits, which is exact."""
    if isinstance(number, complex):
        raise Unsupported("on complex numbers")
    if dtype == torch.bool:
        return "true" if number else "false"
    if dtype.is_floating_point:
        return f"{_float_bits(float(number).hex(), dtype)} : {name_of(dtype)}"
    if not math.isfinite(number):
        raise Unsupported(f"with {number} as a {dtype}")
    half = 256**dtype.itemsize // 2
    return f"{(int(number) + half) % (2 * half) - half} : {name_of(dtype)}"
