"""Runs a model sharded and in eager PyTorch, and compares."""

import random

import torch
from torch.utils import _pytree as pytree

import serrate

MESH = serrate.Mesh(data=2, model=2)


class Calling(torch.nn.Module):
    """A module goes through torch.export, which a bare function does not."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *x):
        return self.function(*x)


def random_placements(seed, tensors):
    """Sizes of 3 on both axes leave a shard empty."""
    choose = random.Random(seed).choice
    return {
        f"x.{position}": [choose(["R", *(f"S({dim})" for dim in range(x.dim()))]) for _ in range(2)]
        for position, x in enumerate(tensors)
    }


def copies(nest):
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), nest)


def assert_matches(program, model, *args, tolerance=None, **kwargs):
    """Compares the results, and also what becomes of the arguments."""
    ours, theirs = copies((args, kwargs)), copies((args, kwargs))
    got, expected = program(*ours[0], **ours[1]), model(*theirs[0], **theirs[1])
    tolerance = tolerance or 2e-5
    torch.testing.assert_close(
        (got, ours), (expected, theirs), rtol=10 * tolerance, atol=tolerance, equal_nan=True
    )


def is_opaque(program):
    """Whether it calls PyTorch for some op."""
    return "serrate.host_op" in program.mlir


def kinds(program):
    return [collective.kind for collective in program.plan().collectives]


def count_traces(model):
    """A list that grows each time the model's Python runs."""
    calls = []
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    return calls
