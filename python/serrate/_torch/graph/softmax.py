"""Finds in a `serrate.attention` the softmax, or its gradient, for which PyTorch has a kernel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .attention import has_kernel, run_backward, run_forward
from .combiners import reduce
from .emitter import aten
from .fields import Field
from .numbers import Size, greater, product
from .scores import Attention, Block, Lettered, run_body
from .translator import Translator


class _Line(NamedTuple):
    """`slope` times some value, where each of `masks` lets it through, plus any bias."""

    slope: float
    # Each is a condition, and the value that it has where the other is not masked.
    masks: frozenset[tuple[int, bool]] = frozenset()
    has_bias: bool = False


class _Matcher:
    """It reads the constants of a body that has been run."""

    def __init__(self, t: Translator, op: Attention) -> None:
        self.t, self.makers = t, {x: step for step in op.body.ops for x in step.results}
        self.scored = set(op.body.arguments[: len(op.factors) // 2])
        for step in op.body.ops:
            if step.name == "serrate.across_keys" or self.scored.intersection(step.operands):
                self.scored.update(step.results)

    def operands(self, value: int | None, name: str, count: int, **wanted: str) -> Sequence[Any]:
        """All None unless such an op has made the value."""
        step = None if value is None else self.makers.get(value)
        fits = step and step.name == name and wanted.items() <= step.attributes.items()
        return step.operands if step and fits else [None] * count

    def number(self, value: int | None) -> Any:
        is_known = value is not None and value not in self.scored and self.t[value].is_constant
        return self.t[value].data if value is not None and is_known else None

    def across(self, value: int | None, combiner: str) -> int | None:
        return self.operands(value, "serrate.across_keys", 1, combiner=combiner)[0]

    def unguarded(self, value: int | None, special: float, instead: float) -> int | None:
        """The x of `instead if x == special else x`, or else the value itself."""
        condition, replacement, x = self.operands(value, "arith.select", 3)
        same, other = self.operands(condition, "arith.cmpf", 2, predicate="oeq")
        is_guard = same == x and (self.number(other), self.number(replacement)) == (
            special,
            instead,
        )
        return x if is_guard else value

    def softmax(self, weight: int | None) -> tuple[int, bool] | None:
        """Its logit, and whether a query without keys gets zeros, as in the kernels."""
        power, divisor = self.operands(weight, "arith.divf", 2)
        logit, shift = self.operands(self.operands(power, "math.exp", 1)[0], "arith.subf", 2)
        peak, total = self.unguarded(shift, -math.inf, 0), self.unguarded(divisor, 0, 1)
        if logit is None or (self.across(peak, "max"), self.across(total, "sum")) != (logit, power):
            return None
        return logit, peak != shift and total != divisor

    def other_factor(self, value: int | None, known: int) -> int | None:
        a, b = self.operands(value, "arith.mulf", 2)
        return b if a == known else a if b == known else None

    def is_gradient(self, value: int, chance: int, incoming: int) -> bool:
        scaled, shared = self.operands(value, "arith.subf", 2)
        return (
            self.other_factor(scaled, chance) == incoming
            and self.across(self.other_factor(shared, chance), "sum") == scaled
        )

    def line(self, value: int, masked: float) -> tuple[int, _Line]:
        """Follows the value back as far as it is a line in another, which it also gives."""
        line = _Line(1.0)
        while step := self.makers.get(value):
            sides = [at for at, x in enumerate(step.operands) if x in self.scored]
            if len(sides) != 1 or len(step.operands) < 2:
                break
            (side,), name = sides, step.name.removeprefix("arith.")
            other = self.number(step.operands[-1 if side < len(step.operands) - 1 else -2])
            if (name == "mulf" or (name, side) == ("divf", 0)) and other and 0 < other < math.inf:
                line = line._replace(slope=line.slope * (other if name == "mulf" else 1 / other))
            elif name == "addf" or (name, side) == ("subf", 0):
                line = line._replace(has_bias=True)
            elif name == "select" and side and other == masked:
                line = line._replace(masks=line.masks | {(step.operands[0], side == 1)})
            else:
                break
            value = step.operands[side]
        return value, line


def _is_same(value: Lettered, factor: Lettered) -> bool:
    return value._replace(letters=value.letters.replace("e", "d")) == factor


def _find_gradients(
    match: _Matcher, op: Attention, chance: int, forward: _Line
) -> list[tuple[int, float]] | None:
    """For each result, which of the kernel's it is, and its factor."""
    found = []
    query, key, incoming, _ = op.factors
    for value, weight in zip(op.values, op.body.terminator.operands, strict=True):
        base, line = match.line(weight, 0)
        if line.has_bias or not line.masks <= forward.masks:
            return None
        if base == chance and _is_same(value, incoming):
            found.append((2, line.slope))
        elif not match.is_gradient(base, chance, op.body.arguments[1]):
            return None
        elif _is_same(value, key) or _is_same(value, query):
            found.append((int(_is_same(value, query)), line.slope / forward.slope))
        else:
            return None
    return found


