"""Restores the Shardy ops that an export for an older StableHLO stores as custom calls.

A manual computation is stored as three ops, of which the first and the last may be absent:

    %shard = stablehlo.custom_call @xla.sdy.GlobalToLocalShape(%x)  // in_shardings, manual_axes
    %local = call @xla.sdy.manual_computation_body(%shard)
    %y = stablehlo.custom_call @xla.sdy.LocalToGlobalShape(%local)  // out_shardings, manual_axes
"""

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, sdy, stablehlo

from .finding import find_all
from .places import Unsupported

# For each target: Shardy's op, its attribute, and the name under which that is stored.
_STORED_OPS = {
    "xla.sdy.ShardingGroup": ("sdy.sharding_group", "group_id", "sharding_group_id"),
    "xla.sdy.PropagationBarrier": (
        "sdy.propagation_barrier",
        "allowed_direction",
        "allowed_direction",
    ),
}


def restore_shardy_ops(module: ir.Module) -> None:
    """The meshes and the `sdy.sharding` attributes have been restored already."""
    for op in find_all(module, stablehlo.CustomCallOp):
        target = _target(op)
        if target == "Sharding" and "sdy.sharding" in op.attributes:
            (sharding,) = sdy.TensorShardingPerValueAttr(op.attributes["sdy.sharding"]).shardings
            _replace(op, "sdy.sharding_constraint", {"sharding": sharding})
        elif target in _STORED_OPS:
            name, attribute, stored_as = _STORED_OPS[target]
            _replace(op, name, {attribute: _stored(op, stored_as)})
    for op in find_all(module, func.CallOp):
        if "xla.sdy." in (callee := op.attributes["callee"].value) and "manual_comp" in callee:
            _restore_manual_computation(op)


def _target(op: ir.Operation | ir.Block) -> str:
    is_call = getattr(op, "name", "") == "stablehlo.custom_call"
    return op.attributes["call_target_name"].value if is_call else ""


def _stored(op: ir.Operation, name: str) -> ir.Attribute:
    try:
        text = op.attributes["mhlo.frontend_attributes"][f"xla.sdy.{name}"].value
        return ir.Attribute.parse(text)
    except (KeyError, ir.MLIRError):
        raise Unsupported(f"a call to {_target(op)} has no valid xla.sdy.{name}") from None


def _replace(op: ir.Operation, name: str, attributes: dict[str, ir.Attribute]) -> None:
    """A second operand only repeats the first one's symbolic shape."""
    with ir.InsertionPoint(op), op.location:
        new = ir.Operation.create(name, op.results.types, [op.operands[0]], attributes)
    for old_result, result in zip(op.results, new.results, strict=True):
        old_result.replace_all_uses_with(result)
    op.erase()


def _restore_manual_computation(call: ir.Operation) -> None:
    before = [value.owner.operation for value in call.operands if isinstance(value, ir.OpResult)]
    after = [use.owner.operation for value in call.results for use in value.uses]
    split = next((op for op in before if _target(op) == "xla.sdy.GlobalToLocalShape"), None)
    join = next((op for op in after if _target(op) == "xla.sdy.LocalToGlobalShape"), None)
    if (
        (split or join) is None
        or list(call.operands) != (list(split.results) if split else [])
        or list(call.results) != (list(join.operands) if join else [])
    ):
        return  # The custom calls, or the collectives of the body, are then refused by name.
    none = sdy.TensorShardingPerValueAttr.get([])
    attributes = {
        "manual_axes": _stored(split or join, "manual_axes"),
        "in_shardings": _stored(split, "in_shardings") if split else none,
        "out_shardings": _stored(join, "out_shardings") if join else none,
    }
    operands, results = list(split.operands) if split else [], list(join.results) if join else []
    with ir.InsertionPoint(call), call.location:
        types = [value.type for value in results]
        manual = ir.Operation.create(
            "sdy.manual_computation", types, operands, attributes, regions=1
        )
        block = manual.regions[0].blocks.append(*(value.type for value in call.operands))
        with ir.InsertionPoint(block):
            sdy.return_(list(call.results))
    call.move_before(block.operations[0])
    for i, argument in enumerate(block.arguments):
        call.operands[i] = argument
    for old_result, result in zip(results, manual.results, strict=True):
        old_result.replace_all_uses_with(result)
    for op in filter(None, (join, split)):
        if not any(True for value in op.results for _ in value.uses):
            op.erase()
