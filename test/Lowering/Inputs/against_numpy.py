"""Runs each program of a file with `serrate run`, and compares it with NumPy.

Programs are separated by `// -----`. Their `//>` lines are Python, which calls
`check(arguments, results)` or `fails(arguments, message)` once for each run.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
scratch = Path(sys.argv[2])
scratch.mkdir(parents=True, exist_ok=True)


def normal(*shape, dtype=np.float32):
    return rng.normal(size=shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int32):
    return rng.integers(low, high, size=shape).astype(dtype)


def write_program(text):
    """Calls the program partitioned, so that it reaches the lowering as it is written."""
    text = text.replace(
        "func.func", 'module attributes {serrate.stage = "partitioned"} { func.func', 1
    )
    module, opening, resources = text.partition("{-#")
    (scratch / "program.mlir").write_text(f"{module}}}\n{opening}{resources}")


def run(arguments, repeat=2):
    np.savez(scratch / "in.npz", **{f"arg{i}": value for i, value in enumerate(arguments)})
    command = ["serrate", "run", "program.mlir", "--inputs=in.npz", "--output=out.npz"]
    # A second execution gets used buffers, and would see a damaged argument.
    command += [f"--repeat={repeat}", "--json", *sys.argv[3:]]
    return subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)


def check_plan(arguments, report, flops):
    """Where the plan knows them, it has the run's flops and at least the CPU's memory.

    `flops` are the run's, where the data decide what it skips.
    """
    shapes = iter(np.shape(argument) for argument in arguments)

    def give_example(argument):
        shape = ", ".join(map(str, next(shapes)))
        is_dynamic = "?" in argument[0] or "!" in argument[0]
        return argument[0] + f" {{serrate.example_shape = array<i64: {shape}>}}" * is_dynamic

    def give_examples(signature):
        return re.sub(r"%\w+: [^,)]+", give_example, signature[0])

    text = re.sub(r"@main\([^)]*\)", give_examples, (scratch / "program.mlir").read_text())
    plan = json.loads(
        subprocess.check_output(["serrate", "plan", "-", "--json"], input=text.encode())
    )
    if flops is None:
        assert plan["contraction_flops"] in (None, report["contraction_flops"]), (plan, report)
    else:
        assert report["contraction_flops"] == flops, report
    if plan["peak_bytes"] is not None and "--target=cuda" not in sys.argv:
        assert plan["peak_bytes"] >= report["peak_bytes"], (plan, report)


def results_of(arguments, flops=None):
    outcome = run(arguments)
    assert outcome.returncode == 0, outcome.stderr
    check_plan(arguments, json.loads(outcome.stdout), flops)
    with np.load(scratch / "out.npz") as arrays:
        return [arrays[f"result{i}"] for i in range(len(arrays))]


def check(arguments, results, rtol=1e-5, atol=1e-5, flops=None):
    for i, (actual, wanted) in enumerate(zip(results_of(arguments, flops), results, strict=True)):
        assert actual.shape == np.shape(wanted), f"result{i} is {actual.shape}"
        if actual.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, rtol, atol, err_msg=f"result{i}")
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=f"result{i}")


def fails(arguments, message):
    outcome = run(arguments)
    assert outcome.returncode == 1, f"exit code {outcome.returncode}"
    assert message in outcome.stderr, outcome.stderr
    assert re.search(r"program\.mlir:\d+:\d+", outcome.stderr), outcome.stderr


def main():
    np.seterr(all="ignore")
    before = ""
    for program in Path(sys.argv[1]).read_text().split("// -----"):
        write_program(before + program)
        lines = (before + program).splitlines()
        script = "\n".join(line[4:] if line.startswith("//> ") else "" for line in lines)
        assert script.strip(), "a program has no checks"
        exec(compile(script, sys.argv[1], "exec"), dict(globals()))
        before += "\n" * program.count("\n")


if __name__ == "__main__":
    main()
