"""Training on two ranks, against eager PyTorch on the whole batch."""

import copy
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from job import (
    assert_close,
    assert_same_gradients,
    case,
    compare_step,
    line,
    llama,
    main,
    mine,
    mlp,
    pair,
    traces,
    train_llama,
    whole,
)
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.utils.flop_counter import FlopCounterMode

import serrate

FSDP = {"input_ids": [Shard(0)], "*.weight": [Shard(0)]}
ROWS = {"input": [Shard(0)], "*.weight": [Shard(0)]}
IDS = torch.zeros(4, 24, dtype=torch.int64)


@case
def llama_with_fsdp():
    mesh = line()
    model, eager = pair(llama(tie_word_embeddings=True), (IDS,), mesh, FSDP, kwargs={"labels": IDS})
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert [name for name, _ in model.named_parameters()] == list(dict(eager.named_parameters()))
    assert all(x.placements == (Shard(0),) for x in model.parameters())
    assert "reduce_scatter" in str(model.plan())
    train_llama(model, eager, lambda ids: mine(ids, mesh))
    assert traces(model) == 1
    assert "model_layers_1_mlp_down_proj" in model.graphs()[0].code
    with torch.no_grad():
        assert_close(model.eval()(mine(IDS, mesh)).logits, eager.eval()(IDS).logits, 1e-4)


@case
def llama_with_tensor_parallelism():
    columns = {f"*.{name}_proj.weight": [Shard(0)] for name in ("q", "k", "v", "gate", "up")}
    model, eager = pair(llama(), (IDS,), line(), columns, kwargs={"labels": IDS})
    assert model.model.layers[0].mlp.down_proj.weight.placements == (Shard(1),)
    train_llama(model, eager, lambda ids: ids)


@case
def attention_stores_no_scores():
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.project, self.bias = nn.Linear(6, 48), nn.Parameter(torch.randn(7))

        def forward(self, input, kind):
            q, k, v = self.project(input).unflatten(2, (3, 4, 4)).permute(2, 0, 3, 1, 4)
            # The first query has no key at all.
            masks = {"masked": torch.ones(7, 7).tril(-1).bool(), "learned": self.bias[None]}
            k, v = (k[:, :2], v[:, :2]) if kind == "grouped" else (k, v)
            return nn.functional.scaled_dot_product_attention(
                q, k, v, masks.get(kind), is_causal=kind == "causal", scale=0.3, enable_gqa=True
            )

    mesh = line()
    for kind, rows in (("causal", 4), ("masked", 3), ("grouped", 1), ("learned", 2)):
        x = torch.randn(rows, 7, 6)
        model, eager = pair(Attention(), (x, kind), mesh, {"input": [Shard(0)]})
        for batch in (x, torch.randn(rows + 2, 7, 6)):
            ours, theirs = model(mine(batch, mesh), kind), eager(batch, kind)
            ours.square().sum().backward(), theirs.square().sum().backward()
            assert_close(ours, theirs)
            assert_same_gradients(model, eager, 1e-4)
        code = model.graphs()[1].print_readable(print_output=False)
        assert ("flash_attention_for_cpu_backward" in code) == (kind != "learned")


@case
def padding_is_skipped():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.project, self.output = nn.Linear(6, 24), nn.Linear(8, 3)

        def forward(self, input, mask):
            q, k, v = self.project(input).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
            y = nn.functional.scaled_dot_product_attention(q, k, v, mask[:, None, None])
            return (self.output(y.transpose(1, 2).flatten(2)) * mask[..., None]).sum(1)

    mesh, placements = line(), {"input": [Shard(0)], "mask": [Shard(0)]}
    batch = torch.randn(5, 50, 6), torch.arange(50) < torch.tensor([3, 1, 9, 2, 5])[:, None]
    flops = []
    for keeps in (False, True):
        model, eager = pair(Encoder(), batch, mesh, placements, keep_padding=keeps)
        ours, theirs = model(*(mine(x, mesh) for x in batch)), eager(*batch)
        ours.square().sum().backward(), theirs.square().sum().backward()
        assert_close(ours, theirs, 1e-4)
        assert_same_gradients(model, eager, 1e-4)
        with FlopCounterMode(display=False) as counter:
            model(*(mine(x, mesh) for x in batch))
        flops.append(counter.get_total_flops())
    assert 0 < flops[0] < 0.2 * flops[1]


