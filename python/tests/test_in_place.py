"""Programs that write their arguments where those lie, and large results into whole arrays."""

import random

import pytest
import torch
from against_eager import MESH, Calling, random_placements

import serrate

# Each changes `a`, `b` or both. Many read an entry that another device, or a later turn, writes.
STEPS = {
    "scale": lambda a, b: a.mul_(0.5),
    "momentum": lambda a, b: a.sub_(b.mul_(0.9).add_(a), alpha=0.1),
    "old value": lambda a, b: (lambda old: (a.add_(1), b.copy_(old * 2)))(a.clone()),
    "swap": lambda a, b: (lambda old: (a.copy_(b), b.copy_(old)))(a.clone()),
    "transpose": lambda a, b: a.copy_(a.T.clone()),
    "other's transpose": lambda a, b: (a.add_(b.T), b.add_(1)),
    "flip": lambda a, b: a.add_(a.flip(0)),
    "roll": lambda a, b: b.copy_(b.roll(1, 1)),
    "first row": lambda a, b: a.sub_(a[:1].clone()),
    "first column": lambda a, b: (b.mul_(a[:, :1]), a.add_(2)),
    "mean": lambda a, b: a.sub_(a.mean(0)),
    "product": lambda a, b: a.copy_(a @ b / len(a)),
    "slice": lambda a, b: a[1:].add_(b[:-1]),
    "fill": lambda a, b: b.fill_(3),
    "one row": lambda a, b: a.index_copy_(0, b[0, :1].sign().long().abs(), b[2:3]),
    "two slices": lambda a, b: (a[:, 1:].copy_(b[:, :-1]), a[:2].copy_(b[1:3])),
}


def strided(x, how):
    if how == "transposed":
        return x.T.contiguous().T
    wide = torch.zeros(len(x), 2 * len(x))
    return {"dense": x.clone(), "gaps": wide[:, : len(x)], "steps": wide[:, ::2]}[how].copy_(x)


@pytest.mark.parametrize("seed", range(2 * len(STEPS)))
def test_random_updates_match_eager(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    names = [*rng.sample(list(STEPS), seed // len(STEPS) * 2), list(STEPS)[seed % len(STEPS)]]

    def step(a, b):
        before = a * b
        for name in names:
            STEPS[name](a, b)
        return before, a + b

    # The smallest size leaves shards empty, and the largest has results that are not joined.
    size = rng.choice([3, 8, 131])
    theirs = [torch.randn(size, size) for _ in range(2)]
    ours = [
        strided(x, rng.choice(["dense", "dense", "transposed", "gaps", "steps"])) for x in theirs
    ]
    program = serrate.from_torch(Calling(step), tuple(ours), MESH, random_placements(seed, ours))
    for _ in range(2):
        got, expected = (program(*ours), ours), (step(*theirs), theirs)
        torch.testing.assert_close(
            got, expected, rtol=1e-4, atol=1e-4, msg=lambda x: f"{names} {x}"
        )


def test_an_update_takes_no_memory_of_its_own():
    weight, moment, gradient = torch.zeros(256, 256), torch.ones(256, 256), torch.ones(256, 256)

    def step(gradient):
        weight.sub_(moment.mul_(3).add_(gradient) / (gradient.abs() + 1))

    program = serrate.from_torch(step, (gradient,), MESH, {"gradient": "S(0), S(1)"})
    version = weight._version
    program(gradient)
    assert (weight == -2).all() and (moment == 4).all()
    assert weight._version > version
    assert program.last_run.peak_bytes == 3 * weight.nbytes / 4


def test_a_failed_step_changes_nothing():
    def step(weight, table, ids):
        weight.add_(1)
        return table[ids].sum()

    weight, table = torch.zeros(64, 64), torch.ones(4)
    placements = {"weight": "S(0), S(1)", "ids": "S(0), S(0)"}
    program = serrate.from_torch(step, (weight, table, torch.arange(4)), MESH, placements)
    with pytest.raises(serrate.Error, match="out of"):
        program(weight, table, torch.tensor([0, 1, 2, 9]))
    assert not weight.any()
    assert program(weight, table, torch.arange(4)) == 4
    assert (weight == 1).all()


def attend(cache, position, key, ids):
    cache.index_copy_(2, position, key)
    return (key @ cache.transpose(2, 3))[..., ids]


@pytest.mark.parametrize("place", ["S(0), S(1)", "R, S(1)", "R, R", "S(2), S(3)"])
def test_a_cache_is_written_where_it_lies_and_restored_after_an_error(place):
    cache, key, ids = torch.randn(3, 3, 301, 16), torch.randn(3, 3, 1, 16), torch.arange(9)
    eager, placements = cache.clone(), {"cache": place}
    program = serrate.from_torch(attend, (cache, torch.tensor([5]), key, ids), MESH, placements)
    for position in torch.tensor([[0], [300], [151]]):
        args = position, torch.randn_like(key), ids
        torch.testing.assert_close(program(cache, *args), attend(eager, *args))
        assert torch.equal(cache, eager)
    if "S(2)" not in place:
        shard = torch.Size(map(int, program.plan().arguments[0].local_shape)).numel() * 4
        assert program.last_run.peak_bytes < 1.5 * shard
    for position, wanted in (7, ids + 300), (301, ids):
        with pytest.raises(serrate.Error, match="out of"):
            program(cache, torch.tensor([position]), key, wanted)
        assert torch.equal(cache, eager)


@pytest.mark.parametrize("rows", [1, 3, 16, 17, 70])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_weight_at_an_odd_address(rows, is_transposed):
    weight = torch.frombuffer(bytearray(4 * 67 * 67 + 1), dtype=torch.float32, offset=1)
    weight = weight.view(67, 67).copy_(values := torch.randn(67, 67))

    def multiply(x, weight):
        return x @ (weight.T if is_transposed else weight)

    x = torch.randn(rows, 67)
    program = serrate.from_torch(multiply, (x, weight), MESH, {"weight": "R, S(0)"})
    torch.testing.assert_close(program(x, weight), multiply(x, values), rtol=1e-4, atol=1e-4)
