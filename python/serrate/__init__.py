"""Shards a PyTorch or JAX program over a mesh of devices, and shows the plan."""

import importlib
import importlib.util
from typing import Any, Unpack

from serrate import _native
from serrate._errors import Error
from serrate._mesh import Mesh, to_mesh
from serrate._mlir import from_mlir
from serrate._native import version as __version__
from serrate._options import Options, read_options
from serrate._plan import Plan
from serrate._program import Program
from serrate._run import Run

__all__ = ["Error", "Mesh", "Plan", "Program", "__version__", "from_jax", "from_mlir", "from_torch"]
__all__ += ["Run", "from_stablehlo", "parallelize", "register_rule"]


def from_torch(
    model: Any,
    args: Any,
    mesh: Any,
    placements: Any = None,
    *,
    kwargs: Any = None,
    dynamic_shapes: Any = None,
    **options: Unpack[Options],
) -> Program:
    """Shards a PyTorch module, a function such as a training step, or an `ExportedProgram`.

    `args` and `kwargs` are an example call. `mesh` is a `serrate.Mesh` or a `DeviceMesh`.
    `placements` maps the names of parameters, buffers and arguments, or globs of them, to one
    DTensor placement for each axis of the mesh. The inputs' sizes may vary wherever the model
    allows, or as `dynamic_shapes` says in `torch.export`'s way. `hardware=` names what the plan's
    time is estimated for.
    """
    with _native.Progress("Importing from PyTorch"):
        program = _front_end("torch").from_torch(
            model, args, to_mesh(mesh), placements, kwargs, dynamic_shapes, read_options(options)
        )
    return _watch_for_ranks(program, mesh)


def from_jax(
    function: Any,
    arguments: Any,
    mesh: Any = None,
    in_specs: Any = None,
    out_specs: Any = None,
    **options: Unpack[Options],
) -> Program:
    """Shards a JAX function.

    `arguments` is a tuple of pytrees of arrays, or of `jax.ShapeDtypeStruct`s. `in_specs` is a
    prefix of that tuple, and `out_specs` of the result, with a `PartitionSpec` at each leaf, or
    None for the argument's own sharding, or else Serrate's choice. Without a `mesh`, it is the
    one that the shardings name. `hardware=` names what the plan's time is estimated for.
    """
    with _native.Progress("Importing from JAX"):
        program = _front_end("jax").from_jax(
            function, arguments, to_mesh(mesh), in_specs, out_specs, read_options(options)
        )
    return _watch_for_ranks(program, mesh)


def from_stablehlo(module: Any, *, entry: str | None = None, **options: Unpack[Options]) -> Program:
    """Shards a module of StableHLO by its own `sdy` mesh and annotations.

    `module` is text, bytecode, a portable artifact, the path of any of these, an `ir.Module`, a
    `jax.stages.Lowered` or a `jax.export.Exported`. The program of the last two is called as the
    JAX function was; any other as one from `from_mlir` is, and `entry` names its function.
    """
    with _native.Progress("Importing StableHLO"):
        front_end = _front_end("jax", "stablehlo")
        program = front_end.from_stablehlo(module, entry, read_options(options))
    return _watch_for_ranks(program, None)


def parallelize(
    model: Any,
    args: Any,
    device_mesh: Any,
    placements: Any = None,
    *,
    kwargs: Any = None,
    optimizer_state: float = 2,
    **options: Unpack[Options],
) -> Any:
    """Shards a PyTorch module over the ranks of a job, in place, and returns it.

    Every rank of `device_mesh` calls this. `args` and `kwargs` are an example call with the whole
    batch, and `placements` are as for `from_torch`. The parameters become `DTensor`s. The module
    then takes `DTensor`s or this rank's shards, and returns `DTensor`s with autograd history.
    Jagged values and their lengths are this rank's plain tensors. A `memory_limit` leaves room for
    `optimizer_state` times the bytes of the trained weights; Adam takes 2.
    """
    if not 0 <= optimizer_state < float("inf"):
        raise ValueError(f"optimizer_state must be a number from 0 up, not {optimizer_state}")
    _front_end("torch")
    return importlib.import_module("serrate._torch.parallel").parallelize(
        model, args, device_mesh, placements, kwargs, read_options(options), optimizer_state
    )


def _watch_for_ranks(program: Program, mesh: Any) -> Program:
    """Every rank may well plan for the job's `DeviceMesh`, so with one only a call warns."""
    program._may_warn_of_copies = True
    if isinstance(mesh, Mesh):
        program._warn_of_private_copies()
    elif to_mesh(mesh) is not mesh:
        program._device_mesh = mesh
    return program


def register_rule(op: Any, rule: str | None) -> None:
    """Says how a PyTorch op runs on shards, with a rule such as `"mk,kn->mn"`.

    `op` is one of `torch.ops`, its name, or a function made by `torch.library.custom_op` or
    `triton_op`. The rule counts for what is imported from then on, and None takes it back.
    """
    importlib.import_module("serrate._torch.opaque").register_rule(op, rule)


def _front_end(framework: str, source: str | None = None) -> Any:
    if importlib.util.find_spec(framework) is None:
        raise ModuleNotFoundError(
            f"serrate.from_{source or framework} needs {framework}, which is not installed: "
            f"install Serrate with its [{framework}] extra",
            name=framework,
        )
    return importlib.import_module(f"serrate._{framework}")
