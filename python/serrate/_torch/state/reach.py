"""Snapshots of every object that running code can get at, each taken before the code can change it.

Code gets at an object only from its arguments, its closure and its globals, through items and
through attributes whose names some code spells out. So when `self.config.scale` is about to run,
`self.config` is reached, and `self.dataset` is not. Code that computes names opens what it is
given: every attribute of an open object is reached, at any depth.
"""

import collections
import functools
import gc
import io
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch._subclasses.fake_tensor import FakeTensor

from .code import Facts, Origin
from .contents import (
    MISSING,
    RUN_FUNCTION,
    Globals,
    Kind,
    is_atom,
    is_foreign,
    is_library,
    is_same,
    kind_of,
    set_attributes,
    table_of,
)

_CACHED_FUNCTION: Any = type(functools.cache(id))
_CODE_LIKE = (types.ModuleType, type, types.FunctionType, types.MethodType, types.BuiltinMethodType)


@dataclass(eq=False)
class Node:
    value: Any
    kind: Kind
    # The last name on the way to it, and whether code has to spell that out.
    name: str
    is_named: bool
    attributes: dict[str, Any]
    items: list[Any]
    state: Any
    # The names by which code can read its attributes, and write them.
    reads: set[str]
    writes: set[str]
    is_open: bool = False
    is_library: bool = False
    followed: set[str] = field(default_factory=set)


@dataclass
class Change:
    """Each field is None if that part of the object is as it was."""

    node: Node
    attributes: dict[str, Any] | None
    items: list[Any] | None
    state: Any


def write(value: Any, attributes: Any, items: Any, state: Any) -> None:
    kind: Any = kind_of(value)
    if attributes is not None:
        set_attributes(value, attributes)
    if items is not None:
        kind.fill(value, items)
    if state is not None:
        kind.set_state(value, state)


