"""Training steps under a memory limit, and checkpoints."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from against_eager import assert_matches
from jax.sharding import PartitionSpec as P
from on_ranks import run_graphs
from torch.utils.checkpoint import checkpoint

import serrate

SERRATE_OPT = Path(__file__).parents[2] / "build/bin/serrate-opt"
MESH, LAYERS = serrate.Mesh(x=4), 8
FSDP = {"x": "S(0)", "weights.*": "S(0)"}


def gradients(x, weights):
    leaves = [each.detach().requires_grad_() for each in weights]
    for each in leaves:
        x = (x @ each).tanh()
    return torch.autograd.grad(x.square().sum(), leaves)


def arguments(rows, width):
    torch.manual_seed(0)
    return torch.randn(rows, width), [torch.randn(width, width) / width**0.5 for _ in range(LAYERS)]


def scattered_gradients(x, weights):
    return [each - gradient for each, gradient in zip(weights, gradients(x, weights), strict=True)]


def in_place(x, weights):
    for each, gradient in zip(weights, gradients(x, weights), strict=True):
        each.sub_(gradient)


@pytest.mark.parametrize("width", [64, 61])
def test_weights_are_gathered_again_only_as_far_as_needed(width):
    args = arguments(4 * width + 2, width)
    free = serrate.from_torch(in_place, args, MESH, FSDP).plan()
    weight, sent = 4 * width * width, [free.bytes_sent]
    for dropped in 0, 1.5, 3.5:
        limit = free.peak_bytes - dropped * weight
        program = serrate.from_torch(in_place, args, MESH, FSDP, memory_limit=limit)
        assert_matches(program, in_place, *args, tolerance=1e-3)
        assert program.last_run.peak_bytes <= program.plan().peak_bytes <= limit
        sent.append(program.plan().bytes_sent)
    assert np.diff(sent) / (0.75 * weight) == pytest.approx([0, 2, 2], abs=0.01)
    assert "again, to stay within the memory limit" in str(program.plan())
    updated = run_graphs(program, args[0], *args[1])
    torch.testing.assert_close(updated, scattered_gradients(*args), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("limit", ["2kB", "2 KB", "0.002mb", "2e3", 2000, 2e3, "1.953125KiB"])
def test_the_error_says_what_would_fit(limit):
    with pytest.raises(
        serrate.Error, match=r"limit of 2.00 kB; the least that was found is"
    ) as error:
        serrate.from_torch(gradients, arguments(64, 16), MESH, FSDP, memory_limit=limit).plan()
    error.match(r"the largest other tensors are .* at test_memory_limit.py:\d+")
    least = str(error.value).partition("found is ")[2].partition(" on a")[0]
    serrate.from_torch(gradients, arguments(64, 16), MESH, FSDP, memory_limit=least).plan()


@pytest.mark.parametrize("limit", ["80G", "GB", "-1", 0, "nan", "80 GB each"])
def test_a_limit_that_is_no_size(limit):
    with pytest.raises(serrate.Error, match="must be a positive number of bytes"):
        serrate.from_torch(gradients, arguments(4, 4), MESH, memory_limit=limit)


def from_torch(is_checkpointed):
    def layer(x, up):
        return x + (x @ up).tanh() @ up.T

    def step(x, weights):
        leaves = [each.detach().requires_grad_() for each in weights]
        for up in leaves:
            x = checkpoint(layer, x, up, use_reentrant=False) if is_checkpointed else layer(x, up)
        return torch.autograd.grad(x.square().sum(), leaves)

    args = torch.randn(1024, 4), [torch.randn(4, 256) / 16 for _ in range(LAYERS)]
    program = serrate.from_torch(step, args, MESH, {"x": "S(0)"})
    assert_matches(program, step, *args, tolerance=1e-2)
    return program


def from_jax(is_checkpointed):
    def layer(x, up):
        return x + jnp.tanh(x @ up) @ up.T

    def loss(weights, x):
        for up in weights:
            x = (jax.checkpoint(layer) if is_checkpointed else layer)(x, up)
        return jnp.square(x).mean()

    random = np.random.default_rng(0)
    args = (
        list(random.normal(size=(LAYERS, 4, 256)).astype("f4") / 32),
        random.normal(size=(1024, 4)).astype("f4"),
    )
    program = serrate.from_jax(jax.grad(loss), args, MESH, (P(), P("x")), P())
    np.testing.assert_allclose(program(*args), jax.grad(loss)(*args), rtol=1e-2, atol=1e-2)
    return program


@pytest.mark.parametrize("make", [from_torch, from_jax])
def test_a_checkpoint_frees_its_activations_even_after_cse(make):
    program = make(is_checkpointed=True)
    peak = program.plan().peak_bytes
    assert peak < make(is_checkpointed=False).plan().peak_bytes / 2
    for stage in program.mlir, program.mlir("partition"):
        merged = subprocess.check_output([SERRATE_OPT, "--cse"], input=str(stage), text=True)
        assert serrate.from_mlir(merged).plan().peak_bytes < 1.2 * peak


def test_a_run_on_columns_stays_under_the_limit():
    def scatter(x, weight):
        return x @ weight.at[jnp.arange(12) * 2 % 6].add(x * 0.1)

    args, specs = (jnp.ones((12, 6)), jnp.ones((6, 6))), (P(None, "b"), P(None, "a"))
    program = serrate.from_jax(scatter, args, serrate.Mesh(a=2, b=3), specs, memory_limit=528)
    np.testing.assert_allclose(program(*args), scatter(*args), rtol=1e-5)
    assert program.last_run.peak_bytes <= 528
