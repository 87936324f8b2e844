"""Records a graph from TorchDynamo or `torch.export`, with the lines and modules of its nodes."""

import functools
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.fx.node import map_arg

from .._errors import Error
from .attention.blocks import is_marking_blocks, mark_blocks
from .composites import plain_form
from .ir.builder import Location
from .recording import Example, Recording
from .trace import is_model_code

_PACKAGE = os.path.dirname(__file__) + os.sep
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_FUNCTION = re.compile(r'", line \d+, in (\w+)')
# Those of `torch.func`, and forward-mode gradients.
_TRANSFORMS = ("_increment_nesting", "_enter_dual_level")
_ENTERS = (*_TRANSFORMS, "_enter_autocast", "_enter_inference_mode", "_tensors_hooks_disable")
_LEAVES = (
    *("_decrement_nesting", "_exit_dual_level", "_exit_autocast", "_exit_inference_mode"),
    "_tensors_hooks_enable",
)


class GraphRecording(Recording):
    def __init__(self, example: Example, name_module: Callable[[Mapping[str, Any]], str]) -> None:
        """`name_module` gives the innermost module's name, from a node's `nn_module_stack`."""
        super().__init__(example, lambda op: self.location._replace(op=op))
        self.location, self._name_module = Location(), name_module
        self._needs_autograd = False
        self._with_history = [self.twins.of(x) for x in example.flat.leaves if not x.is_leaf]

    def run(self, module: Any, *arguments: Any) -> Any:
        values: dict[torch.fx.Node, Any] = {}
        given, nodes = iter(arguments), iter(module.graph.nodes)
        try:
            for node in nodes:
                args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
                if node.op == "output":
                    return args[0]
                if node.op == "placeholder":
                    values[node] = next(given)
                elif node.op == "get_attr":
                    values[node] = self._read(operator.attrgetter(node.target)(module))
                else:
                    self._move_to(node)
                    values[node] = self._call(module, node, _plain(args), _plain(kwargs))
        finally:
            _leave_modes(nodes, values)

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Autograd would take ops such as `matmul` apart, which translate better as a whole."""
        if self._needs_autograd or torch.is_autocast_enabled("cpu"):
            return super().call(op, args, kwargs)
        versions = [x.fake._version for x in self._with_history]
        with torch.inference_mode(False), torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
            result = plain_form(op, args, needs_gradient=False)(*args, **kwargs)
        for x, version in zip(self._with_history, versions, strict=True):
            if x.fake._version != version and torch.is_grad_enabled():
                raise Error(
                    f"{self.location}: {x.names[0]} is written, which its history would miss"
                )
        return result

    def _read(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            self.twins.of(value).is_constant = True
        is_graph = isinstance(value, torch.fx.GraphModule)
        return functools.partial(self.run, value) if is_graph else value

    def _call(self, module: Any, node: Any, args: Sequence[Any], kwargs: Any) -> Any:
        self._needs_autograd |= _name_of(node).endswith(_TRANSFORMS)
        if node.op == "call_method":
            return getattr(args[0], node.target)(*args[1:], **kwargs)
        if node.op == "call_module":
            return module.get_submodule(node.target)(*args, **kwargs)
        if node.target is torch.ops.higher_order.cond:
            return self.cond(*args)
        if node.target is operator.setitem and is_marking_blocks(_functions_around(node)):
            return mark_blocks(*args)
        # No gradient leaves a graph, so only the forward pass of these two matters.
        if _name_of(node) == "tag_activation_checkpoint":
            return args[0](*args[1:])
        if _name_of(node) == "autograd_function_apply" and not self._needs_autograd:
            with torch.no_grad():
                return args[0](*args[2:])[0]
        return node.target(*args, **kwargs)

    def _move_to(self, node: torch.fx.Node) -> None:
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        own = [frame for frame in frames if is_model_code(frame[0])]
        if frames:
            # A model may consist of PyTorch's own modules only. No line of Serrate's is its own.
            others = [frame for frame in frames if not frame[0].startswith(_PACKAGE)]
            module = self._name_module(node.meta.get("nn_module_stack") or {})
            self.location = Location(module=module)
            for file, line in (own or others)[-1:]:
                self.location = Location(file, int(line), module)


def _name_of(node: torch.fx.Node) -> str:
    return str(getattr(node.target, "__name__", ""))


def _functions_around(node: torch.fx.Node) -> list[str]:
    return _FUNCTION.findall(node.meta.get("stack_trace") or "")


def _leave_modes(rest: Iterable[torch.fx.Node], values: Mapping[torch.fx.Node, Any]) -> None:
    """A graph has no `with`. If one of its nodes fails, the modes that it is in are left here."""
    depth = 0
    for node in rest:
        depth += _name_of(node).endswith(_ENTERS)
        if _name_of(node).endswith(_LEAVES) and (depth := depth - 1) < 0:
            depth = 0
            node.target(*map_arg(node.args, values.get))


def _plain(nest: Any) -> Any:
    """A graph has lists and dicts of its own types."""
    if isinstance(nest, dict):
        return {key: _plain(value) for key, value in nest.items()}
    if isinstance(nest, list) or type(nest) is tuple:
        return (list if isinstance(nest, list) else tuple)(map(_plain, nest))
    return nest
