"""A weight that lies `On(k)` is a DTensor on the part of the mesh that holds it.

That mesh has the same dimensions, of size 1 where there is an owner. The other ranks hold an empty
tensor, and DTensor skips their part of each op.
"""

import collections
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.distributed.checkpoint import state_dict
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.utils import _pytree as pytree

from ..._errors import Error
from ..graph.groups import MeshGroups
from ..twins import untraced

_PARTS: set[Any] = set()


@functools.lru_cache(maxsize=4096)
def mesh_of_owners(whole: Any, owners: tuple[tuple[int, int], ...]) -> Any:
    """`owners` has pairs of a dimension of the mesh and a coordinate."""
    with untraced():
        ranks = whole.mesh
        for dim, owner in owners:
            ranks = ranks.narrow(dim, owner, 1)
        names = whole.mesh_dim_names
        part = DeviceMesh(whole.device_type, ranks, mesh_dim_names=names, _init_backend=False)
    part._dim_group_names = list(whole._dim_group_names)
    for dim, _ in owners:
        part._dim_group_names[dim] = MeshGroups(whole).alone().group_name
    _PARTS.add(part)
    _guard_dtensor()
    return part


def _is_owned(x: Any) -> bool:
    return isinstance(x, DTensor) and x.device_mesh in _PARTS


def _run_mesh_by_mesh(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """DTensor would skip the op for all tensors, on a rank that does not hold the first."""
    count, places = len(args[0]), collections.defaultdict(list)
    for at, x in enumerate(args[0]):
        places[x.device_mesh if _is_owned(x) else None].append(at)
    results: dict[int, Any] = {}
    handlers = DTensor._op_dispatcher._custom_op_handlers
    del handlers[op]
    try:
        for own in places.values():
            some = (
                [x[at] for at in own] if isinstance(x, list | tuple) and len(x) == count else x
                for x in args
            )
            results.update(zip(own, op(*some, **kwargs) or (), strict=False))
    finally:
        handlers[op] = _run_mesh_by_mesh
    return [results[at] for at in range(count)] if results else None


@functools.cache
def _guard_dtensor() -> None:
    handlers, aten = DTensor._op_dispatcher._custom_op_handlers, torch.ops.aten
    for name in torch._C._dispatch_get_all_op_names():
        if re.match(r"aten::_(foreach_|fused_(adam|adagrad|sgd))", name):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(aten, packet), overload or "default")
            if (
                isinstance(op._schema.arguments[0].type, torch.ListType)
                and len(op._schema.returns) < 2
            ):
                handlers.setdefault(op, _run_mesh_by_mesh)
    gather = state_dict._gather_state_dict

    def gather_unless_owned(tensors: Any, **options: Any) -> Any:
        if any(map(_is_owned, pytree.tree_leaves(tensors))):
            raise Error(
                "a full state dict would lack the tensors that lie On(k); leave out "
                "full_state_dict, and save with torch.distributed.checkpoint"
            )
        return gather(tensors, **options)

    state_dict._gather_state_dict = gather_unless_owned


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
