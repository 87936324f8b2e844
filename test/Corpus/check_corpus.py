"""Holds each program in a table to JAX's results and to XLA's traffic and work.

Usage: check_corpus.py TABLE FOLDER [ARRAYS]. A row of the table is `| NAME | LIMIT |`, where LIMIT
bounds the bytes sent: `xla`, a multiple such as `0.55 xla`, or a number. FOLDER holds NAME.mlir,
XLA's figures in NAME.json and, unless it would be large, JAX's inputs and results in NAME.npz.
Those may also be in ARRAYS; without them the reference is the unsharded program.

A plan must know its bytes, unless LIMIT ends in `, by the data`. Then they are held to the most
that any data could make them.

generic/NAME.mlir, the export with --generic, is held to the same. full/NAME.mlir, at real sizes,
is planned and held to full/xla.json. Prints a row of a Markdown table for each program.
"""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

BY_THE_DATA = ", by the data"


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


def bound_collective(collective, tokens):
    """The most that it can send, where a jagged dimension holds at most `tokens`."""
    kind, members, count = collective["kind"], collective["group_size"], collective["count"]
    if collective["bytes_sent"] is not None:
        return collective["bytes_sent"]
    if kind not in ("all_reduce", "exchange") or count is None:
        raise Failure(f"there is no bound for {collective}")
    whole_bytes = 0
    for local_type in collective["types"]:
        *sizes, element = re.fullmatch(r"tensor<(.*)>", local_type)[1].split("x")
        elements = math.prod(tokens if size == "?" else int(size) for size in sizes)
        is_even_shard = kind == "exchange" and "?" not in sizes
        whole_bytes += elements * (members if is_even_shard else 1) * int(element[1:]) // 8
    # These exchanges go to or from an even split, so one share of the tensor stays or is elsewhere.
    return count * (2 if kind == "all_reduce" else 1) * whole_bytes * (members - 1) / members


def planned_bytes(plan, by_the_data):
    """The least and the most that the plan can send."""
    sent = plan["bytes_sent"]
    if (sent is None) != by_the_data:
        raise Failure(f"the plan's bytes are {'unknown' if sent is None else 'not by the data'}")
    if sent is not None:
        return sent, sent
    # Jagged values come in or go out, and theirs is the longest first dimension.
    tokens = max(size for port in plan["arguments"] + plan["results"] for size in port["shape"][:1])
    least = sum(collective["bytes_sent"] or 0 for collective in plan["collectives"])
    return least, sum(bound_collective(collective, tokens) for collective in plan["collectives"])


def check_work(plan, xla):
    flops = plan["contraction_flops"]
    if flops is None or flops > xla["contraction_flops"]:
        raise Failure(f"{flops} contraction flops, where XLA has {xla['contraction_flops']}")
    if xla["contraction_flops"] and not flops:
        raise Failure("plan finds no contraction")


def check_small(program, arrays, xla, limit, by_the_data):
    reference = ["--inputs", arrays, "--expect", arrays] if arrays else ["--check"]
    run = serrate("run", program, *reference)
    sent, plan = run["bytes_sent"], serrate("plan", program)
    if plan["peak_bytes"] < run["peak_bytes"]:
        raise Failure(f"plan says a peak of {plan['peak_bytes']}, but run {run['peak_bytes']}")
    # A plan counts the flops of jagged shards as if they were evenly filled.
    if not run["tokens"] and plan["contraction_flops"] != run["contraction_flops"]:
        raise Failure(f"plan and run count other flops: {run['contraction_flops']} were executed")
    if sent > byte_limit(limit, xla):
        raise Failure(f"{program} sends {sent} bytes, over the limit of {byte_limit(limit, xla)}")
    least, most = planned_bytes(plan, by_the_data)
    if not least <= sent <= most:
        raise Failure(f"plan says {least} to {most} bytes, but run counts {sent}")
    check_work(plan, xla)
    return sent


def check_full(program, xla, by_the_data):
    plan = serrate("plan", program)
    _, most = planned_bytes(plan, by_the_data)
    if most > xla["bytes_sent"]:
        raise Failure(f"{program} sends up to {most} bytes; XLA sends {xla['bytes_sent']}")
    check_work(plan, xla)
    return most


def check(name, limit, folder, array_folders):
    limit, by_the_data = limit.removesuffix(BY_THE_DATA), limit.endswith(BY_THE_DATA)
    xla = json.loads((folder / f"{name}.json").read_text())["xla"]
    arrays = next((path for f in array_folders if (path := f / f"{name}.npz").exists()), None)
    sent = check_small(folder / f"{name}.mlir", arrays, xla, limit, by_the_data)
    if (generic := folder / "generic" / f"{name}.mlir").exists():
        check_small(generic, arrays, xla, limit, by_the_data)
    texts = [f"{sent:,.0f}", f"{xla['bytes_sent']:,.0f}", "", ""]
    full = json.loads((folder / "full" / "xla.json").read_text()).get(name)
    program = folder / "full" / f"{name}.mlir"
    if full:
        most = check_full(program, full, by_the_data)
        texts[2:] = [f"{'at most ' * by_the_data}{most:,.0f}", f"{full['bytes_sent']:,.0f}"]
    elif program.exists():
        raise Failure("full/xla.json has no figures for it")
    return f"| `{name}` | {' | '.join(texts)} |"


def main(table, *folders):
    rows = dict(re.findall(r"^\| (\w+) +\| (.+?) +\|$", Path(table).read_text(), re.MULTILINE))
    paths = [Path(folder) for folder in folders]
    unlisted = sorted({program.stem for program in paths[0].rglob("*.mlir")} - rows.keys())
    failures = [f"{name}: FAILED: the table has no row for it" for name in unlisted]
    for name, limit in rows.items():
        try:
            print(check(name, limit, paths[0], paths))
        except Failure as failure:
            failures.append(f"{name}: FAILED: {failure}")
    return "\n".join(failures) or (0 if rows else "the table is empty")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
