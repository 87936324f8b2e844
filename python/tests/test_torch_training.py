"""Steps with a backward pass, against the same steps in eager PyTorch."""

import copy

import pytest
import torch
from against_eager import MESH, assert_same_objects, kinds, traces
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    MixtralConfig,
    MixtralForCausalLM,
)

import serrate

PLACEMENTS = {"x": "S(0), R", "0.weight": "R, S(0)", "3.weight": "R, S(1)"}


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 7, bias=False), nn.BatchNorm1d(7), nn.Tanh(), nn.Linear(7, 3))


def make_batch(size):
    return torch.randn(size, 6), torch.randint(3, (size,))


def make_step(model, optimizer=None):
    def step(x, y):
        if optimizer:
            optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        if optimizer:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        return loss

    return step


def assert_same_state(ours, theirs):
    states = [(m.state_dict(), [p.grad for p in m.parameters()]) for m in (ours, theirs)]
    torch.testing.assert_close(*states)


def test_gradients_accumulate_as_in_eager():
    ours, theirs = make_model(), make_model()
    program = serrate.from_torch(make_step(ours), make_batch(5), MESH, PLACEMENTS)
    assert_same_state(ours, theirs)
    for batch in map(make_batch, (5, 8, 3)):
        torch.testing.assert_close(program(*batch), make_step(theirs)(*batch))
        assert_same_state(ours, theirs)


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9),
        lambda parameters: torch.optim.AdamW(parameters, 0.01, fused=True),
    ],
)
def test_optimizers_update_the_model_at_changing_rates(make_optimizer):
    models = make_model(), make_model()
    optimizers = [make_optimizer(model.parameters()) for model in models]
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(x, 0.5) for x in optimizers]
    ours, theirs = map(make_step, models, optimizers)
    program = serrate.from_torch(ours, make_batch(5), MESH, PLACEMENTS)
    assert not optimizers[0].state
    for batch in map(make_batch, (5, 8, 3, 4)):
        torch.testing.assert_close(program(*batch), theirs(*batch))
        assert_same_state(*models)
        for scheduler in schedulers:
            scheduler.step()
    # The second is for the steps in which the optimizer has its state.
    assert traces(program) == 2


def test_gradients_pass_from_one_program_to_another():
    def make_steps(model):
        optimizer, accumulate = torch.optim.SGD(model.parameters(), 0.1), make_step(model)

        def update(x, y):
            accumulate(x, y)
            optimizer.step()
            optimizer.zero_grad()

        return accumulate, update

    models = make_model(), make_model()
    ours, theirs = map(make_steps, models)
    programs = [serrate.from_torch(step, make_batch(5), MESH, PLACEMENTS) for step in ours]
    for which in (0, 1, 1, 0, 0, 1):
        batch = make_batch(5)
        programs[which](*batch), theirs[which](*batch)
        assert_same_state(*models)


def test_a_frozen_layer_stays_as_it_is():
    models = make_model(), make_model()
    ours, theirs = (make_step(x, torch.optim.SGD(x.parameters(), 0.1)) for x in models)
    batch = make_batch(5)
    program = serrate.from_torch(ours, batch, MESH, PLACEMENTS)
    for model in models:
        model[3].requires_grad_(False)
    program(*batch), theirs(*batch)
    assert_same_state(*models)


def test_an_update_through_data():
    def step(model, x, y):
        gradients = torch.autograd.grad(F.cross_entropy(model(x), y), list(model.parameters()))
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.data -= 0.1 * gradient

    ours, theirs = make_model(), make_model()
    batch = make_batch(5)
    program = serrate.from_torch(step, (ours, *batch), MESH, PLACEMENTS)
    for _ in range(2):
        program(ours, *batch), step(theirs, *batch)
        assert_same_state(ours, theirs)


class Step(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        loss = self.model(ids, labels=ids).loss
        return loss, torch.autograd.grad(loss, list(self.parameters()))


def check_language_model(model, placements):
    step = Step(model.eval())
    batches = torch.randint(50, (4, 6)), torch.randint(50, (3, 9))
    program = serrate.from_torch(step, batches[:1], MESH, {"ids": "S(0), R"} | placements)
    for ids in batches:
        torch.testing.assert_close(program(ids), copy.deepcopy(step)(ids))
    return program


def test_llama_keeps_batch_and_heads_split():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 50, "num_hidden_layers": 1}
    model = LlamaForCausalLM(LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes))
    program = check_language_model(model, {"*.[qkv]_proj.*": "R, S(0)", "*.up_proj.*": "R, S(0)"})
    assert set(kinds(program)) == {"all_reduce"}
    along_model = [c for c in program.plan().collectives if c.axes == ["model"]]
    assert len(along_model) == 4
    assert all(c.module.startswith("model.model.layers.0") for c in along_model)


