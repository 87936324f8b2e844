"""Replaces symbolic sizes by numbers, as XLA does before it compiles an exported function."""

import re
from dataclasses import dataclass

import numpy as np
from jax.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, sdy, stablehlo

from .finding import find_all
from .places import Unsupported

_PLATFORM_INDEX = "_platform_index"
_FAILED_ASSERTION = re.compile(r"Input shapes do not match .*?(?= Please see |$)", re.MULTILINE)


@dataclass(frozen=True)
class Sizes:
    """What a call tells about the entry function's arguments."""

    shapes: tuple[tuple[int, ...], ...]
    platform: int | None = None
    """The first argument's value, if that chooses among the platforms of an export."""


def is_symbolic(function: func.FuncOp) -> bool:
    return not all(getattr(type, "has_static_shape", True) for type in function.type.inputs)


def takes_platform(function: func.FuncOp) -> bool:
    return _global_constants(function)[:1] == [_PLATFORM_INDEX]


def check_symbolic(function: func.FuncOp) -> None:
    """Refuses a function whose sizes would not follow from the shapes of a call's arguments."""
    if names := [name for name in _global_constants(function) if name != _PLATFORM_INDEX]:
        raise Unsupported(
            f"the module takes the symbolic size {names[0]!r} as an argument, as jit(f).lower "
            "writes it; use jax.export, which also checks the sizes"
        )
    if any(isinstance(type, ir.UnrankedTensorType) for type in function.type.inputs):
        raise Unsupported(f"@{function.name.value} takes a tensor of unknown rank")
    if function.name.value != "main" and "main" in ir.SymbolTable(function.operation.parent):
        raise Unsupported(f"@{function.name.value} has symbolic sizes, but the module has a @main")


def _global_constants(function: func.FuncOp) -> list[str]:
    name = "jax.global_constant"
    return [each[name].value for each in function.attributes.get("arg_attrs", ()) if name in each]


def fix_arguments(function: func.FuncOp, sizes: Sizes) -> None:
    """Makes `function` a @main of these sizes, which jaxlib's refinement starts from."""
    with ir.InsertionPoint.at_block_begin(function.entry_block):
        if sizes.platform is not None:
            index = stablehlo.constant(ir.DenseElementsAttr.get(np.int32(sizes.platform)))
            index = stablehlo.convert(function.arguments[0].type, index)
            function.arguments[0].replace_all_uses_with(index)
        for argument, shape in zip(function.arguments, sizes.shapes, strict=True):
            if not (symbolic := argument.type).has_static_shape:
                argument.set_type(ir.RankedTensorType.get(shape, symbolic.element_type))
                cast = stablehlo.convert(symbolic, argument)
                argument.replace_all_uses_except(cast, cast.owner.operation)
    type = ir.FunctionType.get(function.arguments.types, function.type.results)
    function.attributes["function_type"] = ir.TypeAttr.get(type)
    function.attributes["sym_name"] = ir.StringAttr.get("main")


def spell_out_shardings(module: ir.Module) -> None:
    """Refinement inlines calls and rebuilds ops, and keeps only those shardings that are ops."""

    def constrain_results(op: ir.Operation) -> ir.WalkResult:
        if "sdy.sharding" in op.attributes and len(op.results) > 0:
            shardings = sdy.TensorShardingPerValueAttr(op.attributes["sdy.sharding"]).shardings
            with ir.InsertionPoint.after(op), op.location:
                for result, sharding in zip(op.results, shardings, strict=True):
                    _constrain_uses(result, sharding)
        return ir.WalkResult.ADVANCE

    module.operation.walk(constrain_results)
    for function in find_all(module, func.FuncOp):
        if function.attributes["sym_name"].value == "main" or not function.regions[0].blocks:
            continue
        block = function.regions[0].blocks[0]
        with ir.InsertionPoint.at_block_begin(block):
            for i, sharding in _signature_shardings(function, "arg_attrs"):
                _constrain_uses(block.arguments[i], sharding)
        with ir.InsertionPoint(end := block.operations[-1]):
            for i, sharding in _signature_shardings(function, "res_attrs"):
                end.operands[i] = sdy.sharding_constraint(end.operands[i], sharding)


def _signature_shardings(function: ir.Operation, key: str) -> list[tuple[int, ir.Attribute]]:
    entries = enumerate(function.attributes.get(key, ()))
    return [(i, each["sdy.sharding"]) for i, each in entries if "sdy.sharding" in each]


def _constrain_uses(value: ir.Value, sharding: ir.Attribute) -> None:
    constrained = sdy.sharding_constraint(value, sharding)
    value.replace_all_uses_except(constrained, constrained.owner.operation)


def refine(module: ir.Module) -> ir.Module:
    """Works out every size from those of @main's arguments, and checks the shape assertions."""
    try:
        refined = module
        # Each round takes the sizes one level deeper into manual computations.
        while find_all(refined, sdy.ManualComputationOp):
            refined = _refine_once(refined, is_last=False)
            if not _sink_constants(refined):
                break
        return _refine_once(refined, is_last=True)
    except Unsupported:
        # jaxlib checks the assertions last, so sizes that break one may first break an op's types.
        if _keep_only_assertions(module):
            _refine_once(module, is_last=True)
        raise


def _refine_once(module: ir.Module, is_last: bool) -> ir.Module:
    try:
        refined = _jax.mlir.refine_polymorphic_shapes(
            mlir.module_to_bytecode(module),
            enable_shape_assertions=True,
            validate_static_shapes=is_last,
            enable_shardy=True,
        )
    except RuntimeError as error:
        if failed := _FAILED_ASSERTION.search(str(error)):
            raise Unsupported(failed[0]) from None
        raise Unsupported(f"jaxlib can't fix the function's sizes: {error}") from None
    return ir.Module.parse(refined)


def _sink_constants(module: ir.Module) -> bool:
    """Copies the constant scalars, such as sizes, into the manual computations that take them."""
    has_changed = False
    for op in find_all(module, sdy.ManualComputationOp):
        block = op.regions[0].blocks[0]
        shardings = sdy.TensorShardingPerValueAttr(op.attributes["in_shardings"]).shardings
        for operand, argument, sharding in zip(
            op.operands, block.arguments, shardings, strict=True
        ):
            is_constant = getattr(operand.owner, "name", "") == "stablehlo.constant"
            if not is_constant or sdy.TensorShardingAttr(sharding).unreduced_axes:
                continue
            if operand.type.rank == 0 and any(True for _ in argument.uses):
                copy = operand.owner.operation.clone(ir.InsertionPoint.at_block_begin(block))
                argument.replace_all_uses_with(copy.result)
                has_changed = True
    return has_changed


def _keep_only_assertions(module: ir.Module) -> bool:
    """Ends @main after its last shape assertion, if it has one."""
    main = ir.SymbolTable(module.operation)["main"]
    ops = list(main.entry_block.operations)
    assertions = [
        i
        for i, op in enumerate(ops)
        if isinstance(op, stablehlo.CustomCallOp) and op.call_target_name.value == "shape_assertion"
    ]
    if not assertions:
        return False
    for op in reversed(ops[assertions[-1] + 1 :]):
        op.erase()
    with ir.InsertionPoint(main.entry_block):
        func.ReturnOp([])
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(main.type.inputs, []))
    main.attributes["res_attrs"] = ir.ArrayAttr.get([])
    return True
