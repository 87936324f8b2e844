"""Embedding tables: where they lie, the routes that they share, and steps on their touched rows."""

import copy
import pickle

import pytest
import torch
from against_eager import assert_matches, kinds, traces
from on_ranks import run_graphs
from torch import nn
from torch.nn import functional

import serrate

ROWS, WIDTH, BAGS = 20_003, 16, 37
MESH = serrate.Mesh(x=4)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def computes_only_rows(program):
    return "tensor.scatter" in program.mlir("partition")


def bags(count=BAGS, rows=ROWS):
    lengths = torch.randint(6, (count,))
    ids = torch.randint(rows, (int(lengths.sum()),))
    ids[::3] = 7
    return lengths, ids


class Pooled(nn.Module):
    def __init__(self, rows=ROWS, width=WIDTH, **options):
        super().__init__()
        self.table = nn.EmbeddingBag(rows, width, mode="sum", include_last_offset=True, **options)
        self.top = nn.Linear(width, 1)

    def forward(self, lengths, ids):
        return self.top(self.table(ids, functional.pad(lengths.cumsum(0), (1, 0)))).square().mean()


class Looked(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.table, self.top = nn.Embedding(ROWS, WIDTH, **options), nn.Linear(WIDTH, 1)

    def forward(self, lengths, ids):
        return self.top(self.table(ids)).square().mean()


class RowWiseAdagrad(torch.optim.Optimizer):
    def __init__(self, weights):
        super().__init__(weights, {})
        for weight in self.param_groups[0]["params"]:
            self.state[weight]["sum"] = torch.zeros(len(weight))

    @torch.no_grad()
    def step(self):
        for weight, state in self.state.items():
            if weight.grad.is_sparse:
                gradient = weight.grad.coalesce()
                ids, rows = gradient.indices()[0], gradient.values()
                state["sum"][ids] += rows.square().mean(1)
                weight.index_add_(0, ids, rows / (state["sum"][ids, None].sqrt() + 1), alpha=-0.1)
            else:
                state["sum"] += weight.grad.square().mean(1)
                weight -= 0.1 * weight.grad * (state["sum"][:, None] + 1e-3).rsqrt()


def torchrec_adagrad(weights):
    from torchrec.optim import RowWiseAdagrad

    return RowWiseAdagrad(weights, lr=0.1, eps=1e-3)


OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1),
    "adagrad": lambda weights: torch.optim.Adagrad(weights, lr=0.1, lr_decay=0.1, eps=1e-3),
    "row-wise": RowWiseAdagrad,
    "torchrec": torchrec_adagrad,
    "sparse-adam": lambda weights: torch.optim.SparseAdam(weights, lr=0.1, eps=1e-3),
    "momentum": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
    "decay": lambda weights: torch.optim.SGD(weights, lr=0.1, weight_decay=0.1),
    "no-epsilon": lambda weights: torch.optim.Adagrad(weights, lr=0.1, eps=0),
}


def make_step(model, optimizer, clips=False):
    optimizer = OPTIMIZERS[optimizer]([model.table.weight])

    def step(lengths, ids):
        model.zero_grad()
        loss = model(lengths, ids)
        loss.backward()
        if clips:
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        return loss.detach()

    return step


def train_both(model, optimizer, placements, mesh=MESH, **options):
    """Returns the program after three steps, of which the last has no ids."""
    eager = copy.deepcopy(model)
    step = make_step(eager, optimizer, **options)
    program = serrate.from_torch(make_step(model, optimizer, **options), bags(), mesh, placements)
    for batch in bags(), bags(), bags(3), (torch.zeros(5, dtype=torch.int64), torch.arange(0)):
        torch.testing.assert_close(program(*batch), step(*batch), equal_nan=True)
        ours, theirs = model.table.weight, eager.table.weight
        assert ours.grad.layout == theirs.grad.layout
        torch.testing.assert_close(ours.grad.to_dense(), theirs.grad.to_dense(), equal_nan=True)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4, equal_nan=True)
    return program


@pytest.mark.parametrize("place", ["S(0)", "S(1)", "On(2)", "R"])
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_a_step_computes_only_the_touched_rows(optimizer, place):
    program = train_both(Pooled(), optimizer, {"lengths": "S(0)", "*table.weight": place})
    assert computes_only_rows(program)
    assert program.last_run.bytes_sent < ROWS


