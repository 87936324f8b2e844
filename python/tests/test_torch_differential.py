"""Random programs with Python state, each called several times beside a copy that runs in eager.

A program is a few statements on numbers, tensors and lists that are kept in random places. Between
calls, that state, the hooks, the arguments' strides and the modes change. After each call, all that
the two copies hold must agree, and so must which of their tensors are one, or share memory.

`SERRATE_SEEDS=100:400` runs other seeds.
"""

import collections
import contextlib
import os
import random
import sys
import types

import pytest
import torch
from against_eager import MESH, assert_same_objects
from torch import nn

import serrate

SEEDS = range(*map(int, os.environ.get("SERRATE_SEEDS", "0:12").split(":")))
# Each puts a value one level deeper, and says how to get at it.
HOLDERS = [
    ("types.SimpleNamespace(field={})", ".field"),
    ("{{'other': 1, 'key': {}}}", "['key']"),
    ("collections.OrderedDict(key={})", "['key']"),
    ("[None, {}]", "[1]"),
    ("collections.deque([{}])", "[0]"),
    ("Slotted({})", ".slot"),
    ("Holder({})", ".held"),
    ("type('Settings', (), {{'shared': {}}})", ".shared"),
    ("Property({})", ".value"),
]
# By the kind of state: its first value, what a program does with it, and what a caller does.
KINDS = {
    "number": (
        "2.0",
        ["y = y * {0}", "{0} = {0} % 2 + 1", "{0} = 2.0", "y = y + 1 if {0} > 1.5 else -y"],
        ["{0} = {0} + 0.5", "{0} = 1"],
    ),
    "tensor": (
        "torch.randn(4)",
        [
            *("y = y + {0}", "{0}.mul_(0.5)", "{0}[1:3] += y.detach()[0, :2]"),
            *("{0} = {0} * 0.5 + y.detach()[0]", "{0} = y.detach()[1].float() * 2"),
            *("y = y * 2 if {0} is {1} else y", "{0}, {1} = {1}, {0}", "kept.append({0})"),
            *("kept.append({0}[::2])", "{0}.data = {0}.data + 1"),
        ],
        [
            *("{0} = torch.randn(4)", "{0}.data[2] = 7", "{0}.numpy()[0] += 1", "{0} = {1}"),
            *("{0} = torch.randn(4, 2)[:, 1]", "{0}.data = torch.randn(4)"),
        ],
    ),
    "list": (
        "[]",
        ["{0}.append(y.detach().sum())", "y = y + len({0})", "y = y + sum({0})", "del {0}[1:]"],
        ["{0}.clear()", "{0} = [torch.tensor(3.0)]", "{0} = {1}"],
    ),
}
STATEMENTS = [
    *("y = net(y)", "y = net(y)", "x.reshape(-1).mul_(2)", "y = y + x", "kept.append(x.t())"),
    *("kept += (y.t() * 2).detach().chunk(2)", "y = y * (1 + torch.is_grad_enabled())"),
]
STEP = [
    *("optimizer.zero_grad()", "net(y.detach()).float().square().mean().backward()"),
    "optimizer.step()",
]
CHANGES = [
    *("net.train(not net.training)", "net[0].weight.data.mul_(2)", "net[0] = nn.Linear(4, 4)"),
    "handles.append(net[0].register_forward_hook(lambda _, x, y: y + 1))",
    "handles.append(net.register_forward_pre_hook(lambda _, x: x[0] * 2))",
    "handles.append(net[0].weight.register_hook(lambda gradient: -gradient))",
    *("handles and handles.pop().remove()", "optimizer.param_groups[0]['lr'] /= 2"),
    *("net.zero_grad()", "net[0].bias.requires_grad_(False)", "results and results[0][0].zero_()"),
]
INPUTS = ["torch.randn({0}, 4)", "torch.randn(4, {0}).t()", "torch.randn({0}, 9)[:, 1::2]"]


class Slotted:
    __slots__ = ("slot",)

    def __init__(self, value):
        self.slot = value


