"""Runs an exported program on one rank of Open MPI, and checks that rank's part of the results.

Usage: mpirun -n DEVICES run.py EXPORTED.mlir LIBRARY.so ARRAYS.npz

The arrays are arg0, arg1... and result0, result1..., all whole. The `spmd.*` attributes of @main
say which part of each is this rank's. This takes plain splits by whole axes, and ranked tensors
only.
"""

import ctypes
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# For each dimension, the names of the axes that split it.
Splits = list[list[str]]


def search(pattern: str, text: str) -> str:
    if (found := re.search(pattern, text)) is None:
        sys.exit(f"the module has nothing like {pattern}")
    return found[1]


class Device:
    def __init__(self, module: str, rank: int) -> None:
        grid = search(r"(shard.grid .*spmd.axis_names.*)", module)
        names = json.loads(search(r"axis_names = (\[.*?\])", grid))
        sizes = [int(size) for size in search(r"shape = ([\dx]+)", grid).split("x")]
        if np.prod(sizes) != int(os.environ["OMPI_COMM_WORLD_SIZE"]):
            sys.exit(f"the program needs {np.prod(sizes)} ranks")
        self.sizes = dict(zip(names, sizes, strict=True))
        self.coordinates = dict(zip(names, map(int, np.unravel_index(rank, sizes)), strict=True))

    def shard(self, array: NDArray[Any], splits: Splits) -> NDArray[Any]:
        for dimension, axes in enumerate(splits):
            for axis in axes:
                piece = -(-array.shape[dimension] // self.sizes[axis])
                begin = piece * self.coordinates[axis]
                array = array[(slice(None),) * dimension + (slice(begin, begin + piece),)]
        return array.copy()


def read_splits(signature: str) -> list[Splits]:
    if re.search(r"partial|local|fenceposts| by |:\(", signature):
        sys.exit("this example takes only plain splits by whole axes")
    return [json.loads(each) for each in re.findall(r"split_axes = (\[\[.*?\]\]|\[\])", signature)]


def to_memref(array: NDArray[Any]) -> NDArray[np.int64]:
    """Two addresses, an offset, the sizes and the strides."""
    strides = [stride // array.itemsize for stride in array.strides]
    return np.array([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides], np.int64)


def from_memref(words: NDArray[np.int64], like: NDArray[Any]) -> NDArray[Any]:
    _, address, offset, *shape = map(int, words[: 3 + like.ndim])
    size = int(np.prod(shape)) * like.itemsize
    data = ctypes.string_at(address + offset * like.itemsize, size)
    return np.frombuffer(data, like.dtype).reshape(shape)


def main(source: str, library: str, arrays_file: str) -> None:
    module, rank = Path(source).read_text(), int(os.environ["OMPI_COMM_WORLD_RANK"])
    device, arrays = Device(module, rank), np.load(arrays_file)
    takes, gives = search(r"func.func @main(.*)", module).split(") -> ")
    inputs = [device.shard(arrays[f"arg{i}"], s) for i, s in enumerate(read_splits(takes))]
    wanted = [device.shard(arrays[f"result{i}"], s) for i, s in enumerate(read_splits(gives))]
    sizes = [
        ctypes.c_int64(arrays[f"arg{argument}"].shape[int(dimension)])
        for argument, dimension in re.findall(r"size_of = array<i64: (\d+), (\d+)>", takes)
    ]

    program = ctypes.CDLL(str(Path(library).resolve()), ctypes.RTLD_GLOBAL)
    program.MPI_Init(None, None)
    results = np.zeros(sum(3 + 2 * each.ndim for each in wanted), np.int64)
    memrefs = [results, *map(to_memref, inputs)]
    program._mlir_ciface_main(*(ctypes.c_void_p(each.ctypes.data) for each in memrefs), *sizes)
    for expected in wanted:
        actual, results = from_memref(results, expected), results[3 + 2 * expected.ndim :]
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
        else:
            np.testing.assert_array_equal(actual, expected)
    # A rank that has failed never arrives here, so MPI ends them all.
    program.MPI_Finalize()
    if rank == 0:
        print("The results match on every rank.")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
