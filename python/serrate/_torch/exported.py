"""Takes the graph of an `ExportedProgram`, whose Python has been followed already."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from .._errors import Error
from .graphs import GraphRecording
from .ir.sizes import is_static, shape_of
from .names import Names
from .recording import Example
from .sizes import SizeGuard
from .structure import Call, Flat, Parameters
from .trace import Trace


def _constants_of(named: Mapping[str, Any]) -> Any:
    values, structure = pytree.tree_flatten(named)
    return structure, [torch.Tensor if isinstance(x, torch.Tensor) else x for x in values]


class ExportedCapture:
    """It serves every call of its program."""

    written: frozenset[int] = frozenset()
    locks: Sequence[Any] = ()

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        self._program = program
        signature = program.module_call_graph[0].signature
        self.parameters = Parameters(list(signature.forward_arg_names or []))
        nodes = program.graph.find_nodes(op="placeholder")
        self._specs = program.graph_signature.input_specs
        self._examples = [
            getattr(spec.arg, "value", node.meta.get("val"))
            for node, spec in zip(nodes, self._specs, strict=True)
        ]
        pairs = zip(self._examples, self._specs, strict=True)
        given = [x for x, spec in pairs if spec.kind == InputKind.USER_INPUT]
        named = self.parameters.bind(*pytree.tree_unflatten(given, program.call_spec.in_spec))
        self._constants, self._flat = _constants_of(named), Flat.of(named)
        self._targets = [spec.target for spec in self._specs if spec.kind != InputKind.USER_INPUT]
        shape_env = getattr(torch._guards.detect_fake_mode(self._examples), "shape_env", None)
        self._sizes = SizeGuard(
            self._flat.names,
            list(map(shape_of, self._flat.leaves)),
            [shape_env.replace(guard.expr) for guard in shape_env.guards] if shape_env else [],
            program.range_constraints,
        )

    def _weights(self) -> list[torch.Tensor]:
        state = {**self._program.constants, **self._program.state_dict}
        weights: dict[Any, torch.Tensor] = {}
        found = []
        for target in self._targets:
            if not isinstance(x := state.get(target), torch.Tensor):
                raise Error(f"the exported program takes {target}, which is not a tensor")
            # Tied weights that were saved and loaded are two tensors with the same memory.
            place = x.untyped_storage()._cdata, x.storage_offset(), x.shape, x.stride(), x.dtype
            found.append(weights.setdefault(place, x))
        return found

    def names(self) -> Names:
        names = Names()
        for target, weight in zip(self._targets, self._weights(), strict=True):
            names.add(weight, target)
        return names

    def dynamic(self, flat: Flat) -> list[list[int]]:
        return [
            [
                dim
                for dim, size in enumerate(shape_of(fake))
                if not is_static(size) and x.shape[dim] > 1
            ]
            for fake, x in zip(self._flat.leaves, flat.leaves, strict=True)
        ]

    def check(self, call: Call) -> None:
        problem: Any = None
        if _constants_of(call.named) != self._constants:
            problem = "its arguments differ from the exported program's in more than their tensors"
        for name, x, fake in zip(
            call.flat.names, call.flat.leaves, self._flat.leaves, strict=False
        ):
            if x.dtype != fake.dtype:
                problem = problem or f"{name} must be {fake.dtype}, not {x.dtype}"
        shapes = tuple(x.shape for x in call.flat.leaves)
        if isinstance(problem := problem or self._sizes.solve(shapes), str):
            raise Error(f"the program can't take this call: {problem}")

    def record(self, call: Call, example: Example) -> Trace:
        recording = GraphRecording(example, lambda stack: [("",), *stack.values()][-1][0])
        weights = self._weights()
        given = dict(zip(map(id, self._flat.leaves), call.flat.leaves, strict=True))
        by_target = dict(zip(self._targets, weights, strict=True))
        inputs = {
            spec.target or spec.arg.name: by_target.get(spec.target, given.get(id(x), x))
            for x, spec in zip(self._examples, self._specs, strict=True)
        }
        arguments = pytree.tree_map_only(torch.Tensor, recording.twins.to_fake, [*inputs.values()])
        returned = []
        with torch.no_grad(), recording.running():
            results = recording.run(self._program.graph_module, *arguments)
            for spec, result in zip(
                self._program.graph_signature.output_specs, results, strict=True
            ):
                if spec.kind.name.endswith("_MUTATION"):
                    inputs[spec.target].copy_(result)
                else:
                    returned.append(result)
        return recording.finish(weights, returned)

    def forget_example(self, is_for_this_call: bool) -> None:
        pass

    def call(self, call: Call, execute: Callable[[list[Any]], Sequence[Any]]) -> Any:
        specs = self._program.graph_signature.output_specs
        specs = [spec for spec in specs if not spec.kind.name.endswith("_MUTATION")]
        outputs, gradients = [], {}
        for spec, value in zip(specs, execute(self._weights()), strict=True):
            if spec.kind in (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT):
                outputs.append(value)
            else:
                gradients[spec.target] = value
        result = pytree.tree_unflatten(outputs, self._program.call_spec.out_spec)
        return (result, gradients) if gradients else result
