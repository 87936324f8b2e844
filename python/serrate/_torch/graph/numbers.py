"""Whole numbers on the host, such as sizes: Python's own, or ones that a graph computes."""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch.fx import Node

if TYPE_CHECKING:
    from .emitter import Emitter


@dataclass(frozen=True)
class Symbol:
    """An int or a bool of Python's. Equal symbols are the same node."""

    node: Node
    emit: "Emitter" = field(compare=False)
    # Whether it is known not to be negative.
    is_natural: bool = field(default=False, compare=False)

    def __add__(self, other: "Size") -> "Size":
        return self if other == 0 else apply(operator.add, self, other)

    def __mul__(self, other: "Size") -> "Size":
        return self if other == 1 else 0 if other == 0 else apply(operator.mul, self, other)

    def __sub__(self, other: "Size") -> "Size":
        return self if other == 0 else 0 if other == self else apply(operator.sub, self, other)

    def __rsub__(self, other: int) -> "Size":
        return apply(operator.sub, other, self)

    def __floordiv__(self, other: "Size") -> "Size":
        return self if other == 1 else apply(operator.floordiv, self, other)

    def __rfloordiv__(self, other: int) -> "Size":
        return apply(operator.floordiv, other, self)

    def __mod__(self, other: "Size") -> "Size":
        return apply(operator.mod, self, other)

    def __rmod__(self, other: int) -> "Size":
        return apply(operator.mod, other, self)

    __radd__, __rmul__ = __add__, __mul__


Size: TypeAlias = int | Symbol
_KEEP_SIGNS = (operator.add, operator.mul, operator.floordiv, operator.mod, torch.sym_min)


def is_natural(size: Size) -> bool:
    return size.is_natural if isinstance(size, Symbol) else size >= 0


def apply(function: Any, *operands: Size) -> Size:
    symbol = next((x for x in operands if isinstance(x, Symbol)), None)
    if symbol is None:
        return function(*operands)
    signs = list(map(is_natural, operands))
    natural = any(signs) if function is torch.sym_max else function in _KEEP_SIGNS and all(signs)
    return Symbol(symbol.emit(function, *operands), symbol.emit, natural)


def lesser(a: Size, b: Size) -> Size:
    if a == b or (a == 0 and is_natural(b)):
        return a
    return b if b == 0 and is_natural(a) else apply(torch.sym_min, a, b)


def greater(a: Size, b: Size) -> Size:
    if a == b or (b == 0 and is_natural(a)):
        return a
    return b if a == 0 and is_natural(b) else apply(torch.sym_max, a, b)


def clamp(size: Size, limit: Size) -> Size:
    return lesser(greater(size, 0), limit)


def choose(condition: Size, if_true: Size, if_false: Size) -> Size:
    if not isinstance(condition, Symbol) or if_true == if_false:
        return if_true if condition else if_false
    return apply(torch.sym_ite, condition, if_true, if_false)


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


def total(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.add, sizes, 0)
