"""Linalg's ops. A body runs once, on fields that stand for all the iterations."""

from collections.abc import Sequence
from typing import Any

import torch

from .combiners import COMBINER_OF_OP, combine, contract, identity, reduce
from .control import count_up
from .description import Block, Op, Type, Untranslatable
from .fields import Field
from .lookups import Position, look_up
from .numbers import Size, Symbol, product
from .scalars import evaluate
from .translator import Translator, translates

_ACCUMULATOR, _OTHER = "accumulator", "other"
_SUBTRACTIONS, _PRODUCTS = ("arith.subf", "arith.subi"), ("arith.mulf", "arith.muli")


def _follow(op: Op, operands: Sequence[str | None]) -> str:
    """How the op's result depends on an accumulator, from how its operands do.

    That is None for not at all, or else the combiner by which terms have been joined to it.
    """
    is_carried, combiner = [x is not None for x in operands], None
    if op.name in COMBINER_OF_OP and sum(is_carried) == 1:
        combiner = COMBINER_OF_OP[op.name]
    elif (op.name in _SUBTRACTIONS and is_carried == [True, False]) or (
        op.name == "math.fma" and is_carried == [False, False, True]
    ):
        combiner = "sum"
    elif op.name not in ("arith.extf", "arith.truncf") and not (
        op.name == "arith.select" and is_carried == [False, True, True]
    ):
        return _OTHER
    found = {x for x in (combiner, *operands) if x and x != _ACCUMULATOR}
    return _OTHER if len(found) > 1 else next(iter(found), _ACCUMULATOR)


def _find_combiners(body: Block, accumulators: dict[int, int]) -> dict[int, str] | None:
    """For the position of each result that has an accumulator, how terms are joined to that.

    None if the terms, or the other results, depend on what has been accumulated.
    """
    combiners, results = {}, body.terminator.operands
    for output, accumulator in accumulators.items():
        kinds = dict.fromkeys(accumulators.values(), _OTHER) | {accumulator: _ACCUMULATOR}
        for op in body.ops:
            if not kinds.keys().isdisjoint(op.uses):
                if not op.results:
                    return None
                kind = _follow(op, list(map(kinds.get, op.operands)))
                kinds.update(dict.fromkeys(op.results, kind))
        combiners[output] = kinds.get(results[output], _OTHER)
        is_read = any(x in kinds for at, x in enumerate(results) if at not in accumulators)
        if is_read or combiners[output] in (_ACCUMULATOR, _OTHER):
            return None
    return combiners


def _find_factors(body: Block, accumulator: int, result: int) -> tuple[list[int], bool] | None:
    """For `accumulator + a * b`: a and b before any extension, and whether that is a minus."""
    makers = {op.results[0]: op for op in body.ops if op.results}
    last = makers[result]
    factors = [x for x in last.operands if x != accumulator]
    if accumulator not in last.operands or last.name == "arith.select":
        return None
    if last.name != "math.fma":
        if (inner := makers.get(factors[0])) is None or inner.name not in _PRODUCTS:
            return None
        factors = list(inner.operands)
    narrow = {x: op.operands[0] for x, op in makers.items() if op.name == "arith.extf"}
    return [narrow.get(x, x) for x in factors], last.name in _SUBTRACTIONS


