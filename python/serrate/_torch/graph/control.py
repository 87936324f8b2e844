"""Branches, loops and calls.

What the rank alone decides is decided here, and a short loop is written out. The rest becomes
`torch.cond` and `while_loop`. In the body of a linalg op each element has its own condition, so all
paths run, and a mask picks the results.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .description import Block, Op, Type, Untranslatable
from .emitter import aten
from .fields import Field
from .numbers import Symbol
from .translator import Translator, translates

_MAX_UNROLLED_OPS = 512
_State = Sequence[Field]


def _to_pass(t: Translator, x: Field) -> torch.fx.Node:
    """A region's results must have memory of their own, and equal strides on each path."""
    tensor = x.over(t.loop_sizes).dense() if t.positions else x.dense()
    return t.emit.anew(aten.clone.default, tensor, memory_format=torch.contiguous_format)


def _from_passed(t: Translator, tensor: torch.fx.Node, type: Type) -> Field:
    if t.positions:
        return Field.of(t.emit, tensor, type.dtype, t.loop_sizes)
    return t.of_tensor(tensor, type)


def _refuse_tensors_in_body(t: Translator, types: Sequence[Type]) -> None:
    if t.positions and any(type.shape is not None for type in types):
        raise Untranslatable("it carries a tensor within the body of another op")


def _unpack(t: Translator, passed: Sequence[torch.fx.Node], types: Sequence[Type]) -> list[Field]:
    """The first is the number of the check that has failed."""
    t.failure = Field(t.emit, passed[0], torch.int64)
    return [_from_passed(t, x, type) for x, type in zip(passed[1:], types, strict=True)]


def _pack(t: Translator, state: _State) -> tuple[torch.fx.Node, ...]:
    failure = t.emit.anew(aten.clone.default, t.failure.tensor)
    return failure, *(_to_pass(t, x) for x in state)


@translates("scf.if")
def _branch(t: Translator, op: Op) -> list[Field]:
    sides: list[Any] = [functools.partial(t.run_block, block, []) for block in op.blocks]
    return branch(t, t[op.operands[0]], [*sides, lambda: []][:2], [t.types[x] for x in op.results])


def branch(
    t: Translator,
    condition: Field,
    sides: Sequence[Callable[[], list[Field]]],
    types: Sequence[Type],
) -> list[Field]:
    if condition.is_constant:
        return sides[0 if condition.data else 1]()
    if t.positions is not None:
        _refuse_tensors_in_body(t, types)
        with t.where(condition):
            then = sides[0]()
        with t.where(~condition):
            return list(map(condition.choose, then, sides[1]()))
    scopes, failure = [], t.failure
    for side in sides:
        with t.emit.region() as scope:
            t.failure = failure
            t.emit.output(_pack(t, side()))
        scopes.append(scope)
    regions, captured = t.emit.close(scopes)
    results = t.emit.anew(torch.ops.higher_order.cond, condition.data, *regions, captured)
    return _unpack(t, [t.emit(operator.getitem, results, x) for x in range(len(types) + 1)], types)


def _repeat(
    t: Translator,
    state: _State,
    types: Sequence[Type],
    test: Callable[[Field, _State], Field],
    step: Callable[[Field, _State], _State],
) -> list[Field]:
    """Steps while the test holds. Both also take the number of the steps so far."""
    _refuse_tensors_in_body(t, types)
    initial, scopes = (0, *_pack(t, state)), []
    for is_test in (True, False):
        with t.emit.region() as scope:
            count, *passed = (t.emit.placeholder("carried") for _ in initial)
            trip = t.number(Symbol(count, t.emit, is_natural=True))
            state = _unpack(t, passed, types)
            is_running = test(trip, state) & t.mask
            if is_test:
                t.emit.output(
                    t.emit(aten.any.default, is_running.tensor)
                    if not is_running.is_on_host
                    else is_running.data
                )
            elif t.positions:
                with t.where(is_running):
                    state = list(map(is_running.choose, step(trip, state), state))
            else:
                state = step(trip, state)
            if not is_test:
                t.emit.output(((trip + 1).data, *_pack(t, state)))
        scopes.append(scope)
    regions, captured = t.emit.close(scopes)
    results = t.emit.anew(torch.ops.higher_order.while_loop, *regions, initial, captured)
    return _unpack(t, [t.emit(operator.getitem, results, x) for x in range(1, len(initial))], types)


def count_up(
    t: Translator,
    trips: Field,
    state: _State,
    types: Sequence[Type],
    body: Block,
    step: Callable[[Field, _State], _State],
) -> list[Field]:
    size = sum(1 for op in body.ops for _ in op.walk())
    if not isinstance(trips.data, int) or trips.data * size > _MAX_UNROLLED_OPS:
        return _repeat(t, state, types, lambda trip, _: trip < trips, step)
    for trip in range(trips.data):
        state = step(t.number(trip), state)
    return list(state)


@translates("scf.for")
def _loop(t: Translator, op: Op) -> list[Field]:
    begin, end, stride, *state = t.read(op.operands)
    (body,), dtype = op.blocks, begin.dtype
    begin, end, stride = (x.to(torch.int64) for x in (begin, end, stride))
    stride = stride if stride.is_constant else stride.maximum(1)

    def step(trip: Field, state: _State) -> _State:
        return t.run_block(body, [(trip * stride + begin).to(dtype), *state])

    trips = (end - begin + stride - 1) // stride
    return count_up(t, trips, state, [t.types[x] for x in op.results], body, step)


@translates("scf.while")
def _while(t: Translator, op: Op) -> list[Field]:
    """The condition is carried, since the region that computes it may communicate."""
    before, after = op.blocks
    return _repeat(
        t,
        t.run_block(before, t.read(op.operands)),
        [t.types[x] for x in before.terminator.operands],
        lambda _, state: state[0],
        lambda _, state: t.run_block(before, t.run_block(after, state[1:])),
    )[1:]


@translates("scf.index_switch")
def _switch(t: Translator, op: Op) -> list[Field]:
    (default, *blocks), types = op.blocks, [t.types[x] for x in op.results]
    run = functools.partial(t.run_block, default, [])
    for case, block in zip(op["cases"], blocks, strict=True):
        sides = [functools.partial(t.run_block, block, []), run]
        run = functools.partial(branch, t, t[op.operands[0]].equals(case), sides, types)
    return run()


@translates("scf.execute_region")
def inline(t: Translator, op: Op) -> list[Field]:
    if len(op.blocks) != 1:
        raise Untranslatable("it has no body, or one of several blocks")
    return t.run_block(op.blocks[0], t.read(op.operands))
