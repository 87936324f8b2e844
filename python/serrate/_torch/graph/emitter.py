"""Adds nodes to an FX graph: each only once, and named after the module that it is for."""

import contextlib
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .description import Source
from .numbers import Symbol

aten = torch.ops.aten


@dataclass
class Scope:
    """A graph that is being built: the program's, or that of a loop or a branch."""

    graph: Graph = field(default_factory=Graph)
    known: dict[Any, Node] = field(default_factory=dict)
    # For each node of the enclosing graph that it reads, its own placeholder.
    captured: dict[Node, Node] = field(default_factory=dict)


def _key(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(map(_key, argument))
    # The text tells 0.0 from -0.0, and 1 from True.
    return repr(argument) if isinstance(argument, int | float) else argument


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    is_taken = keyword.iskeyword(name) or name in ("self", "args_list", "args_iter")
    return f"_{name}" if is_taken or not name[:1].isalpha() else name


class Emitter:
    def __init__(self, device: torch.device) -> None:
        self.device, self.source = device, Source()
        self.attributes: dict[str, Any] = {}
        self._scopes = [Scope()]

    @property
    def graph(self) -> Graph:
        return self._scopes[-1].graph

    def __call__(self, target: Any, /, *args: Any, **kwargs: Any) -> Node:
        args, known = self._own(args), self._scopes[-1].known
        key = target, _key(args), _key(list(kwargs.items()))
        if key not in known:
            known[key] = self.anew(target, *args, **kwargs)
        return known[key]

    def anew(self, target: Any, /, *args: Any, **kwargs: Any) -> Node:
        """For an op that has an effect, or whose result is about to be written."""
        source = self.source
        name = _identifier(f"{source.module}_{target.__name__.partition('.')[0]}")
        kwargs = {key: self._own(x) for key, x in kwargs.items()}
        node = self.graph.create_node("call_function", target, self._own(args), kwargs, name)
        if source.module:
            node.meta["nn_module_stack"] = {source.module: (source.module, torch.nn.Module)}
        found = re.fullmatch(r"(.*?):(\d+)(:\d+)?", source.place)
        if found or source.module:
            file, line = found.group(1, 2) if found else ("?", 0)
            # These end up in comments, so they are kept to one line each.
            file, module, op = (repr(x)[1:-1] for x in (file, source.module, source.op))
            node.stack_trace = f'File "{file}", line {line}, in {module or "?"}\n {op or "?"}'
        return node

    def fill_in(self, target: Any, new: Node, /, *args: Any) -> Node:
        """For an op that writes to a new tensor, which from now on is read only as its result."""
        node = self.anew(target, new, *args)
        node.meta["only_fills_in"] = True
        return node

    def make(self, target: Any, /, *args: Any, dtype: torch.dtype) -> Node:
        """For an op that makes a tensor out of nothing."""
        return self(target, *args, dtype=dtype, device=self.device)

    def generator(self, seed: Any) -> Node:
        made = self.anew(torch.Generator, self.device)
        return self.graph.call_method("manual_seed", (made, self._own(seed)))

    def forget(self) -> None:
        """What is asked for from now on is computed again."""
        self._scopes[-1].known.clear()

    def placeholder(self, name: str) -> Node:
        node = self.graph.placeholder(_identifier(name))
        node.target = node.name
        return node

    def attribute(self, value: torch.Tensor | GraphModule) -> Node:
        is_tensor = isinstance(value, torch.Tensor)
        name = f"{'constant' if is_tensor else 'region'}{len(self.attributes)}"
        self.attributes[name] = value
        return self._scopes[0 if is_tensor else -1].graph.get_attr(name)

    def size(self, tensor: Node, axis: int) -> Symbol:
        return Symbol(self(aten.sym_size.int, tensor, axis), self, is_natural=True)

    def output(self, values: Any) -> None:
        self.graph.output(self._own(values))

    @contextlib.contextmanager
    def region(self) -> Iterator[Scope]:
        self._scopes.append(Scope())
        try:
            yield self._scopes[-1]
        finally:
            self._scopes.pop()

    def close(self, scopes: Sequence[Scope]) -> tuple[list[Node], tuple[Node, ...]]:
        """The regions as modules, and all that any of them reads, which each then takes last."""
        shared = tuple(dict.fromkeys(x for scope in scopes for x in scope.captured))
        modules = []
        for scope in scopes:
            graph = scope.graph
            inner = set(scope.captured.values())
            own = [x for x in graph.find_nodes(op="placeholder") if x not in inner]
            for node in reversed([*own, *(self._capture(scope, x) for x in shared)]):
                if (first := next(iter(graph.nodes))) is not node:
                    first.prepend(node)
            modules.append(self.attribute(self.to_module(graph)))
        return modules, shared

    def to_module(self, graph: Graph) -> GraphModule:
        remove_unused(graph)
        used = {x.target: self.attributes[x.target] for x in graph.find_nodes(op="get_attr")}
        return GraphModule(used, graph, "RankProgram")

    def _own(self, argument: Any) -> Any:
        """The same argument, in nodes of the current graph."""
        if isinstance(argument, list | tuple):
            return (list if isinstance(argument, list) else tuple)(map(self._own, argument))
        node = argument.node if isinstance(argument, Symbol) else argument
        if isinstance(node, Node) and node.graph is not self.graph:
            depth = next(at for at, x in enumerate(self._scopes) if x.graph is node.graph)
            for scope in self._scopes[depth + 1 :]:
                node = self._capture(scope, node)
        return node

    @staticmethod
    def _capture(scope: Scope, outer: Node) -> Node:
        if outer not in scope.captured:
            inner = scope.captured[outer] = scope.graph.placeholder(outer.name)
            inner.target = inner.name
        return scope.captured[outer]


def has_effects(node: Node) -> bool:
    """A collective that one rank has no use for must stay, since the others take part in it."""
    if node.op != "call_function":
        return node.op != "get_attr"
    target = node.target
    if isinstance(target, torch._ops.OpOverload) and "only_fills_in" not in node.meta:
        is_check = target._schema.name.startswith("aten::_assert")
        return bool(target.namespace != "aten" or target._schema.is_mutable or is_check)
    return isinstance(target, torch._ops.HigherOrderOperator)


def remove_unused(graph: Graph) -> None:
    for node in reversed(graph.nodes):
        if not node.users and not has_effects(node):
            graph.erase_node(node)
