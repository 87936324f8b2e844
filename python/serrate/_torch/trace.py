"""A model's ops in order, whichever way they were captured."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .ir.builder import Location

CHANGES_ITS_SHAPE = "an argument or a weight can't change its shape or strides in place"
_LIBRARIES = tuple(
    os.path.dirname(file) + os.sep for file in (torch.__file__, os.path.dirname(__file__))
)


@functools.cache
def is_model_code(file: str) -> bool:
    """A line of the model says more than one of `torch.nn.Linear`."""
    return not file.startswith((*_LIBRARIES, "<frozen", "<string>", "<eval_with_key>"))


def leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, list | tuple):
        for item in nest:
            yield from leaves(item)
    else:
        yield nest


def same_as(source: Any) -> Any:
    """As a step's op: its result is another name for its argument."""
    return source


class Mismatch(Exception):
    """A call is not one that a trace is for. It is raised before anything has changed.

    Its argument is the reason, or a function that finds the reason if that is slow.
    """

    def __str__(self) -> str:
        return str(self.args[0]() if callable(self.args[0]) else self.args[0])


@dataclass
class Step:
    """One op. Its tensors are PyTorch's fake ones, without data, and are told apart by identity."""

    op: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any
    location: Location
    # The op that the model called, if this is a part of its decomposition.
    written_as: Any = None
    # For a random op. One that is run again from the same state of the generator has the same.
    stream: int | None = None
    is_in_backward: bool = False


@dataclass
class Branch:
    """One side of `torch.cond`."""

    steps: list[Step]
    results: Sequence[Any]


@dataclass(eq=False)
class Input:
    """A tensor that was there before the call: an argument, a weight or a constant."""

    fake: torch.Tensor
    # Tied weights have several names, and so has a tensor that is passed twice.
    names: list[str]
    # Its position in `Trace.given`, or else the constant itself.
    source: int | torch.Tensor
    is_argument: bool = False


class Given(NamedTuple):
    """As a value that a trace hands on: the very tensor at this position in `Trace.given`."""

    position: int


@dataclass
class Trace:
    """A value below is a fake tensor, a symbolic number, a `Given`, a `Jagged` or a constant."""

    steps: list[Step]
    inputs: list[Input]
    fake_mode: Any
    # Adds a constant to the inputs, and gives its fake.
    to_fake: Callable[[torch.Tensor], torch.Tensor]
    # The example's tensors: those that the capture finds for each call, and then their `parts`.
    given: list[Any]
    # Each is an attribute, such as `grad`, of the tensor at an earlier position.
    parts: list[tuple[int, str]]
    # The values that the capture wants back.
    returned: list[Any]
    # In order: a tensor, the name of its attribute such as `grad` or `data`, and the new value.
    assignments: list[tuple[Any, str, Any]] = field(default_factory=list)
    # For each given tensor whose autograd history a gradient enters, what `backward` left for it.
    histories: dict[int, Any] = field(default_factory=dict)
    # The positions of the given tensors without a history that a gradient reaches.
    leaves: list[int] = field(default_factory=list)
    # The fakes and symbolic numbers in all those values, which the program has to compute.
    outputs: list[Any] = field(default_factory=list)
    # For the identity of each fake that is a gradient, the fake that it is the gradient of.
    gradient_of: Mapping[int, torch.Tensor] = field(default_factory=dict)
    # The identities of those outputs that are sparse tensors in eager.
    sparse: set[int] = field(default_factory=set)
    # Whether the model has asked where in its memory a tensor begins.
    reads_offsets: bool = False
    # What else it has asked of the given tensors, such as `_version`, by their positions.
    questions: list[tuple[int, str]] = field(default_factory=list)
