"""The names of a model's weights and modules, for keys and plans.

A module or a weight that this search misses works all the same. It only has no name.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .state.code import facts_of
from .structure import STATEFUL, attributes_of

_HOLDERS = (*STATEFUL, torch.Tensor)


class Names:
    def __init__(self) -> None:
        # Both are by identity, in the order in which the model lists them.
        self.of_tensors: dict[int, list[str]] = {}
        self.of_modules: dict[int, str] = {}
        self.first_weight: torch.Tensor | None = None

    @classmethod
    def of(cls, model: Any, arguments: Mapping[str, Any]) -> "Names":
        names, holders = cls(), _find_holders(model, arguments)
        modules = {name: x for name, x in holders.items() if isinstance(x, torch.nn.Module)}
        for variable, module in modules.items():
            # A function's only module needs no prefix.
            for prefix in ["", variable] if len(modules) == 1 and variable else [variable]:
                names._add_module(module, prefix, with_attributes=module is model)
        for variable, holder in holders.items():
            if isinstance(holder, torch.Tensor):
                names.add(holder, variable)
            elif isinstance(holder, torch.optim.Optimizer):
                names._add_optimizer(holder)
        return names

    def add(self, tensor: torch.Tensor, name: str) -> None:
        if name not in (names := self.of_tensors.setdefault(id(tensor), [])):
            names.append(name)
        if self.first_weight is None and isinstance(tensor, torch.nn.Parameter):
            self.first_weight = tensor

    def _add_module(self, module: torch.nn.Module, prefix: str, with_attributes: bool) -> None:
        for listed in (module.named_parameters, module.named_buffers):
            for name, tensor in listed(prefix, remove_duplicate=False):
                self.add(tensor, name)
        for name, child in module.named_modules(prefix=prefix):
            self.of_modules.setdefault(id(child), name)
            for key, value in vars(child).items() if with_attributes else ():
                if isinstance(value, torch.Tensor):
                    self.add(value, f"{name}.{key}" if name else key)

    def _add_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        for parameter, state in optimizer.state.items():
            for key, tensor in state.items() if id(parameter) in self.of_tensors else ():
                if isinstance(tensor, torch.Tensor):
                    self.add(tensor, f"{self.of_tensors[id(parameter)][0]}.{key}")


def _variables_of(function: Any) -> dict[str, Any]:
    found, pending = {}, [function.__code__]
    while pending:
        code = pending.pop()
        found.update({name: function.__globals__.get(name) for name in facts_of(code).globals})
        pending += filter(inspect.iscode, code.co_consts)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def _find_holders(function: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The modules, optimizers and tensors that a function is given or names, by those names."""
    found = {name: x for name, x in arguments.items() if not isinstance(x, torch.Tensor)}
    pending, seen = [function], {}
    while pending:
        if id(function := pending.pop()) in seen:
            continue
        seen[id(function)] = function
        named: dict[str, Any] = {}
        if isinstance(function, torch.nn.Module):
            named = {**vars(function), "": function}
            named = {k: x for k, x in named.items() if isinstance(x, _HOLDERS)}
        elif isinstance(function, functools.partial):
            named = inspect.signature(function.func).bind_partial(*function.args).arguments
            named |= function.keywords
            pending.append(function.func)
        elif inspect.ismethod(function):
            named = {**attributes_of(function.__self__), "": function.__self__}
            pending.append(function.__func__)
        elif inspect.isfunction(function):
            named = _variables_of(function)
            pending += [x for x in named.values() if _is_helper_of(function, x)]
        elif inspect.ismethod(function.__call__):
            pending.append(function.__call__)
        found = named | found
    inside = {
        f"{name}.{key}": item
        for name, x in found.items()
        for key, item in _items_of(x)
        if name and not isinstance(item, torch.Tensor)
    }
    return {name: x for name, x in sorted((inside | found).items()) if isinstance(x, _HOLDERS)}


def _items_of(value: Any) -> Iterable[tuple[Any, Any]]:
    """What a list of layers or a trainer object holds."""
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, dict):
        return value.items()
    is_closed = isinstance(value, (*_HOLDERS, type)) or inspect.ismodule(value)
    return () if is_closed else attributes_of(value).items()


def _is_helper_of(function: Any, other: Any) -> bool:
    is_wrapped = other is getattr(function, "__wrapped__", None) and other is not None
    return is_wrapped or (inspect.isfunction(other) and other.__module__ == function.__module__)
