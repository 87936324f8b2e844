"""A sharded program: its plan, its IR, and calls to it."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

from serrate import _native
from serrate._dlpack import to_argument
from serrate._imported import Imported
from serrate._locks import Lock
from serrate._plan import Plan
from serrate._ranks import warn_of_private_copies

_NOTATIONS = ("dtensor", "jax", "paddle", "serrate")
# In order, each by the name of its pass and by what the module then is.
_STAGES = (
    ("import", "imported"),
    ("normalize", "normalized"),
    ("infer-shapes", "inferred"),
    ("propagate", "propagated"),
    ("partition", "partitioned"),
    ("lower", "lowered"),
)


class Mlir(str):
    """The imported IR. Call it with the name of a stage for the IR after that stage."""

    _print: Callable[[int], str]

    @classmethod
    def _of(cls, print_after: Callable[[int], str]) -> Self:
        text = cls(print_after(0))
        text._print = print_after
        return text

    def __call__(self, stage: str = "import") -> str:
        for count, names in enumerate(_STAGES):
            if str(stage).replace("_", "-") in names:
                return self._print(count)
        listed = ", ".join(repr(names[0]) for names in _STAGES)
        raise ValueError(f"there is no stage {stage!r}; the stages are {listed}")

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class _Devices:
    """The threads that run a program, and the arguments that they hold."""

    def __init__(self, compilation: _native.Compilation) -> None:
        self.session = compilation.start_session()
        self.process = os.getpid()
        self.names = compilation.argument_names()
        self.shapes: list[tuple[int, ...]] = [()] * len(self.names)

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        # A forked child has none of the threads, so it must never wait for them to end.
        if getattr(self, "process", None) not in (None, getpid()):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.session))

    def bind(self, inputs: Sequence[Any]) -> None:
        for index, (name, given) in enumerate(zip(self.names, inputs, strict=True)):
            argument = to_argument(given, name)
            self.session.bind(index, argument)
            self.shapes[index] = tuple(argument.shape)

    def unbind(self) -> None:
        for index in range(len(self.names)):
            self.session.unbind(index)


class Program:
    """A program partitioned over a mesh, as made by `from_torch`, `from_jax` or `from_mlir`.

    Call it as you would the original. The first call compiles it to machine code. Calls from
    several threads take turns.
    """

    __module__ = "serrate"
    # The `from_*` functions set this, so that the programs behind the user's one stay quiet.
    _may_warn_of_copies = False

    def __init__(self, imported: Imported) -> None:
        text = imported.text
        self._compilation = _native.Compilation.create(
            text if isinstance(text, bytes) else text.encode(),
            os.fsencode(imported.name),
            imported.entry,
        )
        self._inputs, self._outputs = imported.inputs, imported.outputs
        self._notation = imported.notation
        self._check_shapes = (
            None
            if imported.checks_sizes
            else functools.lru_cache(maxsize=1024)(self._compilation.check_shapes)
        )
        self._lock = Lock()
        self._devices: _Devices | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._warn_of_private_copies()
        inputs = self._inputs(*args, **kwargs)
        with self._lock:
            if self._devices is None or self._devices.process != os.getpid():
                self._devices = _Devices(self._compilation)
            try:
                self._devices.bind(inputs)
                if self._check_shapes:
                    self._check_shapes(tuple(self._devices.shapes))
                results = self._devices.session.run()
            finally:
                self._devices.unbind()
        return self._outputs(results)

    def _warn_of_private_copies(self) -> None:
        if self._may_warn_of_copies and warn_of_private_copies():
            self._may_warn_of_copies = False

    def plan(self, notation: str | None = None) -> Plan:
        """Shardings, collectives and memory. Nothing is compiled or run, and no weight is read.

        `notation` is "dtensor", "jax", "paddle" or "serrate"; by default, the front end's own.
        """
        if notation is not None and notation not in _NOTATIONS:
            listed = ", ".join(map(repr, _NOTATIONS))
            raise ValueError(f"there is no notation {notation!r}; the notations are {listed}")
        write = self._locked(self._compilation.write_plan)
        return Plan(functools.partial(write, notation or self._notation))

    @functools.cached_property
    def mlir(self) -> Mlir:
        """The imported IR, with locations; `program.mlir("partition")` is a later stage's."""
        return Mlir._of(self._locked(self._compilation.print))

    def _locked(self, method: Callable[..., str]) -> Callable[..., str]:
        # This does not refer to the program, so a plan keeps no weights or threads alive.
        lock = self._lock

        def call(*args: Any) -> str:
            with lock:
                return method(*args)

        return call

    def __reduce__(self) -> str:
        raise TypeError("a Program can't be pickled or copied; save program.mlir instead")
