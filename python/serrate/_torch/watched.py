"""Captures a call by running the model's own Python, with twins for its tensors.

This takes what TorchDynamo can't: a step with a backward pass or an optimizer, a model on the meta
device, and Python that Dynamo does not know. It fails closed. Each read and write of state is
followed, or is an error that names it, and the user's objects are put back as they were.
"""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch

from .._errors import Error
from .boundary import span_of
from .recorder import Locator, enter_model
from .recording import Example, Recording
from .state.guard import Guard
from .state.privacy import Privacy
from .state.reach import Reach
from .state.replay import Template, tags_of
from .state.snapshots import Change, difference_of, write
from .state.watcher import Refusal, Watcher
from .structure import Call
from .trace import Mismatch, Trace
from .twins import is_real, untraced


class WatchedCapture:
    # Why the trace is good only for the call that it was made for, if it is.
    _expiry: str | None = None
    _is_fresh = _is_in_conflict = False
    written: frozenset[int] = frozenset()
    locks: Sequence[Any] = ()

    def record(self, call: Call, example: Example) -> Trace:
        # Only in a copy of the context can a variable that the model sets be unset again.
        return contextvars.copy_context().run(self._record, call, example)

    def _record(self, call: Call, example: Example) -> Trace:
        locator = Locator(example.names.of_modules)
        recording = Recording(example, locator)
        watcher = Watcher(recording, locator)
        reach, roots, privacy = watcher.reach, _roots_of(call), Privacy(watcher.reach)
        results: list[Any] = []
        values: list[Any] = []

        def make_guard() -> None:
            if results:
                self._guard = Guard(reach, roots, privacy.changes, watcher.rates.entries())
                values.extend(self._guard.match(roots))

        with privacy.kept(roots, Watcher.on_event.__code__, make_guard):
            results.append(_run(call, example, recording, watcher))
        self._note_expiry(watcher, privacy)
        try:
            return self._finish(recording, watcher, privacy.changes, results[0], values)
        except Error:
            if (name := privacy.changed_by_others()) is None:
                raise
            raise Error(f"another thread has changed {name!r} while the model was traced") from None

    def _note_expiry(self, watcher: Watcher, privacy: Privacy) -> None:
        self._expiry, self._is_in_conflict = watcher.expiry, privacy.is_in_conflict()
        if name := privacy.changed_by_others():
            self._expiry = f"another thread has changed {name!r}"
        elif watcher.reach.disturbed:
            self._expiry = f"{watcher.reach.disturbed!r} has changed while it was traced"
        elif watcher.reach.outside:
            self._expiry = f"it uses {watcher.reach.outside}, whose result may differ each time"
        elif privacy.grown_cache:
            self._expiry = f"the cache of {privacy.grown_cache} has grown"
        elif watcher.locks.are_signals():
            self._expiry = "it tests a lock, or leaves one otherwise than it found it"

    def _finish(
        self,
        recording: Recording,
        watcher: Watcher,
        changes: Sequence[Change],
        result: Any,
        values: Sequence[Any],
    ) -> Trace:
        guard, self._settings = self._guard, watcher.settings
        for function, _ in watcher.reach.caches:
            self._settings.note_cache(function)
        self._settings.settle()
        self._rates = [guard.entries[key] for key in watcher.rates.tensors]
        # A trace in conflict is never run, and its objects may be gone.
        changes = [] if self._is_in_conflict else changes
        for change in changes:
            if id(change.node.value) not in guard.positions:
                raise Error(f"the model changes {change.node.name!r}, which Serrate can't follow")
        self.written = frozenset(id(x.node.value) for x in changes)
        self.locks = watcher.locks.taken()
        writes = [(x.node.value, x.attributes, x.items, x.state) for x in changes]
        self._template = Template((result, writes), guard.positions)
        if tags := tags_of(self._template.traced, watcher.reach.model_writes):
            writes += [(x, attributes, None, None) for x, attributes in tags]
            self._template = Template((result, writes), guard.positions)
        _refuse_shared_memory(recording, watcher.reach, changes)
        found = [*(values[at] for at in guard.tensors), *watcher.rates.tensors.values()]
        traced, self._template.traced = self._template.traced, []
        # Every tensor that the trace has made is a fake.
        if any(map(is_real, traced)):
            self._expiry = self._expiry or "it hands on a tensor that it has neither made nor read"
        return recording.finish(found, traced)

    def forget_example(self, is_for_this_call: bool) -> None:
        self._is_fresh = is_for_this_call and not self._is_in_conflict

    def call(self, call: Call, execute: Callable[[list[Any]], Sequence[Any]]) -> Any:
        found, finish = self.match(call)
        return finish(execute(found))

    def match(self, call: Call) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
        """The two halves of `call`: the tensors, and what takes the values that they lead to."""
        if self._expiry and not self._is_fresh:
            raise Mismatch(self._expiry)
        self._settings.check()
        values = self._guard.match(_roots_of(call))
        found = [values[at] for at in self._guard.tensors]
        for rate in (values[at] for at in self._rates):
            if not isinstance(rate, float | int):
                raise Mismatch("'lr' is no longer a number")
            found.append(float(rate))
        return found, functools.partial(self._replay, values)

    def _replay(self, values: Sequence[Any], computed: Sequence[Any]) -> Any:
        result, writes = self._template.build(values, computed)
        for arguments in writes:
            write(*arguments)
        self._settings.replay()
        return result


def _roots_of(call: Call) -> list[Any]:
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(False)
    modes = (*torch.overrides._get_current_function_mode_stack(), *(hooks or ()))
    return [call.target, call.args, call.kwargs, modes]


def _refuse_shared_memory(recording: Recording, reach: Reach, changes: Sequence[Change]) -> None:
    """A trace writes an array at once, but a tensor only after it has run."""
    changed = {change.node for change in changes}
    for node in reach.nodes.values():
        if not issubclass(node.its_class, numpy.ndarray) or not node.value.size:
            continue
        begin, end = numpy.lib.array_utils.byte_bounds(node.value)
        for x in recording.twins.by_real.values():
            if (node in changed or x.fake._version) and x.real.layout == torch.strided:
                start = x.real.data_ptr()
                if start < end and begin < start + span_of(x.real):
                    name = x.names[0] if x.names else "a tensor"
                    raise Error(
                        f"{name} and {node.name!r} share memory, and the model writes to one"
                    )


def _find_stored(reach: Reach) -> list[Any]:
    with untraced():
        changes = filter(None, map(difference_of, reach.nodes.values()))
        return [(change.attributes, change.items) for change in changes]


def _run(call: Call, example: Example, recording: Recording, watcher: Watcher) -> Any:
    def cut(x: Any) -> Any:
        """Not even an `autograd.Function` may lead the trace into an argument's real history."""
        has_history = isinstance(x, torch.Tensor) and not x.is_leaf
        return recording.twins.to_fake(x) if has_history else x

    args, kwargs = list(map(cut, call.args)), {name: cut(x) for name, x in call.kwargs.items()}
    try:
        with recording.running(), watcher.watching():
            result = enter_model(call.target, args, kwargs)
            if example.epilogue:
                stored = recording.recorder.unwatched(_find_stored, watcher.reach)
                example.epilogue(recording, [result, stored])
    except (Refusal, Exception):
        if watcher.refusal is None:
            raise
    if watcher.refusal is not None:
        raise Error(watcher.refusal)
    return result
