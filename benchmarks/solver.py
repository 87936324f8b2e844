"""Runs serrate-solve on problems of the IOPDDL contest, and checks and costs its answers."""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
# From the contest's results.
BEST_KNOWN = {"A": 6_548_641_531, "B": 532_843, "G": 217_039}


def total_cost(problem: Any, choices: list[int]) -> int:
    nodes, edges = problem["nodes"]["costs"], problem["edges"]
    pairs = zip(edges["nodes"], edges["costs"], strict=True)
    return sum(costs[at] for costs, at in zip(nodes, choices, strict=True)) + sum(
        costs[choices[a] * len(nodes[b]) + choices[b]] for (a, b), costs in pairs
    )


def peak_usage(problem: Any, choices: list[int]) -> int:
    nodes = problem["nodes"]
    changes = np.zeros(max(end for _, end in nodes["intervals"]) + 1, np.int64)
    for (begin, end), usages, at in zip(nodes["intervals"], nodes["usages"], choices, strict=True):
        changes[begin] += usages[at]
        changes[end] -= usages[at]
    return int(changes.cumsum().max())


def solve(command: str, path: Path, seconds: float) -> int:
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        file.write(text)
        file.flush()
        printed = subprocess.check_output([command, file.name, f"--seconds={seconds}"])
    problem, choices = json.loads(text)["problem"], json.loads(printed)
    if peak_usage(problem, choices) > problem.get("usage_limit", np.inf):
        sys.exit(f"the answer for {path} is over the limit")
    return total_cost(problem, choices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "problems", nargs="*", type=Path, help="by default, those beside the checkout"
    )
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--command", default=ROOT / "build/bin/serrate-solve")
    options = parser.parse_args()
    paths = options.problems or sorted((ROOT.parent / "shared/oracles/iopddl").glob("*.json.gz"))
    if not paths:
        parser.error("name the problems' files")
    print("| Problem | Cost | Over the best known |")
    print("| --- | ---: | ---: |")
    for path in paths:
        name, cost = path.name.partition(".")[0], solve(options.command, path, options.seconds)
        ratio = f"{cost / BEST_KNOWN[name]:.3f}x" if name in BEST_KNOWN else ""
        print(f"| {name} | {cost:,} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
