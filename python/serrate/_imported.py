"""What a front end hands to `Program`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from serrate._host import HostOp


@dataclass(frozen=True)
class Imported:
    text: str | bytes
    """A module with an annotated entry function, as text or bytecode."""

    inputs: Callable[..., Sequence[Any]]
    """From the user's arguments to all of the entry function's: whole tensors with `__dlpack__`.

    Every call reads them where they lie, and none writes to them or keeps them.
    """

    outputs: Callable[[Sequence[Any]], Any]
    """From its results, each with `__dlpack__`, to what the user gets."""

    host_ops: Mapping[int, HostOp] = field(default_factory=dict)
    """What runs the call with each `serrate.host_op`."""

    torch_types: tuple[Sequence[Any], Sequence[Any]] = ((), ())
    """The dtypes of the entry function's arguments and results, if it comes from PyTorch."""

    name: str = "@main"
    """The title of the plan's page, and what messages call the text."""

    entry: str | None = None
    """The entry function's name. By default it is @main, or else the only public function."""

    notation: str = "dtensor"
    """How a plan writes shardings, unless it is told otherwise."""

    updates_arguments: bool = False
    """Whether a result with `serrate.updates` may overwrite its argument, or be only some rows."""

    checks_sizes: bool = True
    """Whether `inputs` makes sure that dynamic sizes agree. If not, shape inference does."""
