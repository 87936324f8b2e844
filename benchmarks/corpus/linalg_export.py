"""Turns JAX's StableHLO into linalg on tensors, using the passes inside jaxlib.

`stablehlo-legalize-to-linalg` leaves `while` and `scatter` alone, so both are
rewritten here into `scf.for` loops first.
"""

from __future__ import annotations

import re

import jagged
from jax.interpreters import mlir
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs._mosaic_gpu_ext import register_inliner_extensions
from jaxlib.mlir.dialects import func, mhlo, stablehlo

stablehlo.register_stablehlo_passes()
mhlo.register_mhlo_passes()

MARKER = "constraint_marker_"
INDEX_CONSTANT = "arith.constant {} : index"


def run_pipeline(module: ir.Module, pipeline: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)


def find_ops(module: ir.Module, name: str) -> list[ir.Operation]:
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name == name:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def parse_sharding(attribute: ir.Attribute) -> list[list[str]]:
    """Returns the axis names on each dimension of an `#sdy.sharding`."""
    dimensions = re.findall(r"\{([^}]*)\}", str(attribute))
    return [re.findall(r'"(\w+)"', dimension) for dimension in dimensions]


def replace_with_call(module: ir.Module, op: ir.Operation, callee: str) -> None:
    """Adds the function in the text `callee` and calls it in place of `op`."""
    parsed = ir.Module.parse(callee)
    function = parsed.body.operations[0]
    name = ir.StringAttr(function.attributes["sym_name"]).value
    module.body.append(function)
    with ir.InsertionPoint(op):
        call = func.CallOp([op.result.type], name, list(op.operands))
    op.result.replace_all_uses_with(call.result)
    op.erase()


def scatter_function(op: ir.Operation, name: str) -> str:
    """Returns a loop nest that performs the floating-point scatter-add `op`."""
    if op.regions[0].blocks[0].operations[0].name != "stablehlo.add":
        raise NotImplementedError("only scatter-add is supported")
    dims = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    target, indices, updates = (ir.RankedTensorType(v.type) for v in op.operands)
    if dims.index_vector_dim != indices.rank - 1 or len(dims.scattered_dims_to_operand_dims) != 1:
        raise NotImplementedError("only one trailing index per update is supported")

    loops = [f"%i{d}" for d in range(updates.rank)]
    outer = [v for d, v in enumerate(loops) if d not in dims.update_window_dims]
    window = (loops[d] for d in dims.update_window_dims)
    (scattered,) = dims.scattered_dims_to_operand_dims
    fixed = {scattered: "%row"}
    for d, source in zip(dims.input_batching_dims, dims.scatter_indices_batching_dims, strict=True):
        fixed[d] = outer[source]
    position = ", ".join(fixed.get(d) or next(window) for d in range(target.rank))

    bounds = [f"%n{d} = {INDEX_CONSTANT.format(n)}" for d, n in enumerate(updates.shape)]
    innermost = f"%t{updates.rank}"
    text = f"""
        %index = tensor.extract %indices[{", ".join([*outer, "%zero"])}] : {indices}
        %row = arith.index_cast %index : {indices.element_type} to index
        %inside = arith.cmpi ult, %row, %rows : index
        %r{updates.rank} = scf.if %inside -> {target} {{
          %old = tensor.extract {innermost}[{position}] : {target}
          %update = tensor.extract %updates[{", ".join(loops)}] : {updates}
          %sum = arith.addf %old, %update : {target.element_type}
          %new = tensor.insert %sum into {innermost}[{position}] : {target}
          scf.yield %new : {target}
        }} else {{
          scf.yield {innermost} : {target}
        }}"""
    for d in reversed(range(updates.rank)):
        text = f"""
        %r{d} = scf.for %i{d} = %zero to %n{d} step %one
            iter_args(%t{d + 1} = %t{d}) -> {target} {{{text}
          scf.yield %r{d + 1} : {target}
        }}"""
    return f"""
      func.func private @{name}(%t0: {target}, %indices: {indices}, %updates: {updates})
          -> {target} {{
        %zero = {INDEX_CONSTANT.format(0)}
        %one = {INDEX_CONSTANT.format(1)}
        %rows = {INDEX_CONSTANT.format(target.shape[scattered])}
        {" ".join(bounds)}{text}
        return %r0 : {target}
      }}"""


