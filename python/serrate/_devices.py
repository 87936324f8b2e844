"""The threads that run a program, in a process that may be interrupted, forked or ended."""

import atexit
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from serrate import _native
from serrate._host import HostCalls
from serrate._locks import PATIENCE, Lock
from serrate._run import LastRun

T = TypeVar("T")
# Lets a program write its arguments, and gives its results; see `Session.run` in _native.pyi.
Commit = Callable[[], list[Any]]

# The most that the interpreter's exit waits for an op that does not return.
_EXIT_SECONDS = 10
_running_threads: set[int] = set()
_exiting_threads: set[int] = set()


class Devices:
    """They start at the first call, again in a forked child, and end when this is dropped."""

    def __init__(self, start: Callable[[list[_native.Argument]], _native.Session]) -> None:
        self._start = start
        self._session: _native.Session | None = None
        self._lock = Lock()
        self._compile_seconds = 0.0

    def run(
        self,
        arguments: list[_native.Argument],
        host: HostCalls | None,
        last_run: LastRun,
        decide: Callable[[Commit], T],
    ) -> T:
        """`decide` runs when the program can't fail any more, and has changed nothing yet."""

        def finish(commit: Callable[[], tuple[list[Any], _native.CallFigures]]) -> list[Any]:
            results, figures = commit()
            last_run.write_json = functools.partial(figures.to_json, self._compile_seconds)
            return results

        def ask(commit: Any) -> T:
            return decide(functools.partial(finish, commit))

        with self._lock:
            if self._session is None or self._session.is_inherited:
                start = time.perf_counter()
                self._session = self._start(arguments)
                self._compile_seconds += time.perf_counter() - start
            try:
                _running_threads.add(threading.get_ident())
                _end_thread_at_exit()
                return self._session.run(arguments, host, _end_thread_at_exit, ask)
            finally:
                _running_threads.discard(threading.get_ident())


def interruptibly(work: Callable[[], T]) -> T:
    """Waits for the compiler in a way that Ctrl-C ends. The work then goes on by itself."""
    if threading.current_thread() is not threading.main_thread() or _exiting_threads:
        return work()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="serrate-compiler", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        # The process has no threads to spare, or has begun to exit.
        return work()
    while thread.is_alive():
        thread.join(PATIENCE)
    if errors:
        # Keeping the error here would be a cycle through its traceback, which holds the program.
        raise errors.pop()
    return results[0]


def _end_thread_at_exit() -> None:
    if _exiting_threads and _exiting_threads.isdisjoint(
        [threading.get_ident(), *_native.waiting_threads()]
    ):
        raise SystemExit


@atexit.register
def _stop_calls_of_daemon_threads() -> None:
    """Otherwise their devices would still be running when Python and OpenBLAS free their memory."""
    _exiting_threads.add(threading.get_ident())
    deadline = time.monotonic() + _EXIT_SECONDS
    while _running_threads - _exiting_threads and time.monotonic() < deadline:
        time.sleep(PATIENCE / 10)


os.register_at_fork(after_in_child=_running_threads.clear)
