"""StableHLO's loops and branches as scf's."""

from collections.abc import Iterable

from jaxlib.mlir import ir

from .copier import Copier, Values


def _create(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    return ir.Operation.create(name, [result], list(operands)).result


def _scalar(tensor: ir.Value) -> ir.Value:
    return _create("tensor.extract", tensor.type.element_type, tensor)


def _index(value: int) -> ir.Value:
    attributes = {"value": ir.IntegerAttr.get(ir.IndexType.get(), value)}
    return ir.Operation.create("arith.constant", [ir.IndexType.get()], [], attributes).result


def _producer(value: ir.Value, name: str) -> ir.Operation | None:
    op = getattr(value.owner, "operation", None)
    return op if op is not None and op.name == name else None


def _constant(copier: Copier, value: ir.Value) -> int | None:
    op = _producer(copier.copies.get(value, value), "stablehlo.constant")
    return None if op is None else int(ir.DenseIntElementsAttr(op.attributes["value"])[0])


def _find_counter(copier: Copier, op: ir.Operation) -> tuple[int, int, int] | None:
    """If the loop counts up by one between constants: which carried value does, and those two."""
    condition, body = (region.blocks[0] for region in op.regions)
    compare = _producer(condition.operations[-1].operands[0], "stablehlo.compare")
    if (
        compare is None
        or "LT" not in str(compare.attributes["comparison_direction"])
        or str(compare.operands[0].type) not in ("tensor<i32>", "tensor<i64>")
        or compare.operands[0] not in list(condition.arguments)
    ):
        return None
    counter = list(condition.arguments).index(compare.operands[0])
    step = _producer(body.operations[-1].operands[counter], "stablehlo.add")
    if step is None or step.operands[0] != body.arguments[counter]:
        return None
    first, end, stride = (
        _constant(copier, value)
        for value in (op.operands[counter], compare.operands[1], step.operands[1])
    )
    return None if first is None or end is None or stride != 1 else (counter, first, end)


def rewrite_while(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    """A scan becomes an `scf.for`, so that the plan knows how often its body runs."""
    condition, body = (region.blocks[0] for region in op.regions)
    types = [value.type for value in operands]
    if found := _find_counter(copier, op):
        counter, first, end = found
        bounds = [_index(value) for value in (first, end, 1)]
        loop = ir.Operation.create("scf.for", types, [*bounds, *operands], regions=1)
        block = loop.regions[0].blocks.append(ir.IndexType.get(), *types)
        position, *carried = block.arguments
        with ir.InsertionPoint(block):
            scalar = _create("arith.index_cast", types[counter].element_type, position)
            carried[counter] = _create("tensor.from_elements", types[counter], scalar)
            ir.Operation.create("scf.yield", [], copier.copy_block(body, carried))
        return loop.results

    loop = ir.Operation.create("scf.while", types, operands, regions=2)
    before, after = (region.blocks.append(*types) for region in loop.regions)
    with ir.InsertionPoint(before):
        (holds,) = copier.copy_block(condition, before.arguments)
        ir.Operation.create("scf.condition", [], [_scalar(holds), *before.arguments])
    with ir.InsertionPoint(after):
        ir.Operation.create("scf.yield", [], copier.copy_block(body, after.arguments))
    return loop.results


def rewrite_if(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    choice = ir.Operation.create("scf.if", op.results.types, [_scalar(operands[0])], regions=2)
    _copy_branches(copier, op.regions, choice)
    return choice.results


def rewrite_case(copier: Copier, op: ir.Operation, operands: Values) -> Values:
    """The last branch also serves every index that is out of range."""
    *numbered, last = op.regions
    switch = ir.Operation.create(
        "scf.index_switch",
        [result.type for result in op.results],
        [_create("arith.index_cast", ir.IndexType.get(), _scalar(operands[0]))],
        {"cases": ir.DenseI64ArrayAttr.get(list(range(len(numbered))))},
        regions=len(op.regions),
    )
    _copy_branches(copier, [last, *numbered], switch)
    return switch.results


def _copy_branches(copier: Copier, branches: Iterable[ir.Region], op: ir.Operation) -> None:
    for branch, region in zip(branches, op.regions, strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            ir.Operation.create("scf.yield", [], copier.copy_block(branch.blocks[0], []))
