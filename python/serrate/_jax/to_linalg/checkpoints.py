"""`jax.checkpoint` puts a barrier before what it computes again, which must not be merged away."""

from jaxlib.mlir import ir

from .copier import Copier, Values

# No pass knows this op, so none looks through it.
_BARRIER = "serrate.checkpoint"


def keep_apart(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    def is_large(x: ir.Value) -> bool:
        is_tensor = isinstance(x.type, ir.RankedTensorType)
        return is_tensor and x.type.rank > 0 and isinstance(x.type.element_type, ir.FloatType)

    return [
        ir.Operation.create(_BARRIER, [x.type], [x]).result if is_large(x) else x for x in operands
    ]


def mark_recomputed(module: ir.Module) -> bool:
    """Replaces each barrier by a mark on the ops that read it. Returns whether there was any."""
    barriers = []

    def find(op: ir.Operation) -> ir.WalkResult:
        barriers.extend([op] * (op.name == _BARRIER))
        return ir.WalkResult.ADVANCE

    module.operation.walk(find)
    for barrier in barriers:
        for use in barrier.result.uses:
            if use.owner.results:
                use.owner.attributes["serrate.recomputed"] = ir.UnitAttr.get()
        barrier.result.replace_all_uses_with(barrier.operands[0])
        barrier.erase()
    return bool(barriers)
