"""A value of the IR, as the graph holds it.

A scalar in the body of a linalg op is a field over the op's loops, and a tensor is a field over its
own dimensions. Either is stored only along the dimensions on which it depends, in any order, so a
broadcast or a transposition costs nothing until some op needs the plain tensor.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from . import numbers
from .emitter import Emitter, aten
from .numbers import Size, Symbol

# For each op, its overload for two tensors, and for a tensor and a number.
_OVERLOADS = {
    **{
        op: (op.Tensor, op.Scalar)
        for op in (
            *(aten.add, aten.sub, aten.mul, aten.div, aten.fmod, aten.remainder),
            *(aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge),
            *(aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor),
        )
    },
    aten.pow: (aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar),
    aten.bitwise_left_shift: (
        aten.bitwise_left_shift.Tensor,
        aten.bitwise_left_shift.Tensor_Scalar,
    ),
    aten.bitwise_right_shift: (
        aten.bitwise_right_shift.Tensor,
        aten.bitwise_right_shift.Tensor_Scalar,
    ),
}
_CLAMPS = {
    aten.maximum.default: aten.clamp_min.default,
    aten.minimum.default: aten.clamp_max.default,
}
_COMMUTATIVE = {aten.add, aten.mul, aten.eq, aten.ne, aten.bitwise_and, aten.bitwise_or}
_COMMUTATIVE |= {aten.maximum.default, aten.minimum.default}
_COMPARISONS = {
    getattr(aten, x): getattr(operator, x) for x in ["eq", "ne", "lt", "le", "gt", "ge"]
}
_ON_SIZES = {
    aten.add: operator.add,
    aten.sub: operator.sub,
    aten.mul: operator.mul,
    aten.remainder: operator.mod,
    aten.floor_divide.default: operator.floordiv,
    aten.minimum.default: numbers.lesser,
    aten.maximum.default: numbers.greater,
}
_ON_CONDITIONS = {aten.bitwise_and: operator.and_, aten.bitwise_or: operator.or_}


def _operator(op: Any) -> Any:
    return lambda a, b: pointwise(op, a, a.like(b))


@dataclass(frozen=True, eq=False)
class Field:
    emit: Emitter
    # A tensor, or a number on the host. A symbol is an int64 or a bool.
    data: Node | Symbol | int | float
    dtype: torch.dtype
    shape: tuple[Size, ...] = ()
    # For each axis of the tensor, the dimension that it runs along.
    dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        # Rewrites of the graph go by these.
        if isinstance(self.data, Node):
            self.data.meta.update(dtype=self.dtype, rank=len(self.dims))

    @classmethod
    def of(cls, emit: Emitter, tensor: Node, dtype: torch.dtype, shape: Sequence[Size]) -> "Field":
        return cls(emit, tensor, dtype, tuple(shape), tuple(range(len(shape))))

    @classmethod
    def iota(cls, emit: Emitter, shape: Sequence[Size], dim: int) -> "Field":
        if shape[dim] == 1:
            return cls(emit, 0, torch.int64, tuple(shape))
        positions = emit.make(aten.arange.default, shape[dim], dtype=torch.int64)
        return cls(emit, positions, torch.int64, tuple(shape), (dim,))

    @property
    def is_constant(self) -> bool:
        return isinstance(self.data, int | float)

    @property
    def is_on_host(self) -> bool:
        return not isinstance(self.data, Node)

    @property
    def tensor(self) -> Node:
        """What it stores, even if that is a number."""
        if isinstance(data := self.data, Node):
            return data
        if self.dtype == torch.bool:
            data = numbers.choose(data, 1, 0)  # type: ignore[arg-type]
        return self.emit.make(aten.scalar_tensor.default, data, dtype=self.dtype)

    def equals_constant(self, number: float) -> bool:
        return self.is_constant and self.data == number

    def like(self, other: Any) -> "Field":
        return other if isinstance(other, Field) else Field(self.emit, other, self.dtype)

    def over(
        self, shape: Sequence[Size], dims: Sequence[int] | Mapping[int, int] | None = None
    ) -> "Field":
        """The same in a space of this shape, in which its own dimensions are `dims`."""
        moved = self.dims if dims is None else tuple(dims[dim] for dim in self.dims)
        return replace(self, shape=tuple(shape), dims=moved)

    def aligned(self, order: Sequence[int]) -> Node:
        """A tensor that broadcasts to one whose axes run along `order`."""
        tensor, places = self.tensor, [order.index(dim) for dim in self.dims]
        if places != sorted(places):
            permutation = sorted(range(len(places)), key=places.__getitem__)
            tensor = self.emit(aten.permute.default, tensor, permutation)
        first = min(places, default=len(order))
        for place in range(first, len(order)):
            if place not in places:
                tensor = self.emit(aten.unsqueeze.default, tensor, place - first)
        return tensor

    def along(self, order: Sequence[int]) -> Node:
        """A tensor whose axes run along `order`, which must have all of `dims`."""
        tensor = self.aligned(order)
        if len(order) == len(self.dims):
            return tensor
        return self.emit(aten.expand.default, tensor, [self.shape[dim] for dim in order])

    def dense(self) -> Node:
        return self.along(range(len(self.shape)))

    def reshaped(self, order: Sequence[int], sizes: Sequence[Size]) -> Node:
        """The tensor `along` these dimensions, as one of these sizes."""
        tensor = self.along(order)
        own, inner = [self.shape[dim] for dim in order], list(sizes[1:])
        # The first size follows from the others, unless one of those is 0.
        is_implied = own[1:] == inner and all(isinstance(n, int) and n > 0 for n in inner)
        if len(order) == len(sizes) and (is_implied or own == list(sizes)):
            return tensor
        return self.emit(aten.reshape.default, tensor, list(sizes))

    def stored_along(self, dims: Sequence[int]) -> "Field":
        """The same, with an axis for each of `dims` even if it does not depend on them."""
        if not (missing := [dim for dim in dims if dim not in self.dims]):
            return self
        order = (*missing, *self.dims)
        return replace(self, data=self.along(order), dims=order)

    def narrow(self, dim: int, begin: Size, length: Size) -> "Field":
        if begin == 0 and length == self.shape[dim]:
            return self
        data = self.data
        if isinstance(data, Node) and dim in self.dims:
            # A slice of a concatenation may be just one of its parts.
            axis, parts = self.dims.index(dim), data.meta.get("parts", {})
            # An empty range may begin anywhere.
            data = parts.get((axis, begin, length)) or self.emit(
                aten.narrow.default, data, axis, numbers.clamp(begin, self.shape[dim]), length
            )
        return replace(self, data=data, shape=(*self.shape[:dim], length, *self.shape[dim + 1 :]))

    def padded(self, dim: int, value: float = 0, is_before: bool = False) -> "Field":
        """With one more entry along `dim`."""
        x, shape = self.stored_along([dim]), list(self.shape)
        shape[dim] = 1
        parts = [x.tensor, self.like(value).over(shape).along(x.dims)]
        data = x.emit(aten.cat.default, parts[::-1] if is_before else parts, x.dims.index(dim))
        shape[dim] += x.shape[dim]
        return replace(x, data=data, shape=tuple(shape))

    def to(self, dtype: torch.dtype) -> "Field":
        """Converts as PyTorch does."""
        if dtype == self.dtype:
            return self
        if self.is_constant:
            return replace(self, data=_real(self).to(dtype).item(), dtype=dtype)
        if isinstance(self.data, Symbol) and (self.dtype, dtype) == (torch.bool, torch.int64):
            return replace(self, data=numbers.choose(self.data, 1, 0), dtype=dtype)
        converted = self.emit(aten._to_copy.default, self.tensor, dtype=dtype)
        return replace(self, data=converted, dtype=dtype)

    def with_bits_as(self, dtype: torch.dtype) -> "Field":
        if dtype == self.dtype:
            return self
        # Python's floats would not keep the bits of every NaN.
        if self.is_constant and (same := _real(self).view(dtype).item()) == same:
            return replace(self, data=same, dtype=dtype)
        return replace(self, data=self.emit(aten.view.dtype, self.tensor, dtype), dtype=dtype)

    def choose(self, if_true: Any, if_false: Any) -> "Field":
        """One of the two must be a field, and gives the type."""
        model = if_true if isinstance(if_true, Field) else if_false
        both = model.like(if_true), model.like(if_false)
        if self.is_constant:
            return both[0 if self.data else 1].over(_shape_of([self, *both]))
        if all(x.is_on_host for x in (self, *both)) and model.dtype == torch.int64:
            operands: list[Any] = [x.data for x in (self, *both)]
            return Field(
                self.emit, numbers.choose(*operands), model.dtype, _shape_of([self, *both])
            )
        return pointwise(aten.where.self, self, *both, dtype=model.dtype)

    def __neg__(self) -> "Field":
        if self.dtype.is_floating_point:
            return pointwise(aten.neg.default, self)
        return pointwise(aten.sub, self.like(0), self)

    def __invert__(self) -> "Field":
        if isinstance(self.data, Symbol) and self.dtype == torch.bool:
            return replace(self, data=numbers.apply(torch.sym_not, self.data))
        return pointwise(aten.bitwise_not.default, self)

    __add__, __sub__, __mul__ = _operator(aten.add), _operator(aten.sub), _operator(aten.mul)
    __truediv__, __mod__ = _operator(aten.div), _operator(aten.remainder)
    __floordiv__ = _operator(aten.floor_divide.default)
    __and__, __or__ = _operator(aten.bitwise_and), _operator(aten.bitwise_or)
    __xor__ = _operator(aten.bitwise_xor)
    __lshift__, __rshift__ = _operator(aten.bitwise_left_shift), _operator(aten.bitwise_right_shift)
    __lt__, __le__ = _operator(aten.lt), _operator(aten.le)
    __gt__, __ge__ = _operator(aten.gt), _operator(aten.ge)
    equals, differs = _operator(aten.eq), _operator(aten.ne)
    minimum, maximum = _operator(aten.minimum.default), _operator(aten.maximum.default)


def _real(constant: Field) -> torch.Tensor:
    return torch.tensor(constant.data, dtype=constant.dtype, device="cpu")


def _shape_of(fields: Sequence[Field]) -> tuple[Size, ...]:
    """A scalar from outside a body has no shape."""
    return max((x.shape for x in fields), key=len)


def common_order(fields: Sequence[Field]) -> tuple[int, ...]:
    """An order of all their dimensions for which few of them have to be permuted."""
    dims = {dim for x in fields for dim in x.dims}
    return next((x.dims for x in fields if len(x.dims) == len(dims)), tuple(sorted(dims)))


def _on_host(op: Any, fields: Sequence[Field]) -> Any:
    """The result as a number, or None if the host can't compute it."""
    operands: list[Any] = [x.data for x in fields]
    if all(x.is_constant for x in fields):
        return op(*map(_real, fields)).item()
    if fields[0].dtype == torch.int64 and op in _ON_SIZES:
        return _ON_SIZES[op](*operands)
    function = {torch.int64: _COMPARISONS, torch.bool: _ON_CONDITIONS}.get(fields[0].dtype, {})
    return numbers.apply(function[op], *operands) if op in function else None


