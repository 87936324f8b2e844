"""Makes calls of different programs take turns, if they write to the same tensors.

A call reads a tensor, runs, and only then writes it back, so two at once would lose an update.
"""

import contextlib
import os
import threading
from collections.abc import Iterator


class _Claims:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.addresses: list[frozenset[int]] = []


_CLAIMS = _Claims()
# The calls of other threads do not go on in a forked child.
os.register_at_fork(after_in_child=_CLAIMS.__init__)  # type: ignore[misc]


@contextlib.contextmanager
def writing(addresses: frozenset[int]) -> Iterator[None]:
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
