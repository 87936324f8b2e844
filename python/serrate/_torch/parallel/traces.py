"""A trace of a parallelized model, with its guards and the variants that have been compiled."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from ..._errors import Error
from ..._options import KEEP_PADDING
from ..capture import tracing
from ..graph.attention import attend
from ..graph.cuts import Cut
from ..guard import ties
from ..names import Names
from ..questions import summary_of_answer
from ..structure import Call
from ..trace import Input, Mismatch
from ..twins import CALLERS_FAKE_MODES, untraced
from .batches import Shape, check_replicas
from .joint import Joint
from .layouts import Layout, read_layout, shard_of
from .owners import find_owners
from .variant import Job, Use, Variant, batch_axes
from .weights import REPLACED

_MAX_SEARCHES = 6


def _modes(device: torch.device) -> Any:
    is_cast = torch.is_autocast_enabled(device.type)
    cast = torch.get_autocast_dtype(device.type) if is_cast else None
    return torch.is_grad_enabled(), cast, torch.get_default_dtype()


def _kind(x: Any, is_argument: bool) -> Any:
    """What a trace depends on. The sizes of the arguments have a guard of their own."""
    if is_argument:
        return x.dtype, x.requires_grad, x.dim()
    spec = x._spec if isinstance(x, DTensor) else None
    return x.dtype, x.requires_grad, x.shape, spec and (spec.placements, spec.mesh)


def _whole_of(device: torch.device, shapes: Mapping[int, Shape], x: torch.Tensor) -> Any:
    if x.is_nested:
        raise Error("a parallelized model takes no nested tensor; pass its values and offsets")
    if isinstance(x, torch._subclasses.FakeTensor | DTensor) or id(x) in shapes:
        x = torch.empty(shapes.get(id(x), x.shape), dtype=x.dtype, device="meta")
    return x, device


def _find_attention(job: Job, call: Call, layouts: Mapping[str, Layout]) -> Any:
    """A fused kernel needs whole sequences, so where those may be split it is written out."""
    for name, x in zip(call.flat.names, call.flat.leaves, strict=True):
        key = job.placements.attribute([name], x.dim())
        layout = read_layout(key, job.mesh, x.dim()) if key else layouts.get(name)
        if layout and any(cut.axes for cut in layout.cuts[1:]):
            return None
    return functools.partial(attend, job.device.type, KEEP_PADDING in job.options)


def _cut_like(x: Input, layout: Layout, given: Mapping[Input, Layout]) -> Layout:
    """Also along each dimension that is as long as the same one of a given argument.

    Propagation has no reason to split what each device can just slice, but the user has.
    """
    for other, known in given.items():
        for dim, cut in enumerate(() if known.is_jagged else known.cuts[: len(layout.cuts)]):
            is_free = not layout.cuts[dim].axes and set(cut.axes).isdisjoint(layout.axes)
            if is_free and str(x.fake.shape[dim]) == str(other.fake.shape[dim]):
                layout = layout.with_cuts([*layout.cuts[:dim], cut, *layout.cuts[dim + 1 :]])
    return layout


@contextlib.contextmanager
def _without_saved_tensor_hooks() -> Iterator[None]:
    """The caller's hooks get what the compiled pass saves, and must not see the trace's fakes."""
    autograd = torch._C._autograd
    with contextlib.ExitStack() as stack:
        while hooks := autograd._top_saved_tensors_default_hooks(True):
            autograd._pop_saved_tensors_default_hooks()
            stack.callback(autograd._push_saved_tensors_default_hooks, *hooks)
        yield


class Traced:
    def __init__(
        self,
        job: Job,
        model: torch.nn.Module,
        call: Call,
        shapes: Sequence[Shape],
        dynamic: Sequence[Sequence[int]],
        layouts: Mapping[str, Layout],
        is_first: bool,
    ) -> None:
        """`layouts` are the arguments'. The first trace finds those and the parameters'."""
        self._job, self._is_first = job, is_first
        self._names, self._modes = call.flat.names, _modes(job.device)
        wholes: dict[int, Shape] = {}
        for name, x, shape in zip(self._names, call.flat.leaves, shapes, strict=True):
            if wholes.setdefault(id(x), shape) != shape:
                raise Error(f"{name} is the same tensor as an argument that is split differently")
        # Autograd needs the driver even for a fake tensor, and a dry run may have none.
        device = job.device if torch.accelerator.is_available() else torch.device("cpu")
        choices = [dynamic, [[] for _ in dynamic]] if any(dynamic) else [dynamic]
        if (mode := torch._guards.active_fake_mode()) is not None:
            CALLERS_FAKE_MODES.add(mode)
        with (
            tracing(),
            torch.utils._python_dispatch._disable_current_modes(),
            _without_saved_tensor_hooks(),
        ):
            whole_of = functools.partial(_whole_of, device, wholes)
            self.joint = Joint(
                call,
                Names.of(model, call.named),
                choices,
                whole_of=whole_of,
                attention=_find_attention(job, call, layouts),
            )
        trace = self.joint.trace
        self._sources = [x for x in trace.inputs if isinstance(x.source, int)]
        self.positions: list[int] = [x.source for x in self._sources]
        self.layouts: dict[Input, Layout] = {}
        for x in trace.inputs:
            if (layout := self._known_layout(x, layouts)) is not None:
                self.layouts[x] = layout
        self._ties = ties(trace.given)
        self._kinds = [
            _kind(trace.given[at], x.is_argument)
            for at, x in zip(self.positions, self._sources, strict=True)
        ]
        self._answers = [summary_of_answer(trace.given[at], x) for at, x in trace.questions]
        self._constants: dict[Input, torch.Tensor] = {}
        self._has_run = False
        self._gathered: list[Input] = []
        self._jagged_results: dict[int, Layout] = {}
        self.variants: dict[Use, Variant] = {}
        self.used = self.joint.likely_used()

    def _known_layout(self, x: Input, layouts: Mapping[str, Layout]) -> Layout | None:
        real = self.joint.trace.given[x.source] if isinstance(x.source, int) else x.source
        name, job = x.names[0] if x.names else "a tensor", self._job
        if isinstance(real, DTensor):
            owners = find_owners(real.device_mesh, job.device_mesh)
            if owners is None or (owners and x.is_argument):
                raise Error(f"{name} is a DTensor on another mesh")
        if real in REPLACED:
            raise Error(
                f"the model also holds {REPLACED[real]} outside its parameters, where it can't "
                "be replaced; look it up in each call"
            )
        if x.is_argument:
            return layouts.get(name)
        if isinstance(real, DTensor) and any(each.is_partial() for each in real.placements):
            raise Error(f"{name} has a pending sum; redistribute it")
        is_keyed = self._is_first and job.placements.attribute(x.names, x.fake.dim()) is not None
        is_free = (
            self._is_first and isinstance(real, torch.nn.Parameter) and isinstance(real, DTensor)
        )
        return None if is_keyed or is_free else Layout.of_tensor(real, job.mesh, job.device_mesh)

    def expect_weights(self, model: torch.nn.Module) -> None:
        """They have been given the layouts that this trace has found."""
        weights = dict(model.named_parameters(remove_duplicate=False))
        weights.update(model.named_buffers(remove_duplicate=False))
        for at, x in enumerate(self._sources):
            if x.names and x.names[0] in weights and not x.is_argument:
                self._kinds[at] = _kind(weights[x.names[0]], is_argument=False)

    def forget_tensors(self) -> None:
        """A trace must not keep a batch alive, nor the history of one."""
        self.joint.trace = replace(self.joint.trace, given=[], to_fake=torch.clone)

    def match(self, call: Call) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
        """The call's tensors, and what finishes it. This checks all but the arguments' sizes."""
        if _modes(self._job.device) != self._modes:
            raise Mismatch("grad mode, autocast or the default type has changed")
        if call.flat.names != self._names:
            raise Mismatch("its arguments hold other tensors")
        with _without_saved_tensor_hooks():
            found, finish = self.joint.capture.match(call)
        given = [*call.flat.leaves, *found]
        if ties(given) != self._ties:
            raise Mismatch("other tensors are one and the same")
        for x, kind in zip(self._sources, self._kinds, strict=True):
            if _kind(given[x.source], x.is_argument) != kind:
                raise Mismatch(f"{x.names[0] if x.names else 'a tensor'} has changed")
        for (at, question), answer in zip(self.joint.trace.questions, self._answers, strict=True):
            if summary_of_answer(given[at], question) != answer:
                raise Mismatch(f"a tensor's {question!r} has changed")
        if any(shard_of(given[at]).is_meta for at in self.positions):
            raise Error("the model is on the meta device; call to_empty, and load or initialize it")
        return given, finish

    def check_plain_weights(self, variant: Variant, tensors: Sequence[Any]) -> None:
        """Once. Nothing has made attributes equal on all ranks, nor layers added later."""
        if self._has_run:
            return
        plain = {}
        for x in self._sources:
            is_read = x in variant.written.arguments and x not in variant.written.changed
            if is_read and not x.is_argument and not isinstance(tensors[x.source], DTensor):
                plain[x.names[0] if x.names else f"tensor {x.source}"] = tensors[x.source]
        check_replicas(self._job, plain, {x: Layout.replicated(y.dim()) for x, y in plain.items()})
        self._has_run = True

    def draw_seed(self) -> int:
        """0 without random numbers, which leaves PyTorch's generator alone."""
        if not any(None in x.written.arguments for x in self.variants.values()):
            return 0
        with untraced():
            return int(torch.randint(1, 2**63 - 1, (), device="cpu"))

    def compile(self, use: Use, results: Sequence[Layout] = ()) -> Variant:
        required = self._jagged_results | dict(enumerate(results))
        make = functools.partial(
            Variant, self._job, self.joint, use, self.layouts, self._choose, required
        )
        with tracing(), untraced():
            if self._is_first and not self.variants and self._job.searches:
                self._search_for_weights_that_fit(use, required)
            variant = make(self._gathered)
            if not self.variants and (weights := self._weights_split_like_the_batch(variant)):
                # Propagation decides op by op, and may end up sending activations to and fro.
                # The weights' collectives travel in buckets and are hidden, so they count half.
                other = make(weights)
                sent = [x.program.plan().expected_bytes_sent for x in (variant, other)]
                if sent[0] is None or sent[1] is None or sent[1] <= 2 * sent[0]:
                    variant, self._gathered = other, weights
            variant.fit_memory()
        self.variants[use] = variant
        return variant

    def _search_for_weights_that_fit(self, use: Use, required: Mapping[int, Layout]) -> None:
        """Settles their layouts. The optimizer's state shrinks with them, unseen by the search."""
        if (limit := self._job.memory_limit) is None:
            return
        room, chosen = limit, self.layouts
        for _ in range(_MAX_SEARCHES):
            layouts, job = dict(self.layouts), self._job.within(room)
            try:
                variant = Variant(job, self.joint, use, layouts, self._choose, required, ())
            except Error:
                # A tighter limit may give layouts that DTensor can hold. If none does,
                # `fit_memory` says what the last ones need.
                room = room * 6 // 7 + 1
                continue
            chosen, peak = layouts, variant.program.plan().peak_bytes or 0
            excess = peak + variant.count_state_bytes() - limit
            # A plan holds each weight and its gradient, so this much less saves the whole excess.
            room = int(peak - excess / (1 + job.optimizer_state / 2))
            if excess <= 0 or room < 1:
                break
        self.layouts.update(chosen)

    def find_jagged_tensors(self, larger: "Traced | None") -> None:
        """Which arguments and results lie by rows. A `larger` trace decides for the results."""
        inputs, keys = self.joint.trace.inputs, self._job.placements
        free = [x for x in inputs if x.is_argument and x not in self.layouts]
        keyed = {str(x.fake.shape) for x in free if keys.attribute(x.names, x.fake.dim())}
        may_be_jagged = bool(keyed) and any(str(x.fake.shape) not in keyed for x in free)
        if not may_be_jagged and not any(x.is_jagged for x in self.layouts.values()):
            return
        variant, layouts = (larger or self)._with_whole_weights()
        self.layouts.update(
            (x, layouts[x]) for x in free if layouts[x].is_jagged or layouts[x].names_rows
        )
        results = [x for x in self.joint.trace.outputs if isinstance(x, torch.Tensor)]
        if [x.dim() for x in results] == [x.dim() for x in variant.tensors]:
            plain = (at for at, is_plain in enumerate(variant.is_plain) if is_plain)
            self._jagged_results = {at: variant.results[at] for at in plain}

    def _with_whole_weights(self) -> tuple[Variant, dict[Input, Layout]]:
        """What the user passes and gets must not depend on what the weights make cheapest."""
        weights = (x for x in self.joint.trace.inputs if not x.is_argument)
        layouts = self.layouts | {x: Layout.replicated(x.fake.dim()) for x in weights}
        with tracing(), untraced():
            use = Use(frozenset())
            return Variant(self._job, self.joint, use, layouts, self._choose, {}, ()), layouts

    def _weights_split_like_the_batch(self, variant: Variant) -> list[Input]:
        axes, left = (
            set(batch_axes(self.layouts)),
            {*self.joint.find_tables(), *variant.written.changed},
        )
        weights = (
            x for x in self.layouts if not (x.is_argument or x in left or x.fake.is_complex())
        )
        return [x for x in weights if axes.intersection(self.layouts[x].axes)]

    def _choose(self, found: Mapping[Input, Layout]) -> Mapping[Input, Layout]:
        """An argument without a key is split only as one with a key is, since the user cuts it."""
        job, chosen = self._job, {}
        keyed = {x for x in found if job.placements.attribute(x.names, x.fake.dim()) is not None}
        given = {
            x: layout
            for x, layout in {**found, **self.layouts}.items()
            if x.is_argument and (x in keyed or x in self.layouts)
        }
        batch_axes = {axis for layout in given.values() for axis in layout.axes}
        for x, layout in found.items():
            layout = layout.with_cuts(layout.cuts[: x.fake.dim()])
            if layout.names_rows and not layout.holds_lengths and layout.cuts[-1].axes:
                # Each rank's offsets have both their ends, and start at 0.
                last = layout.cuts[-1]._replace(has_fenceposts=True)
                layout = layout.with_cuts([*layout.cuts[:-1], last], is_local=True)
            if x in keyed and x.is_argument and layout.owners:
                raise Error(f"{x.names[0]} is an argument, and only a weight can lie On(k)")
            if x in keyed:
                layout.check_fits_dtensor(
                    x.names[0],
                    [n if isinstance(n, int) else 0 for n in x.fake.shape],
                    job.mesh.axis_sizes,
                )
            elif x.is_argument:
                layout = _cut_like(x, layout.nearest(batch_axes), given)
            else:
                cuts = [
                    Cut() if cut.rows else Cut(cut.axes, owners=cut.owners) for cut in layout.cuts
                ]
                layout = Layout(
                    layout.with_cuts(cuts).nearest(job.axes if x.names else ()).sharding
                )
            chosen[x] = layout
        return chosen

    def constant(self, source: Input) -> torch.Tensor:
        if source not in self._constants:
            self._constants[source] = source.source.to(self._job.device)  # type: ignore[union-attr]
        return self._constants[source]
