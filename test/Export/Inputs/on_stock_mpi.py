"""Exports programs, and runs them as examples/stock_mpi does.

Usage: on_stock_mpi.py ROOT SCRATCH MPIRUN (corpus | PROGRAM...). The `//>` lines of a program are
Python that sets `inputs`, and `serrate run` gives its results.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

root, scratch, mpirun = map(Path, sys.argv[1:4])
scratch.mkdir(exist_ok=True)
example = root / "examples/stock_mpi"
exported, library = scratch / "exported.mlir", scratch / "program.so"


def output_of(*command, text=None):
    return subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_program(text, *before_export):
    general = output_of("serrate-opt", "--serrate-spmd", "--serrate-export", text=text)
    assert not re.search(r"serrate\.", re.sub(r'spmd.reason = "[^"]*"', "", general))
    output_of("mlir-opt", text=general)
    flags = [
        "--serrate-spmd=collectives=all_reduce",
        *before_export,
        "--serrate-export=mpi=OpenMPI",
    ]
    output_of("serrate-opt", *flags, "-o", exported, text=text)
    output_of(example / "compile.sh", exported, library)
    assert "serrate" not in output_of("llvm-nm", "--dynamic", library)


def run(arrays):
    grid = re.search(r"shard.grid @mesh\(shape = (.*?)\)", exported.read_text())[1]
    ranks = np.prod([int(size) for size in grid.split("x")])
    script = [sys.executable, example / "run.py", exported, library, arrays]
    assert "match" in output_of(mpirun, "-n", str(ranks), *script)


if sys.argv[4:] == ["corpus"]:
    runs = 0
    for path in sorted((root / "test/Corpus/Inputs").glob("*.mlir")):
        print(path.stem, flush=True)
        compile_program(path.read_text())
        signature = re.search(r"@main.*", exported.read_text())[0]
        is_dense = not re.search(r"fenceposts| by |:\(", signature)
        if is_dense and path.with_suffix(".npz").exists():
            run(path.with_suffix(".npz"))
            runs += 1
    assert runs >= 10
    sys.exit()

for path in map(Path, sys.argv[4:]):
    print(path.stem, flush=True)
    scope = {"np": np, "rng": np.random.default_rng(0)}
    exec("\n".join(re.findall(r"^//> (.*)", path.read_text(), re.MULTILINE)), scope)
    arguments = {f"arg{i}": array for i, array in enumerate(scope["inputs"])}
    arrays, results = scratch / "arrays.npz", scratch / "results.npz"
    np.savez(arrays, **arguments)
    output_of("serrate", "run", path, "--inputs", arrays, "--check", "-o", results)
    np.savez(arrays, **arguments, **np.load(results))
    compile_program(path.read_text())
    run(arrays)
    # Serrate's own ops are bufferized, and on one device there is no collective to keep.
    alone = re.sub(r"serrate.mesh.*", lambda mesh: re.sub(r"\d+", "1", mesh[0]), path.read_text())
    layout = "function-boundary-type-conversion=identity-layout-map"
    compile_program(alone, f"--one-shot-bufferize=bufferize-function-boundaries {layout}")
    run(arrays)
