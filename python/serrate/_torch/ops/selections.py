"""FBGEMM's ops that choose rows of a jagged tensor, or a part of each row."""

from typing import Any

import torch

from ..ir.elements import Unsupported
from ..ir.lookups import gather, scatter
from ..ir.loops import MAX, SUM, cast, compute, iota, reduce, reshape
from ..ir.sizes import product, shape_of
from ..ir.slices import on_every_device, pad, require_all
from ..ir.views import Tensor, as_column, constant, without
from .indexing import checked
from .jagged import offsets_of, select
from .registry import Call, translates


def _from_ends(ends: Tensor) -> Tensor:
    return pad(cast(ends, torch.int64), {0: (1, 0)})


@translates("fbgemm::jagged_index_select_2d_forward_v2")
def select_rows(
    call: Call, values: Tensor, rows: Tensor, ends: Tensor, new_ends: Tensor, total: Any
) -> Tensor:
    total = call.shape[0] if total is None else total
    return select(call, values, _from_ends(ends), _from_ends(new_ends), total, rows=rows)


@translates("fbgemm::jagged_index_add_2d_forward_v2")
def add_to_rows(
    call: Call, gradient: Tensor, rows: Tensor, new_ends: Tensor, ends: Tensor, *_: Any
) -> Tensor:
    """The gradient of a selection. The same selection of positions says where each token was."""
    offsets, into = _from_ends(ends), _from_ends(new_ends)
    # They count from 1, since a token that has no source is 0.
    numbers = compute(lambda i: i + 1, iota(call.ir, call.shape[0]))
    sources = compute(
        lambda i: i - 1, select(call, numbers, offsets, into, gradient.shape[0], rows=rows)
    )
    return scatter(
        SUM, constant(call.ir, 0, call.dtype, call.shape), [as_column(sources), 1], gradient
    )


@translates("serrate::slice_rows")
def slice_rows(
    call: Call, values: Tensor, offsets: Tensor, into: Tensor, starts: Tensor, _: Any
) -> Tensor:
    return select(call, values, offsets, into, call.shape[0], starts=starts)


def _permute(
    call: Call, order: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None
) -> list[Tensor | None]:
    """Chooses among the rows of the matrix `lengths`, each of which has a run of the values."""
    if weights is not None and weights.rank != 1:
        raise Unsupported("with weights that are not a vector")
    order = checked(reshape(order, [product(order.shape)]), lengths.shape[0])
    lengths = require_all(lambda length: length >= 0, "a length is negative", lengths)
    lengths = on_every_device(lengths, 0)
    chosen = gather(lengths, [as_column(order), 1], [order.shape[0], lengths.shape[1]])
    runs = without(reduce(SUM, [1], lengths, dtype=torch.int64), [1])
    offsets, into = offsets_of(runs), offsets_of(gather(runs, [order], order.shape))
    (total,) = shape_of(call.result[1])
    return [
        reshape(chosen, call.shape),
        *(
            x and select(call, reshape(x, [product(x.shape)]), offsets, into, total, rows=order)
            for x in (values, weights)
        ),
    ]


@translates("fbgemm::permute_1D_sparse_data")
def permute_rows(
    call: Call, order: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, _: Any
) -> Any:
    return _permute(call, order, reshape(lengths, [product(lengths.shape), 1]), values, weights)


@translates("fbgemm::permute_2D_sparse_data")
def permute_keys(
    call: Call, order: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, _: Any
) -> Any:
    return _permute(call, order, lengths, values, weights)


@translates("fbgemm::invert_permute")
def invert_order(call: Call, order: Tensor) -> Tensor:
    (count,) = order.shape
    nowhere = constant(call.ir, -1, call.dtype, [count])
    inverse = scatter(MAX, nowhere, [checked(order, count)], iota(call.ir, count))
    return require_all(lambda i: i >= 0, "the order is not a permutation", inverse)
