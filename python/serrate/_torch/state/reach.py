"""Snapshots of every object that running code can get at, each taken before the code can change it.

Code gets at an object only from its arguments, its closure and its globals, through items and
through attributes whose names some code spells out. So when `self.config.scale` is about to run,
`self.config` is reached, and `self.dataset` is not. Code that computes names opens what it is
given: every attribute of an open object is reached, at any depth.
"""

import collections
import contextlib
import functools
import gc
import importlib.util
import io
import operator
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

from ..._threads import has_other_threads
from .code import Facts, Origin
from .contents import (
    MISSING,
    RUN_FUNCTION,
    Globals,
    is_atom,
    is_foreign,
    is_library,
    kind_of,
    table_of,
)
from .outside import find_unreported
from .signals import kind_of_signal
from .snapshots import Change, Node, difference_of, is_bookkeeping, may_be_written, names_of_items

ROOT_NAMES = ("the model", "the arguments", "the keywords", "the caller's modes")
_CACHED_FUNCTION: Any = type(functools.cache(id))
_CODE_LIKE = (types.ModuleType, type, types.FunctionType, types.MethodType, types.BuiltinMethodType)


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
        self.model_writes: set[str] = set()
        self.model_globals: set[str] = set()
        # Something outside the process's objects that the code may read unseen.
        self.outside: str | None = None
        self.has_other_threads = has_other_threads()
        # Something that has changed though the code can't have changed it, as by a signal.
        self.disturbed: str | None = None
        self._reads, self._writes = set[str](), set[str]()
        self._globals: dict[int, Node] = {}
        self._waiting: dict[str, list[Node]] = collections.defaultdict(list)
        self._functions: dict[int, list[Node]] = collections.defaultdict(list)
        # The code of the functions that running code can define.
        self._inner: set[int] = set()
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
            self.model_writes |= facts.writes
            self.model_globals.update(facts.globals)
            names = list(variables if "globals" in facts.globals else facts.globals)
        for name in fresh:
            for node in self._waiting.get(name, ()):
                self._follow(node, name)
        if origin is Origin.MODEL:
            self._find_if_registered(code)
        self._has_run[id(code)] = code
        for node in self._functions.pop(id(code), ()):
            self._follow_function(node)
        # Of PyTorch's own globals, only the hooks for all modules and optimizers are state.
        if names and origin in (Origin.MODEL, Origin.FRAMEWORK):
            self._enter_globals(variables, names)
        if origin is Origin.MODEL:
            self._enter_modules(frame, facts)
        elif origin is Origin.FRAMEWORK and variables.get("F") is torch.nn.functional:
            self._add_root(torch.nn.functional, "F", False)
        self._work()
        for name in names if facts.computes_names else ():
            if isinstance(variables.get(name), _CODE_LIKE[:2]) or not callable(variables.get(name)):
                self.open(variables.get(name))

    def _find_if_registered(self, code: types.CodeType) -> None:
        """No name leads to a function that a library keeps, such as a custom op's gradient."""
        self._inner.update(id(x) for x in code.co_consts if isinstance(x, types.CodeType))
        is_method = code.co_varnames[:1] == ("self",) and code.co_name != "__init__"
        is_known = id(code) in self._functions or id(code) in self._inner
        if (code.co_freevars or is_method) and not is_known and id(code) not in self._has_run:
            found = [x for x in gc.get_referrers(code) if isinstance(x, types.FunctionType)]
            holders = gc.get_referrers(*found) if is_method else ()
            for function in (*found, *(x for x in holders if isinstance(x, types.MethodType))):
                self._add_root(function, code.co_name, False)

    def _enter_modules(self, frame: types.FrameType, facts: Facts) -> None:
        """Reaches what a function imports, and what it takes from additions to `builtins`."""
        built_in = frame.f_builtins
        found = [x for x in facts.globals if x in built_in and x not in frame.f_globals]
        if added := [x for x in found if getattr(built_in[x], "__module__", "") != "builtins"]:
            self._enter_globals(built_in, added)
        package = frame.f_globals.get("__package__")
        for name, dots in facts.imports:
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * dots + name, package)
                for part in (name.partition(".")[0], name):
                    if (module := sys.modules.get(part)) is not None:
                        self._add_root(module, part, False)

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
        kind = (self.has_other_threads and kind_of_signal(value)) or kind_of(value)
        node = self.nodes[id(value)] = Node(
            value,
            type(value),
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
            # Libraries patch the functions that PyTorch's own modules call.
            reads = self._reads if value is torch.nn.functional else self.model_reads
            node.is_library, node.reads, node.writes = True, reads, set()
        elif issubclass(type(value), type):
            node.is_library = str(value.__module__).partition(".")[0] in ("torch", "abc", "typing")
        return node

    def _note_special(self, node: Node) -> None:
        value, kind = node.value, type(node.value)
        self.outside = self.outside or find_unreported(value)
        if kind is types.FunctionType and node.kind.is_pinned:
            return
        if kind is types.FunctionType and id(value.__code__) in self._has_run:
            self._follow_function(node)
        elif kind is types.FunctionType:
            self._functions[id(value.__code__)].append(node)
        elif issubclass(kind, collections.defaultdict) and value.default_factory is not None:
            self._add_root(value.default_factory, node.name, False)
        elif kind is operator.attrgetter or kind is operator.methodcaller:
            for name in re.findall(r"\w+", repr(value)):
                self.add_name(name)
        elif kind is _CACHED_FUNCTION:
            self.caches.append((value, results := cached_results(value)))
            for result in [value.__wrapped__, *results]:
                self._add_root(result, node.name, False)
        elif node.kind.is_opaque and hasattr(kind, "__next__") and not _is_for_output(value):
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
        is_code = isinstance(node.value, type) or isinstance(value, _CODE_LIKE)
        if not node.is_library or is_code or value is sys.argv:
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
            is_of_use = callable(node.value) or hasattr(type(node.value), "__getitem__")
            is_of_use = is_of_use or not self.model_reads.isdisjoint(_public(node.value))
            if is_at_hand and is_of_use:
                return node
        return None

    def changes(self, only_shared: bool = False) -> Iterator[Change]:
        """What the code has changed. Any other difference is noted, and is one no longer."""
        for change in self._differences(only_shared):
            node = change.node
            attributes = (change.attributes or {}).items()
            written = {name: x for name, x in attributes if may_be_written(node, name, x)}
            rest = {name: x for name, x in attributes if name not in written}
            self.disturbed = self._absorb(Change(node, rest, None, None)) or self.disturbed
            if written or change.items is not None or change.state is not None:
                yield Change(node, written or None, change.items, change.state)

    def absorb(self) -> dict[Node, str]:
        """Takes what other threads have done into the snapshots, and names what matters of it."""
        return {x.node: name for x in self._differences(True) if (name := self._absorb(x))}

    def _absorb(self, change: Change) -> str | None:
        node, mattering = change.node, None
        for name, value in (change.attributes or {}).items():
            is_used = node.is_open or name in node.reads or name in node.writes
            mattering = name if is_used and not is_bookkeeping(node, name, value) else mattering
            if name == "__class__":
                node.its_class = value
            elif value is MISSING:
                del node.attributes[name]
            else:
                node.attributes[name] = value
                self._follow(node, name)
                if name not in node.followed and node not in self._waiting[name]:
                    self._waiting[name].append(node)
        if change.items is not None:
            node.items, mattering = change.items, node.name
            self._follow_items(node)
        if change.state is not None:
            node.state, mattering = change.state, node.name
        self._work()
        return mattering

    def _differences(self, only_shared: bool) -> list[Change]:
        nodes = (x for x in self.nodes.values() if not (only_shared and x.kind.is_per_thread))
        found = list(filter(None, map(difference_of, nodes)))
        for change in found:
            if change.items is not None and change.node.kind.fill is None:
                self.disturbed, change.items = change.node.name, None
        return found


def _may_be_the_models(value: Any) -> bool:
    """A container, or an object of the model's own class, as opposed to a library's workings."""
    if isinstance(value, dict | list | tuple | set | types.SimpleNamespace):
        return True
    module = sys.modules.get(type(value).__module__)
    return not isinstance(value, _CODE_LIKE) and (module is None or not is_library(module))


def _is_for_output(value: Any) -> bool:
    return isinstance(value, io.IOBase) and getattr(value, "mode", None) not in ("r", "rb")


def _public(value: Any) -> list[str]:
    return [name for name in dir(type(value)) if not name.startswith("__")]


def cached_results(function: Any) -> list[Any]:
    """The objects that `functools.lru_cache` holds, among them its results."""
    found: list[Any] = []
    for held in gc.get_referents(function):
        if held is not vars(function) and not callable(held):
            found += held.values() if type(held) is dict else [held]
    return [x for x in found if not is_atom(x) and type(x).__module__ != "functools"]
