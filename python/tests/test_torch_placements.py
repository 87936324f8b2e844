"""Placements as people type them."""

import pytest
import torch
from jax.sharding import PartitionSpec

import serrate


@pytest.mark.parametrize("placement", ["shard(0)", " s( 0 ) ", PartitionSpec("data"), [0, -1]])
def test_other_spellings(placement):
    """The last is Paddle's dims_mapping."""
    model, mesh = torch.nn.Linear(4, 4), serrate.Mesh(data=2)
    program = serrate.from_torch(model, (torch.ones(7, 4),), mesh, {"input": placement})
    assert [4, 4] in [argument["local_shape"] for argument in program.plan().arguments]
