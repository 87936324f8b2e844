"""A PyTorch model as a program, which traces it again for a call that no trace so far is for."""

import contextlib
import inspect
import re
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._errors import Error
from .._locks import PATIENCE, Lock
from .._mesh import Mesh
from .._program import Program
from .calling import call_trace
from .capture import is_tracing
from .guard import current_modes, refuse_unseen_modes
from .keyed import split_by_key
from .structure import Call, untied
from .trace import Mismatch
from .tracer import Traced, Tracer
from .turns import LockIsBusy

_MAX_PROGRAMS = 8
_MAX_TRACES = 32


class _CalledWhileTraced(BaseException):
    """No handler in the model may swallow this. Its argument is the identity of the program."""


class TorchProgram(Program):
    def __init__(
        self,
        model: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        mesh: Mesh,
        placements: Mapping[str, Any],
        dynamic_shapes: Any,
        options: Sequence[bytes],
    ) -> None:
        self._model, self._turn = model, Lock()
        # The module's own `forward`, and a replacement for it that has been seen to call a program.
        self._forward = self._wrapper = None
        if isinstance(model, torch.nn.Module):
            is_replaced = isinstance(model.forward, TorchProgram)
            self._forward = (model.forward._forward if is_replaced else None) or model.forward
        # Hugging Face's `generate` asks which arguments `forward` takes.
        with contextlib.suppress(TypeError, ValueError):
            self.__signature__ = inspect.signature(self._forward or model)
        args, kwargs = split_by_key((args, kwargs))
        self._tracer = Tracer(model, self._forward or model, mesh, placements, dynamic_shapes)
        first = self._trace(self._bind(*untied(args, kwargs)), is_first=True)
        # In both, the one that was used last comes first. None stands for this program itself.
        self._traces = [first]
        self._programs: dict[Any, Program | None] = {first.key: None}
        self._first_key, self._trace_count, self._compile_count = first.key, 1, 1
        try:
            super().__init__(first.variant.imported, options)
        except Error as error:
            if not (found := re.search(r"error: argument (\d+): (.*)", str(error))):
                raise
            raise Error(f"{first.variant.argument_names[int(found[1])]}: {found[2]}") from None

    @torch.compiler.disable
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            raise _CalledWhileTraced(id(self))
        self._warn_of_private_copies()
        refuse_unseen_modes()
        args, kwargs = split_by_key((args, kwargs))
        while True:
            # Reading the state, running and writing it back are one turn.
            with self._turn, contextlib.suppress(LockIsBusy):
                return self._call(self._bind(args, kwargs))
            # Another thread's call gets its chance.
            time.sleep(PATIENCE)

    def _call(self, call: Call) -> Any:
        modes, reasons = current_modes(), []
        self._tracer.check(call)
        for traced in self._traces:
            try:
                return self._run(traced, call, modes)
            except Mismatch as mismatch:
                reasons.append(mismatch.args[0])
        traced = self._trace(call, is_first=False)
        try:
            self._add(traced, Mismatch(reasons[0]))
            return self._run(traced, call, modes)
        except Mismatch as mismatch:
            raise Error(f"the model has changed while it was traced: {mismatch}") from None
        finally:
            traced.capture.forget_example(is_for_this_call=False)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """After `model.forward = program`, the program stands for the forward that it replaces."""
        target = self._model
        current = vars(target).get("forward") if self._forward is not None else None
        if current is not None and (isinstance(current, TorchProgram) or current is self._wrapper):
            target = self._forward
        return Call(target, self._tracer.parameters, args, kwargs)

    def _trace(self, call: Call, is_first: bool) -> Traced:
        try:
            return self._tracer.trace(call, is_first)
        except _CalledWhileTraced as called:
            is_own = called.args[0] == id(self)
        if not is_own or call.target is not self._model or "forward" not in vars(self._model):
            raise Error("the model calls a Serrate program; import the whole of it as one program")
        self._wrapper, call.target = vars(self._model)["forward"], self._forward
        return self._trace(call, is_first)

    def _add(self, traced: Traced, reason: Mismatch) -> None:
        """Traces that differ only in their guards share one compiled program."""
        if is_new := traced.key not in self._programs:
            is_first = traced.key == self._first_key
            imported = traced.variant.imported
            program = None if is_first else Program(imported, self._options)
            if program:
                program._last_run = self._last_run
            self._programs[traced.key] = program
        self._traces = [traced, *self._traces][:_MAX_TRACES]
        wanted = list(dict.fromkeys(x.key for x in self._traces))[:_MAX_PROGRAMS]
        self._programs = {key: self._programs[key] for key in wanted}
        self._traces = [x for x in self._traces if x.key in self._programs]
        self._trace_count += 1
        self._compile_count += is_new
        if is_new and self._compile_count == _MAX_PROGRAMS + 1:
            warnings.warn(
                f"the model keeps being compiled anew, this time because {reason}", stacklevel=5
            )
        elif self._trace_count == _MAX_TRACES + 1 and self._compile_count <= _MAX_PROGRAMS:
            warnings.warn(
                f"the model keeps being traced anew, this time because {reason}", stacklevel=5
            )

    def _run(self, traced: Traced, call: Call, modes: Any) -> Any:
        if modes != traced.modes:
            raise Mismatch("grad mode, autocast or the default type or device has changed")
        if call.flat.names != traced.names:
            raise Mismatch("its arguments hold other tensors")
        result = call_trace(traced, call, (self._programs[traced.key] or self)._execute)
        if traced is not self._traces[0]:
            self._traces = [traced, *(x for x in self._traces if x is not traced)]
        return result