@case
def a_query_without_keys_gets_the_padded_result():
    class Earlier(nn.Linear):
        def forward(self, input, lengths):
            positions, x = torch.arange(50), super().forward(input)
            kept = positions < lengths[:, None]
            seen = kept[:, None] & (positions < positions[:, None])
            return (x @ x.mT).masked_fill(~seen, -1e9).softmax(2) @ x * kept[..., None]

    mesh, batch = line(), (torch.randn(5, 50, 6), torch.tensor([3, 1, 9, 2, 5]))
    model, eager = pair(Earlier(6, 8), batch, mesh, {"input": [Shard(0)], "lengths": [Shard(0)]})
    with pytest.warns(UserWarning, match="padding is computed from now on"):
        ours = model(*(mine(x, mesh) for x in batch))
    theirs = eager(*batch)
    ours.square().sum().backward(), theirs.square().sum().backward()
    assert_close(ours, theirs, 1e-4)
    assert_same_gradients(model, eager, 1e-3)


@case
def resuming_from_four_ranks():
    """four_ranks.py has saved these, with other placements."""
    mesh = line()
    with torch.device("meta"):
        model = mlp()
    model = serrate.parallelize(model, (torch.ones(4, 6),), mesh, {**ROWS, "*.weight": [Shard(1)]})
    with pytest.raises(serrate.Error, match="to_empty"):
        model(torch.ones(2, 6))
    assert model[0].weight.to_local().shape == (9, 3)
    model.to_empty(device="cpu")
    models = [model, mlp()]
    optimizers = [torch.optim.AdamW(x.parameters()) for x in models]
    for each, optimizer in zip(models, optimizers, strict=True):
        state = dict(zip(("model", "optimizer"), get_state_dict(each, optimizer), strict=True))
        checkpoint.load(state, checkpoint_id=f"{sys.argv[1]}/checkpoint")
        set_state_dict(
            each, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
    compare_step(*models, torch.arange(48.0).view(8, 6).sin(), mesh)
    for each, optimizer in zip(models, optimizers, strict=True):
        optimizer.step()
        assert_close(each.state_dict(), torch.load(f"{sys.argv[1]}/next.pt"))


@case
def uneven_and_changing_batches():
    mesh = line()
    model, eager = pair(mlp(nn.LayerNorm(9)), (torch.ones(4, 6),), mesh, ROWS)
    for rows in (4, 7, 12, 3, 1):
        compare_step(model, eager, torch.randn(rows, 6), mesh)
    # The example, any size above 1, and 1.
    assert traces(model) == 3
    compare_step(model, eager, torch.ones(0, 6), mesh, loss=torch.sum)


@case
def dtensors_and_histories():
    mesh = line()
    model, eager = pair(mlp(), (torch.ones(4, 6),), mesh, ROWS)
    x = torch.randn(4, 6, requires_grad=True)
    eager(2 * x).sum().backward()
    for placement in (Shard(0), Shard(1), Replicate()):
        given = distribute_tensor(x.detach(), mesh, [placement]).requires_grad_()
        y = model(2 * given)
        assert y.placements == (Shard(0),)
        y.full_tensor().sum().backward()
        assert_close(given.grad, x.grad)
    given = mine(x.detach(), mesh).requires_grad_()
    model(2 * given).sum().backward()
    assert_close(given.grad, mine(x.grad, mesh))


@case
def losses_from_any_results():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.a, self.b, self.unused = (nn.Linear(6, 6) for _ in range(4))

        def forward(self, input):
            hidden = self.body(input).tanh()
            self.penalty = hidden.abs().mean()
            # The gradient of the root is infinite where its tangent is zero.
            return {"a": self.a(hidden), "b": (0 * self.b(hidden)).sqrt(), "top": hidden.argmax(1)}

    mesh, x = line(), torch.randn(4, 6)
    model, eager = pair(Heads(), (x,), mesh, ROWS)
    for loss in (
        lambda m, y: y["a"].sum(),
        lambda m, y: m.penalty,
        lambda m, y: m.penalty + y["a"].mean(),
    ):
        results = model(mine(x, mesh)), eager(x)
        assert_close(*results)
        for each, result in zip((model, eager), results, strict=True):
            each.zero_grad()
            loss(each, result).backward()
        assert_same_gradients(model, eager)
        assert model.b.weight.grad is None


@case
def accumulating_reduces_once():
    mesh = line()
    model, eager = pair(mlp(), (torch.ones(64, 6),), mesh, ROWS)
    for _ in range(2):
        with model.no_sync():
            model(torch.ones(32, 6)).sum().backward()
        model.zero_grad(), eager.zero_grad()
        for _ in range(2):
            with model.no_sync():
                model(mine(x := torch.randn(64, 6), mesh)).sum().backward()
            eager(x).sum().backward()
            assert not [c for c in model.plan().collectives if "reduce" in c.kind]
            assert all(y.grad.placements[0].is_partial() for y in model.parameters())
        compare_step(model, eager, torch.randn(64, 6), mesh)
        assert all(y.grad.placements == y.placements for y in model.parameters())
    compare_step(model, eager, torch.randn(64, 6), mesh)


@case
def copies_accumulate_apart():
    mesh, x = line(), torch.randn(4, 6)
    model, eager = pair(mlp(), (x,), mesh, ROWS)
    other = copy.deepcopy(model)
    with model.no_sync():
        model(mine(x, mesh)).sum().backward()
        compare_step(other, copy.deepcopy(eager), x, mesh)
    loss = model(mine(x, mesh)).sum()
    other(mine(x, mesh))
    loss.backward(), (2 * eager(x)).sum().backward()
    assert all(y.grad.placements == y.placements for z in (model, other) for y in z.parameters())
    assert_same_gradients(model, eager)


@case
def a_layer_that_is_added_later():
    mesh, x = line(), torch.randn(4, 6)
    model, eager = pair(mlp(), (x,), mesh, ROWS)
    eager.append(copy.deepcopy(model.append(nn.Linear(5, 2))[3]))
    model[3].bias.data += dist.get_rank()
    with pytest.raises(serrate.Error, match=r"3\.bias is replicated along 'data'"):
        model(mine(x, mesh))
    model[3].load_state_dict(eager[3].state_dict())
    with model.no_sync():
        compare_step(model, eager, x, mesh)
    compare_step(model, eager, x, mesh)


@case
def a_checkpoint_around_a_new_trace():
    mesh, x, seen = line(), torch.randn(6, 6), []
    model = serrate.parallelize(mlp(nn.Dropout()), (torch.ones(4, 6),), mesh, ROWS)
    for call in (lambda y: torch.utils.checkpoint.checkpoint(model, y, use_reentrant=False), model):
        torch.manual_seed(1)
        seen.append(torch.autograd.grad(call(x).square().sum(), model[0].weight))
    assert_close(seen[0], whole(seen[1]))


@case
def complex_results():
    class Turned(nn.Linear):
        def forward(self, input):
            return torch.fft.fft(super().forward(input))

    mesh, x = line(), torch.randn(4, 6)
    model, eager = pair(Turned(6, 4), (x,), mesh, ROWS)
    compare_step(model, eager, x, mesh, loss=lambda y: whole(y).abs().sum())


@case
def recurrent_layers():
    mesh, x = line(), torch.randn(4, 2, 6)
    model, eager = pair(nn.GRU(6, 4, batch_first=True), (x,), mesh, {"input": "S(0)"})
    compare_step(model, eager, x, mesh, loss=lambda y: y[0].sum())


@case
def buffers_hooks_and_frozen_weights():
    mesh, model, calls = line(), mlp(nn.BatchNorm1d(9)), []
    eager = copy.deepcopy(model)
    for each in (model, eager):
        each[0].weight.register_hook(lambda gradient: 2 * gradient)
        each[0].weight.register_post_accumulate_grad_hook(lambda _: calls.append(1))
        each[2].register_forward_hook(lambda module, x, y: y + 1)
    serrate.parallelize(model, (torch.ones(4, 6),), mesh, ROWS)
    for is_training, is_frozen in ((True, False), (True, True), (False, False)):
        for each in (model, eager):
            each.train(is_training)[3].requires_grad_(not is_frozen)
        compare_step(model, eager, torch.randn(4, 6), mesh)
        assert_close(model.state_dict(), eager.state_dict())
    assert len(calls) == 6


@case
def autocast_keeps_master_weights():
    mesh = line()
    model, eager = pair(mlp(), (torch.ones(4, 6),), mesh, ROWS)
    x = torch.randn(4, 6)
    with torch.autocast("cpu"):
        ours, theirs = model(mine(x, mesh)), eager(x)
    assert ours.dtype == torch.bfloat16
    ours.float().sum().backward(), theirs.float().sum().backward()
    assert_close(ours, theirs, 2e-3)
    assert_same_gradients(model, eager, 1e-2)


@case
def dropout_and_checkpoints():
    class Blocks(nn.Module):
        def __init__(self, reentrant):
            super().__init__()
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(6, 64), nn.Tanh(), nn.Dropout(), nn.Linear(64, 6))
                for _ in range(3)
            )
            self.reentrant = reentrant

        def forward(self, input):
            for block in self.blocks:
                is_plain = self.reentrant is None or not input.requires_grad
                input = (
                    block(input)
                    if is_plain
                    else torch.utils.checkpoint.checkpoint(
                        block, input, use_reentrant=self.reentrant
                    )
                )
            return input

    mesh, x, seen, saved = line(), torch.randn(40, 6), [], []
    for reentrant, placements in (
        (None, ROWS),
        (False, ROWS),
        (True, ROWS),
        (None, {"*.weight": "R"}),
    ):
        torch.manual_seed(1)
        model = serrate.parallelize(Blocks(reentrant), (x,), mesh, placements)
        # Only the first rank's generator counts.
        torch.manual_seed(dist.get_rank())
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda y, sizes=sizes: sizes.append(y.nbytes) or y, lambda y: y
        ):
            y = model(mine(x, mesh) if "input" in placements else x)
        y.square().sum().backward()
        seen.append(whole([y, *(z.grad for z in model.parameters())]))
        saved.append(sum(sizes))
        assert_close(seen[-1], seen[0], 1e-4)
    assert max(saved[1:3]) < 0.75 * saved[0], saved
    assert not torch.equal(whole(model(x)), seen[0][0])


