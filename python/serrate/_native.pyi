"""The extension, from python/extension/Module.cpp. Its objects serve one thread at a time."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")

version: str

def read_sharding(
    text: str, axis_names: Sequence[str], axis_sizes: Sequence[int], rank: int | None, /
) -> str:
    """The attribute that text in any notation stands for. No rank only checks the syntax."""

def read_rule(
    text: str, function_type: str, /
) -> tuple[list[list[list[int]]], list[int], str, int | None]:
    """The fields of a `RuleOutline`, if the rule fits a call of that type."""

class Argument:
    def __init__(self, dlpack_capsule: object, viewed_dtype: str, /) -> None: ...
    @property
    def shape(self) -> list[int]: ...

class Result:
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def is_bfloat16(self) -> bool: ...
    def bfloat16_bits(self) -> Result: ...

class PlanFormat(enum.Enum):
    TEXT = 0
    JSON = 1
    HTML = 2
    FRAME = 3

class Progress:
    """Inside `with`, a terminal shows this stage, or a later one, once a second has passed."""

    def __init__(self, stage: str, /) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def add_rows(table: Any, rows: Any, ids: Any, sources: Any, scale: float) -> None:
    """Adds `scale * rows[sources[i]]`, or without sources `scale * rows[i]`, to `table[ids[i]]`."""

def prefer_large_pages(memory: Any, /) -> None:
    """For a vector of bytes that has not been written yet."""

def waiting_threads() -> list[int]:
    """The threads whose calls wait for this one, because it is one of their devices."""

def pause_threads() -> None:
    """Only this thread may run, until it resumes the others or 10 seconds have passed.

    Python 3.11 then has each of them call `wait_for_turn` before its next instruction.
    """

def resume_threads() -> None: ...
def give_turn(soloist: int, is_its_turn: bool, referee: int, /) -> None:
    """After this pause, the referee runs with the soloist or with the rest. 0 lets all run."""

def wait_for_turn(*ignored: object) -> None: ...
def is_a_thread_waiting() -> bool: ...

class CallFigures:
    def to_json(self, compile_seconds: float, /) -> str:
        """What `serrate run --json` prints."""

class Session:
    @property
    def is_inherited(self) -> bool:
        """Whether its threads are those of a process that this one was forked from."""
    def run(
        self,
        arguments: list[Argument],
        host: Callable[..., list[Argument]] | None,
        watch: Callable[[], None],
        decide: Callable[[Callable[[], tuple[list[Result | int], CallFigures]]], _T],
        /,
    ) -> _T:
        """`host` is a `HostCalls`, if the program has opaque ops.

        An exception from a signal's handler or from `watch` stops the devices. When the program
        can't fail any more, `decide` gets a function that lets it write its arguments, and that
        gives its results. One that has overwritten an argument is that argument's number.
        """

def resolve_option(option: bytes, /) -> bytes:
    """Checks `flag=value`, and puts in place of a file's name what the file holds."""

class Compilation:
    @staticmethod
    def create(
        contents: bytes, name: bytes, entry: str | None, /, *options: bytes
    ) -> Compilation: ...
    def describe_entry(self) -> str: ...
    def write_plan(self, notation: str, format: PlanFormat, /) -> str: ...
    def print(self, stages: int, /) -> str: ...
    def describe(self) -> str:
        """The partitioned module as JSON, for `_torch/graph/description.py`."""
    def argument_names(self) -> list[str]: ...
    def check_shapes(self, shapes: Sequence[Sequence[int]], /) -> None: ...
    def compile(self, examples: list[Argument], returns_row_patches: bool, /) -> None: ...
    def start_session(self) -> Session: ...
