"""Finds ops without a call into Python for each of the others."""

from jaxlib.mlir import ir


def find_all(module: ir.Module, kind: type[ir.OpView]) -> list[ir.Operation]:
    found = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(collect, op_class=kind)
    return found
