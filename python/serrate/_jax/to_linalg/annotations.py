"""Shardy's ops as Serrate's. jaxlib does not know Serrate's dialect, so they have generic form."""

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from .copier import Copier, Rewrite, Values
from .grid import axes_attribute
from .places import Unsupported

# On global tensors these only change the sharding, so partitioning finds the same collective.
_COLLECTIVES = (
    "all_gather",
    "all_reduce",
    "all_slice",
    "all_to_all",
    "collective_permute",
    "reduce_scatter",
    "replicated_to_unreduced",
    "sharded_to_unreduced",
)


def _annotating(name: str, attribute: str) -> Rewrite:
    def annotate(copier: Copier, op: ir.Operation, operands: Values) -> Values:
        if attribute not in op.attributes:
            return operands
        return [copier.annotate(operands[0], copier.reader.read(op.attributes[attribute]), name)]

    return annotate


def _constant(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    attributes = {"value": op.attributes["value"]}
    return ir.Operation.create("stablehlo.constant", op.results.types, [], attributes).results


def _group(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    id = op.attributes["group_id"]
    if copier.group_members is not None:
        id = ir.IntegerAttr.get(id.type, next(copier.group_members) // 2)
    ir.Operation.create("serrate.sharding_group", [], operands, {"id": id})
    return []


def _barrier(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    # Both dialects number the directions alike.
    attributes = {"allowed": op.attributes["allowed_direction"]}
    name = "serrate.propagation_barrier"
    return ir.Operation.create(name, op.results.types, operands, attributes).results


def _named_computation(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    inputs = copier.annotate_each(operands, op, "in_shardings")
    results = copier.copy_block(op.regions[0].blocks[0], inputs)
    return copier.annotate_each(results, op, "out_shardings")


def _manual_computation(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    sides = ("in_shardings", "out_shardings")
    shardings = [
        each
        for side in sides
        for each in sdy.TensorShardingPerValueAttr(op.attributes[side]).shardings
    ]
    if not shardings:
        raise Unsupported("shard_map with neither arguments nor results")
    names = list(sdy.ManualAxesAttr(op.attributes["manual_axes"]))
    axes = copier.reader.read_manual_axes(names, shardings[0])
    inner, body = copier.within_manual(axes), op.regions[0].blocks[0]
    if not axes:
        return _named_computation(inner, op, operands)
    attributes = {"mesh": ir.FlatSymbolRefAttr.get("mesh"), "axes": axes_attribute(axes)}
    for side in sides:
        read = copier.reader.read_each(op.attributes[side])
        attributes[side] = ir.ArrayAttr.get([inner.on_free_axes(s).attribute() for s in read])
    manual = ir.Operation.create(
        "serrate.manual", op.results.types, operands, attributes, regions=1
    )
    block = manual.regions[0].blocks.append(*body.arguments.types)
    with ir.InsertionPoint(block):
        # jaxlib crashes on an op whose parent it does not know. Canonicalizing inlines this one.
        types = [value.type for value in body.operations[-1].operands]
        known = ir.Operation.create("scf.execute_region", types, regions=1)
        ir.Operation.create("serrate.yield", [], known.results)
    with ir.InsertionPoint(known.regions[0].blocks.append()):
        ir.Operation.create("scf.yield", [], inner.copy_block(body, block.arguments))
    return manual.results


ANNOTATIONS: dict[str, Rewrite] = {
    "sdy.sharding_constraint": _annotating("serrate.constrain", "sharding"),
    "sdy.data_flow_edge": _annotating("serrate.constrain", "sharding"),
    "sdy.func_data_flow_edge": _annotating("serrate.constrain", "sharding"),
    "sdy.reshard": _annotating("serrate.reshard", "sharding"),
    **{f"sdy.{name}": _annotating("serrate.reshard", "out_sharding") for name in _COLLECTIVES},
    "sdy.constant": _constant,
    "sdy.sharding_group": _group,
    "sdy.propagation_barrier": _barrier,
    "sdy.named_computation": _named_computation,
    "sdy.manual_computation": _manual_computation,
}
