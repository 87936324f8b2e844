"""Hardware, example shapes and phases, from each front end."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
import torch
from jax.sharding import PartitionSpec as P
from torch.distributed.tensor import Shard

import serrate

EXAMPLES = Path(__file__).parents[2] / "examples"
MESH = serrate.Mesh(x=2)


def from_torch(**options):
    model = torch.nn.Linear(8, 8)
    return serrate.from_torch(model, (torch.ones(4, 8),), MESH, {"weight": [Shard(1)]}, **options)


def from_jax(**options):
    return serrate.from_jax(jnp.sum, (jnp.ones(8),), MESH, (P("x"),), **options)


def from_mlir(**options):
    return serrate.from_mlir(EXAMPLES / "megatron_mlp.mlir", **options)


@pytest.mark.parametrize("make", [from_torch, from_jax, from_mlir])
def test_every_front_end_takes_hardware(make):
    usual, slow = make().plan(), make(hardware=EXAMPLES / "cluster.json").plan()
    assert (usual.hardware.name, slow.hardware.name) == ("h100", "four GPUs to a machine")
    assert slow.bytes_sent == usual.bytes_sent == usual.expected_bytes_sent > 0
    assert slow.communication_seconds > usual.communication_seconds
    assert slow.seconds == slow.compute_seconds + slow.communication_seconds
    with pytest.raises(serrate.Error, match="there is no hardware 'h1000'"):
        make(hardware="h1000")
    with pytest.raises(TypeError, match="'hardwear'; the options are hardware"):
        make(hardwear="h100")


def test_hardware_as_a_dict():
    fields = json.loads((EXAMPLES / "cluster.json").read_text())
    program = from_mlir(hardware=fields)
    assert program.plan().seconds == from_mlir(hardware=EXAMPLES / "cluster.json").plan().seconds
    assert serrate.from_mlir(program.mlir).plan().hardware == program.plan().hardware
    fields["memory"]["size"] = float("inf")
    with pytest.raises(serrate.Error, match=r"'memory\.size' must be a positive number"):
        from_mlir(hardware=fields)


def test_the_host_changes_only_times():
    program = from_mlir(hardware="host")
    assert program.plan().hardware.name == "host"
    assert program.plan().seconds > 0
    marked = 'hardware = "host", '
    assert program.mlir("partition").replace(marked, "") == from_mlir().mlir("partition")


@pytest.mark.parametrize(("rows", "sent"), [(4, 4 * 64 * 4 // 2), (1000, 64 * 64 * 4 // 2)])
def test_the_example_decides_what_moves(rows, sent):
    model = torch.nn.Linear(64, 64, bias=False)
    placements = {"weight": [Shard(0)], "input": [Shard(0)]}
    program = serrate.from_torch(model, (torch.ones(rows, 64),), MESH, placements)
    assert program.plan().at_example_shapes
    assert program.plan().bytes_sent == sent
    x = torch.arange(7 * 64.0).reshape(7, 64) / 100
    torch.testing.assert_close(program(x), model(x))


def phases(program):
    return [collective.phase for collective in program.plan().collectives]


def test_phases_of_a_torch_step():
    model = torch.nn.Linear(8, 8, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step(batch):
        optimizer.zero_grad()
        model(batch).amax(0).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    placements = {"batch": [Shard(0)], "weight": [Shard(0)]}
    found = phases(serrate.from_torch(step, (torch.ones(64, 8),), MESH, placements))
    assert list(dict.fromkeys(found)) == ["forward", "backward", "optimizer"]
    assert phases(from_torch()) == [None]


def test_phases_of_a_jax_step():
    def step(weight, batch):
        gradient = jax.grad(lambda w: jnp.tanh(batch @ w).sum())(weight)
        return weight - gradient / jnp.linalg.norm(gradient)

    arguments = (jnp.ones((8, 8)), jnp.ones((64, 8)))
    program = serrate.from_jax(step, arguments, MESH, (P("x"), P("x")), P("x"))
    assert phases(program) == ["forward", "backward", "optimizer"]
