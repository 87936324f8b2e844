"""Tensors as views of IR values, so that dimensions are merged only where they must be.

With heads split, batch x heads is not a box. PyTorch merges the two before every `bmm`, and batch
and sequence before every `mm`. Here a dimension is a list of parts, each an axis of a value or a
broadcast, so that merging, permuting and broadcasting write no op at all:

    value  tensor<?x?x4x8xf32>                      batch, sequence, heads, width
    view   ((axis 0, axis 2), (axis 1), (axis 3))   [batch * heads, sequence, width]

A dimension of size 1 has no parts, and a view's value has no axis of size 1.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from .builder import Builder, Value
from .sizes import Number, Size, is_static, product, share_out


class Part(NamedTuple):
    size: Size
    # None for a broadcast.
    axis: int | None = None
    # The parts of a sliding window share one axis, along which each has its own step.
    step: int = 1


Dim = tuple[Part, ...]


class Origin(NamedTuple):
    """How a tensor was taken from another, for the ops that write through views."""

    parent: "Tensor"
    take: Callable[["Tensor"], "Tensor"]
    # From the parent and a new view to the new parent; None if the view can't be written.
    put: Callable[["Tensor", "Tensor"], "Tensor"] | None


@dataclass(eq=False)
class Tensor:
    value: Value
    dims: tuple[Dim, ...]
    origin: Origin | None = None

    @property
    def ir(self) -> Builder:
        return self.value.ir

    @property
    def dtype(self) -> torch.dtype:
        return self.value.dtype

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(product(sizes_in(dim)) for dim in self.dims)


def sizes_in(dim: Dim) -> tuple[Size, ...]:
    return tuple(part.size for part in dim)


def is_broadcast(dim: Dim) -> bool:
    return all(part.axis is None for part in dim)


def broadcast_dim(*sizes: Size) -> Dim:
    return tuple(Part(size) for size in sizes if size != 1)


def constant(ir: Builder, number: Number, dtype: torch.dtype, shape: Sequence[Size] = ()) -> Tensor:
    return Tensor(Value(ir, "", (), dtype, number), tuple(map(broadcast_dim, shape)))


def regroup(value: Value, shape: Sequence[Size], counts: Sequence[int]) -> Value:
    """Collapses or expands a value. Each axis of the lower rank is `counts` axes of the higher."""
    if len(shape) == len(value.shape):
        return value
    source = value.reshaped_from
    if source is not None and source.shape == tuple(shape):
        return source
    axes = itertools.count()
    groups = [list(itertools.islice(axes, count)) for count in counts]
    if len(shape) < len(value.shape):
        text = f"tensor.collapse_shape {value.name} {groups} : {value.type} into "
    else:
        # An expansion must have dynamic sizes in just the groups whose source is dynamic.
        held = [product(shape[axis] for axis in group) for group in groups]
        source = retype(value, held)
        sizes = ", ".join(map(value.ir.mixed, shape))
        text = f"tensor.expand_shape {source.name} {groups} output_shape [{sizes}] "
        text += f": {source.type} into "
    result = value.ir.value(text, shape, value.dtype)
    result.reshaped_from = value
    return result


def retype(value: Value, shape: Sequence[Size]) -> Value:
    """The same value, known to have `shape`."""
    if list(map(is_static, shape)) == list(map(is_static, value.shape)):
        return value
    return value.ir.value(f"tensor.cast {value.name} : {value.type} to ", shape, value.dtype)


def counts_with_units(shape: Sequence[Size]) -> list[int]:
    """Groups each axis that is not 1 with those around it that are."""
    starts = [axis for axis, size in enumerate(shape) if size != 1]
    return [b - a for a, b in itertools.pairwise([0, *starts[1:], len(shape)])] if starts else []


def view(value: Value, counts: Sequence[int] | None = None) -> Tensor:
    """A tensor whose dimensions are each `counts` axes of the value, or by default one."""
    kept = regroup(
        value, [size for size in value.shape if size != 1], counts_with_units(value.shape)
    )
    sizes, axes = iter(value.shape), itertools.count()
    dims = (
        tuple(Part(size, next(axes)) for size in itertools.islice(sizes, count) if size != 1)
        for count in ([1] * len(value.shape) if counts is None else counts)
    )
    return Tensor(kept, tuple(dims))


def split_parts(x: Tensor, pieces: Mapping[tuple[int, int], Sequence[Size]]) -> Tensor:
    """Splits the parts at some (dimension, position) into pieces."""
    by_axis = [[size] for size in x.value.shape]
    for (dim, position), sizes in pieces.items():
        if (axis := x.dims[dim][position].axis) is not None and len(sizes) > 1:
            by_axis[axis] = list(sizes)
    counts = list(map(len, by_axis))
    first = [0, *itertools.accumulate(counts)]
    dims = []
    for dim, parts in enumerate(x.dims):
        new: list[Part] = []
        for position, part in enumerate(parts):
            for offset, size in enumerate(pieces.get((dim, position), [part.size])):
                axis = None if part.axis is None else first[part.axis] + offset
                new.append(Part(size, axis, part.step))
        dims.append(tuple(new))
    return Tensor(regroup(x.value, list(itertools.chain(*by_axis)), counts), tuple(dims))


def reshape_parts(x: Tensor, shape: Sequence[Size]) -> Tensor | None:
    """None unless the new dimensions are made of whole parts, or of factors of them."""
    places = [(dim, position) for dim in range(x.rank) for position in range(len(x.dims[dim]))]
    shares = share_out([x.dims[dim][position].size for dim, position in places], shape)
    if shares is None:
        return None
    pieces: dict[tuple[int, int], list[Size]] = {}
    for position, size in itertools.chain(*shares):
        pieces.setdefault(places[position], []).append(size)
    split = split_parts(x, pieces)
    parts = itertools.chain(*split.dims)
    return Tensor(split.value, tuple(tuple(itertools.islice(parts, len(s))) for s in shares))


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    inverse = sorted(range(x.rank), key=lambda dim: order[dim] % x.rank)
    origin = Origin(x, lambda x: permute(x, order), lambda _, new: permute(new, inverse))
    return Tensor(x.value, tuple(x.dims[dim] for dim in order), origin)


def swap(x: Tensor, a: int, b: int) -> Tensor:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return permute(x, order)


def place(x: Tensor, dims: Sequence[int], rank: int) -> Tensor:
    """Moves the dimensions to `dims`, among others of size 1."""
    placed = dict(zip(dims, x.dims, strict=True))
    return Tensor(x.value, tuple(placed.get(dim, ()) for dim in range(rank)))


def as_column(x: Tensor) -> Tensor:
    """With a last dimension of size 1."""
    return Tensor(x.value, (*x.dims, ()))


def without(x: Tensor, dims: Iterable[int]) -> Tensor:
    """Drops dimensions of size 1. A longer one stays, so that the wrong shape is noticed."""
    dropped = {dim % x.rank for dim in dims}
    return Tensor(x.value, tuple(p for dim, p in enumerate(x.dims) if p or dim not in dropped))


def broadcast(x: Tensor, shape: Sequence[Size]) -> Tensor:
    dims = ((),) * (len(shape) - x.rank) + x.dims
    dims = tuple(dim or broadcast_dim(size) for dim, size in zip(dims, shape, strict=True))
    return Tensor(x.value, dims, Origin(x, lambda x: broadcast(x, shape), None))


def broadcast_shape(tensors: Sequence[Tensor]) -> list[Size]:
    shape: list[Size] = [1] * max(x.rank for x in tensors)
    for x in tensors:
        for dim, size in enumerate(x.shape, len(shape) - x.rank):
            if shape[dim] == 1 or (size != 1 and is_static(size)):
                shape[dim] = size
    return shape
