"""Orders a function's ops into passes, and its collectives into buckets.

Weights are gathered a bucket ahead of their use, and gradients are reduced a bucket at a time
while the backward pass goes on. All of it follows from the IR, and none from the rank.
"""

import math
from collections.abc import Collection, Iterable, Sequence

from .collectives import is_even
from .description import Description, Op, Type

# One op, or collectives that travel together.
Step = Sequence[Op]
TANGENT = "serrate.tangent"

_REDUCTIONS = ("serrate.reduce_scatter", "serrate.all_reduce")
_GATHER = "serrate.all_gather"
_MIN_BUCKET_BYTES, _MAX_BUCKET_BYTES, _BUCKETS = 2**22, 2**26, 16
# So many bytes of gathered weights wait for the backward pass. The rest is gathered again.
_KEPT_BYTES = 2**23


def has_effects(op: Op) -> bool:
    is_opaque = op.name == "func.call" and "serrate.host_op" in op.attributes
    inner = (x for block in op.blocks for x in block.ops)
    return (
        is_opaque
        or op.name in ("cf.assert", "serrate.check_offsets")
        or any(map(has_effects, inner))
    )


def _is_cheap(op: Op) -> bool:
    """Whether it works element by element, and has no need of the data on the host."""
    if "indexing_maps" in op.attributes:
        return not op["reduced"] and not has_effects(op)
    if op.name == "serrate.shard_range":
        return "counts" not in op["cut"]
    is_plain = op.name.startswith(("arith.", "affine.", "tensor.")) and op.name != "tensor.extract"
    return is_plain or op.name in ("serrate.coordinate", "serrate.transpose")


