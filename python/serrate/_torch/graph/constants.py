"""Computes once, and not in each pass, the small tensors that depend on no input."""

from typing import Any

import torch
from torch.fx import Node

from .emitter import Emitter, aten, remove_unused

_MAX_ELEMENTS = 4096
# No op writes to the result of one of these, nor to that of a pointwise op.
_FOLDED = (aten.scalar_tensor.default, aten.arange.default, aten.expand.default)


def _evaluate(node: Node, known: dict[Node, torch.Tensor]) -> torch.Tensor | None:
    op: Any = node.target
    is_pointwise = torch.Tag.pointwise in getattr(op, "tags", ()) and op is not aten.clone.default
    if not (is_pointwise or op in _FOLDED) or not all(x in known for x in node.all_input_nodes):
        return None
    args: Any = torch.fx.map_arg(node.args, known.__getitem__)
    if op is aten.arange.default and args[0] > _MAX_ELEMENTS:
        return None
    value = op(*args, **node.kwargs)
    return value if value.numel() <= _MAX_ELEMENTS else None


def fold_constants(emit: Emitter) -> None:
    """A graph for another device may be built where that device does not exist."""
    if emit.device.type != "cpu":
        return
    graph, known = emit.graph, dict[Node, torch.Tensor]()
    with torch.inference_mode(False):
        for node in graph.nodes:
            if (value := _evaluate(node, known)) is not None:
                known[node] = value
    for node, value in known.items():
        with graph.inserting_before(node):
            node.replace_all_uses_with(emit.attribute(value))
        graph.erase_node(node)
    remove_unused(graph)
