"""Imports StableHLO that JAX has lowered or exported, or that comes from elsewhere."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from serrate._errors import Error
from serrate._imported import Imported
from serrate._jax import to_linalg
from serrate._jax.calling import Calling, FlatCalling, JaxCalling
from serrate._jax.symbolic import SymbolicProgram
from serrate._jax.to_linalg.sizes import Sizes, check_symbolic, is_symbolic
from serrate._mlir import is_text
from serrate._program import Program

_BYTECODE_MAGIC = b"ML\xefR"
_WRAPPED = "_wrapped_jax_export_main"


def from_stablehlo(module: Any, entry: str | None, options: Sequence[bytes]) -> Program:
    if not isinstance(entry, str | None):
        raise TypeError(f"entry must be the name of a function, not {type(entry).__name__}")
    module = _open(module)
    is_function = isinstance(module, jax.stages.Lowered | jax.export.Exported)
    if is_function and entry not in (None, "main", "@main"):
        raise Error(f"a {type(module).__name__} is one function, so entry can't be {entry!r}")
    with _reporting():
        source = to_linalg.Source(_contents(module), entry)
        names = [_name(value) or f"arg{i}" for i, value in enumerate(source.entry.arguments)]
        has_symbols = is_symbolic(source.entry)
        if has_symbols:
            check_symbolic(source.entry)
        else:
            text = to_linalg.convert(source, names=names)
    entry = source.entry.name.value
    title = os.fspath(module) if isinstance(module, Path) else f"@{entry}"
    calling = JaxCalling(module, source, names) if is_function else FlatCalling(source, names)
    if not has_symbols:
        return _make_program(text, calling, title, options)
    contents = source.to_bytecode()

    def specialize(sizes: Sizes) -> Program:
        with _reporting():
            text = to_linalg.convert(to_linalg.Source(contents, entry, sizes), names=names)
        return _make_program(text, calling.with_sizes(sizes), title, options)

    return SymbolicProgram(calling.find_sizes, specialize)


def _name(argument: ir.BlockArgument) -> str | None:
    """If an export wraps the function to check its sizes, only the wrapped one has the names."""
    if isinstance(argument.location, ir.NameLoc):
        return str(argument.location.name_str)
    for use in argument.uses:
        if isinstance(use.owner, func.CallOp) and use.owner.callee.value == _WRAPPED:
            symbols = ir.SymbolTable(argument.owner.owner.operation.parent)
            location = symbols[_WRAPPED].arguments[use.operand_number].location
            return location.name_str if isinstance(location, ir.NameLoc) else None
    return None


def _make_program(text: str, calling: Calling, title: str, options: Sequence[bytes]) -> Program:
    imported = Imported(text, calling.inputs, calling.outputs, name=title, notation="jax")
    return Program(imported, options)


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except to_linalg.Unsupported as error:
        raise Error(str(error)) from None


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
