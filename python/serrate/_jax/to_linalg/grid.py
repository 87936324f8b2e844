"""A mesh's axes, as digits of the devices' numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir


class Axis(NamedTuple):
    """A mesh axis if `size` is 0, and otherwise its part that follows a part of `pre_size`."""

    name: str
    pre_size: int = 1
    size: int = 0

    def __str__(self) -> str:
        part = f":({self.pre_size}){self.size}" if self.size else ""
        return f"{ir.StringAttr.get(self.name)}{part}"


class Digit(NamedTuple):
    """A device's coordinate on this digit is its number, divided by `stride`, modulo `size`."""

    stride: int
    size: int


def axes_attribute(axes: Iterable[Axis]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.Attribute.parse(f"#serrate.axis<{axis}>") for axis in axes])


class Grid:
    """Devices that are numbered row-major. On `a = 2, b = 4`, `Digit(2, 4)` is `a, b:(1)2`."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = dict(sizes)
        self.device_count = math.prod(sizes.values())
        self._strides = {
            name: math.prod(list(sizes.values())[i + 1 :]) for i, name in enumerate(sizes)
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and list(self.sizes.items()) == list(other.sizes.items())

    def __str__(self) -> str:
        return f"({', '.join(f'{name}={size}' for name, size in self.sizes.items())})"

    def declare(self) -> None:
        attributes = {
            "sym_name": ir.StringAttr.get("mesh"),
            "axis_names": ir.ArrayAttr.get([ir.StringAttr.get(name) for name in self.sizes]),
            "axis_sizes": ir.DenseI64ArrayAttr.get(list(self.sizes.values())),
        }
        ir.Operation.create("serrate.mesh", attributes=attributes)

    def digit(self, axis: Axis) -> Digit:
        size = axis.size or self.sizes[axis.name]
        minor = self.sizes[axis.name] // (axis.pre_size * size)
        return Digit(self._strides[axis.name] * minor, size)

    def count(self, axes: Iterable[Axis]) -> int:
        """The number of devices along `axes`."""
        return math.prod(self.digit(axis).size for axis in axes)

    def coordinates(self, axes: Iterable[Axis]) -> np.ndarray:
        """Every device's index along `axes`, of which the first is the major one."""
        devices = np.arange(self.device_count)
        index = np.zeros_like(devices)
        for stride, size in map(self.digit, axes):
            index = index * size + devices // stride % size
        return index

    def offsets(self, axes: Iterable[Axis]) -> np.ndarray:
        """How much of every device's number is due to its coordinates on `axes`."""
        parts = (self.coordinates([axis]) * self.digit(axis).stride for axis in axes)
        return sum(parts, np.zeros(self.device_count, np.int64))

    def is_within(self, axes: Iterable[Axis], others: Iterable[Axis]) -> bool:
        """Whether devices that differ only along `axes` differ only along `others`."""
        group = np.unique(self.offsets(axes))
        return bool((self.offsets(others)[group] == group).all())

    def find_axes(self, digits: Iterable[Digit]) -> tuple[Axis, ...] | None:
        """The axes that count as `digits` do, unless a digit cuts across an axis's parts."""
        axes = []
        for stride, size in _join_neighbours(digits):
            for name, axis_stride in self._strides.items():
                axis_end = axis_stride * self.sizes[name]
                low, high = max(stride, axis_stride), min(stride * size, axis_end)
                if low >= high:
                    continue
                if low % axis_stride or low % stride or high % low or axis_end % high:
                    return None
                is_whole = (low, high) == (axis_stride, axis_end)
                axes.append(Axis(name) if is_whole else Axis(name, axis_end // high, high // low))
        return tuple(axes)

    def find_group_axes(self, groups: np.ndarray) -> tuple[Axis, ...] | None:
        """The axes along which each row of `groups` lists the devices, if there are such axes."""
        if not np.array_equal(np.sort(groups, None), np.arange(self.device_count)):
            return None
        digits: list[Digit] = []
        members = groups[groups[:, 0].argmin()]
        while len(members) > 1:
            stride = int(members[1])
            size = int(np.cumprod(members == stride * np.arange(len(members))).sum())
            if size < 2:
                return None
            digits.insert(0, Digit(stride, size))
            members = members[::size]
        axes = self.find_axes(digits)
        if axes is None or self.count(axes) != groups.shape[1]:
            return None
        is_in_order = (self.coordinates(axes)[groups] == np.arange(groups.shape[1])).all()
        is_along_axes = (groups - groups[:, :1] == groups[0] - groups[0, 0]).all()
        return axes if is_in_order and is_along_axes else None


def _join_neighbours(digits: Iterable[Digit]) -> list[Digit]:
    joined: list[Digit] = []
    for stride, size in digits:
        if joined and joined[-1].stride == stride * size:
            size *= joined.pop().size
        if size > 1:
            joined.append(Digit(stride, size))
    return joined
