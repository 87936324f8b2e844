"""Holds each program in a table to JAX's results and to XLA's traffic and work.

Usage: check_corpus.py TABLE FOLDER. A row of the table is `| NAME | LIMIT |`, where LIMIT bounds
the bytes sent: `xla`, a multiple such as `0.55 xla`, or a number. FOLDER holds NAME.mlir, XLA's
figures in NAME.json and, unless it would be large, JAX's inputs and results in NAME.npz. Without
that file the reference is the unsharded program.
"""

import json
import re
import subprocess
import sys
from pathlib import Path


class Failure(Exception):
    pass


def serrate(*arguments):
    result = subprocess.run(["serrate", *arguments, "--json"], capture_output=True, text=True)
    if result.returncode:
        raise Failure(f"serrate {arguments[0]} exited with {result.returncode}:\n{result.stderr}")
    return json.loads(result.stdout)


def byte_limit(limit, xla):
    if limit.endswith("xla"):
        return float(limit.removesuffix("xla") or 1) * xla["bytes_sent"]
    return float(limit)


def check(program, limit):
    xla = json.loads(program.with_suffix(".json").read_text())["xla"]
    arrays = program.with_suffix(".npz")
    reference = ["--inputs", arrays, "--expect", arrays] if arrays.exists() else ["--check"]
    sent = serrate("run", program, *reference)["bytes_sent"]
    plan = serrate("plan", program)
    flops = plan["contraction_flops"]

    if sent > byte_limit(limit, xla):
        raise Failure(f"sends {sent} bytes, over the limit of {byte_limit(limit, xla)}")
    if plan["bytes_sent"] not in (None, sent):
        raise Failure(f"plan says {plan['bytes_sent']} bytes, but run counts {sent}")
    if flops is None or flops > xla["contraction_flops"]:
        raise Failure(f"{flops} contraction flops, where XLA has {xla['contraction_flops']}")
    if xla["contraction_flops"] and not flops:
        raise Failure("plan finds no contraction")
    return f"{sent} bytes and {flops} flops; XLA {xla['bytes_sent']} and {xla['contraction_flops']}"


def main(table, folder):
    rows = re.findall(r"^\| (\w+) +\| ([\w. ]+?) +\|$", Path(table).read_text(), re.MULTILINE)
    failures = 0
    for name, limit in rows:
        try:
            print(f"{name}: {check(Path(folder, name + '.mlir'), limit)}")
        except Failure as failure:
            print(f"{name}: FAILED: {failure}")
            failures += 1
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
