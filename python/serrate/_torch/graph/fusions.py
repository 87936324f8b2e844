"""Finds the formulas for which PyTorch has a single kernel, since eager fuses nothing itself.

A pattern is an op followed by the patterns of its arguments. A name matches anything, but the same
thing each time, and a number matches itself, also as a tensor.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch.fx import Graph, Node

from .emitter import aten

_Bound = dict[str, Any]


class _Either(NamedTuple):
    first: Any
    second: Any


def _mul(a: Any, b: Any) -> Any:
    return _Either((aten.mul.Tensor, a, b), (aten.mul.Tensor, b, a))


def _broadcast(reduced: Any) -> Any:
    return aten.unsqueeze.default, reduced, "axis"


def _sum(x: Any) -> Any:
    return aten.sum.dim_IntList, x, ["axis"]


def _replacing(x: Any, old: float, new: float) -> Any:
    return aten.where.self, (aten.eq.Scalar, x, old), new, x


def _shifted(peak: Any) -> Any:
    return aten.sub.Tensor, "x", _broadcast(peak)


def _exp(x: Any) -> Any:
    return aten.exp.default, x


# A dimension that may be empty is padded first.
_PADDED = aten.cat.default, ["x", (aten.expand.default, -math.inf, "sizes")], "axis"
_PEAK = aten.amax.default, _Either("x", _PADDED), ["axis"]
_WEIGHTS, _SAFE_WEIGHTS = _exp(_shifted(_PEAK)), _exp(_shifted(_replacing(_PEAK, -math.inf, 0)))
_ONE_PLUS_EXP = aten.add.Scalar, _exp((aten.neg.default, "x")), 1
_SIGMOID = aten.sigmoid.default, "x"
_SCALED = _mul("gradient", "y")
_SILU_SLOPE = _mul(_SIGMOID, (aten.add.Scalar, _mul("x", (aten.sub.Tensor, 1, _SIGMOID)), 1))
# As a double and as a float.
_ROOT_HALF = _Either(math.sqrt(0.5), 0.7071067690849304)
_ERF = aten.erf.default, (aten.mul.Scalar, "x", _ROOT_HALF)
# Each has a pattern, the op that it is, and that op's arguments.
_FUSIONS: list[tuple[Any, Any, Callable[..., tuple[Any, ...]]]] = [
    ((aten.div.Tensor, 1, _ONE_PLUS_EXP), aten.sigmoid.default, lambda x: (x,)),
    ((aten.div.Tensor, "x", _ONE_PLUS_EXP), aten.silu.default, lambda x: (x,)),
    (
        _mul((aten.mul.Scalar, "x", 0.5), (aten.add.Scalar, _ERF, 1)),
        aten.gelu.default,
        lambda x: (x,),
    ),
    (
        (aten.where.self, (aten.le.Scalar, "x", 0), 0, "gradient"),
        aten.threshold_backward.default,
        lambda gradient, x: (gradient, x, 0),
    ),
    (_mul("gradient", _SILU_SLOPE), aten.silu_backward.default, lambda gradient, x: (gradient, x)),
    (
        (aten.div.Tensor, _WEIGHTS, _broadcast(_sum(_WEIGHTS))),
        aten._softmax.default,
        lambda x, axis, **_: (x, axis, False),
    ),
    (
        (aten.div.Tensor, _SAFE_WEIGHTS, _broadcast(_replacing(_sum(_SAFE_WEIGHTS), 0, 1))),
        aten._safe_softmax.default,
        lambda x, axis, **_: (x, axis),
    ),
    (
        (aten.sub.Tensor, _shifted(_PEAK), _broadcast((aten.log.default, _sum(_WEIGHTS)))),
        aten._log_softmax.default,
        lambda x, axis, **_: (x, axis, False),
    ),
    (
        (aten.sub.Tensor, _SCALED, _mul("y", _broadcast(_sum(_SCALED)))),
        aten._softmax_backward_data.default,
        lambda gradient, y, axis: (gradient, y, axis, y.meta["dtype"]),
    ),
    (
        (aten.sub.Tensor, "gradient", _mul(_exp("y"), _broadcast(_sum("gradient")))),
        aten._log_softmax_backward_data.default,
        lambda gradient, y, axis: (gradient, y, axis, y.meta["dtype"]),
    ),
]


def _match(pattern: Any, x: Any, bound: _Bound) -> Iterator[_Bound]:
    if isinstance(pattern, _Either):
        yield from _match(pattern.first, x, bound)
        yield from _match(pattern.second, x, bound)
    elif isinstance(pattern, str):
        if bound.get(pattern, x) == x:
            yield {**bound, pattern: x}
    elif isinstance(pattern, list):
        yield from _match_all(pattern, x, bound) if isinstance(x, list) else ()
    elif isinstance(pattern, tuple):
        if isinstance(x, Node) and x.target is pattern[0] and not x.kwargs:
            yield from _match_all(pattern[1:], x.args, bound)
    elif pattern == (
        x.args[0] if isinstance(x, Node) and x.target is aten.scalar_tensor.default else x
    ):
        yield bound


def _match_all(patterns: Any, values: Any, bound: _Bound) -> Iterator[_Bound]:
    if patterns and values:
        for found in _match(patterns[0], values[0], bound):
            yield from _match_all(patterns[1:], values[1:], found)
    elif not patterns and not values:
        yield bound


def _fits(node: Node, bound: _Bound) -> bool:
    """The kernels take floats, and don't broadcast. A tensor that is broadcast has no rank here."""
    dtype, rank = node.meta["dtype"], node.meta["rank"]
    tensors = (x for x in bound.values() if isinstance(x, Node))
    return dtype.is_floating_point and all(x.meta.get("rank") == rank for x in tensors)


def fuse(graph: Graph) -> None:
    for node in (node for node in graph.nodes if "rank" in node.meta):
        for pattern, op, arguments in _FUSIONS:
            if bound := next((x for x in _match(pattern, node, {}) if _fits(node, x)), None):
                node.target, node.args = op, arguments(**bound)
                break
