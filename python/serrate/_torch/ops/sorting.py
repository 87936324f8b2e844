"""Sorts, searches, and the distinct entries of a tensor."""

import operator
from typing import Any

import torch

from ..ir.builder import Value, tensor_type
from ..ir.elements import is_unsigned
from ..ir.lookups import gather, scatter
from ..ir.loops import MAX, SUM, cast, compute, iota, reduce, reshape, store, unpack
from ..ir.scalars import Scalar
from ..ir.sizes import Size, product, shape_of
from ..ir.slices import narrow, pad, read_into, scan
from ..ir.views import Tensor, as_column, constant, view, without
from .indexing import checked
from .pointwise import common_type
from .registry import Call, translates


def _signed(x: Tensor) -> Tensor:
    return cast(x, torch.int16) if is_unsigned(x.dtype) else x


def _first_entries(x: Tensor, dim: int, count: Size | None, descending: bool) -> Any:
    if x.rank == 0:
        return x, constant(x.ir, 0, torch.int64)
    ir, dim = x.ir, dim % x.rank
    value, counts = unpack(_signed(x), [dim])
    axis, shape = sum(counts[:dim]), list(value.shape)
    text = f"serrate.sort {value.name} along {axis}{' descending' * descending}"
    if count is not None:
        text, shape[axis] = f"{text} first {ir.index(count)}", count
    dtypes = value.dtype, torch.int64
    types = ", ".join(tensor_type(shape, dtype) for dtype in dtypes)
    name = ir.emit(f"{text} : {value.type} -> {types}", results=2)
    entries, order = (
        view(Value(ir, f"{name}#{at}", tuple(shape), dtype), counts)
        for at, dtype in enumerate(dtypes)
    )
    return cast(entries, x.dtype), order


@translates("topk")
def top(call: Call, x: Tensor, count: Size, dim: int, largest: bool, _: bool) -> Any:
    return _first_entries(x, dim, count, largest)


@translates("sort")
def sort(call: Call, x: Tensor, dim: int = -1, descending: bool = False) -> Any:
    options = call.options
    return _first_entries(x, options.get("dim", dim), None, options.get("descending", descending))


def _number_runs(call: Call, flat: Tensor, wants_counts: bool) -> tuple[Tensor, Tensor, Any]:
    """Of each run of equal entries the first, the run of each entry, and the runs' lengths."""
    ir, (size,), (count,) = call.ir, flat.shape, call.shape
    before = narrow(pad(flat, {0: (1, 0)}), 0, 0, size)
    starts = compute(
        lambda x, y, at: at.equals(0) | x.differs(y),
        flat,
        before,
        iota(ir, size),
        dtype=torch.int64,
    )
    read_into(count, reduce(SUM, [0], starts))
    runs = compute(lambda begun: begun - 1, scan(SUM, starts, 0))
    firsts = compute(lambda run, is_first: is_first.equals(1).choose(run, -1), runs, starts)
    entries = scatter(
        MAX, constant(ir, MAX.identity(flat.dtype), flat.dtype, [count]), [firsts], flat
    )
    zeros, ones = (constant(ir, n, torch.int64, s) for n, s in ((0, [count]), (1, [size])))
    return entries, runs, scatter(SUM, zeros, [runs], ones) if wants_counts else None


@translates("_unique2 _unique")
def unique(call: Call, x: Tensor, _: bool, __: bool, wants_counts: bool = False) -> Any:
    flat, order = _first_entries(reshape(x, [product(x.shape)]), 0, None, descending=False)
    entries, runs, counts = _number_runs(call, flat, wants_counts)
    inverse = None
    if shape_of(call.result[1]) == x.shape:
        zeros = constant(call.ir, 0, torch.int64, flat.shape)
        inverse = reshape(scatter(SUM, zeros, [order], runs), x.shape)
    return (entries, inverse, counts)[: len(call.result)]


@translates("searchsorted")
def search_sorted(call: Call, bounds: Tensor, values: Any) -> Tensor:
    if call.options["sorter"] is not None:
        order = checked(call.options["sorter"], bounds.shape[-1])
        bounds = gather(bounds, [*range(bounds.rank - 1), order], bounds.shape)
    right = " right" * (call.options["right"] or call.options["side"] == "right")
    dtype = common_type(call.examples[:2])
    posts, wanted = (_signed(cast(call.tensor(x, dtype), dtype)) for x in (bounds, values))
    value, counts = unpack(wanted, range(wanted.rank) if bounds.rank > 1 else ())
    searched = store(posts)
    text = f"serrate.search {searched.name} for {value.name}{right} "
    places = call.ir.value(f"{text}: {searched.type}, {value.type} -> ", value.shape, torch.int64)
    return cast(view(places, counts), call.dtype)


@translates("bucketize")
def bucketize(call: Call, values: Any, bounds: Tensor) -> Tensor:
    call.options = {**call.options, "sorter": None, "side": None}
    return search_sorted(call, bounds, values)


@translates("isin")
def is_in(call: Call, elements: Any, candidates: Any) -> Tensor:
    """PyTorch's decomposition searches the sorted candidates, and goes astray among NaNs."""
    dtype = common_type(call.examples[:2])
    elements, candidates = (cast(call.tensor(x, dtype), dtype) for x in (elements, candidates))
    flat = reshape(candidates, [product(candidates.shape)])
    found = reduce(MAX, [-1], as_column(elements), flat, term=Scalar.equals, dtype=torch.bool)
    found = without(found, [-1])
    return compute(operator.invert, found) if call.options["invert"] else found
