"""Checks that all that recorded code could read is as it was, and finds its tensors for a call.

Objects are compared by what they hold, not by who they are, so another batch or cache of the same
form passes. A check lists the values that it meets, breadth first: the roots, and then the contents
of each object in the list. The positions in that list then say where everything is.
"""

import itertools
import operator
import types
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..structure import slots_of
from ..trace import Mismatch
from .contents import MISSING, Globals, is_same, table_of
from .reach import ROOT_NAMES, Reach
from .snapshots import Change, Node, names_of_items

_IMMUTABLE = (tuple, frozenset, slice, types.MethodType)
_LOWEST_ADDRESS = 1 << 22
_Reader = Callable[[Any], list[Any]]


def _pick(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    return (
        operator.itemgetter(*positions)
        if len(positions) > 1
        else lambda x: [x[at] for at in positions]
    )


class Guard:
    def __init__(
        self,
        reach: Reach,
        arguments: Sequence[Any],
        changes: Sequence[Change],
        entries: Mapping[int, tuple[str, bool]],
    ) -> None:
        """The objects must be as they were before the code ran.

        `entries` has, for some dicts by identity, a key whose value the caller wants to find, and
        whether that value is free to vary.
        """
        self._roots = reach.roots
        self._readers: list[tuple[int, type, _Reader, int]] = []
        self._states: list[tuple[int, Any, Any]] = []
        # Each module has a dozen empty tables of hooks, which are checked all at once.
        self._empty: list[tuple[int, _Reader]] = []
        # Where each node is first met, by the identity of its object.
        self.positions: dict[int, int] = {}
        self.entries: dict[int, int] = {}
        values = [*arguments, *self._roots]
        self._names = [*ROOT_NAMES]
        self._names += [
            reach.nodes[id(x)].name if id(x) in reach.nodes else "" for x in self._roots
        ]
        changed = {change.node: change for change in changes}
        constants, repeats, distinct, unchecked = [], [], [], set[int]()
        # The list grows while it is gone through.
        for position, value in enumerate(values):
            node = reach.nodes.get(id(value))
            if (node is None or node.kind.is_pinned) and position not in unchecked:
                constants.append(position)
            if node is None:
                continue
            if (first := self.positions.setdefault(id(value), position)) != position:
                repeats += [] if node.kind.is_pinned else [(position, first)]
                continue
            distinct += [] if isinstance(value, _IMMUTABLE) else [position]
            if id(value) in entries:
                key, is_free = entries[id(value)]
                self.entries[id(value)] = at = len(values) + len(value) + list(value).index(key)
                unchecked.update([at] if is_free else [])
            values += self._add(node, position, len(values), changed.get(node))
        self._constants, self._expected = constants, [values[at] for at in constants]
        self._pick_constants, self._pick_distinct = _pick(constants), _pick(distinct)
        self._pick_empty = _pick([at for at, _ in self._empty])
        self._repeats = [at for at, _ in repeats]
        self._pick_repeats, self._pick_firsts = _pick(self._repeats), _pick([x for _, x in repeats])
        # A table that is keyed by `id` tells apart objects that hold the same.
        self._addresses = {x for x in self._expected if type(x) is int and x >= _LOWEST_ADDRESS}
        self._known = self._known_by_address(self._pick_distinct(values))
        self.tensors = [at for at in distinct if isinstance(values[at], torch.Tensor)]

    def _add(self, node: Node, position: int, start: int, change: Change | None) -> list[Any]:
        kind = node.kind
        if kind.state and not (kind.is_generator and (change is None or change.state is None)):
            self._states.append((position, kind.state, node.state))
        parts = [kind.items, _attribute_reader(node, change) if kind.has_attributes else None]
        readers = [part for part in parts if part is not None]
        read: _Reader = readers[0] if len(readers) == 1 else _joined(readers)
        contents = read(node.value)
        names = names_of_items(node)[: len(contents)]
        # The attributes follow the items, each as its name and then its value.
        names += [name for name in contents[len(names) :: 2] for _ in range(2)]
        self._names += names
        if type(node.value) is OrderedDict and not contents:
            self._empty.append((position, read))
        elif readers or not kind.is_pinned:
            self._readers.append((position, type(node.value), read, start + len(contents)))
        return contents

    def match(self, arguments: Sequence[Any]) -> list[Any]:
        """The list of the values that it has met."""
        values = [*arguments, *self._roots]
        for position, kind, read, end in self._readers:
            if type(value := values[position]) is not kind:
                raise self._mismatch(position)
            values += read(value)
            if len(values) != end:
                raise self._mismatch(position)
        empty = self._pick_empty(values)
        if set(map(type, empty)) - {OrderedDict} or any(empty) or any(map(vars, empty)):
            for position, read in self._empty:
                if type(values[position]) is not OrderedDict or read(values[position]):
                    raise self._mismatch(position)
        constants = self._pick_constants(values)
        differ = map(operator.is_not, constants, self._expected)
        for at in itertools.compress(itertools.count(), differ):
            if not is_same(constants[at], self._expected[at]):
                raise self._mismatch(self._constants[at])
        moved = map(operator.is_not, self._pick_repeats(values), self._pick_firsts(values))
        for position in itertools.compress(self._repeats, moved):
            raise self._mismatch(position)
        if len(set(map(id, distinct := self._pick_distinct(values)))) != len(distinct):
            raise Mismatch("two objects that were distinct are now one")
        if self._addresses and self._known_by_address(distinct) != self._known:
            raise Mismatch("an object has another `id`")
        for position, read_state, state in self._states:
            if read_state(values[position]) != state:
                raise self._mismatch(position)
        return values

    def _known_by_address(self, values: Sequence[Any]) -> list[int | None]:
        return [x if x in self._addresses else None for x in map(id, values)]

    def _mismatch(self, position: int) -> Mismatch:
        return Mismatch(f"{self._names[position]!r} has changed")


def _joined(readers: Sequence[_Reader]) -> _Reader:
    if not readers:
        return lambda _: []
    first, second = readers
    return lambda x: first(x) + second(x)


def _attribute_reader(node: Node, change: Change | None) -> _Reader | None:
    """It lists the names and values of the attributes that matter.

    Those are the ones that code can read, and the ones that it can write but has left as they were:
    it may have written the value that was there.
    """
    kind = type(node.value)
    if not kind.__dictoffset__ and not slots_of(node.value) and not node.attributes:
        return None
    written = (change and change.attributes) or {}
    if kind is Globals or (node.is_library and not issubclass(kind, type)):
        # A module has many names, of which few matter.
        names = sorted(node.reads if kind is Globals else node.followed)
        table = vars(node.value)
        return lambda _: [x for name in names for x in (name, table.get(name, MISSING))]
    table_of_value: Callable[[Any], Mapping[str, Any]] = table_of if slots_of(node.value) else vars
    if issubclass(kind, type):
        ignored = {x for x in node.attributes if x.startswith("__") and x not in node.followed}
        ignored |= {"__slotnames__", "__annotations__"}
    else:
        ignored = set() if node.is_open else written.keys() - node.reads
    if node.is_open:
        return lambda x: [
            y for pair in table_of_value(x).items() if pair[0] not in ignored for y in pair
        ]
    wanted = _Wanted(node.reads, node.writes, node.followed, ignored)
    return lambda x: [y for pair in table_of_value(x).items() if wanted[pair[0]] for y in pair]


class _Wanted(dict[str, bool]):
    def __init__(
        self, reads: set[str], writes: set[str], followed: set[str], ignored: set[str]
    ) -> None:
        self._sets, self._ignored = (reads, writes, followed), ignored

    def __missing__(self, name: str) -> bool:
        self[name] = name not in self._ignored and any(name in names for names in self._sets)
        return self[name]
