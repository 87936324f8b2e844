"""Python state, kind by kind, under both captures: TorchDynamo's, and Serrate's own recording.

A case is a function that makes a model. It gives the model, the state to compare with eager's, and
a change that the caller makes between two calls.
"""

import contextvars
import ctypes
import dataclasses
import enum
import functools
import os
import queue
import random
import threading
import time
import types
import weakref

import numpy as np
import pytest
import torch
from against_eager import MESH, assert_same_objects, both_ways, compiles, recorded, traces
from torch import nn
from transformers import PretrainedConfig

import serrate
from serrate._torch.dynamo import DynamoCapture

CASES = {}


def case(make):
    CASES[make.__name__] = make


def nothing():
    pass


@case
def configuration():
    class Scaled(nn.Module):
        def forward(self, x):
            return x * self.config.inner["scales"][0]

    model = Scaled()
    model.config = types.SimpleNamespace(inner={"scales": [2.0]})
    return model, (), lambda: model.config.inner["scales"].insert(0, 5.0)


@case
def configuration_of_hugging_face():
    config = PretrainedConfig(scale=2.0)
    return lambda x: x * config.scale, (), lambda: setattr(config, "scale", config.scale + 1)


@case
def member_of_an_enum_and_a_frozen_class():
    mode = enum.Enum("Mode", ["FAST"]).FAST
    mode.scale = 2
    frozen = dataclasses.make_dataclass("Frozen", ["shifts"], frozen=True)({1})

    def change():
        mode.scale += 1
        frozen.shifts.add(mode.scale)

    return lambda x: x * mode.scale + sum(frozen.shifts), (), change


@case
def counter_of_a_trainer():
    class Trainer:
        steps = 0

        def step(self, x):
            self.steps += 1
            return x * self.steps

    trainer = Trainer()
    return trainer.step, trainer, nothing


@case
def variable_of_a_closure():
    total = torch.zeros(4)

    def model(x):
        nonlocal total
        total = total + x[0]
        return total * 2

    return model, (), nothing


@case
def dict_of_parameters():
    weights = {"w": torch.ones(4)}

    def step(x):
        weights["w"] = weights["w"] - 0.1 * x[0]
        return weights["w"].sum()

    return step, weights, nothing


@case
def attribute_that_is_saved():
    class Keeps(nn.Module):
        def forward(self, x):
            self.attention = x * 2
            return x + 1

    model, kept = Keeps(), []
    return model, (model, kept), lambda: kept.append(model.attention)


@case
def attribute_that_is_set_as_it_was():
    state = types.SimpleNamespace(is_used=True)

    def model(x):
        state.is_used = True
        return x + 1

    return model, state, lambda: vars(state).update(is_used=False)


@case
def attribute_with_a_computed_name():
    state = types.SimpleNamespace(inner=types.SimpleNamespace(scale_3=2.0))

    def model(x):
        return x * getattr(getattr(state, "in" + "ner"[: x.dim() + 1]), f"scale_{x.dim() + 1}")

    return model, state, lambda: vars(state.inner).update(scale_3=7.0)


@case
def attribute_that_appears():
    state = types.SimpleNamespace()
    return lambda x: x * getattr(state, "scale", 2), state, lambda: vars(state).update(scale=3)


@case
def attribute_of_a_python_module():
    settings = types.ModuleType("settings")
    settings.scale = 2
    return lambda x: x * settings.scale, (), lambda: vars(settings).update(scale=3)


@case
def method_that_is_replaced():
    class Layer(nn.Module):
        def forward(self, x):
            return x + 1

    return nn.Sequential(Layer()), (), lambda: setattr(Layer, "forward", lambda _, x: x - 1)


@case
def default_of_a_function():
    def scaled(x, scales=[2]):  # noqa: B006
        return x * scales[-1]

    return lambda x: scaled(x), (), lambda: scaled.__defaults__[0].append(5)


@case
def partial_and_weak_reference():
    layer = nn.Linear(4, 4)
    layer.scale = 2
    model = functools.partial(lambda ref, x: ref()(x) * ref().scale, weakref.ref(layer))
    return model, layer, lambda: setattr(layer, "scale", 3)