def create(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    return ir.Operation.create(name, [result], list(operands)).result


def index_constant(value: int) -> ir.Value:
    index = ir.IndexType.get()
    attributes = {"value": ir.IntegerAttr.get(index, value)}
    return ir.Operation.create("arith.constant", [index], attributes=attributes).result


def rewrite_scan(op: ir.Operation) -> None:
    """Rewrites the `while` of a `lax.scan`, which counts up from 0, as `scf.for`."""
    condition, body = (region.blocks[0] for region in op.regions)
    compare = list(condition.operations)[-1].operands[0].owner
    counter = ir.BlockArgument(compare.operands[0]).arg_number
    trips = ir.DenseIntElementsAttr(compare.operands[1].owner.attributes["value"])[0]
    types = [result.type for result in op.results]
    with ir.InsertionPoint(op):
        bounds = [index_constant(value) for value in (0, trips, 1)]
        loop = ir.Operation.create("scf.for", types, [*bounds, *op.operands], regions=1)
    block = loop.regions[0].blocks.append(ir.IndexType.get(), *types)
    step, *carried = block.arguments
    *inner, terminator = body.operations
    with ir.InsertionPoint(block):
        scalar = create("arith.index_cast", ir.IntegerType.get_signless(32), step)
        carried[counter] = create("tensor.from_elements", types[counter], scalar)
        for old, new in zip(body.arguments, carried, strict=True):
            old.replace_all_uses_with(new)
        end = ir.Operation.create("scf.yield", [], list(terminator.operands))
    for moved in inner:
        moved.move_before(end)
    for old, new in zip(op.results, loop.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def remove_attributes(op: ir.Operation, *names: str) -> None:
    for name in names:
        if name in op.attributes:
            del op.attributes[name]


def declare_jagged_functions(module: ir.Module) -> None:
    """Drops the bodies of the jagged operators, so that they stay as calls."""
    for function in find_ops(module, "func.func"):
        name = ir.StringAttr(function.attributes["sym_name"]).value
        if name.startswith(jagged.NAMES):
            signature = ir.TypeAttr(function.attributes["function_type"]).value
            with ir.InsertionPoint(function):
                func.FuncOp(name, signature, visibility="private")
            function.erase()


def export_linalg(text: str, *, named_ops: bool = True) -> tuple[str, list[list[list[str]]]]:
    """Returns the module, with constraints and jagged ops as calls, and the constraints' axes."""
    with mlir.make_ir_context() as context, ir.Location.unknown():
        # Without this, `inline` succeeds but leaves every `func.call` in place.
        register_inliner_extensions(context)
        module = ir.Module.parse(text)
        # An empty run loads the dialects that the rewrites below create ops from.
        run_pipeline(ir.Module.create(), "stablehlo-legalize-to-linalg")
        declare_jagged_functions(module)
        run_pipeline(module, "symbol-dce,func.func(chlo-legalize-to-stablehlo),inline")

        specs = []
        for i, op in enumerate(find_ops(module, "sdy.sharding_constraint")):
            specs.append(parse_sharding(op.attributes["sharding"]))
            tensor = op.result.type
            replace_with_call(module, op, f"func.func private @{MARKER}{i}({tensor}) -> {tensor}")
        for i, op in enumerate(find_ops(module, "stablehlo.scatter")):
            replace_with_call(module, op, scatter_function(op, f"scatter_{i}"))
        for op in find_ops(module, "stablehlo.while"):
            rewrite_scan(op)
        for op in find_ops(module, "func.func"):
            remove_attributes(op, "arg_attrs", "res_attrs")
        for op in find_ops(module, "sdy.mesh"):
            op.erase()
        remove_attributes(module.operation, "sym_name", "mhlo.num_partitions", "mhlo.num_replicas")

        option = f"enable-primitive-ops={str(named_ops).lower()}"
        run_pipeline(module, f"inline,stablehlo-legalize-to-linalg{{{option}}},canonicalize,cse")
        exported = module.operation.get_asm(enable_debug_info=False)
    if leftovers := set(re.findall(r"\b(?:stablehlo|chlo|mhlo|sdy)\.\w+", exported)):
        raise NotImplementedError(f"not lowered: {sorted(leftovers)}")
    return exported, specs
