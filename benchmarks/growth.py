"""Shows how time and memory grow with a program and with its mesh, and prints a Markdown table.

Each figure is that of a whole `serrate run` process, which compiles the program to machine code and
runs it once. For devices, the time is that of the runs alone.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SERRATE = ROOT / "build/bin/serrate"
SQUARE = "tensor<16x16xf32>"
ROWS = "{serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}"


def write_function(devices: int, arguments: list[str], body: list[str], results: list[str]) -> str:
    types = ", ".join([SQUARE] * len(results))
    lines = [
        f"serrate.mesh @mesh <x = {devices}>",
        f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
        f"%zeros = arith.constant dense<0.0> : {SQUARE}",
        *body,
        f"return {', '.join(results)} : {types}",
    ]
    return "\n".join([*lines, "}"])


def write_layers(count: int, devices: int = 2) -> str:
    """Each layer has a split weight of its own."""
    arguments = [f"%x0: {SQUARE} {ROWS}", *(f"%w{i}: {SQUARE} {ROWS}" for i in range(count))]
    body = []
    for i in range(count):
        operands = f"ins(%x{i}, %w{i} : {SQUARE}, {SQUARE}) outs(%zeros : {SQUARE})"
        body += [f"%h{i} = linalg.matmul {operands} -> {SQUARE}"]
        body += [f"%x{i + 1} = math.tanh %h{i} : {SQUARE}"]
    return write_function(devices, arguments, body, [f"%x{count}"])


def write_arguments(count: int) -> str:
    """Each argument has a result, as the weights of an optimizer's step do."""
    arguments = [f"%w{i}: {SQUARE} {ROWS}" for i in range(count)]
    body = [f"%y{i} = arith.mulf %w{i}, %w{i} : {SQUARE}" for i in range(count)]
    return write_function(2, arguments, body, [f"%y{i}" for i in range(count)])


def write_tables(count: int) -> str:
    """The lookups in all tables share their routes."""
    table, ids, rows = "tensor<512x16xf32>", "tensor<16xi64>", SQUARE
    split = ROWS.replace(", {}", "")
    arguments = [f"%t{i}: {table} {ROWS}, %i{i}: {ids} {split}" for i in range(count)]
    lookup = f"dims [-1, 1] index_dims [0] : {table}, {ids} -> {rows}"
    body = [f"%y{i} = serrate.gather %t{i}[%i{i}] {lookup}" for i in range(count)]
    body += [
        f"%z{i} = serrate.constrain %y{i} : {rows} to <@mesh, [{{x}}, {{}}]>" for i in range(count)
    ]
    return write_function(2, arguments, body, [f"%z{i}" for i in range(count)])


def write_jagged(devices: int) -> str:
    """The devices share their numbers of tokens."""
    example = (ROOT / "examples/jagged_pooling.mlir").read_text()
    return example.replace("<data = 4>", f"<data = {devices}>")


class Case(NamedTuple):
    name: str
    least: int
    write: Callable[[int], str]


CASES = [
    Case("Layers", 200, write_layers),
    Case("Arguments", 500, write_arguments),
    Case("Tables", 30, write_tables),
    Case("Devices, with split weights", 25, lambda devices: write_layers(20, devices)),
    Case("Devices, with jagged rows", 25, write_jagged),
]


def measure(case: Case, count: int, folder: Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    program = folder / "program.mlir"
    program.write_text(case.write(count))
    repeats = ["--repeat=21"] if case.name.startswith("Devices") else []
    start = time.perf_counter()
    with subprocess.Popen(
        [SERRATE, "run", program, "--json", *repeats], stdout=subprocess.PIPE
    ) as run:
        report = json.loads(run.stdout.read() if run.stdout else "")
        usage = os.wait4(run.pid, 0)[2]
    return report["seconds"] if repeats else time.perf_counter() - start, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a row's name")
    only = parser.parse_args().only
    print("| Grows | From | To | Time | Its growth | Memory | Its growth |")
    print("| --- " + "| ---: " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for case in (x for x in CASES if only in x.name):
            counts = case.least, 10 * case.least
            (short, small), (long, large) = (measure(case, n, Path(folder)) for n in counts)
            cells = [
                case.name,
                *(f"{n:,}" for n in counts),
                f"{long:.3g} s",
                f"{long / short:.1f}x",
            ]
            print(f"| {' | '.join(cells)} | {large:,.0f} MB | {large / small:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
