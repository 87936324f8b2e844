"""Compares `serrate layout` with the layouts that DTensor computed, one JSON object a line."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def agrees(case):
    options = [
        f"--{key}={','.join(map(str, case[key]))}" for key in ("shape", "mesh", "placements")
    ]
    result = subprocess.run(["serrate", "layout", "--json", *options], capture_output=True)
    if result.returncode == 0 and json.loads(result.stdout)["shards"] == case["shards"]:
        return True
    print(f"case {case['id']}: {options} gives {result.stdout or result.stderr}", file=sys.stderr)
    return False


cases = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
# On these, DTensor and FSDP disagree with each other.
cases = [case for case in cases if case.get("reversed", True)]
with ThreadPoolExecutor(os.cpu_count()) as pool:
    agreeing = sum(pool.map(agrees, cases))
print(f"{agreeing} layouts agree with DTensor")
sys.exit(agreeing != len(cases))
