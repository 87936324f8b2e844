"""A sharded program: its plan, its IR, and calls to it."""

import functools
import importlib
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from serrate import _native
from serrate._devices import Commit, Devices, T, interruptibly
from serrate._dlpack import to_argument
from serrate._errors import Error
from serrate._host import HostCalls
from serrate._imported import Imported
from serrate._locks import Lock
from serrate._options import KEEP_PADDING, asks_for_padding
from serrate._plan import Plan
from serrate._ranks import warn_of_private_copies
from serrate._run import LastRun, Run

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


class _Compiler:
    """A compilation, for one thread at a time. Plans keep this alive, but no weights or threads."""

    def __init__(self, imported: Imported, options: Sequence[bytes]) -> None:
        text = imported.text if isinstance(imported.text, bytes) else imported.text.encode()
        name, entry = os.fsencode(imported.name), imported.entry
        self.compilation = interruptibly(
            lambda: _native.Compilation.create(text, name, entry, *options)
        )
        self._updates_arguments = imported.updates_arguments
        self._lock = Lock("a program can't be used from inside its own compiler")

    def write_plan(self, notation: str, format: _native.PlanFormat) -> str:
        with self._lock:
            return self.compilation.write_plan(notation, format)

    def print(self, stages: int) -> str:
        with self._lock:
            return self.compilation.print(stages)

    def describe(self) -> str:
        with self._lock:
            return self.compilation.describe()

    def check_shapes(self, shapes: Sequence[Sequence[int]]) -> None:
        with self._lock:
            self.compilation.check_shapes(shapes)

    def start_session(self, examples: list[_native.Argument]) -> _native.Session:
        def compile() -> None:
            with self._lock:
                self.compilation.compile(examples, self._updates_arguments)

        interruptibly(compile)
        return self.compilation.start_session()


class Program:
    """A program partitioned over a mesh, as made by one of the `from_*` functions.

    Call it as you would the original. The first call compiles it to machine code. Calls from
    several threads take turns.
    """

    __module__ = "serrate"
    # The `from_*` functions set this, so that the programs behind the user's one stay quiet.
    _may_warn_of_copies = False
    _device_mesh: Any = None

    def __init__(self, imported: Imported, options: Sequence[bytes] = ()) -> None:
        self._compiler, self._options = _Compiler(imported, options), options
        self._names = self._compiler.compilation.argument_names()
        self._inputs, self._outputs = imported.inputs, imported.outputs
        self._notation, self._host_ops = imported.notation, imported.host_ops
        self._torch_types = imported.torch_types
        self._check_shapes = (
            None
            if imported.checks_sizes
            else functools.lru_cache(maxsize=1024)(self._compiler.check_shapes)
        )
        self._devices = Devices(self._compiler.start_session)
        self._last_run = LastRun()
        self._start_padded = functools.cache(
            lambda: Devices(_Compiler(imported, [*options, KEEP_PADDING]).start_session)
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._warn_of_private_copies()
        inputs = self._inputs(*args, **kwargs)
        return self._outputs(self._execute(inputs, lambda commit: commit()))

    def _execute(self, inputs: Iterable[Any], decide: Callable[[Commit], T]) -> T:
        arguments = list(itertools.starmap(to_argument, zip(inputs, self._names, strict=True)))
        if self._check_shapes:
            self._check_shapes(tuple(tuple(argument.shape) for argument in arguments))
        host = HostCalls(self._host_ops) if self._host_ops else None
        try:
            return self._devices.run(arguments, host, self._last_run, decide)
        except Error as error:
            if not asks_for_padding(error):
                raise
            return self._start_padded().run(arguments, host, self._last_run, decide)

    @property
    def last_run(self) -> Run | None:
        """The bytes, flops, memory and time of the last call that succeeded, if one has."""
        return self._last_run.get()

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
        return Plan(functools.partial(self._compiler.write_plan, notation or self._notation))

    def to_torch(
        self, device_mesh: Any = None, *, rank: int | None = None, device: Any = None
    ) -> Any:
        """One rank's program, as a `torch.fx.GraphModule` of ATen ops and functional collectives.

        It takes this rank's shard of each of the plan's arguments, and then the global size of each
        dynamic dimension that is split. It gives the shards of the plan's results. Its collectives
        use the groups of `device_mesh`: by default the program's own, or one of the job's ranks.
        Without any, or with `rank`, the groups are only names, and the graph is for reading.
        """
        back_end = importlib.import_module("serrate._torch.graph")
        signature = back_end.Signature(self._host_ops, *self._torch_types)
        mesh = self._device_mesh if device_mesh is None and rank is None else device_mesh
        return back_end.to_torch(self._compiler.describe(), signature, mesh, rank, device)

    @functools.cached_property
    def mlir(self) -> Mlir:
        """The imported IR, with locations; `program.mlir("partition")` is a later stage's."""
        return Mlir._of(self._compiler.print)

    def __reduce__(self) -> str:
        raise TypeError("a Program can't be pickled or copied; save program.mlir instead")
