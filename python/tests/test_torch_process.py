"""A PyTorch program among threads, forks and the code that used to call the model."""

import functools
import gc
import os
import signal
import threading
import weakref

import pytest
import torch
from against_eager import MESH, compiles, traces
from torch import nn
from transformers import MistralConfig, MistralForCausalLM

import serrate


def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("in_place", torch.zeros(4))
        self.replaced = torch.zeros(4)

    def forward(self, x):
        self.in_place.add_(x)
        self.replaced = self.replaced + x
        return x * 1


def test_threads_lose_no_updates():
    model, x = Counts(), torch.ones(4)
    programs = [serrate.from_torch(model, (x,), MESH, {"in_place": "S(0), R"}) for _ in range(2)]
    in_threads(*[lambda: [programs[0](x) for _ in range(100)]] * 4)
    assert model.in_place.tolist() == model.replaced.tolist() == [400] * 4
    in_threads(*(lambda p=p: [p(x) for _ in range(100)] for p in programs))
    assert model.in_place.tolist() == model.replaced.tolist() == [600] * 4


def make_step(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.0)

    def step(x):
        optimizer.zero_grad()
        nn.functional.dropout(model(x)).sum().backward()
        optimizer.step()

    return step


@pytest.mark.parametrize("wrap", [lambda model: model, make_step])
def test_a_trace_leaves_other_threads_alone(wrap):
    model, x = nn.Sequential(*[nn.Linear(4, 4) for _ in range(4)]), torch.randn(6, 4)
    expected, problems, draws, done = model(x), [], [], threading.Event()

    def use_eagerly():
        while not done.wait(0.002):
            draws.append(torch.randint(2**62, ()).item())
            if torch.compiler.is_compiling() or not torch.backends.mkldnn.enabled:
                problems.append("a flag")
            if not torch.equal(model(x), expected) or model[0].weight.grad is not None:
                problems.append("the model")

    def trace():
        try:
            for example in (x, x[:1], x[None]):
                serrate.from_torch(wrap(model), (example,), MESH)
        finally:
            done.set()

    in_threads(use_eagerly, trace)
    assert not problems
    assert 0 < len(draws) == len(set(draws))


def test_a_trace_leaves_torch_compile_alone():
    model, x, graphs = nn.Linear(4, 4), torch.ones(3, 4), []
    compiled = torch.compile(
        lambda x: model(x), backend=lambda graph, _: graphs.append(graph) or graph
    )
    compiled(x)
    serrate.from_torch(model, (x,), MESH)(x[:1])
    compiled(x)
    assert len(graphs) == 1
    assert not vars(x)


@pytest.mark.parametrize("wrap", [lambda model: model, make_step])
def test_a_dropped_program_is_freed_at_once(wrap):
    model, x = nn.Linear(4, 4), torch.randn(16, 4)
    gc.disable()
    try:
        program = serrate.from_torch(wrap(model), (x,), MESH)
        program(x), program(x[:1]), program(x)
        alive = list(map(weakref.ref, [program, *filter(None, program._programs.values())]))
        del program
        assert [x() for x in alive] == [None] * len(alive)
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_a_trace_does_not_hang_the_child():
    x = torch.ones(3)
    lock = threading.Lock()

    def model(x):
        if x.dim() == 2 and lock.locked():
            lock.release()
        return x + 1

    program = serrate.from_torch(model, (x,), MESH)
    program(x)
    lock.acquire()
    thread = threading.Thread(target=program, args=(x[None],))
    thread.start()
    lock.acquire()
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(program(x[None, None]).sum().item() != 6)
        finally:
            os._exit(2)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_program_replaces_forward(is_wrapped):
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    model.register_forward_hook(lambda _, __, y: y + 1)
    expected = model(x)
    program = serrate.from_torch(model, (x,), MESH)
    model.forward = functools.partial(program) if is_wrapped else program
    torch.testing.assert_close((model(x), model(x[:1])), (expected, expected[:1]))
    with pytest.raises(serrate.Error, match="calls a Serrate program"):
        serrate.from_torch(nn.Sequential(model), (x,), MESH)
    del model.forward
    torch.testing.assert_close(program(x), expected)


def test_generate_is_not_traced_for_each_token():
    """This cache also counts its tokens in a number. The example in examples/ has GPT-2's."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 51, "num_hidden_layers": 1}
    config = MistralConfig(num_attention_heads=2, num_key_value_heads=2, **sizes)
    model, prompt = MistralForCausalLM(config).eval(), torch.randint(3, 51, (2, 4))
    generate = functools.partial(model.generate, prompt, min_new_tokens=8, max_new_tokens=8)
    expected = generate()
    model.forward = program = serrate.from_torch(model, (prompt,), MESH, {"input_ids": "S(0), R"})
    assert torch.equal(generate(), expected)
    assert compiles(program) <= traces(program) <= 4
