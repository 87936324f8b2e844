"""What is known of a model's arguments, by the names of their tensors.

The user cuts the batch, so an argument's layout is decided once, and no later plan may change it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from ..._errors import Error
from .batches import Shape, check_rows, fingerprint, join_shapes, settle_guess
from .layouts import Layout
from .team import Team
from .variant import Job

Tensors = Mapping[str, torch.Tensor]
# For each name, the shape that each rank was given.
Shards = Mapping[str, tuple[Shape, ...]]


def only_plain(tensors: Tensors) -> Tensors:
    return {name: x for name, x in tensors.items() if not isinstance(x, DTensor)}


def describe(tensors: Tensors) -> list[str]:
    return [
        f"{name} of {x.dtype} with {x.dim()} dimensions"
        + (f" as a DTensor with {x.placements}" if isinstance(x, DTensor) else "")
        for name, x in tensors.items()
    ]


class Arguments:
    def __init__(self, job: Job, team: Team, example: Tensors) -> None:
        self._job, self._team = job, team
        self._first_shapes = {name: tuple(x.shape) for name, x in example.items()}
        self._varying: dict[str, set[int]] = {}
        self._keyed = {x for x in example if job.placements.attribute([x], example[x].dim())}
        self.layouts = {
            name: Layout.of_tensor(x, job.mesh, job.device_mesh)
            for name, x in example.items()
            if isinstance(x, DTensor) and name not in self._keyed
        }
        # Those that have no key, and whose layouts no call has yet confirmed.
        self._guessed: set[str] = set()

    def adopt(self, found: Mapping[str, Layout], lengths_of: Mapping[str, str]) -> None:
        """The layouts of the example's plan, and for some values the name of their lengths."""
        for name in self._first_shapes.keys() - self.layouts.keys():
            layout = self.layouts[name] = found[name]
            if layout.axes and not (name in self._keyed or layout.is_jagged or layout.names_rows):
                self._guessed.add(name)
        for name, holder in lengths_of.items():
            if not self.layouts[name].axes and name not in self._keyed:
                self._cut_by_rows(name, holder)

    def _cut_by_rows(self, name: str, holder: str) -> None:
        """The plan does not show this of values that the model ignores."""
        values, lengths = self.layouts[name], self.layouts[holder]
        if len(values.cuts) == len(lengths.cuts) == 1 and lengths.axes:
            rows = lengths.names_rows if isinstance(lengths.names_rows, str) else holder
            self.layouts[holder] = lengths._replace(names_rows=rows, holds_lengths=True)
            self.layouts[name] = values.with_cuts([lengths.cuts[0]._replace(rows=rows)])

    def dynamic_dims(self, name: str, shape: Shape) -> list[int]:
        """A size is fixed until it first changes, unless it counts tokens."""
        first = self._first_shapes.setdefault(name, shape)
        varying = self._varying.setdefault(name, set())
        varying.update(dim for dim, size in enumerate(first) if shape[dim : dim + 1] != (size,))
        if name in self.layouts:
            varying.update(dim for dim, cut in enumerate(self.layouts[name].cuts) if cut.rows)
        return [dim for dim, size in enumerate(shape) if dim in varying and size > 1]

    def with_more_tokens(self, names: Sequence[str], shapes: Sequence[Shape]) -> list[Shape]:
        """If the batch is jagged, these have at least 2 rows and 2 tokens."""
        layouts = [self.layouts[name] for name in names]
        if not any(x.is_jagged for x in layouts):
            return list(shapes)
        return [
            tuple(
                max(size, 2 + cut.has_fenceposts) if cut.axes else size
                for size, cut in zip(shape, layout.cuts, strict=True)
            )
            for shape, layout in zip(shapes, layouts, strict=True)
        ]

    def check(self, tensors: Tensors) -> None:
        """All that this rank can tell by itself."""
        for name, x in tensors.items():
            if isinstance(x, DTensor) and x.device_mesh != self._job.device_mesh:
                raise Error(f"{name} is a DTensor on another mesh")
            if name not in self.layouts:
                self.layouts[name] = self._layout_of_new(name, tensors)
            layout = self.layouts[name]
            if (rank := len(layout.cuts)) != x.dim():
                if layout.axes:
                    raise Error(f"{name} has {x.dim()} dimensions, but the example's has {rank}")
                self.layouts[name] = Layout.replicated(x.dim())
            if isinstance(x, DTensor) and layout.is_jagged:
                raise Error(f"{name} is jagged, so it must be this rank's plain tensor")
        check_rows(self._job, tensors, self.layouts)

    def _layout_of_new(self, name: str, tensors: Tensors) -> Layout:
        x = tensors[name]
        for other in tensors.keys() & self.layouts.keys():
            if tensors[other] is x:
                return self.layouts[other]
        if x.dim() and not isinstance(x, DTensor) and any(y.axes for y in self.layouts.values()):
            raise Error(
                f"{name} was not in the example, so it is not known whether this is a shard or "
                "the whole of it; add it to the example, or pass a DTensor"
            )
        return Layout.of_tensor(x, self._job.mesh, self._job.device_mesh)

    def settle_guesses(self, tensors: Tensors, shards: Shards) -> bool:
        """Whether that has changed a layout."""
        plain, has_changed = only_plain(tensors), False
        for name in sorted(self._guessed & plain.keys()):
            known = [(self.layouts[x], shards[x]) for x in plain if x not in self._guessed]
            example = self._first_shapes[name]
            layout = settle_guess(self.layouts[name], shards[name], example, known)
            if layout.axes and set(shards[name]) == {example} and self._is_shared(plain[name]):
                raise Error(f"{name} could be a shard, or the whole of it; give it a placement")
            has_changed |= layout != self.layouts[name]
            self.layouts[name] = layout
            self._guessed.remove(name)
        return has_changed

    def _is_shared(self, x: torch.Tensor) -> bool:
        prints: Sequence[Any] = self._team.tell("the arguments", fingerprint(x).tolist())
        return all(each == prints[0] for each in prints)

    def whole_shapes(self, tensors: Tensors, shards: Shards) -> list[Shape]:
        layouts = (
            Layout.replicated(x.dim()) if isinstance(x, DTensor) else self.layouts[name]
            for name, x in tensors.items()
        )
        ranks = tuple(self._team.ranks)
        return [join_shapes(x, y, shards[x], ranks) for x, y in zip(tensors, layouts, strict=True)]
