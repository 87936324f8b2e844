"""Sees each function that a model calls, just before it runs, as a profiler of this thread does."""

import contextlib
import functools
import inspect
import io
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.nn.attention.flex_attention import _validate_device, flex_attention
from torch.optim.optimizer import _get_value

from ..optimizers import Rates
from ..recorder import Locator
from ..recording import Recording
from ..table_batched import StandIn, is_table_batched
from ..twins import untraced
from .code import Facts, Origin, facts_of, origin_of
from .contents import KNOWN_MODULES
from .outside import FILE_READERS, is_outside, seeds_from_entropy
from .reach import Reach
from .settings import Settings, may_ask
from .signals import LOCKS, Locks, is_notifying, is_signalling

_STEP = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__
_SEEDS = (inspect.unwrap(torch.manual_seed).__code__, inspect.unwrap(torch.seed).__code__)
_GET_VALUE = _get_value.__code__
_CALL = torch.nn.Module._call_impl.__code__
_DDP = torch.nn.parallel.DistributedDataParallel.forward.__code__
_BACKWARD = torch.autograd.backward.__code__
_FLEX, _CHECK_OF_FLEX_DEVICE = flex_attention.__code__, _validate_device.__code__
_ON_CPU = SimpleNamespace(device=torch.device("cpu"), requires_grad=False)
# Objects in C that never change, and those whose changes mean nothing to a result.
_HARMLESS = {"builtins", "re", "_thread", "decimal", "datetime", "_struct", "numpy", "torch"}


class Refusal(BaseException):
    """The model does what can't be followed. No handler in the model may swallow this."""


