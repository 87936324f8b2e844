"""Meshes of two axes, sub-meshes and pipelines. This saves the checkpoint for two_ranks.py."""

import copy
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from job import assert_close, assert_same_gradients, case, llama, main, mine, pair, train_llama
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

import serrate


def square(*names):
    return init_device_mesh("cpu", (2, 2), mesh_dim_names=names)


def mlp(outputs=5):
    return nn.Sequential(nn.Linear(6, 9), nn.GELU(), nn.Linear(9, outputs))


@case
def llama_with_both():
    mesh, ids = square("data", "model"), torch.zeros(4, 24, dtype=torch.int64)
    placements = {
        "input_ids": [Shard(0), Replicate()],
        "*.weight": [Shard(0), Replicate()],
        **{f"*.{x}_proj.weight": [_StridedShard(0, split_factor=2), Shard(0)] for x in "qkv"},
        **{f"*.{x}_proj.weight": [Shard(1), Shard(0)] for x in ("gate", "up")},
        **{f"*.{x}_proj.weight": [Shard(0), Shard(1)] for x in ("o", "down")},
    }
    model, eager = pair(llama(), (ids,), mesh, placements, kwargs={"labels": ids})
    train_llama(model, eager, lambda ids: mine(ids, mesh["data"]))


@case
def saving_a_checkpoint():
    mesh, x = square("data", "model"), torch.arange(48.0).view(8, 6).sin()
    placements = {"input": "S(0), S(0)", "*.weight": "S(0), S(1)", "*.bias": "S(0), S(0)"}
    model, eager = pair(mlp(), (x,), mesh, placements)
    optimizers = [torch.optim.AdamW(each.parameters()) for each in (model, eager)]
    for step in range(3):
        if step == 2:
            state = dict(
                zip(("model", "optimizer"), get_state_dict(model, optimizers[0]), strict=True)
            )
            checkpoint.save(state, checkpoint_id=f"{sys.argv[1]}/checkpoint")
        for each, batch, optimizer in zip(
            (model, eager), (x.chunk(4)[dist.get_rank()], x), optimizers, strict=True
        ):
            optimizer.zero_grad()
            each(batch).square().mean().backward()
            optimizer.step()
    assert_close(model.state_dict(), eager.state_dict())
    if dist.get_rank() == 0:
        torch.save(eager.state_dict(), f"{sys.argv[1]}/next.pt")


@case
def empty_shards_and_ranks_in_another_order():
    mesh, x = DeviceMesh("cpu", [[0, 2], [1, 3]]), torch.randn(3, 6)
    model, eager = pair(mlp(2), (x,), mesh, {"input": "S(0), S(0)", "*.weight": "S(0), S(0)"})
    row = mesh.get_coordinate()[0] * 2 + mesh.get_coordinate()[1]
    model(x[row : row + 1]).square().sum().backward()
    eager(x).square().sum().backward()
    assert_same_gradients(model, eager)


@case
def stages_of_a_pipeline():
    mesh, x, target = square("pipe", "data"), torch.randn(8, 6), torch.randn(8, 5)
    eager, index, data = nn.Sequential(mlp(6), mlp()), mesh["pipe"].get_local_rank(), mesh["data"]
    placements = {"input": [Shard(0)], "*.weight": [Shard(0)]}
    model = serrate.parallelize(copy.deepcopy(eager[index]), (x[:4],), data, placements)
    model.register_forward_hook(lambda module, args, result: result.to_local())
    stage = PipelineStage(model, index, 2, torch.device("cpu"), group=mesh["pipe"].get_group())
    schedule = Schedule1F1B(
        stage, 2, lambda y, wanted: (y - wanted).square().sum(), scale_grads=False
    )
    schedule.step(mine(x, data)) if index == 0 else schedule.step(target=mine(target, data))
    (eager(x) - target).square().sum().backward()
    assert_same_gradients(model, eager[index])


@case
def later_groups_still_form():
    """Only two of the ranks make a group for the two axes of their mesh."""
    mesh = init_device_mesh("cpu", (2, 1, 2), mesh_dim_names=("copy", "data", "model"))
    if mesh["copy"].get_local_rank():
        model = serrate.parallelize(
            mlp(), (torch.ones(4, 6),), mesh["data", "model"], {"input": "S(0), S(0)"}
        )
        assert model(torch.ones(2, 6)).shape == (4, 5)
    dist.all_reduce(count := torch.ones(()), group=dist.new_group())
    assert count == 4


main()
