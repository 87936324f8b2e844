"""Lookups, sorts and writes send what they must, and give eager's values also as graphs."""

import re

import pytest
import torch
from against_eager import assert_matches, kinds
from on_ranks import run_graphs
from torch.nn import functional

import serrate

MESH = serrate.Mesh(x=4)
ROWS, SIZE = 2003, 48
LENGTHS = torch.arange(61) * 7 % 23
COUNT = int(LENGTHS.sum())


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def check(function, args, split, tolerance=1e-4):
    """`split` names arguments whose rows are split, or maps them to placements."""
    placements = split if isinstance(split, dict) else dict.fromkeys(split.split(), "S(0)")
    program = serrate.from_torch(function, args, MESH, placements)
    assert_matches(program, function, *args, tolerance=tolerance)
    return program


def check_graphs(program, function, args):
    expected = function(*args)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    torch.testing.assert_close(run_graphs(program, *args), expected, rtol=1e-3, atol=1e-4)


def look_up(ids, table):
    return functional.embedding(ids, table)


def test_each_id_goes_to_its_owner_once():
    args = torch.randperm(ROWS)[:800], torch.randn(ROWS, SIZE)
    program = check(look_up, args, "ids table")
    assert kinds(program) == ["all_to_all", "route", "route"]
    assert program.last_run.bytes_sent < 200 * (8 + 4 * SIZE)
    assert program.plan().expected_bytes_sent == pytest.approx(program.last_run.bytes_sent, 0.2)
    check_graphs(program, look_up, args)

    assert_matches(program, look_up, torch.full((800,), 1700), args[1])
    assert program.last_run.bytes_sent == 3 * 8 + 3 * 4 * SIZE


@pytest.mark.parametrize("ids", [torch.arange(500), torch.tensor([2002, 0]), torch.arange(0)])
def test_ids_for_one_owner_and_empty_shards(ids):
    table = torch.randn(ROWS, SIZE)
    program = check(look_up, (torch.randint(ROWS, (800,)), table), "ids table")
    assert_matches(program, look_up, ids, table)


@pytest.mark.parametrize("wrong", [-1, ROWS])
def test_an_id_out_of_range_fails_all_devices(wrong):
    ids, table = torch.randint(ROWS, (800,)), torch.randn(ROWS, SIZE)
    program = check(look_up, (ids, table), "ids table")
    ids[700] = wrong
    with pytest.raises(serrate.Error, match="an index is out of range"):
        program(ids, table)
    with pytest.raises(RuntimeError, match="an index is out of range"):
        run_graphs(program, ids, table)


@pytest.mark.parametrize("mode", ["sum", "weighted", "mean"])
def test_owners_pool_bags_and_take_their_gradients(mode):
    def step(lengths, ids, weights, table):
        table, offsets = table.detach().requires_grad_(), functional.pad(lengths.cumsum(0), (1, 0))
        options = (
            {"mode": "sum", "per_sample_weights": weights} if mode == "weighted" else {"mode": mode}
        )
        bags = functional.embedding_bag(ids, table, offsets, include_last_offset=True, **options)
        return bags.detach(), *torch.autograd.grad(bags.sin().sum(), table)

    args = LENGTHS, torch.randint(ROWS, (COUNT,)), torch.randn(COUNT), torch.randn(ROWS, SIZE)
    program = check(step, args, "lengths table")
    assert "route" in kinds(program)
    # Each way, a device sends at most one vector for each bag of another.
    assert program.last_run.bytes_sent < 2 * 48 * 4 * SIZE + 16 * COUNT / 4
    check_graphs(program, step, args)


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_bags_of_one_length(mode):
    def step(ids, table):
        bags = functional.embedding_bag(ids, table := table.detach().requires_grad_(), mode=mode)
        return bags.detach(), *torch.autograd.grad(bags.sin().sum(), table)

    program = check(step, (torch.randint(ROWS, (61, 40)), torch.randn(ROWS, SIZE)), "ids table")
    assert program.last_run.bytes_sent < 2 * 48 * 4 * SIZE + 16 * 640


