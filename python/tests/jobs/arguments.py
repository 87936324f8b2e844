"""What two ranks may pass, and what they are refused."""

import gc

import pytest
import torch
import torch.distributed as dist
from job import (
    assert_close,
    case,
    compare_step,
    line,
    main,
    mine,
    mlp,
    pair,
)
from torch import nn
from torch.distributed.tensor import DTensor, Shard
from torch.multiprocessing.reductions import StorageWeakRef

import serrate

FSDP = {"input_ids": [Shard(0)], "*.weight": [Shard(0)]}
ROWS = {"input": [Shard(0)], "*.weight": [Shard(0)]}
IDS = torch.zeros(4, 24, dtype=torch.int64)


@case
def arguments_without_keys():
    class Weighted(nn.Linear):
        def forward(self, input, target, weights):
            return (super().forward(input) - target).square().mean() * weights.sum()

    mesh, x, target, weights = line(), torch.randn(4, 6), torch.randn(4, 3), torch.rand(4)
    for cut in (lambda y: mine(y, mesh), lambda y: y):
        model, eager = pair(Weighted(6, 3), (x, target, weights), mesh, {"input": [Shard(0)]})
        assert_close(model(mine(x, mesh), cut(target), weights), eager(x, target, weights))
    model = serrate.parallelize(Weighted(6, 3), (x, target, weights), mesh, {"input": [Shard(0)]})
    with pytest.raises(serrate.Error, match="weights could be a shard, or the whole"):
        model(x + dist.get_rank(), target + dist.get_rank(), weights)


@case
def labels_are_cut_like_a_sequence():
    class Shifted(nn.Linear):
        def forward(self, input, labels):
            return (super().forward(input).flatten() - labels.roll(1, 1).flatten()).square().sum()

    mesh, x, labels = line(), torch.randn(3, 4, 6), torch.randn(3, 4)
    model, eager = pair(Shifted(6, 1), (x, labels), mesh, {"input": [Shard(1)]})
    assert_close(model(*(y.chunk(2, 1)[dist.get_rank()] for y in (x, labels))), eager(x, labels))


@case
def all_ranks_get_the_first_ones_weights():
    mesh = line()
    torch.manual_seed(dist.get_rank())
    model = serrate.parallelize(mlp(), (torch.ones(4, 6),), mesh, ROWS)
    torch.manual_seed(0)
    assert_close(model.state_dict(), mlp().state_dict())

    model = serrate.parallelize(mlp().to("meta"), (torch.ones(4, 6),), mesh, {"input": "S(0)"})
    for x in model.to_empty(device="cpu").parameters():
        nn.init.constant_(x, 1 + dist.get_rank())
    model(torch.ones(2, 6))
    assert all(x.to_local().eq(1).all() for x in model.parameters())


@case
def nothing_keeps_the_whole_weights_or_a_batch():
    mesh, model, x = line(), mlp(), torch.ones(6, 6)
    memory = [StorageWeakRef(y.untyped_storage()) for y in (model[0].weight, x)]
    serrate.parallelize(model, (torch.ones(4, 6),), mesh, ROWS)(x).sum().backward()
    del x
    gc.collect()
    assert [y.expired() for y in memory] == [True, True]


@case
def ranks_that_differ_all_fail():
    mesh, rank, x = line(), dist.get_rank(), torch.ones(4, 6)

    class Scaled(nn.Linear):
        def forward(self, input):
            return super().forward(input) * self.scale

    scaled = Scaled(6, 2)
    scaled.scale = rank + 2
    for message, model, example, placements in [
        (r"rank 0 has weight of torch.float32\[2, 6\]", nn.Linear(6, 2 + rank), x, ROWS),
        ("different models, placements or examples", mlp(), x, {"*.weight": [Shard(rank)]}),
        (r"rank 1 input of torch.float32\[5, 6\]", mlp(), torch.ones(4 + rank, 6), ROWS),
        ("on rank 1: 'nothing' matches no", mlp(), x, {"nothing" if rank else "input": "R"}),
        ("models compute different things", scaled, x, ROWS),
    ]:
        with pytest.raises(serrate.Error, match=message):
            serrate.parallelize(model, (example,), mesh, placements)
        assert not any(isinstance(y, DTensor) for y in model.parameters())

    scaled.scale = 2
    torch.manual_seed(0)
    scaled.reset_parameters()
    model, eager = pair(scaled, (x,), mesh, ROWS)
    for message, batch in [
        ("dimension 1 of input must be equal on ranks 0 and 1", torch.ones(2, 6 + rank)),
        ("is 1 on rank 0, but must be 2", torch.ones(1 + 2 * rank, 6)),
        ("calls differ.*float64", x.double() if rank else x),
        ("on rank 1: input has 3 dimensions", x[None] if rank else x),
        ("can't trace the model", torch.ones(2, 7)),
    ]:
        with pytest.raises(serrate.Error, match=message):
            model(batch)
    model.scale = 2 + rank
    with pytest.raises(serrate.Error, match="models compute different things"):
        model(x)
    model.scale = 2
    y = model(x)
    with pytest.raises(serrate.Error, match="out of step"):
        model(x) if rank else y.sum().backward()
    compare_step(model, eager, torch.randn(4, 6), mesh)

    model = serrate.parallelize(mlp(), (x,), mesh, {"*.weight": [Shard(0)]})
    with pytest.raises(serrate.Error, match="input is replicated along 'data'"):
        model(x + rank)
    model = serrate.parallelize(nn.Embedding(5, 4), (IDS,), mesh, ROWS)
    with pytest.raises(serrate.Error, match="out of range"):
        model(IDS + 5 * rank)
    assert model(IDS).shape == (8, 24, 4)


@case
def what_would_train_nothing_is_refused():
    mesh, x, model = line(), torch.ones(4, 6), mlp()
    optimizer = torch.optim.SGD(model.parameters())
    y = serrate.parallelize(model, (x,), mesh, ROWS)(x)
    with pytest.raises(serrate.Error, match="second derivatives"):
        torch.autograd.grad(y.sum(), model[0].weight, create_graph=True)
    with pytest.raises(serrate.Error, match="make the optimizer afterwards"):
        optimizer.step()
    with pytest.raises(serrate.Error, match="a DTensor already"):
        serrate.parallelize(model, (x,), mesh, ROWS)
    model = mlp()
    weights = [model[0].weight]
    model[1].register_forward_hook(lambda module, x, y: y * weights[0].sum())
    with pytest.raises(serrate.Error, match=r"holds 0\.weight outside its parameters"):
        serrate.parallelize(model, (x,), mesh, ROWS)


@case
def a_sparse_lookup_has_a_dense_gradient():
    ids = torch.randint(9, (6,))
    model, eager = pair(torch.nn.Embedding(9, 4, sparse=True), (ids,), line(), {"input": "S(0)"})
    model(mine(ids, line())).square().sum().backward(), eager(ids).square().sum().backward()
    assert_close(model.weight.grad, eager.weight.grad.to_dense())


@case
def one_tensor_is_not_split_in_two_ways():
    model, x = nn.Bilinear(6, 6, 2), torch.ones(4, 6)
    placements = {"input1": [Shard(0)], "input2": [Shard(1)]}
    serrate.parallelize(model, (x, x.clone()), line(), placements)
    with pytest.raises(serrate.Error, match="the same tensor as an argument"):
        model(x, x)


main()
