"""One compiled form of a trace, with layouts that DTensor can hold for all that passes."""

import functools
import hashlib
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from ..._errors import Error
from ..._mesh import Mesh
from ..._options import KEEP_PADDING, MEMORY_LIMIT, SEARCH
from ..._program import Program
from ..graph.cuts import Axis, Cut, chunk, mesh_axes
from ..graph.description import Description, Op
from ..graph.function import Passes, Signature, build_passes
from ..graph.groups import MeshGroups
from ..graph.schedule import TANGENT
from ..importer import Pins, write_module
from ..ir.sizes import is_static, plain, shape_of
from ..placements import Placements
from ..sizes import SizeGuard, example_values
from ..trace import Input
from .joint import WITH_TANGENT, Joint
from .layouts import Layout

_LOCATIONS = re.compile(r"^#l\d+ = .*\n| loc\(#l\d+\)", re.MULTILINE)
_ROW_LOOP = re.compile(r"rows(_\d+)*")
_MAX_ROUNDS = 4


@dataclass
class Job:
    """What all traces of a model share."""

    title: str
    device_mesh: Any
    mesh: Mesh
    groups: MeshGroups
    device: torch.device
    placements: Placements
    # Without the memory limit, which must not rule out the variants that are only tried.
    options: Sequence[bytes]
    memory_limit: int | None
    optimizer_state: float

    @functools.cached_property
    def axes(self) -> tuple[Axis, ...]:
        return mesh_axes(self.mesh.axis_sizes)

    @property
    def searches(self) -> bool:
        return any(x.startswith(SEARCH) for x in self.options)

    def within(self, room: int) -> "Job":
        """One whose every plan takes at most so many bytes."""
        others = (x for x in self.options if not x.startswith(MEMORY_LIMIT))
        return replace(self, options=[*others, MEMORY_LIMIT + str(room).encode()])


class Use(NamedTuple):
    """What a call needs of the backward pass."""

    # The positions of the results that the loss depends on.
    results: frozenset[int]
    # Whether the weights' gradients are left as each rank's own terms.
    is_local: bool = False


# For the inputs that have no layout yet, from the ones that propagation has found.
Chooser = Callable[[Mapping[Input, Layout]], Mapping[Input, Layout]]


