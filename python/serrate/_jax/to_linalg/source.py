"""Reads StableHLO in each form that JAX writes, and brings its annotations into one form."""

import functools
from pathlib import Path

from jax.interpreters import mlir
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import func, mhlo, sdy, stablehlo

from .finding import find_all
from .grid import Grid
from .gspmd import translate_gspmd
from .places import Unsupported
from .round_trip import restore_shardy_ops
from .shardings import read_mesh
from .sizes import Sizes, fix_arguments, is_symbolic, refine, spell_out_shardings

stablehlo.register_stablehlo_passes()
mhlo.register_mhlo_passes()


def run_pipeline(module: ir.Module, pipeline: str) -> None:
    try:
        passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
    except ir.MLIRError as error:
        raise Unsupported(f"jaxlib can't convert the function: {error}") from error


class Source:
    """A module of StableHLO in a context of its own, from text, bytecode or a file of either.

    `sizes` take the place of the entry function's symbolic ones.
    """

    def __init__(
        self, contents: str | bytes | Path, entry: str | None = None, sizes: Sizes | None = None
    ) -> None:
        self.context = mlir.make_ir_context()
        with self.context, ir.Location.unknown():
            self.context.allow_unregistered_dialects = True
            self.module = _parse(contents)
            attributes = self.module.operation.attributes
            if int(attributes.get("mhlo.num_replicas", 1)) != 1:
                raise Unsupported("the module runs as several replicas, and not on a mesh")
            if "xla.sdy.meshes" in attributes.get("mhlo.frontend_attributes", ()):
                run_pipeline(self.module, "xla-sdy-round-trip-import-shardy-attrs")
            else:
                translate_gspmd(self.module)
            restore_shardy_ops(self.module)
            run_pipeline(self.module, "sdy-lift-inlined-meshes")
            if sizes is not None:
                fix_arguments(_find_entry(self.module, entry), sizes)
                entry = "main"
            if sizes is not None or _calls_symbolic(self.module):
                spell_out_shardings(self.module)
                _tidy_constraints(self.module)
                self.module = refine(self.module)
            ops = list(self.module.body.operations)
            self.meshes = {
                op.sym_name.value: read_mesh(op.mesh) for op in ops if isinstance(op, sdy.MeshOp)
            }
            self.entry = _find_entry(self.module, entry)
            _tidy_constraints(self.module)

    def to_bytecode(self) -> bytes:
        return bytes(mlir.module_to_bytecode(self.module))

    @functools.cached_property
    def grid(self) -> Grid:
        """The finest mesh, on which shardings on the others can be said. It may have no axes."""
        grids = [grid for grid in self.meshes.values() if grid is not None]
        return max(grids, key=lambda grid: (grid.device_count, len(grid.sizes)), default=Grid({}))


def _parse(contents: str | bytes | Path) -> ir.Module:
    try:
        is_file = isinstance(contents, Path)
        module = ir.Module.parseFile(str(contents)) if is_file else ir.Module.parse(contents)
        if any(op.operation.name.startswith("vhlo.") for op in module.body.operations):
            return stablehlo.deserialize_portable_artifact(
                module.context, mlir.module_to_bytecode(module)
            )
        return module
    except (ir.MLIRError, ValueError) as error:
        raise Unsupported(f"the module is not valid StableHLO: {error}") from None


def _functions(module: ir.Module) -> list[func.FuncOp]:
    return [op for op in module.body.operations if isinstance(op, func.FuncOp)]


def _calls_symbolic(module: ir.Module) -> bool:
    """A @main of fixed sizes may call a function that was exported with symbolic sizes."""
    symbolic = {op.name.value: is_symbolic(op) for op in _functions(module)}
    return symbolic.get("main") is False and any(symbolic.values())


def _find_entry(module: ir.Module, name: str | None) -> func.FuncOp:
    defined = {op.name.value: op for op in _functions(module) if not op.is_external}
    public = [
        each
        for each, op in defined.items()
        if op.sym_visibility is None or op.sym_visibility.value == "public"
    ]
    if name is None and "main" not in defined and len(public) == 1:
        (name,) = public
    name = (name or "main").removeprefix("@")
    if name not in defined:
        listed = ", ".join(f"@{each}" for each in public) or "none"
        raise Unsupported(f"the module has no function @{name}; its public ones are: {listed}")
    if len(defined[name].body.blocks) != 1:
        raise Unsupported(f"@{name} is not one block of ops")
    return defined[name]


def _tidy_constraints(module: ir.Module) -> None:
    for op in find_all(module, sdy.ShardingConstraintOp):
        (operand,), result = op.operands, op.result
        if result.type.rank == 0 and not (_is_unreduced(result) or _is_unreduced(operand)):
            # JAX constrains every scalar on an explicit mesh. That says nothing, but it would
            # hide loops' counters and the bodies of reductions from the rewrites.
            result.replace_all_uses_with(operand)
            op.erase()
        elif not any(True for _ in result.uses):
            # In Shardy, a constraint without uses speaks of its operand, wherever that is used.
            if isinstance(operand, ir.BlockArgument):
                if (first := operand.owner.operations[0].operation) != op:
                    op.move_before(first)
            else:
                op.move_after(operand.owner)
            operand.replace_all_uses_except(result, op)


def _is_unreduced(value: ir.Value) -> bool:
    if getattr(value.owner, "name", "") != "sdy.sharding_constraint":
        return False
    return bool(sdy.TensorShardingAttr(value.owner.attributes["sharding"]).unreduced_axes)
