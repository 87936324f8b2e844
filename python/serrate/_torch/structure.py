"""A call's arguments, and the names of the tensors in them.

This only finds names for keys and plans, and the sizes that may vary. What a model can read of its
arguments is for the capture to say.
"""

import contextlib
import functools
import inspect
import logging
import threading
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._errors import Error
from .nested import is_jagged, parts_of

_MAX_DEPTH = 64
# The tensors in these are weights, even where one is passed as an argument.
STATEFUL = (
    torch.nn.Module,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
    torch.amp.GradScaler,
)
_CLOSED = (*STATEFUL, type, types.ModuleType, types.FunctionType, logging.Logger)


def attributes_of(value: Any) -> dict[str, Any]:
    """What an object holds in its `__dict__` and its slots. None of the object's own code runs."""
    found = {}
    for name, slot in slots_of(value).items():
        with contextlib.suppress(AttributeError):
            found[name] = slot.__get__(value)
    with contextlib.suppress(AttributeError):
        base: Any = threading.local if isinstance(value, threading.local) else object
        found.update(base.__getattribute__(value, "__dict__"))
    return found


def slots_of(value: Any) -> dict[str, Any]:
    kind: Any = type(value)
    return _slots_of_instances(kind)


@functools.lru_cache(maxsize=1024)
def _slots_of_instances(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        # Those of a DTensor hold its shard and its mesh, which a trace sees nothing of.
        if "__slots__" in vars(base) and not base.__module__.startswith("torch.distributed.tensor")
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType)
    }


def _items_of(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=False)
    if hasattr(type(value), "_parts_by_key"):
        return value._parts_by_key().items()
    if node := pytree.SUPPORTED_NODES.get(type(value)):
        items = node.flatten_fn(value)[0]
        is_keyed = isinstance(value, Mapping) and len(value) == len(items)
        return zip(value, items, strict=True) if is_keyed else enumerate(items)
    return ()


@dataclass
class Flat:
    """The tensors in a call's arguments."""

    leaves: list[torch.Tensor] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    # Those in an object such as a cache, as opposed to a container.
    names_in_objects: set[str] = field(default_factory=set)
    # The name of each nested tensor, by that of its offsets.
    nested: dict[str, str] = field(default_factory=dict)
    # The whole numbers, such as a position or a cache's count of tokens.
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, named: Mapping[str, Any]) -> "Flat":
        flat, seen = cls(), set[int]()
        for name, value in named.items():
            flat._add(value, name, 1, False, seen)
        return flat

    def _add(self, value: Any, name: str, depth: int, is_in_object: bool, seen: set[int]) -> None:
        if is_jagged(value):
            self.nested[f"{name}.offsets"] = name
            for part in parts_of(value):
                self._add(getattr(value, part), f"{name}.{part[1:]}", depth, True, seen)
        elif isinstance(value, torch.Tensor):
            if value.is_nested:
                raise Error(f"{name} is a nested tensor with the strided layout; use torch.jagged")
            self.leaves.append(value)
            self.names.append(name)
            if is_in_object:
                self.names_in_objects.add(name)
        elif type(value) is int:
            self.counts[name] = value
        elif value is None or isinstance(value, (int, float, str, *_CLOSED)) or id(value) in seen:
            pass
        elif hasattr(type(value), "__array_interface__"):
            if value.shape and not is_in_object:
                raise TypeError(f"{name} must be a torch tensor, not a {type(value).__name__}")
        elif depth == _MAX_DEPTH:
            raise Error(f"{name.partition('.')[0]} is nested more than {_MAX_DEPTH} deep")
        else:
            seen.add(id(value))
            items = list(_items_of(value))
            for key, item in items or attributes_of(value).items():
                self._add(item, f"{name}.{key}", depth + 1, is_in_object or not items, seen)


class Parameters:
    """Names the arguments of a call, whether they are passed by position or by keyword."""

    def __init__(self, positional: Sequence[str], rest: str = "args") -> None:
        self._positional, self._rest = positional, rest

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Parameters":
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            return cls([])
        positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return cls(positional, *(p.name for p in parameters if p.kind == p.VAR_POSITIONAL))

    def name(self, position: int) -> str:
        extra = position - len(self._positional)
        return self._positional[position] if extra < 0 else f"{self._rest}.{extra}"

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = {self.name(position): value for position, value in enumerate(args)}
        if not kwargs:
            return named
        for name in named.keys() & kwargs.keys():
            raise TypeError(f"got two values for the argument {name!r}")
        order = {name: position for position, name in enumerate(self._positional)}
        keywords = sorted(kwargs, key=lambda name: (order.get(name, len(order)), name))
        return named | {name: kwargs[name] for name in keywords}


class Call:
    """One call of a model."""

    def __init__(
        self, target: Any, parameters: Parameters, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.target, self.args, self.kwargs = target, tuple(args), dict(kwargs)
        self.named = parameters.bind(args, kwargs)
        self.flat = Flat.of(self.named)


def read_example(
    args: Any, kwargs: Mapping[str, Any] | None
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    if isinstance(args, Mapping):
        return (), {**args, **(kwargs or {})}
    if not isinstance(args, torch.Tensor | tuple | list):
        raise TypeError(f"the example arguments must be a tuple, not {type(args).__name__}")
    return (args,) if isinstance(args, torch.Tensor) else args, kwargs or {}


def untied(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    """An example that has one tensor twice, as `(x, x)` does, stands for calls with two tensors."""
    values, structure = pytree.tree_flatten((args, dict(kwargs)))
    seen, has_repeats = set(), False
    for position, x in enumerate(values):
        if isinstance(x, torch.Tensor) and id(x) in seen:
            values[position], has_repeats = x.detach().requires_grad_(x.requires_grad), True
        seen.add(id(x))
    return pytree.tree_unflatten(values, structure) if has_repeats else (args, kwargs)
