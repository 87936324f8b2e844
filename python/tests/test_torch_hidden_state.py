"""State that lies in no attribute or container which the model names, under both captures.

A case gives the model, a change that the caller makes between two calls, and perhaps a function
that looks at what the model changes.
"""

import builtins
import collections
import contextvars
import decimal
import functools
import io
import itertools
import logging
import mmap
import operator
import os
import random
import subprocess
import sys
import threading
import time
import types

import numpy as np
import pytest
import torch
import torch.distributed as dist
from against_eager import MESH, both_ways, recorded
from torch import nn
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.flop_counter import FlopCounterMode

import serrate

CASES = {}
X = torch.ones(2, dtype=torch.float64)
NAMES = (f"hidden{n}" for n in itertools.count())


def case(make):
    CASES[make.__name__] = make


def counter():
    state = types.SimpleNamespace(k=2)
    return state, lambda: vars(state).update(k=state.k + 1)


@case
def module_imported_inside(patch, folder):
    sys.modules.setdefault("hidden_settings", types.ModuleType("hidden_settings")).calls = 0

    def model(x):
        import hidden_settings
        from hidden_settings import calls

        hidden_settings.calls += 1
        return x * calls

    return model, None, lambda: sys.modules["hidden_settings"].calls


@case
def what_sys_and_builtins_hold(patch, folder):
    patch.setattr(sys, "argv", ["train.py"])
    patch.setattr(builtins, "hidden_scale", 2, raising=False)
    changes = [
        lambda: sys.argv.append("--fast"),
        lambda: patch.setattr(builtins, "hidden_scale", 3),
        lambda: patch.setitem(sys.modules, "hidden_extra", io),
    ]

    def model(x):
        return x * len(sys.argv) * hidden_scale + ("hidden_extra" in sys.modules)  # noqa: F821

    return model, lambda: changes.pop(0)()


@case
def patched_function_of_pytorch(patch, folder):
    return nn.ReLU(), lambda: patch.setattr(nn.functional, "relu", lambda x, inplace: -x)


@case
def method_added_to_tensors(patch, folder):
    state, change = counter()
    patch.setattr(torch.Tensor, "scaled", lambda x: x * state.k, raising=False)
    return lambda x: (x + 1).scaled(), change


@case
def function_that_dynamo_does_not_enter(patch, folder):
    state, change = counter()
    scaled = torch.compiler.allow_in_graph(lambda x: x * state.k)
    return lambda x: scaled(x), change


@case
def composite_op(patch, folder):
    (state, change), library = counter(), torch.library.Library(name := next(NAMES), "DEF")
    library.define("scale(Tensor x) -> Tensor")
    library.impl("scale", lambda x: x * state.k, "CompositeImplicitAutograd")
    op = getattr(torch.ops, name).scale
    return lambda x: op(x), change, lambda: library.kind


