"""Segments, bags and adaptive pools against eager, with their gradients."""

import pytest
import torch
from against_eager import MESH, assert_matches, is_opaque, kinds, random_placements
from torch.nn import functional as F

import serrate

T, NAN = torch.tensor, torch.nan
ROWS = serrate.Mesh(data=4)
# The last two leave devices without rows, and without tokens.
LENGTHS = [T([3, 0, 2, 6, 1, 4, 0, 5, 2]), T([2, 7, 1]), T([0, 0, 0, 0, 4, 3])]


def with_gradients(function):
    def both(*x):
        x = [t.detach().requires_grad_(t.is_floating_point()) for t in x]
        results = torch.utils._pytree.tree_leaves(function(*x))
        leaves, gradients = [t for t in x if t.requires_grad], []
        for y in (y for y in results if y.requires_grad):
            weights = (2 * y.detach().nan_to_num(1, 2, 3)).cos()
            gradients.append(torch.autograd.grad(y, leaves, weights, True, allow_unused=True))
        return [y.detach() for y in results], gradients

    return both


def check(function, batches, placements, mesh=ROWS):
    model = with_gradients(function)
    program = serrate.from_torch(model, batches[0], mesh, placements)
    for batch in batches:
        assert_matches(program, model, *batch)
    assert not is_opaque(program)
    return program


def keeps_values_in_place(program, position):
    """What moves tokens sends a number of bytes that only the data can tell."""
    plan = program.plan()
    is_cut_by_rows = "by j" in plan.arguments[position].sharding
    return is_cut_by_rows and all(c.bytes_sent is not None for c in plan.collectives)


def with_ties(*shape):
    """Small whole numbers, among which are zeros and a few NaNs."""
    numbers = torch.randint(-20, 21, shape, generator=torch.manual_seed(sum(shape)))
    return (numbers // 7).float().masked_fill(numbers.abs() > 19, NAN)


def offsets_of(lengths):
    return F.pad(lengths.cumsum(-1), (1, 0))


@pytest.mark.parametrize("kind", ["sum", "mean", "amax", "min", "prod"])
def test_segments(kind):
    def reduce(x, n):
        return [torch.segment_reduce(x, kind, lengths=n, initial=i) for i in (None, 0.5)]

    batches = [(with_ties(int(n.sum()), 3), n) for n in LENGTHS]
    program = check(reduce, batches, {"x.1": "S(0)"})
    assert keeps_values_in_place(program, 0)


def test_the_gradient_of_segments_sends_no_more_for_more_rows():
    model = with_gradients(lambda x, n: torch.segment_reduce(x, "max", lengths=n))
    sent = set()
    for rows in (8, 800):
        arguments = torch.ones(3 * rows, 5), torch.full([rows], 3)
        sent.add(serrate.from_torch(model, arguments, ROWS, {"x.1": "S(0)"}).plan().bytes_sent)
    assert len(sent) == 1


def test_values_outside_all_segments():
    def reduce(x, offsets):
        return [torch.segment_reduce(x, kind, offsets=offsets) for kind in ("mean", "max", "prod")]

    batches = [(with_ties(int(n.sum()) + 5), offsets_of(n).int() + 2) for n in LENGTHS]
    check(reduce, batches, {"x.1": "S(0)"})


@pytest.mark.parametrize("given", ["lengths", "offsets"])
def test_segments_along_a_later_axis(given):
    def reduce(x, n):
        return [torch.segment_reduce(x, k, axis=1, **{given: n}) for k in ("mean", "amin", "prod")]

    lengths = T([[2, 0, 5], [0, 0, 7], [3, 3, 1]])
    batch = with_ties(3, 7, 2), lengths if given == "lengths" else offsets_of(lengths).clamp(1, 6)
    check(reduce, [batch], {"x.0": "S(0), S(1)", "x.1": "S(1), R"}, MESH)


def bag_batches(has_last):
    for n in LENGTHS:
        table, count = with_ties(7, 3), int(n.sum())
        yield (
            table,
            torch.randint(7, [count]),
            offsets_of(n)[: len(n) + has_last],
            torch.randn(count),
        )


@pytest.mark.parametrize(
    ("mode", "options", "placements"),
    [
        ("sum", {"include_last_offset": True}, {"x.2": "S(0)"}),
        ("sum", {"padding_idx": 2, "scale_grad_by_freq": True}, {"x.0": "S(0)"}),
        ("mean", {"padding_idx": -1, "include_last_offset": True}, {"x.2": "S(0)"}),
        ("max", {"include_last_offset": True}, {"x.2": "S(0)"}),
        ("max", {"padding_idx": 2}, {"x.0": "S(0)", "x.1": "S(0)"}),
    ],
)
def test_bags(mode, options, placements):
    def pool(table, ids, offsets, weights):
        weights = weights if mode == "sum" else None
        return F.embedding_bag(
            ids, table, offsets, mode=mode, per_sample_weights=weights, **options
        )

    program = check(pool, list(bag_batches("include_last_offset" in options)), placements)
    assert keeps_values_in_place(program, 1) or "x.2" not in placements


def test_bags_of_one_size():
    def pool(table, ids, weights):
        weighted = F.embedding_bag(ids, table, mode="sum", per_sample_weights=weights)
        return weighted, F.embedding_bag(ids, table, mode="max")

    batch = with_ties(7, 3), torch.randint(7, [3, 5]).int(), torch.randn(3, 5)
    check(pool, [batch], {"x.0": "S(1), R", "x.1": "R, S(0)"}, MESH)


@pytest.mark.parametrize("order", [2, 1, 0.5, torch.inf])
def test_lookups_that_limit_norms_write_the_table(order):
    def look_up(table, ids):
        limits = {"max_norm": 1.5, "norm_type": order}
        return F.embedding(ids[0], table, **limits), F.embedding_bag(ids[1:], table, **limits)

    torch.manual_seed(0)
    batch = torch.randn(13, 3), torch.randint(13, [3, 4])
    check(look_up, [batch], random_placements(order, batch), MESH)


@pytest.mark.parametrize(
    ("sizes", "shapes"),
    [
        ([4], [(3, 2, 11), (2, 3, 8), (2, 2, 3)]),
        ([3, 8], [(3, 2, 7, 4)]),
        ([2, None], [(3, 6, 5)]),
        ([2, 3, 1], [(3, 2, 4, 5, 3)]),
    ],
)
def test_adaptive_pools(sizes, shapes):
    def pool(x):
        average, maximum = (getattr(F, f"adaptive_{k}_pool{len(sizes)}d") for k in ("avg", "max"))
        return average(x, sizes), maximum(x, sizes, return_indices=True)

    batches = [(with_ties(*shape),) for shape in shapes]
    check(pool, batches, {"x.0": "S(0), S(-1)"}, MESH)
    assert not kinds(check(pool, batches[:1], {"x.0": "S(0)"}))


def test_a_max_pool_gives_the_position_of_its_last_nan():
    image = T([[[1, NAN, NAN, 2], [3, 3, NAN, 0]]])
    check(lambda x: F.max_pool2d(x, 2, 1, return_indices=True), [(image,)], {"x.0": "S(2)"})
