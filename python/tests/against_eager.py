"""Runs a model sharded and in eager PyTorch, and compares."""

import collections
import random

import pytest
import torch
from torch.utils import _pytree as pytree

import serrate

MESH = serrate.Mesh(data=2, model=2)


class Calling(torch.nn.Module):
    """A function as a module, whose arguments are named `x.0` and so on.

    It copies the results, since a program gives a view of an argument without computing it.
    """

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *x):
        return pytree.tree_map_only(torch.Tensor, torch.clone, self.function(*x))


def random_placements(seed, tensors):
    """Sizes of 3 on both axes leave a shard empty."""
    choose = random.Random(seed).choice
    return {
        f"x.{position}": [choose(["R", *(f"S({dim})" for dim in range(x.dim()))]) for _ in range(2)]
        for position, x in enumerate(tensors)
    }


def copies(nest):
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), nest)


def assert_matches(program, model, *args, tolerance=None, **kwargs):
    """Compares the results, and also what becomes of the arguments."""
    ours, theirs = copies((args, kwargs)), copies((args, kwargs))
    got, expected = program(*ours[0], **ours[1]), model(*theirs[0], **theirs[1])
    tolerance = tolerance or 2e-5
    torch.testing.assert_close(
        (got, ours), (expected, theirs), rtol=10 * tolerance, atol=tolerance, equal_nan=True
    )


def is_opaque(program):
    """Whether it calls PyTorch for some op."""
    return "serrate.host_op" in program.mlir


def kinds(program):
    return [collective.kind for collective in program.plan().collectives]


def traces(program):
    """How often the model's Python has been followed."""
    return program._trace_count


def compiles(program):
    return program._compile_count


def _contents(value):
    if isinstance(value, torch.Tensor):
        return {"grad": value.grad if value.is_leaf else None, **vars(value)}
    if isinstance(value, dict | list | tuple | collections.deque):
        return dict(value.items() if isinstance(value, dict) else enumerate(value))
    slots = {name: getattr(value, name) for name in getattr(value, "__slots__", ())}
    attributes = slots | dict(getattr(value, "__dict__", {}))
    return {k: x for k, x in attributes.items() if not k.startswith("__") and "hooks" not in k}


def assert_same_objects(ours, theirs, note=""):
    """Compares all that they hold, and which of their objects are one or share their memory."""
    pending, forth, back = [("state", ours, theirs)], {}, {}

    def pair(a, b):
        return forth.setdefault(a, b) == b and back.setdefault(b, a) == a

    while pending:
        path, a, b = pending.pop()
        where = f"{path}: {a!r} and {b!r}\n{note}"
        assert type(a).__qualname__ == type(b).__qualname__, where
        if isinstance(a, bool | int | float | str | set | None):
            assert a == b, where
            continue
        is_known = id(a) in forth
        assert isinstance(a, tuple) or pair(id(a), id(b)), f"identity of {where}"
        if isinstance(a, torch.Tensor):
            torch.testing.assert_close(a, b, rtol=1e-3, atol=1e-4, msg=where)
            assert not b.is_leaf or a.requires_grad == b.requires_grad, where
            assert a.is_contiguous() or not b.is_contiguous(), f"strides of {where}"
            assert pair(*(("memory", x.untyped_storage()._cdata) for x in (a, b))), (
                f"memory of {where}"
            )
        if not is_known:
            held, expected = _contents(a), _contents(b)
            assert held.keys() == expected.keys(), where
            pending += [(f"{path}.{key}", held[key], expected[key]) for key in held]


def as_is(model):
    return model


def recorded(model):
    def call(*args):
        torch._dynamo.graph_break()
        return model(*args)

    return call


both_ways = pytest.mark.parametrize("way", [as_is, recorded])
