"""Keeps a few products back, so that a rank has work while it waits for a route.

A lookup takes several exchanges in a row, each of which needs the one before. The dense layers
beside it need none of them. As in the schedule, the order follows from the IR alone.
"""

from collections.abc import Iterable, Sequence

from .description import Op
from .schedule import Step, has_effects

# The operands of a product stay in memory until it has run, so only this many are kept back.
_MAX_PRODUCTS = 4
_EXCHANGES = ("serrate.route", "serrate.all_gather", "serrate.all_to_all")


def _is_product(op: Op) -> bool:
    has_sum = "indexing_maps" in op.attributes and bool(op["reduced"])
    return has_sum and len(op.operands) - len(op.results) > 1


def _can_wait(op: Op) -> bool:
    return op.name.startswith(("linalg.", "tensor.")) and not has_effects(op)


class _Order:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.kept: list[Op] = []

    def is_kept(self, values: Iterable[int]) -> bool:
        return not {x for op in self.kept for x in op.results}.isdisjoint(values)

    def release(self, values: Iterable[int]) -> None:
        """Adds the ops that were kept back and that these values need."""
        needed, released = set(values), set()
        for op in reversed(self.kept):
            if not needed.isdisjoint(op.results):
                released.add(op)
                needed.update(op.uses)
        self.steps += ([op] for op in self.kept if op in released)
        self.kept = [op for op in self.kept if op not in released]

    def release_a_product(self) -> None:
        """The first, and the ops up to the next one."""
        count = next((at for at, op in enumerate(self.kept) if at and _is_product(op)), None)
        self.release([x for op in self.kept[:count] for x in op.results])


def overlap_routes(steps: Sequence[Step]) -> Sequence[Step]:
    routes_left = sum(step[0].name == "serrate.route" for step in steps)
    order, in_flight = _Order(), list[set[int]]()
    for step in steps:
        first, uses = step[0], {x for op in step for x in op.uses}
        if not routes_left and not in_flight:
            order.release([x for op in order.kept for x in op.results])
        elif _can_wait(first) and (_is_product(first) or order.is_kept(uses)):
            order.kept.append(first)
            if sum(map(_is_product, order.kept)) > _MAX_PRODUCTS:
                order.release_a_product()
            continue
        order.release(uses)
        if not all(map(uses.isdisjoint, in_flight)):
            order.release_a_product()
            in_flight = list(filter(uses.isdisjoint, in_flight))
        if routes_left and first.name in _EXCHANGES:
            in_flight.append(set(first.results))
        routes_left -= first.name == "serrate.route"
        order.steps.append(step)
    return [*order.steps, *([op] for op in order.kept)]
