"""Which part of a dimension each device has. This is lib/Layout/Cut.h, on symbolic sizes too."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from .numbers import Size, apply, choose, clamp, greater, lesser


class Axis(NamedTuple):
    """An axis of the mesh, or a part of one: one digit of a device's number."""

    mesh_axis: int
    stride: int
    size: int

    def coordinate(self, device: int) -> int:
        return device // self.stride % self.size


def mesh_axes(sizes: Sequence[int]) -> tuple[Axis, ...]:
    return tuple(Axis(at, math.prod(sizes[at + 1 :]), size) for at, size in enumerate(sizes))


def group_size(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def index_in_group(axes: Sequence[Axis], device: int) -> int:
    index = 0
    for axis in axes:
        index = index * axis.size + axis.coordinate(device)
    return index


def group_member(axes: Sequence[Axis], device: int, index: int) -> int:
    for axis in reversed(axes):
        index, digit = divmod(index, axis.size)
        device += (digit - axis.coordinate(device)) * axis.stride
    return device


def group_members(axes: Sequence[Axis], device: int) -> list[int]:
    return [group_member(axes, device, index) for index in range(group_size(axes))]


class Range(NamedTuple):
    begin: Size
    length: Size

    @property
    def end(self) -> Size:
        return self.begin + self.length

    def overlap(self, other: "Range") -> "Range":
        if self == other:
            return self
        begin = greater(self.begin, other.begin)
        return Range(begin, greater(lesser(self.end, other.end) - begin, 0))


def chunk(size: Size, axes: Sequence[Axis], device: int) -> Range:
    begin: Size = 0
    for axis in axes:
        piece = (size + (axis.size - 1)) // axis.size
        skipped = lesser(size, piece * axis.coordinate(device))
        begin, size = begin + skipped, lesser(piece, greater(size - skipped, 0))
    return Range(begin, size)


class Window(NamedTuple):
    rows: Size
    scale: Size
    offset: Size
    halo: Size
    divisor: Size

    def follow(self, rows: Range, size: Size) -> Range:
        divisor = greater(self.divisor, 1)

        def clip(row: Size, past: Size) -> Size:
            return clamp((row * self.scale + self.offset + past + divisor - 1) // divisor, size)

        is_reversed = apply(operator.lt, self.scale, 0)
        begin = clip(choose(is_reversed, rows.end - 1, rows.begin), 0)
        end = choose(is_reversed, clip(rows.begin, 1), clip(rows.end, self.halo))
        length = choose(apply(operator.eq, rows.length, 0), 0, end - begin)
        return Range(begin, greater(length, 0))


class Cut(NamedTuple):
    axes: tuple[Axis, ...] = ()
    # The name of the jagged cut that it follows.
    rows: str | None = None
    has_fenceposts: bool = False
    window: Window | None = None
    # For a jagged cut, where each piece begins.
    starts: Sequence[Size] = ()
    # For each of the first axes, the one coordinate that gets all.
    owners: tuple[int, ...] = ()

    def _chunk(self, size: Size, device: int) -> Range:
        for axis, owner in zip(self.axes, self.owners, strict=False):
            if axis.coordinate(device) != owner:
                return Range(0 if axis.coordinate(device) < owner else size, 0)
        return chunk(size, self.axes[len(self.owners) :], device)

    def range_of(self, size: Size, device: int, is_owned: bool = False) -> Range:
        """If it `is_owned`, a fencepost that two pieces share is only in the later one."""
        rows = greater(self.window.rows if self.window else size - int(self.has_fenceposts), 0)
        piece = index_in_group(self.axes, device)
        is_last = piece + 1 == group_size(self.axes)
        if self.starts:
            begin = lesser(self.starts[piece], rows)
            end = rows if is_last else lesser(self.starts[piece + 1], rows)
            found = Range(begin, greater(end - begin, 0))
        else:
            found = self._chunk(rows, device)
        if self.window:
            return self.window.follow(found, size)
        if self.has_fenceposts and (is_last or not is_owned):
            return Range(found.begin, found.length + lesser(size, 1))
        return found
