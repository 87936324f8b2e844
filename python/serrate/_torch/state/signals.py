"""The locks, events and queues by which a model deals with other threads."""

import _thread
import collections
import threading
from types import FrameType
from typing import Any

from .contents import Kind

LOCKS = (_thread.LockType, _thread.RLock)
_ACTS = {"wait", "wait_for", "set", "clear", "acquire", "release", "join", "reset", "abort"}
_UNSEEN = Kind(has_attributes=False, is_pinned=True)
_KINDS = {
    threading.Event: _UNSEEN._replace(items=lambda x: [x._flag]),
    threading.Condition: _UNSEEN._replace(items=lambda x: [x._lock]),
    threading.Semaphore: _UNSEEN,
    threading.BoundedSemaphore: _UNSEEN,
    threading.Barrier: _UNSEEN,
}


def kind_of_signal(value: Any) -> Kind | None:
    """What is done to these can't be undone once another thread may have woken from it."""
    return next((_KINDS[base] for base in type(value).__mro__ if base in _KINDS), None)


def is_signalling(frame: FrameType) -> bool:
    """Whether it waits for another thread, or lets one go on."""
    return frame.f_code.co_filename == threading.__file__ and frame.f_code.co_name in _ACTS


def is_notifying(frame: FrameType) -> bool:
    """Whether it wakes a thread to look at an object, as a queue or a future does."""
    caller = frame.f_back
    is_notify = frame.f_code.co_name in ("notify", "notify_all")
    is_direct = caller is not None and caller.f_code.co_filename != threading.__file__
    return is_notify and is_direct and frame.f_code.co_filename == threading.__file__


class Locks:
    """The locks that a model takes and gives back, which each call must then hold too."""

    def __init__(self) -> None:
        self._used: dict[Any, None] = {}
        self._balance: collections.Counter[Any] = collections.Counter()
        self._borrowed: set[Any] = set()

    def note_call(self, lock: Any, method: str) -> None:
        """Python reports no call where `with` begins, but does where it ends."""
        if method in ("__exit__", "release"):
            self._used[lock] = None
        self._balance[lock] += (method == "acquire") - (method == "release")
        if self._balance[lock] < 0 or method == "locked":
            self._borrowed.add(lock)

    def taken(self) -> list[Any]:
        return [x for x in self._used if not self._balance[x] and x not in self._borrowed]

    def are_signals(self) -> bool:
        """Whether the model does more with a lock than to hold it for a while."""
        return bool(self._borrowed) or any(self._balance.values())