class _Nest:
    def __init__(self, t: Translator, op: Op) -> None:
        self.t, (self.body,), self.operands = t, op.blocks, t.read(op.operands)
        self.maps: list[Sequence[Any]] = [x["results"] for x in op["indexing_maps"]]
        self.first_output = len(op.operands) - len(op.results)
        self.types = [t.types[x] for x in op.results]
        sizes: dict[int, Size] = {}
        for x, expressions in zip(self.operands, self.maps, strict=True):
            for size, (kind, dim, *_) in zip(x.shape, expressions, strict=True):
                if kind == "dim" and (dim not in sizes or isinstance(size, int)):
                    sizes[dim] = size
        if len(sizes) != op["indexing_maps"][0]["dims"]:
            raise Untranslatable("no operand gives the size of one of its loops")
        self.shape = tuple(sizes[dim] for dim in range(len(sizes)))
        self.written = list(map(self._dims_written, range(self.first_output, len(self.maps))))
        self.reduced = [sorted(sizes.keys() - dims.keys()) for dims in self.written]

    def _dims_written(self, output: int) -> dict[int, int]:
        """For each loop that it runs along, its own dimension."""
        pairs = list(zip(self.maps[output], self.operands[output].shape, strict=True))
        dims = {x[1]: at for at, (x, _) in enumerate(pairs) if x[0] == "dim"}
        if len(dims) + pairs.count((["constant", 0], 1)) != len(pairs):
            raise Untranslatable("it writes at computed positions")
        return dims

    def _read(self, positions: Sequence[Field], fixed: Sequence[int] = ()) -> list[Field]:
        """An element of each operand. The `fixed` loops are at one of their iterations."""

        def locate(expression: Any) -> Position:
            is_along = expression[0] == "dim" and expression[1] not in fixed
            return expression[1] if is_along else evaluate(self.t, expression, positions)

        shape = positions[0].shape if positions else ()
        pairs = zip(self.operands, self.maps, strict=True)
        return [look_up(x, list(map(locate, expressions)), shape) for x, expressions in pairs]

    def run(self) -> list[Field]:
        t, first = self.t, self.first_output
        positions = [Field.iota(t.emit, self.shape, dim) for dim in range(len(self.shape))]
        elements = self._read(positions)
        initial = elements[first:]
        accumulators = {
            at: self.body.arguments[first + at] for at, dims in enumerate(self.reduced) if dims
        }
        if (combiners := _find_combiners(self.body, accumulators)) is None:
            results = self._reduce_in_order(initial)
        else:
            # With nothing accumulated so far, the body gives one iteration's term.
            for at, combiner in combiners.items():
                elements[first + at] = identity(combiner, initial[at])
            with t.in_body(positions):
                # The body of `linalg.map` may take no output.
                results = t.run_block(self.body, elements[: len(self.body.arguments)])
            for at, combiner in combiners.items():
                results[at] = self._reduce(at, combiner, initial[at], results[at])
        outputs = zip(results, self.operands[first:], self.written, strict=True)
        return [x.over(output.shape, dims) for x, output, dims in outputs]

    def _reduce(self, output: int, combiner: str, initial: Field, term: Field) -> Field:
        dtype, body, dims = initial.dtype, self.body, self.reduced[output]
        if dtype.is_floating_point and not initial.equals_constant(0):
            # A total of halves may be out of range until the initial value is in it.
            initial = initial.to(torch.promote_types(dtype, torch.float32))
        accumulator = body.arguments[self.first_output + output]
        found = _find_factors(body, accumulator, body.terminator.operands[output])
        if combiner == "sum" and found:
            a, b = (self.t[x].over(self.shape) for x in found[0])
            total = contract(a, b, dims, initial.dtype, next(reversed(self.written[output]), None))
            total = -total if found[1] else total
        else:
            total = reduce(combiner, term.over(self.shape).to(initial.dtype), dims)
        return combine(combiner, initial, total).to(dtype)

    def _reduce_in_order(self, initial: Sequence[Field]) -> list[Field]:
        """For any other body, such as an argmax's: one step for each term."""
        t, reduced = self.t, self.reduced[0]
        if any(dims != reduced for dims in self.reduced):
            raise Untranslatable("its results depend on each other, but run along different loops")
        shape = [1 if dim in reduced else size for dim, size in enumerate(self.shape)]
        kept = [dim for dim in range(len(shape)) if dim not in reduced]
        sizes = [shape[dim] for dim in kept]

        def to_state(x: Field) -> Field:
            places: list[Position] = [t.number(0)] * len(shape)
            for at, dim in enumerate(kept):
                places[dim] = at
            return look_up(x.over(shape), places, sizes)

        def step(trip: Field, state: Sequence[Field]) -> list[Field]:
            positions = [Field.iota(t.emit, shape, dim) for dim in range(len(shape))]
            for dim in reversed(reduced):
                positions[dim] = (trip % self.shape[dim]).over(shape)
                trip = trip // self.shape[dim]
            inputs = self._read(positions, reduced)[: self.first_output]
            with t.in_body(positions):
                results = t.run_block(self.body, [*inputs, *(x.over(shape, kept) for x in state)])
            return list(map(to_state, results))

        static = [None if isinstance(size, Symbol) else size for size in sizes]
        types = [Type(type.element, static) for type in self.types]
        trips = t.number(product(self.shape[dim] for dim in reduced))
        state = count_up(t, trips, list(map(to_state, initial)), types, self.body, step)
        return [x.over(self.shape, kept) for x in state]


@translates("linalg")
def _loop_nest(t: Translator, op: Op) -> list[Field]:
    if not op.results:
        raise Untranslatable("it has no results")
    return _Nest(t, op).run()


@translates("linalg.index")
def _index(t: Translator, op: Op) -> Field:
    assert t.positions is not None
    return t.positions[op["dim"]]
