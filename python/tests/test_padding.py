"""Padded models on the true lengths of their rows."""

import pytest
import torch
from on_ranks import run_graphs
from padded_programs import compare
from torch.nn import functional

import serrate

MESH, WIDTH = serrate.Mesh(data=2), 40
LENGTHS = torch.tensor([3, 1, 9, 2, 5])


def draw():
    torch.manual_seed(0)
    return torch.randn(5, WIDTH, 8), LENGTHS, torch.randn(8, 8) / 3


def share_of_flops(model, args, placements=None):
    """Of those under `keep_padding`, after checking the values."""
    flops = []
    for keeps in (False, True):
        program = serrate.from_torch(model, args, MESH, placements or {}, keep_padding=keeps)
        torch.testing.assert_close(
            program(*args), model(*args), equal_nan=True, atol=1e-4, rtol=1e-4
        )
        flops.append(program.last_run.contraction_flops)
    return flops[0] / flops[1]


@pytest.mark.parametrize("first", [0, 8])
def test_random_models_keep_their_values(first):
    assert sum(bool(compare(seed)) for seed in range(first, first + 8)) >= 4


@pytest.mark.parametrize("low", [-torch.inf, -1e4, torch.finfo(torch.float32).min, -3.0])
def test_keys_are_skipped_only_under_a_strong_mask(low):
    def pool(x, mask, weight):
        h = (x @ weight).tanh()
        return (h.sum(2).masked_fill(mask == 0, low).softmax(1)[..., None] * h).sum(1)

    # One row has a hole, and one has no entry, so that its padding gets all the weight.
    mask = torch.tensor([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 0, 0]])
    share = share_of_flops(pool, (torch.randn(3, 4, 5), mask, torch.randn(5, 2)), {"mask": "S(0)"})
    assert (share < 1) == (low < -3)


@pytest.mark.parametrize(("diagonal", "is_skipped"), [(0, True), (1, False)])
def test_a_causal_mask_hides_the_padded_keys_of_a_training_step(diagonal, is_skipped):
    def step(x, lengths, weight):
        weight = weight.detach().requires_grad_()
        for _ in range(2):
            q = (x @ weight)[:, None]
            seen = torch.ones(WIDTH, WIDTH, dtype=torch.bool).tril(diagonal)
            x = x + functional.scaled_dot_product_attention(q, q, q, seen)[:, 0]
        loss = (x * (torch.arange(WIDTH) < lengths[:, None])[..., None]).square().mean()
        return loss.detach(), *torch.autograd.grad(loss, weight)

    assert (share_of_flops(step, draw(), {"lengths": "S(0)"}) < 0.1) == is_skipped


def test_a_bias_that_the_rows_share_is_learned_without_a_row_loop():
    def step(x, lengths, weight, bias):
        bias, kept = bias.detach().requires_grad_(), torch.arange(WIDTH) < lengths[:, None]
        q = x @ weight * kept[..., None]
        y = functional.silu(q @ q.mT + bias) @ q * kept[..., None]
        return torch.autograd.grad(y.sin().sum(), bias)

    args = *draw(), torch.randn(WIDTH, WIDTH)
    assert share_of_flops(step, args, {"lengths": "S(0)"}) < 0.1
    assert "@rows" not in serrate.from_torch(step, args, MESH).mlir("normalize")


def test_a_language_models_loss_hides_its_padding():
    def loss(x, mask, weight, labels):
        losses = functional.cross_entropy((x @ weight).mT, labels, reduction="none")
        return (losses * mask).sum() / mask.sum()

    x, lengths, weight = draw()
    mask = (torch.arange(WIDTH) < lengths[:, None]).float()
    assert share_of_flops(loss, (x, mask, weight, torch.randint(8, mask.shape))) < 0.2


@pytest.mark.parametrize(
    ("pick", "is_skipped"),
    [
        (lambda x, lengths: x[:, 0], True),
        (lambda x, lengths: x[:, 1], False),
        (lambda x, lengths: x[torch.arange(5), lengths - 1], True),
        (lambda x, lengths: x[torch.arange(5), lengths - 2], False),
        (lambda x, lengths: x[torch.arange(5), lengths], False),
    ],
)
def test_a_rows_first_or_last_entry_is_no_padding(pick, is_skipped):
    def step(x, lengths, weight):
        weight, kept = weight.detach().requires_grad_(), torch.arange(WIDTH) < lengths[:, None]
        q = (x @ weight).tanh()
        y = (q @ q.mT * kept[:, None] @ q / WIDTH + q) @ weight
        return (y := pick(y, lengths)).detach(), *torch.autograd.grad(y.sin().sum(), weight)

    x, lengths, weight = draw()
    assert (share_of_flops(step, (x, lengths, weight)) < 0.1) == is_skipped
    # The entry of an empty row is padding.
    args = x, torch.tensor([3, 1, 0, 2, 5]), weight
    program = serrate.from_torch(step, args, MESH)
    torch.testing.assert_close(program(*args), step(*args), atol=1e-4, rtol=1e-4)


def test_each_tower_has_its_own_lengths():
    def towers(x, lengths, weight, y, others):
        def pool(x, lengths):
            return ((x @ weight).tanh() * (torch.arange(WIDTH) < lengths[:, None])[..., None]).sum(
                1
            )

        return (pool(x, lengths) * pool(y, others)).sum(1)

    assert share_of_flops(towers, (*draw(), torch.randn(5, WIDTH, 8), LENGTHS + 1)) < 0.2


def test_a_query_without_keys_gets_the_padded_result():
    def attend(x, lengths, weight):
        positions, x = torch.arange(WIDTH), x @ weight
        kept = positions < lengths[:, None]
        seen = kept[:, None] & (positions < positions[:, None])
        return (x @ x.mT).masked_fill(~seen, -1e9).softmax(2) @ x * kept[..., None]

    program = serrate.from_torch(attend, draw(), MESH)
    assert "--keep-padding" in program.mlir("normalize")
    torch.testing.assert_close(program(*draw()), attend(*draw()))


def test_a_graph_takes_rows_in_buckets_to_the_fused_kernels():
    def step(x, lengths, weight):
        weight, kept = weight.detach().requires_grad_(), torch.arange(WIDTH) < lengths[:, None]
        q = (x @ weight).unflatten(2, (2, 4)).transpose(1, 2)
        y = functional.scaled_dot_product_attention(q, q.sin(), q.cos(), kept[:, None, None])
        loss = (y * kept[:, None, :, None]).square().sum()
        return [loss.detach(), *torch.autograd.grad(loss, weight)]

    program = serrate.from_torch(step, draw(), serrate.Mesh(data=4), {"lengths": "S(0)"})
    assert "flash_attention_for_cpu_backward" in program.to_torch(rank=0).code
    torch.testing.assert_close(run_graphs(program, *draw()), step(*draw()), atol=1e-4, rtol=1e-4)
