"""Captures a call with TorchDynamo, which follows the model's Python.

Dynamo gives three things: a graph of the ops, guards on all that the Python has read, and bytecode
that fetches the graph's inputs, calls it, and then makes the model's changes to Python objects.
They belong to one program. None goes into the caches of `torch.compile`.
"""

import builtins
import contextlib
import operator
import os
import re
import threading
import types
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dynamo import convert_frame, utils
from torch._dynamo.guards import CheckFunctionManager
from torch._dynamo.side_effects import SideEffects
from torch._dynamo.source import TensorPropertySource
from torch._dynamo.variables.base import AttributeMutationExisting, ValueMutationExisting
from torch._dynamo.variables.torch_function import torch_function_mode_stack_state_mgr
from torch.nn.modules import module as nn_module

from .dynamo_limits import Declined, adjusted_dynamo, decline_if_inexact
from .graphs import GraphRecording
from .ir.sizes import is_static, plain
from .recorder import enter_model
from .recording import Example
from .state.contents import is_atom
from .structure import Call
from .trace import Mismatch, Trace

_HOOKS_FOR_ALL = (nn_module._global_forward_pre_hooks, nn_module._global_forward_hooks)
# A program computes with 64 bits, whereas Python's whole numbers never overflow.
MAX_COUNT = 2**31
_MARK = "_dynamo_propagated_dynamic_indices"
# The last attribute or key of a guard's first path, such as `scale` in `L['target'].scale`.
_PATH = re.compile(r"[LG]\['\w+'\](?:\.\w+|\[[^]]*\])*")
_ABSENT = re.compile(r"___dict_contains\('(\w+)'")
# Dynamo's guards hold a mutex in C++ while they check, on which a forked child would hang.
# A fork takes this lock after the one for traces, which is registered later.
_CHECKING = threading.RLock()
os.register_at_fork(
    before=_CHECKING.acquire, after_in_parent=_CHECKING.release, after_in_child=_CHECKING.release
)


@contextlib.contextmanager
def _marked(tensors: Sequence[torch.Tensor], dynamic: Sequence[Sequence[int]]) -> Iterator[None]:
    try:
        for x, dims in zip(tensors, dynamic, strict=True):
            # A size of 1 stays fixed, but marking it lets the stride of a column vary.
            vars(x)[_MARK] = {*dims, *(dim for dim, size in enumerate(x.shape) if size == 1)}
        yield
    finally:
        for x in tensors:
            vars(x).pop(_MARK, None)


class _Guards(CheckFunctionManager):
    """Dynamo's guards, and those that it leaves out.

    They are on methods, on hooks for all modules, and on constants in metaclasses and `builtins`.
    """

    def __init__(self, *args: Any) -> None:
        self._kept: list[Any] = []
        super().__init__(*args)
        classes = {base for x in self._kept if isinstance(x, type) for base in x.__mro__}
        self._tables = [*(vars(x) for x in classes if x is not object), *_HOOKS_FOR_ALL]
        methods: list[Any] = [
            (table, name, method)
            for table in self._tables
            for name, method in table.items()
            if isinstance(method, types.FunctionType | property | staticmethod | classmethod)
        ]
        metaclasses = {base for x in classes for base in type(x).__mro__} - {type, object}
        methods += [
            (table, name, value)
            for table in (*map(vars, metaclasses), vars(builtins))
            for name, value in table.items()
            if is_atom(value) and not name.startswith("_")
        ]
        self._owners, self._names, self._methods = ([x[at] for x in methods] for at in range(3))
        self._sizes = list(map(len, self._tables))

    def id_ref(self, obj: object, obj_str: str) -> int:
        """A guard on an object's address holds only while no other object can get that address."""
        self._kept.append(obj)
        return id(obj)

    def check(self, call: Call) -> None:
        manager, variables = self.guard_manager, _locals_of(call)

        def explain() -> str:
            with _CHECKING:
                return _explain(manager.check_verbose(variables).verbose_code_parts)

        with _CHECKING:
            if not manager.check(variables):
                raise Mismatch(explain)
        with contextlib.suppress(KeyError):
            methods = list(map(operator.getitem, self._owners, self._names))
            if methods == self._methods and list(map(len, self._tables)) == self._sizes:
                return
        raise Mismatch("a class of the model, or a hook for all modules, has changed")


