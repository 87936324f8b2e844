"""How a tensor lies on the ranks, in the compiler's terms and in DTensor's."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch._prims_common import make_contiguous_strides_for
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor.placement_types import _StridedShard

from ... import _native
from ..._errors import Error
from ..._mesh import Mesh
from ..._text import quote
from ..graph.cuts import Axis, Cut, mesh_axes
from ..graph.description import Description, Port, Sharding
from ..placements import to_text
from .owners import find_owners, mesh_of_owners


class Layout(NamedTuple):
    sharding: Sharding
    # For lengths or offsets: the name of their jagged cut, or of each row's.
    names_rows: str | tuple[str, ...] | None = None
    holds_lengths: bool = False
    within: str | None = None

    @classmethod
    def replicated(cls, rank: int) -> "Layout":
        return cls(Sharding((Cut(),) * rank))

    @classmethod
    def of_port(cls, port: Port) -> "Layout":
        given, names = port.attributes, port.attributes.get("serrate.rows")
        names = tuple(names) if isinstance(names, list) else names
        return cls(port.sharding, names, "serrate.lengths" in given, given.get("serrate.within"))

    @classmethod
    def of_tensor(cls, x: torch.Tensor, mesh: Mesh, device_mesh: Any) -> "Layout":
        """A pending sum counts as resolved."""
        if not isinstance(x, DTensor):
            return cls.replicated(x.dim())
        owners = find_owners(x.device_mesh, device_mesh) or {}
        placements = [
            f"On({owners[axis]})" if axis in owners else Replicate() if each.is_partial() else each
            for axis, each in enumerate(x.placements)
        ]
        return read_layout(to_text(placements), mesh, x.dim())

    @property
    def cuts(self) -> tuple[Cut, ...]:
        return self.sharding.splits

    @property
    def axes(self) -> list[Axis]:
        return [axis for cut in self.cuts for axis in cut.axes]

    @property
    def owners(self) -> dict[Axis, int]:
        """Along each of these axes, only one coordinate has any of the tensor."""
        return {x: at for cut in self.cuts for x, at in zip(cut.axes, cut.owners, strict=False)}

    @property
    def is_jagged(self) -> bool:
        """No DTensor can be cut like this."""
        return any(cut.rows or cut.has_fenceposts for cut in self.cuts)

    def with_cuts(self, cuts: Sequence[Cut], **changes: Any) -> "Layout":
        return self._replace(sharding=self.sharding._replace(splits=tuple(cuts), **changes))

    def nearest(self, allowed: Collection[Axis]) -> "Layout":
        """One that a rank's own tensors can have: split by those axes only, in the mesh's order."""
        cuts = []
        for cut in self.cuts:
            axes = tuple(sorted(x for x in cut.axes[len(cut.owners) :] if x in allowed))
            cuts.append(cut._replace(axes=axes, owners=()) if axes else Cut())
        is_local = bool(cuts) and cuts[-1].has_fenceposts
        return self._replace(sharding=Sharding(tuple(cuts), is_local=is_local))

    def without(self, axes: Sequence[Axis]) -> "Layout":
        owners = self.owners
        kept = (tuple(x for x in cut.axes if x not in axes) for cut in self.cuts)
        return self.with_cuts(
            [Cut(each, owners=tuple(owners[x] for x in each if x in owners)) for each in kept]
        )

    def spell(self, mesh: Mesh, named: Collection[str | None] | None = None) -> str:
        """If there are `named` jagged cuts, it leaves any other to propagation."""

        def listed(axes: Sequence[Axis]) -> str:
            owners = {axis: f" = {at}" for axis, at in self.owners.items()}
            names = (quote(mesh.axis_names[x.mesh_axis]) + owners.get(x, "") for x in axes)
            return "{" + ", ".join(names) + "}"

        def split(cut: Cut) -> str:
            rows = f" by {quote(cut.rows)}" if cut.rows else ""
            return (
                "?"
                if rows and named is not None and cut.rows not in named
                else listed(cut.axes) + rows + " fenceposts" * cut.has_fenceposts
            )

        parts = ["@mesh", f"[{', '.join(splits := list(map(split, self.cuts)))}]"]
        if self.sharding.partial:
            parts.append(f"partial sum {listed(self.sharding.partial)}")
        if self.sharding.is_local and splits[-1] != "?":
            parts.append(f"local {listed(self.cuts[-1].axes)}")
        return f"#serrate.sharding<{', '.join(parts)}>"

    def spell_attributes(self, mesh: Mesh) -> str:
        attributes, names = [f"serrate.sharding = {self.spell(mesh)}"], self.names_rows
        if names is not None:
            spelled = (
                quote(names) if isinstance(names, str) else f"[{', '.join(map(quote, names))}]"
            )
            attributes.append(f"serrate.rows = {spelled}")
            attributes.append("serrate.lengths" if self.holds_lengths else "serrate.offsets")
        if self.within is not None:
            attributes.append(f"serrate.within = {quote(self.within)}")
        return ", ".join(attributes)

    def placements(self, mesh_shape: Sequence[int]) -> tuple[Any, ...]:
        found: list[Any] = [
            Partial() if axis in self.sharding.partial else Replicate()
            for axis in mesh_axes(mesh_shape)
        ]
        for dim, cut in enumerate(self.cuts):
            for at, axis in enumerate(axes := cut.axes[len(cut.owners) :]):
                factor = math.prod(x.size for x in axes[:at] if x.mesh_axis > axis.mesh_axis)
                found[axis.mesh_axis] = (
                    _StridedShard(dim, split_factor=factor) if factor > 1 else Shard(dim)
                )
        return tuple(found)

    def check_fits_dtensor(
        self, name: str, shape: Sequence[int], mesh_shape: Sequence[int]
    ) -> None:
        if self.sharding.partial or not set(self.axes) <= set(mesh_axes(mesh_shape)):
            raise Error(f"{name} can't be partial, nor be split by a part of an axis")
        if any(cut.owners for cut in self.cuts[1:]):
            raise Error(f"{name} can have an owner only in its first dimension")
        for size, cut in zip(shape, self.cuts, strict=False):
            axes = cut.axes[len(cut.owners) :]
            if list(axes) != sorted(axes) and size % math.prod(x.size for x in axes):
                raise Error(
                    f"{name} is split against the mesh's order, which must divide its {size} evenly"
                )


@functools.lru_cache(maxsize=256)
def read_layout(text: str, mesh: Mesh, rank: int) -> Layout:
    """From a sharding in any notation."""
    if not text.startswith("#"):
        text = _native.read_sharding(text, mesh.axis_names, mesh.axis_sizes, rank)
    argument = f"%x: tensor<{'?x' * rank}f32> {{serrate.sharding = {text}}}"
    module = f"{mesh._declaration()}\nfunc.func @main({argument}) {{ return }}"
    compilation = _native.Compilation.create(module.encode(), b"placements", None)
    return Layout.of_port(Description(compilation.describe()).arguments[0])


@functools.lru_cache(maxsize=4096)
def _spec(device_mesh: Any, layout: Layout, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    meta = TensorMeta(torch.Size(shape), make_contiguous_strides_for(shape), dtype)
    owners = tuple(sorted((axis.mesh_axis, at) for axis, at in layout.owners.items()))
    holders = mesh_of_owners(device_mesh, owners) if owners else device_mesh
    return DTensorSpec(holders, layout.placements(device_mesh.shape), tensor_meta=meta)


def to_dtensor(shard: torch.Tensor, device_mesh: Any, layout: Layout, shape: Sequence[int]) -> Any:
    """This is `DTensor.from_local` without its autograd node, which costs more than a small op."""
    return DTensor(
        shard, _spec(device_mesh, layout, tuple(shape), shard.dtype), requires_grad=False
    )


def shard_of(x: torch.Tensor) -> torch.Tensor:
    return x._local_tensor if isinstance(x, DTensor) else x
