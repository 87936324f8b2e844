"""Writes docs/dialect.md and docs/passes.md from the TableGen files.

Run it as `tools/dev docs`. It keeps the prose of mlir-tblgen's pages, and drops their grammars and
tables of C++ types.
"""

import argparse
import difflib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = ROOT / "include"
NOTICE = "<!-- Written by `tools/dev docs` from the .td files in include/serrate. -->\n\n"
PASSES_INTRODUCTION = """# Passes

These are flags of `serrate-opt`. `--serrate-spmd` runs `--serrate-normalize`,
`--serrate-infer-shapes`, `--serrate-propagate` and `--serrate-partition`, in that order.
"""

EDITS = (
    (r"^<!--.*-->$|^\[TOC\]$", ""),
    (r"^(Traits|Interfaces|Effects): .*$|^Syntax: `.*`$", ""),
    (r"^Syntax:\n\n```\n(?:.*\n)*?```$", ""),
    (r"^#### (Attributes|Operands|Results|Parameters):\n\n(?:.+\n)+", ""),
    (r"^## Enums\n(?:.*\n)*", ""),
    (r"^# 'serrate' Dialect$", "# The `serrate` dialect"),
    (r"^(### `[\w.]+`) \(.*\)$", r"\1"),
    (r"^### `-", "## `--"),
    (r"^#### Options$", "Options:"),
    (r"^_(.+)_$", r"\1."),
    (r"[ \t]+$", ""),
    (r"\n{3,}", "\n\n"),
)


def generate(tblgen: list[str], action: str, source: Path) -> str:
    command = [*tblgen, f"-I{INCLUDE}", action, str(source)]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    for pattern, replacement in EDITS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text.strip() + "\n"


def pages(tblgen: list[str]) -> dict[str, str]:
    passes = [
        generate(tblgen, "-gen-pass-doc", INCLUDE / "serrate" / source)
        for source in ("Passes.td", "Lowering/Passes.td")
    ]
    return {
        "dialect.md": generate(tblgen, "-gen-dialect-doc", INCLUDE / "serrate/IR/Ops.td"),
        "passes.md": "\n".join([PASSES_INTRODUCTION, *passes]),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say whether they are current")
    parser.add_argument("--tblgen", default="mlir-tblgen", help="the program")
    parser.add_argument("-I", dest="includes", action="append", default=[], help="MLIR's headers")
    options = parser.parse_args()

    stale = False
    tblgen = [options.tblgen, *(f"-I{folder}" for folder in options.includes)]
    for name, body in pages(tblgen).items():
        path, text = ROOT / "docs" / name, NOTICE + body
        if not options.check:
            path.write_text(text)
        elif path.read_text() != text:
            stale = True
            changes = difflib.unified_diff(path.read_text().splitlines(), text.splitlines())
            print(f"docs/{name} is out of date; run `tools/dev docs`", *changes, sep="\n")
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
