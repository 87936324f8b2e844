"""Replaces the ops that have no translation, one at a time, by PyTorch's own decompositions."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher

from .checks import check_arguments, trace_check
from .ir.elements import is_supported
from .opaque import find_rule
from .ops import find_translation, functional_name
from .precision import in_f32, loses_precision
from .recorder import Recorder
from .trace import Branch, Step, leaves, same_as

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _functional_form(op: Any) -> Any:
    namespace, name = functional_name(op).split("::")
    packet = getattr(getattr(torch.ops, namespace), name, None)
    return getattr(packet, op._overloadname, None)


def _is_composite(op: Any) -> bool:
    is_dispatched = torch._C._dispatch_has_kernel(op.name())
    return bool(is_dispatched and op.has_kernel_for_dispatch_key(_COMPOSITE))


def _find_decomposition(op: Any) -> Any:
    if op._schema.name.startswith("aten::_foreach_"):
        return functools.partial(_for_each, op._schema.name.removeprefix("aten::_foreach_"))
    if op._schema.name.endswith("_") and (functional := _functional_form(op)) not in (None, op):
        return lambda x, *args, **kwargs: x.copy_(functional(x, *args, **kwargs))
    if _is_composite(op):
        return op.decompose
    return decomposition_table.get(op)


def _for_each(name: str, *args: Any, **kwargs: Any) -> list[Any]:
    return [
        getattr(torch.ops.aten, name)(*(a[i] if isinstance(a, list) else a for a in args), **kwargs)
        for i in range(len(args[0]))
    ]


def _translates(step: Step) -> bool:
    tensors = (x for x in leaves([step.args, step.result]) if isinstance(x, torch.Tensor))
    has_translation = step.op is same_as or find_translation(step.op) or find_rule(step.op)
    return all(has_translation and is_supported(x.dtype) for x in tensors)


class Decomposer:
    def __init__(self, fake_mode: Any, to_fake: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self._fake_mode, self._to_fake = fake_mode, to_fake

    def run(self, steps: Sequence[Step], within: tuple[Any, ...] = ()) -> Iterator[Step]:
        for step in steps:
            for branch in step.args:
                if isinstance(branch, Branch):
                    branch.steps = list(self.run(branch.steps))
            is_op = hasattr(step.op, "_schema")
            # Eager runs the parts of a composite op, but not those of other decompositions.
            if is_op and all(map(_is_composite, within)):
                check_arguments(step)
            is_wanted = is_op and not find_translation(step.op) and step.op not in within
            is_wanted = is_wanted and not find_rule(step.op)
            parts = self._decompose(step, (*within, step.op)) if is_wanted else None
            yield from [step] if parts is None else parts

    def _decompose(self, step: Step, within: tuple[Any, ...]) -> list[Step] | None:
        decomposition = _find_decomposition(step.op)
        parts = decomposition and self._parts(step, decomposition, within)
        # Eager itself runs a composite op as its parts, and rounds after each.
        is_one_kernel = decomposition is decomposition_table.get(step.op)
        if parts and is_one_kernel and not all(map(_translates, parts)):
            # As one opaque op, it gathers its operands once, and gives just what eager does.
            return None
        if parts and is_one_kernel and loses_precision(step, parts):
            return self._parts(step, in_f32(decomposition, step.result), within)
        return parts

    def _parts(self, step: Step, decomposition: Any, within: tuple[Any, ...]) -> list[Step] | None:
        recorder = Recorder(self._to_fake, lambda _: step.location)
        try:
            with torch.no_grad(), self._fake_mode, enable_python_dispatcher(), recorder:
                trace_check(step.op, step.args, step.kwargs)
                result = decomposition(*step.args, **step.kwargs)
        except Exception:
            # It is reported as an op without a translation.
            return None
        if result is NotImplemented:
            return None
        for position, part in enumerate(recorder.steps):
            part.written_as, part.is_in_backward = step.written_as or step.op, step.is_in_backward
            part.stream = None if step.stream is None else step.stream + position
        return [*self.run(recorder.steps, within)] + [
            Step(same_as, [new], {}, old, step.location, step.written_as or step.op)
            for new, old in itertools.zip_longest(leaves(result), leaves(step.result))
            if new is not old and old is not None
        ]
