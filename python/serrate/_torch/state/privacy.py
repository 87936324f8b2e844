"""Keeps what a trace does to Python objects from other threads, and their changes from its undoing.

The trace and the other threads run by turns. So each difference from the snapshots is known to be
one side's. Before the others run, the trace's differences are undone. Afterwards, theirs become
part of the snapshots, and the trace's are made again. Here both sides add to `s.n`:

    turn       s.n   snapshot
    trace    5 -> 6      5
    others   5 -> 7      5     The trace is now in conflict, and can't be used.
    trace      6         7
    the end    7         7
"""

import collections
import contextlib
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

from ..._threads import Turns
from .contents import is_same
from .reach import ROOT_NAMES, Reach, cached_results
from .replay import holds_traced
from .snapshots import Change, Node, undo, write

_TABLES: list[Any] = [{}, collections.OrderedDict()]
_ORDERED = [view for x in _TABLES for view in (x.keys(), x.values(), x.items())]
_ORDERED += [collections.deque()]
_FRAGILE_ITERATORS = {type(x) for x in (*map(iter, _ORDERED), *map(reversed, _ORDERED), iter({0}))}
# How many seconds a change of turns may be put off for a loop to end.
_PATIENCE = 5.0


class Privacy:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._hidden: list[Change] = []
        # The nodes that the trace has changed, and those that other threads have, with a name.
        self._ours: set[Node] = set()
        self._theirs: dict[Node, str] = {}
        self._put_off_since: float | None = None
        # All that the trace has changed, once it has ended.
        self.changes: list[Change] = []
        self.grown_cache: str | None = None

    @contextlib.contextmanager
    def kept(
        self, roots: Sequence[Any], hook: CodeType, at_end: Callable[[], None]
    ) -> Iterator[None]:
        """`hook` takes the further snapshots. `at_end` sees the objects as all those have them."""

        def begin() -> None:
            for root, name in zip(roots, ROOT_NAMES, strict=True):
                self._reach.add(root, name)

        def end() -> None:
            self._undo(list(self._reach.changes()))
            self.changes = self._hidden
            at_end()

        if self._reach.has_other_threads:
            with Turns(self._change_turns, hook).taken(begin, end):
                yield
            return
        try:
            begin()
            yield
        finally:
            end()

    def changed_by_others(self) -> str | None:
        """The name of something that the trace may have read, and another thread has changed."""
        mattering = (x for x in self._theirs if not x.kind.is_generator or x in self._ours)
        return next((self._theirs[x] for x in mattering), None)

    def is_in_conflict(self) -> bool:
        """Whether the trace's changes may rest on what is no longer so."""
        return bool(self._ours and self.changed_by_others())

    def _change_turns(self, is_trace_next: bool) -> bool:
        changes = self._hidden if is_trace_next else list(self._reach.changes(only_shared=True))
        if self._waits_for_a_loop(changes):
            return False
        if not is_trace_next:
            self._undo(changes)
            return True
        self._theirs |= self._reach.absorb()
        for change in changes:
            write(change.node.value, change.attributes, change.items, change.state)
        return True

    def _undo(self, changes: list[Change]) -> None:
        self._hidden = changes
        for change in changes:
            self._ours.add(change.node)
            undo(change)
        for function, before in self._reach.caches:
            known = set(map(id, before))
            if added := [x for x in cached_results(function) if id(x) not in known]:
                if holds_traced(added):
                    function.cache_clear()
                else:
                    self.grown_cache = function.__name__

    def _waits_for_a_loop(self, changes: Sequence[Change]) -> bool:
        """A loop over a dict, a set or a deque does not survive the loss and return of entries."""
        looped = _find_looped_over([x.node for x in changes if _changes_entries(x)])
        if looped is not None:
            self._put_off_since = self._put_off_since or time.monotonic()
            if time.monotonic() < self._put_off_since + _PATIENCE:
                return True
            self._theirs[looped] = looped.name
        self._put_off_since = None
        return False


def _changes_entries(change: Change) -> bool:
    old, new, value = change.node.items, change.items, change.node.value
    if new is None or not isinstance(value, dict | set | collections.deque):
        return False
    has_same_keys = len(old) == len(new) and all(map(is_same, old[: len(old) // 2], new))
    return not (isinstance(value, dict) and has_same_keys)


def _find_looped_over(nodes: Sequence[Node]) -> Node | None:
    """The collector is off during a trace, so all that is new is still in its first generation."""
    young: list[Any] = gc.get_objects(0) if nodes else []
    iterators = [x for x in young if type(x) in _FRAGILE_ITERATORS]
    looped = set(map(id, gc.get_referents(*iterators)))
    return next((node for node in nodes if id(node.value) in looped), None)
