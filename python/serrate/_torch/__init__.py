"""The PyTorch front end: a model's ops as a trace, the trace as linalg, and that as a program."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._mesh import Mesh
from .._program import Program
from .program import TorchProgram
from .structure import read_example


def from_torch(
    model: Any,
    args: Any,
    mesh: Mesh,
    placements: Mapping[str, Any] | None,
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
    options: Sequence[bytes],
) -> Program:
    if not callable(model):
        raise TypeError(f"expected a module, a function or an ExportedProgram, not {model!r}")
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise TypeError("TorchScript can't be imported; pass the module that it was made from")
    if not isinstance(mesh, Mesh):
        raise TypeError(f"expected a serrate.Mesh or a DeviceMesh, not {type(mesh).__name__}")
    args, kwargs = read_example(args, kwargs)
    return TorchProgram(model, args, kwargs, mesh, placements or {}, dynamic_shapes, options)
