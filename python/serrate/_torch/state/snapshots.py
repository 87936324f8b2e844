"""What an object held when it was reached, how it differs now, and how to undo that."""

import types
from dataclasses import dataclass, field
from typing import Any

from torch._subclasses.fake_tensor import FakeTensor

from .contents import (
    MISSING,
    RUN_FUNCTION,
    Kind,
    is_same,
    kind_of,
    set_attributes,
    table_of,
)


@dataclass(eq=False)
class Node:
    value: Any
    its_class: type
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


def undo(change: Change) -> None:
    node = change.node
    before = {**node.attributes, "__class__": node.its_class}
    write(
        node.value,
        change.attributes and {name: before.get(name, MISSING) for name in change.attributes},
        None if change.items is None else node.items,
        None if change.state is None else node.state,
    )


def difference_of(node: Node) -> Change | None:
    kind, value = node.kind, node.value
    attributes = _changed_attributes(node) if kind.has_attributes else None
    items = kind.items(value) if kind.items else []
    has_same_items = len(items) == len(node.items) and all(map(is_same, items, node.items))
    state = kind.state(value) if kind.state else None
    has_same_state = state == node.state
    if not attributes and has_same_items and has_same_state:
        return None
    return Change(
        node, attributes, None if has_same_items else items, None if has_same_state else state
    )


def _changed_attributes(node: Node) -> dict[str, Any]:
    old, new = node.attributes, dict(table_of(node.value))
    changed = {name: x for name, x in new.items() if not is_same(x, old.get(name, MISSING))}
    if type(node.value) is not node.its_class:
        changed["__class__"] = type(node.value)
    return changed | dict.fromkeys(old.keys() - new.keys(), MISSING)


def is_bookkeeping(node: Node, name: str, value: Any) -> bool:
    """Python adds a module to its package, and keeps notes on a class."""
    if isinstance(node.value, types.ModuleType):
        return isinstance(value, types.ModuleType) and name not in node.attributes
    return isinstance(node.value, type) and name.startswith("__")


def may_be_written(node: Node, name: str, value: Any) -> bool:
    if isinstance(node.value, type) and name in node.writes:
        return True
    is_possible = node.is_open or name in node.writes or isinstance(value, FakeTensor)
    return is_possible and not is_bookkeeping(node, name, value)


def names_of_items(node: Node) -> list[str]:
    """For messages: a dict's value by its key, and a closure's cell by its variable."""
    if isinstance(node.value, dict):
        keys = node.items[: len(node.items) // 2]
        return [node.name] * len(keys) + [key if type(key) is str else node.name for key in keys]
    if node.kind is RUN_FUNCTION:
        return [node.name] * 3 + list(node.value.__code__.co_freevars)
    return [node.name] * len(node.items)