@pytest.mark.parametrize("optimizer", ["row-wise", "torchrec"])
def test_row_wise_adagrad(optimizer):
    placements = {"ids": "S(0), R", "*table.weight": "S(0), R"}
    assert computes_only_rows(train_both(Looked(), optimizer, placements, serrate.Mesh(x=2, y=2)))


def test_clipping_needs_only_the_touched_rows():
    placements = {"lengths": "S(0)", "*table.weight": "S(0)"}
    assert computes_only_rows(train_both(Pooled(), "sgd", placements, clips=True))


@pytest.mark.parametrize("optimizer", ["momentum", "decay", "no-epsilon"])
def test_an_optimizer_that_changes_other_rows_still_does(optimizer):
    train_both(Pooled(), optimizer, {"lengths": "S(0)", "*table.weight": "S(0)"})


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "row-wise", "sparse-adam"])
def test_sparse_gradients(optimizer):
    placements = {"lengths": "S(0)", "*table.weight": "S(0)"}
    assert computes_only_rows(train_both(Pooled(sparse=True), optimizer, placements))


def test_momentum_on_sparse_gradients():
    model, batches = Looked(sparse=True), [bags() for _ in range(3)]
    eager = copy.deepcopy(model)
    step = make_step(eager, "momentum")
    program = serrate.from_torch(make_step(model, "momentum"), batches[0], MESH)
    for batch in batches:
        torch.testing.assert_close(program(*batch), step(*batch))
    torch.testing.assert_close(model.table.weight, eager.table.weight)


def test_the_padding_is_no_row_of_a_sparse_gradient():
    table, ids = nn.Embedding(ROWS, WIDTH, padding_idx=5, sparse=True), torch.tensor([9, 5, 2, 9])

    def rows(ids):
        (gradient,) = torch.autograd.grad(table(ids).sum(), table.weight)
        return (2 * gradient).coalesce().indices()

    assert serrate.from_torch(rows, (ids,), MESH, {"*weight": "S(0)"})(ids).tolist() == [[2, 9]]


def test_the_values_of_a_sparse_gradient_need_it_coalesced():
    model = Pooled(sparse=True)

    def step(lengths, ids):
        model(lengths, ids).backward()
        return model.table.weight.grad._values()

    with pytest.raises(serrate.Error, match=r"call coalesce\(\)"):
        serrate.from_torch(step, bags(), MESH)


@pytest.mark.parametrize("sparse", [False, True])
def test_gradients_add_up_over_calls_and_reach_an_eager_optimizer(sparse):
    model = Pooled(sparse=sparse)
    eager = copy.deepcopy(model)
    program = serrate.from_torch(
        lambda lengths, ids: model(lengths, ids).backward(), bags(), MESH, {"*table.weight": "S(0)"}
    )
    for calls in 1, 2:
        for _ in range(calls):
            program(*(batch := bags()))
            eager(*batch).backward()
        for each in model, eager:
            torch.optim.SGD(each.parameters(), lr=0.1).step()
            each.zero_grad()
        torch.testing.assert_close(model.table.weight, eager.table.weight)


def test_an_unwritten_gradient_acts_as_a_plain_tensor():
    model, batch = Pooled(), bags()
    model(*batch).backward()
    expected = model.table.weight.grad
    program = serrate.from_torch(make_step(model, "sgd"), batch, MESH)
    start = copy.deepcopy(model.state_dict())
    double = serrate.from_torch(lambda x: 2 * x, (expected,), MESH)
    for read in (
        lambda x: torch.from_numpy(x.numpy()),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: torch.from_dlpack(x),
        lambda x: double(x) / 2,
        lambda x: (x.data.mul_(2), x / 2)[1],
        lambda x: (x.view(-1).neg_(), -x)[1],
        lambda x: (setattr(x, "data", x.data * 2), x / 2)[1],
        lambda x: x.t_().t(),
        copy.deepcopy,
    ):
        model.load_state_dict(start)
        program(*batch)
        torch.testing.assert_close(read(model.table.weight.grad), expected)
    program(*batch)
    (other := torch.zeros(1)).data = model.table.weight.grad
    with pytest.raises(RuntimeError, match="no memory of its own"):
        other.sum()


