"""Runs reshards of every kind on targets that allow only some collectives. Usage: PROGRAM..."""

import json
import re
import subprocess
import sys
from pathlib import Path

KINDS = ["all_reduce", "reduce_scatter", "all_gather", "all_to_all", "permute", "exchange"]
TARGETS = [[kind] for kind in KINDS if kind != "permute"] + [["reduce_scatter", "all_gather"]]
RESHARDS = [
    ("8x4xf32", "[{x}, {}], partial sum {y}", "[{x}, {}]"),
    ("5x1xbf16", "[{}, {}], partial avg {x, y}", "[{}, {}]"),
    ("3x5xi32", "[{}, {x}], partial max {y}", "[{y}, {x}]"),
    ("1x7xi1", "[{x}, {y}]", "[{}, {}]"),
    ("5x3xf32", "[{x, y}, {}]", "[{x}, {y}]"),
    ("8x4xf16", "[{x}, {y}]", "[{y}, {x}]"),
    ("7x3xf32", "[{x, y}, {}]", "[{y, x}, {}]"),
    ("?x3xi64", "[{x}, {}]", "[{y}, {}]"),
    ("6xi32", "[{y, x} fenceposts]", "[{x}]"),
]


def reshards():
    def annotated(shape, layout):
        return f"tensor<{shape}> {{serrate.sharding = #serrate.sharding<@mesh, {layout}>}}"

    arguments = ", ".join(f"%a{i}: {annotated(s, a)}" for i, (s, a, _) in enumerate(RESHARDS))
    results = ", ".join(annotated(shape, to) for shape, _, to in RESHARDS)
    values = ", ".join(f"%a{i}" for i in range(len(RESHARDS)))
    types = ", ".join(f"tensor<{shape}>" for shape, _, _ in RESHARDS)
    return f"""serrate.mesh @mesh <x = 2, y = 2>
        func.func @main({arguments}) -> ({results}) {{ return {values} : {types} }}"""


def run(text, *command):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def collectives(text):
    return set(re.findall(r"= serrate\.(\w+)", text)) & set(KINDS)


assert collectives(run(reshards(), "serrate-opt", "--serrate-spmd")) == set(KINDS)
for source in [reshards(), *(Path(path).read_text() for path in sys.argv[1:])]:
    body = run(source, "serrate-opt", "--mlir-print-local-scope")
    for legal in TARGETS:
        print(legal, flush=True)
        target = f"serrate.target = {{collectives = {json.dumps(legal)}}}"
        text = body.replace("module {", f"module attributes {{{target}}} {{", 1)
        assert collectives(run(text, "serrate-opt", "--serrate-spmd")) <= set(legal)
        sent = json.loads(run(text, "serrate", "run", "-", "--check", "--json"))["bytes_sent"]
        planned = json.loads(run(text, "serrate", "plan", "-", "--json"))["bytes_sent"]
        assert planned in (None, sent), (planned, sent)
