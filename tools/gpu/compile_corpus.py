"""Compiles programs for CUDA, each into a folder with its arrays, as RunCorpus.cpp reads them.

Usage: compile_corpus.py SERRATE OUTPUT PROGRAM.mlir... Of programs with one name, the last counts.
JAX's inputs and results come from the .npz file beside a program. Without one, the inputs are
seeded and the results are the CPU's.
"""

import os
import platform
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

# The library must load on another machine, and its own code only enqueues work.
PORTABLE_CPU = "x86-64" if platform.machine() == "x86_64" else "generic"


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")


def seed_argument(mlir_type: str, random: np.random.Generator) -> np.ndarray:
    found = re.fullmatch(r"tensor<((?:\d+x)*)([fi]32)>", mlir_type)
    if not found:
        sys.exit(f"cannot seed an argument of {mlir_type}: give the program an .npz file")
    shape = [int(size) for size in found[1].split("x")[:-1]]
    if found[2] == "i32":
        return random.integers(0, 8, shape, np.int32)
    return np.asarray(0.1 * random.standard_normal(shape), np.float32)


def find_arrays(serrate: str, program: Path, types: dict[str, str]) -> dict[str, np.ndarray]:
    if (recorded := program.with_suffix(".npz")).exists():
        return dict(np.load(recorded))
    random = np.random.default_rng(0)
    arguments = {name: seed_argument(t, random) for name, t in types.items() if "arg" in name}
    with tempfile.TemporaryDirectory() as scratch:
        inputs, results = Path(scratch, "inputs.npz"), Path(scratch, "results.npz")
        np.savez(inputs, allow_pickle=False, **arguments)
        run(serrate, "run", program, "--inputs", inputs, "--output", results, "--check")
        return arguments | dict(np.load(results))


def compile_library(serrate: str, program: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libprogram.so"
    run(serrate, "compile", program, "--target", "cuda", "--cpu", PORTABLE_CPU, "-o", library)


def read_types(folder: Path) -> dict[str, str]:
    """Those of the library's arguments and results, by the names that their arrays have."""
    header = (folder / "program.h").read_text()
    ports = re.findall(r"^ \* (arg|result)\w* (\d+): ([^,\n]+)", header, re.MULTILINE)
    return {kind + index: mlir_type for kind, index, mlir_type in ports}


def write_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    with (folder / "arrays").open("wb") as file:
        for name, mlir_type in read_types(folder).items():
            array = arrays[name]
            is_scalar = not mlir_type.startswith("tensor")
            file.write(np.array([is_scalar, array.ndim, *array.shape], np.int64).tobytes())
            file.write(array.tobytes() + bytes(-array.nbytes % 8))


def compile_program(serrate: str, program: Path, folder: Path) -> None:
    compile_library(serrate, program, folder)
    write_arrays(folder, find_arrays(serrate, program, read_types(folder)))


def main(serrate: str, output: str, *paths: str) -> None:
    programs = {Path(path).stem: Path(path) for path in paths}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(compile_program, serrate, program, Path(output, name))
            for name, program in programs.items()
        ]
    for job in jobs:
        job.result()


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
