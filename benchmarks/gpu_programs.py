"""Times whole programs against XLA on one GPU. The GPU bundle runs this, on two machines.

`compile SERRATE FOLDER` writes a library for each program, and needs jax==0.10.2.
`time RUNNER FOLDER` needs any JAX with CUDA. It draws the inputs, which are too large to carry, and
has serrate-gpu-corpus compare each library's results with XLA's. Both compute in f32 without TF32.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

sys.path.insert(0, str(Path(__file__).parent / "corpus"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tools/gpu"))
from compile_corpus import compile_library, write_arrays
from programs import PROGRAMS, Program, Sizes, draw, positional, unconstrained

SIZES = Sizes(
    batch=8,
    sequence=1024,
    width=1024,
    heads=16,
    hidden=4096,
    vocabulary=16384,
    image=224,
    channels=64,
    segments=1024,
    mean_length=50,
    max_length=200,
    features=128,
)
NAMES = ["gpt_block", "llama_block", "gpt_train_gather", "conv_net", "hstu_layer", "embedding_bag"]
CALLS = 20


def on_one_device(name: str) -> Program:
    program = PROGRAMS[name](SIZES)
    return replace(program, mesh=dict.fromkeys(program.mesh, 1))


def compile_all(serrate: str, folder: Path) -> None:
    # It uses private parts of JAX, which the GPU's machine may lack.
    import generate

    jax.config.update("jax_platforms", "cpu")
    for name in NAMES:
        program = on_one_device(name)
        lowered = generate.lower(program)
        results = generate.describe_results(program, lowered)
        source = folder / f"{name}.mlir"
        source.write_text(generate.serrate_module(program, lowered, results, named_ops=True))
        compile_library(serrate, source, folder / name)


def time_xla(name: str) -> tuple[float, dict[str, np.ndarray]]:
    """Gives the median in milliseconds, and the arguments and results."""
    program, random = on_one_device(name), np.random.default_rng(0)
    values = [draw(argument, random) for argument in program.arguments]
    inputs = jax.device_put(values)
    compiled = jax.jit(positional(program, unconstrained)).lower(*inputs).compile()
    arrays = {f"arg{i}": value for i, value in enumerate(values)}
    arrays |= {f"result{i}": np.asarray(value) for i, value in enumerate(compiled(*inputs))}
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*inputs))
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3, arrays


def run_library(runner: str, folder: Path, arrays: dict[str, np.ndarray]) -> list[str]:
    """Gives the cells that the runner reports: the check comes first, and the median last."""
    write_arrays(folder, arrays)
    with tempfile.NamedTemporaryFile("r") as report:
        status = subprocess.call([runner, str(CALLS), folder, report.name])
        (folder / "arrays").unlink()
        return (report.read() or f"FAILED: exit code {status}").split(" | ")


def time_all(runner: str, folder: Path) -> None:
    # By default XLA takes most of the GPU's memory, which the runner needs too.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_platforms", "cuda")
    jax.config.update("jax_default_matmul_precision", "highest")
    print(f"\n{jax.devices()[0].device_kind} with JAX {jax.__version__}\n")
    print("| Program | XLA, ms | Serrate, ms | Speedup |\n| --- | ---: | ---: | ---: |")
    failures = 0
    for name in NAMES:
        xla, arrays = time_xla(name)
        check, *figures = run_library(runner, folder / name, arrays)
        failures += check != "matches"
        if check == "matches":
            check = f"{figures[-1]} | {xla / float(figures[-1]):.2f}x"
        print(f"| `{name}` | {xla:.3f} | {check} |")
    sys.exit(failures > 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["compile", "time"])
    parser.add_argument("tool", help="serrate to compile, or serrate-gpu-corpus to time")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    {"compile": compile_all, "time": time_all}[options.verb](options.tool, options.folder)


if __name__ == "__main__":
    main()
