"""Runs a program as the graphs of its ranks, and compares with Serrate's own back end."""

import re
import sys
from pathlib import Path

import numpy as np
import torch
from torch.distributed.device_mesh import init_device_mesh

import serrate

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tools" / "gpu"))
from threaded_ranks import on_threads  # noqa: E402
from whole_tensors import Wholes  # noqa: E402


def run_graphs(program, *tensors, change=lambda graph: graph):
    """The tensors are the plan's arguments."""
    wholes = Wholes(program)

    def run(rank):
        mesh = init_device_mesh("cpu", tuple(wholes.description.axis_sizes) or (1,))
        return change(program.to_torch(mesh))(*wholes.split(tensors, rank))

    return wholes.join(on_threads(wholes.ranks, run))


def to_tensor(array, dtype):
    if array.dtype.kind == "V" or array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(dtype)
    return torch.from_numpy(array).to(dtype)


def read_inputs(program, path):
    ports = Wholes(program).description.arguments
    with np.load(path) as arrays:
        names = [name for name in arrays if re.fullmatch(r"arg\d+", name)]
        return [
            to_tensor(arrays[f"arg{at}"], ports[at].type.outer_dtype) for at in range(len(names))
        ]


def run_natively(program, tensors):
    program._outputs = lambda results: list(map(torch.from_dlpack, results))
    return program(*tensors)


def compare_fuzzed(stem):
    """Whether the program could be compared: some are invalid, or fail on their inputs."""
    try:
        program = serrate.from_mlir(stem.with_suffix(".mlir"))
        # A graph can't run again with its padding, as a program does.
        if "--keep-padding" in program.mlir("normalize"):
            program = serrate.from_mlir(stem.with_suffix(".mlir"), keep_padding=True)
        tensors = read_inputs(program, stem.with_suffix(".npz"))
        expected = run_natively(program, tensors)
    except serrate.Error:
        return False
    for ours, theirs in zip(run_graphs(program, *tensors), expected, strict=True):
        # PyTorch's sums by index add their terms one by one, of which there may be 30,000.
        tolerance = {"rtol": 5e-4, "atol": 1e-5} if theirs.dtype == torch.float32 else {}
        torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerance)
    return True
