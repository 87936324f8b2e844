"""Each rank has its own values and lengths, on two ranks."""

import dataclasses

import fbgemm_gpu  # noqa: F401
import pytest
import torch
import torch.distributed as dist
import torchrec
from job import assert_close, assert_same_gradients, case, line, main, pair, traces
from torch import nn
from torch.distributed.checkpoint import state_dict
from torch.distributed.tensor import DTensor, Shard
from torch.nn import functional
from torchrec.optim import RowWiseAdagrad

import serrate

fbgemm = torch.ops.fbgemm
WIDTH, LONGEST = 16, 6


class HstuLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.uvqk = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)

    def forward(self, values, lengths):
        return self.attend(values, fbgemm.asynchronous_complete_cumsum(lengths))

    def attend(self, values, offsets):
        u, *vqk = functional.silu(self.uvqk(self.norm(values))).chunk(4, dim=-1)
        padded = (fbgemm.jagged_to_padded_dense(x, [offsets], [LONGEST]) for x in vqk)
        v, q, k = (x.unflatten(-1, (2, -1)) for x in padded)
        weights = functional.silu(torch.einsum("bnhd,bmhd->bhnm", q, k)).tril() / LONGEST
        attended = torch.einsum("bhnm,bmhd->bnhd", weights, v).flatten(2)
        attended, _ = fbgemm.dense_to_jagged(attended, [offsets], values.size(0))
        return values + self.output(u * functional.layer_norm(attended, [WIDTH]))


class ByOffsets(HstuLayer):
    def forward(self, values, offsets):
        return self.attend(values, offsets)


def batch(is_first_empty=False):
    """All values and lengths, this rank's slice of the values, and its lengths."""
    lengths = torch.randint(1, LONGEST + 1, (6,))
    lengths[:3] *= not is_first_empty
    values, border = torch.randn(int(lengths.sum()), WIDTH), int(lengths[:3].sum())
    rank = dist.get_rank()
    return values, lengths, slice(border, None) if rank else slice(border), lengths.chunk(2)[rank]


@case
def hstu_trains():
    model, eager = pair(HstuLayer(), batch()[:2], line(), {"lengths": "S(0)", "*.weight": "S(0)"})
    optimizers, before = (
        [torch.optim.SGD(x.parameters(), 1e-3, 0.9) for x in (model, eager)],
        traces(model),
    )
    for step in range(20):
        values, lengths, part, own = batch(is_first_empty=step == 7)
        ours, theirs = model(values[part], own), eager(values, lengths)
        assert type(ours) is torch.Tensor
        assert_close(ours, theirs[part], 1e-4)
        for y, optimizer in zip((ours, theirs), optimizers, strict=True):
            y.square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert_close(model.state_dict(), eager.state_dict(), 1e-4)
    assert traces(model) == before

    for message, wrong in [("negative length", -own), ("gives its rows", own + 1)]:
        with pytest.raises(serrate.Error, match=f"on rank 1: .*{message}"):
            model(values[part], wrong if dist.get_rank() else own)
    model.compile(backend="aot_eager")
    assert_close(model(values[part], own), eager(values, lengths)[part], 1e-4)


@case
def results_stay_jagged_with_few_tokens():
    """Gathering so few would be cheaper than gathering the weights."""
    example = torch.ones(4, WIDTH), torch.tensor([1, 1, 2, 0])
    model, eager = pair(HstuLayer(), example, line(), {"lengths": "S(0)", "*.weight": "S(0)"})
    for count in (3, 1, 0):
        values, lengths = torch.randn(count, WIDTH), torch.tensor([0, 0, count, 0])
        part = slice(count * dist.get_rank())
        ours, theirs = (
            model(values[part], lengths.chunk(2)[dist.get_rank()]),
            eager(values, lengths),
        )
        assert type(ours) is torch.Tensor
        ours.square().sum().backward(), theirs.square().sum().backward()
        assert_close(ours, theirs[part], 1e-4)
        assert_same_gradients(model, eager, 1e-4)


@case
def offsets_and_gradients_of_values():
    values, lengths, part, own = batch()
    offsets = fbgemm.asynchronous_complete_cumsum
    model, eager = pair(ByOffsets(), (values, offsets(lengths)), line(), {"offsets": [Shard(0)]})
    ours, theirs = values[part].clone().requires_grad_(), values.requires_grad_()
    model(ours, offsets(own)).square().sum().backward()
    eager(theirs, offsets(lengths)).square().sum().backward()
    assert_close(ours.grad, theirs.grad[part], 1e-4)
    assert_same_gradients(model, eager, 1e-4)


