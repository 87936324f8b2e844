"""One call of a trace: from the model's objects to the compiled program, and back."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import Error
from .._threads import has_other_threads, others_paused
from .boundary import Execute
from .capture import Capture
from .state.contents import is_same
from .structure import Call
from .tracer import Traced
from .turns import Overtaken, holding, writing
from .twins import carrier_of

_MAX_ATTEMPTS = 3


class _Found(Exception):
    """Ends a capture's call before it has changed anything. The argument is what it has found."""


def call_trace(traced: Traced, call: Call, execute: Execute) -> Any:
    """Raises `Mismatch` if the trace is not for this call. Nothing has then changed."""
    capture = traced.capture
    is_shared = (capture.written or capture.locks) and has_other_threads()
    for _ in range(_MAX_ATTEMPTS):
        try:
            return (_call_among_threads if is_shared else _call_alone)(traced, call, execute)
        except Overtaken as overtaken:
            name = overtaken.args[0]
    raise Error(f"another thread keeps changing {name} while the program runs; use a lock")


def _call_alone(traced: Traced, call: Call, execute: Execute) -> Any:
    def run(found: list[Any]) -> Sequence[Any]:
        return traced.variant.boundary.run(_given(call, found), execute, lambda finish: finish())

    return traced.capture.call(call, run)


def _call_among_threads(traced: Traced, call: Call, execute: Execute) -> Any:
    """The guards are checked again after the run, and all is written before another thread runs."""
    capture, boundary = traced.capture, traced.variant.boundary
    if capture.locks:
        # A call that the trace is not for may never take those locks.
        _find(capture, call)
    # An opaque op runs on another thread, and may want a lock itself.
    early, late = ((), capture.locks) if traced.variant.imported.host_ops else (capture.locks, ())
    with holding(early), writing(capture.written):
        found = _find(capture, call)

        def decide(finish: Callable[[], Sequence[Any]]) -> Any:
            def finish_if_same(again: list[Any]) -> Sequence[Any]:
                for position, (x, y) in enumerate(zip(found, again, strict=True)):
                    if not is_same(x, y):
                        raise Overtaken(boundary.name_of(len(call.flat.leaves) + position))
                return finish()

            with holding(late), others_paused():
                return capture.call(call, finish_if_same)

        return boundary.run(_given(call, found), execute, decide)


def _find(capture: Capture, call: Call) -> list[Any]:
    def stop(found: list[Any]) -> Sequence[Any]:
        raise _Found(found)

    try:
        capture.call(call, stop)
    except _Found as stopped:
        return stopped.args[0]
    raise AssertionError("a capture always has its tensors run")


def _given(call: Call, found: Sequence[Any]) -> list[Any]:
    return [*call.flat.leaves, *(_as_tensor(x) if type(x) in (int, float) else x for x in found)]


def _as_tensor(number: Any) -> torch.Tensor:
    """A count, or a learning rate."""
    if type(number) is int:
        return carrier_of(number)
    return torch.tensor(number, dtype=torch.float64, device="cpu")
