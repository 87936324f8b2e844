"""Sorts and searches, for which linalg has no op. Sorts suit only short dimensions."""

import operator
from typing import Any

import torch

from ..ir.elements import highest, lowest
from ..ir.lookups import Selector, gather, scatter
from ..ir.loops import MAX, MIN, SUM, cast, compute, iota, reduce, reshape
from ..ir.scalars import Scalar
from ..ir.sizes import Size, is_static, product
from ..ir.slices import concat, on_every_device
from ..ir.views import Tensor, as_column, broadcast, constant, swap, without
from .indexing import checked
from .pointwise import common_type
from .registry import Call, translates

# Up to here, a pass over the entries for each result beats comparing all pairs.
_MAX_PASSES = 64


def _precedes(a: Scalar, i: Scalar, b: Scalar, j: Scalar, descending: bool) -> Scalar:
    """NaNs are the largest, and equal entries keep their order."""
    small, large = (b, a) if descending else (a, b)
    is_less = (small < large) | (small.equals(small) & large.differs(large))
    return is_less | ((a.equals(b) | (a.differs(a) & b.differs(b))) & (i < j))


def _order_by_counting(x: Tensor, count: Size, descending: bool) -> Tensor:
    """An entry's place is the number of entries that precede it."""
    ir, size = x.ir, x.shape[-1]
    others = Tensor(x.value, (*x.dims[:-1], (), x.dims[-1]))
    places = reduce(
        SUM,
        [-1],
        others,
        iota(ir, size),
        as_column(x),
        iota(ir, size, 0, 2),
        term=lambda a, i, b, j: _precedes(a, i, b, j, descending),
        dtype=torch.int64,
    )
    selectors: list[Selector] = [*range(x.rank - 1), without(places, [-1])]
    order = constant(ir, 0, torch.int64, [*x.shape[:-1], count])
    return scatter(SUM, order, selectors, broadcast(iota(ir, size), x.shape))


def _order_by_passes(x: Tensor, count: int, descending: bool) -> Tensor:
    ir, size = x.ir, x.shape[-1]
    worst = (lowest if descending else highest)(x.dtype)
    positions = iota(ir, size)
    is_left = constant(ir, True, torch.bool)
    found = []

    def candidate(x: Scalar, is_left: Scalar) -> Scalar:
        return (is_left if descending else is_left & x.equals(x)).choose(x, worst)

    def position_if_best(i: Scalar, x: Scalar, is_left: Scalar, best: Scalar) -> Scalar:
        # In ascending order, a NaN is taken only when nothing else is left.
        if_nan = i if descending else i + size
        position = x.equals(best).choose(i, x.differs(x).choose(if_nan, 2 * size))
        return is_left.choose(position, 2 * size)

    for _ in range(count):
        best = reduce(MAX if descending else MIN, [-1], x, is_left, term=candidate)
        first = reduce(MIN, [-1], positions, x, is_left, best, term=position_if_best)
        found.append(compute(lambda i: (i < size).choose(i, i - size), first))
        is_left = compute(lambda left, i, j: left & i.differs(j), is_left, positions, found[-1])
    return concat(found, x.rank - 1)


def _first_entries(x: Tensor, dim: int, count: Size | None, descending: bool) -> Any:
    if x.rank == 0:
        return x, constant(x.ir, 0, torch.int64)
    x = swap(x, dim, -1)
    if count is not None and is_static(count) and 0 < count <= _MAX_PASSES:
        order = _order_by_passes(x, count, descending)
    else:
        order = _order_by_counting(x, x.shape[-1] if count is None else count, descending)
    entries = gather(x, [*range(x.rank - 1), order], order.shape)
    return swap(entries, dim, -1), swap(order, dim, -1)


@translates("topk")
def top(call: Call, x: Tensor, count: Size, dim: int, largest: bool, _: bool) -> Any:
    return _first_entries(x, dim, count, largest)


@translates("sort")
def sort(call: Call, x: Tensor, dim: int = -1, descending: bool = False) -> Any:
    options = call.options
    return _first_entries(x, options.get("dim", dim), None, options.get("descending", descending))


def _halvings(call: Call, size: Size) -> int:
    """How many steps a binary search may need. A far larger size is traced anew."""
    if is_static(size):
        return int(size).bit_length()
    example = call.ir.symbols.example(size)
    steps = 40 if example is None else max(20, int(example).bit_length() + 4)
    call.ir.symbols.require(size < 2**steps, "there are too many entries to search")
    return steps


@translates("searchsorted")
def search_sorted(call: Call, bounds: Tensor, values: Any) -> Tensor:
    """Probes the same entries as eager's binary search, so the two agree even among NaNs."""
    if call.options["sorter"] is not None:
        order = checked(call.options["sorter"], bounds.shape[-1])
        bounds = gather(bounds, [*range(bounds.rank - 1), order], bounds.shape)
    after_equals = call.options["right"] or call.options["side"] == "right"
    ir, size, dtype = call.ir, bounds.shape[-1], common_type(call.examples[:2])
    values, bounds = call.tensor(values, dtype), on_every_device(bounds, bounds.rank - 1)
    first, count = (constant(ir, n, torch.int64, values.shape) for n in (0, size))

    def is_passed(bound: Scalar, value: Scalar) -> Scalar:
        return ~(bound.to(dtype) > value if after_equals else bound.to(dtype) >= value)

    for _ in range(_halvings(call, size)):
        middle = compute(lambda first, count: first + (count >> 1), first, count)
        bound = gather(bounds, [*range(bounds.rank - 1), middle], values.shape)
        passed = compute(
            lambda b, x, n: is_passed(b, x) & (n > 0), bound, values, count, dtype=torch.bool
        )
        first = compute(lambda first, middle, p: p.choose(middle + 1, first), first, middle, passed)
        count = compute(lambda count, passed: (count - passed) >> 1, count, passed)
    return cast(first, call.dtype)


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
