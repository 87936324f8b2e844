"""The collectives in a manual computation. StableHLO lists devices where Serrate names axes."""

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from . import expansions
from .copier import Copier, Rewrite, Values
from .grid import Axis, axes_attribute
from .matching import expand, find_combiner
from .places import Unsupported
from .shifts import find_shifts, shift


def _integer(value: int, width: int = 64) -> ir.IntegerAttr:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(width), value)


def _on_mesh(
    name: str, type: ir.Type, operands: Values, axes: tuple[Axis, ...], **more: ir.Attribute
) -> ir.Value:
    attributes = {"mesh": ir.FlatSymbolRefAttr.get("mesh"), "axes": axes_attribute(axes), **more}
    return ir.Operation.create(f"serrate.{name}", [type], operands, attributes).result


def _reshape(value: ir.Value, shape: list[int]) -> ir.Value:
    return stablehlo.reshape(ir.RankedTensorType.get(shape, value.type.element_type), value)


def _coordinate(axes: tuple[Axis, ...]) -> ir.Value:
    """This device's index along `axes`, as a `tensor<i32>`."""
    if not axes:
        return stablehlo.constant(ir.DenseElementsAttr.get(np.int32(0)))
    i32 = ir.IntegerType.get_signless(32)
    index = _on_mesh("coordinate", ir.IndexType.get(), [], axes)
    scalar = ir.Operation.create("arith.index_cast", [i32], [index]).result
    type = ir.RankedTensorType.get([], i32)
    return ir.Operation.create("tensor.from_elements", [type], [scalar]).result


def _device_table(copier: Copier, op: ir.Operation, name: str) -> np.ndarray:
    """The devices that the attribute `name` lists, if it does list devices and not replicas."""
    has_channel = (
        "channel_handle" in op.attributes
        and stablehlo.ChannelHandle(op.attributes["channel_handle"]).handle > 0
    )
    always_has_devices = op.name in ("stablehlo.all_to_all", "stablehlo.collective_permute")
    lists_devices = has_channel and (always_has_devices or "use_global_device_ids" in op.attributes)
    if not lists_devices and copier.grid.device_count > 1:
        raise Unsupported("{primitive} between replicas, and not between the devices of a mesh")
    if not isinstance(op.attributes[name], ir.DenseIntElementsAttr):
        raise Unsupported(f"{{primitive}} with {name} that are no table of devices")
    table = ir.DenseIntElementsAttr(op.attributes[name])
    return np.array([table[i] for i in range(len(table))], np.int64).reshape(table.type.shape)


def _group_axes(copier: Copier, op: ir.Operation, is_ordered: bool = True) -> tuple[Axis, ...]:
    groups = _device_table(copier, op, "replica_groups")
    axes = copier.grid.find_group_axes(groups if is_ordered else np.sort(groups))
    if axes is None:
        raise Unsupported(
            f"{{primitive}} in groups that lie along no axes of the mesh {copier.grid}"
        )
    if not copier.grid.is_within(axes, copier.manual_axes):
        raise Unsupported("{primitive} along an axis that no shard_map has made manual")
    return axes


def _combiner(op: ir.Operation) -> ir.Attribute:
    if (combiner := find_combiner(op.regions[0])) is None:
        raise Unsupported("{primitive} with a function of its own")
    return _integer(combiner, 32)


def _widened(op: ir.Operation, operands: Values) -> Values:
    """A reduction's results may have wider elements than its operands."""
    return [
        x
        if x.type.element_type == result.type.element_type
        else stablehlo.convert(ir.RankedTensorType.get(x.type.shape, result.type.element_type), x)
        for x, result in zip(operands, op.results, strict=True)
    ]


