"""Turns the wheel that pip builds into one that needs no system library but C's and C++'s.

The extension and the two commands use the shared libMLIR and libLLVM. This links the part of
those that they need from the static archives, once for all three, and lets auditwheel bundle the
rest. It runs on Debian, which says where each library's licence is.
"""

import argparse
import importlib.metadata
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

CORE = "libserrate_core.so"
MOST_BYTES = 100_000_000
# Every Linux has these, so auditwheel leaves them out.
SYSTEM_PACKAGES = {"libc6", "libgcc-s1", "libstdc++6", "zlib1g"}


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def list_symbols(files: Iterable[Path], *flags: str) -> set[str]:
    lines = run("llvm-nm-22", "--format=just-symbols", "--quiet", *flags, *files).split()
    return {line.partition("@")[0] for line in lines}


def link_core(core: Path, users: Sequence[Path], scratch: Path) -> None:
    """Also points the users at it."""
    folder = Path(run("llvm-config-22", "--libdir").strip())
    replaced = {x for user in users for x in run("patchelf", "--print-needed", user).split()}
    llvm, mlir = (next(x for x in replaced if x.startswith(y)) for y in ("libLLVM.", "libMLIR."))
    offered = list_symbols([folder / llvm, folder / mlir], "--dynamic", "--defined-only")
    needed = sorted(list_symbols(users, "--dynamic", "--undefined-only") & offered)
    # What both sides define, such as the address that identifies a type, must stay one.
    shared = sorted(list_symbols(users, "--dynamic") & offered)
    version = "LLVM_" + llvm.partition(".so.")[2]
    (scratch / "exports").write_text(f"{version} {{ global: {'; '.join(shared)}; local: *; }};")
    (scratch / "needed").write_text("\n".join(f"-Wl,--undefined={x}" for x in needed))
    run(
        "clang++-22",
        *("-shared", "-fuse-ld=lld", "-s", "-o", core, f"@{scratch / 'needed'}"),
        f"-Wl,-soname,{CORE},--version-script={scratch / 'exports'},--no-undefined",
        "-Wl,--gc-sections,-Bsymbolic-functions,--as-needed",
        *sorted([*folder.glob("libMLIR*.a"), *folder.glob("libLLVM*.a")]),
        # auditwheel would leave this library pointing at the system's copy.
        "-l:libzstd.a",
        *run("llvm-config-22", "--link-static", "--system-libs").split(),
    )
    for user in users:
        run("patchelf", "--replace-needed", llvm, CORE, "--remove-needed", mlir, user)


def find_package(file: Path) -> str:
    """The file may be listed under /lib or under /usr/lib."""
    folder, name = file.resolve().parts[-2:]
    return run("dpkg", "--search", f"*/{folder}/{name}").partition(":")[0]


def copy_licences(users: Sequence[Path], unpacked: Path) -> None:
    (folder := next(unpacked.glob("*.dist-info")) / "licenses/bundled").mkdir()
    libraries = {Path(x) for x in re.findall(r"=> (/\S+)", run("ldd", *users))}
    packages = {find_package(x) for x in libraries if not x.is_relative_to(unpacked)}
    for package in (packages - SYSTEM_PACKAGES) | {"llvm-22-dev", "libmlir-22-dev", "libzstd-dev"}:
        notice = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(notice)
        for text in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice):
            if Path(text).is_file():
                shutil.copy(text, folder)
    licence = next(x for x in importlib.metadata.files("nanobind") or () if x.name == "LICENSE")
    (folder / "nanobind.txt").write_text(licence.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path, help="where to write the new one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        run("wheel", "unpack", options.wheel, "--dest", scratch)
        unpacked = next(scratch.iterdir())
        package = unpacked / "serrate"
        users = [*package.glob("_native*.so"), *(package / "bin").iterdir()]
        link_core(package / "lib" / CORE, users, scratch)
        copy_licences(users, unpacked)
        # auditwheel compresses it, and lists its files anew.
        with zipfile.ZipFile(scratch / options.wheel.name, "w") as archive:
            for file in sorted(x for x in unpacked.rglob("*") if x.is_file()):
                archive.write(file, file.relative_to(unpacked))
        run("auditwheel", "repair", scratch / options.wheel.name, "--wheel-dir", scratch / "out")
        (made,) = (scratch / "out").iterdir()
        if (size := made.stat().st_size) >= MOST_BYTES:
            raise SystemExit(f"the wheel has {size:,} bytes, and PyPI takes only {MOST_BYTES:,}")
        options.folder.mkdir(parents=True, exist_ok=True)
        print(shutil.copy(made, options.folder))


if __name__ == "__main__":
    main()
