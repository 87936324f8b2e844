"""Plans that the search finds for PyTorch and JAX programs."""

import copy
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from against_eager import assert_matches
from on_ranks import run_graphs
from torch import nn

import serrate

SLOW = json.loads((Path(__file__).parents[2] / "test/Propagation/Inputs/slow.json").read_text())
MESH = serrate.Mesh(data=2, model=2)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


class Stack(nn.Module):
    def __init__(self, layers, width):
        super().__init__()
        self.layers = nn.Sequential(*(Block(width) for _ in range(layers)))

    def forward(self, x):
        return self.layers(x)


def make_step(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(x):
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        optimizer.step()
        return loss.detach()

    return step


@pytest.mark.parametrize("mesh", [MESH, serrate.Mesh(a=2, b=2, c=2)], ids=["two", "three"])
def test_a_searched_plan_is_faster_and_right(mesh):
    model, x = Stack(2, 10), torch.randn(5, 10)
    program = serrate.from_torch(model, (x,), mesh, hardware=SLOW, search=True)
    swept = serrate.from_torch(model, (x,), mesh, hardware=SLOW).plan()
    assert program.plan().seconds < swept.seconds / 2
    assert_matches(program, model, x)


def test_a_searched_plan_runs_as_graphs():
    x, weight = torch.randn(6, 16), torch.randn(16, 16)

    def twice(x, weight):
        return (x @ weight).tanh() @ weight

    placements = {"x": "S(0), R"}
    program = serrate.from_torch(twice, (x, weight), MESH, placements, hardware=SLOW, search=True)
    assert program.plan().collectives or "Shard" in program.plan().placements["weight"]
    torch.testing.assert_close(run_graphs(program, x, weight)[0], twice(x, weight))


def test_tied_layers_train_as_in_eager_and_their_placements_paste_back():
    torch.manual_seed(0)
    model, x = Stack(24, 8), torch.randn(4, 8)
    eager = make_step(twin := copy.deepcopy(model))
    step = make_step(model)
    step(x), eager(x)
    program = serrate.from_torch(step, (x,), MESH, {"x": "S(0), R"}, hardware=SLOW, search=True)
    plan = program.plan()
    assert "search has changed" in str(plan)
    assert any("*" in key for key in plan.placements)
    pasted = {}
    exec(str(plan)[str(plan).index("placements = {") :].split("\n\n")[0], pasted)
    assert pasted["placements"] == plan.placements
    again = serrate.from_torch(step, (x,), MESH, plan.placements).plan()
    assert [a.sharding for a in again.arguments] == [a.sharding for a in plan.arguments]
    torch.testing.assert_close(program(x), eager(x))
    torch.testing.assert_close(list(model.parameters()), list(twin.parameters()))


def test_a_search_meets_a_limit_that_the_annotations_alone_do_not():
    with torch.device("meta"):
        model, x = Stack(4, 2048), torch.empty(64, 2048)

    def plan(**options):
        return serrate.from_torch(model, (x,), MESH, {"x": "S(0), R"}, **options).plan()

    with pytest.raises(serrate.Error, match="does not fit"):
        plan(memory_limit="200MB")
    assert plan(memory_limit="200MB", search=True).peak_bytes <= 200e6
    with pytest.raises(serrate.Error, match=r"the least that was found is 13\d\.\d\d MB"):
        plan(memory_limit="100MB", search=True)


def test_jax_functions_are_searched_too():
    x, weight = jnp.arange(48.0).reshape(3, 16), jnp.eye(16)
    program = serrate.from_jax(jnp.matmul, (x, weight), MESH, hardware=SLOW, search=True)
    assert program.plan().contraction_flops == 2 * 3 * 16 * 16 / 4
    np.testing.assert_allclose(program(x, weight), x)


def test_the_gradient_of_a_scan_is_split():
    def loss(weights, x):
        return jax.lax.scan(lambda x, weight: (jnp.tanh(x @ weight), None), x, weights)[0].sum()

    shapes = [jax.ShapeDtypeStruct(x, jnp.float32) for x in ((8, 4096, 4096), (8192, 4096))]
    swept, searched = (
        serrate.from_jax(jax.grad(loss), shapes, serrate.Mesh(a=8), search=x).plan().seconds
        for x in (False, True)
    )
    assert searched < swept / 5


def test_the_peak_of_a_searched_plan_is_a_limit_that_it_meets():
    def mix(x, weight):
        return jax.nn.softmax(x @ x.T) @ x * weight[0]

    def find_peak(**options):
        args, specs = (jnp.ones((12, 6)), jnp.ones((6, 6))), (jax.P(None, "b"), jax.P(None, "a"))
        mesh, options = serrate.Mesh(a=2, b=3), {"hardware": SLOW, "search": True, **options}
        return serrate.from_jax(mix, args, mesh, specs, **options).plan().peak_bytes

    assert find_peak(memory_limit=find_peak()) <= find_peak()
