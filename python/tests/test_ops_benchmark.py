"""The sweep of PyTorch's ops gives each its verdict, and outlives those that crash or hang."""

import re
import subprocess
import sys
from pathlib import Path

# Some of the database's ops are replaced by ones with known faults.
SCRIPT = """
import os, sys, time, torch
import ops

def faulty(name, function):
    op = next(op for op in ops.database.op_db if op.full_name == name)
    op.op = function

faulty("cos", lambda x: 2 * x - x.detach() if torch.compiler.is_compiling() else x * 1)
faulty("exp", lambda x: os.abort())
faulty("log", lambda x: x * 2 if x.sum() > 0 else x)
patient = ops.main(["abs", "cos", "exp", "l[go]*mma", "log", "rand_like", "--samples=2"])
faulty("sin", lambda x: time.sleep(600))
sys.exit(10 * patient + ops.main(["sin", "--timeout=0.1"]))
"""


def test_verdicts():
    folder = Path(__file__).parents[2] / "benchmarks"
    command = [sys.executable, "-B", "-c", SCRIPT]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert run.returncode == 11, run.stderr
    for line in [
        "abs +match, translated",
        "cos +wrong: gradients of sample",
        "exp +crashed: the process ended with status -6",
        "lgamma +match, through an opaque call",
        "log +refused",
        "rand_like +same shape and type",
        "2 of 6 ops match in value",
        "sin +crashed: no answer",
    ]:
        assert re.search(f"^{line}", run.stdout, re.MULTILINE), run.stdout
