"""Shardings, as Shardy writes them and as Serrate does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from .grid import Axis, Grid
from .places import Unsupported

Axes = Sequence[Sequence[str] | None]
"""The mesh axes on each dimension, or None where that is undecided."""


@dataclass(frozen=True)
class Split:
    """How one dimension is split. If it is open, it may gain minor axes."""

    axes: tuple[Axis, ...] = ()
    is_open: bool = False
    priority: int = 0

    def __str__(self) -> str:
        if self == Split(is_open=True):
            return "?"
        entries = [*self.axes, "?"] if self.is_open else self.axes
        return _braces(entries) + (f"p{self.priority}" if self.priority else "")


@dataclass(frozen=True)
class Sharding:
    splits: tuple[Split, ...]
    unreduced: tuple[Axis, ...] = ()
    replicated: tuple[Axis, ...] = ()

    @staticmethod
    def from_names(axes: Axes, unreduced: Iterable[str] = ()) -> Sharding:
        splits = (Split(tuple(map(Axis, names or ())), names is None) for names in axes)
        return Sharding(tuple(splits), tuple(map(Axis, unreduced)))

    @property
    def is_undecided(self) -> bool:
        """Whether it leaves everything to propagation, as no annotation does."""
        is_open = bool(self.splits) and all(split == Split(is_open=True) for split in self.splits)
        return is_open and not self.unreduced and not self.replicated

    def attribute(self) -> ir.Attribute:
        """jaxlib does not know Serrate's dialect, so the attribute is opaque to it."""
        parts = [f"[{', '.join(map(str, self.splits))}]"]
        if self.unreduced:
            parts.append(f"partial sum {_braces(self.unreduced)}")
        if self.replicated:
            parts.append(f"replicated {_braces(self.replicated)}")
        return ir.Attribute.parse(f"#serrate.sharding<@mesh, {', '.join(parts)}>")


def _braces(entries: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, entries)) + "}"


def read_mesh(attribute: ir.Attribute) -> Grid | None:
    """None if the mesh lists its devices, in an order of its own or to choose just one."""
    mesh = sdy.MeshAttr(attribute)
    if list(mesh.device_ids):
        return None
    return Grid({axis.name: axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes)})


class ShardingReader:
    """Reads shardings on any of a module's `meshes` as shardings on the program's one `grid`.

    Another mesh's axes become those that lie on the same devices. With `by_name`, an axis is
    instead the grid's axis of that name, so that a function can be planned for other sizes.
    """

    def __init__(self, meshes: Mapping[str, Grid | None], grid: Grid, by_name: bool) -> None:
        self.grid, self._meshes, self._by_name = grid, meshes, by_name
        self._known: dict[ir.Attribute, Sharding] = {}

    def read(self, attribute: ir.Attribute) -> Sharding:
        if attribute not in self._known:
            self._known[attribute] = self._read(sdy.TensorShardingAttr(attribute))
        return self._known[attribute]

    def read_each(self, attribute: ir.Attribute) -> list[Sharding]:
        return [self.read(each) for each in sdy.TensorShardingPerValueAttr(attribute).shardings]

    def read_manual_axes(self, names: Sequence[str], sharding: ir.Attribute) -> tuple[Axis, ...]:
        """The axes of a manual computation, which are on the mesh of any `sharding` of it."""
        mesh = self._mesh_of(sdy.TensorShardingAttr(sharding))
        if mesh != self.grid and self._goes_by_name(mesh):
            raise Unsupported(f"shard_map on the mesh {mesh}, in a program for {self.grid}")
        return self._translate(mesh, [Axis(name) for name in mesh.sizes if name in names])

    def _mesh_of(self, sharding: sdy.TensorShardingAttr) -> Grid:
        name = ir.FlatSymbolRefAttr(sharding.mesh_or_ref).value
        if (mesh := self._meshes[name]) is None:
            raise Unsupported(f"a sharding on @{name}, a mesh with device_ids")
        return mesh

    def _read(self, sharding: sdy.TensorShardingAttr) -> Sharding:
        mesh = self._mesh_of(sharding)

        def read_axes(references: Iterable[ir.Attribute]) -> tuple[Axis, ...]:
            return self._translate(mesh, list(map(_read_axis, references)))

        splits = []
        for dimension in map(sdy.DimensionShardingAttr, sharding.dimension_shardings):
            axes, is_open = read_axes(dimension.axes), not dimension.is_closed
            splits.append(Split(axes, is_open, (dimension.priority or 0) if axes or is_open else 0))
        unreduced, replicated = map(read_axes, (sharding.unreduced_axes, sharding.replicated_axes))
        return Sharding(tuple(splits), unreduced, replicated)

    def _goes_by_name(self, mesh: Grid) -> bool:
        return self._by_name and mesh.sizes.keys() <= self.grid.sizes.keys()

    def _translate(self, mesh: Grid, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        if mesh == self.grid or not axes or self._goes_by_name(mesh):
            return tuple(axes)
        if mesh.device_count == self.grid.device_count:
            if (found := self.grid.find_axes(map(mesh.digit, axes))) is not None:
                return found
        elif self._by_name and all(axis.name in self.grid.sizes for axis in axes):
            return tuple(axes)
        names = ", ".join(repr(axis.name) for axis in axes)
        raise Unsupported(
            f"a constraint on {names} of the mesh {mesh}, which is no axis of {self.grid}"
        )


def _read_axis(attribute: ir.Attribute) -> Axis:
    axis = sdy.AxisRefAttr(attribute)
    if axis.sub_axis_info is None:
        return Axis(axis.name)
    part = sdy.SubAxisInfoAttr(axis.sub_axis_info)
    return Axis(axis.name, part.pre_size, part.size)