def test_gpt2_with_tied_weights():
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=32, n_head=4, vocab_size=51))
    check_language_model(model, {"*.lm_head.weight": "R, S(0)", "*.c_attn.weight": "R, S(1)"})


def test_a_mixture_of_experts():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "vocab_size": 50, "num_hidden_layers": 1}
    config = MixtralConfig(
        num_attention_heads=2, num_key_value_heads=2, num_local_experts=3, **sizes
    )
    check_language_model(MixtralForCausalLM(config), {"*.experts.*": "R, S(0)"})


def test_fsdp_scatters_the_gradients():
    model = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Tanh(), nn.Linear(8, 8, bias=False))

    def step(x):
        return torch.autograd.grad(model(x).sin().sum(), list(model.parameters()))

    x = torch.randn(9, 8)
    program = serrate.from_torch(step, (x,), serrate.Mesh(data=4), {"*": "S(0)"})
    assert sorted(kinds(program)) == ["all_gather"] * 2 + ["reduce_scatter"] * 2
    torch.testing.assert_close(program(x), step(x))


def test_a_checkpoint_draws_the_same_dropout_again():
    def step(x):
        y = checkpoint(lambda x: F.dropout(x * x), x.requires_grad_(), use_reentrant=False)
        return y, torch.autograd.grad(y.sum(), x)[0]

    x = torch.ones(10, 10)
    y, gradient = serrate.from_torch(step, (x,), MESH, {"x": "S(0), S(1)"})(x)
    assert 0 < y.count_nonzero() < 100
    torch.testing.assert_close(gradient, 2 * y)


def test_a_trainer_object_hands_gradients_on_to_its_input():
    class Trainer:
        def __init__(self):
            self.model = make_model()

        def __call__(self, x, y):
            F.cross_entropy(self.model(x), y).backward()

    (x, y), ours, theirs = make_batch(5), Trainer(), Trainer()
    leaves = x.clone().requires_grad_(), x.clone().requires_grad_()
    serrate.from_torch(ours, (leaves[0] * 2, y), MESH, PLACEMENTS)(leaves[0] * 2, y)
    theirs(leaves[1] * 2, y)
    assert_same_state(ours.model, theirs.model)
    torch.testing.assert_close(leaves[0].grad, leaves[1].grad)


