"""PyTorch's meshes, and programs in a job of several ranks."""

import warnings

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

import serrate

IDENTITY = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"
PRIVATE = "one of 6 ranks.*private copy"


@pytest.fixture
def mesh():
    dist.init_process_group("fake", rank=4, world_size=6, store=FakeStore())
    yield init_device_mesh("cpu", (2, 3), mesh_dim_names=("data", "model"))
    dist.destroy_process_group()


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [each for each in caught if "private copy" in str(each.message)]


def test_a_device_mesh_is_a_mesh(mesh):
    model, x = nn.Linear(4, 7), torch.ones(5, 4)

    def plan(mesh, placements):
        return serrate.from_torch(model, (x,), mesh, {"weight": placements}).plan()

    assert str(plan(mesh, [Replicate(), Shard(0)])).startswith("6 devices: data = 2, model = 3")
    assert str(plan(mesh["model"], [Shard(0)])).startswith("3 devices: model = 3")
    unnamed = init_device_mesh("cpu", (3, 2))
    assert str(plan(unnamed, [Shard(0), Shard(1)])).startswith("6 devices: dim0 = 3, dim1 = 2")
    from_jax = serrate.from_jax(lambda x: x, (np.ones(4, np.float32),), mesh, None)
    assert str(from_jax.plan()).startswith("6 devices: data = 2, model = 3")


def test_a_device_mesh_warns_only_when_it_is_run(mesh):
    model, x, made = nn.Linear(4, 7), torch.ones(5, 4), []
    placements = {"weight": [Replicate(), Shard(0)]}
    assert not warnings_of(lambda: made.append(serrate.from_torch(model, (x,), mesh, placements)))
    (program,) = made
    assert not warnings_of(program.plan)
    with pytest.warns(UserWarning, match=PRIVATE):
        torch.testing.assert_close(program(x), model(x))
    assert not warnings_of(lambda: program(x[None]))


def test_a_plain_mesh_warns_once_under_torchrun(monkeypatch):
    def run():
        program = serrate.from_torch(lambda x: 2 * x, (torch.ones(4),), serrate.Mesh(data=2))
        program(torch.ones(4)), program(torch.ones(2, 2))

    monkeypatch.setenv("WORLD_SIZE", "1")
    assert not warnings_of(run)
    monkeypatch.setenv("WORLD_SIZE", "6")
    (warning,) = warnings_of(run)
    assert warning.filename == __file__
    with pytest.warns(UserWarning, match=PRIVATE):
        serrate.from_mlir(IDENTITY)(np.ones(4, np.float32))


@pytest.mark.filterwarnings("ignore:.*private copy")
def test_a_dtensor_is_not_taken_for_its_shard(mesh):
    x = DTensor.from_local(torch.ones(2), mesh["data"], [Shard(0)])
    with pytest.raises(serrate.Error, match=r"is a DTensor.*full_tensor"):
        serrate.from_mlir(IDENTITY)(x)
