"""Usage: export_graphs.py FOLDER PROGRAM.mlir...

For each program with an .npz file beside it, writes the source of each rank's graph with that
rank's arguments and its results on the CPU. run_graphs.py needs nothing else but PyTorch.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from run_graphs import run_ranks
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


def export(path: Path, folder: Path) -> None:
    with np.load(path.with_suffix(".npz")) as arrays:
        count = sum(bool(re.fullmatch(r"arg\d+", name)) for name in arrays)
        inputs = [torch.from_numpy(arrays[f"arg{at}"]) for at in range(count)]
    if sum(x.nbytes for x in inputs) > MAX_INPUT_BYTES:
        return
    program = serrate.from_mlir(path)
    wholes, ranks = Wholes(program), []
    description = wholes.description
    for rank in range(wholes.ranks):
        groups = NotedGroups(description.axis_names, description.axis_sizes, rank)
        graph = describe(build_graph(description, Signature(), groups, torch.device("cpu")))
        ranks.append({**graph, "groups": groups.found, "arguments": wholes.split(inputs, rank)})
    results = run_ranks(ranks, "cpu")
    native = program(*inputs)
    expected = list(map(torch.from_numpy, native if isinstance(native, tuple) else [native]))
    torch.testing.assert_close(wholes.join(results), expected, rtol=1e-3, atol=1e-3)
    torch.save({"ranks": ranks, "results": results}, folder / f"{path.stem}.pt")


if __name__ == "__main__":
    paths = (Path(name) for name in sys.argv[2:])
    for path in {x.name: x for x in paths if x.with_suffix(".npz").exists()}.values():
        export(path, Path(sys.argv[1]))
