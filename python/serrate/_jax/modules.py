"""Imports StableHLO that JAX has lowered or exported, or that comes from elsewhere."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxlib.mlir import ir

from serrate._dlpack import to_numpy
from serrate._errors import Error
from serrate._imported import Imported
from serrate._jax import to_linalg, values
from serrate._jax.to_linalg.matching import find_dtype
from serrate._mlir import is_text
from serrate._program import Program

_BYTECODE_MAGIC = b"ML\xefR"

_Calling = tuple[Callable[..., Sequence[Any]], Callable[[Sequence[Any]], Any]]
"""The `inputs` and `outputs` of an `Imported`."""


def from_stablehlo(module: Any, entry: str | None, options: Sequence[bytes]) -> Program:
    if not isinstance(entry, str | None):
        raise TypeError(f"entry must be the name of a function, not {type(entry).__name__}")
    module = _open(module)
    is_function = isinstance(module, jax.stages.Lowered | jax.export.Exported)
    if is_function and entry not in (None, "main", "@main"):
        raise Error(f"a {type(module).__name__} is one function, so entry can't be {entry!r}")
    try:
        source = to_linalg.Source(_contents(module), entry)
        names = [
            value.location.name_str if isinstance(value.location, ir.NameLoc) else f"arg{i}"
            for i, value in enumerate(source.entry.arguments)
        ]
        _check_sizes(source.entry.type.inputs, names)
        text = to_linalg.convert(source, names=names)
    except to_linalg.Unsupported as error:
        raise Error(str(error)) from None
    inputs, outputs = _call_as_jax(module, names) if is_function else _call_flat(source, names)
    title = os.fspath(module) if isinstance(module, Path) else f"@{source.entry.name.value}"
    return Program(Imported(text, inputs, outputs, name=title, notation="jax"), options)


def _open(module: Any) -> Any:
    """Turns a file's name into a `Path`, and what `Exported.serialize` wrote into an `Exported`."""
    if isinstance(module, os.PathLike) or (isinstance(module, str) and not is_text(module)):
        module = Path(module)
    if not isinstance(module, Path | bytes | bytearray):
        return module
    contents = module.read_bytes() if isinstance(module, Path) else bytes(module)
    if contents.find(_BYTECODE_MAGIC) <= 0:
        return module if isinstance(module, Path) and module.is_file() else contents
    try:
        return jax.export.deserialize(bytearray(contents))
    except Exception as error:
        raise Error(
            f"the module looks like a serialized Exported, but JAX says: {error}"
        ) from error


def _contents(module: Any) -> str | bytes | Path:
    if isinstance(module, jax.export.Exported):
        return bytes(module.mlir_module_serialized)
    if isinstance(module, jax.stages.Lowered):
        module = module.compiler_ir("stablehlo")
    if isinstance(module, ir.Module):
        return bytes(jax.interpreters.mlir.module_to_bytecode(module))
    if not isinstance(module, str | bytes | Path):
        raise TypeError(
            f"expected StableHLO, a path, a Lowered or an Exported, not {type(module).__name__}"
        )
    return module


def _check_sizes(types: Sequence[ir.Type], names: Sequence[str]) -> None:
    for type, name in zip(types, names, strict=True):
        if not getattr(type, "has_static_shape", True):
            raise Error(
                f"{name} is {type}, but sizes must be numbers; for a function with symbolic "
                "sizes, import jax.jit(exported.call).lower(*arguments)"
            )


def _call_as_jax(function: jax.stages.Lowered | jax.export.Exported, names: list[str]) -> _Calling:
    """The module takes only those leaves of the function's arguments that it uses."""
    leading: list[Any] = []
    if isinstance(function, jax.export.Exported):
        kept, result_types = function.module_kept_var_idx, function.out_avals
        types = function.in_avals
        if len(platforms := function.platforms) > 1:
            leading = [np.asarray(platforms.index("cpu") if "cpu" in platforms else 0, np.int32)]
    else:
        kept = sorted(function._lowering.compile_args["kept_var_idx"])
        types, result_types = (
            jax.tree.leaves(function.args_info),
            jax.tree.leaves(function.out_info),
        )
    in_tree, out_tree = function.in_tree, function.out_tree
    if len(leading) + len(kept) != len(names):
        raise Error("the module has arguments that the function lacks, such as hoisted constants")
    used = [(i, types[i], name) for i, name in zip(kept, names[len(leading) :], strict=True)]

    def inputs(*args: Any, **kwargs: Any) -> list[Any]:
        leaves, tree = jax.tree.flatten((args, kwargs))
        if tree != in_tree:
            raise TypeError(f"the program takes the (args, kwargs) {in_tree}, but got {tree}")
        return [*leading, *(values.to_input(leaves[i], type, name) for i, type, name in used)]

    def outputs(results: Sequence[Any]) -> Any:
        return out_tree.unflatten(map(values.from_result, results, result_types))

    return inputs, outputs


def _call_flat(source: to_linalg.Source, names: list[str]) -> _Calling:
    function, type = f"@{source.entry.name.value}", source.entry.type
    dtypes, result_dtypes = (list(map(_dtype, types)) for types in (type.inputs, type.results))
    shapes = [tuple(each.shape) for each in type.inputs]

    def to_input(value: Any, shape: tuple[int, ...], dtype: np.dtype, name: str) -> np.ndarray:
        is_number = isinstance(value, int | float) and np.result_type(value, dtype) == dtype
        array = np.asarray(value, dtype if is_number else None)
        if (array.shape, array.dtype) != (shape, dtype):
            raise Error(
                f"{name} is {array.dtype}{list(array.shape)}, "
                f"but the program takes {dtype}{list(shape)}"
            )
        return array

    def inputs(*arrays: Any) -> list[Any]:
        if len(arrays) != len(names):
            raise TypeError(f"{function} takes {len(names)} arguments, not {len(arrays)}")
        return list(map(to_input, arrays, shapes, dtypes, names))

    def outputs(results: Sequence[Any]) -> Any:
        arrays = tuple(to_numpy(r).view(d) for r, d in zip(results, result_dtypes, strict=True))
        return arrays[0] if len(arrays) == 1 else arrays

    return inputs, outputs


def _dtype(type: ir.Type) -> np.dtype:
    element = type.element_type if isinstance(type, ir.RankedTensorType) else None
    if (dtype := find_dtype(element)) is None:
        raise Error(f"the function takes or gives a {type}, for which there is no array")
    return dtype