class Holder(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.held = value


class Property:
    def __init__(self, value):
        self._value = value

    value = property(lambda self: self._value, lambda self, value: setattr(self, "_value", value))


class Script:
    """The source of a program, and of what happens round its calls."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        choice, self.places, self.setup = self.random.choice, collections.defaultdict(list), []
        for number, kind in enumerate(["number", "tensor", "tensor", "list", choice([*KINDS])]):
            value, path = KINDS[kind][0], ""
            for holder, access in self.random.choices(HOLDERS, k=self.random.randrange(4)):
                value, path = holder.format(value), access + path
            self.setup.append(f"state{number} = {value}")
            self.places[kind].append(f"state{number}{path}")
        self.is_step = seed % 3 == 2
        body = [self._statement(1, STATEMENTS) for _ in range(self.random.randrange(3, 8))]
        # The first of these is captured by TorchDynamo, if it can be, and the others never.
        body += [[], ["torch._dynamo.graph_break()"], STEP][seed % 3]
        # The gradient of a norm is slow to compile.
        norm = "Identity" if self.is_step else "BatchNorm1d"
        self.setup += [
            f"net = nn.Sequential(nn.Linear(4, 4), nn.{norm}(4))",
            "optimizer = torch.optim.SGD(net.parameters(), 0.1, momentum=0.5)",
            "handles, results = [], []",
            "def model(x):",
            "    global state0, state1, state2, state3, state4",
            *(f"    {line}" for line in ["y, kept = x + 1, []", *body, "return y.detach(), kept"]),
        ]

    def _statement(self, column, others):
        kind = self.random.choice([*KINDS, "tensor", None])
        if kind is None:
            return self.random.choice(others)
        places = self.random.choices(self.places[kind], k=2)
        return self.random.choice(KINDS[kind][column]).format(*places)

    def next_call(self):
        changes = [self._statement(2, CHANGES) for _ in range(self.random.randrange(3))]
        changes += self.random.sample(CHANGES, self.random.randrange(2))
        argument = self.random.choice([INPUTS[0], *INPUTS]).format(self.random.randrange(2, 5))
        modes = [contextlib.nullcontext] * 3 + ([] if self.is_step else [torch.no_grad])
        return [*changes, f"x = {argument}"], self.random.choice(modes)


def run(lines, variables, seed):
    torch.manual_seed(seed)
    exec("\n".join(lines), variables)


def state_of(variables):
    names = ["x", "net", "results", *(f"state{number}" for number in range(5))]
    return {name: variables[name] for name in names}, variables["optimizer"].state_dict()


def make_module(name, monkeypatch):
    """TorchDynamo follows a write to a global only in a module that has been imported."""
    monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
    vars(module).update(torch=torch, nn=nn, types=types, collections=collections)
    vars(module).update(Slotted=Slotted, Holder=Holder, Property=Property)
    return vars(module)


@pytest.mark.parametrize("seed", SEEDS)
def test_state_is_as_in_eager(seed, monkeypatch):
    script = Script(seed)
    ours, theirs = (make_module(f"{side}_{seed}", monkeypatch) for side in ("ours", "theirs"))
    done = [*script.setup, "x = torch.randn(3, 4)"]
    for variables in (ours, theirs):
        run(done, variables, seed)
    program = serrate.from_torch(ours["model"], (ours["x"],), MESH, {"x": "S(0), S(1)"})
    assert_same_objects(state_of(ours), state_of(theirs), "\n".join(done))
    for call in range(4):
        lines, mode = script.next_call()
        done += [*lines, f"# called under {mode.__name__}"]
        for variables in (ours, theirs):
            run(lines, variables, seed + call + 1)
        with mode():
            try:
                ours["results"].append(program(ours["x"]))
            except serrate.Error as error:
                assert "share memory" in str(error), "\n".join(done)
                assert_same_objects(state_of(ours), state_of(theirs), "\n".join(done))
                return
            theirs["results"].append(theirs["model"](theirs["x"]))
        assert_same_objects(state_of(ours), state_of(theirs), "\n".join(done))
