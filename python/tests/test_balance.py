"""With `balance=True` the devices have equal work, and the results are the same."""

import fbgemm_gpu  # noqa: F401
import pytest
import torch
from against_eager import assert_matches, kinds
from on_ranks import run_graphs
from torch.nn import functional

import serrate

fbgemm = torch.ops.fbgemm
WIDTH, SIZE = 256, 16


def skewed(rows):
    torch.manual_seed(0)
    return (torch.rand(rows) ** 4 * WIDTH).long().sort().values


def attend(x, lengths, weights):
    q, k, v = ((x @ each).unflatten(2, (2, -1)).transpose(1, 2) for each in weights)
    is_token = torch.arange(WIDTH) < lengths[:, None]
    scores = functional.silu(q @ k.mT) * is_token[:, None, None]
    return (x + (scores @ v).transpose(1, 2).flatten(2) / WIDTH) * is_token[..., None]


def padded(lengths, x, weights):
    return attend(attend(x, lengths, weights), lengths, weights)


def jagged(lengths, x, weights):
    offsets = [fbgemm.asynchronous_complete_cumsum(lengths)]
    y = attend(fbgemm.jagged_to_padded_dense(x, offsets, [WIDTH]), lengths, weights)
    return fbgemm.dense_to_jagged(y, offsets, x.shape[0])[0]


def gradients(lengths, x, weights):
    leaves = [each.detach().requires_grad_() for each in (x, weights)]
    return torch.autograd.grad(jagged(lengths, *leaves).sin().sum(), leaves)


def per_token(lengths, x, weights):
    """It has a term that tells each token's place, and one that tells each row's."""
    y = (x @ weights[0] + torch.arange(x.shape[0])[:, None] / 100).sin() @ weights[1]
    return torch.segment_reduce(y, "sum", lengths=lengths).cumsum(0)


def arguments(function, lengths):
    rows = (len(lengths), WIDTH) if function is padded else (int(lengths.sum()),)
    return lengths, torch.randn(*rows, SIZE), torch.randn(3, SIZE, SIZE) / SIZE


@pytest.mark.parametrize("function", [padded, jagged, gradients, per_token])
def test_the_busiest_device_does_its_share(function):
    args, placements = arguments(function, skewed(62)), {"lengths": "S(0)", "weights": "R"}

    def count_flops(devices, **options):
        program = serrate.from_torch(function, args, serrate.Mesh(x=devices), placements, **options)
        assert_matches(program, function, *args, tolerance=1e-3)
        return program, program.last_run.contraction_flops

    program, busiest = count_flops(4, balance=True)
    assert busiest <= 1.05 * count_flops(1)[1] / 4 < count_flops(4)[1] / 2
    assert "route" in kinds(program)
    for lengths in [9, 0, 200], [0, 0, 0, 0, 7], [3] * 9:
        other = arguments(function, torch.tensor(lengths))
        assert_matches(program, function, *other, tolerance=1e-3)


def test_as_graphs():
    args = arguments(jagged, skewed(11))
    program = serrate.from_torch(jagged, args, serrate.Mesh(x=3), {"lengths": "S(0)"}, balance=True)
    torch.testing.assert_close(run_graphs(program, *args), [jagged(*args)], rtol=1e-3, atol=1e-4)


def test_rows_that_nothing_splits_stay_as_they_are():
    args = arguments(jagged, skewed(11))
    plan = serrate.from_torch(jagged, args, serrate.Mesh(x=3), balance=True).plan()
    assert not plan.collectives
    assert "no annotation splits them" in str(plan.remarks)
