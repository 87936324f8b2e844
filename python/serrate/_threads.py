"""Keeps the other threads of Python from running, so that they see only what is meant for them."""

import contextlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from serrate import _native
from serrate._errors import Error

# In seconds. A turn lasts at least this long after another thread has begun to wait.
_SHORTEST_TURN = 0.005
# One thread's turn is this many times as long as the change of turns before it.
_TURN_PER_CHANGE = 8
_PATIENCE_WITH_C = 2.0


def has_other_threads() -> bool:
    """If there is none now, only this thread can start one."""
    return len(sys._current_frames()) > 1


class _Monitor:
    """From Python 3.12 on, this is how a thread comes to ask for its turn."""

    def __init__(self) -> None:
        self._monitoring: Any = getattr(sys, "monitoring", None)
        # The second tool has no callbacks. But code that is monitored by only one tool loses its
        # events for instructions when a profiler starts.
        self._tools: list[int] = []
        self._codes: dict[int, CodeType] = {}

    def start(self) -> None:
        if (monitoring := self._monitoring) is None:
            return
        events = monitoring.events
        self._tools = self._tools or self._take_tools()
        for tool in self._tools:
            monitoring.set_events(tool, events.PY_START | events.PY_RESUME)
        # Until its code is monitored, a thread may still move on.
        while codes := self._unmonitored_codes():
            for code in codes:
                self._codes[id(code)] = code
                monitoring.set_local_events(self._tools[0], code, events.INSTRUCTION)

    def stop(self) -> None:
        for tool in self._tools:
            self._monitoring.set_events(tool, 0)
        while self._codes:
            self._monitoring.set_local_events(self._tools[0], self._codes.popitem()[1], 0)

    def _take_tools(self) -> list[int]:
        monitoring, events = self._monitoring, self._monitoring.events
        # All but the first two are meant for debuggers, profilers and their like.
        tools = [tool for tool in (4, 3, 5, 2, 1, 0) if monitoring.get_tool(tool) is None][:2]
        if len(tools) < 2:
            raise Error("Serrate needs two tools of sys.monitoring, and they are in use")
        for tool in tools:
            monitoring.use_tool_id(tool, "serrate")
        for event in (events.INSTRUCTION, events.PY_START, events.PY_RESUME):
            monitoring.register_callback(tools[0], event, _native.wait_for_turn)
        return tools

    def _unmonitored_codes(self) -> list[CodeType]:
        tops = sys._current_frames()
        del tops[threading.get_ident()]
        frames = (frame for top in tops.values() for frame, _ in traceback.walk_stack(top))
        return [frame.f_code for frame in frames if id(frame.f_code) not in self._codes]


class _Process:
    def __init__(self) -> None:
        self.is_taking_turns = False
        # Whether a thread that has been stopped may still be in the middle of a function in C.
        self.may_be_in_c = False


_MONITOR, _PROCESS = _Monitor(), _Process()
os.register_at_fork(after_in_child=_PROCESS.__init__)  # type: ignore[misc]


@contextlib.contextmanager
def others_paused() -> Iterator[None]:
    """In here, no other thread runs Python. They may hold locks, so nothing in here may wait."""
    try:
        _native.pause_threads()
        _MONITOR.start()
        _PROCESS.may_be_in_c = True
        yield
    finally:
        if not _PROCESS.is_taking_turns:
            _PROCESS.may_be_in_c = False
            _MONITOR.stop()
        _native.resume_threads()


def wait_for_c_code() -> None:
    """NumPy writes to arrays without the GIL, so a thread that has been stopped may be doing so."""
    if not _PROCESS.may_be_in_c:
        return
    _PROCESS.may_be_in_c = False
    end = time.monotonic() + _PATIENCE_WITH_C
    # `threading.enumerate` would take a lock that a stopped thread may hold.
    for thread in list(vars(threading)["_active"].values()):
        status = Path(f"/proc/self/task/{thread.native_id}/stat")
        with contextlib.suppress(OSError):
            while thread.ident != threading.get_ident() and time.monotonic() < end:
                if not status.read_bytes().rpartition(b") ")[2].startswith(b"R"):
                    break
                time.sleep(0.001)


class Turns:
    """This thread and all the others run by turns, and a referee acts between two turns.

    A turn ends only when the other side wants to run, so threads that sleep cost nothing.
    """

    def __init__(self, change: Callable[[bool], bool], busy_code: CodeType) -> None:
        """`change` is told whether this thread is next, and may put that off by returning false.

        It is not called while this thread runs `busy_code`, a hook that can't be interrupted.
        """
        self._change, self._busy_code = change, busy_code
        self._thread, self._is_over = threading.get_ident(), False
        # The referee sleeps on this. A thread could be stopped inside the code of an `Event`.
        self._alarm = threading.Lock()
        self._referee = threading.Thread(target=self._run, name="serrate-turns", daemon=True)
        self._failure: Exception | None = None

    @contextlib.contextmanager
    def taken(self, at_start: Callable[[], None], at_end: Callable[[], None]) -> Iterator[None]:
        """The two functions run while all others are paused, the latter even after an exception."""
        self._alarm.acquire()
        self._referee.start()
        try:
            with others_paused():
                _PROCESS.is_taking_turns = True
                self._give_turn(True)
                at_start()
            yield
        finally:
            try:
                with others_paused():
                    self._end()
                    at_end()
            finally:
                self._alarm.release()
                self._referee.join()
        if self._failure is not None:
            raise Error(f"other threads could not be kept apart: {self._failure!r}")

    def _give_turn(self, is_ours: bool) -> None:
        _native.give_turn(self._thread, is_ours, self._referee.ident or 0)

    def _end(self) -> None:
        self._is_over, _PROCESS.is_taking_turns = True, False
        _native.give_turn(0, False, 0)

    def _run(self) -> None:
        is_ours, cost = True, 0.0
        while not self._alarm.acquire(timeout=_SHORTEST_TURN):
            if not (_PROCESS.is_taking_turns and _native.is_a_thread_waiting()):
                continue
            if self._alarm.acquire(timeout=_SHORTEST_TURN + is_ours * _TURN_PER_CHANGE * cost):
                return
            with others_paused():
                while is_ours and not self._is_over and self._is_busy():
                    time.sleep(0.0002)
                if self._is_over:
                    return
                start = time.thread_time()
                try:
                    is_ours ^= self._change(not is_ours)
                except Exception as error:
                    self._failure = error
                    return self._end()
                cost = time.thread_time() - start
                self._give_turn(is_ours)

    def _is_busy(self) -> bool:
        frames = traceback.walk_stack(sys._current_frames()[self._thread])
        return any(frame.f_code is self._busy_code for frame, _ in frames)
