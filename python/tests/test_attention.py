"""Dense attention as one op, on the CPU and in PyTorch graphs."""

import jax
import numpy as np
import pytest
import torch
from on_ranks import run_graphs
from torch.nn import functional

import serrate

LENGTH = 200
POSITIONS = torch.arange(LENGTH)
DISTANCE = POSITIONS[:, None] - POSITIONS


def fused(q, k, v, mask=None, **options):
    return functional.scaled_dot_product_attention(q, k, v, mask, **options)


# Each has whether it skips keys, and whether PyTorch has a kernel for it.
FORMS = {
    "causal": (lambda q, k, v, _: fused(q, k, v, is_causal=True), True, True),
    "window": (lambda q, k, v, _: fused(q, k, v, DISTANCE.abs() < 9), True, True),
    "grouped": (lambda q, k, v, _: fused(q, k[:, :2], v[:, :2], enable_gqa=True), False, True),
    "learned": (lambda q, k, v, bias: fused(q, k, v, bias), False, False),
    "capped": (lambda q, k, v, _: (q @ k.mT).tanh().softmax(3) @ v, False, False),
    "hstu": (lambda q, k, v, _: functional.silu(q @ k.mT).tril() @ v / LENGTH, True, False),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_step_stores_no_scores(name):
    attend, skips, has_kernel = FORMS[name]

    def step(q, k, v, bias):
        leaves = [x.detach().requires_grad_() for x in (q, k, v, bias)]
        y = attend(*leaves)
        return [y.detach(), *torch.autograd.grad(y.sin().sum(), leaves[: 3 + (name == "learned")])]

    torch.manual_seed(0)
    args = *torch.randn(3, 5, 4, LENGTH, 8), torch.randn(LENGTH, LENGTH)
    program = serrate.from_torch(step, args, serrate.Mesh(data=4), {"q": "S(0)"})
    expected = step(*args)
    torch.testing.assert_close(program(*args), expected, atol=1e-4, rtol=1e-4)
    assert program.mlir("partition").count("serrate.attention") == 2
    assert f"4x{LENGTH}x{LENGTH}xf32" not in program.mlir("partition")
    assert (program.last_run.contraction_flops < 2 * 4 * LENGTH**2 * 8 * 2 * 7) == skips
    assert ("flash_attention_for_cpu_backward" in program.to_torch(rank=0).code) == has_kernel


@pytest.mark.parametrize("name", ["causal", "grouped", "learned"])
def test_graphs_give_the_same(name):
    def step(q, k, v, bias):
        leaves = [x.detach().requires_grad_() for x in (q, k, v, bias)]
        y = FORMS[name][0](*leaves)
        return [y.detach(), *torch.autograd.grad(y.sin().sum(), leaves, materialize_grads=True)]

    args = *torch.randn(3, 5, 4, LENGTH, 8), torch.randn(LENGTH, LENGTH)
    program = serrate.from_torch(step, args, serrate.Mesh(data=4), {"q": "S(0)"})
    torch.testing.assert_close(run_graphs(program, *args), step(*args), atol=1e-4, rtol=1e-4)


def test_jaxs_attention_and_its_gradient():
    def loss(q, k, v):
        return jax.numpy.sin(jax.nn.dot_product_attention(q, k, v, is_causal=True)).sum()

    step = jax.grad(loss, (0, 1, 2))
    args = tuple(np.random.default_rng(0).normal(size=(3, 3, 100, 2, 8)).astype(np.float32))
    specs = [jax.sharding.PartitionSpec("data")] * 3
    program = serrate.from_jax(step, args, serrate.Mesh(data=2), specs)
    assert program.mlir("partition").count("serrate.attention") == 2
    np.testing.assert_allclose(program(*args), step(*args), atol=1e-4, rtol=1e-4)


def test_huge_values_do_not_overflow_before_they_are_divided():
    def attend(q, k, v):
        return (q @ k.mT).softmax(-1) @ v

    args = torch.randn(2, 259, 8), torch.randn(2, 259, 8) / 8, 1e37 * torch.rand(2, 259, 8)
    program = serrate.from_torch(attend, args, serrate.Mesh(x=2), {"q": "S(1)"})
    assert "serrate.attention" in program.mlir("partition")
    torch.testing.assert_close(program(*args), attend(*args), rtol=1e-4, atol=0)