@case
def compiling_both_passes():
    mesh, graphs = line(), []
    model, eager = pair(mlp(), (torch.ones(4, 6),), mesh, ROWS)
    model.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    for rows in (4, 5, 9):
        compare_step(model, eager, torch.randn(rows, 6), mesh)
    assert len(graphs) >= 4
    compare_step(
        torch.compile(model, backend="eager"),
        torch.compile(eager, backend="eager"),
        torch.randn(4, 6),
        mesh,
    )


@case
def a_programs_graph_uses_the_jobs_ranks():
    model, x = mlp(), torch.randn(65, 6)
    placements = {"input": "S(0)", "*.weight": "S(0)", "*.bias": "R"}
    program = serrate.from_torch(model, (x,), mesh := line(), placements)
    shards = [y if y.dim() == 1 else mine(y, mesh) for y in (x, *model.parameters())]
    with torch.no_grad():
        (result,) = program.to_torch()(*shards, 65)
        assert_close(result, mine(model(x), mesh))


@case
def a_memory_limit_counts_the_optimizer():
    def build(**options):
        torch.manual_seed(0)
        layers = [torch.nn.Linear(64, 64, bias=False) for _ in range(8)]
        placements = {"input": "S(0)", "*.weight": "S(0)"}
        return pair(torch.nn.Sequential(*layers), (x,), line(), placements, **options)

    x, state = torch.randn(256, 64), 2 * 8 * 32 * 64 * 4
    peak = build()[0].plan().peak_bytes
    assert build(memory_limit=peak, optimizer_state=0)[0].plan().peak_bytes == peak
    model, eager = build(memory_limit=peak + state - 1)
    assert model.plan().peak_bytes < peak
    model(mine(x, line())).sum().backward(), eager(x).sum().backward()
    assert_same_gradients(model, eager)
    with pytest.raises(serrate.Error, match="131,072 bytes of the memory limit are kept"):
        build(memory_limit=state + 1000)


@case
def a_search_splits_weights_to_make_room_for_the_optimizer():
    torch.manual_seed(0)
    layers = torch.nn.Sequential(*(torch.nn.Linear(64, 64, bias=False) for _ in range(8)))
    x, weights = torch.randn(4, 64), 8 * 64 * 64 * 4
    options = {"search": True, "memory_limit": 3 * weights}
    model, eager = pair(layers, (x,), line(), {"input": "S(0)"}, **options)
    held = sum(each.to_local().nbytes for each in model.parameters())
    assert model.plan().peak_bytes + 2 * held <= 3 * weights
    model(mine(x, line())).sum().backward(), eager(x).sum().backward()
    assert_same_gradients(model, eager)


main()
