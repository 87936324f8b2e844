"""A call is read as eager reads it: its objects, identities, strides, modes and sizes."""

import dataclasses
import functools
import types

import pytest
import torch
from against_eager import MESH, assert_same_objects, both_ways, traces
from torch import nn
from torch.nn import functional as F

import serrate


class Batch(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    __setattr__ = dict.__setitem__


@dataclasses.dataclass(slots=True)
class Slotted:
    x: torch.Tensor


@both_ways
@pytest.mark.parametrize("kind", [types.SimpleNamespace, Batch, Slotted])
def test_a_batch_is_read_on_each_call(kind, way):
    batch = kind(x=torch.ones(4))
    program = serrate.from_torch(way(lambda batch: kind(x=batch.x * 2)), (batch,), MESH)
    program(batch)
    batch.x = torch.zeros(5)
    assert_same_objects(program(batch), kind(x=torch.zeros(5)))
    assert program(kind(x=torch.ones(2))).x.tolist() == [2, 2]
    assert traces(program) == 1


def test_a_count_in_an_argument_becomes_a_size():
    class Cache:
        def __init__(self):
            self.seen = 2

    def model(x, cache):
        cache.seen += x.shape[0]
        return x * cache.seen + torch.arange(cache.seen).sum()

    ours, theirs, x = Cache(), Cache(), torch.ones(3)
    program = serrate.from_torch(model, (x, ours), MESH)
    for _ in range(5):
        assert_same_objects((program(x, ours), ours), (model(x, theirs), theirs))
    assert traces(program) == 2
    window = serrate.from_torch(lambda x, start: x[start : start + 2] * 2, (x, 0), MESH)
    assert [int(window(torch.arange(9.0), n)[0]) for n in (2, 3, 5, -4)] == [4, 6, 10, 10]
    assert traces(window) == 3
    ours.seen = theirs.seen = -2
    assert_same_objects((program(x, ours), ours), (model(x, theirs), theirs))


@both_ways
def test_arguments_are_told_apart_by_identity(way):
    program = serrate.from_torch(
        way(lambda q, k: q * 2 if q is k else q + 5 * k), (x := torch.ones(4), x), MESH
    )
    assert [int(program(x, y)[0]) for y in (x, x.clone(), x)] == [2, 6, 2]


@both_ways
def test_a_write_that_a_history_would_miss_is_refused(way):
    x = nn.Linear(4, 4)(torch.ones(4))
    with pytest.raises(serrate.Error, match="history"):
        serrate.from_torch(way(lambda x: x.relu_() + 1), (x,), MESH)


@both_ways
def test_strides_decide_what_is_a_view(way):
    def model(x):
        return F.relu(x.flatten(1), inplace=True), x * 2

    x = torch.randn(2, 3, 4, 4)
    program = serrate.from_torch(way(model), (x,), MESH)
    for memory_format in (torch.channels_last, torch.contiguous_format):
        ours, theirs = (x.clone(memory_format=memory_format) for _ in range(2))
        got, expected = program(ours), model(theirs)
        assert_same_objects((got, ours), (expected, theirs))
        assert got[1].stride() == expected[1].stride()


@both_ways
def test_a_column_of_a_growing_tensor_is_not_traced_again(way):
    program = serrate.from_torch(way(lambda x: x + 1), (torch.ones(1, 5)[:, -1:],), MESH)
    for size in (6, 7):
        assert program(torch.arange(size * 1.0)[None][:, -1:]).item() == size
    assert traces(program) == 1


@both_ways
def test_modes_are_followed(way):
    layer, x = nn.Linear(8, 8), torch.randn(3, 8)

    def model(x):
        return layer(x).reshape(-1) + torch.is_grad_enabled(), torch.ones(2)

    autocast = functools.partial(torch.autocast, "cpu", torch.bfloat16)
    with autocast():
        layer(x)
        program = serrate.from_torch(way(model), (x,), MESH)
        assert type(layer(x)) is torch.Tensor
    for mode in (autocast, torch.no_grad, torch.inference_mode, torch.enable_grad, autocast):
        layer.weight.data.mul_(2)
        with mode():
            torch.testing.assert_close(program(x), model(x), rtol=0.05, atol=0.05)
            assert program(x)[0].is_inference() == torch.is_inference_mode_enabled()


@both_ways
def test_a_size_that_depends_on_data_is_never_taken_to_be_more_than_one(way):
    model = way(lambda x: (x > 0).nonzero().squeeze())
    program = serrate.from_torch(model, (torch.tensor([1.0, 2, -1]),), MESH)
    assert program(torch.tensor([1.0, -2, 3])).tolist() == [0, 2]
    with pytest.raises(serrate.Error, match="squeeze would drop"):
        program(torch.tensor([1.0, -2, -3]))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (nn.Linear(4, 4), torch.ones(6, 4).double()),
        (nn.Linear(400, 400), torch.ones(600, 400).half()),
        (nn.Conv1d(4, 4, 1), torch.ones(2, 4, 3).bfloat16()),
        (nn.LayerNorm(4), torch.ones(2, 4).double()),
        (lambda x: x.softmax(0), torch.ones(3).long()),
    ],
)
def test_element_types_that_eager_refuses(model, x):
    with pytest.raises(RuntimeError):
        model(x)
    with pytest.raises(serrate.Error, match=r"(?i)type|implemented"):
        serrate.from_torch(model, (x,), MESH)


@both_ways
def test_cond_and_compiled_parts(way):
    layer = nn.Linear(4, 4)
    compiled = torch.compile(layer, backend="eager")

    def model(x):
        return torch.cond(x.sum() > 0, lambda y: layer(y), torch.cos, (compiled(x),))

    program = serrate.from_torch(way(model), (torch.ones(3, 4),), MESH)
    for x in (torch.ones(2, 4), -torch.ones(3, 4)):
        expected = layer(layer(x)) if x.sum() > 0 else layer(x).cos()
        torch.testing.assert_close(program(x), expected)


def test_a_nested_tensor_is_its_values_and_offsets():
    layer = nn.Linear(4, 3)

    def model(x):
        y = layer(x).relu()
        return y, y.sum(1)

    def make(*lengths):
        offsets = F.pad(torch.tensor(lengths).cumsum(0), (1, 0))
        return torch.nested.nested_tensor_from_jagged(torch.randn(sum(lengths), 4), offsets)

    program = serrate.from_torch(model, (make(3, 0, 5, 1),), MESH, {"x": "S(0), R"})
    for x in (make(2, 4, 0, 1, 3), make(1, 6)):
        (y, sums), expected = program(x), model(x)
        torch.testing.assert_close(
            ((y + expected[0]).values(), sums), (2 * y.values(), expected[1])
        )
    assert traces(program) == 1
    with pytest.raises(serrate.Error, match="x is a nested tensor with the strided layout"):
        serrate.from_torch(model, (torch.nested.as_nested_tensor(torch.ones(2, 3, 4)),), MESH)