def _has_no_effect(op: Any, constant: Field) -> bool:
    if op in (aten.mul, aten.div):
        return constant.equals_constant(1)
    if op is aten.bitwise_and:
        return constant.equals_constant(True if constant.dtype == torch.bool else -1)
    if not constant.dtype.is_floating_point:
        return op in (aten.add, aten.sub, aten.bitwise_or) and constant.equals_constant(0)
    if op in (aten.maximum.default, aten.minimum.default):
        return constant.equals_constant(math.inf if op is aten.minimum.default else -math.inf)
    # Adding 0.0 would turn -0.0 into 0.0.
    return constant.is_constant and (op, repr(constant.data)) in (
        (aten.add, "-0.0"),
        (aten.sub, "0.0"),
    )


def pointwise(op: Any, *fields: Field, dtype: torch.dtype | None = None) -> Field:
    """The result has the first operand's type, unless it is a comparison's or is given."""
    emit, shape = fields[0].emit, _shape_of(fields)
    dtype = dtype or (torch.bool if op in _COMPARISONS else fields[0].dtype)
    if all(x.is_on_host for x in fields) and (number := _on_host(op, fields)) is not None:
        return Field(emit, number, dtype, shape)
    if op in _COMMUTATIVE and fields[0].is_on_host and not fields[1].is_constant:
        fields = fields[::-1]
    if op in _COMMUTATIVE and dtype == torch.int64 and not any(x.is_on_host for x in fields):
        # Either order then gives the same node.
        fields = tuple(sorted(fields, key=lambda x: (-len(x.dims), str(x.data))))
    if _has_no_effect(op, fields[-1]):
        return fields[0].over(shape)
    order = common_order(fields)
    if op in _CLAMPS and fields[1].is_on_host and fields[1].dtype != torch.bool:
        tensor = emit(_CLAMPS[op], fields[0].tensor, fields[1].data)
    elif op in _OVERLOADS and fields[1].is_on_host and fields[1].dtype != torch.bool:
        tensor = emit(_OVERLOADS[op][1], fields[0].tensor, fields[1].data)
    else:
        tensor = emit(
            _OVERLOADS[op][0] if op in _OVERLOADS else op, *(x.aligned(order) for x in fields)
        )
    return Field(emit, tensor, dtype, shape, order)