class Schedule:
    def __init__(self, description: Description, ops: Sequence[Op]) -> None:
        self._ops, self._types = ops, description.types
        self._makers = {x: op for op in ops for x in op.results}
        # Ops that can run at any time, since they depend on nothing but the arguments.
        self._floating: set[Op] = set()
        self._after_gather: set[Op] = set()
        for op in ops:
            inputs = self._inputs(op)
            if (_is_cheap(op) or op.name == _GATHER) and self._floating.issuperset(inputs):
                self._floating.add(op)
                if op.name == _GATHER or not self._after_gather.isdisjoint(inputs):
                    self._after_gather.add(op)
        self._placed: set[Op] = set()
        self._gathers: list[Op] = []

    def _inputs(self, op: Op) -> list[Op]:
        return [self._makers[x] for x in op.uses if x in self._makers]

    def _needed_by(self, roots: Iterable[Op]) -> set[Op]:
        needed = set(roots)
        for op in reversed(self._ops):
            needed.update(self._inputs(op) if op in needed else ())
        return needed

    def forward(self, results: Sequence[int], is_all: bool) -> list[Step]:
        """What the results need. Unless that `is_all`, checks of the backward pass are left."""
        later: set[Op] = set()
        for op in () if is_all else self._ops:
            if (
                op.name == TANGENT
                or op.source.phase == "backward"
                or not later.isdisjoint(self._inputs(op))
            ):
                later.add(op)
        return self._order(results, (op for op in self._ops if has_effects(op) and op not in later))

    def backward(self, results: Sequence[int]) -> list[Step]:
        kept, dropped = 0, set()
        for op in reversed(self._gathers):
            kept += self._bytes(op) or _KEPT_BYTES
            dropped.update([op] if kept > _KEPT_BYTES else [])
        for op in self._ops:
            if op in self._floating and not dropped.isdisjoint(self._inputs(op)):
                dropped.add(op)
        self._placed -= dropped
        return self._order(results, filter(has_effects, self._ops))

    def _order(self, results: Sequence[int], effects: Iterable[Op]) -> list[Step]:
        ends = [self._makers[x] for x in results if x in self._makers]
        needed = self._needed_by([*ends, *effects]) - self._placed
        ops = [op for op in self._ops if op in needed and op not in self._floating]
        steps = [*self._delay_reductions(ops), *([op] for op in ends if op in self._floating)]
        placed = set(self._placed)
        order = [step[0] for step in self._place(steps, []) if step[0].name == _GATHER]
        self._gathers = [op for op in order if op in self._floating]
        first = [op for op in self._gathers if self._after_gather.isdisjoint(self._inputs(op))]
        self._placed = placed
        return self._place(steps, self._fill_buckets(first))

    def _place(self, steps: Sequence[Step], buckets: Sequence[Step]) -> list[Step]:
        """Adds the floating ops where they are first needed."""
        number = {op: at for at, bucket in enumerate(buckets) for op in bucket}
        ordered: list[Step] = []
        prefetched: set[Op] = set()
        pending = list(reversed(steps))
        while pending:
            if (step := pending.pop())[0] in self._placed:
                continue
            inputs = [x for op in step for x in self._inputs(op)]
            missing: list[Step] = []
            for x in inputs:
                if x in number and x not in prefetched:
                    prefetched.add(x)
                    missing += buckets[number[x] : number[x] + 2]
                elif x not in self._placed:
                    missing.append(buckets[number[x]] if x in number else [x])
            if missing:
                pending += [step, *reversed(missing)]
            else:
                ordered.append(step)
                self._placed.update(step)
        return ordered

    def _delay_reductions(self, ops: Sequence[Op]) -> list[Step]:
        """A reduction that leads only to results waits for its bucket. Its users come last."""
        is_read_early: set[int] = set()
        last: set[Op] = set()
        for op in reversed(ops):
            if (_is_cheap(op) or op.name in _REDUCTIONS) and is_read_early.isdisjoint(op.results):
                last.add(op)
            else:
                is_read_early.update(op.uses)
        reductions: list[Op] = []
        delayed: dict[Op, None] = {}
        waiting: set[Op] = set()
        for op in filter(last.__contains__, ops):
            if not waiting.isdisjoint(self._inputs(op)):
                delayed[op] = None
            elif op.name in _REDUCTIONS:
                reductions.append(op)
            else:
                continue
            waiting.add(op)
        buckets = {bucket[-1]: bucket for bucket in self._fill_buckets(reductions)}
        steps: list[Step] = []
        for op in ops:
            if op in buckets:
                steps.append(buckets[op])
            elif op in waiting:
                continue
            elif steps and self._joins(steps[-1], op):
                steps[-1] = [*steps[-1], op]
            else:
                steps.append([op])
        return steps + (self._delay_reductions(list(delayed)) if delayed else [])

    def _joins(self, step: Step, op: Op) -> bool:
        is_alike = op.name == step[0].name == "serrate.all_reduce" and self._kind(op) == self._kind(
            step[0]
        )
        return is_alike and set(step).isdisjoint(self._inputs(op))

    def _whole(self, op: Op) -> Type:
        return self._types[(op.results if op.name == _GATHER else op.operands)[0]]

    def _bytes(self, op: Op) -> int | None:
        whole = self._whole(op)
        shape: Collection[int] = [size for size in whole.shape or () if size is not None]
        is_static = len(shape) == len(whole.shape or ())
        return math.prod(shape) * whole.dtype.itemsize if is_static else None

    def _kind(self, op: Op) -> object:
        return op.name, str(op["axes"]), op.attributes.get("combiner"), self._whole(op).dtype

    def _fill_buckets(self, ops: Sequence[Op]) -> list[Step]:
        """In the order of their first ops. One that is large or uneven travels alone."""
        total = sum(self._bytes(op) or 0 for op in ops)
        limit = min(max(total // _BUCKETS, _MIN_BUCKET_BYTES), _MAX_BUCKET_BYTES)
        buckets: list[Step] = []
        unfilled: dict[object, tuple[list[Op], int]] = {}
        for op in ops:
            size, kind = self._bytes(op), self._kind(op)
            is_regular = op.name == "serrate.all_reduce" or is_even(op, self._whole(op))
            if size is None or size >= limit // 2 or not is_regular:
                buckets.append([op])
                continue
            bucket, held = unfilled.pop(kind, ([], 0))
            buckets += [] if bucket else [bucket]
            bucket.append(op)
            if held + size < limit:
                unfilled[kind] = bucket, held + size
        return buckets
