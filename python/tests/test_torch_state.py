"""A program follows changes to its model, and makes the changes that the model would."""

import pytest
import torch
from against_eager import MESH, Calling, assert_matches, traces
from torch import nn

import serrate


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(200, 6), nn.BatchNorm1d(6, track_running_stats=True)
        self.shift, self.scale = torch.ones(6), 2.0

    def forward(self, ids):
        return self.norm(self.table(ids)) * self.scale + self.shift


IDS = torch.tensor([3, 5, 7])


def fused_step(model):
    model(IDS).sum().backward()
    torch.optim.Adam([model.table.weight], 0.5, fused=True).step()


CHANGES = {
    "in place": lambda m: m.table.weight.detach()[5, 1].add_(1),
    "through data": lambda m: m.table.weight.data.mul_(2),
    "new data": lambda m: setattr(m.table.weight, "data", torch.randn(200, 6)),
    "fused optimizer": fused_step,
    "new module": lambda m: setattr(m, "table", nn.Embedding(9, 6)),
    "new attribute": lambda m: setattr(m, "shift", torch.zeros(6)),
    "new number": lambda m: setattr(m, "scale", 3.0),
    "hook": lambda m: m.table.register_forward_hook(lambda _, __, y: -y),
    "training": nn.Module.train,
    "type": nn.Module.double,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_model_is_not_missed(change):
    model = Lookup().eval()
    program = serrate.from_torch(model, (IDS,), MESH, {"table.weight": "S(1), S(0)"})
    before = program(IDS)
    CHANGES[change](model)
    assert_matches(program, model, IDS)
    assert change == "type" or not torch.equal(program(IDS), before)


class Smoothing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("average", torch.zeros(2))
        self.first = None

    def forward(self, x):
        self.average = self.average * 0.9 + x.mean(0)
        if self.first is None:
            self.first = x[0] * 2
        return x - self.average + self.first


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)])
def test_assignments_to_attributes_are_made_by_calls(wrap):
    ours, theirs = Smoothing(), Smoothing()
    program = serrate.from_torch(wrap(ours), (torch.ones(3, 2),), MESH, {"x": "S(0), S(1)"})
    assert ours.first is None
    assert ours.average.tolist() == [0, 0]
    for x in torch.randn(4, 3, 2):
        torch.testing.assert_close(program(x), theirs(x))
    assert traces(program) == 2


def test_lists_and_dicts_that_are_passed_in_change():
    def remember(x, history, totals):
        history.append(x * 2)
        totals["sum"] = totals.pop("old") + x

    model, arguments = Calling(remember), (torch.ones(3), [], {"old": torch.ones(3)})
    assert_matches(serrate.from_torch(model, arguments, MESH), model, *arguments)


def test_endless_compiling_is_pointed_out():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    program = serrate.from_torch(Counting(), (torch.ones(1),), MESH)
    with pytest.warns(UserWarning, match="keeps being compiled anew.*'calls'"):
        assert [int(program(torch.ones(1))) for _ in range(9)] == list(range(1, 10))