@case
def gradient_of_a_custom_op(patch, folder):
    (state, change), weight = counter(), torch.ones(2, requires_grad=True)

    @torch.library.custom_op(f"{next(NAMES)}::copy", mutates_args=())
    def copy(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    copy.register_fake(torch.empty_like)
    copy.register_autograd(lambda _, gradient: gradient * state.k)
    return lambda x: torch.autograd.grad((copy(weight) * x).sum(), weight)[0], change


@case
def cache_keyed_by_a_weights_version(patch, folder):
    weight, cache = torch.ones(2), {}

    def model(x):
        if (key := (weight.data_ptr(), weight._version)) not in cache:
            cache[key] = weight * 2
        return x * cache[key]

    return model, lambda: weight.add_(1)


@case
def what_a_tensor_is_made_from(patch, folder):
    state = types.SimpleNamespace(x=torch.ones(2), y=torch.ones(2, requires_grad=True) * 2)

    def model(x):
        return x * (state.x._base is None) + state.y.is_leaf + (state.y.grad_fn is None)

    return model, lambda: vars(state).update(x=state.x.view(2))


@case
def type_of_a_gradient(patch, folder):
    weight = torch.ones(2, requires_grad=True)
    weight.grad_dtype = torch.float64
    return lambda x: ((weight * x / 3).sum().backward(), x + 1)[1], None, lambda: repr(weight.grad)


@case
def attribute_of_a_result(patch, folder):
    state = types.SimpleNamespace(last=X.clone())

    def model(x):
        state.last = x * 2
        state.last.origin = "model"
        return x + 1

    return model, None, lambda: vars(state.last).copy()


@case
def table_keyed_by_identity(patch, folder):
    parts = [types.SimpleNamespace(), types.SimpleNamespace()]
    scales = {id(parts[0]): 2, id(parts[1]): 3}
    return lambda x: x * scales[id(parts[0])], parts.reverse


@case
def flag_that_the_model_sets(patch, folder):
    def model(x):
        torch.backends.cudnn.benchmark = True
        return x * torch.initial_seed()

    def change():
        patch.setattr(torch.backends.cudnn, "benchmark", False)
        torch.manual_seed(torch.initial_seed() + 1)

    torch.manual_seed(0)
    change()
    return model, change, lambda: torch.backends.cudnn.benchmark


@case
def environment_of_children(patch, folder):
    def model(x):
        os.environ["HIDDEN"] = "set"
        return x + 1

    patch.setenv("HIDDEN", "unset")
    return model, None, lambda: subprocess.check_output("echo $HIDDEN", shell=True)


@case
def files_of_numpy_and_pytorch(patch, folder):
    numbers = itertools.count()

    def change():
        np.save(folder / "a.npy", next(numbers))
        torch.save(next(numbers), folder / "b.pt")

    change()
    first, second = str(folder / "a.npy"), str(folder / "b.pt")
    return lambda x: x * int(np.load(first)) + torch.load(second), change


@case
def level_of_a_logger(patch, folder):
    logger = logging.getLogger("hidden")
    logger.setLevel(logging.ERROR)
    return lambda x: x + logger.isEnabledFor(logging.INFO), lambda: logger.setLevel(logging.INFO)


@case
def context_of_decimal(patch, folder):
    patch.setattr(decimal.getcontext(), "prec", 2)
    change = functools.partial(patch.setattr, decimal.getcontext(), "prec", 4)
    return lambda x: x * float(decimal.Decimal(1) / 3), change


@case
def factory_of_a_dict(patch, folder):
    state, change = counter()
    table = collections.defaultdict(lambda: state.k)
    return lambda x: x * table[len(table)], change


@case
def getter_of_a_name(patch, folder):
    (state, change), get = counter(), operator.attrgetter("k")
    return lambda x: x * get(state), change


@case
def cache_that_is_cleared(patch, folder):
    state, change = counter()
    scale = functools.cache(lambda: state.k)
    scale()
    return lambda x: x * scale(), lambda: (change(), scale.cache_clear(), scale())


@case
def memory_behind_views(patch, folder):
    view, text, array = memoryview(bytearray(1)), io.StringIO(), np.zeros(4)
    state, fill = types.SimpleNamespace(part=array), [0].__setitem__

    def model(x):
        view[0] += 1
        text.write("called")
        fill(0, view[0])
        state.part = array[1:3]
        return x * view[0]

    return model, None, lambda: (view[0], text.getvalue(), *fill.__self__, state.part.base is array)


@case
def class_of_an_object(patch, folder):
    meta = type("Meta", (type,), {"k": 2})
    first, second = meta("First", (), {}), meta("Second", (), {})
    thing = first()

    def model(x):
        thing.__class__ = second
        return x * first.k

    return model, lambda: setattr(meta, "k", meta.k + 1), lambda: type(thing).__name__


@case
def variable_of_a_context_that_is_unset(patch, folder):
    variable = contextvars.ContextVar("seen")
    return lambda x: (variable.set(1), x + 1)[1], None, lambda: variable.get("unset")


@case
def mode_of_a_scripted_module(patch, folder):
    dropout = torch.jit.script(nn.Dropout(1.0))
    return lambda x: dropout(x), dropout.eval


@both_ways
@pytest.mark.filterwarnings("ignore:.*jit.script")
@pytest.mark.parametrize("name", CASES)
def test_hidden_state_is_followed(name, way, tmp_path):
    def history(wrap):
        with pytest.MonkeyPatch.context() as patch:
            model, change, look = (*CASES[name](patch, tmp_path), tuple)[:3]
            call = wrap(model)
            yield look()
            for _ in range(3):
                yield call(X).tolist(), look()
                if change:
                    change()
            yield call(X).tolist(), look()

    expected = list(history(lambda model: model))
    assert list(history(lambda model: serrate.from_torch(way(model), (X,), MESH))) == expected


@pytest.mark.parametrize(
    "read", [functools.partial(time.perf_counter), lambda: random.Random().random()]
)
def test_a_clock_or_entropy_is_read_on_each_call(read):
    program = serrate.from_torch(lambda x: x * read(), (X,), MESH)
    assert program(X)[0] != program(X)[0]


def test_the_calling_thread_is_asked_on_each_call():
    program = serrate.from_torch(lambda x: x * len(threading.current_thread().name), (X,), MESH)
    results = [program(X)]
    thread = threading.Thread(target=lambda: results.append(program(X)), name="x")
    thread.start()
    thread.join()
    assert [x[0] for x in results] == [len(threading.current_thread().name), 1]


def test_the_callers_modes_are_followed():
    class Scaling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, op, types, args=(), kwargs=None):
            return args[0] * self.k if op is torch.neg else op(*args, **(kwargs or {}))

    weight, scaling = torch.ones(2, requires_grad=True), Scaling()

    def step(x):
        return torch.autograd.grad((weight * torch.neg(x)).sum(), weight)[0]

    program = serrate.from_torch(step, (X,), MESH)
    for scaling.k, factor in [(2, 1), (3, 1), (3, 5)]:
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda x, k=factor: x * k, lambda x: x)
        with scaling, hooks:
            assert program(X).tolist() == step(X).tolist()


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (functools.partial(FlopCounterMode, display=False), "dispatch mode"),
        (torch.autograd.forward_ad.dual_level, "no tangents"),
    ],
)
def test_a_mode_that_would_miss_the_ops_is_refused(mode, message):
    program = serrate.from_torch(lambda x: x + 1, (X,), MESH)
    with mode(), pytest.raises(serrate.Error, match=message):
        program(X)


