"""Holds each program in a table to JAX's results and to XLA's traffic and work.

Usage: check_corpus.py TABLE FOLDER [ARRAYS]. A row of the table is `| NAME | LIMIT |`, where LIMIT
bounds the bytes sent: `xla`, a multiple such as `0.55 xla`, or a number. FOLDER holds NAME.mlir,
XLA's figures in NAME.json and, unless it would be large, JAX's inputs and results in NAME.npz.
Those may also be in ARRAYS; without them the reference is the unsharded program.

generic/NAME.mlir, the export with --generic, is held to the same. full/NAME.mlir, at real sizes,
is planned and held to full/xla.json. Prints a row of a Markdown table for each program.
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


def check_work(plan, xla):
    flops = plan["contraction_flops"]
    if flops is None or flops > xla["contraction_flops"]:
        raise Failure(f"{flops} contraction flops, where XLA has {xla['contraction_flops']}")
    if xla["contraction_flops"] and not flops:
        raise Failure("plan finds no contraction")


def check_small(program, arrays, xla, limit):
    reference = ["--inputs", arrays, "--expect", arrays] if arrays else ["--check"]
    sent = serrate("run", program, *reference)["bytes_sent"]
    plan = serrate("plan", program)
    if sent > byte_limit(limit, xla):
        raise Failure(f"{program} sends {sent} bytes, over the limit of {byte_limit(limit, xla)}")
    if plan["bytes_sent"] not in (None, sent):
        raise Failure(f"plan says {plan['bytes_sent']} bytes, but run counts {sent}")
    check_work(plan, xla)
    return sent


def check_full(program, xla):
    plan = serrate("plan", program)
    if (plan["bytes_sent"] or 0) > xla["bytes_sent"]:
        raise Failure(f"{program} sends {plan['bytes_sent']} bytes; XLA sends {xla['bytes_sent']}")
    check_work(plan, xla)
    return plan["bytes_sent"]


def check(name, limit, folder, array_folders):
    xla = json.loads((folder / f"{name}.json").read_text())["xla"]
    arrays = next((path for f in array_folders if (path := f / f"{name}.npz").exists()), None)
    cells = [check_small(folder / f"{name}.mlir", arrays, xla, limit), xla["bytes_sent"]]
    if (generic := folder / "generic" / f"{name}.mlir").exists():
        check_small(generic, arrays, xla, limit)
    texts = [f"{cell:,.0f}" for cell in cells]
    if full := json.loads((folder / "full" / "xla.json").read_text()).get(name):
        sent = check_full(folder / "full" / f"{name}.mlir", full)
        texts += ["by the data" if sent is None else f"{sent:,.0f}", f"{full['bytes_sent']:,.0f}"]
    return f"| `{name}` | {' | '.join([*texts, '', ''][:4])} |"


def main(table, *folders):
    rows = re.findall(r"^\| (\w+) +\| ([\w. ]+?) +\|$", Path(table).read_text(), re.MULTILINE)
    paths = [Path(folder) for folder in folders]
    failures = 0
    for name, limit in rows:
        try:
            print(check(name, limit, paths[0], paths))
        except Failure as failure:
            print(f"{name}: FAILED: {failure}", file=sys.stderr)
            failures += 1
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
