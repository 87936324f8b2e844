"""Programs that are MLIR already."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from serrate._dlpack import to_numpy
from serrate._imported import Imported
from serrate._options import Options, read_options
from serrate._program import Program


def from_mlir(
    source: str | bytes | os.PathLike[str], *, entry: str | None = None, **options: Unpack[Options]
) -> Program:
    """A program from an annotated module: its text, its bytecode, or the path of a file.

    `entry` names the function; by default it is @main, or else the only public one. The program
    takes one array for each of its arguments, and returns a NumPy array, or a tuple of them unless
    there is exactly one result. `hardware=` names what the plan's time is estimated for.
    """
    name = "<text>"
    if isinstance(source, os.PathLike) or (isinstance(source, str) and not is_text(source)):
        name, source = os.fspath(source), Path(source).read_bytes()
    if not isinstance(source, str | bytes):
        raise TypeError(f"expected MLIR or a path, not {type(source).__name__}")
    if not isinstance(entry, str | None):
        raise TypeError(f"entry must be the name of a function, not {type(entry).__name__}")

    def inputs(*arrays: Any) -> list[Any]:
        if len(arrays) != argument_count:
            raise TypeError(f"{function} takes {argument_count} arguments, not {len(arrays)}")
        return [a if hasattr(a, "__dlpack__") else np.asarray(a) for a in arrays]

    def outputs(results: Sequence[Any]) -> Any:
        arrays = tuple(map(to_numpy, results))
        return arrays[0] if len(arrays) == 1 else arrays

    imported = Imported(source, inputs, outputs, name=name, entry=entry, checks_sizes=False)
    program = Program(imported, read_options(options))
    program._may_warn_of_copies = True
    function = program._compiler.compilation.describe_entry()
    argument_count = len(program._names)
    return program


def is_text(source: str) -> bool:
    return ("\n" in source or "{" in source) and not os.path.exists(source)