@case
def lengths_that_the_model_computes():
    class Shorten(nn.Linear):
        def forward(self, values, lengths):
            offsets = fbgemm.asynchronous_complete_cumsum(lengths)
            padded = fbgemm.jagged_to_padded_dense(super().forward(values), [offsets], [LONGEST])
            kept = lengths.clamp(max=2)
            shorter, _ = fbgemm.dense_to_jagged(padded, [fbgemm.asynchronous_complete_cumsum(kept)])
            return shorter, kept, padded.sum(1)

    values, lengths, part, own = batch()
    model, eager = pair(Shorten(WIDTH, 3), (values, lengths), line(), {"lengths": "S(0)"})
    (shorter, kept, pooled), expected = model(values[part], own), eager(values, lengths)
    assert isinstance(pooled, DTensor)
    assert_close((shorter, kept, pooled), (*eager(values[part], own)[:2], expected[2]))
    shorter.square().sum().backward(), expected[0].square().sum().backward()
    assert_same_gradients(model, eager)


@case
def keyed_jagged_tensors():
    @dataclasses.dataclass
    class Batch:
        features: torchrec.KeyedJaggedTensor

    class Ranker(nn.Module):
        def __init__(self):
            super().__init__()
            tables = [torchrec.EmbeddingBagConfig(11, 4, key, feature_names=[key]) for key in "ab"]
            self.bags, self.head = torchrec.EmbeddingBagCollection(tables), nn.Linear(8, 1)

        def forward(self, batch):
            return (
                self.head(self.bags(batch.features).values())
                + batch.features["b"].lengths()[:, None]
            )

    def keyed(ids, lengths):
        """The model ignores the last key."""
        is_present = torch.arange(3) < lengths[..., None]
        return Batch(
            torchrec.KeyedJaggedTensor(["a", "b", "c"], ids[is_present], lengths=lengths.flatten())
        )

    def draw():
        return torch.randint(11, (3, 6, 3)), torch.randint(1, 4, (3, 6))

    placements = {"batch.features": [Shard(0)], "*.weight": [Shard(0)]}
    model, eager = pair(Ranker(), (keyed(*draw()),), line(), placements)
    before = traces(model)
    for _ in range(4):
        drawn = draw()
        ours, theirs = (
            model(keyed(*(x.chunk(2, 1)[dist.get_rank()] for x in drawn))),
            eager(keyed(*drawn)),
        )
        ours.sum().backward(), theirs.sum().backward()
        assert_close(ours, theirs)
        assert_same_gradients(model, eager)
    assert traces(model) == before


