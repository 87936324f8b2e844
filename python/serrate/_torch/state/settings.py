"""PyTorch's global flags that a model reads, such as `torch.backends.cudnn.benchmark`.

They live in C++, where no snapshot reaches. But each is read through a function without arguments,
which a later call can ask again.
"""

import contextlib
import os
import re
from collections.abc import Callable
from typing import Any

import torch

from ..trace import Mismatch
from .code import Origin, origin_of
from .contents import is_atom

_GETTER = re.compile(r"_?get_\w+|_?is_\w+_enabled")
# PyTorch's own code asks for much that is no setting, such as the number of the next autograd node.
_FRONTS = (torch.__file__, os.path.dirname(torch.backends.__file__) + os.sep)


class Settings:
    def __init__(self) -> None:
        self._getters: dict[Callable[[], Any], None] = {}
        self._values: list[tuple[Callable[[], Any], Any]] = []

    def note_call(self, function: Any, calling_file: str) -> None:
        is_asked = calling_file.startswith(_FRONTS) or origin_of(calling_file) is Origin.MODEL
        is_pytorchs = is_asked and function.__module__ in ("torch", "torch._C")
        if is_pytorchs and _GETTER.fullmatch(function.__name__):
            self._getters[function] = None

    def settle(self) -> None:
        """Call this once the trace has ended, and the modes are the caller's again."""
        for getter in self._getters:
            with contextlib.suppress(TypeError, RuntimeError):
                if is_atom(value := getter()):
                    self._values.append((getter, value))

    def check(self) -> None:
        for getter, value in self._values:
            if getter() != value:
                raise Mismatch(f"PyTorch's {getter.__name__.lstrip('_')}() has changed")
