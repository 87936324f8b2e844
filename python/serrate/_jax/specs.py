"""Trees of PartitionSpecs."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from serrate._errors import Error
from serrate._jax.to_linalg import Sharding
from serrate._mesh import Mesh


def spec_for_each_leaf(specs: Any, tree: Any, what: str) -> list[Any]:
    """`specs` is a prefix of `tree`."""
    leaves, prefix = jax.tree.flatten(specs, is_leaf=lambda spec: spec is None)
    try:
        subtrees = prefix.flatten_up_to(tree)
    except ValueError as error:
        raise Error(
            f"{what} must be a prefix of the tree that it describes, with a PartitionSpec or None "
            f"at each leaf:\n  {what}: {prefix}\n  the tree: {jax.tree.structure(tree)}"
        ) from error
    return [
        spec
        for spec, subtree in zip(leaves, subtrees, strict=True)
        for _ in jax.tree.leaves(subtree)
    ]


def own_sharding(value: Any, name: str) -> NamedSharding | None:
    """The sharding that an array or a `ShapeDtypeStruct` was given, if any."""
    if not isinstance(value, jax.Array | jax.ShapeDtypeStruct) or isinstance(
        value, jax.core.Tracer
    ):
        return None
    sharding = value.sharding
    if sharding is None or not getattr(value, "committed", True):
        return None
    if isinstance(sharding, NamedSharding):
        return None if sharding.mesh.empty else sharding
    if sharding.is_fully_replicated:
        return None
    raise Error(f"{name} has a {type(sharding).__name__}, whose axes have no names; give it a spec")


def read_spec(spec: Any, shape: Sequence[int], mesh: Mesh, name: str) -> Sharding | None:
    if isinstance(spec, NamedSharding):
        spec = spec.spec
    if spec is None:
        return None
    if not isinstance(spec, PartitionSpec):
        raise TypeError(f"the spec of {name} must be a PartitionSpec or None, not {spec!r}")
    entries = [*spec.partitions, *[None] * (len(shape) - len(spec))]
    if any(entry is not None for entry in entries[len(shape) :]):
        raise Error(f"{name} has the shape {tuple(shape)}, too few dimensions for {spec}")
    axes = [
        None
        if entry is PartitionSpec.UNCONSTRAINED
        else (entry if isinstance(entry, tuple) else () if entry is None else (entry,))
        for entry in entries[: len(shape)]
    ]
    used = [axis for names in axes for axis in names or ()] + list(spec.unreduced)
    for axis in used:
        if axis not in mesh.axis_names:
            raise Error(f"the spec of {name} is {spec}, but {mesh} has no axis {axis!r}")
        if used.count(axis) > 1:
            raise Error(f"the spec of {name} is {spec}, which uses the axis {axis!r} twice")
    return Sharding.from_names(axes, [axis for axis in mesh.axis_names if axis in spec.unreduced])