def test_split_optimizer_state_scatters_gradients_and_gathers_weights():
    model, x = nn.Linear(8, 8, bias=False), torch.randn(9, 8)
    optimizer = torch.optim.Adam(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    step(x, y := torch.randint(8, (9,)))
    placements = {"x": "S(0)", "weight": "R", "*.exp_avg*": "S(0)"}
    plan = serrate.from_torch(step, (x, y), serrate.Mesh(data=4), placements).plan()
    large = [c for c in plan.collectives if c.bytes_sent > 100]
    assert [c.kind for c in large] == ["reduce_scatter", "all_gather"]
    assert all("test_torch_training.py" in c.location for c in large)


def test_a_weight_that_is_also_an_argument():
    layer, x = nn.Linear(4, 4, bias=False), torch.randn(6, 4)

    def gradient(x, w):
        return torch.autograd.grad((layer(x) @ w).square().sum(), w)[0]

    program = serrate.from_torch(gradient, (x, layer.weight), MESH, {"w": "S(0), R"})
    for w in (layer.weight, nn.Parameter(torch.randn(4, 4))):
        torch.testing.assert_close(program(x, w), gradient(x, w))


class Sign(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.sign()

    @staticmethod
    def backward(_, gradient):
        return gradient * 3


def hooks_added_later(layer, x, call):
    if call == 1:
        layer.weight.register_hook(lambda gradient: gradient * 0.5)
        layer.bias.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", p.grad.sign()))
        layer.register_full_backward_hook(lambda _, given, __: (given[0] * 2,))


def accumulate(layer, x, sign=Sign.apply):
    (layer(x).square() + F.linear(x, sign(layer.weight))).sum().backward()


def reset_argument(layer, x):
    x.grad = None
    layer(x).square().sum().backward()


def binary_connect(layer, x):
    full = layer.weight.data
    layer.weight.data = full.sign()
    layer(x).square().sum().backward()
    layer.weight.data = full - 0.1 * layer.weight.grad
    layer.zero_grad(set_to_none=False)


def reentrant_checkpoint(layer, x):
    checkpoint(layer, x, use_reentrant=True).square().sum().backward()


def gradient_of_a_function(layer, x):
    loss = (layer(x) * F.linear(x, Sign.apply(layer.weight))).sum()
    layer.weight.grad = torch.autograd.grad(loss, layer.weight)[0]


@pytest.mark.parametrize(
    ("step", "change"),
    [
        *((step, None) for step in (accumulate, binary_connect, gradient_of_a_function)),
        *((step, hooks_added_later) for step in (reset_argument, reentrant_checkpoint)),
    ],
)
def test_gradients_end_where_they_do_in_eager(step, change):
    ours = nn.Linear(4, 4), torch.randn(3, 4, requires_grad=True)
    theirs = copy.deepcopy(ours)
    program, kept = serrate.from_torch(step, ours, MESH, {"weight": "S(0), S(1)"}), ([], [])
    for call in range(3):
        for run, side, gradients in zip((program, step), (ours, theirs), kept, strict=True):
            if change:
                change(*side, call)
            run(*side)
            gradients.append(side[0].weight.grad)
        assert_same_objects((ours, kept[0]), (theirs, kept[1]))


def test_a_history_that_leads_to_a_weight_of_the_step_is_refused():
    layer, x = nn.Linear(4, 4), torch.randn(3, 4)
    program = serrate.from_torch(lambda x: layer(x).sum().backward(), (layer(x),), MESH)
    with pytest.raises(serrate.Error, match=r"x was computed from (weight|bias) before the step"):
        program(layer(x))
    assert layer.weight.grad is None


def test_a_step_that_clears_its_gradients_last_is_traced_once():
    layer, x = nn.Linear(4, 4), torch.ones(3, 4)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)

    def step(x):
        layer(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    program, bias = serrate.from_torch(step, (x,), MESH), layer.bias.detach().clone()
    for rate in (0.1, 0.2, 0.3):
        optimizer.param_groups[0]["lr"] = rate
        program(x)
    torch.testing.assert_close(layer.bias.detach(), bias - 3 * 0.6)
    assert (traces(program), optimizer.param_groups[0]["foreach"]) == (1, None)


def test_a_scheduler_may_step_inside():
    def make():
        torch.manual_seed(0)
        layer = nn.Linear(4, 4)
        optimizer = torch.optim.SGD(layer.parameters(), 0.1)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

        def step(x):
            layer(x).sum().backward()
            optimizer.step()
            scheduler.step()

        return step, (layer, optimizer.param_groups), scheduler

    (ours, our_state, our_scheduler), (theirs, their_state, scheduler) = make(), make()
    program = serrate.from_torch(ours, (x := torch.ones(3, 4),), MESH)
    for _ in range(3):
        program(x), theirs(x)
        assert_same_objects(our_state, their_state)
        assert our_scheduler.state_dict() == scheduler.state_dict()


@pytest.mark.parametrize("kind", [nn.LSTM, nn.TransformerEncoderLayer])
def test_layers_that_eager_fuses(kind):
    layer = (nn.LSTM(4, 3) if kind is nn.LSTM else kind(4, 2, 6, dropout=0.0)).train()

    def step(x):
        y = layer(x)
        return torch.autograd.grad(y[0].sin().sum(), list(layer.parameters()))

    x = torch.randn(2, 3, 4)
    program = serrate.from_torch(step, (x,), MESH, {"x": "S(1), R"}, dynamic_shapes={})
    torch.testing.assert_close(program(x), step(x))


def test_adam_corrects_its_bias_in_f64():
    weights = [torch.ones(3, dtype=torch.float64, requires_grad=True) for _ in range(2)]

    def make_step(weight):
        optimizer = torch.optim.Adam([weight], 0.1)
        return lambda x: ((weight * x).sum().backward(), optimizer.step())

    x = torch.arange(3.0)
    for step in [serrate.from_torch(make_step(weights[0]), (x,), MESH), make_step(weights[1])] * 2:
        step(x)
    torch.testing.assert_close(*weights, rtol=0, atol=1e-12)
