"""Turns StableHLO into an annotated module of linalg on tensors.

The passes inside jaxlib do most of it. What they leave alone is rewritten first, while the program
is copied into one function. This package needs only JAX, so that the benchmarks can use it without
the extension.
"""

from collections.abc import Mapping, Sequence
from itertools import count, zip_longest

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from .checkpoints import mark_recomputed
from .copier import Copier
from .grid import Grid
from .places import Place, Problems, Unsupported
from .rewrites import REWRITES
from .shardings import Sharding, ShardingReader
from .source import Source, run_pipeline

__all__ = ["Sharding", "Source", "Unsupported", "convert", "run_pipeline"]

_FOREIGN_DIALECTS = ("stablehlo.", "chlo.", "mhlo.", "sdy.", "complex.")


def convert(
    source: Source,
    mesh: Mapping[str, int] | None = None,
    arguments: Sequence[Sharding | None] = (),
    results: Sequence[Sharding | None] = (),
    *,
    names: Sequence[str] | None = None,
    named_ops: bool = False,
    groups_are_pairs: bool = False,
    opaque: tuple[str, ...] = (),
) -> str:
    """The source's entry function as @main. With the arguments' `names`, locations are kept.

    `mesh` and the shardings in `arguments` and `results` take the place of the source's own.
    Calls stay calls if the callee's name starts with one of `opaque`. `groups_are_pairs` makes a
    group of each `shard_alike`, since JAX gives one id to all those on tensors of one type.
    """
    with source.context, ir.Location.unknown():
        module = ir.Module.create()
        # An empty run loads the dialects that the rewrites create ops from.
        run_pipeline(module, "stablehlo-legalize-to-linalg")
        grid = source.grid if mesh is None else Grid(mesh)
        reader = ShardingReader(source.meshes, grid, by_name=mesh is not None)
        problems = Problems()
        with ir.InsertionPoint(module.body):
            if grid.sizes:
                grid.declare()
            copier = Copier(source.module, REWRITES, reader, problems, opaque)
            copier.group_members = count() if groups_are_pairs else None
            main = _copy_main(source, copier, names, opaque)

        option = f"enable-primitive-ops={str(named_ops).lower()}"
        run_pipeline(module, "func.func(chlo-legalize-to-stablehlo)")
        run_pipeline(module, f"stablehlo-legalize-to-linalg{{{option}}}")
        module.operation.walk(lambda op: _finish(op, problems), ir.WalkOrder.PRE_ORDER)
        problems.check()
        run_pipeline(module, "canonicalize,cse")
        if mark_recomputed(module):
            run_pipeline(module, "canonicalize")

        for key, given in (("arg_attrs", arguments), ("res_attrs", results)):
            try:
                shardings = zip_longest(given, copier.read_signature(source.entry, key))
            except Unsupported as problem:
                raise Unsupported(
                    f"the signature has what Serrate can't import: {problem}"
                ) from None
            annotations = [_annotation(first or second, grid) for first, second in shardings]
            main.attributes[key] = ir.ArrayAttr.get(annotations)
        return module.operation.get_asm(enable_debug_info=names is not None)


def _copy_main(
    source: Source, copier: Copier, names: Sequence[str] | None, opaque: tuple[str, ...]
) -> func.FuncOp:
    for op in source.module.body.operations:
        if isinstance(op, func.FuncOp) and op.name.value.startswith(opaque):
            func.FuncOp(op.name.value, op.type, visibility="private")
    original = source.entry
    main = func.FuncOp("main", original.type)
    # Ordered effects put their tokens first. The ops that take them are reported as unsupported.
    tokens = ["token"] * (len(original.arguments) - len(names or ()))
    locations = None if names is None else [ir.Location.name(name) for name in (*tokens, *names)]
    block = main.body.blocks.append(*original.type.inputs, arg_locs=locations)
    with ir.InsertionPoint(block):
        func.ReturnOp(copier.inline(original.body, block.arguments, Place()))
    return main


def _finish(op: ir.Operation, problems: Problems) -> ir.WalkResult:
    """Notes what was not converted, and drops the signs that the conversion did not."""
    if op.name.startswith(_FOREIGN_DIALECTS):
        problems.add(op.name, Place().within(op.location, has_primitive=False))
        return ir.WalkResult.SKIP
    if op.name == "func.func":
        type = op.attributes["function_type"].value
        inputs, results = ([*map(_signless, types)] for types in (type.inputs, type.results))
        op.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
    if op.name.startswith(("func.", "scf.", "serrate.", "builtin.", "tensor.insert_slice")):
        blocks = [block for region in op.regions for block in region]
        for value in [*op.results, *(each for block in blocks for each in block.arguments)]:
            value.set_type(_signless(value.type))
    return ir.WalkResult.ADVANCE


def _signless(type: ir.Type) -> ir.Type:
    if isinstance(type, ir.RankedTensorType):
        return ir.RankedTensorType.get(type.shape, _signless(type.element_type))
    return ir.IntegerType.get_signless(type.width) if isinstance(type, ir.IntegerType) else type


def _annotation(sharding: Sharding | None, grid: Grid) -> ir.DictAttr:
    if sharding is None or sharding.is_undecided or not grid.sizes:
        return ir.DictAttr.get({})
    return ir.DictAttr.get({"serrate.sharding": sharding.attribute()})
