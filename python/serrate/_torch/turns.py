"""Lets a call change what other threads use too, without the loss of an update.

A call reads the state, runs, and only then writes. So calls that write the same things take turns,
a call holds the locks that its model takes, and it is run again if the state has moved meanwhile.
"""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

# How many seconds a call waits for a lock of its model before it lets other calls go first.
_PATIENCE = 1.0


class Overtaken(Exception):
    """Another thread has changed what the call was about to replace. The argument names that."""


class LockIsBusy(Exception):
    """Its holder may be waiting for this call's program, or for another of the model's locks."""


class _Claims:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.addresses: list[frozenset[int]] = []


_CLAIMS = _Claims()
# The calls of other threads do not go on in a forked child.
os.register_at_fork(after_in_child=_CLAIMS.__init__)  # type: ignore[misc]


@contextlib.contextmanager
def writing(addresses: frozenset[int]) -> Iterator[None]:
    """Those of Python objects, or of tensors' memory. The former must be claimed first."""
    changed, claims = _CLAIMS.changed, _CLAIMS.addresses
    try:
        with changed:
            changed.wait_for(lambda: all(map(addresses.isdisjoint, claims)))
            claims.append(addresses)
        yield
    finally:
        with changed:
            claims[:] = [claim for claim in claims if claim is not addresses]
            changed.notify_all()


@contextlib.contextmanager
def holding(locks: Sequence[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for lock in locks:
            if not lock.acquire(timeout=_PATIENCE):
                raise LockIsBusy
            stack.callback(lock.release)
        yield
