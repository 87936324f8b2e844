"""Checks C++ with clang-format and clang-tidy, and Python with ruff and mypy.

Run it as `tools/dev lint`, which provides the tools and the build folder that it reads.
"""

import argparse
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
SOURCE_FOLDERS = ("benchmarks", "examples", "include", "lib", "python", "test", "tools")
TEST_FOLDERS = (ROOT / "test", ROOT / "python/tests")
CPP_SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h"}
TIDY_BATCH = 12


def run(command: Sequence[str | Path]) -> bool:
    """Prints the command's output only if it fails, and in one piece."""
    result = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def clang_format(files: list[Path], fix: bool) -> bool:
    return run(["clang-format-22", *(["-i"] if fix else ["--dry-run", "--Werror"]), *files])


def tidy_batches(files: list[Path]) -> list[list[Path]]:
    """Groups the C and C++ files that the build compiles alike.

    A header is checked through its namesake. What a unity build has joined is a group already.
    """
    headers = {file.with_suffix("") for file in files if file.suffix == ".h"}
    groups: dict[tuple[Path, str, bool], list[Path]] = defaultdict(list)
    seen = set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"]).resolve()
        is_joined = unit.parent.name == "Unity"
        parts = map(Path, re.findall(r'#include "(.*)"', unit.read_text())) if is_joined else [unit]
        wanted = any(part in files or part.with_suffix("") in headers for part in parts)
        if wanted and unit.suffix in (".c", ".cpp", ".cxx") and unit not in seen:
            seen.add(unit)
            flags = entry["command"].partition(" -o ")[0]
            # With both namespaces open, Type and Value would be ambiguous.
            opens_llvm = "using namespace llvm;" in unit.read_text()
            groups[unit if is_joined else unit.parent, flags, opens_llvm].append(unit)
    return [
        units[start : start + TIDY_BATCH]
        for units in groups.values()
        for start in range(0, len(units), TIDY_BATCH)
    ]


def clang_tidy(batches: list[list[Path]]) -> bool:
    """clang-tidy indexes all of MLIR's headers for each file, so several are checked as one.

    A quick parse first finds batches whose private names clash, and those are halved.
    """

    def check(units: list[Path]) -> bool:
        command: list[str | Path] = ["clang-tidy-22", "--quiet", "-p", BUILD, units[-1]]
        for unit in units[:-1]:
            command += [f"--extra-arg={flag}" for flag in ("-Xclang", "-include", "-Xclang", unit)]
        parse = [*command, "--checks=-*,llvm-namespace-comment"]
        if len(units) == 1 or subprocess.run(parse, capture_output=True).returncode == 0:
            return run(command)
        middle = len(units) // 2
        return check(units[:middle]) & check(units[middle:])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(check, sorted(batches, key=len, reverse=True))))


def tidy_extension(units: list[Path]) -> bool:
    """The build leaves the Python extension out, so it borrows the driver's include paths."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(e["command"] for e in entries if "SerrateExecution" in e["command"]))
    folders = [path for flag, path in itertools.pairwise(words) if flag == "-isystem"]
    nanobind = [str(python_tool("python")), "-m", "nanobind", "--include_dir"]
    folders += [subprocess.check_output(nanobind, text=True).strip(), sysconfig.get_path("include")]
    flags = [word for word in words if word.startswith(("-I", "-std="))]
    flags += ['-DSERRATE_VERSION=""', *(f"-isystem{folder}" for folder in folders)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        commands = (["clang-tidy-22", "--quiet", str(unit), "--", *flags] for unit in units)
        return all(list(pool.map(run, commands)))


def python_tool(name: str) -> Path:
    """Installs the pinned tools into the build folder when they are first needed."""
    environment = BUILD / "lint-env"
    wanted, installed = ROOT / "tools/lint-requirements.txt", environment / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print("installing", *wanted.read_text().split(), "into", environment, flush=True)
        venv.create(environment, clear=True, with_pip=True)
        if not run([environment / "bin/pip", "install", "--quiet", "-r", wanted]):
            sys.exit(f"cannot install {wanted}")
        installed.write_text(wanted.read_text())
    return environment / "bin" / name


def ruff(files: list[Path], fix: bool) -> bool:
    command = python_tool("ruff")
    checked = run([command, "check", *(["--fix"] if fix else []), *files])
    formatted = run([command, "format", *([] if fix else ["--diff"]), *files])
    return checked and formatted


def mypy(files: list[Path]) -> bool:
    return run([python_tool("mypy"), *files])


def expand(paths: list[Path]) -> list[Path]:
    found = {file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])}
    return sorted(file.resolve() for file in found if file.is_file())


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders; by default, all")
    parser.add_argument("--fix", action="store_true", help="reformat instead of complaining")
    options = parser.parse_args()
    for path in options.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")

    files = expand(options.paths or [ROOT / folder for folder in SOURCE_FOLDERS])
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if not any(map(file.is_relative_to, TEST_FOLDERS))]
    binding = [file for file in cpp if file.is_relative_to(ROOT / "python")]
    extension = [file for file in binding if file.suffix == ".cpp"]
    batches = tidy_batches([file for file in cpp if file not in binding])
    units = [unit for batch in batches for unit in batch]

    passed = True
    for name, inputs, check in (
        ("clang-format", cpp, lambda: clang_format(cpp, options.fix)),
        ("ruff", python, lambda: ruff(python, options.fix)),
        ("mypy", typed, lambda: mypy(typed)),
        ("clang-tidy", units, lambda: clang_tidy(batches)),
        ("clang-tidy, the extension", extension, lambda: tidy_extension(extension)),
    ):
        if inputs:
            clean = check()
            print(f"{name}: {len(inputs)} files, {'clean' if clean else 'FAILED'}", flush=True)
            passed &= clean
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