class Variant:
    def __init__(
        self,
        job: Job,
        joint: Joint,
        use: Use,
        layouts: dict[Input, Layout],
        choose: Chooser,
        results: Mapping[int, Layout],
        gathered: Collection[Input],
    ) -> None:
        """Adds to `layouts` those that it has had chosen.

        The `results` must lie so, by position. The `gathered` weights are used as under FSDP.
        """
        self._gathered = gathered
        self._job, self._joint, self.use, self._layouts = job, joint, use, layouts
        known = example_values(joint.trace.fake_mode.shape_env).keys()
        tensors = [x for x in joint.trace.outputs if isinstance(x, torch.Tensor)]
        numbers = [x for x in joint.trace.outputs if not isinstance(x, torch.Tensor)]
        numbers += [size for x in tensors for size in x.shape]
        from_data = {
            plain(x): x
            for x in numbers
            if not is_static(plain(x)) and not plain(x).free_symbols <= known
        }
        # The results of the forward pass: tensors, and the numbers that only the data can tell.
        self.tensors, self.numbers = tensors, list(from_data)
        self._outputs = [*tensors, *from_data.values()]
        self._required, self._pinned = results, dict(results)
        self._settle(choose)
        given = [x for x in joint.trace.inputs if x.is_argument]
        self._sized: list[Any] = [x.source for x in given]
        self._sizes = SizeGuard(
            [x.names[0] for x in given], [shape_of(x.fake) for x in given], self.written.conditions
        )
        self._passes: Passes | None = None

    def solve(self, shapes: Sequence[tuple[int, ...]]) -> Mapping[Any, Any] | str:
        """The value of each symbol, or else why the variant is not for these arguments."""
        return self._sizes.solve(tuple(shapes[at] for at in self._sized))

    def _settle(self, choose: Chooser) -> None:
        if not any(self._compile(choose) for _ in range(_MAX_ROUNDS)):
            raise Error("the model's results can't be laid out as DTensors; annotate more tensors")

    def _compile(self, choose: Chooser) -> bool:
        """Whether all lies as it should. If not, it is pinned for the next round."""
        job, joint, mesh = self._job, self._joint, self._job.mesh
        positions = {id(x): at for at, x in enumerate(self.tensors)}
        used = {at: positions[id(joint.differentiable[at])] for at in self.use.results}
        named = {cut.rows for x in self._layouts.values() for cut in x.cuts}
        spelled = {at: x.spell(mesh, named) for at, x in self._pinned.items()}
        pruned = joint.prune(used, {at: spelled[x] for at, x in used.items() if x in spelled})
        self.differentiated = [source for source, _ in pruned.gradients]
        outputs = [
            *(pruned.returned.get(id(x), x) for x in self._outputs),
            *(x for _, x in pruned.gradients),
        ]
        self.gradients = range(len(self._outputs), len(outputs))
        for at, source in zip(self.gradients, self.differentiated, strict=True):
            if source in self._layouts:
                spelled[at] = self._gradient_layout(source).spell(mesh)
        pins = Pins(
            {
                x: _for_ir(layout, x.fake).spell_attributes(mesh)
                for x, layout in self._layouts.items()
            },
            {at: f"serrate.sharding = {text}" for at, text in spelled.items()},
            {
                x: self._layouts[x].without(batch_axes(self._layouts)).spell(mesh)
                for x in self._gathered
            },
            schedules=True,
        )
        with torch._C._DisableAutocast():
            trace = replace(joint.trace, outputs=outputs, gradient_of={})
            self.written = write_module(trace, pruned.steps, job.title, mesh, job.placements, pins)
        self._partition(job.options)
        # A graph would run a row loop in Python, which costs more than the padding.
        if any(
            _ROW_LOOP.fullmatch(x.attributes.get("callee", "")) for x in self.description.body.ops
        ):
            self._partition([*job.options, KEEP_PADDING])
        ports = zip(self.written.arguments, self.description.arguments, strict=False)
        found = {x: Layout.of_port(port) for x, port in ports if x}
        free = {x: found[x] for x in found if x not in self._layouts}
        if any(x.startswith(MEMORY_LIMIT) for x in job.options):
            free = self._split_like_gradients(free)
        self._layouts.update(choose(free))
        is_settled = all(
            _for_ir(self._layouts[x], x.fake).sharding == found[x].sharding for x in found
        )
        self.results = [Layout(port.sharding) for port in self.description.results]
        for at, (layout, wanted) in enumerate(
            zip(self.results, self._wanted_results(), strict=True)
        ):
            # An empty result is made anew, and no number of its tangent is read.
            has_tangent = at in used.values() and 0 not in shape_of(self.tensors[at])
            if layout.sharding != wanted.sharding or (has_tangent and not self._is_direct(at)):
                self._pinned[at], is_settled = wanted, False
        return is_settled

    def _split_like_gradients(self, free: dict[Input, Layout]) -> dict[Input, Layout]:
        """The two must lie alike, but a search that saves memory may split only the gradient."""
        for at, x in zip(self.gradients, self.differentiated, strict=True):
            cuts = Layout(self.description.results[at].sharding).cuts
            if x in free and sum(len(cut.axes) for cut in cuts) > len(free[x].axes):
                free[x] = free[x].with_cuts(cuts)
        return free

    def fit_memory(self) -> None:
        """This changes no layout."""
        if self._job.memory_limit is None:
            return
        state = self.count_state_bytes()
        room, note = (
            self._job.memory_limit - state,
            f"{state:,} bytes of the memory limit are kept for the optimizer's state",
        )
        if room < 1:
            raise Error(f"{note}, which leaves none")
        try:
            if self._job.searches:
                # Under another limit, the search would choose other layouts.
                self._pinned |= dict(enumerate(self.results[: len(self._outputs)]))
                self._job = self._job.within(room)
                self._settle(dict)
            else:
                self._partition([*self._options, MEMORY_LIMIT + str(room).encode()])
        except Error as error:
            raise Error(f"{error}\n{note}") from None

    def count_state_bytes(self) -> int:
        """What the optimizer is expected to keep on a rank."""
        weights = (x for x in self.differentiated if not x.is_argument)
        return math.ceil(self._job.optimizer_state * sum(map(self._count_bytes, weights)))

    def _count_bytes(self, weight: Input) -> int:
        """Those of its largest shard."""
        cuts = zip(self._layouts[weight].cuts, weight.fake.shape, strict=True)
        sizes: Any = [chunk(int(n), cut.axes[len(cut.owners) :], 0).length for cut, n in cuts]
        return int(math.prod(sizes)) * weight.fake.element_size()

    def _partition(self, options: Sequence[bytes]) -> None:
        self._options = options
        try:
            self.program = Program(self.written.imported, options)
        except Error as error:
            if not (found := re.search(r"error: argument (\d+): (.*)", str(error))):
                raise
            raise Error(f"{self.written.argument_names[int(found[1])]}: {found[2]}") from None
        self.description = Description(self.program._compiler.describe())

    def _gradient_layout(self, source: Input) -> Layout:
        layout = _for_ir(self._layouts[source], source.fake)
        if not self.use.is_local or source.is_argument or source not in self._joint.dtensors:
            return layout
        if layout.owners:
            # A sum that is pending on other ranks has no place in its DTensor.
            return layout
        axes = batch_axes(self._layouts)
        return layout.with_cuts(layout.without(axes).cuts, partial=axes)

    def _wanted_results(self) -> list[Layout]:
        wanted, batches = [], cuts_of_batches(self._layouts)
        for x, layout in zip(self._outputs, self.results, strict=False):
            # A jagged result is a plain tensor, so nothing but its rows may be split.
            rows = [
                axis for cut in layout.cuts if cut.rows or cut.has_fenceposts for axis in cut.axes
            ]
            layout = layout.nearest(rows or self._job.axes)
            if torch.is_tensor(x) and x.is_complex():
                # Only opaque ops take it, so no sharding can be put on it and on its tangent.
                layout = _for_ir(layout.with_cuts(layout.cuts[:-1]), x)
            elif layout.cuts and not rows and (batch := batches.get(str(x.shape[0]))):
                # Users expect each rank to get the results for its own rows.
                layout = layout.with_cuts([batch, *layout.without(batch.axes).cuts[1:]])
            wanted.append(layout)
        for at, required in self._required.items():
            # The names of jagged cuts may differ from one plan to the next.
            wanted[at] = wanted[at] if required.is_jagged and wanted[at].is_jagged else required
        wanted += map(self._gradient_layout, self.differentiated)
        return wanted + [_for_ir(self._layouts[x], x.fake) for x in self.written.changed]

    @functools.cached_property
    def is_plain(self) -> list[bool]:
        """For each of `tensors`, whether it is jagged, or holds the lengths of one that is."""
        cuts = {
            x.cuts[0].axes for x in self.results[: len(self.tensors)] if x.cuts and x.cuts[0].rows
        }
        return [
            layout.is_jagged
            or (
                x.dim() == 1
                and x.dtype in (torch.int32, torch.int64)
                and layout.cuts[0].axes in cuts
            )
            for x, layout in zip(self.tensors, self.results, strict=False)
        ]

    def _is_tangent(self, op: Op) -> bool:
        traced: Any = self.written.imported.host_ops.get(op.attributes.get("serrate.host_op", -1))
        return traced is not None and traced.op is WITH_TANGENT

    def _is_direct(self, position: int) -> bool:
        """Whether the result is not resharded after its tangent has been made like it."""
        value = self.description.body.terminator.operands[position]
        for op in reversed(self.description.body.ops):
            if value in op.results:
                if op.name != "tensor.cast":
                    return self._is_tangent(op)
                value = op.operands[0]
        return False

    def digest(self) -> str:
        """Equal on ranks that will run the same program."""
        digest = hashlib.sha256(_LOCATIONS.sub("", str(self.written.imported.text)).encode())
        digest.update(
            repr([_describe(x) for x in self.written.imported.host_ops.values()]).encode()
        )
        for x in self.written.arguments:
            if x and isinstance(x.source, torch.Tensor) and x.source.is_cpu:
                digest.update(x.source.detach().flatten().contiguous().view(torch.uint8).numpy())
        digest.update(repr(self._options).encode())
        return digest.hexdigest()[:16]

    @property
    def passes(self) -> Passes:
        if self._passes is None:
            imported, job = self.written.imported, self._job
            ops = [part for op in self.description.body.ops for part in self._split_tangent(op)]
            signature = Signature(imported.host_ops, *imported.torch_types)
            self._passes = build_passes(
                self.description, ops, self.gradients, signature, job.groups, job.device
            )
        return self._passes

    def _split_tangent(self, op: Op) -> list[Op]:
        if not self._is_tangent(op):
            return [op]
        traced: Any = self.written.imported.host_ops[op["serrate.host_op"]]
        attributes = {"position": traced.args[1], "dtype": traced.results[1].dtype}
        sizes = op.operands[1 + traced.results[0].rank :]
        return [
            Op("tensor.cast", op.operands[:1], op.results[:1], {}, op.source),
            Op(TANGENT, sizes, op.results[1:], attributes, op.source._replace(phase="backward")),
        ]


def batch_axes(layouts: Mapping[Input, Layout]) -> tuple[Axis, ...]:
    """Those that split the leading dimension of an argument."""
    leading = (layout.cuts[0] for x, layout in layouts.items() if x.is_argument and layout.cuts)
    return tuple(sorted({axis for cut in leading for axis in cut.axes}))


def cuts_of_batches(layouts: Mapping[Input, Layout]) -> dict[str, Cut]:
    """By its size, the cut of each dense argument's leading dimension that is split."""
    dense = (
        (x, y.cuts[0]) for x, y in layouts.items() if x.is_argument and y.cuts and not y.is_jagged
    )
    return {str(x.fake.shape[0]): cut for x, cut in dense if cut.axes}


def _describe(traced: Any) -> Any:
    kwargs = {name: x for name, x in traced.kwargs.items() if not isinstance(x, torch.device)}
    return str(traced.op), traced.args, kwargs


def _for_ir(layout: Layout, fake: torch.Tensor) -> Layout:
    """A complex tensor has a further dimension there."""
    return (
        layout.with_cuts([*layout.cuts, *Layout.replicated(1).cuts])
        if fake.is_complex()
        else layout
    )
