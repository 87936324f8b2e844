"""The PyTorch back end: one device's program, as a graph of ATen ops and collectives."""

import math
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.fx import GraphModule

from ..._errors import Error
from .description import Description
from .function import Signature, build_graph
from .groups import Groups, MeshGroups


def to_torch(
    text: str, signature: Signature, mesh: Any, rank: int | None, device: Any
) -> GraphModule:
    description = Description(text)
    sizes = tuple(description.axis_sizes)
    count = math.prod(sizes)
    if mesh is None and rank is None and dist.is_initialized() and dist.get_world_size() == count:
        kind = torch.device(
            device or torch.distributed.distributed_c10d._get_object_coll_device()
        ).type
        mesh = DeviceMesh(kind, torch.arange(count).view(sizes or 1))
    if mesh is None:
        if not 0 <= (rank or 0) < count:
            raise ValueError(f"there is no rank {rank} on a mesh of {count} devices")
        groups = Groups(description.axis_names, sizes, rank or 0)
        return build_graph(description, signature, groups, torch.device(device or "cpu"))
    if not isinstance(mesh, DeviceMesh):
        raise TypeError(f"expected a DeviceMesh, not {type(mesh).__name__}")
    if rank is not None:
        raise ValueError("give a DeviceMesh or a rank, not both")
    if tuple(mesh.shape) != (sizes or (1,)):
        raise Error(f"the program is for a mesh of shape {sizes}, not {tuple(mesh.shape)}")
    return build_graph(
        description, signature, MeshGroups(mesh), torch.device(device or mesh.device_type)
    )
