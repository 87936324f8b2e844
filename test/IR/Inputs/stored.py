"""Checks the stored samples against the dialect of today. Usage: INCLUDE_FLAG..."""

import json
import re
import subprocess
import sys
from pathlib import Path

folder = Path(__file__).parent
include = folder.parents[2] / "include"


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


printed = ""
for text in sorted(folder.glob("version*.mlir")):
    read = output("serrate-opt", "--mlir-print-op-generic", text)
    assert read == output("serrate-opt", "--mlir-print-op-generic", text.with_suffix(".mlirbc"))
    printed += read.decode()

source = include / "serrate/IR/Ops.td"
records = json.loads(output("llvm-tblgen", "--dump-json", f"-I{include}", *sys.argv[1:], source))
names = [f'"serrate.{records[op]["opName"]}"' for op in records["!instanceof"]["Serrate_Op"]]
names += re.findall(r"\| `(serrate\.\w+)`", records["Serrate_Dialect"]["description"])
for attr in records["!instanceof"]["Serrate_Attr"]:
    # A placement is written only within a list of them.
    names.append("#serrate." + records[attr]["mnemonic"])
missing = [name for name in names if name not in printed]
assert not missing, f"add a sample with {missing}"

# The version is an early section of its own: the number 7, then its length and value as 2n + 1.
stored = (folder / "version1.mlirbc").read_bytes()
newer = stored.replace(b"\x07\x03\x03", b"\x07\x03\x7f", 1)
refusal = subprocess.run(["serrate-opt"], input=newer, capture_output=True)
assert refusal.returncode == 1, refusal
assert b"this file has version 63 of the serrate dialect" in refusal.stderr, refusal
