"""Takes the calls of a parallelized model. Each pass begins with a meeting of all ranks."""

import warnings
import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor
from torch.utils.weak import WeakIdKeyDictionary

from ..._errors import Error
from ..._options import KEEP_PADDING, asks_for_padding
from ..graph.binding import bind_ops
from ..keyed import find_lengths
from ..structure import Call
from ..trace import Mismatch
from . import weights
from .accumulation import Accumulation
from .arguments import Arguments, Tensors, describe, only_plain
from .batches import Shape, check_replicas
from .layouts import Layout
from .running import Run
from .team import Team
from .traces import Traced
from .variant import Job, Use, Variant

_MAX_TRACES = 16
_Match = tuple[list[Any], Callable[[Sequence[Any]], Any]]


class _Proposal(NamedTuple):
    """What each rank says before a forward pass."""

    digest: int
    shapes: Sequence[Sequence[int]]
    # The numbers of the traces that fit its Python state.
    traces: Sequence[int]
    seed: int


def _tensors_of(call: Call) -> Tensors:
    return dict(zip(call.flat.names, call.flat.leaves, strict=True))


def _describe_sync(is_on: bool) -> str:
    return f"gradient sync {'on' if is_on else 'off'}"


class Runner:
    # The variant that was used last.
    last: Variant

    def __init__(self, job: Job, team: Team, example: Call) -> None:
        self.job, self._team = job, team
        self._arguments = Arguments(job, team, _tensors_of(example))
        # By their numbers, which are the same on all ranks.
        self._traces: dict[int, Traced] = {}
        self.trace_count = 0
        # `copy.deepcopy` gives further models, which share the traces.
        self._accumulations, self._called = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        self._was_meta = False
        self.compile_options: Mapping[str, Any] | None = None
        self._compiled: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._bound: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def start(self, model: torch.nn.Module, example: Call) -> None:
        """Plans for the example, and gives the weights their layouts."""
        job, shapes = self.job, [tuple(x.shape) for x in example.flat.leaves]
        with weights.as_replicas(job, model):
            traced = self._trace(model, example, shapes, is_example=True)
            found = {name: layout for x, layout in traced.layouts.items() for name in x.names}
            layouts = weights.find_layouts(job, model, found)
        traced.forget_tensors()
        self._arguments.adopt(found, find_lengths(example.flat))
        weights.distribute(job, model, layouts)
        traced.expect_weights(model)
        self._was_meta = any(x.is_meta for x in (*model.parameters(), *model.buffers()))
        if any(layout.is_jagged for layout in self._arguments.layouts.values()):
            # Only now is it known which sizes are counts of tokens.
            self._traces.clear()
            self._trace(model, example, shapes, is_example=True).forget_tensors()

    def _trace(self, model: Any, call: Call, shapes: Sequence[Shape], is_example: bool) -> Traced:
        def trace() -> tuple[Traced, str]:
            larger = None if is_example else self._with_more_tokens(model, call, shapes)
            traced = self._record(model, call, shapes)
            traced.joint.capture.forget_example(is_for_this_call=not is_example)
            traced.find_jagged_tensors(larger)
            self.last = traced.compile(self._next_use(model, traced))
            return traced, f"the digest {self.last.digest()}"

        traced, digests = self._team.agree("a new trace", trace)
        self._team.require_equal(digests, "the ranks' models compute different things")
        self.trace_count += 1
        self._traces = dict([(self.trace_count, traced), *self._traces.items()][:_MAX_TRACES])
        return traced

    def _record(self, model: torch.nn.Module, call: Call, shapes: Sequence[Shape]) -> Traced:
        dynamic = list(map(self._arguments.dynamic_dims, call.flat.names, shapes))
        layouts, is_first = self._arguments.layouts, not self.trace_count
        return Traced(self.job, model, call, shapes, dynamic, layouts, is_first)

    def _with_more_tokens(
        self, model: torch.nn.Module, call: Call, shapes: Sequence[Shape]
    ) -> Traced | None:
        """A trace fixes a size of 0 or 1, and so no longer shows which results are jagged."""
        grown = self._arguments.with_more_tokens(call.flat.names, shapes)
        if grown == list(shapes):
            return None
        try:
            return self._record(model, call, grown)
        except Error:
            return None

    def accumulation(self, model: torch.nn.Module) -> Accumulation:
        if model not in self._accumulations:
            self._accumulations[model] = Accumulation(model)
        return self._accumulations[model]

    def _next_use(self, model: torch.nn.Module, traced: Traced) -> Use:
        return Use(traced.used, bool(traced.used) and self.accumulation(model).stays_local)

    def _variant(self, traced: Traced, use: Use, results: Sequence[Layout] = ()) -> Variant:
        """Its first results lie as `results`."""
        known = traced.variants.get(use)
        if known is None or known.results[: len(results)] != list(results):
            self._team.agree("a new backward pass", lambda: (traced.compile(use, results), None))
        return traced.variants[use]

    def __call__(self, model: torch.nn.Module, make_call: Callable[[], Call]) -> Any:
        try:
            return self._call(model, make_call)
        except Error as error:
            if not asks_for_padding(error) or KEEP_PADDING in self.job.options:
                raise
            place = str(error).partition(": ")[0]
        # All ranks have failed alike, and before the model has changed anything.
        message = f"{place}: a query has no key, so the padding is computed from now on"
        warnings.warn(message, stacklevel=2)
        self.job.options = [*self.job.options, KEEP_PADDING]
        self._traces.clear()
        return self._call(model, make_call)

    def _call(self, model: torch.nn.Module, make_call: Callable[[], Call]) -> Any:
        own, messages = self._team.agree(
            "a forward pass", lambda: self._propose(model, make_call())
        )
        (call, matches, reasons, seed), proposals = own, [_Proposal(*x) for x in messages]
        tensors = _tensors_of(call)
        if len({x.digest for x in proposals}) > 1:
            described = self._team.tell("the arguments", self._describe(model, tensors))
            self._team.require_equal(described, "the ranks' calls differ")
        by_name = zip(*(map(tuple, x.shapes) for x in proposals), strict=True)
        shards = dict(zip(tensors, by_name, strict=True))
        if self._arguments.settle_guesses(tensors, shards):
            self._traces.clear()
        shapes = self._arguments.whole_shapes(tensors, shards)
        agreed = set(matches).intersection(*(x.traces for x in proposals))
        for number, traced in self._traces.items():
            if number in agreed:
                if not isinstance(
                    run := self._prepare(model, traced, shapes, proposals[0].seed), str
                ):
                    return self._run(model, run, call, matches[number])
                reasons.insert(0, run)
        if self.trace_count == _MAX_TRACES:
            cause = reasons[0] if reasons else "another rank's state has changed"
            warnings.warn(f"the model keeps being traced anew, now because {cause}", stacklevel=2)
        return self._trace_and_run(model, call, shapes, seed)

    def _propose(self, model: torch.nn.Module, call: Call) -> tuple[Any, _Proposal]:
        tensors, matches, reasons = _tensors_of(call), {}, []
        self._arguments.check(tensors)
        for number, traced in self._traces.items():
            try:
                matches[number] = traced.match(call)
            except Mismatch as mismatch:
                reasons.append(mismatch)
        digest = zlib.crc32("".join(self._describe(model, tensors)).encode())
        seed = next(filter(None, (self._traces[number].draw_seed() for number in matches)), 0)
        shapes = [x.shape for x in tensors.values()]
        return (call, matches, reasons, seed), _Proposal(digest, shapes, list(matches), seed)

    def _describe(self, model: torch.nn.Module, tensors: Tensors) -> list[str]:
        return [*describe(tensors), _describe_sync(not self.accumulation(model).stays_local)]

    def _trace_and_run(
        self, model: torch.nn.Module, call: Call, shapes: Sequence[Shape], seed: int
    ) -> Any:
        """A seed that has been drawn is kept, since a checkpoint's second run draws just one."""
        traced = self._trace(model, call, shapes, is_example=False)

        def match() -> tuple[_Match, int]:
            try:
                return traced.match(call), seed or traced.draw_seed()
            except Mismatch as mismatch:
                raise Error(f"the model has changed while it was traced: {mismatch}") from None
            finally:
                traced.joint.capture.forget_example(is_for_this_call=False)
                traced.forget_tensors()

        found, seeds = self._team.agree("a forward pass", match)
        if isinstance(run := self._prepare(model, traced, shapes, seeds[0]), str):
            raise Error(f"the model can't take this call: {run}")
        return self._run(model, run, call, found)

    def _prepare(
        self, model: torch.nn.Module, traced: Traced, shapes: Sequence[Shape], seed: int
    ) -> Run | str:
        """The run, or else why the trace is not for these shapes."""
        if isinstance(reason := next(iter(traced.variants.values())).solve(shapes), str):
            return reason
        variant = self._variant(traced, self._next_use(model, traced))
        if isinstance(symbols := variant.solve(shapes), str):
            return symbols
        return Run(self, self.accumulation(model), traced, variant, shapes, symbols, seed)

    def _run(self, model: torch.nn.Module, run: Run, call: Call, match: _Match) -> Any:
        (given, finish), job, names = match, self.job, call.flat.names
        self.last, tensors = run.variant, list(given)
        if self._was_meta and model not in self._called:
            self._called[model] = True
            weights.equalize_replicas(job, model)
        for at in run.traced.positions:
            if not isinstance(x := given[at], DTensor):
                tensors[at] = x.to(job.device)
            elif at < len(names):
                wanted = self._arguments.layouts[names[at]].placements(job.mesh.axis_sizes)
                tensors[at] = x if x.placements == wanted else x.redistribute(placements=wanted)
        plain = only_plain(dict(zip(names, tensors, strict=False)))
        check_replicas(job, plain, self._arguments.layouts)
        run.traced.check_plain_weights(run.variant, tensors)
        for x in run.variant.written.changed:
            if not isinstance(x.source, int) or tensors[x.source] is not given[x.source]:
                name = x.names[0] if x.names else "a tensor"
                raise Error(f"the model writes to {name}, so that must lie as the plan has it")
        return finish(run.call(tensors))

    def begin_backward(self, run: Run, results: frozenset[int]) -> Variant:
        sync = _describe_sync(run.accumulation.reduces)
        told = self._team.tell("a backward pass", [f"a loss from results {sorted(results)}", sync])
        self._team.require_equal(told, "the ranks' backward passes differ")
        variant = run.variant
        if results != variant.use.results:
            # The results have been handed out, so their tangents come in the same layouts.
            handed_out = variant.results[: len(variant.tensors)]
            variant = self._variant(run.traced, Use(results, variant.use.is_local), handed_out)
            if isinstance(problem := variant.solve(run.shapes), str):
                raise Error(f"the backward pass can't take this call: {problem}")
            run.traced.used, self.last = results, variant
        run.accumulation.begin_backward(variant.use.is_local)
        return variant

    def compiled(self, graph: Any) -> Callable[[list[Any]], Any]:
        if self.compile_options is None:
            if graph not in self._bound:
                self._bound[graph] = bind_ops(graph)
            return self._bound[graph]
        if graph not in self._compiled:
            # Dynamo gets the arguments one by one, and manages their memory itself.
            unboxed = torch.fx.Graph()
            unboxed.output(unboxed.graph_copy(graph.graph, {}))
            options = {"fullgraph": True, **self.compile_options}
            self._compiled[graph] = torch.compile(torch.fx.GraphModule(graph, unboxed), **options)
        return lambda arguments: self._compiled[graph](*arguments)
