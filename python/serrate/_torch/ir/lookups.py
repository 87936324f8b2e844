"""Gathers and scatters over views.

Both relate a table to entries of some shape. A selector for each of the table's dimensions is
either the dimension of the entries that it runs along, or a tensor of positions that broadcasts to
the entries' shape. Positions out of range read zero and write nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sympy
import torch

from .builder import Value
from .loops import MAX, SUM, Combiner, align, cast, compute, iota, reduce, reshape, store
from .sizes import Size, is_static, product
from .slices import overwrite, read_into
from .views import Dim, Part, Tensor, broadcast, constant, place, retype, view

Selector = int | Tensor
# A dimension of the entries, and the position of a part in it.
Loop = tuple[int, int]


class _Lookup(NamedTuple):
    """The operands of either op, with one axis for each loop that they run along."""

    sizes: dict[Loop, Size]
    loops: list[Loop]
    table_loops: list[Loop]
    table: Value
    positions: list[Value]
    updates: Value | None
    dimension_numbers: str

    def parts(self, dim: int, held: Sequence[Loop]) -> Dim:
        return tuple(
            Part(size, held.index(loop) if loop in held else None)
            for loop, size in self.sizes.items()
            if loop[0] == dim
        )


def _prepare(
    table: Tensor, selectors: Sequence[Selector], shape: Sequence[Size], updates: Tensor | None
) -> _Lookup:
    rank = len(shape)
    running = {s: dim for dim, s in enumerate(selectors) if isinstance(s, int)}
    indexed = [dim for dim, s in enumerate(selectors) if isinstance(s, Tensor)]
    targets = [
        s if isinstance(s, int) else rank + indexed.index(d) for d, s in enumerate(selectors)
    ]
    table = place(table, targets, rank + len(indexed))
    table = broadcast(table, [*shape, *table.shape[rank:]])
    others = [broadcast(s, shape) for s in [*selectors, updates] if isinstance(s, Tensor)]
    table, *others = align([table, *others], range(rank))
    positions = others[: len(indexed)]

    def is_read(tensors: Sequence[Tensor], loop: Loop) -> bool:
        return any(x.dims[loop[0]][loop[1]].axis is not None for x in tensors)

    sizes = {
        (dim, i): max((x.dims[dim][i].size for x in [table, *others]), key=is_static)
        for dim in range(rank)
        for i in range(len(table.dims[dim]))
    }
    # Repeated updates count each time.
    loops = [
        loop
        for loop in sizes
        if is_read([table, *others], loop) or (updates is not None and loop[0] not in running)
    ]
    table_loops = [
        loop for loop in loops if (loop[0] in running if updates else is_read([table], loop))
    ]
    position_loops = [loop for loop in loops if is_read(positions, loop) or loop not in table_loops]

    def stored(x: Tensor, held: Sequence[Loop], more: Sequence[Dim] = ()) -> Value:
        value = store(Tensor(x.value, (*more, *((x.dims[dim][i],) for dim, i in held))))
        return retype(value, [*value.shape[: len(more)], *(sizes[loop] for loop in held)])

    dims = [-1] * len(indexed) + [loops.index(loop) for loop in table_loops]
    return _Lookup(
        sizes,
        loops,
        table_loops,
        stored(table, table_loops, table.dims[rank:]),
        [stored(cast(x, torch.int64), position_loops) for x in positions],
        stored(others[-1], loops) if updates else None,
        f"dims {dims} index_dims {[loops.index(loop) for loop in position_loops]}",
    )


def _operands(lookup: _Lookup) -> tuple[str, str]:
    names = ", ".join(x.name for x in lookup.positions)
    types = ", ".join(x.type for x in [lookup.table, *lookup.positions])
    return f"{lookup.table.name}[{names}] {lookup.dimension_numbers}", types


def gather(table: Tensor, selectors: Sequence[Selector], shape: Sequence[Size]) -> Tensor:
    running = [selector for selector in selectors if isinstance(selector, int)]
    if len(running) == len(selectors):
        return broadcast(place(table, running, len(shape)), shape)
    lookup = _prepare(table, selectors, shape, None)
    operands, types = _operands(lookup)
    sizes = [lookup.sizes[loop] for loop in lookup.loops]
    value = table.ir.value(f"serrate.gather {operands} : {types} -> ", sizes, table.dtype)
    return Tensor(value, tuple(lookup.parts(dim, lookup.loops) for dim in range(len(shape))))


def scatter(
    combiner: Combiner, table: Tensor, selectors: Sequence[Selector], updates: Tensor
) -> Tensor:
    """Combines `updates`, which has the entries' shape, into the table."""
    if all(isinstance(selector, int) for selector in selectors):
        others = [dim for dim in range(updates.rank) if dim not in selectors]
        totals = reduce(combiner, others, updates, dtype=table.dtype)
        kept = tuple(totals.dims[dim] for dim in selectors if isinstance(dim, int))
        return compute(combiner.combine, table, Tensor(totals.value, kept))
    lookup = _prepare(table, selectors, updates.shape, cast(updates, table.dtype))
    assert lookup.updates is not None
    operands, types = _operands(lookup)
    name = table.ir.emit(
        f"serrate.scatter {combiner.keyword(table.dtype)} {lookup.updates.name} into {operands} "
        f": {lookup.updates.type} into {types}"
    )
    result = view(Value(table.ir, name, lookup.table.shape, table.dtype))
    indexed = iter(result.dims)
    skipped = sum(map(len, result.dims[: len(lookup.positions)]))
    held = [(-1, -1)] * skipped + lookup.table_loops
    dims = (lookup.parts(s, held) if isinstance(s, int) else next(indexed) for s in selectors)
    return Tensor(result.value, tuple(dims))


def assign(table: Tensor, selectors: Sequence[Selector], updates: Tensor) -> Tensor:
    """Overwrites entries of the table. Of several updates to one entry, the last counts."""
    ir, shape = table.ir, updates.shape
    updates = cast(updates, table.dtype)
    if updates.value.number is not None:
        untouched = constant(ir, False, torch.bool, table.shape)
        hit = scatter(MAX, untouched, selectors, constant(ir, True, torch.bool, shape))
        number = Tensor(updates.value, ())
        return compute(lambda old, hit, new: hit.choose(new, old), table, hit, number)
    indexed = [dim for dim, x in enumerate(selectors) if x != dim]
    if len(indexed) == 1 and len(shape) == table.rank and shape[indexed[0]] == 1:
        position = selectors[indexed[0]]
        if isinstance(position, Tensor) and product(position.shape) == 1:
            # One position, as for a token in a key-value cache, is a slice.
            read_into(start := sympy.Dummy(integer=True), position)
            return overwrite(table, updates, indexed[0], start)
    rivals = [1 if dim in selectors else size for dim, size in enumerate(shape)]
    turn = broadcast(reshape(iota(ir, product(rivals)), rivals), shape)
    last = scatter(MAX, constant(ir, -1, torch.int64, table.shape), selectors, turn)
    # Adding -0.0 changes no number, not even the sign of a zero.
    nothing = -0.0 if table.dtype.is_floating_point else 0
    winners = compute(
        lambda update, turn, last: turn.equals(last).choose(update, nothing),
        updates,
        turn,
        gather(last, selectors, shape),
    )
    cleared = compute(lambda old, last: (last < 0).choose(old, nothing), table, last)
    return scatter(SUM, cleared, selectors, winners)