class Reach:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        # What is reached without being held by another node: classes, globals and cached results.
        self.roots: list[Any] = []
        self.iterators: list[Node] = []
        # Objects of extensions in C that the model names. Not all calls of those can be seen.
        self.foreign: list[Node] = []
        self.caches: list[tuple[Any, list[Any]]] = []
        self.model_reads: set[str] = set()
        self.model_globals: set[str] = set()
        # Something that has changed though the code can't have changed it, as by another thread.
        self.disturbed: str | None = None
        self._reads, self._writes = set[str](), set[str]()
        self._globals: dict[int, Node] = {}
        self._waiting: dict[str, list[Node]] = collections.defaultdict(list)
        self._functions: dict[int, list[Node]] = collections.defaultdict(list)
        self._has_run: dict[int, types.CodeType] = {}
        self._pending: list[tuple[Any, str, bool, bool]] = []

    def add(self, value: Any, name: str, is_open: bool = False) -> None:
        self._pending.append((value, name, False, is_open))
        self._work()

    def add_root(self, value: Any, name: str) -> None:
        self._add_root(value, name, False)
        self._work()

    def add_name(self, name: str) -> None:
        """Reaches what code that reads this attribute could."""
        self._reads.add(name)
        for node in self._waiting.get(name, ()):
            self._follow(node, name)
        self._work()

    def open(self, value: Any) -> None:
        """The value may have been made by the model, and hold older objects."""
        pending, seen = [value], set()
        while pending:
            if is_atom(value := pending.pop()) or id(value) in seen:
                continue
            seen.add(id(value))
            if node := self.nodes.get(id(value)):
                self._pending += [] if node.is_open else [(value, node.name, True, True)]
            elif _may_be_the_models(value) and (kind := kind_of(value)):
                pending += kind.items(value) if kind.items else ()
                pending += table_of(value).values() if kind.has_attributes else ()
        self._work()

    def enter(self, frame: types.FrameType, facts: Facts, origin: Origin) -> None:
        """Reaches all that a function can get at, the first time that it runs."""
        code, variables = frame.f_code, frame.f_globals
        fresh = facts.reads - self._reads
        self._reads |= facts.reads
        self._writes |= facts.writes
        names = [x for x in facts.globals if x.startswith("_global_")]
        if origin is Origin.MODEL:
            fresh |= facts.reads - self.model_reads
            self.model_reads |= facts.reads
            self.model_globals.update(facts.globals)
            names = list(variables if "globals" in facts.globals else facts.globals)
        for name in fresh:
            for node in self._waiting.get(name, ()):
                self._follow(node, name)
        self._has_run[id(code)] = code
        for node in self._functions.pop(id(code), ()):
            self._follow_function(node)
        # Of PyTorch's own globals, only the hooks for all modules and optimizers are state.
        if names and origin in (Origin.MODEL, Origin.FRAMEWORK):
            self._enter_globals(variables, names)
        self._work()
        for name in names if facts.computes_names else ():
            if isinstance(variables.get(name), _CODE_LIKE[:2]) or not callable(variables.get(name)):
                self.open(variables.get(name))

    def _enter_globals(self, variables: dict[str, Any], names: list[str]) -> None:
        if id(variables) not in self._globals:
            self.roots.append(holder := Globals(variables))
            node = self._globals[id(variables)] = self._snapshot(holder, "globals", False)
            node.reads = node.writes = set()
        node = self._globals[id(variables)]
        node.reads.update(names)
        for name in names:
            self._follow(node, name)

    def _add_root(self, value: Any, name: str, is_open: bool) -> None:
        if id(value) not in self.nodes:
            self.roots.append(value)
        self._pending.append((value, name, False, is_open))

    def _work(self) -> None:
        while self._pending:
            value, name, is_named, is_open = self._pending.pop()
            if is_atom(value):
                continue
            node = self.nodes.get(id(value))
            if is_new := node is None:
                node = self._snapshot(value, name, is_named)
                self._note_special(node)
            if is_opening := is_open and not node.is_open and not node.is_library:
                node.is_open = True
            if is_new or is_opening:
                self._follow_contents(node, is_new)

    def _snapshot(self, value: Any, name: str, is_named: bool) -> Node:
        kind = kind_of(value)
        node = self.nodes[id(value)] = Node(
            value,
            kind,
            name,
            is_named,
            dict(table_of(value)) if kind.has_attributes else {},
            kind.items(value) if kind.items else [],
            kind.state(value) if kind.state else None,
            self._reads,
            self._writes,
        )
        if issubclass(type(value), types.ModuleType) and is_library(value):
            node.is_library, node.reads, node.writes = True, self.model_reads, set()
        elif issubclass(type(value), type):
            node.is_library = str(value.__module__).partition(".")[0] in ("torch", "abc", "typing")
        return node

    def _note_special(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        if kind is types.FunctionType and node.kind.is_pinned:
            return
        if kind is types.FunctionType and id(value.__code__) in self._has_run:
            self._follow_function(node)
        elif kind is types.FunctionType:
            self._functions[id(value.__code__)].append(node)
        elif kind is _CACHED_FUNCTION:
            self.caches.append((value, results := cached_results(value)))
            for result in [value.__wrapped__, *results]:
                self._add_root(result, node.name, False)
        elif node.kind.is_opaque and hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
            self.iterators.append(node)
        elif node.kind.is_opaque and is_foreign(value):
            self.foreign.append(node)

    def _follow_contents(self, node: Node, is_new: bool) -> None:
        if node.kind.has_attributes and not node.is_library:
            self._add_root(type(node.value), type(node.value).__name__, node.is_open)
        self._follow_items(node)
        for name in node.attributes:
            self._follow(node, name)
            if is_new and name not in node.followed:
                self._waiting[name].append(node)

    def _follow_items(self, node: Node) -> None:
        # A closure is opened by the code that runs in it, if at all.
        is_open = node.is_open and type(node.value) is not types.FunctionType
        for item, name in zip(node.items, names_of_items(node), strict=True):
            self._pending.append((item, name, node.is_named and name == node.name, is_open))

    def _follow_function(self, node: Node) -> None:
        node.kind, node.items = RUN_FUNCTION, RUN_FUNCTION.items(node.value)  # type: ignore[misc]
        self._follow_items(node)

    def _follow(self, node: Node, name: str) -> None:
        value = node.attributes.get(name)
        # Python itself calls the special methods of a class.
        is_special = isinstance(node.value, type) and name.startswith("__")
        if is_special and not isinstance(value, types.FunctionType | staticmethod | classmethod):
            return
        if not (is_special or node.is_open or name in node.reads):
            return
        node.followed.add(name)
        # What a library keeps in its modules, such as `sys.modules`, is its own business.
        if not node.is_library or isinstance(node.value, type) or isinstance(value, _CODE_LIKE):
            is_open = node.is_open and not isinstance(value, types.ModuleType)
            self._pending.append((value, name, type(node.value) is not Globals, is_open))

    def find_iterator(self) -> Node | None:
        """One that the model may advance, which could be neither undone nor repeated."""
        for node in self.iterators:
            if not node.is_named or node.name in self.model_reads or "next" in self.model_globals:
                return node
        return None

    def find_foreign(self) -> Node | None:
        """One that the model may call, or whose attributes it may read."""
        for node in self.foreign:
            is_named = node.name in self.model_reads or node.name in self.model_globals
            is_at_hand = is_named or not (node.is_named or node.is_open)
            is_of_use = callable(node.value) or not self.model_reads.isdisjoint(_public(node.value))
            if is_at_hand and is_of_use:
                return node
        return None

    def changes(self) -> Iterator[Change]:
        for node in self.nodes.values():
            kind, value = node.kind, node.value
            attributes = self._changed_attributes(node) if kind.has_attributes else None
            items = kind.items(value) if kind.items else []
            is_as_it_was = len(items) == len(node.items) and all(map(is_same, items, node.items))
            if not is_as_it_was and not kind.fill:
                self.disturbed = node.name
            state = kind.state(value) if kind.state else None
            change = Change(
                node,
                attributes or None,
                None if is_as_it_was or not kind.fill else items,
                None if state == node.state else state,
            )
            if (change.attributes, change.items, change.state) != (None, None, None):
                yield change

    def _changed_attributes(self, node: Node) -> dict[str, Any]:
        old, new, changed = node.attributes, dict(table_of(node.value)), {}
        is_module = isinstance(node.value, types.ModuleType)
        for name in [*new, *(old.keys() - new.keys())]:
            value = new.get(name, MISSING)
            # An import adds the module to its package.
            if is_same(value, old.get(name, MISSING)) or (
                is_module and name not in old and isinstance(value, types.ModuleType)
            ):
                continue
            is_bookkeeping = isinstance(node.value, type) and name.startswith("__")
            if (
                (node.is_open and not is_bookkeeping)
                or name in node.writes
                or isinstance(value, FakeTensor)
            ):
                changed[name] = value
            elif name in node.reads and not is_bookkeeping:
                self.disturbed = name
        return changed


def _may_be_the_models(value: Any) -> bool:
    """A container, or an object of the model's own class, as opposed to a library's workings."""
    if isinstance(value, dict | list | tuple | set | types.SimpleNamespace):
        return True
    module = sys.modules.get(type(value).__module__)
    return not isinstance(value, _CODE_LIKE) and (module is None or not is_library(module))


def _public(value: Any) -> list[str]:
    return [name for name in dir(type(value)) if not name.startswith("__")]


def undo(change: Change) -> None:
    node = change.node
    write(
        node.value,
        change.attributes
        and {name: node.attributes.get(name, MISSING) for name in change.attributes},
        None if change.items is None else node.items,
        None if change.state is None else node.state,
    )


def names_of_items(node: Node) -> list[str]:
    """For messages: a dict's value by its key, and a closure's cell by its variable."""
    if isinstance(node.value, dict):
        keys = node.items[: len(node.items) // 2]
        return [node.name] * len(keys) + [key if type(key) is str else node.name for key in keys]
    if node.kind is RUN_FUNCTION:
        return [node.name] * 3 + list(node.value.__code__.co_freevars)
    return [node.name] * len(node.items)


def cached_results(function: Any) -> list[Any]:
    """The objects that `functools.lru_cache` holds, among them its results."""
    found: list[Any] = []
    for held in gc.get_referents(function):
        if held is not vars(function) and not callable(held):
            found += held.values() if type(held) is dict else [held]
    return [x for x in found if not is_atom(x) and type(x).__module__ != "functools"]