@pytest.mark.parametrize(
    ("how", "include_self"), [("amax", True), ("prod", False), ("mean", False)]
)
def test_rows_that_are_reduced_into_a_table(how, include_self):
    def reduce(table, at, rows):
        return table.index_reduce(0, at, rows, how, include_self=include_self)

    args = torch.randn(ROWS, SIZE), torch.randint(ROWS, (301,)), torch.randn(301, SIZE)
    assert check(reduce, args, "table at rows").last_run.bytes_sent < 500 * 4 * SIZE


def test_a_routed_sum_keeps_the_sign_of_a_zero():
    args = torch.arange(1000) * 2, -torch.zeros(ROWS, SIZE), -torch.zeros(1000, SIZE)
    program = check(lambda at, table, rows: table.index_add(0, at, rows), args, "at table rows")
    assert "route" in kinds(program)
    assert program(*args).signbit().all()


def test_a_table_without_a_placement_stays_whole():
    def gradient(ids, table):
        table = table.detach().requires_grad_()
        return torch.autograd.grad(look_up(ids, table).sin().sum(), table)[0]

    program = check(gradient, (torch.randint(ROWS, (99,)), torch.randn(ROWS, SIZE)), "ids")
    assert "route" not in kinds(program)


def test_messages_along_edges():
    def convolve(nodes, sources, targets):
        return nodes.index_add(0, targets, nodes[sources].tanh())

    args = torch.randn(ROWS, SIZE), *torch.randint(ROWS, (2, 600))
    program = check(convolve, args, "nodes sources targets")
    assert program.last_run.bytes_sent < 2 * 150 * (8 + 4 * SIZE)