@case
def tables_with_owners():
    class Bags(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = (nn.EmbeddingBag(9001, 64, mode=x) for x in ("sum", "mean"))
            self.rows, self.head = nn.Embedding(9001, 64, sparse=True), nn.Linear(64, 1)

        def forward(self, ids):
            pooled = self.first(ids) + self.first(ids.flip(1) // 2) + self.second(ids)
            return self.head(pooled * self.rows(ids[:, 0])).square().mean()

    placements = {"ids": "S(0)", "first.*": "On(1)", "second.*": "On(0)", "rows.*": "S(0)"}
    model, eager = pair(Bags(), (torch.randint(9001, (64, 5)),), line(), placements)
    optimizers = [
        torch.optim.SGD(model.parameters(), lr=0.1, foreach=True),
        torch.optim.SGD(eager.parameters(), lr=0.1),
    ]
    for most in 9001, 7, 9001:
        ids = torch.randint(most, (64, 5))
        model(ids.chunk(2)[dist.get_rank()]).backward(), eager(ids).backward()
        gradients = [x.weight.grad._local_tensor for x in (model.rows, model.first)]
        for optimizer in optimizers:
            optimizer.step(), optimizer.zero_grad()
        assert all(len(x._held[0].ids) < 1000 for x in gradients if x.numel())
    with model.no_sync():
        model(ids.chunk(2)[dist.get_rank()]).backward()
    model(ids.chunk(2)[dist.get_rank()]).backward(), (2 * eager(ids)).backward()
    for owner, name in enumerate(("second.weight", "first.weight")):
        ours, theirs = model.get_parameter(name), eager.get_parameter(name)
        if dist.get_rank() == owner:
            assert_close([ours.to_local(), ours.grad.to_local()], [theirs, theirs.grad])
        else:
            assert ours.to_local().numel() == 0
    assert_close([model.rows.weight, model.head.weight], [eager.rows.weight, eager.head.weight])
    assert model.plan().expected_bytes_sent < 9001 * 64
    whole_state = state_dict.StateDictOptions(full_state_dict=True)
    with pytest.raises(serrate.Error, match="a full state dict would lack"):
        state_dict.get_model_state_dict(model, options=whole_state)
    ones = {name: torch.ones_like(x) for name, x in eager.state_dict().items()}
    state_dict.set_model_state_dict(model, ones, options=whole_state)
    assert model.first.weight.to_local().sum() == 9001 * 64 * dist.get_rank()
    with pytest.raises(serrate.Error, match="only a weight can lie On"):
        serrate.parallelize(Bags(), (ids,), line(), {"ids": "On(0)"})


@case
def adagrad_steps_on_the_touched_rows():
    class Bags(nn.Module):
        def __init__(self):
            super().__init__()
            self.owned, self.split = (nn.EmbeddingBag(9001, 64, mode="sum") for _ in range(2))

        def forward(self, ids):
            return (self.owned(ids) * self.split(ids)).tanh().mean()

    placements = {"ids": "S(0)", "owned.*": "On(1)", "split.*": "S(0)"}
    model, eager = pair(Bags(), (torch.randint(9001, (64, 5)),), line(), placements)
    for kind, options, skips_rows in [
        (torch.optim.Adagrad, {"lr_decay": 0.5}, True),
        (RowWiseAdagrad, {"initial_accumulator_value": 1e-9}, True),
        (torch.optim.Adagrad, {"weight_decay": 0.1}, False),
    ]:
        optimizers = [kind(x.parameters(), 0.1, eps=1e-4, **options) for x in (model, eager)]
        # With the second batch, the second rank's rows are all untouched.
        for most in 9001, 7, 9001:
            ids = torch.randint(most, (64, 5))
            model.zero_grad(), eager.zero_grad()
            model(ids.chunk(2)[dist.get_rank()]).backward(), eager(ids).backward()
            for optimizer in optimizers:
                optimizer.step()
            assert bool(model.split.weight.grad._local_tensor.patch) == skips_rows
        assert_close(model.split.weight, eager.split.weight, 1e-4)
        assert_close(model.split.weight.grad, eager.split.weight.grad)
        assert_close(*(x.state[x.param_groups[0]["params"][1]] for x in optimizers))
        if dist.get_rank() == 1:
            assert_close(model.owned.weight.to_local(), eager.owned.weight, 1e-4)


@case
def a_bad_id_on_one_rank_fails_on_both():
    model, eager = pair(
        nn.EmbeddingBag(9001, 64),
        (torch.randint(9001, (64, 5)),),
        line(),
        {"input": "S(0)", "weight": "On(0)"},
    )
    ids = torch.randint(9001, (64, 5))
    for bad in -1, 9001, 2**62:
        own = ids.chunk(2)[dist.get_rank()].clone()
        own[3, 2] = bad if dist.get_rank() else own[3, 2]
        with pytest.raises(serrate.Error, match="out of range"):
            model(own)
    assert_close(model(ids.chunk(2)[dist.get_rank()]), eager(ids))


@case
def more_tables_take_no_more_exchanges():
    class Bags(nn.ModuleList):
        def forward(self, ids, lengths):
            offsets = map(fbgemm.asynchronous_complete_cumsum, lengths)
            return sum(bags(*x) for bags, *x in zip(self, ids, offsets, strict=True)).tanh().sum()

    for count in 2, 4:
        lengths = [torch.randint(6, (512,)) for _ in range(count)]
        ids = [torch.randint(9001, (int(x.sum()),)) for x in lengths]
        tables = Bags(nn.EmbeddingBag(9001, 64, include_last_offset=True) for _ in ids)
        placements = {"lengths*": "S(0)", "*.weight": "S(0)"}
        model, eager = pair(tables, (ids, lengths), line(), placements)
        own_lengths = [x.chunk(2)[dist.get_rank()] for x in lengths]
        borders = [[int(x[:256].sum())] for x in lengths]
        own = [x.tensor_split(at)[dist.get_rank()] for x, at in zip(ids, borders, strict=True)]
        model(own, own_lengths).backward(), eager(ids, lengths).backward()
        assert_same_gradients(model, eager)
        # The carries, the counts, the ids, the sums, the loss and the checks; then the gradients.
        counts = [x.code.count("all_to_all_single.default") for x in model.graphs()]
        assert counts == [6, 1]


main()
