"""A module with symbolic sizes, which stands for one program for each set of shapes."""

import functools
from collections.abc import Callable
from typing import Any

from serrate._errors import Error
from serrate._jax.to_linalg.sizes import Sizes
from serrate._plan import Plan
from serrate._program import Mlir, Program
from serrate._run import Run

_MAX_PROGRAMS = 8


class SymbolicProgram(Program):
    """Partitions and compiles the module for the shapes of each call, and keeps the latest few.

    `plan()`, `mlir` and `last_run` are those of the last call that succeeded.
    """

    def __init__(
        self, find_sizes: Callable[..., Sizes], make_program: Callable[[Sizes], Program]
    ) -> None:
        self._find_sizes = find_sizes
        self._make_program = functools.lru_cache(_MAX_PROGRAMS)(make_program)
        self._latest: Program | None = None

    def specialize(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for arguments of these shapes, which may be `jax.ShapeDtypeStruct`s."""
        return self._make_program(self._find_sizes(*args, **kwargs))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._warn_of_private_copies()
        program = self.specialize(*args, **kwargs)
        results = program(*args, **kwargs)
        self._latest = program
        return results

    @property
    def last_run(self) -> Run | None:
        return self._latest.last_run if self._latest else None

    def plan(self, notation: str | None = None) -> Plan:
        return self._require_latest("plan()").plan(notation)

    @property
    def mlir(self) -> Mlir:
        return self._require_latest("mlir").mlir

    def _require_latest(self, wanted: str) -> Program:
        if self._latest is None:
            raise Error(
                "the module has symbolic sizes, and no call has fixed them yet; use "
                f"program.specialize(*arguments).{wanted}, with arrays or jax.ShapeDtypeStructs"
            )
        return self._latest
