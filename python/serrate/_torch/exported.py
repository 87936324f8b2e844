"""A trace from `torch.export`."""

import dataclasses
import operator
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.node import map_arg
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .._errors import Error
from .ir.builder import Location
from .precision import with_eager_statistics
from .structure import Flat, FlatFunction, Outcome, Parameters
from .trace import Branch, Step, Trace, Weight, is_model_code, same_as

_FRAME = re.compile(r'File "(.*)", line (\d+)')
# These only set a mode round a graph, which is the argument at this position.
_WRAPPERS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}
_BACKWARDS = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_ROOT = "_serrate_model"
_LINE = "serrate_line"


class HasBackward(BaseException):
    """`torch.export` can't follow a backward pass. No handler in a model may swallow this."""


class _Observer(TorchFunctionMode):
    """Notes each op's line, since PyTorch keeps only those in functions named `forward`."""

    def __init__(self) -> None:
        super().__init__()
        self._outermost = sys._getframe(1)

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in _BACKWARDS:
            raise HasBackward
        # Dynamo, which traces the branches of `torch.cond`, can't follow the rest.
        if torch.compiler.is_dynamo_compiling():
            return op(*args, **(kwargs or {}))
        result = op(*args, **(kwargs or {}))
        if (mode := get_proxy_mode()) is not None:
            line = self._find_line()
            for node in reversed(mode.tracer.graph.nodes):
                if node.op == "placeholder" or _LINE in node.meta.get("custom", ()):
                    break
                node.meta["custom"] = {**node.meta.get("custom", {}), _LINE: line}
        return result

    def _find_line(self) -> tuple[str, int] | None:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self._outermost:
            if is_model_code(frame.f_code.co_filename):
                return frame.f_code.co_filename, frame.f_lineno
            frame = frame.f_back
        return None


class _Wrapper(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function: FlatFunction) -> None:
        super().__init__()
        self.add_module(_ROOT, model)
        self.function = function

    def forward(self, tensors: Sequence[torch.Tensor]) -> tuple[Any, ...]:
        with _Observer():
            return self.function(*tensors)


def _without_root(name: str) -> str:
    return name.removeprefix(_ROOT).removeprefix(".")


def _locate(node: torch.fx.Node) -> Location:
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if is_model_code(frame[0])]
    file, line = node.meta.get("custom", {}).get(_LINE) or (own or frames or [("", 0)])[-1]
    modules = list(node.meta.get("nn_module_stack", {}).values())
    return Location(file, int(line), _without_root(modules[-1][0]) if modules else "")


def _read_graph(module: Any, arguments: Sequence[Any], steps: list[Step]) -> Sequence[Any]:
    """Adds the graph's ops to `steps`, and gives its results."""
    values: dict[torch.fx.Node, Any] = {}
    given = iter(arguments)
    location = Location()
    for node in module.graph.nodes:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "output":
            return list(args[0]) if isinstance(args[0], list | tuple) else [args[0]]
        values[node] = result = node.meta.get("val")
        location = found if (found := _locate(node)).file else location
        name = getattr(node.target, "__name__", "")
        if node.op == "placeholder":
            # The ops of an inner graph have fakes, and sometimes symbols, of their own.
            if (argument := next(given)) is not result and result is not None:
                steps.append(Step(same_as, [argument], {}, result, location))
            values[node] = argument if result is None else result
        elif node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(module)
        elif node.target is operator.getitem:
            values[node] = args[0][args[1]]
        elif name in _WRAPPERS:
            values[node] = _read_graph(args[_WRAPPERS[name]], args[_WRAPPERS[name] + 1 :], steps)
        elif node.target is torch.ops.higher_order.cond:
            sides = [Branch([], []), Branch([], [])]
            for side, graph in zip(sides, args[1:3], strict=True):
                side.results = _read_graph(graph, args[3], side.steps)
            steps.append(Step(node.target, [args[0], *sides], {}, result, location))
        elif isinstance(node.target, torch._ops.OperatorBase) or isinstance(result, torch.Tensor):
            values[node] = with_eager_statistics(node.target, args, result)
            steps.append(Step(node.target, args, kwargs, values[node], location))
    raise Error("the exported graph has no output")