class Watcher:
    def __init__(self, recording: Recording, locator: Locator) -> None:
        self.reach, self.rates, self.settings = Reach(), Rates(), Settings()
        self.locks = Locks()
        self.refusal: str | None = None
        # Why the trace is good for one call only, if it is.
        self.expiry: str | None = None
        self._recording, self._locator = recording, locator
        self._known: dict[tuple[int, int], tuple[Origin, Facts | None, Any]] = {}
        handlers = map(signal.getsignal, signal.valid_signals())
        self._signal_handlers = {getattr(x, "__code__", None) for x in handlers}
        self._aside: FrameType | None = None
        self._has_met_ddp = False
        self._generator_states: dict[int, tuple[Any, int]] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        outer = sys.getprofile()
        self._recording.recorder.profiler = profiler = self.on_event
        sys.setprofile(profiler)
        try:
            yield
            if sys.getprofile() is not profiler:
                self.refusal = self.refusal or "the model starts a profiler of Python"
        finally:
            sys.setprofile(outer if callable(outer) else None)
            if not callable(outer) and outer is not None:
                # That is how `cProfile` starts again.
                outer.enable()
            self._recording.recorder.profiler = self._aside = None
            self.rates.restore()
            self.settings.undo()

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._aside is not None:
            if frame is self._aside and event == "return":
                self._aside = None
                # That is an import.
                if isinstance(argument, ModuleType) and _is_called_by_model(frame):
                    self.reach.add_root(argument, argument.__name__)
        elif event == "call":
            self._on_call(frame)
        elif event == "return":
            self._on_return(frame, argument)
        elif event == "c_call":
            origin = origin_of(file := frame.f_code.co_filename)
            if may_ask(file):
                self.settings.note_call(argument, frame.f_code)
            is_reading = origin is Origin.FRAMEWORK and argument in FILE_READERS
            if origin is Origin.MODEL or origin is Origin.STANDARD_LIBRARY or is_reading:
                self._on_builtin(argument)

    def _on_call(self, frame: FrameType) -> None:
        code = frame.f_code
        origin, facts, _ = self._known.get((id(code), id(frame.f_globals))) or self._meet(frame)
        if origin is Origin.ASIDE:
            self._aside = frame
        elif facts is not None and facts.computes_names:
            with torch._C.DisableTorchFunction():
                self.reach.open(list(frame.f_locals.values()))
                self._check_reach()
        if origin is Origin.FRAMEWORK:
            self._on_pytorch(frame)
        elif origin is Origin.STANDARD_LIBRARY and is_notifying(frame):
            self._refuse("the model uses a queue or a condition; do so outside the call")
        elif origin is Origin.STANDARD_LIBRARY and is_signalling(frame):
            self.expiry = f"it calls {code.co_qualname}, which deals with another thread"
        elif origin is Origin.STANDARD_LIBRARY and seeds_from_entropy(frame):
            self.expiry = "it seeds a generator from the system's entropy"

    def _meet(self, frame: FrameType) -> tuple[Origin, Facts | None, Any]:
        code, facts = frame.f_code, None
        origin = Origin.ASIDE if code in self._signal_handlers else origin_of(code.co_filename)
        if code.co_name == "run" and "/triton/runtime/" in code.co_filename:
            self._refuse("the model launches a Triton kernel; wrap it in torch.library.triton_op")
        if origin not in (Origin.ASIDE, Origin.SERRATE):
            facts = facts_of(code)
            if origin is Origin.MODEL and facts.alters_functions:
                self._refuse("the model replaces the code or the defaults of a function")
            with torch._C.DisableTorchFunction():
                self.reach.enter(frame, facts, origin)
                if "environ" in (*facts.reads, *facts.globals):
                    self.reach.add_root(os.environ, "environ")
            if origin is Origin.MODEL and "modules" in facts.reads and "sys" in facts.globals:
                self.settings.note_modules(code)
            self._check_reach()
            self.rates.note_code(code.co_filename, facts.strings)
        known = self._known[id(code), id(frame.f_globals)] = origin, facts, (code, frame.f_globals)
        return known

    def _on_pytorch(self, frame: FrameType) -> None:
        """An assignment to `f_locals` here changes the argument with which the function runs."""
        code = frame.f_code
        if code is _STEP:
            with untraced():
                # The snapshots of the groups must not have what is put into them for the step.
                self.reach.add_name("param_groups")
                self.rates.begin_step(frame.f_locals["args"][0], self.reach.nodes)
        elif code is _GET_VALUE and isinstance(count := frame.f_locals["x"], torch.Tensor):
            # Eager takes Python's number here, and so raises Adam's betas to it in f64.
            frame.f_locals["x"] = count.double()
        elif code is _CHECK_OF_FLEX_DEVICE:
            # Eager has no backward pass on the CPU, and no kernel for meta. A trace needs neither.
            frame.f_locals.update(dict.fromkeys(("query", "key", "value"), _ON_CPU))
        elif code is torch.compile.__code__ and frame.f_back and frame.f_back.f_code is _FLEX:
            # It would start Dynamo even within a trace, and hide `score_mod` from this watcher.
            frame.f_locals["disable"] = True
            # The files that it still looks for are no part of the model's state.
            self._aside = frame
        elif code is _CALL and is_table_batched(module := frame.f_locals["self"]):
            frame.f_locals["self"] = StandIn(module, self._recording.may_write_in_backward)
        elif code is _DDP:
            self._has_met_ddp = True
        elif code is _BACKWARD and self._has_met_ddp:
            self._refuse(
                "DistributedDataParallel would reduce no gradient; shard the batch instead"
            )
        elif code is _SEEDS[0] or code is _SEEDS[1]:
            self._refuse(f"the model calls torch.{code.co_name}; call it before the program")
        elif code is torch.set_rng_state.__code__:
            # A checkpoint goes back to draw the same numbers again.
            if (state := self._generator_states.get(id(frame.f_locals["new_state"]))) is None:
                self._refuse("the model calls torch.set_rng_state with a state from outside it")
            self._recording.recorder.random_ops = state[1]
            with untraced():
                frame.f_locals["new_state"] = torch.get_rng_state()
        elif code is torch.cond.__code__:
            given = frame.f_locals
            both = functools.partial(
                self._recording.cond, given["pred"], given["true_fn"], given["false_fn"]
            )
            given["pred"], given["true_fn"] = True, lambda *operands: both(operands)

    def _on_return(self, frame: FrameType, result: Any) -> None:
        code, caller = frame.f_code, frame.f_back
        if code is _STEP:
            self.rates.restore()
        elif code is torch.get_rng_state.__code__:
            self._generator_states[id(result)] = result, self._recording.recorder.random_ops
        known = caller and self._known.get((id(caller.f_code), id(caller.f_globals)))
        if known and known[1] is not None and known[1].computes_names:
            with torch._C.DisableTorchFunction():
                self.reach.open(result)

    def _on_builtin(self, function: Any) -> None:
        owner, name = function.__self__, function.__name__
        is_method = owner is not None and not isinstance(owner, type(sys))
        kind = owner if isinstance(owner, type) else type(owner)
        module = str(function.__module__ or (kind.__module__ if is_method else "builtins"))
        package = module.partition(".")[0]
        node = self.reach.nodes.get(id(owner)) if is_method else None
        if isinstance(owner, torch.Generator):
            self._refuse(f"the model calls Generator.{name}; call it before the program")
        elif node is not None and isinstance(owner, LOCKS):
            self.locks.note_call(owner, name)
        elif name in ("start_new_thread", "start_joinable_thread"):
            self._refuse("the model starts a thread")
        elif is_outside(function):
            self.expiry = f"it calls {function.__qualname__}, whose result may differ each time"
        elif node is not None and node.kind.is_opaque and package not in _HARMLESS:
            if not (isinstance(owner, io.IOBase) and name in ("write", "flush", "isatty")):
                self._refuse(f"the model calls {function.__qualname__} on {node.name!r}")
        elif package not in KNOWN_MODULES and not _is_inherited(function, kind):
            self._refuse(f"the model calls {module}.{name}, which is not Python or a PyTorch op")

    def _check_reach(self) -> None:
        if node := self.reach.find_iterator():
            self._refuse(f"the model uses the iterator {node.name!r}; pass it the items instead")
        if node := self.reach.find_foreign():
            self._refuse(f"the model uses {node.name!r}, which is not Python or a PyTorch op")

    def _refuse(self, what: str) -> NoReturn:
        place = self._locator.from_stack()
        self.refusal = f"{place.file}:{place.line}: {what}" if place.file else what
        raise Refusal


def _is_called_by_model(frame: FrameType) -> bool:
    return frame.f_back is not None and origin_of(frame.f_back.f_code.co_filename) is Origin.MODEL


def _is_inherited(function: Any, kind: type) -> bool:
    """Whether it is a method such as `dict.get`, on an object of the model's own class."""
    return any(
        function.__name__ in vars(base) and base.__module__.partition(".")[0] in KNOWN_MODULES
        for base in kind.__mro__
    )
