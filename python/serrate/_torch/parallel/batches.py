"""From the shards that each rank is given to the whole arguments, and what can be wrong."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..._errors import Error
from ..graph.cuts import Cut, group_member, group_members, group_size, index_in_group
from .layouts import Layout, shard_of
from .team import all_gather
from .variant import Job

Shape = tuple[int, ...]
_NOT_SPLIT = "; no key splits it, and no jagged op ties it to lengths or offsets that have one"


@functools.lru_cache(maxsize=1024)
def join_shapes(
    name: str, layout: Layout, shards: tuple[Shape, ...], ranks: tuple[int, ...]
) -> Shape:
    """The whole shape, from that of each device's shard."""
    whole = []
    for dim, cut in enumerate(layout.cuts):
        shared = int(cut.has_fenceposts)
        sizes = [shard[dim] for shard in shards]
        pieces = [sizes[device] for device in group_members(cut.axes, 0)]
        whole.append(sum(pieces) - shared * (len(pieces) - 1))
        for device, size in enumerate(sizes):
            first = group_member(cut.axes, 0, index_in_group(cut.axes, device))
            if size != sizes[first]:
                raise Error(
                    f"dimension {dim} of {name} must be equal on ranks {ranks[first]} and "
                    f"{ranks[device]}, but is {sizes[first]} and {size}"
                    + ("" if layout.axes else _NOT_SPLIT)
                )
        for device in () if cut.rows else group_members(cut.axes, 0):
            if sizes[device] != (expected := cut.range_of(whole[-1], device).length):
                raise Error(
                    f"dimension {dim} of {name} is {sizes[device]} on rank {ranks[device]}, but "
                    f"must be {expected}: the ranks share its {whole[-1]} as torch.chunk does"
                )
    return tuple(whole)


def settle_guess(
    layout: Layout,
    shards: Sequence[Shape],
    example: Shape,
    keyed: Sequence[tuple[Layout, Sequence[Shape]]],
) -> Layout:
    """For an argument without a key, whose first call shows where the user has cut it.

    That is where its shards are as long as those of one with a key, or add up to the example.
    """
    cuts = []
    for dim, cut in enumerate(layout.cuts):
        sizes = [shard[dim] for shard in shards]
        known = (
            [shard[at] for shard in others]
            for x, others in keyed
            for at, y in enumerate(x.cuts)
            if y == cut
        )
        is_whole_example = (
            sum(sizes[device] for device in group_members(cut.axes, 0)) == example[dim]
        )
        cuts.append(cut if is_whole_example or sizes in known else Cut())
    return layout.with_cuts(cuts)


def check_rows(
    job: Job, tensors: Mapping[str, torch.Tensor], layouts: Mapping[str, Layout]
) -> None:
    """Each rank must have just the values of its own rows."""
    holders: dict[str, tuple[str, torch.Tensor]] = {}
    for name, x in tensors.items():
        names = layouts[name].names_rows or ()
        if isinstance(names, str):
            holders[names] = name, shard_of(x)
        elif names:
            holders.update((key, (name, row)) for key, row in zip(names, shard_of(x), strict=False))
    for name, x in tensors.items():
        for size, cut in zip(x.shape, layouts[name].cuts, strict=True):
            if cut.rows is None or cut.rows not in holders:
                continue
            (holder, entries), size = holders[cut.rows], size - int(cut.has_fenceposts)
            if isinstance(entries, torch._subclasses.FakeTensor):
                continue
            entries = entries.cpu()
            lengths = entries if layouts[holder].holds_lengths else entries.diff()
            if not layouts[holder].holds_lengths and entries[:1].tolist() != [0]:
                raise Error(f"{holder} must be this rank's own offsets, which start at 0")
            if bool((lengths < 0).any()):
                raise Error(f"{holder} gives a row a negative length")
            is_last = index_in_group(cut.axes, job.groups.device) + 1 == group_size(cut.axes)
            if (count := int(lengths.sum())) > size or (count < size and not is_last):
                raise Error(f"{name} has {size} entries, but {holder} gives its rows {count}")


def fingerprint(x: torch.Tensor) -> torch.Tensor:
    """Three sums, and by how much rounding may make them differ."""
    flat = (torch.view_as_real(x) if x.is_complex() else x).detach().flatten().double()
    flat = flat.nan_to_num(0, 0, 0)
    slack = flat.norm() * (1e-3 if x.is_floating_point() or x.is_complex() else 0)
    return torch.stack([flat.sum(), flat[::2].sum(), flat[: len(flat) // 2].sum(), slack])


def check_replicas(
    job: Job, tensors: Mapping[str, torch.Tensor], layouts: Mapping[str, Layout]
) -> None:
    """Ranks that share a plain tensor must have the same one. The host waits for no GPU here."""
    copied: dict[str, Any] = {
        name: axes
        for name in tensors
        if (axes := [x for x in job.axes if x.size > 1 and x not in layouts[name].axes])
    }
    if not copied:
        return
    own = torch.stack([fingerprint(tensors[name]) for name in copied])
    devices: Sequence[int] = job.groups.find(job.axes).devices
    table = all_gather(own, job.groups.process_group(job.axes))
    if list(devices) != sorted(devices):
        table = torch.stack([table[devices.index(device)] for device in sorted(devices)])
    for prints, (name, axes) in zip(
        table.view(*job.mesh.axis_sizes, *own.shape).unbind(-2), copied.items(), strict=True
    ):
        dims = [axis.mesh_axis for axis in axes]
        highest, lowest = prints.amax(dims), prints.amin(dims)
        listed = " and ".join(repr(job.mesh.axis_names[dim]) for dim in dims)
        message = (
            f"{name} is replicated along {listed}, but the ranks were given different ones; "
            "give them the same, or give it a placement that splits it"
        )
        try:
            torch._assert_async(((highest - lowest)[..., :-1] <= highest[..., -1:]).all(), message)
        except RuntimeError:
            raise Error(message) from None
