"""Chooses how to capture a call, keeps that from other threads, and explains why it has failed."""

import contextlib
import gc
import logging
import os
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch._dynamo import convert_frame, eval_frame

from .._errors import Error
from .dynamo import DynamoCapture
from .guard import current_modes
from .names import Names
from .opaque import skip_launches_on_fakes
from .recording import Example
from .state.code import facts_of
from .structure import Call
from .trace import Trace, is_model_code
from .watched import WatchedCapture

# For each of the arguments' tensors, its dynamic dimensions.
Dynamic = Sequence[Sequence[int]]

_NOISY_LOGGERS = (
    "torch._subclasses.fake_tensor",
    "torch.fx.experimental.symbolic_shapes",
    "torch._dynamo.variables.torch",
)
_TRACING = threading.RLock()
# A child must not start with the user's objects, or PyTorch's locks, in the middle of a trace.
os.register_at_fork(
    before=_TRACING.acquire, after_in_parent=_TRACING.release, after_in_child=_TRACING.release
)


class Capture(Protocol):
    """What stands between a call's Python objects and the tensors of its trace."""

    # The identities of the example's Python objects that a call changes.
    written: frozenset[int]
    # The locks that the model takes.
    locks: Sequence[Any]

    def record(self, call: Call, example: Example) -> Trace: ...

    def forget_example(self, is_for_this_call: bool) -> None: ...

    def call(self, call: Call, execute: Callable[[list[Any]], Sequence[Any]]) -> Any:
        """Raises `Mismatch`, or else finds the tensors, has them run, and finishes the call.

        Among the tensors may be counts and learning rates, as `int` and `float`.
        """


def is_tracing() -> bool:
    """Whether this thread is."""
    return bool(_TRACING._is_owned())  # type: ignore[attr-defined]


class _OnlyWhileTracing:
    """PyTorch's flag for `is_compiling` is global. This value of it is false in other threads."""

    def __bool__(self) -> bool:
        return is_tracing()

    def __or__(self, other: bool) -> bool:
        return is_tracing() | other

    def __and__(self, other: bool) -> bool:
        return is_tracing() & other

    def __eq__(self, other: object) -> bool:
        return is_tracing() == other

    def __hash__(self) -> int:
        return is_tracing()

    __ror__, __rand__ = __or__, __and__


def _is_from_another_thread(_: logging.LogRecord) -> bool:
    return not is_tracing()


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    with _TRACING, convert_frame.compile_lock, contextlib.ExitStack() as stack:
        # PyTorch logs some errors that are expected.
        for logger in map(logging.getLogger, _NOISY_LOGGERS):
            logger.addFilter(_is_from_another_thread)
            stack.callback(logger.removeFilter, _is_from_another_thread)
        # A finalizer that the collector runs would look like the model's own code.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        flags = vars(torch.compiler)
        stack.callback(flags.update, _is_compiling_flag=flags["_is_compiling_flag"])
        flags["_is_compiling_flag"] = _OnlyWhileTracing()
        stack.enter_context(eval_frame._use_eager_on_nested_compile())
        skip_launches_on_fakes()
        yield


def capture(
    call: Call,
    names: Names,
    choices: Sequence[Dynamic],
    counts: Collection[str],
    tries_dynamo: bool,
) -> tuple[Capture, Trace]:
    if tries_dynamo and not _is_surely_declined(call, names):
        # A fault of the model's own shows again below, at its line.
        with contextlib.suppress(Exception):
            return record(DynamoCapture(call, choices[0], counts), call, names, choices)
    return record(WatchedCapture(), call, names, choices)


def _is_surely_declined(call: Call, names: Names) -> bool:
    """Dynamo is slow, so it is not tried on a plan without weights, or on an obvious step."""
    tensors = [*call.flat.leaves, *filter(torch.is_tensor, [names.first_weight])]
    code = getattr(getattr(call.target, "forward", call.target), "__code__", None)
    is_step = code is not None and not facts_of(code).reads.isdisjoint(("backward", "autograd"))
    # Dynamo would keep FBGEMM's table-batched op, which no rule can split.
    listed = (name for each in names.of_tensors.values() for name in each)
    has_batched_tables = any(name.endswith("D_offsets") for name in listed)
    return (
        is_step or has_batched_tables or bool(call.flat.nested) or any(x.is_meta for x in tensors)
    )


def record(
    way: Capture, call: Call, names: Names, choices: Sequence[Dynamic], **details: Any
) -> tuple[Capture, Trace]:
    """Takes the first choice of dynamic sizes that the model allows. `details` go to `Example`."""
    for dynamic in choices:
        try:
            with _keeping_modes():
                return way, way.record(call, Example(call.flat, names, dynamic, **details))
        except Error:
            raise
        except Exception as error:
            if dynamic is choices[-1] or _depends_on_data(error):
                raise Error(_describe_failure(error)) from error
    raise AssertionError("there is always a choice")


@contextlib.contextmanager
def _keeping_modes() -> Iterator[None]:
    before, functions = current_modes(), torch._C._len_torch_function_stack()
    dispatch_modes = torch._C._len_torch_dispatch_stack()
    with torch._C._PreserveDispatchKeyGuard(), torch.set_grad_enabled(before.has_grad):
        try:
            yield
        finally:
            after = current_modes()
            # Ctrl-C, or too deep a recursion, can leave one of the trace's own modes on.
            while torch._C._len_torch_function_stack() > functions:
                torch._C._pop_torch_function_stack()
            while torch._C._len_torch_dispatch_stack() > dispatch_modes:
                torch._C._pop_torch_dispatch_stack(None)
            if after.default_dtype != before.default_dtype:
                torch.set_default_dtype(before.default_dtype)
    if after != before:
        raise Error("the model leaves grad mode, autocast or the default type or device changed")


def _depends_on_data(error: Exception) -> bool:
    return "DataDependent" in type(error).__name__


def _describe_failure(error: Exception) -> str:
    """The first paragraph of PyTorch's message, at the model's line."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [f for f in stack if is_model_code(f.filename)]
    # A model may consist of PyTorch's own modules only.
    frames = frames or [f for f in stack if f.name == "forward"]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    cause = str(error).strip().split("\n\n")[0]
    if _depends_on_data(error):
        cause = (
            "Python needs a tensor's data here. For a branch, use torch.cond or torch.where; "
            f"for a size, x.item() and not int(x)\n{cause}"
        )
    elif "leaf Variable that requires grad" in cause:
        cause += " An argument with an autograd history counts as a leaf."
    return f"{place}PyTorch can't trace the model: {cause}"
