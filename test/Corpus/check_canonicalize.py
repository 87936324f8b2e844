"""Canonicalizes each program after each stage. Usage: check_canonicalize.py FOLDER."""

import json
import subprocess
import sys
from pathlib import Path

STAGES = [
    "--serrate-normalize",
    "--serrate-infer-shapes",
    "--serrate-propagate",
    "--serrate-partition",
]
CLEAN = ["--canonicalize", "--cse"]


def output(*command: str | Path, text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def bytes_sent(module: str) -> int | None:
    return json.loads(output("serrate", "plan", "-", "--json", text=module))["bytes_sent"]


def check(program: Path) -> None:
    wanted = bytes_sent(program.read_text())
    for gap, stage in enumerate(STAGES, 1):
        sent = bytes_sent(output("serrate-opt", program, *STAGES[:gap], *CLEAN, *STAGES[gap:]))
        assert sent == wanted, f"{program.name}, cleaned after {stage}: {sent} bytes, not {wanted}"

    # Running takes longer, so it is done once, with every gap filled.
    flags = [flag for stage in STAGES for flag in (stage, *CLEAN)]
    module = output("serrate-opt", program, *flags)
    if (arrays := program.with_suffix(".npz")).exists():
        output("serrate", "run", "-", "--inputs", arrays, "--expect", arrays, text=module)


if __name__ == "__main__":
    for each in sorted(Path(sys.argv[1]).glob("*.mlir")):
        check(each)
