"""What a model asks of a tensor that its twin can't answer, such as `weight._version`.

The real tensor answers instead, and each call checks that its own tensor would answer alike.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from .._errors import Error
from .state.code import Origin, origin_of
from .twins import Twins, untraced

_UNANSWERED = ("untyped_storage", "storage", "is_set_to")
ATTRIBUTES = ("_version", "_base", "grad_fn", "is_leaf", "grad_dtype")
METHODS = ("data_ptr", "is_shared", "is_inference", "is_pinned", *_UNANSWERED)
_HANDS_OVER = torch.overrides.handle_torch_function.__code__


def _ask(x: torch.Tensor, name: str) -> Any:
    return getattr(x, name)() if name in METHODS else getattr(x, name)


def summary_of_answer(x: torch.Tensor, name: str) -> Any:
    answer = _ask(x, name)
    return answer if isinstance(answer, int | torch.dtype) else type(answer)


def question_in(op: Any) -> str | None:
    """The name of what a model's own code asks with this function of PyTorch's, if anything."""
    name = getattr(op, "__name__", None)
    name = op.__self__.__name__ if name == "__get__" and hasattr(op.__self__, "__name__") else name
    if name not in ATTRIBUTES and name not in METHODS:
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame and (
        origin_of(frame.f_code.co_filename) is Origin.SERRATE
        or frame.f_code in (getattr(op, "__code__", None), _HANDS_OVER)
    ):
        frame = frame.f_back
    return name if frame and origin_of(frame.f_code.co_filename) is Origin.MODEL else None


class Questions:
    def __init__(self, twins: Twins) -> None:
        self._twins = twins
        # For each, the identity of the real tensor and what has been asked.
        self.asked: dict[tuple[int, str], None] = {}

    def answer(self, fake: torch.Tensor, name: str, ask_fake: Callable[[], Any]) -> Any:
        x = self._twins.by_fake.get(id(fake))
        is_new = x is None or x.initial is not fake
        if name in _UNANSWERED or (name == "data_ptr" and is_new):
            raise Error(f"the model calls Tensor.{name}, but a trace's tensors have no memory")
        # Only the twin knows of the history that an op in place has given it.
        if x is None or is_new or (name in ("grad_fn", "is_leaf") and fake.grad_fn is not None):
            return ask_fake()
        with untraced():
            self.asked[id(x.real), name] = None
            return _ask(x.real, name) + fake._version if name == "_version" else _ask(x.real, name)
