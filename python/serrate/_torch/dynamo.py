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
from torch._dynamo import convert_frame, symbolic_convert, utils
from torch._dynamo.guards import CheckFunctionManager
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.source import TensorPropertySource
from torch._dynamo.variables import builder, misc, user_defined
from torch._dynamo.variables.dicts import ConstDictVariable
from torch._dynamo.variables.torch_function import torch_function_mode_stack_state_mgr
from torch.nn.modules import module as nn_module

from .graphs import GraphRecording
from .ir.sizes import is_static, plain
from .recorder import enter_model
from .recording import Example
from .structure import Call
from .trace import Mismatch, Trace
from .twins import carrier_of, is_real

_OPTIONS = {
    # These skip guards by default, for speed.
    "skip_nnmodule_hook_guards": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_guards_on_constant_func_defaults": False,
    "assume_dunder_attributes_remain_unchanged": False,
    "use_recursive_dict_tags_for_guards": False,
    "replay_side_effects": True,
    # Only the dimensions that are marked are dynamic, whatever has been compiled before.
    "assume_static_by_default": True,
    "automatic_dynamic_shapes": False,
    "force_parameter_static_shapes": False,
    "force_nn_module_property_static_shapes": False,
    "specialize_float": True,
    "capture_scalar_outputs": True,
    "capture_dynamic_output_shape_ops": True,
    # Each of these would replace what the model calls by something that is only like it.
    "trace_numpy": False,
    "trace_autograd_ops": False,
    "enable_dynamo_decompositions": False,
    "record_runtime_overhead": False,
}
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


class Declined(Exception):
    """Dynamo can't capture the call, or not exactly."""


def _decline(*_: Any, **__: Any) -> None:
    raise Declined


def _decline_caches(message: str, *_: Any, **__: Any) -> None:
    """In place of a warning. Dynamo would call a cached function again, and miss its old result."""
    if "lru_cache" in message:
        raise Declined


def _remove_unless_indexing(graph: Any, node: Any, remove: Any = OutputGraph.remove_node) -> None:
    """Dynamo would drop an `x[ids]` whose result is not used, and with it the check of the ids."""
    indexed = node.args[0].meta.get("example_value") if node.target is operator.getitem else None
    if not isinstance(indexed, torch.Tensor):
        remove(graph, node)


def _look_up_guarded(
    table: Any,
    translator: Any,
    key: Any,
    look_up: Any = ConstDictVariable.getitem_const_raise_exception_if_absent,
) -> Any:
    """Dynamo would not notice that a key has come, where the model had caught a `KeyError`."""
    if key not in table:
        table.install_dict_contains_guard(translator, [key])
    return look_up(table, translator, key)


@contextlib.contextmanager
def _adjusted_dynamo() -> Iterator[None]:
    """The caller holds Dynamo's lock, so no other thread sees these changes."""
    with (
        torch._dynamo.config.patch(_OPTIONS),
        # Its wrapper would put back the state of the generator, from which other threads may draw.
        mock.patch.object(convert_frame, "trace_frame", convert_frame.trace_frame.__wrapped__),
        torch._C._PreserveDispatchKeyGuard(),
        torch.set_grad_enabled(torch.is_grad_enabled()),
        # Dynamo would turn Python's random numbers into tensors, and draw one while it traces.
        mock.patch.object(user_defined, "call_random_fn", _decline),
        mock.patch.object(misc.RandomVariable, "__init__", _decline),
        mock.patch.object(utils, "warn_once", _decline_caches),
        # It would leave a mark on each weight, for CUDA graphs.
        mock.patch.object(builder.VariableBuilder, "mark_static_input", lambda *_, **__: None),
        mock.patch.object(OutputGraph, "remove_node", _remove_unless_indexing),
        # It would take what the standard library keeps, such as `os.environ`, to be constant.
        mock.patch.object(symbolic_convert, "is_stdlib", lambda _: False),
        mock.patch.object(
            ConstDictVariable, "getitem_const_raise_exception_if_absent", _look_up_guarded
        ),
        utils.get_metrics_context(),
        utils.dynamo_timed("serrate"),
    ):
        yield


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
    """Dynamo's guards, and two that it leaves out: on methods, and on hooks for all modules."""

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
    def __init__(
        self, call: Call, dynamic: Sequence[Sequence[int]], counts: Collection[str]
    ) -> None:
        """`counts` names the whole numbers in the arguments that may vary."""
        varying = ",".join(_source_pattern(call, name) for name in counts)
        # Dynamo adds what its bytecode needs to the globals of the function that it is given.
        self._globals: dict[str, Any] = {"__builtins__": builtins, "__name__": __name__}
        entry = types.FunctionType(enter_model.__code__, self._globals)
        with _adjusted_dynamo():
            with (
                _marked(call.flat.leaves, dynamic),
                torch.compiler.config.patch(dynamic_sources=varying),
                torch_function_mode_stack_state_mgr,
                utils.maybe_disable_inference_mode(),
                utils.maybe_disable_inference_mode_for_fake_prop(),
            ):
                output = convert_frame.fullgraph_capture(
                    entry, (call.target, call.args, call.kwargs)
                )
            if output.backend_input is None:
                raise Declined
            _decline_assignments_to_data(output.backend_input)
            _decline_guards_on_data(output.backend_input.fake_mode.shape_env)
            self._guards = _Guards(entry.__code__, output.graph_capture_output.output_graph)
        self._function = types.FunctionType(output.graph_capture_output.bytecode, self._globals)
        self._graph: Any = output.backend_input
        self._graph_name = output.backend_input.backend_id
        self._globals[self._graph_name] = None
        # Where the graph takes tensors, and whole numbers that are not their sizes.
        self._positions: list[int] = []
        self._guards.check(call)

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
            return execute([carrier_of(x) if type(x) is int else x for x in found])

        self._globals[self._graph_name] = run_graph
        try:
            return self._function(call.target, call.args, call.kwargs)
        finally:
            self._globals[self._graph_name] = None


def _decline_assignments_to_data(graph: Any) -> None:
    """Dynamo makes an op of `x.data = y`, and leaves an attribute on the real `x` as it does so."""
    if any("shallow_copy_data" in str(node.target) for node in graph.graph_module.graph.nodes):
        for x in filter(is_real, graph.example_inputs):
            vars(x).pop("fake_device", None)
        raise Declined


def _decline_guards_on_data(shape_env: Any) -> None:
    """Dynamo may take the value of a scalar tensor as known, and would trace again for each."""
    guarded = {symbol for guard in shape_env.guards for symbol in guard.expr.free_symbols}
    sources = (source for x in guarded for source in shape_env.var_to_sources.get(x, ()))
    if any(".item()" in source.name for source in sources):
        raise Declined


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
