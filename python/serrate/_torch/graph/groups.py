"""The process groups of a rank: one for each set of devices that it shares a collective with."""

import weakref
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ..._errors import Error
from .cuts import Axis, group_members, mesh_axes

# For each default group, those that were made under it, by their ranks and back end.
_MADE: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


class Group(NamedTuple):
    name: str
    # The devices, in the order of their ranks in the group.
    devices: Sequence[int]
    is_gloo: bool = False


class Groups:
    """Groups that have only names, such as `data`, for a graph that is read and not run."""

    def __init__(self, axis_names: Sequence[str], axis_sizes: Sequence[int], device: int) -> None:
        self.device, self._names, self._sizes = device, axis_names, axis_sizes

    def members(self, axes: Sequence[Axis]) -> list[int]:
        return group_members(axes, self.device)

    def find(self, axes: Sequence[Axis]) -> Group:
        ordered = sorted(axes, key=lambda axis: -axis.stride)
        return Group(",".join(map(self._name, ordered)), self.members(ordered))

    def _name(self, axis: Axis) -> str:
        name, whole = self._names[axis.mesh_axis], mesh_axes(self._sizes)[axis.mesh_axis]
        major = whole.stride * whole.size // (axis.stride * axis.size)
        return name if axis == whole else f"{name}:({major}){axis.size}"


class MeshGroups(Groups):
    """Those of a `DeviceMesh`. One over several axes is made when a graph first needs it."""

    def __init__(self, mesh: Any) -> None:
        self._mesh = mesh
        with torch.utils._python_dispatch._disable_current_modes():
            self.ranks: list[int] = mesh.mesh.flatten().tolist()
        if dist.get_rank() not in self.ranks:
            raise Error(f"rank {dist.get_rank()} is not in the mesh, whose ranks are {self.ranks}")
        self._devices = {rank: device for device, rank in enumerate(self.ranks)}
        super().__init__([], mesh.shape, self._devices[dist.get_rank()])

    def find(self, axes: Sequence[Axis]) -> Group:
        group = self.process_group(axes)
        devices = [self._devices[rank] for rank in dist.get_process_group_ranks(group)]
        backends = dist.BackendConfig(dist.get_backend(group)).get_device_backend_map()
        return Group(group.group_name, devices, backends.get(self._mesh.device_type) == "gloo")

    def process_group(self, axes: Sequence[Axis], backend: str | None = None) -> Any:
        used = [axis for axis in axes if axis.size > 1] or axes[:1]
        if backend is None and len(used) == 1 and used[0] in mesh_axes(self._sizes):
            return self._mesh.get_group(used[0].mesh_axis)
        return self._group_of(sorted(self.ranks[device] for device in self.members(axes)), backend)

    def alone(self) -> Any:
        """A group of this rank only."""
        return self._group_of([dist.get_rank()], None)

    def _group_of(self, ranks: list[int], backend: str | None) -> Any:
        key = tuple(ranks), backend or dist.get_backend(self._mesh.get_group(0))
        made = _MADE.setdefault(dist.group.WORLD, {})
        if key not in made:
            made[key] = _new_group(ranks, key[1])
        return made[key]


def _new_group(ranks: list[int], backend: str) -> Any:
    """Only these ranks take part, since the others may be running another stage or model."""
    # PyTorch names a group by its ranks and by a count of groups, which must stay equal on all.
    world = dist.distributed_c10d._world
    count, world.group_count = world.group_count, -zlib.crc32(backend.encode())
    try:
        return dist.new_group(ranks, backend=backend, use_local_synchronization=True)
    finally:
        world.group_count = count