def test_tokens_visit_their_experts():
    def layer(x, router, experts):
        gates, chosen = (x @ router).softmax(1).topk(2)
        experts_of_pairs, order = chosen.flatten().sort(stable=True)
        ends = torch.searchsorted(experts_of_pairs, torch.arange(8), right=True).int()
        y = torch._grouped_mm(x[order // 2].bfloat16(), experts.bfloat16(), ends)
        return x.index_add(0, order // 2, y * gates.flatten()[order, None])

    args = torch.randn(600, 256), torch.randn(256, 8), torch.randn(8, 256, 256) / 16
    program = check(layer, args, {"x": "S(0)", "router": "R", "experts": "S(0)"}, 2e-2)
    assert program.last_run.bytes_sent < 300 * 2 * 4 * 256


def test_mixtrals_experts_are_routed():
    from transformers import MixtralConfig
    from transformers.models.mixtral.modeling_mixtral import MixtralSparseMoeBlock

    config = MixtralConfig(hidden_size=256, intermediate_size=256, num_local_experts=8)
    config._experts_implementation = "grouped_mm"
    block = MixtralSparseMoeBlock(config).bfloat16().requires_grad_(False).eval()
    for weight in block.parameters():
        weight.normal_(std=1 / 16)
    # Whole numbers make the router's scores exact, so that both choose the same experts.
    block.gate.weight.copy_(torch.eye(8, 256))
    tokens = torch.randn(6, 100, 256).bfloat16()
    tokens[..., :8] = torch.rand(6, 100, 8).argsort()
    placements = {"hidden_states": "S(0)", "gate.weight": "R", "experts.*": "S(0)"}
    program = serrate.from_torch(block, (tokens,), MESH, placements)
    torch.testing.assert_close(program(tokens), block(tokens), rtol=0.05, atol=0.05)
    assert "route" in [x.kind for x in program.plan().collectives]
    assert program.last_run.bytes_sent < 2 * tokens.nbytes


def test_rows_that_are_overwritten_are_all_that_moves():
    args = torch.randn(ROWS, SIZE), torch.tensor([5, 1999, 700, 0]), -torch.zeros(4, SIZE)
    placements = {"table": "S(0)", "at": "R", "rows": "S(0)"}
    program = check(lambda table, at, rows: table.index_copy(0, at, rows), args, placements)
    assert program.plan().bytes_sent <= 4 * 4 * SIZE
    assert program(*args)[args[1]].signbit().all()


@pytest.mark.parametrize(
    "select",
    [
        lambda lengths, x: x[torch.arange(23) < lengths[:, None]].exp(),
        lambda lengths, x: x[:, 0].repeat_interleave(lengths, 0),
    ],
)
def test_entries_of_a_devices_own_rows_stay(select):
    program = check(select, (LENGTHS[:60], torch.randn(60, 23, SIZE)), "lengths x")
    assert program.last_run.bytes_sent < 200


def awkward(count):
    x = torch.randn(count).round(decimals=1)
    x[::97], x[5::101], x[7::103] = torch.nan, -0.0, torch.inf
    return x


@pytest.mark.parametrize("descending", [False, True])
def test_a_split_vector_is_sorted_without_being_gathered(descending):
    def sort(x):
        return tuple(x.sort(stable=True, descending=descending))

    program = check(sort, (awkward(20001),), "x")
    assert "route" in kinds(program)
    assert program.last_run.bytes_sent < 1.2 * 5001 * 12
    for count in (0, 2, 5, 333):
        assert_matches(program, sort, awkward(count))
    check_graphs(program, sort, (torch.randn(1001).round(),))


def test_the_best_entries_and_the_places_among_bounds():
    def rank(x, bounds):
        best, order = x.topk(5)
        return best, order, torch.searchsorted(bounds, best)

    args = torch.randn(3, 4001), torch.randn(3001).sort().values
    program = check(rank, args, {"x": "S(1)", "bounds": "S(0)"})
    assert program.plan().bytes_sent < 1000
    check_graphs(program, rank, args)


@pytest.mark.parametrize("x", [torch.arange(3001) * 7 % 113, torch.tensor([2.0, -1, 2, 0, 2])])
def test_unique(x):
    check(lambda x: x.unique(return_inverse=True, return_counts=True), (x,), "x")


@pytest.mark.parametrize(
    "function",
    [
        *(
            lambda x, mode=mode: functional.pad(x, (3, 2), mode)
            for mode in ("reflect", "replicate", "circular")
        ),
        lambda x: functional.max_pool1d(x, 3, 2, 1),
    ],
)
def test_edges_and_windows_move_only_halos(function):
    def step(x):
        y = function(x := x.detach().requires_grad_())
        return y.detach(), *torch.autograd.grad(y.square().sum(), x)

    program = check(step, (torch.randn(2, 3, 401),), {"x": "S(2)"})
    assert program.plan().bytes_sent < 0.5 * 2 * 3 * 100 * 4


@pytest.mark.parametrize(("heads", "memory"), [(4, 1e9), (1, 1e9), (1, 1.3e5)])
def test_attention_along_a_split_sequence(heads, memory):
    def step(q, k, v):
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        y = functional.scaled_dot_product_attention(*leaves, is_causal=True)
        return y.detach(), *torch.autograd.grad(y.square().sum(), leaves)

    hardware = {
        "flops": {"f32": 1e9},
        "memory": {"size": memory, "bandwidth": 1e9},
        "launch_overhead": 1e-6,
        "network": [{"bandwidth": 1e9, "latency": 1e-6}],
    }
    args, placements = tuple(torch.randn(3, 1, heads, 773, 8)), dict.fromkeys("qkv", "S(2)")
    program = serrate.from_torch(step, args, MESH, placements, hardware=hardware)
    assert_matches(program, step, *args, tolerance=1e-4)
    check_graphs(program, step, args)
    strategy = "swap" if heads == 4 else "plain" if memory == 1e9 else "ring"
    assert re.search(f"serrate.attention.*strategy<{strategy}", program.mlir("propagate"))
    if memory == 1e9:
        assert program.last_run.contraction_flops < 0.65 * 14 * heads * 773 * 773 * 8 / 4
