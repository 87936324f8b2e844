"""Runs every .mlir and .test file under test/, except those in folders named Inputs."""

import os
import re
import shlex
import shutil
from pathlib import Path

import lit.formats

root = Path(config.project_root)
build = Path(config.build_root)

config.name = "Serrate"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(root / "test")
config.test_exec_root = str(build / "test")

config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools, os.environ["PATH"]]
)
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
for name in ("HOME", "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions += [
    ("%cmake", shlex.quote(config.cmake)),
    ("%generator", shlex.quote(config.generator)),
    ("%compiler", shlex.quote(config.compiler)),
    ("%python", shlex.quote(config.python)),
    ("%root", shlex.quote(str(root))),
    ("%build", shlex.quote(str(build))),
    ("%mlir_includes", shlex.join(f"-I{path}" for path in config.mlir_includes)),
]

# Reference data from other projects is not distributed; tests that read it say REQUIRES: shared.
shared = Path(os.environ.get("SERRATE_SHARED", root.parent / "shared"))
if (shared / "oracles").is_dir():
    config.available_features.add("shared")
    config.substitutions.append(("%shared", shlex.quote(str(shared))))

if config.has_runtime:
    config.available_features.add("runtime")
else:
    config.excludes += [
        "Arrays",
        "Check",
        "Corpus",
        "Docs",
        "Execution",
        "Fuzz",
        "Lowering",
        "Report",
        "Runtime",
        "Source",
        "Tools",
    ]
if (build / "lib/libserrate_mpi.so").exists():
    config.available_features.add("mpi")
    config.substitutions.append(
        ("%mpirun", shlex.quote(str(root / "test/Runtime/Comm/local-mpirun")))
    )
if shutil.which("chromium"):
    config.available_features.add("chromium")
# A library that is built with sanitizers can't be preloaded into Python.
stand_in = build / "lib/libserrate_cuda_shim.so"
if stand_in.exists() and not config.sanitizers:
    config.available_features.add("stand-in")
    config.substitutions.append(("%on_stand_in", f"env LD_PRELOAD={shlex.quote(str(stand_in))}"))
toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
if (toolkit / "bin/ptxas").exists():
    config.available_features.add("cuda-toolkit")
    config.environment["CUDA_HOME"] = str(toolkit)
# GpuTests exists if nvcc built the runtime, and tests a library only if it had that one's header.
headers = (toolkit / "include" / name for name in ("cublas_v2.h", "nccl.h"))
if (build / "test/bin/GpuTests").exists() and all(header.exists() for header in headers):
    config.available_features.add("cuda-libraries")
if config.sanitizers:
    config.available_features.add("sanitizers")

# In CI a missing tool, or a misspelt feature, must not turn a test off in silence. The sanitizers'
# build has other features by design, and the reference data is not for CI to install.
if os.environ.get("SERRATE_SKIP_NO_TESTS") and not config.sanitizers:
    required = {
        feature
        for suffix in config.suffixes
        for path in (root / "test").rglob(f"*{suffix}")
        for line in re.findall(r"^(?:// )?REQUIRES:(.*)", path.read_text("latin-1"), re.MULTILINE)
        for feature in re.findall(r"[\w-]+", line)
    }
    if missing := required - config.available_features - {"sanitizers", "shared"}:
        lit_config.fatal(f"tests would be skipped for lack of: {', '.join(sorted(missing))}")
    if "shared" not in config.available_features:
        lit_config.warning(f"{shared} has no oracles/: nothing is compared with Paddle or DTensor")