def _identity(tensor: torch.Tensor) -> Any:
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride()


def read_exported(
    program: torch.export.ExportedProgram,
    rebuild: Callable[[Sequence[Any]], Outcome] | None = None,
) -> Trace:
    signature = program.graph_signature
    fakes = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    state = {**program.constants, **program.state_dict}
    weights: dict[Any, Weight] = {}
    by_name, inputs = {}, []
    for spec, fake in zip(signature.input_specs, fakes, strict=True):
        by_name[spec.target or spec.arg.name] = fake
        if spec.kind == InputKind.USER_INPUT:
            inputs += [fake] if isinstance(fake, torch.Tensor) else []
        elif isinstance(tensor := state.get(spec.target), torch.Tensor):
            weight = weights.setdefault(_identity(tensor), Weight(tensor, []))
            weight.names.append(_without_root(spec.target))
            weight.fakes.append(fake)
        else:
            raise Error(f"the exported program takes {spec.arg.name}, which is not a tensor")

    steps: list[Step] = []
    results = _read_graph(program.graph_module, fakes, steps)
    outputs, gradients = [], {}
    for spec, result in zip(signature.output_specs, results, strict=True):
        if spec.kind.name.endswith("_MUTATION"):
            old = by_name[spec.target]
            steps.append(Step(torch.ops.aten.copy_.default, [old, result], {}, old, Location()))
        elif spec.kind in (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT):
            outputs.append(result)
        else:
            gradients[spec.target] = result

    def rebuild_as_exported(leaves: Sequence[Any]) -> Outcome:
        result = pytree.tree_unflatten(leaves[: len(outputs)], program.call_spec.out_spec)
        by_target = dict(zip(gradients, leaves[len(outputs) :], strict=True))
        return Outcome((result, by_target) if gradients else result, {}, {})

    return Trace(
        steps,
        inputs,
        list(weights.values()),
        [*outputs, *gradients.values()],
        rebuild or rebuild_as_exported,
        torch._guards.detect_fake_mode(fakes) or torch._subclasses.FakeTensorMode(),
        ranges=program.range_constraints,
    )


def export(
    model: torch.nn.Module,
    function: FlatFunction,
    examples: Sequence[torch.Tensor],
    dynamic: Sequence[Mapping[int, Any]],
) -> Trace:
    program = torch.export.export(
        _Wrapper(model, function),
        (list(examples),),
        dynamic_shapes=([dict(dims) for dims in dynamic],) if any(dynamic) else None,
        strict=False,
    )
    return read_exported(program, function.rebuild)


def parameters_of(program: torch.export.ExportedProgram) -> Parameters:
    names = program.module_call_graph[0].signature.forward_arg_names or []
    return Parameters(list(names))


def read_given(program: torch.export.ExportedProgram, parameters: Parameters, flat: Flat) -> Trace:
    """A program that the user has exported, with its inputs in the order of `flat`."""
    schemas = (getattr(node.target, "_schema", None) for node in program.graph.nodes)
    if any(schema and schema.is_mutable for schema in schemas):
        # A program that was saved and loaded no longer says which tensors share memory.
        program = program.run_decompositions({})
    nodes = program.graph.find_nodes(op="placeholder")
    given = [
        getattr(spec.arg, "value", node.meta.get("val"))
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]
    exported = Flat.of(parameters.bind(*pytree.tree_unflatten(given, program.call_spec.in_spec)))
    if exported.shape != flat.shape:
        raise Error("the arguments differ from the exported program's in more than their tensors")
    return dataclasses.replace(read_exported(program), inputs=exported.leaves)
