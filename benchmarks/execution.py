"""Times `serrate run` against JAX's CPU back end, on two devices, and prints a Markdown table.

Both get the same program, shardings and inputs, and Serrate's results are checked against JAX's.
Neither time includes compiling, splitting inputs or joining results. The estimate is the plan's,
with `--hardware host`. Needs jax==0.10.2.
"""

from __future__ import annotations

import argparse
import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

sys.path.insert(0, str(Path(__file__).parent / "corpus"))
import generate
from programs import PROGRAMS, Program, Sizes, draw

SIZES = Sizes(
    sequence=256,
    width=512,
    hidden=2048,
    vocabulary=4096,
    segments=256,
    mean_length=24,
    max_length=64,
    features=64,
    image=96,
    channels=64,
)

# Each program with the mesh axis that gets the two devices.
CASES = [
    ("gpt_block", "data"),
    ("gpt_block", "model"),
    ("gpt_train", "data"),
    ("gpt_train", "model"),
    ("hstu_layer", "data"),
    ("conv_net", "data"),
]


def on_two_devices(name: str, axis: str) -> Program:
    program = PROGRAMS[name](SIZES)
    return replace(program, mesh={other: 2 if other == axis else 1 for other in program.mesh})


def serrate(binary: Path, *arguments: str | Path) -> dict[str, Any]:
    outcome = subprocess.run(
        [binary, *arguments, "--json"], stdout=subprocess.PIPE, text=True, check=False
    )
    if outcome.returncode != 0:
        sys.exit(f"serrate {arguments[0]} failed")
    report: dict[str, Any] = json.loads(outcome.stdout)
    return report


def median_seconds(compiled: jax.stages.Compiled, inputs: list[jax.Array], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*inputs))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@functools.cache
def measure_peak_flops(folder: Path) -> float:
    """Those of one core."""
    source, program = Path(__file__).with_name("peak_flops.c"), folder / "peak_flops"
    subprocess.run(["clang-22", "-O2", "-march=native", source, "-o", program], check=True)
    return max(float(subprocess.check_output([program])) for _ in range(3))


def measure(name: str, axis: str, options: argparse.Namespace, folder: Path) -> list[str]:
    program = on_two_devices(name, axis)
    lowered = generate.lower(program)
    source, arrays = folder / f"{name}_{axis}.mlir", folder / f"{name}_{axis}.npz"
    results = generate.describe_results(program, lowered)
    source.write_text(generate.serrate_module(program, lowered, results, named_ops=True))

    compiled = lowered.compile()
    rng = np.random.default_rng(generate.SEED)
    values = [draw(argument, rng) for argument in program.arguments]
    inputs = jax.device_put(values, list(compiled.input_shardings[0]))
    named: dict[str, Any] = {f"arg{i}": value for i, value in enumerate(values)}
    named |= {f"result{i}": np.asarray(value) for i, value in enumerate(compiled(*inputs))}
    np.savez(arrays, **named)

    # Taking turns, and each one's best round, evens out other load on the machine.
    xla, runs = [], []
    for _ in range(options.rounds):
        xla.append(median_seconds(compiled, inputs, options.repeat))
        flags = (f"--inputs={arrays}", f"--expect={arrays}", f"--repeat={options.repeat}")
        runs.append(serrate(options.serrate, "run", source, *flags))
    ours = min(run["seconds"] for run in runs)
    plan = serrate(options.serrate, "plan", source, "--hardware=host")
    planned = plan["peak_bytes"]
    return [
        f"`{name}`",
        f"{axis} = {runs[0]['devices']}",
        f"{min(xla) * 1e3:.1f}",
        f"{ours * 1e3:.1f}",
        f"{min(xla) / ours:.2f}x",
        f"{runs[0]['contraction_flops'] / ours / measure_peak_flops(folder):.0%}",
        f"{plan['seconds'] * 1e3:.1f}",
        f"{plan['seconds'] / ours:.2f}x",
        f"{min(run['compile_seconds'] for run in runs):.2f}",
        f"{runs[0]['peak_bytes'] / planned:.2f}x",
    ]


def main() -> None:
    names = list(dict.fromkeys(name for name, _ in CASES))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--repeat", type=int, default=7, help="executions in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the programs and their arrays")
    default = Path(__file__).parent.parent / "build" / "bin" / "serrate"
    parser.add_argument("--serrate", type=Path, default=default, help="the program to time")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"unknown programs: {', '.join(sorted(unknown))}")
    if min(options.repeat, options.rounds) < 1:
        parser.error("--repeat and --rounds must be positive")
    if not options.serrate.is_file():
        parser.error(f"{options.serrate} is missing; run tools/dev build")

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    print(
        "| Program | Devices | XLA, ms | Serrate, ms | Speed-up | Of peak | Estimate, ms "
        "| Estimate / time | JIT, s | Memory / plan |"
    )
    print("| --- | --- |" + " ---: |" * 8)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for name, axis in CASES:
            if name in (options.names or names):
                print(f"| {' | '.join(measure(name, axis, options, folder))} |", flush=True)


if __name__ == "__main__":
    main()
