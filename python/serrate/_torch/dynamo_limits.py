"""Where TorchDynamo would only come close to eager, it is mended here or made to decline."""

import contextlib
import operator
import types
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dynamo import convert_frame, symbolic_convert, utils
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.variables import builder, misc, user_defined
from torch._dynamo.variables.dicts import ConstDictVariable
from torch._dynamo.variables.tensor import TensorVariable

from .questions import ATTRIBUTES, METHODS
from .state.code import Origin, facts_of, origin_of
from .twins import is_real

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


def _read_of_tensor(
    tensor: Any, translator: Any, name: str, read: Any = TensorVariable.tp_getattro_impl
) -> Any:
    """Dynamo would not guard these answers, nor follow a method that a user has added."""
    code = getattr(getattr(torch.Tensor, name, None), "__code__", None)
    is_added = code is not None and origin_of(code.co_filename) is Origin.MODEL
    is_asked = origin_of(translator.f_code.co_filename) is Origin.MODEL
    if is_added or (is_asked and name in (*ATTRIBUTES, *METHODS)):
        raise Declined
    return read(tensor, translator, name)


@contextlib.contextmanager
def adjusted_dynamo() -> Iterator[None]:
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
        mock.patch.object(TensorVariable, "tp_getattro_impl", _read_of_tensor),
        utils.get_metrics_context(),
        utils.dynamo_timed("serrate"),
    ):
        yield


def decline_if_inexact(output: Any) -> None:
    if output.backend_input is None:
        raise Declined
    _decline_unguarded_code(output.graph_capture_output.traced_code)
    _decline_unseen_python(output.backend_input)
    _decline_assignments_to_data(output.backend_input)
    _decline_guards_on_data(output.backend_input.fake_mode.shape_env)


def _decline_unguarded_code(traced: Sequence[types.CodeType]) -> None:
    for facts in (facts_of(x) for x in traced if origin_of(x.co_filename) is Origin.MODEL):
        if facts.alters_functions or "getrecursionlimit" in facts.reads:
            raise Declined


def _decline_unseen_python(graph: Any) -> None:
    """Dynamo has not looked into a function of `allow_in_graph`, or a composite op in Python."""
    for target in (node.target for node in graph.graph_module.graph.nodes):
        file = target.__code__.co_filename if isinstance(target, types.FunctionType) else None
        name = getattr(getattr(target, "overloadpacket", target), "_qualified_op_name", "")
        is_composite = (
            f"{name.replace('::', '/')}/CompositeImplicitAutograd" in torch.library._impls
        )
        if is_composite or (file is not None and origin_of(file) is Origin.MODEL):
            raise Declined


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
