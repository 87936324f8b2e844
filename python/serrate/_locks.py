"""A lock for what a program keeps between calls."""

import _thread
import os
import threading
import weakref
from typing import Any

from serrate import _native
from serrate._errors import Error

# How many seconds a wait lasts before Python gets a chance to raise KeyboardInterrupt.
PATIENCE = 0.05

# `with` must release the lock in C, since a KeyboardInterrupt can end a Python `__exit__` before
# its first statement. The base class also knows which thread holds it.
_RLock: Any = _thread.RLock


class Lock(_RLock):
    """A lock for `with`, which neither a fork, Ctrl-C nor a second entry turns into a hang.

    In a forked child it is free, unless the thread that forked holds it. What it guards may then be
    half changed. A thread that would wait for itself gets a `serrate.Error` with this `message`,
    and so does a device of a call that the holder has made.
    """

    def __init__(self, message: str = "a program can't be called from inside its own call") -> None:
        self._message = message
        self._last_holder: int | None = None
        _LOCKS.add(self)

    def __enter__(self) -> None:
        if self._is_owned():
            raise Error(self._message)
        try:
            while not self.acquire(timeout=PATIENCE):
                if self._last_holder in _native.waiting_threads():
                    raise Error(self._message)
            self._last_holder = threading.get_ident()
        except BaseException:
            if self._is_owned():
                self.release()
            raise


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()


def _free_locks_of_lost_threads() -> None:
    for lock in _LOCKS:
        if not lock._is_owned():
            lock._at_fork_reinit()


os.register_at_fork(after_in_child=_free_locks_of_lost_threads)