class _Kernel:
    """The kernels take rows, heads, and two more dimensions, none of them empty."""

    def __init__(self, op: Attention, block: Block, dtype: torch.dtype) -> None:
        self.shape, self.dtype, self.batch = block.shape, dtype, range(op.dim_of("q"))
        self.is_filled = {op.dim_of(x) for x in op.jagged} | {op.dim_of("d")}

    def take(self, x: Field, *last: int) -> Field:
        emit, x = x.emit, x.to(self.dtype)
        first, heads = self.batch[:1], self.batch[1:]
        sizes = [product(x.shape[dim] for dim in group) for group in (first, heads)]
        sizes += [x.shape[dim] for dim in last]
        if len(heads) > 1 and set(heads).intersection(x.dims):
            tensor = emit(aten.reshape.default, x.along([*self.batch, *last]), sizes)
            x = Field.of(emit, tensor, x.dtype, sizes)
        else:
            x = x.over(sizes, dict.fromkeys(heads, 1) | {0: 0, last[0]: 2, last[1]: 3})
        for at, dim in enumerate(last, 2):
            if dim not in self.is_filled and not isinstance(sizes[at], int):
                x, size = x.stored_along([at]), greater(sizes[at], 1)
                padding: list[Size] = [0, 0] * (len(x.dims) - 1 - x.dims.index(at))
                tensor = emit(aten.constant_pad_nd.default, x.data, [*padding, 0, size - sizes[at]])
                sizes[at] = size
                x = Field(emit, tensor, x.dtype, tuple(sizes), x.dims)
        return x

    def give(self, tensor: torch.fx.Node, like: Field, dim: int) -> Field:
        emit, dims = like.emit, (*self.batch, dim, len(self.shape))
        tensor = emit(aten.narrow.default, tensor, 2, 0, self.shape[dim])
        tensor = emit(aten.reshape.default, tensor, [like.shape[x] for x in dims])
        return Field(emit, tensor, self.dtype, like.shape, dims)


def fuse_softmax(t: Translator, op: Attention, block: Block) -> list[Field] | None:
    """The results in the space, or None if no kernel gives them."""
    pairs, weights = len(op.factors) // 2, op.body.terminator.operands
    dtype = t.types[op.body.arguments[0]].dtype
    if len(op.values) != len(op.results) or pairs > 2 or dtype.itemsize < 4:
        return None
    value = op.values[0] if pairs == 1 else op.factors[3]
    query, key, values = (block.fields[x] for x in (*op.factors[:2], value))
    if query.shape != values.shape or not isinstance(query.shape[-1], int) or 0 in query.shape:
        return None
    if not has_kernel(t.emit.device.type, query.shape[-1], dtype):
        return None
    # With scores of 0, the logit is the bias. The nodes for all else stay unused.
    zeros = [Field(t.emit, 0.0, t.types[x].dtype, block.shape) for x in op.body.arguments[:pairs]]
    run_body(t, op, block, zeros)
    match = _Matcher(t, op)
    chance = next(filter(match.softmax, match.makers), None)
    if chance is None or not (found := match.softmax(chance)):
        return None
    logit, is_safe = found
    score, line = match.line(logit, -math.inf)
    is_plain = not line.has_bias and not line.masks
    if score != op.body.arguments[0] or not (is_safe or is_plain):
        return None

    q, k, d = map(op.dim_of, "qkd")
    kernel = _Kernel(op, block, dtype)
    operands = [kernel.take(query, q, d), kernel.take(key, k, d), kernel.take(values, k, d)]
    if not is_plain or not block.is_key.is_constant:
        bias = block.is_key.choose(t[logit].over(block.shape), -math.inf)
        operands.append(kernel.take(bias, q, k))
    result, totals = run_forward(operands, False, line.slope)
    if pairs == 1:
        if list(weights) != [chance] or k in op.dims_without(value):
            return None
        sums = [kernel.give(result, values, q)]
    elif (wanted := _find_gradients(match, op, chance, line)) is None:
        return None
    else:
        shape = operands[0].shape
        operands.append(kernel.take(block.fields[op.factors[2]], q, d))
        operands += (
            Field.of(t.emit, result, dtype, shape),
            Field.of(t.emit, totals, dtype, shape[:3]),
        )
        gradients = run_backward(operands, False, line.slope)
        sums = [kernel.give(gradients[at], query, k if at else q) * times for at, times in wanted]
    return [
        reduce("sum", x, [dim for dim in op.dims_without(y) if dim < q]).to(t.types[y.value].dtype)
        for x, y in zip(sums, op.results, strict=True)
    ]
