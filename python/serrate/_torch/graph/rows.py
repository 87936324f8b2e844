"""Tensors that are only some rows of a table. What uses one can often work on just those.

The node of such a tensor says so in its `meta`. If no other op reads the node, it is dropped.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.fx import Node

from .combiners import scan
from .emitter import Emitter, aten
from .fields import Field
from .numbers import Size

IN_BOUNDS = "serrate.in_bounds"


class Picked(NamedTuple):
    """The table's rows at the ids, and zeros where one does not exist."""

    table: Field
    ids: Field
    exists: Field


class Added(NamedTuple):
    """Zeros, with each of these rows added at its id. An id may be out of range."""

    ids: Node
    rows: Node
    # Where the rows come from, if they have been picked from fewer, as from a bag's gradient.
    picked: Picked | None


def find_picked(x: Field) -> Picked | None:
    found = x.tensor.meta.get("rows") if x.dims == (0, 1) and len(x.shape) == 2 else None
    return found if isinstance(found, Picked) else None


def find_added(tensor: Node) -> list[Added]:
    """The terms of a sum of such tensors, or none if it is anything else."""
    if isinstance(found := tensor.meta.get("rows"), Added):
        return [found]
    if tensor.target is not aten.add.Tensor or not all(isinstance(x, Node) for x in tensor.args):
        return []
    terms = [find_added(x) for x in tensor.args]
    return [x for each in terms for x in each] if all(terms) else []


def join_added(emit: Emitter, terms: Sequence[Added]) -> tuple[Node, Node]:
    """Rows, and a matrix. Its first row has the ids, and any second the row that each one gets."""
    if len(terms) == 1 and (picked := terms[0].picked) and picked.exists.equals_constant(True):
        rows, numbers = picked.table.dense(), [terms[0].ids, picked.ids.dense()]
    else:
        rows, *numbers = (
            each[0] if len(each) == 1 else emit(aten.cat.default, each)
            for each in ([x.rows for x in terms], [x.ids for x in terms])
        )
    return rows, emit.anew(aten.stack.default, numbers)


def _add_bags(table: Field, ids: Node, begins: Node, count: Size) -> Field:
    """The last bag goes on to the last id."""
    emit = table.emit
    sums = emit(operator.getitem, emit(aten.embedding_bag.default, table.dense(), ids, begins), 0)
    return Field.of(emit, sums, table.dtype, [count, table.shape[1]])


def pool(picked: Picked, offsets: Field, rows: Size, is_in_bounds: bool) -> Field:
    """The sum of each bag. The ids that don't exist move behind the last bag, into one more."""
    (table, ids, exists), emit, count = picked, offsets.emit, picked.ids.shape[0]
    if is_in_bounds and exists.equals_constant(True):
        posts = offsets.to(torch.int64).dense()
        return _add_bags(table, ids.dense(), posts, offsets.shape[0]).narrow(0, 0, rows)
    kept = scan("sum", exists.to(torch.int64), 0)
    packed = emit.anew(aten.zeros.default, [count + 1], dtype=torch.int64, device=emit.device)
    places = exists.choose(kept - 1, count).dense()
    packed = emit.fill_in(aten.scatter_.src, packed, 0, places, exists.choose(ids, 0).dense())
    # The kernel trusts its offsets, which begin at 0. What comes before the first bag is a bag too.
    rising = scan("max", offsets.to(torch.int64).maximum(0).minimum(count), 0)
    counts, ends = (x.padded(0, is_before=True).dense() for x in (kept, rising))
    posts = emit(aten.index_select.default, counts, 0, ends)
    return _add_bags(table, packed, posts, offsets.shape[0] + 1).narrow(0, 1, rows)