@case
def cached_property():
    class Table:
        @functools.cached_property
        def row(self):
            return torch.arange(4.0)

    table = Table()
    return lambda x: x + table.row, table, lambda: table.row.mul_(2)


@case
def cached_functions():
    row = functools.cache(lambda size: torch.arange(4.0) * size)
    settings = functools.cache(lambda: types.SimpleNamespace(scale=2))

    def change():
        settings().scale += 1
        assert type(row(2)) is torch.Tensor

    return lambda x: (x + row(x.dim())) * settings().scale, (), change


@case
def numpy_array():
    scales = np.ones(4, np.float32)

    def model(x):
        scales[0] += 1
        return x * torch.from_numpy(scales) + float(scales[1])

    return model, (), lambda: scales.fill(3)


@case
def random_numbers_of_python_and_numpy():
    own, legacy, modern = random.Random(0), np.random.RandomState(0), np.random.default_rng(0)
    return lambda x: x * own.random() + legacy.rand() - modern.random(), (), own.random


@case
def random_numbers_of_numpys_generator_alone():
    generator = np.random.default_rng(0)
    return lambda x: x * float(generator.random()), (), nothing


@case
def key_that_was_missing():
    scales = {}

    def model(x):
        try:
            return x * scales["x"]
        except KeyError:
            return x

    return model, (), lambda: scales.update(x=3)


@case
def variable_of_a_thread_or_context():
    local, variable = threading.local(), contextvars.ContextVar("scale")
    local.shift = 1
    variable.set(2)

    def change():
        local.shift += 1
        variable.set(3)

    return lambda x: x * variable.get() + local.shift, (), change


@case
def hook_of_all_modules():
    layer, handles = nn.Linear(4, 4), []

    def change():
        if handles:
            return handles.pop().remove()
        register = nn.modules.module.register_module_forward_hook
        handles.append(register(lambda module, _, y: -y if module is layer else None))

    return layer, (), change


@case
def weight_swapped_through_data():
    layer = nn.Linear(4, 4)

    def binarized(x):
        old = layer.weight.data
        layer.weight.data = old.sign()
        y = layer(x)
        layer.weight.data = old
        layer.bias.data = layer.bias.data * 2
        return y

    return binarized, (layer, layer.weight.data, layer.bias.data), nothing


@case
def row_edited_through_data():
    layer = nn.Linear(4, 300)
    return layer, (), lambda: layer.weight.data[151].zero_()


@case
def view_of_another_type():
    values = torch.randn(4)
    bits = values.view(torch.int32)
    return lambda x: (values + x, bits + 1, values.view(torch.int32)), values, values.neg_


@case
def transforms_of_torch_func():
    layer = nn.Linear(4, 4)
    weights = {name: 2 * weight.detach() for name, weight in layer.named_parameters()}

    def step(x):
        def loss(weights):
            return torch.vmap(lambda row: torch.func.functional_call(layer, weights, row))(x).sum()

        for name, gradient in torch.func.grad(loss)(weights).items():
            weights[name] = weights[name] - gradient

    return step, (layer, weights), nothing


@case
def old_norms_of_weights():
    with pytest.warns(FutureWarning):
        model = nn.Sequential(nn.utils.weight_norm(nn.Linear(4, 4)))
    model.append(nn.utils.spectral_norm(nn.Linear(4, 4)))
    return model, model[1].weight_u, lambda: model[0].weight_g.data.mul_(2)


@both_ways
@pytest.mark.parametrize("name", CASES)
def test_state_is_followed(name, way):
    sides = []
    for _ in range(2):
        torch.manual_seed(0)
        sides.append(CASES[name]())
    (ours, our_state, _), (theirs, their_state, _) = sides
    program = serrate.from_torch(way(ours), (torch.ones(3, 4),), MESH)
    assert_same_objects(our_state, their_state)
    results = [], []
    for x in torch.randn(4, 3, 4):
        results[0].append(program(x))
        with torch.no_grad():
            results[1].append(theirs(x))
        assert_same_objects((results[0], our_state), (results[1], their_state))
        for _, _, change in sides:
            change()


def test_dynamo_captures_a_plain_model():
    program = serrate.from_torch(nn.Linear(4, 4), (torch.ones(3, 4),), MESH)
    assert isinstance(program._traces[0].capture, DynamoCapture)


