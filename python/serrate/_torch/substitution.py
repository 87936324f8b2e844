"""Hands each of PyTorch's functions the twins of the real tensors that it is given."""

import sys
from collections.abc import Callable, Iterator
from types import (
    BuiltinFunctionType,
    FrameType,
    MethodDescriptorType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _get_current_dispatch_mode

from .attention import find_written_out
from .attention.blocks import is_marking_blocks, mark_blocks
from .questions import question_in
from .trace import is_model_code
from .twins import is_real

if TYPE_CHECKING:
    from .recording import Recording

_IN_CPP = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)
_BASE = torch._C.TensorBase
_READ_OFFSETS = ("storage_offset", "sym_storage_offset", "as_strided", "as_strided_scatter")


class Substitution(TorchFunctionMode):
    def __init__(self, recording: "Recording") -> None:
        super().__init__()
        self._recording, self._twins = recording, recording.twins
        modes = torch.overrides._get_current_function_mode_stack()
        self._has_users_modes = any(
            is_model_code(type(mode).__torch_function__.__code__.co_filename) for mode in modes
        )

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder = self._recording.recorder
        # A function in C++ calls the model back only through hooks and modes.
        if (
            type(op) in _IN_CPP
            and not self._has_users_modes
            and torch._C._autograd._top_saved_tensors_default_hooks(False) is None
            and _get_current_dispatch_mode() is recorder
        ):
            return recorder.unwatched(self._call, op, args, kwargs)
        return self._call(op, args, kwargs)

    def _call(self, op: Any, args: Any, kwargs: Any) -> Any:
        fakes = self._as_fake(args)
        options = {name: self._as_fake(x) for name, x in kwargs.items()} if kwargs else {}
        attribute = getattr(op, "__self__", None)
        if question := question_in(op):
            return self._recording.questions.answer(fakes[0], question, lambda: op(*fakes))
        if attribute is _BASE.grad and (x := self._twins.by_fake.get(id(fakes[0]))):
            gradients = self._recording.gradients
            (gradients.before_read if op.__name__ == "__get__" else gradients.before_write)(x)
        elif attribute is _BASE.data and op.__name__ == "__set__":
            return self._recording.replace_data(*fakes)
        elif op is torch.Tensor.backward or op is torch.autograd.backward:
            return self._backward(op, fakes, options)
        elif op is torch.autograd.grad:
            return self._recording.gradients.grad(self._inside(op), *fakes, **options)
        elif op is torch.nn.functional.multi_head_attention_forward:
            return self._inside(op)(*fakes, **options)
        elif written_out := find_written_out(op):
            # A `score_mod` is the model's code, and may hold real tensors.
            with self:
                return written_out(*fakes, **options)
        elif op is torch.Tensor.__setitem__ and is_marking_blocks(_running_functions()):
            op = mark_blocks
        elif getattr(op, "__name__", "").partition(".")[0] in _READ_OFFSETS:
            self._recording.reads_offsets = True
        recorder = self._recording.recorder
        outer, recorder.function = recorder.function, op
        try:
            result = self._recording.gradients.sparse.call(self._recording.call, op, fakes, options)
        finally:
            recorder.function = outer
        # An op in place gives back the very tensor that it was given.
        return args[0] if args and result is fakes[0] else result

    def _backward(self, op: Any, args: Any, options: dict[str, Any]) -> None:
        if op is torch.Tensor.backward:
            options["grad_tensors"] = options.pop("gradient")
        if isinstance(inputs := options.pop("inputs"), torch.Tensor):
            inputs = [inputs]
        run = self._inside(torch.autograd.backward)
        self._recording.gradients.backward(run, args[0], inputs, **options)

    def _inside(self, function: Any) -> Callable[..., Any]:
        """Keeps this mode on within the function, which calls the model's hooks or attention."""

        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return torch.overrides.redispatch_function(function, (), args, kwargs)

        return run

    def _as_fake(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)([self._as_fake(item) for item in value])
        return self._twins.to_fake(value) if is_real(value) else value


def _running_functions() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame.f_code.co_name
        frame = frame.f_back
