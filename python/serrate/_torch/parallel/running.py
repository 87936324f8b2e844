"""One call of a compiled model, as a node of autograd's graph."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import sympy
import torch
from torch.distributed.tensor import DTensor

from ..._errors import Error
from ..ir.sizes import is_static, plain
from ..row_patches import RowPatch
from ..trace import Given, Input
from .accumulation import Accumulation
from .batches import Shape
from .joint import Joint
from .layouts import Layout, shard_of, to_dtensor
from .touched_rows import step_on_touched_rows
from .variant import Job, Variant


class Owner(Protocol):
    """What a call needs of its model, for as long as its backward pass may come."""

    job: Job

    def begin_backward(self, run: "Run", results: frozenset[int]) -> Variant: ...

    def compiled(self, graph: torch.fx.GraphModule) -> Callable[[list[Any]], Any]: ...


@functools.lru_cache(maxsize=4096)
def _evaluate(expression: Any, values: tuple[Any, ...]) -> Any:
    return plain(sympy.sympify(expression.xreplace(dict(values))))


@dataclass
class Run:
    owner: Owner
    accumulation: Accumulation
    traced: Any
    variant: Variant
    # The whole shapes of the arguments' tensors.
    shapes: Sequence[Shape]
    symbols: Mapping[Any, Any]
    seed: int

    def call(self, given: Sequence[Any]) -> list[Any]:
        """Runs the forward pass, and gives the values that the trace returns."""
        joint: Joint = self.traced.joint
        tensors = {at: given[at] for at in self.traced.positions}
        made: dict[int, Any] = {}
        if joint.differentiable:
            leaves = [tensors[source.source] for source, _ in joint.gradients]
            results = _Node.apply(self, tensors, made, *leaves)
            made.update(zip(map(id, joint.differentiable), results, strict=True))
        else:
            with torch.no_grad():
                self.forward(tensors, made)
        return [
            given[x.position] if isinstance(x, Given) else made.get(id(x), x)
            for x in joint.trace.returned
        ]

    def forward(self, tensors: dict[int, Any], made: dict[int, Any]) -> list[Any]:
        """Puts the results in `made`, and gives what the backward pass needs.

        In `tensors`, each one that the model writes is replaced by its old value.
        """
        variant, job = self.variant, self.owner.job
        targets = [self._shard(x, tensors) for x in variant.written.changed]
        for x, target in zip(variant.written.changed, targets, strict=True):
            tensors[x.source] = target.clone() if variant.gradients else target
        results, saved = self.run_pass(variant, 0, self.arguments(variant, tensors))
        for target, value in zip(targets, results[len(results) - len(targets) :], strict=True):
            target.copy_(value)
        numbers = {
            x: y.item()
            for x, y in zip(variant.numbers, results[len(variant.tensors) :], strict=False)
        }
        symbols = tuple(self.symbols.items())

        def number(traced: Any) -> Any:
            x = plain(traced)
            return x if is_static(x) else numbers[x] if x in numbers else _evaluate(x, symbols)

        for fake, x, layout, is_plain in zip(
            variant.tensors, results, variant.results, variant.is_plain, strict=False
        ):
            made[id(fake)] = (
                x
                if is_plain
                else to_dtensor(x, job.device_mesh, layout, list(map(number, fake.shape)))
            )
        made.update(
            (id(x), number(x)) for x in self.traced.joint.trace.outputs if id(x) not in made
        )
        return saved

    def _shard(self, source: Input, tensors: Mapping[Any, Any]) -> torch.Tensor:
        shard = shard_of(x := tensors[source.source])
        if isinstance(x, DTensor) and x.device_mesh.get_coordinate() is None:
            # After an op, a rank that is not its owner has an empty vector.
            cuts = zip(self.traced.layouts[source].cuts, x.shape, strict=True)
            device = self.owner.job.groups.device
            return shard.new_empty([cut.range_of(n, device).length for cut, n in cuts])
        return shard

    def arguments(self, variant: Variant, tensors: Mapping[int, Any]) -> list[Any]:
        device, sources = self.owner.job.device, variant.written.arguments
        arguments = [
            torch.full((), self.seed, device=device)
            if x is None
            else self._shard(x, tensors).detach()
            if isinstance(x.source, int)
            else self.traced.constant(x)
            for x in sources
        ]
        for port in variant.description.arguments[len(sources) :]:
            if port.size_of:
                source: Any = sources[port.size_of[0]]
                arguments.append(self.shapes[source.source][port.size_of[1]])
        return arguments

    def run_pass(self, variant: Variant, which: int, arguments: list[Any]) -> Any:
        passes = variant.passes
        try:
            # The trace has the casts already.
            with torch._C._DisableAutocast():
                return self.owner.compiled(passes[which])(arguments)
        except RuntimeError as error:
            if str(error) in passes.messages:
                raise Error(str(error)) from None
            raise

    def tangent(self, position: int, gradient: Any) -> torch.Tensor:
        """A result's gradient, laid out as that result is."""
        if not isinstance(gradient, DTensor):
            return gradient
        mesh = self.owner.job.device_mesh
        placements = self.layout_of(self.variant, position).placements(mesh.shape)
        is_alike = gradient.placements == placements
        return shard_of(gradient if is_alike else gradient.redistribute(placements=placements))

    def layout_of(self, variant: Variant, position: int) -> Layout:
        fake = self.traced.joint.differentiable[position]
        return next(x for y, x in zip(variant.tensors, variant.results, strict=False) if y is fake)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, run: Run, tensors: dict[int, Any], made: dict[int, Any], *leaves: Any
    ) -> Any:
        ctx.set_materialize_grads(False)
        saved = run.forward(tensors, made)
        ctx.run, ctx.positions = run, list(tensors)
        ctx.numbers = {at: x for at, x in enumerate(saved) if not isinstance(x, torch.Tensor)}
        ctx.wholes = [x.shape if isinstance(x, DTensor) else None for x in leaves]
        # The inputs are saved too, so that autograd notices a write to one, and for a second run.
        ctx.save_for_backward(
            *tensors.values(), *(None if at in ctx.numbers else x for at, x in enumerate(saved))
        )
        return tuple(made[id(x)] for x in run.traced.joint.differentiable)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        run: Run = ctx.run
        if torch.is_grad_enabled():
            raise Error("a parallelized model has no second derivatives; leave out create_graph")
        used = frozenset(at for at, x in enumerate(gradients) if x is not None)
        # A checkpoint calls the model again here, which must still save what it did before.
        inputs, count = list(ctx.saved_tensors), len(ctx.positions)
        variant = run.owner.begin_backward(run, used)
        ctx.maybe_clear_saved_tensors()
        if variant is run.variant:
            inputs = [ctx.numbers.get(at, x) for at, x in enumerate(inputs[count:])]
        else:
            # The loss uses other results than was expected, so other tensors have to be saved.
            inputs = run.arguments(variant, dict(zip(ctx.positions, inputs, strict=False)))
            inputs = run.run_pass(variant, 0, inputs)[1]
        inputs += [run.tangent(at, gradients[at]) for at in sorted(used)]
        (made,), count = run.run_pass(variant, 1, inputs), len(variant.gradients)
        shards, ids = list(made[:count]), made[count:]
        for (at, shape), (own, *sources) in zip(variant.passes.patched.items(), ids, strict=True):
            step_on_touched_rows()
            shards[at] = RowPatch(own, shards[at], *sources).within(shape[0]).among_zeros(shape)
        found = dict(
            zip(variant.differentiated, zip(shards, variant.gradients, strict=True), strict=True)
        )
        results = []
        for (source, _), whole in zip(run.traced.joint.gradients, ctx.wholes, strict=True):
            shard, at = found.get(source, (None, 0))
            if shard is not None and whole is not None:
                shard = to_dtensor(shard, run.owner.job.device_mesh, variant.results[at], whole)
            results.append(shard)
        return None, None, None, *results
