"""Padded models on the true lengths of their rows."""

import pytest
import torch
from padded_programs import compare

import serrate


def test_random_models_keep_their_values():
    assert sum(map(compare, range(16))) >= 8


@pytest.mark.parametrize(("low", "is_skipped"), [(-torch.inf, True), (-3.0, False)])
def test_keys_are_skipped_only_under_a_full_mask(low, is_skipped):
    def pool(x, mask, weight):
        h = (x @ weight).tanh()
        return (h.sum(2).masked_fill(mask == 0, low).softmax(1)[..., None] * h).sum(1)

    # One row has a hole, and one has no entry, which makes it NaN under a full mask.
    mask = torch.tensor([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
    args = torch.randn(3, 4, 5), mask, torch.randn(5, 2)
    mesh = serrate.Mesh(data=4)
    program = serrate.from_torch(pool, args, mesh, {"mask": "S(0)"}, hardware="host")
    assert ("serrate.bounded" in program.mlir("normalize")) == is_skipped
    torch.testing.assert_close(program(*args), pool(*args), equal_nan=True)
