"""Calls a graph's ops without looking each up by its name, which takes longer than a view does."""

import re
import types
from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule

from .emitter import aten

_CALL = re.compile(r"^(    \w+ = )torch\.ops\.aten\.(\w+)\.(\w+)\(", re.MULTILINE)


def bind_ops(graph: GraphModule) -> Callable[[list[Any]], Any]:
    """Its `forward`, with the same lines and their numbers."""
    forward: Any = type(graph).forward
    names = dict(forward.__globals__)

    def bind(call: re.Match[str]) -> str:
        names[name := f"_aten__{call[2]}__{call[3]}"] = getattr(getattr(aten, call[2]), call[3])._op
        return f"{call[1]}{name}("

    exec(compile(_CALL.sub(bind, graph.code), forward.__code__.co_filename, "exec"), names)
    attributes = {x.target: getattr(graph, x.target) for x in graph.graph.find_nodes(op="get_attr")}
    return types.MethodType(names["forward"], types.SimpleNamespace(**attributes))