@pytest.mark.parametrize("place", ["S(0)", "S(1)", "R"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_rows_are_written_after_all_that_reads_the_old_table(place, is_transposed):
    def step(table, ids, rows):
        old = table * 2
        table.index_add_(0, ids, rows)
        return old

    table = torch.randn(WIDTH, ROWS).t() if is_transposed else torch.randn(ROWS, WIDTH)
    eager, args = table.clone(), (torch.randint(ROWS, (50,)), torch.randn(50, WIDTH))
    program = serrate.from_torch(step, (table, *args), MESH, {"table": place})
    for _ in range(2):
        torch.testing.assert_close(program(table, *args), step(eager, *args))
        torch.testing.assert_close(table, eager)


def test_a_step_that_fails_changes_no_row():
    model, (lengths, ids) = Pooled(), bags()
    program = serrate.from_torch(make_step(model, "sgd"), (lengths, ids), MESH, {"lengths": "S(0)"})
    before, ids[-1] = model.table.weight.clone(), ROWS
    with pytest.raises(serrate.Error, match="out of range"):
        program(lengths, ids)
    assert torch.equal(model.table.weight, before)


@pytest.mark.parametrize("place", ["On(1), R", "On(0), S(0)", "S(1), On(1)", "On(1), On(0)"])
def test_a_table_on_one_device(place):
    args = torch.randint(ROWS, (800,)), torch.randn(ROWS, WIDTH)
    placements = {"input": "S(0), R", "weight": place}

    def look_up(input, weight):
        return functional.embedding(input, weight)

    program = serrate.from_torch(look_up, args, serrate.Mesh(x=2, y=2), placements)
    assert_matches(program, look_up, *args)
    assert "On(" in program.plan().arguments[1].sharding
    assert program.last_run.bytes_sent < 800 * 4 * WIDTH * (2 if "R" not in place else 0.6)


def collection(count):
    import torchrec

    tables = [
        torchrec.EmbeddingBagConfig(
            name=f"t{at}", embedding_dim=16 + 8 * at, num_embeddings=ROWS, feature_names=[f"f{at}"]
        )
        for at in range(count)
    ]

    def features(rows):
        lengths, ids = map(torch.cat, zip(*(bags(rows) for _ in tables), strict=True))
        return torchrec.KeyedJaggedTensor(
            [x.feature_names[0] for x in tables], ids, lengths=lengths
        )

    return torchrec.EmbeddingBagCollection(tables), features


@pytest.mark.parametrize("places", [["S(0)"] * 4, ["On(0)", "On(3)", "S(0)", "On(3)"]])
def test_many_tables_share_their_routes(places):
    model, features = collection(len(places))
    placements = {f"*t{at}.weight": x for at, x in enumerate(places)} | {"features": "S(0)"}
    program = serrate.from_torch(model, (features(64),), MESH, placements)
    assert kinds(program) == ["all_gather", "all_to_all", "route", "route"]
    for batch in features(64), features(3):
        torch.testing.assert_close(program(batch).values(), model(batch).values())


def test_shared_routes_as_graphs():
    def pool(first, second, ids, offsets):
        return [functional.embedding_bag(ids, x, offsets, mode="sum") for x in (first, second)]

    lengths, ids = bags(61)
    args = torch.randn(ROWS, 16), torch.randn(ROWS, 24), ids, lengths.cumsum(0) - lengths
    placements = {"first": "On(1)", "second": "S(0)", "offsets": "S(0)"}
    program = serrate.from_torch(pool, args, MESH, placements)
    assert kinds(program).count("route") == 2
    torch.testing.assert_close(run_graphs(program, *args), pool(*args))


def test_a_graph_pools_only_what_are_rows_of_the_table():
    def pool(table, ids, lengths):
        return torch.segment_reduce(table.T[ids].T, "sum", lengths=lengths)

    args = torch.randn(6, 9), torch.randint(9, (6,)), torch.tensor([2, 0, 4])
    program = serrate.from_torch(pool, args, serrate.Mesh(x=2), dynamic_shapes={})
    torch.testing.assert_close(run_graphs(program, *args), [pool(*args)])


def test_bags_are_routed_beside_much_other_traffic():
    def pool(table, ids, offsets, large):
        return functional.embedding_bag(ids, table, offsets, mode="sum"), large.sum(0)

    lengths, ids = bags(256)
    args = torch.randn(ROWS, 64), ids, lengths.cumsum(0) - lengths, torch.randn(4, 500_000)
    program = serrate.from_torch(
        pool, args, MESH, {"table": "On(1)", "offsets": "S(0)", "large": "S(0)"}
    )
    assert "route" in kinds(program)
    torch.testing.assert_close(program(*args), pool(*args))


def table_batched(widths, optimizer=None, mode="SUM"):
    import fbgemm_gpu.split_table_batched_embeddings_ops_training as tbe

    options = {"feature_table_map": [0, 1, 1, 2], "pooling_mode": tbe.PoolingMode[mode]}
    specs = [(rows, width) for rows, width in zip([2000, 1000, 3000], widths, strict=True)]
    torch.manual_seed(0)
    if optimizer is None:
        return tbe.DenseTableBatchedEmbeddingBagsCodegen(specs, use_cpu=True, **options)
    specs = [(*spec, tbe.EmbeddingLocation.HOST, tbe.ComputeDevice.CPU) for spec in specs]
    options |= {"optimizer": tbe.OptimType[optimizer], "learning_rate": 0.1, "eps": 1e-3}
    return tbe.SplitTableBatchedEmbeddingBagsCodegen(specs, **options)


def table_batch(rows):
    lengths, ids = bags(4 * rows, 1000)
    return ids, functional.pad(lengths.cumsum(0), (1, 0)), torch.rand(len(ids))


@pytest.mark.parametrize(
    ("optimizer", "widths", "mode"),
    [
        ("EXACT_SGD", (8, 8, 8), "MEAN"),
        ("EXACT_ADAGRAD", (8, 8, 8), "SUM"),
        ("EXACT_ROWWISE_ADAGRAD", (8, 8, 8), "SUM"),
        ("EXACT_ROWWISE_ADAGRAD", (8, 8, 12), "SUM"),
        (None, (4, 8, 8), "SUM"),
    ],
)
def test_fbgemms_table_batched_embedding(optimizer, widths, mode):
    def step_of(model):
        def step(ids, offsets, weights):
            model.zero_grad()
            pooled = model(ids, offsets, weights if mode == "SUM" else None)
            pooled.square().sum().backward()
            return pooled.detach()

        return step

    model, eager = table_batched(widths, optimizer, mode), table_batched(widths, optimizer, mode)
    placements = {"*weights_host" if optimizer else "model.weights": "S(0)"}
    program = serrate.from_torch(step_of(model), table_batch(9), MESH, placements)
    assert computes_only_rows(program) == (len(set(widths)) == 1)
    for batch in table_batch(9), table_batch(9), table_batch(6):
        torch.testing.assert_close(program(*batch), step_of(eager)(*batch))
        torch.testing.assert_close(model.state_dict(), eager.state_dict())
    assert traces(program) == 1
    if optimizer is None:
        torch.testing.assert_close(model.weights.grad, eager.weights.grad)

    ids, offsets, weights = table_batch(9)
    with pytest.raises(serrate.Error, match="an id is not in its table"):
        program(ids + 1000, offsets, weights)


def test_a_table_batched_embedding_without_ids_or_with_weighted_means():
    ids, offsets = torch.arange(0), torch.zeros(9, dtype=torch.int64)
    program = serrate.from_torch(table_batched([16] * 3), (ids, offsets), MESH)
    torch.testing.assert_close(program(ids, offsets), torch.zeros(2, 64))
    weighted = torch.arange(8), torch.arange(9), torch.ones(8)
    with pytest.raises(serrate.Error, match="weights only if it pools by SUM"):
        serrate.from_torch(table_batched([16] * 3, mode="MEAN"), weighted, MESH)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
@pytest.mark.parametrize("cause", ["norm", "factor"])
def test_a_factor_that_would_spoil_all_rows_is_an_error(cause, bad):
    table, ids = nn.Embedding(ROWS, WIDTH), torch.tensor([9, 5, 2, 9])
    optimizer = torch.optim.SGD(table.parameters(), 0.1)

    def step(table, ids, scale):
        optimizer.zero_grad()
        if cause == "norm":
            (table(ids) * (scale - scale + 1)).sum().backward()
            nn.utils.clip_grad_norm_(table.parameters(), 1.0)
        else:
            table(ids).sum().backward()
            table.weight.grad *= scale
        optimizer.step()

    placements = {"ids": "S(0)", "table.weight": "S(0)"}
    program = serrate.from_torch(step, (table, ids, torch.ones(())), MESH, placements)
    assert computes_only_rows(program)
    before = table.weight.detach().clone()
    with pytest.raises(serrate.Error, match="scaled by a NaN or an infinity"):
        program(table, ids, torch.tensor(bad))
    assert torch.equal(table.weight, before)