def _all_reduce(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    operands = _widened(op, operands)
    if not (axes := _group_axes(copier, op, is_ordered=False)):
        return operands
    return [_on_mesh("all_reduce", x.type, [x], axes, combiner=_combiner(op)) for x in operands]


def _reduce_scatter(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    operands = _widened(op, operands)
    if not (axes := _group_axes(copier, op)):
        return operands
    more = {"combiner": _combiner(op), "dim": op.attributes["scatter_dimension"]}
    return [_on_mesh("reduce_scatter", op.result.type, operands, axes, **more)]


def _gather(copier: Copier, x: ir.Value, axes: tuple[Axis, ...], dimension: int) -> ir.Value:
    shape = x.type.shape
    shape[dimension] *= copier.grid.count(axes)
    type = ir.RankedTensorType.get(shape, x.type.element_type)
    return _on_mesh("all_gather", type, [x], axes, dim=_integer(dimension)) if axes else x


def _all_gather(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    axes, dimension = _group_axes(copier, op), op.attributes["all_gather_dim"].value
    return [_gather(copier, x, axes, dimension) for x in operands]


def _all_to_all(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    if not (axes := _group_axes(copier, op)):
        return operands
    count = copier.grid.count(axes)

    def move(x: ir.Value, split: int, concat: int) -> ir.Value:
        shape = x.type.shape
        if split == concat:
            # Serrate's op needs two dimensions, so the pieces are stacked along a new one.
            stacked = _reshape(x, [*shape[:split], 1, *shape[split:]])
            return _reshape(move(stacked, split + 1, split), shape)
        shape[split] //= count
        shape[concat] *= count
        type = ir.RankedTensorType.get(shape, x.type.element_type)
        dimensions = {"split_dim": _integer(split), "concat_dim": _integer(concat)}
        return _on_mesh("all_to_all", type, [x], axes, **dimensions)

    split, concat = (op.attributes[f"{name}_dimension"].value for name in ("split", "concat"))
    return [move(x, split, concat) for x in operands]


def _collective_permute(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    grid, manual = copier.grid, copier.manual_axes
    sources, targets = _device_table(copier, op, "source_target_pairs").T
    if max(sources.max(initial=0), targets.max(initial=0)) >= grid.device_count:
        raise Unsupported(f"{{primitive}} between devices that the mesh {grid} does not have")
    moved = tuple(
        axis
        for axis in manual
        if np.diff(grid.coordinates([axis])[[sources, targets]], axis=0).any()
    )
    # For each device: the index along `moved` of the one that sends to it, or -1.
    senders = np.full(grid.device_count, -1)
    senders[targets] = grid.coordinates(moved)[sources]
    table = np.full(grid.count(manual), -1)
    table[grid.coordinates(manual)] = senders
    free = np.arange(grid.device_count) - grid.offsets(manual)
    if (table[grid.coordinates(manual)] != senders).any() or (free[sources] != free[targets]).any():
        raise Unsupported("{primitive} along an axis that no shard_map has made manual")

    (x,) = operands
    stacked = _reshape(x, [1, *x.type.shape])
    for axes in dict.fromkeys([moved, moved[::-1]]) if moved else ():
        indices = grid.coordinates(axes)
        if shifts := find_shifts(
            indices[sources], indices[targets], grid.count(axes), grid.device_count
        ):
            return [_reshape(shift(stacked, axes, grid.count(axes), shifts), x.type.shape)]
    # Serrate has no collective for any pairs, so each device chooses among all the shards.
    shards = _gather(copier, stacked, moved, 0)
    return expand(copier, expansions.choose, [shards, _coordinate(manual)], tuple(table.tolist()))


def _partition_id(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    axes = tuple(Axis(name) for name, size in copier.grid.sizes.items() if size > 1)
    if not copier.grid.is_within(axes, copier.manual_axes):
        raise Unsupported("a device's number, where not every axis is manual")
    return [stablehlo.convert(op.result.type, _coordinate(axes))]


def _replica_id(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    """A module of several replicas is refused as a whole."""
    return [stablehlo.convert(op.result.type, _coordinate(()))]


COLLECTIVES: dict[str, Rewrite] = {
    "stablehlo.all_reduce": _all_reduce,
    "stablehlo.reduce_scatter": _reduce_scatter,
    "stablehlo.all_gather": _all_gather,
    "stablehlo.all_to_all": _all_to_all,
    "stablehlo.collective_permute": _collective_permute,
    "stablehlo.partition_id": _partition_id,
    "stablehlo.replica_id": _replica_id,
}
