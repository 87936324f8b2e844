"""A weight that lies `On(k)` is a DTensor on the part of the mesh that holds it.

That mesh has the same dimensions, of size 1 where there is an owner. The other ranks hold an empty
tensor, and DTensor skips their part of each op.
"""

import functools
from typing import Any

from torch.distributed.device_mesh import DeviceMesh

from ..twins import untraced


@functools.lru_cache(maxsize=4096)
def mesh_of_owners(whole: Any, owners: tuple[tuple[int, int], ...]) -> Any:
    """`owners` has pairs of a dimension of the mesh and a coordinate."""
    with untraced():
        ranks = whole.mesh
        for dim, owner in owners:
            ranks = ranks.narrow(dim, owner, 1)
        names = whole.mesh_dim_names
        part = DeviceMesh(whole.device_type, ranks, mesh_dim_names=names, _init_backend=False)
    # Along the other dimensions it has the same groups, and along its owners' it needs none.
    part._dim_group_names = list(whole._dim_group_names)
    return part


@functools.lru_cache(maxsize=4096)
def find_owners(part: Any, whole: Any) -> dict[int, int] | None:
    """By dimension of the mesh; None if `part` is no such part of `whole`."""
    if part == whole:
        return {}
    with untraced():
        places = (whole.mesh == part.mesh.flatten()[0]).nonzero().tolist()
    if not places or part.ndim != whole.ndim:
        return None
    owners = {dim: at for dim, at in enumerate(places[0]) if part.size(dim) != whole.size(dim)}
    return owners if part == mesh_of_owners(whole, tuple(owners.items())) else None
