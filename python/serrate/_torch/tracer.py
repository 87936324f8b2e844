"""From one call of a model to a module that can be compiled, with all that guards it."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._errors import Error
from .._mesh import Mesh
from .capture import Capture, capture, record, tracing
from .dynamo import MAX_COUNT
from .exported import ExportedCapture
from .guard import current_modes
from .importer import Variant, import_trace
from .keyed import spread_keys
from .names import Names
from .placements import Placements
from .sizes import DeclaredSizes, dynamic_choices
from .structure import Call, Parameters
from .watched import WatchedCapture

_EXAMPLE_SHAPE = re.compile(r"serrate\.example_shape = array<[^>]*>")


@dataclass
class Traced:
    capture: Capture
    variant: Variant
    # The names of the arguments' tensors.
    names: list[str]
    modes: Any

    @functools.cached_property
    def key(self) -> Any:
        """Equal for traces that compile to the same program."""
        imported = self.variant.imported
        return _EXAMPLE_SHAPE.sub("", str(imported.text)), repr(imported.host_ops)


class Tracer:
    def __init__(
        self,
        model: Any,
        function: Any,
        mesh: Mesh,
        placements: Mapping[str, Any],
        dynamic_shapes: Any,
    ) -> None:
        """`function` is the model, or the `forward` of a module."""
        self._model, self._mesh, self._dynamic_shapes = model, mesh, dynamic_shapes
        self._keys, self._placements = placements, Placements(placements, mesh)
        is_exported = isinstance(model, torch.export.ExportedProgram)
        self._exported = ExportedCapture(model) if is_exported else None
        self.parameters = self._exported.parameters if self._exported else Parameters.of(function)
        self._declared: DeclaredSizes | None = None
        self._first_shapes: dict[str, Any] = {}
        self._tries_dynamo = True
        self._first_counts: dict[str, int] = {}

    def check(self, call: Call) -> None:
        """Refuses a call that no trace may take."""
        if self._declared:
            self._declared.check(call.flat)
        if self._exported:
            self._exported.check(call)

    def trace(self, call: Call, is_first: bool) -> Traced:
        # Tracing leaves garbage in cycles, among it frames, each of which keeps its caller's frame.
        # The frame of a generator lets go of its caller, and so of the program and its threads.
        def apart() -> Iterator[Traced]:
            with tracing():
                counts = self._varying_counts(call)
                try:
                    traced = self._trace(call, is_first, counts)
                except Error:
                    # Some ops can be imported only with fixed numbers.
                    if not counts:
                        raise
                    traced = self._trace(call, is_first, set())
                yield traced

        (traced,) = apart()
        return traced

    def _trace(self, call: Call, is_first: bool, counts: set[str]) -> Traced:
        flat, exported = call.flat, self._exported
        names = exported.names() if exported else Names.of(self._model, call.named)
        if is_first:
            self._placements = Placements(spread_keys(self._keys, flat), self._mesh)
            self._first_shapes = {n: x.shape for n, x in zip(flat.names, flat.leaves, strict=True)}
            if self._dynamic_shapes is not None:
                self._declared = DeclaredSizes(self._dynamic_shapes, self.parameters, flat)
        if exported:
            exported.check(call)
            way, trace = record(exported, call, names, [exported.dynamic(flat)])
        else:
            choices = self._choices(call, names)
            way, trace = capture(call, names, choices, counts, self._tries_dynamo)
            self._tries_dynamo = bool(counts) or not isinstance(way, WatchedCapture)
        if is_first:
            weights = [name for listed in names.of_tensors.values() for name in listed]
            self._placements.check_all_match([*flat.names, *flat.nested.values(), *weights])
            if self._declared and not exported:
                self._declared.check_allowed(trace.inputs)
        title = getattr(self._model, "__name__", type(self._model).__name__)
        # The trace has the casts already.
        with torch._C._DisableAutocast():
            variant = import_trace(trace, title, self._mesh, self._placements)
        way.forget_example(is_for_this_call=not is_first)
        return Traced(way, variant, flat.names, current_modes())

    def _varying_counts(self, call: Call) -> set[str]:
        """The names of the arguments' whole numbers that are not what they first were."""
        counts = {} if self._declared or not self._tries_dynamo else call.flat.counts
        first = self._first_counts
        changed = (name for name, n in counts.items() if first.setdefault(name, n) != n)
        return {name for name in changed if 1 < counts[name] < MAX_COUNT}

    def _choices(self, call: Call, names: Names) -> list[list[list[int]]]:
        if self._declared:
            return [self._declared.dynamic(call.flat)]
        choices = dynamic_choices(call.flat, self._first_shapes)
        first = (
            names.first_weight
            if names.first_weight is not None
            else next(iter(call.flat.leaves), None)
        )
        return choices[-1:] if first is not None and first.is_meta else choices
