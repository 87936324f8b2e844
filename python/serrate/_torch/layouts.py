"""Lays a program's results out in memory as eager would have.

A program gives each result as a contiguous tensor of its own. In eager, a result may have its
dimensions in another order, be a view of an argument, or share its memory with another result.
"""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch

from .ir.sizes import is_static, plain, shape_of
from .sizes import example_values
from .trace import Trace


def _memory_of(fake: torch.Tensor) -> int:
    return int(fake.untyped_storage()._cdata)


@functools.lru_cache(maxsize=4096)
def _evaluate(numbers: tuple[Any, ...], values: tuple[Any, ...]) -> list[int] | None:
    known = dict(values)
    found = [x if is_static(x) else plain(sympy.sympify(x.xreplace(known))) for x in numbers]
    return found if all(map(is_static, found)) else None


class _Place:
    """Where a result lies in its memory, counted in bytes from the `start` of some tensor."""

    def __init__(self, position: int, fake: torch.Tensor, start: Any = 0) -> None:
        self.position = position
        offset = plain(fake.storage_offset()) * fake.itemsize - start
        self._numbers, self._shape = (offset, *map(plain, fake.stride())), shape_of(fake)

    def locate(self, result: torch.Tensor, symbols: Mapping[Any, Any]) -> list[int] | None:
        """The offset and then the strides, or None if they depend on data that is not at hand."""
        sizes = zip(self._shape, result.shape, strict=True)
        own = [(x, sympy.Integer(size)) for x, size in sizes if isinstance(x, sympy.Symbol)]
        return _evaluate(self._numbers, (*symbols.items(), *own))


def _view(memory: torch.Tensor, like: torch.Tensor, start: int, strides: list[int]) -> torch.Tensor:
    if memory.dtype == like.dtype:
        return memory.detach().as_strided(like.shape, strides, start // like.itemsize)
    return like.new_empty(0).set_(
        memory.untyped_storage(), start // like.itemsize, like.shape, strides
    )


class Layouts:
    def __init__(self, trace: Trace) -> None:
        inputs = {
            _memory_of(x.fake): x
            for x in trace.inputs
            if isinstance(x.source, int) and x.fake.layout == torch.strided
        }
        self._views: list[tuple[Any, _Place]] = []
        groups = collections.defaultdict(list)
        for position, fake in enumerate(trace.outputs):
            is_dense = isinstance(fake, torch.Tensor) and id(fake) not in trace.sparse
            if not is_dense or fake.layout != torch.strided:
                continue
            # The memory of a lazy conjugate or negation does not hold its values.
            if fake.is_conj() or fake.is_neg():
                continue
            if x := inputs.get(_memory_of(fake)):
                start = plain(x.fake.storage_offset()) * x.fake.itemsize
                self._views.append((x.source, _Place(position, fake, start)))
            else:
                groups[_memory_of(fake)].append((position, fake))
        self._shared = [[_Place(*x) for x in group] for group in groups.values() if len(group) > 1]
        examples = example_values(trace.fake_mode.shape_env)
        orders = ((*group[0],) for group in groups.values() if len(group) == 1)
        self._orders = [(at, order) for at, fake in orders if (order := _order(fake, examples))]

    def apply(self, results: list[Any], given: Sequence[Any], symbols: Mapping[Any, Any]) -> None:
        for position, order in self._orders:
            x = results[position]
            results[position] = torch.empty_permuted(
                x.shape, order, dtype=x.dtype, device="cpu"
            ).copy_(x)
        for source, place in self._views:
            base, x = given[source], results[place.position]
            if x.numel() and not base.is_conj() and (found := place.locate(x, symbols)):
                start = base.storage_offset() * base.itemsize + found[0]
                results[place.position] = _view(base, x, start, found[1:])
        for places in self._shared:
            _share(results, places, symbols)


def _order(fake: torch.Tensor, examples: Mapping[Any, Any]) -> list[int] | None:
    """Its dimensions from the outermost in memory, unless that is their own order."""
    strides = []
    for stride in map(plain, fake.stride()):
        if not is_static(stride):
            stride = stride.xreplace(
                {x: examples.get(x, sympy.Integer(2)) for x in stride.free_symbols}
            )
        strides.append(int(stride))
    moving = [dim for dim, size in enumerate(shape_of(fake)) if size != 1 and strides[dim]]
    ordered = sorted(moving, key=lambda dim: -strides[dim])
    if ordered == moving:
        return None
    take = iter(ordered).__next__
    return [take() if dim in moving else dim for dim in range(fake.dim())]


def _share(results: list[Any], places: Sequence[_Place], symbols: Mapping[Any, Any]) -> None:
    located = [
        (place.position, x, found)
        for place in places
        if (x := results[place.position]).numel() and (found := place.locate(x, symbols))
    ]
    ends = [
        start
        + x.itemsize * (1 + sum((n - 1) * step for n, step in zip(x.shape, strides, strict=True)))
        for _, x, (start, *strides) in located
    ]
    memory = torch.empty(max(ends, default=0), dtype=torch.uint8, device="cpu")
    for position, x, (start, *strides) in located:
        results[position] = view = _view(memory, x, start, strides)
        # An expanded dimension has one place in memory.
        once = tuple(slice(None if stride else 1) for stride in strides)
        view[once].copy_(x[once])
