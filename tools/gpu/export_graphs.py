"""Usage: export_graphs.py FOLDER PROGRAM.mlir...

For each program with an .npz file beside it, and for some whose graphs differ on CUDA,
writes the source of each rank's graphs for the CPU and for CUDA, with that rank's arguments and its
results on the CPU. run_graphs.py needs nothing else but PyTorch.
"""

import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from run_graphs import assert_close, run_ranks
from torch.nn.functional import scaled_dot_product_attention as attend
from whole_tensors import Wholes

import serrate
from serrate._torch.graph.cuts import Axis
from serrate._torch.graph.function import Signature, build_graph
from serrate._torch.graph.groups import Group, Groups

# Larger inputs would add much to the bundle, and nothing to the check.
MAX_INPUT_BYTES = 500_000


class NotedGroups(Groups):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.found: dict[str, list[int]] = {}

    def find(self, axes: Sequence[Axis]) -> Group:
        group = super().find(axes)
        self.found[group.name] = list(group.devices)
        return group


def describe(module: Any) -> dict[str, Any]:
    regions = {name: describe(x) for name, x in module.named_children()}
    return {"code": module.code, "constants": dict(module.named_buffers()), "regions": regions}


def export(program: serrate.Program, inputs: Sequence[torch.Tensor], path: Path) -> None:
    wholes, ranks = Wholes(program), []
    description = wholes.description
    for rank in range(wholes.ranks):
        groups = NotedGroups(description.axis_names, description.axis_sizes, rank)
        # The constants stay on the host, since this machine may have no GPU.
        with mock.patch.object(torch.nn.Module, "to", lambda module, _: module):
            graphs = {
                kind: describe(build_graph(description, Signature(), groups, torch.device(kind)))
                for kind in ("cpu", "cuda")
            }
        ranks.append({**graphs, "groups": groups.found, "arguments": wholes.split(inputs, rank)})
    results = run_ranks(ranks, "cpu")
    native = program(*inputs)
    expected = map(torch.as_tensor, native if isinstance(native, tuple | list) else [native])
    assert_close(wholes.join(results), list(expected))
    torch.save({"ranks": ranks, "results": results}, path)


def export_file(path: Path, folder: Path) -> None:
    with np.load(path.with_suffix(".npz")) as arrays:
        count = sum(bool(re.fullmatch(r"arg\d+", name)) for name in arrays)
        inputs = [torch.from_numpy(arrays[f"arg{at}"]) for at in range(count)]
    if sum(x.nbytes for x in inputs) <= MAX_INPUT_BYTES:
        export(serrate.from_mlir(path), inputs, folder / f"{path.stem}.pt")


def export_attention(folder: Path) -> None:
    """CUDA's kernel wants whole pieces of keys, and 75 is not. One rank of four has no rows."""

    def step(
        form: Callable[..., torch.Tensor], x: torch.Tensor, keys: torch.Tensor
    ) -> list[torch.Tensor]:
        x = x.detach().requires_grad_()
        y = form(*x.unbind(1), torch.arange(75) < keys[:, None, None, None])
        return [y.detach(), *torch.autograd.grad(y.sin().sum(), x)]

    forms: dict[str, Callable[..., torch.Tensor]] = {
        "causal": lambda q, k, v, _: attend(q, k, v, is_causal=True),
        "window": lambda q, k, v, _: attend(q, k, v, torch.ones(75, 75).bool().tril(8).triu(-8)),
        "grouped": lambda q, k, v, _: attend(q, k[:, :1], v[:, :1], enable_gqa=True),
        "padded": attend,
    }
    torch.manual_seed(0)
    for name, form in forms.items():
        for dtype in ("float32", "bfloat16"):
            x = torch.randn(3, 3, 2, 75, 8, dtype=getattr(torch, dtype))
            inputs = x, torch.tensor([75, 1, 40])
            program = serrate.from_torch(
                partial(step, form), inputs, serrate.Mesh(data=4), {"x": "S(0)"}
            )
            export(program, inputs, folder / f"{name}_attention_{dtype}.pt")


def export_running_product(folder: Path) -> None:
    """Any run of its later terms overflows, even in f64."""
    x = torch.full([2, 100], 1e38)
    x[:, 0] = 0
    program = serrate.from_torch(lambda x: x.cumprod(1), (x,), serrate.Mesh(data=2), {"x": "S(0)"})
    export(program, [x], folder / "running_product.pt")


if __name__ == "__main__":
    paths = (Path(name) for name in sys.argv[2:])
    for path in {x.name: x for x in paths if x.with_suffix(".npz").exists()}.values():
        export_file(path, Path(sys.argv[1]))
    export_attention(Path(sys.argv[1]))
    export_running_product(Path(sys.argv[1]))
