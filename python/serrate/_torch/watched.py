"""Captures a call by running the model's own Python, with twins for its tensors.

This takes what TorchDynamo can't: a step with a backward pass or an optimizer, a model on the meta
device, and Python that Dynamo does not know. It fails closed. Each read and write of state is
followed, or is an error that names it, and the user's objects are put back as they were.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import Error
from .recorder import Locator, enter_model
from .recording import Example, Recording
from .state.guard import Guard
from .state.reach import Change, cached_results, undo, write
from .state.replay import Template, holds_traced
from .state.watcher import Refusal, Watcher
from .structure import Call
from .trace import Mismatch, Trace
from .twins import is_real


class WatchedCapture:
    # Why the trace is good only for the call that it was made for, if it is.
    _expiry: str | None = None
    _is_fresh = False

    def record(self, call: Call, example: Example) -> Trace:
        locator = Locator(example.names.of_modules)
        recording = Recording(example, locator)
        watcher = Watcher(recording, locator)
        reach, roots = watcher.reach, _roots_of(call)
        for root, name in zip(roots, ("the model", "the arguments", "the keywords"), strict=True):
            reach.add(root, name)
        changes: list[Change] = []
        try:
            result = _run(call, recording, watcher)
        finally:
            changes += reach.changes()
            for change in changes:
                undo(change)
            self._expiry = _clean_caches(reach.caches) or watcher.expiry
        self._settings = watcher.settings
        self._settings.settle()
        if reach.disturbed:
            self._expiry = f"{reach.disturbed!r} has changed while it was traced"
        self._guard = guard = Guard(reach, roots, changes, watcher.rates.entries())
        self._rates = [guard.entries[key] for key in watcher.rates.tensors]
        for change in changes:
            if id(change.node.value) not in guard.positions:
                raise Error(f"the model changes {change.node.name!r}, which Serrate can't follow")
        writes = [(x.node.value, x.attributes, x.items, x.state) for x in changes]
        self._template = Template((result, writes), guard.positions)
        values = guard.match(roots)
        found = [*(values[at] for at in guard.tensors), *watcher.rates.tensors.values()]
        traced, self._template.traced = self._template.traced, []
        # Every tensor that the trace has made is a fake.
        if any(map(is_real, traced)):
            self._expiry = "it hands on a tensor that it has neither made nor read"
        return recording.finish(found, traced)

    def forget_example(self, is_for_this_call: bool) -> None:
        self._is_fresh = is_for_this_call

    def call(self, call: Call, execute: Callable[[list[Any]], Sequence[Any]]) -> Any:
        is_fresh, self._is_fresh = self._is_fresh, False
        if self._expiry and not is_fresh:
            raise Mismatch(self._expiry)
        self._settings.check()
        values = self._guard.match(_roots_of(call))
        found = [values[at] for at in self._guard.tensors]
        for rate in (values[at] for at in self._rates):
            if not isinstance(rate, float | int):
                raise Mismatch("'lr' is no longer a number")
            found.append(torch.tensor(rate, dtype=torch.float64, device="cpu"))
        result, writes = self._template.build(values, execute(found))
        for arguments in writes:
            write(*arguments)
        return result


def _roots_of(call: Call) -> list[Any]:
    return [call.target, call.args, call.kwargs]


def _run(call: Call, recording: Recording, watcher: Watcher) -> Any:
    def cut(x: Any) -> Any:
        """Not even an `autograd.Function` may lead the trace into an argument's real history."""
        has_history = isinstance(x, torch.Tensor) and not x.is_leaf
        return recording.twins.to_fake(x) if has_history else x

    args, kwargs = list(map(cut, call.args)), {name: cut(x) for name, x in call.kwargs.items()}
    try:
        with recording.running(), watcher.watching():
            result = enter_model(call.target, args, kwargs)
    except (Refusal, Exception):
        if watcher.refusal is None:
            raise
    if watcher.refusal is not None:
        raise Error(watcher.refusal)
    return result


def _clean_caches(caches: Sequence[tuple[Any, list[Any]]]) -> str | None:
    """Empties each `lru_cache` that now holds a fake. Any other new entry is yet to be followed."""
    expiry = None
    for function, before in caches:
        known = set(map(id, before))
        if added := [x for x in cached_results(function) if id(x) not in known]:
            if holds_traced(added):
                function.cache_clear()
            else:
                expiry = f"the cache of {function.__name__} has grown"
    return expiry
