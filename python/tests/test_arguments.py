"""How a program reads its arguments: where they lie, afresh on each call, and never wrongly."""

import itertools
import resource

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import PartitionSpec as P
from torch import nn

import serrate

MESH = serrate.Mesh(a=2, b=3)


def identity(type="tensor<4xf32>", axes="[{a}]"):
    return serrate.from_mlir(f"""{MESH._declaration()}
      func.func @main(%x: {type} {{serrate.sharding = #serrate.sharding<@mesh, {axes}>}}
                      loc("x")) -> {type} {{ return %x : {type} }}""")


def stored_as(values, order, padding=0):
    """The same values, with their dimensions in this order in memory, and gaps after each."""
    permuted = values.transpose(order)
    memory = np.full([size + padding for size in permuted.shape], np.nan, values.dtype)
    inner = memory[tuple(map(slice, permuted.shape))]
    inner[...] = permuted
    return inner.transpose(np.argsort(order))


@pytest.mark.parametrize(
    ("spec", "order", "padding"),
    [
        (P(None, None, "b"), (0, 1, 2), 0),
        (P("a", "b"), (2, 0, 1), 0),
        (P("b", None, "a"), (1, 2, 0), 1),
        (P(None, ("a", "b")), (0, 2, 1), 0),
        (P(), (2, 1, 0), 2),
    ],
)
def test_every_order_in_memory(spec, order, padding):
    """The first call decides the order that is read in place. Some shards are empty."""

    def uses(w, x):
        looped = jax.lax.fori_loop(0, 5, lambda i, total: total + w.reshape(-1)[7 * i], 0.0)
        return (
            jnp.einsum("ijk,jk->i", w, x),
            jnp.einsum("ijk,jl->ilk", w, x),
            w.reshape(8, 5) + 1,
            w.max(1),
            w[jnp.array([1, 0, 1]), 2],
            w.at[0, 1].add(1),
            jnp.cumsum(w, 2),
            looped,
            w,
        )

    rng = np.random.default_rng(0)
    w, x = (rng.integers(-4, 5, shape).astype(np.float32) for shape in [(2, 4, 5), (4, 5)])
    program = serrate.from_jax(uses, (w, x), MESH, (spec, None))
    reference = jax.jit(uses)
    views = [
        stored_as(w, order, padding),
        w[::-1],
        w[:, :, ::-1],
        np.broadcast_to(w[0, 0], w.shape),
    ]
    views += [
        stored_as(w, each, gap) for each in itertools.permutations(range(3)) for gap in (0, 1)
    ]
    for view in views:
        before = view.copy()
        for result, expected in zip(program(view, x), reference(before, x), strict=True):
            np.testing.assert_array_equal(result, expected)
        np.testing.assert_array_equal(view, before)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("axes", ["[{}, {b}]", "[{a}, {}]"])
def test_a_weight_is_not_copied(axes, transposed):
    """A copy of this 4 GB table would touch a million pages, and a view touches a few."""
    type = "tensor<32768x32768xf32>"
    program = serrate.from_mlir(f"""{MESH._declaration()}
      func.func @main(%w: {type} {{serrate.sharding = #serrate.sharding<@mesh, {axes}>}})
          -> tensor<2x2xf32> {{
        %corners = tensor.extract_slice %w[0, 0] [2, 2] [32767, 32767] : {type} to tensor<2x2xf32>
        return %corners : tensor<2x2xf32>
      }}""")
    # Rows that overlap need little memory.
    memory = np.arange(2**17, dtype=np.float32)
    table = np.lib.stride_tricks.as_strided(memory, (2**15, 2**15), (8, 4), writeable=False)
    table = table.T if transposed else table
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.testing.assert_array_equal(program(table), table[::32767, ::32767])
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 500_000


def test_a_write_to_one_entry_of_a_weight_is_seen():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(40, 50), nn.Linear(50, 7)), torch.randn(3, 40)
    program = serrate.from_torch(model, (x,), MESH, {"0.weight": "R, S(0)", "1.weight": "R, S(1)"})
    for layer in model:
        program(x)
        layer.weight.data[3, 11] += 5
        torch.testing.assert_close(program(x), model(x))
        layer.weight.detach().numpy()[5, 29] -= 5
        torch.testing.assert_close(program(x), model(x))
        layer.weight.data = layer.weight.data.T.contiguous().T * 2
        torch.testing.assert_close(program(x), model(x))


def test_a_write_to_a_numpy_array_is_seen():
    w = np.ones((5, 7), np.float32)
    from_jax = serrate.from_jax(lambda w: w, (w,), MESH, (P(None, "b"),))
    for program in from_jax, identity("tensor<5x7xf32>", "[{}, {b}]"):
        earlier = program(w)
        w[3, 4] += 1
        np.testing.assert_array_equal(program(w), w)
        assert earlier[3, 4] == w[3, 4] - 1


@pytest.mark.parametrize("axes", ["[{}]", "[{a}]"])
def test_a_result_has_memory_of_its_own(axes):
    program, x = identity(axes=axes), np.ones(4, np.float32)
    first, second = program(x), program(x)
    assert not np.shares_memory(first, x) and not np.shares_memory(first, second)


def test_the_same_memory_twice():
    x = np.arange(25, dtype=np.float32).reshape(5, 5)

    def mix(a, b):
        return a.at[0].set(b[1]) @ b - a

    program = serrate.from_jax(mix, (x, x), MESH, (P("a"), P(None, "b")))
    for a, b in (x, x), (x, x.T), (x[::-1], x):
        np.testing.assert_array_equal(program(a, b), mix(jnp.array(a), jnp.array(b)))


def test_tensors_that_mean_more_than_their_memory():
    class Tagged(torch.Tensor):
        pass

    program, x = identity(), torch.tensor([1.0, 2.0, 3.0, 4.0])
    zeros = torch._efficientzerotensor(8)
    for tensor, expected in [
        (torch.complex(x, x).conj().imag, -x),
        (zeros[:4], x * 0),
        (zeros[4:], x * 0),
        (x[2:3].expand(4), [3] * 4),
        (nn.Parameter(x), x),
        (nn.Parameter(x) * 2, x * 2),
        (x.as_subclass(Tagged), x),
        (x._lazy_clone(), x),
    ]:
        np.testing.assert_array_equal(program(tensor), expected)
    windows = x.unfold(0, 3, 1)
    np.testing.assert_array_equal(identity("tensor<2x3xf32>", "[{}, {a}]")(windows), windows)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors_without_plain_values_are_refused():
    program, x = identity(), torch.ones(4)
    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(4)
    for tensor, message in [
        (fake, "x is a FakeTensor, which has no values"),
        (torch.masked.masked_tensor(x, x > 0), "x is a MaskedTensor"),
        (torch.nested.nested_tensor([x, x]), "cannot read x: it is nested"),
        (x.to_sparse(), "cannot read x: it is torch.sparse_coo"),
        (torch.complex(x, x).conj(), "cannot read x: its elements are not real"),
        (nn.UninitializedParameter(), "cannot read x: .*uninitialized"),
        (torch._to_functional_tensor(x), "x is inside a transform"),
        (freed, "cannot read x: its storage has been freed"),
        (np.ma.array(x.numpy(), mask=[0, 1, 0, 0]), "x has masked entries"),
    ]:
        with pytest.raises(serrate.Error, match=message):
            program(tensor)
    with pytest.raises(serrate.Error, match="x is inside a transform"):
        torch.vmap(program)(torch.ones(2, 4))
