"""Writes a few valid inputs for each parser into a folder of its name within FOLDER."""

import io
import json
import sys
from pathlib import Path

import numpy as np

PLACEMENTS = [
    "Shard(dim=0), Replicate(), Partial(sum)",
    "[S(-1), R, P(max)]",
    "(_StridedShard(dim=0, sf=12), Shard(0), Partial('avg'),)",
    "_StridedShard(1, split_factor=1), Partial(), R",
]
SPECS = [
    "PartitionSpec(('y', 'x'), None, unreduced={'z z'})",
    'P(UNCONSTRAINED, "x")',
    "dims_mapping=[[1, 0], -1], partial(max)=[2]",
]
SHARDINGS = [
    "[{x, ?}p1, {?}p20], replicated {y}",
    '[{x, "z z"}, ?]',
    "[{y:(1)2}, {y:(2)3}], partial product {x, y:(6)2}",
    "[{x} by j0, {y} fenceposts], local {y}",
]


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def safetensors(**arrays):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, shape, size) in arrays.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header, separators=(",", ":")).encode()
    return len(text).to_bytes(8, "little") + text + bytes(range(end))


SEEDS = {
    "attribute": [f"sharding<@mesh, {text}>".encode() for text in SHARDINGS]
    + [f"placements<@mesh, [{text}]>".encode() for text in PLACEMENTS[::3]]
    + [f"spec<@mesh, {text}>".encode() for text in SPECS],
    "placements": [text.encode() for text in PLACEMENTS + SPECS],
    "npy": [
        npy(np.float16(1)),
        npy(np.zeros((0, 3), "?")),
        npy(np.arange(6, dtype=">i4").reshape(2, 3).T, (2, 0)),
        npy(np.ones((2, 1, 2), "u1"), (3, 0)),
    ],
    "safetensors": [
        safetensors(x=("F32", [2, 3], 24), y=("BOOL", [], 1)),
        safetensors(x=("F8_E4M3", [4], 4), y=("BF16", [0, 2], 0)),
    ],
}

for parser, seeds in SEEDS.items():
    folder = Path(sys.argv[1], parser)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)
