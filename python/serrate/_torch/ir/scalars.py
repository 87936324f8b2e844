"""The elements in the body of a linalg op, with Python's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..._text import quote
from .builder import Builder
from .elements import is_unsigned, literal, name_of
from .sizes import Number, is_static
from .symbols import type_of


class Block:
    """Where scalar ops go: a linalg op's body, or else the function itself."""

    def __init__(self, ir: Builder, is_body: bool = True) -> None:
        self.ir = ir
        self.lines: list[str] | None = [] if is_body else None

    def emit(self, text: str, dtype: torch.dtype) -> "Scalar":
        if self.lines is None:
            return Scalar(self, self.ir.emit(text), dtype)
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Scalar(self, name, dtype)

    def from_index(self, name: str) -> "Scalar":
        return self.emit(f"arith.index_cast {name} : index to i64", torch.int64)

    def number(self, number: Number, dtype: torch.dtype) -> "Scalar":
        if is_static(number):
            return self.emit(f"arith.constant {literal(number, dtype)}", dtype)
        held = type_of(number)
        name = self.ir.symbols.scalar(number, held)
        if held == "index":
            return self.from_index(name).to(dtype)
        return Scalar(self, name, torch.bool if held == "i1" else torch.float64).to(dtype)


def _binary(on_floats: str, signed: str, unsigned: str = "", on_bools: str = "") -> Any:
    def apply(a: "Scalar", b: Any) -> "Scalar":
        op = (unsigned or signed) if is_unsigned(a.dtype) else signed
        if a.dtype == torch.bool:
            op = on_bools or op
        return a.apply(f"arith.{on_floats if a.is_float else op}", b)

    return apply


def _comparison(on_floats: str, signed: str, unsigned: str) -> Any:
    def apply(a: "Scalar", b: Any) -> "Scalar":
        op = f"cmpi {unsigned if is_unsigned(a.dtype) else signed}"
        op = f"cmpf {on_floats}" if a.is_float else op
        return a.block.emit(f"arith.{op}, {a.name}, {a.like(b).name} : {a.type}", torch.bool)

    return apply


def _reflected(operator: Callable[["Scalar", "Scalar"], "Scalar"]) -> Any:
    return lambda a, b: operator(a.like(b), a)


@dataclass(eq=False)
class Scalar:
    """The second operand of an operator is converted to the type of the first."""

    block: Block
    name: str
    dtype: torch.dtype

    @property
    def type(self) -> str:
        return name_of(self.dtype)

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.is_floating_point)

    def like(self, other: Any) -> "Scalar":
        if isinstance(other, Scalar):
            return other.to(self.dtype)
        return self.block.number(other, self.dtype)

    def apply(self, op: str, *others: Any) -> "Scalar":
        names = ", ".join([self.name, *(self.like(other).name for other in others)])
        return self.block.emit(f"{op} {names} : {self.type}", self.dtype)

    def math(self, function: str, *others: Any) -> "Scalar":
        return self.apply(f"math.{function}", *others)

    def to(self, dtype: torch.dtype) -> "Scalar":
        if name_of(dtype) == self.type:
            return Scalar(self.block, self.name, dtype)
        if dtype == torch.bool:
            return self.differs(0)
        grows = self.dtype == torch.bool or dtype.itemsize > self.dtype.itemsize
        sign = "u" if is_unsigned(self.dtype) else "s"
        if self.is_float and dtype.is_floating_point:
            if dtype.itemsize == self.dtype.itemsize:
                return self.to(torch.float32).to(dtype)
            op = "extf" if grows else "truncf"
        elif self.is_float:
            # Narrow integers wrap, as they do in PyTorch.
            if dtype.itemsize < 4:
                return self.to(torch.int32).to(dtype)
            op = "fptosi"
        elif dtype.is_floating_point:
            op = f"{sign}itofp"
        else:
            op = f"ext{sign}i" if grows else "trunci"
        return self.block.emit(f"arith.{op} {self.name} : {self.type} to {name_of(dtype)}", dtype)

    def with_bits_as(self, dtype: torch.dtype) -> "Scalar":
        if name_of(dtype) == self.type:
            return self.to(dtype)
        return self.block.emit(
            f"arith.bitcast {self.name} : {self.type} to {name_of(dtype)}", dtype
        )

    def choose(self, if_true: Any, if_false: Any) -> "Scalar":
        """One of the two must be a Scalar, and gives the type."""
        model = if_true if isinstance(if_true, Scalar) else if_false
        names = f"{self.name}, {model.like(if_true).name}, {model.like(if_false).name}"
        return self.block.emit(f"arith.select {names} : {model.type}", model.dtype)

    def require(self, message: str) -> None:
        assert self.block.lines is not None
        self.block.lines.append(f"cf.assert {self.name}, {quote(message)}")

    def __neg__(self) -> "Scalar":
        return self.apply("arith.negf") if self.is_float else self.like(0) - self

    def __abs__(self) -> "Scalar":
        if is_unsigned(self.dtype):
            return self
        return self.math("absf" if self.is_float else "absi")

    def __invert__(self) -> "Scalar":
        return self ^ -1

    __add__ = _binary("addf", "addi", on_bools="ori")
    __sub__ = _binary("subf", "subi")
    __mul__ = _binary("mulf", "muli", on_bools="andi")
    # On integers, these two round toward zero.
    __truediv__ = _binary("divf", "divsi", "divui")
    __mod__ = _binary("remf", "remsi", "remui")
    __and__ = _binary("", "andi")
    __or__ = _binary("", "ori")
    __xor__ = _binary("", "xori")
    __lshift__ = _binary("", "shli")
    __rshift__ = _binary("", "shrsi", "shrui")
    maximum = _binary("maximumf", "maxsi", "maxui", "ori")
    minimum = _binary("minimumf", "minsi", "minui", "andi")
    __radd__ = _reflected(__add__)
    __rsub__ = _reflected(__sub__)
    __rmul__ = _reflected(__mul__)
    __rtruediv__ = _reflected(__truediv__)
    __lt__ = _comparison("olt", "slt", "ult")
    __le__ = _comparison("ole", "sle", "ule")
    __gt__ = _comparison("ogt", "sgt", "ugt")
    __ge__ = _comparison("oge", "sge", "uge")
    equals = _comparison("oeq", "eq", "eq")
    differs = _comparison("une", "ne", "ne")