def test_a_hook_on_a_weights_node_is_refused():
    weight = torch.ones(2, requires_grad=True)
    program = serrate.from_torch(lambda x: (weight * x).sum().backward(), (X,), MESH)
    node = torch.autograd.graph.get_gradient_edge(weight).node
    program(X)
    node.register_prehook(lambda gradients: gradients)
    with pytest.raises(serrate.Error, match="the autograd node of weight has a hook"):
        program(X)
    assert weight.grad.tolist() == [1, 1]


def test_a_step_of_distributed_data_parallel_is_refused():
    dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2).double(), init_sync=False)
        with pytest.raises(serrate.Error, match="DistributedDataParallel"):
            serrate.from_torch(lambda x: model(x).sum().backward(), (X,), MESH)
    finally:
        dist.destroy_process_group()


def make_refused(lines):
    weight, memory = torch.ones(2), mmap.mmap(-1, 4)
    array, advance = weight.numpy(), itertools.count().__next__

    def redefine(x):
        counter.__defaults__ = ()

    return {
        "share memory": lambda x: weight.add_(1) * float(array[0]),
        "uses 'memory'": lambda x: x * memory[0],
        "the iterator 'lines'": lambda x: x * len(next(lines)),
        "the iterator 'advance'": lambda x: x * advance(),
        "defaults of a function": redefine,
        "Tensor.data_ptr": lambda x: x * (x + 1).data_ptr(),
        "Tensor.untyped_storage": lambda x: x * weight.untyped_storage().data_ptr(),
        "a tensor as text": lambda x: (x + 1, str(x)),
    }


@pytest.mark.parametrize("message", make_refused(None))
def test_hidden_state_that_cannot_be_followed_is_named(message):
    with open(__file__) as lines, pytest.raises(serrate.Error, match=message):
        serrate.from_torch(recorded(make_refused(lines)[message]), (X,), MESH)
