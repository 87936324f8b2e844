"""Writes a few valid inputs for each parser into FOLDER/attribute, placements and npy."""

import io
import sys
from pathlib import Path

import numpy as np

PLACEMENTS = [
    "Shard(dim=0), Replicate(), Partial(sum)",
    "[S(-1), R, P(max)]",
    "(_StridedShard(dim=0, sf=12), Shard(0), Partial('avg'),)",
    "_StridedShard(1, split_factor=1), Partial(), R",
]
SHARDINGS = [
    '[{x, "z z"}, ?]',
    "[{y:(1)2}, {y:(2)3}], partial product {x, y:(6)2}",
    "[{x} by j0, {y} fenceposts], local {y}",
]


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


SEEDS = {
    "attribute": [f"sharding<@mesh, {text}>".encode() for text in SHARDINGS]
    + [f"placements<@mesh, [{text}]>".encode() for text in PLACEMENTS[::3]],
    "placements": [text.encode() for text in PLACEMENTS],
    "npy": [
        npy(np.float16(1)),
        npy(np.zeros((0, 3), "?")),
        npy(np.arange(6, dtype=">i4").reshape(2, 3).T, (2, 0)),
        npy(np.ones((2, 1, 2), "u1"), (3, 0)),
    ],
}

for parser, seeds in SEEDS.items():
    folder = Path(sys.argv[1], parser)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)
