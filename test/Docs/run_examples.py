"""Runs the examples in Markdown pages.

Usage: run_examples.py ROOT SCRATCH. The pages are ROOT's README.md and docs/*.md.

In a `console` block, each `$ ` line is a shell command and the lines after it are its output,
where `...` stands for any text. A command must succeed unless its output shows an error. It runs
in SCRATCH, where ROOT's examples/, include/ and test/ are visible. A block that uses `mpirun` is
skipped on a machine without it.

An `mlir` block that holds a `func.func` with a body must be a valid module.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def run(command, folder, text=""):
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        input=text,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return result.returncode, result.stdout


def adapt(command):
    """Uses the tools of the tests, whose MPI stays on this machine."""
    command = command.replace("build/bin/", "").replace("python3 ", f"{sys.executable} ")
    return re.sub("^mpirun", "test/Runtime/Comm/local-mpirun", command)


def matches(shown, output):
    pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown.strip())))
    return re.fullmatch(pattern, output.strip(), re.DOTALL)


def examples(page, folder):
    """Yields None for each example that holds, and a complaint for each that does not."""
    for language, text in BLOCK.findall(page.read_text()):
        if language == "console" and ("$ mpirun" not in text or shutil.which("mpirun")):
            pieces = COMMAND.split(text)[1:]
            for command, shown in zip(pieces[::2], pieces[1::2], strict=True):
                status, output = run(adapt(command), folder)
                holds = status == int("error:" in shown) and matches(shown, output)
                yield None if holds else f"$ {command}\nexits with {status} and prints:\n{output}"
        elif language == "mlir" and "func.func" in text and "return" in text:
            status, output = run("serrate-opt", folder, text)
            yield output if status else None


def main(root, scratch):
    scratch.mkdir(parents=True)
    for name in ("examples", "include", "test"):
        os.symlink(root / name, scratch / name)

    count = failures = 0
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        for complaint in examples(page, scratch):
            count += 1
            if complaint:
                print(f"{page.relative_to(root)}: {complaint}")
                failures += 1
    print(f"{count} examples, {failures} failed")
    return 1 if failures or not count else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
