"""What a model reads or sets that lives in C, such as `torch.backends.cudnn.benchmark`.

No snapshot reaches that. But each such thing is read through a function without arguments, which a
later call can ask again.
"""

import contextlib
import functools
import gc
import os
import re
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch

from ..trace import Mismatch
from .code import Origin, origin_of
from .contents import is_atom

_GETTER = re.compile(r"_?get_\w+|_?is_\w+_enabled|initial_seed")
_SETTER = re.compile(r"_?set_\w+")
# PyTorch's own code asks for much that is no setting, such as the number of the next autograd node.
_FRONTS = (
    torch.__file__,
    torch.random.__file__,
    os.path.dirname(torch.backends.__file__) + os.sep,
)
# `capture` checks these itself.
_MODES = ("default_", "grad_enabled", "autocast")


@functools.cache
def may_ask(file: str) -> bool:
    """Whether what code in this file calls may be the model's question about a setting."""
    return origin_of(file) is Origin.MODEL or file.startswith((*_FRONTS, threading.__file__))


class Settings:
    def __init__(self) -> None:
        # Each getter, with what a message calls it.
        self._getters: dict[Callable[[], Any], str] = {}
        self._values: list[tuple[Callable[[], Any], Any]] = []
        # For each setter that has been called, its getter and what that gave at first.
        self._setters: dict[Any, tuple[Callable[[], Any], Any]] = {}
        self._changes: list[tuple[Callable[[Any], None], Any]] = []

    def note_call(self, function: Any, caller: CodeType) -> None:
        """The caller is in a file that `may_ask`."""
        name = function.__name__
        is_pytorchs = function.__module__ in ("torch", "torch._C") or name == "initial_seed"
        if caller.co_filename == threading.__file__:
            if caller is threading.current_thread.__code__:
                self._getters[threading.get_ident] = "the calling thread"
        elif is_pytorchs and _GETTER.fullmatch(name):
            self._getters[function] = f"PyTorch's {name}()"
        elif is_pytorchs and _SETTER.fullmatch(name) and not any(x in name for x in _MODES):
            self._note_setter(function)
        elif function.__module__ in ("sys", "_thread") and name.startswith("get"):
            self._getters[function] = f"Python's {name}()"

    def _note_setter(self, setter: Any) -> None:
        getter = getattr(torch._C, setter.__name__.replace("set_", "get_", 1), None)
        if getter is not None and setter not in self._setters:
            with contextlib.suppress(TypeError, RuntimeError):
                self._setters[setter] = getter, getter()
                self._getters[getter] = f"PyTorch's {getter.__name__}()"

    def note_modules(self, code: CodeType) -> None:
        """For code that reads `sys.modules`, as in `"apex" in sys.modules`."""
        for name in (x for x in code.co_consts if isinstance(x, str)):
            self._getters[lambda name=name: name in sys.modules] = f"the module {name!r}"  # type: ignore[misc]

    def note_cache(self, function: Any) -> None:
        """An `lru_cache` may grow. But what it has lost, the model would work out anew."""
        held = [x for x in gc.get_referents(function) if not callable(x)]
        entries = [y for x in held for y in (x.values() if type(x) is dict else [x])]

        def has_all() -> bool:
            now = gc.get_referents(function)
            now += [y for x in now if type(x) is dict for y in x.values()]
            return set(map(id, now)).issuperset(map(id, entries))

        self._getters[has_all] = f"the cache of {function.__name__}"

    def undo(self) -> None:
        for setter, (getter, before) in self._setters.items():
            if (after := getter()) != before:
                setter(before)
                self._changes.append((setter, after))

    def settle(self) -> None:
        """Call this once the trace has been undone, and the modes are the caller's again."""
        for getter in self._getters:
            with contextlib.suppress(TypeError, RuntimeError):
                if is_atom(value := getter()):
                    self._values.append((getter, value))

    def check(self) -> None:
        for getter, value in self._values:
            if getter() != value:
                raise Mismatch(f"{self._getters[getter].replace(' _', ' ')} has changed")

    def replay(self) -> None:
        for setter, value in self._changes:
            setter(value)