class DynamoCapture:
    written: frozenset[int] = frozenset()
    locks: Sequence[Any] = ()

    def __init__(
        self, call: Call, dynamic: Sequence[Sequence[int]], counts: Collection[str]
    ) -> None:
        """`counts` names the whole numbers in the arguments that may vary."""
        varying = ",".join(_source_pattern(call, name) for name in counts)
        # Dynamo adds what its bytecode needs to the globals of the function that it is given.
        self._globals: dict[str, Any] = {"__builtins__": builtins, "__name__": __name__}
        entry = types.FunctionType(enter_model.__code__, self._globals)
        with adjusted_dynamo():
            with (
                _marked(call.flat.leaves, dynamic),
                self._noting_writes(),
                torch.compiler.config.patch(dynamic_sources=varying),
                torch_function_mode_stack_state_mgr,
                utils.maybe_disable_inference_mode(),
                utils.maybe_disable_inference_mode_for_fake_prop(),
            ):
                output = convert_frame.fullgraph_capture(
                    entry, (call.target, call.args, call.kwargs)
                )
            decline_if_inexact(output)
            self._guards = _Guards(entry.__code__, output.graph_capture_output.output_graph)
        self._function = types.FunctionType(output.graph_capture_output.bytecode, self._globals)
        self._graph: Any = output.backend_input
        self._graph_name = output.backend_input.backend_id
        self._globals[self._graph_name] = None
        # Where the graph takes tensors, and whole numbers that are not their sizes.
        self._positions: list[int] = []
        self._guards.check(call)

    def _noting_writes(self) -> contextlib.AbstractContextManager[Any]:
        """Dynamo forgets which objects its bytecode changes once it has written that."""
        generate = SideEffects.codegen_update_mutated

        def note(effects: Any, *args: Any, **kwargs: Any) -> None:
            older = AttributeMutationExisting | ValueMutationExisting
            self.written = frozenset(
                address
                for address, x in effects.id_to_variable.items()
                if isinstance(x.mutation_type, older) and effects.is_modified(x)
            )
            generate(effects, *args, **kwargs)

        return mock.patch.object(SideEffects, "codegen_update_mutated", note)

    def record(self, call: Call, example: Example) -> Trace:
        module, examples = self._graph.graph_module, self._graph.example_inputs
        nodes = module.graph.find_nodes(op="placeholder")
        traced = {
            id(x): node.meta["example_value"] for node, x in zip(nodes, examples, strict=True)
        }
        # A size that the model's Python has fixed is a number in the graph.
        example.dynamic = [
            [
                dim
                for dim in dims
                if id(x) not in traced or not is_static(plain(traced[id(x)].shape[dim]))
            ]
            for x, dims in zip(call.flat.leaves, example.dynamic, strict=True)
        ]
        recording = GraphRecording(example, lambda stack: _name_module(stack, example))
        self._positions, tensors, arguments = [], [], []
        for position, (node, x) in enumerate(zip(nodes, examples, strict=True)):
            source = getattr(node, "_dynamo_source", None)
            if isinstance(source, TensorPropertySource):
                arguments.append(self._size(source, call, recording) if node.users else None)
                continue
            if isinstance(x, torch.Tensor):
                twin = recording.twins.of(x)
            elif isinstance(x, torch.SymInt) and source is not None:
                twin = recording.twins.of_count(self._fetch(source, call))
            else:
                raise Declined
            self._positions.append(position)
            tensors.append(twin.real)
            arguments.append(twin.fake if twin.real is x else twin.fake.shape[0])
        with recording.running():
            results = recording.run(module, *arguments)
        return recording.finish(tensors, results)

    def _fetch(self, source: Any, call: Call) -> Any:
        return source.get_value({"G": self._globals, "L": _locals_of(call)}, {}, {})

    def _size(self, source: Any, call: Call, recording: GraphRecording) -> Any:
        """A size, a stride or the offset of a tensor."""
        fake = recording.twins.to_fake(self._fetch(source.base, call))
        if source.idx is None:
            recording.reads_offsets = True
            return fake.storage_offset()
        return getattr(fake, source.prop.method_name())(source.idx)

    def forget_example(self, is_for_this_call: bool) -> None:
        self._graph = None

    def call(self, call: Call, execute: Callable[[list[Any]], Sequence[Any]]) -> Any:
        self._guards.check(call)

        def run_graph(*inputs: Any) -> Sequence[Any]:
            found = [inputs[position] for position in self._positions]
            if any(type(x) is int and not 0 <= x < MAX_COUNT for x in found):
                raise Mismatch("a whole number is negative or very large")
            return execute(found)

        self._globals[self._graph_name] = run_graph
        try:
            return self._function(call.target, call.args, call.kwargs)
        finally:
            self._globals[self._graph_name] = None


def _source_pattern(call: Call, name: str) -> str:
    """Matches Dynamo's name for a part of an argument: `L['args'][1].seen` for `cache.seen`."""
    parts = name.split(".")
    length = 2 if ".".join(parts[:2]) in call.named else 1
    argument = ".".join(parts[:length])
    key = argument if argument in call.kwargs else list(call.named).index(argument)
    words = ["L", "kwargs" if argument in call.kwargs else "args", str(key), *parts[length:]]
    return r"\W+".join(re.sub(r"\W", ".", word) for word in words) + r"\W*$"


def _locals_of(call: Call) -> dict[str, Any]:
    return {"target": call.target, "args": call.args, "kwargs": call.kwargs}


def _name_module(stack: Mapping[str, Any], example: Example) -> str:
    # A key is the module's address, followed by a count if the module is called again.
    addresses = (key.partition("@")[0] for key in reversed(list(stack)))
    names = (example.names.of_modules.get(int(x)) for x in addresses if x.isdigit())
    return next((name for name in names if name is not None), "")


def _explain(failed: Sequence[str]) -> str:
    guard = failed[0].partition("  #")[0].strip() if failed else "the model's state"
    if found := _ABSENT.search(guard) or _PATH.search(guard):
        name = re.findall(r"[A-Za-z_]\w*", found[0])[-1]
        return f"{name!r} has changed (TorchDynamo's guard: {guard})"
    return f"a guard of TorchDynamo has failed: {guard}"