@both_ways
def test_state_that_is_not_read_may_change(way):
    trainer = types.SimpleNamespace(layer=nn.Linear(4, 4), losses=[], epoch=0, batches=iter([]))

    def model(x):
        trainer.latest = trainer.layer(x)
        return trainer.latest.sum()

    program = serrate.from_torch(way(model), (torch.ones(3, 4),), MESH)
    for size in (2, 3, 5, 6):
        trainer.losses.append(program(torch.ones(size, 4)))
        trainer.epoch += 1
        assert trainer.latest.shape == (size, 4)
    assert traces(program) <= 2
    assert compiles(program) == 1


@both_ways
def test_a_list_that_grows_needs_no_new_compile(way):
    losses = []
    program = serrate.from_torch(way(lambda x: losses.append(x.sum())), (torch.ones(3),), MESH)
    for size in (2, 3, 4):
        program(torch.ones(size))
    assert (list(map(int, losses)), compiles(program)) == ([2, 3, 4], 1)


def test_the_clock_and_the_environment_are_read_on_each_call(monkeypatch):
    def model(x):
        return x * time.time(), x * int(os.environ["SCALE"])

    monkeypatch.setenv("SCALE", "2")
    x = torch.ones(2, dtype=torch.float64)
    program = serrate.from_torch(model, (x,), MESH)
    assert time.time() <= program(x)[0][0] <= time.time()
    program = serrate.from_torch(recorded(lambda x: x * int(os.getenv("SCALE"))), (x,), MESH)
    monkeypatch.setenv("SCALE", "3")
    assert program(x).tolist() == [3, 3]


@both_ways
def test_settings_of_the_process_are_read_on_each_call(monkeypatch, way):
    def model(x):
        return x * int(os.getenv("SCALE", "1")) + torch.backends.cudnn.benchmark

    program, x = serrate.from_torch(way(model), (torch.ones(2),), MESH), torch.ones(2)
    for scale, flag in [("2", False), ("3", False), ("3", True), ("3", True)]:
        monkeypatch.setenv("SCALE", scale)
        monkeypatch.setattr(torch.backends.cudnn, "benchmark", flag)
        assert program(x).tolist() == [int(scale) + flag] * 2
    assert traces(program) == 4


def test_a_retained_gradient_stays_with_its_tensor():
    def step(x):
        hidden = x.detach().requires_grad_() * 2
        hidden.retain_grad()
        hidden.square().sum().backward()
        return hidden

    assert serrate.from_torch(step, (torch.ones(2),), MESH)(torch.ones(2)).grad.tolist() == [4, 4]


def make_refused():
    draw = ctypes.CDLL(None).rand
    batches, jobs, row = iter([1, 2]), queue.SimpleQueue(), np.zeros(3, np.float32)
    return {
        "the iterator 'batches'": lambda x: x * next(batches),
        "SimpleQueue.put on 'jobs'": lambda x: jobs.put(x + 1),
        "torch.manual_seed": lambda x: (torch.manual_seed(7), x + torch.rand_like(x))[1],
        "uses 'draw', which is not Python": lambda x: x * draw(),
        "starts a thread": lambda x: threading.Thread(target=x.add_, args=(1,)).start(),
        "holds its tensors": lambda x: (lambda y: lambda: y)(x + 1),
        "NumPy's memory": lambda x: torch.from_numpy(row).add_(x),
        "leaves grad mode": lambda x: (torch.set_grad_enabled(False), x + 1)[1],
        "makes a parameter": lambda x: nn.Parameter(x + 1),
        "needs a tensor's data": lambda x: x if x.sum() > 0 else -x,
    }


@pytest.mark.parametrize("message", make_refused())
def test_what_cannot_be_followed_is_named_and_undone(message):
    refused, state = make_refused()[message], types.SimpleNamespace(count=0, seen=[])

    def model(x):
        state.count += 1
        state.seen.append(x * 2)
        state.last = x * 3
        return refused(x)

    before = torch.get_rng_state()
    with pytest.raises(serrate.Error, match=message):
        serrate.from_torch(recorded(model), (torch.ones(3),), MESH)
    assert vars(state) == {"count": 0, "seen": []}
    assert torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), before)
