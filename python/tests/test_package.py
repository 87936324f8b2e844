"""The installed package, in processes of its own."""

import importlib.metadata
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import serrate

MLP = Path(__file__).parents[2] / "examples/megatron_mlp.mlir"
RUN = f"""
import numpy as np, serrate
program = serrate.from_mlir({str(MLP)!r})
ones = [np.ones(argument.shape, np.float32) for argument in program.plan().arguments]
assert (program(*ones) == 64 * 256).all()
"""
OTHERS = """
import jax, numpy as np, torch, triton
assert (torch.ones(300, 300) @ torch.ones(300, 300) == 300).all()
assert (jax.jit(lambda x: x @ x)(np.ones((300, 300))) == 300).all()
assert (np.ones((300, 300)) @ np.ones((300, 300)) == 300).all()
"""


def python(script):
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)


def command(name, *arguments, text=None):
    words = [Path(sys.executable).parent / name, *arguments]
    return subprocess.run(words, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("script", [RUN + OTHERS + RUN, OTHERS + RUN], ids=["first", "last"])
def test_shares_a_process_with_other_blas_and_llvm(script):
    python(script)


def test_needs_neither_torch_nor_jax():
    python(f"""
import sys
sys.modules.update(torch=None, jax=None)
{RUN}
for name in "torch", "jax":
    try:
        getattr(serrate, "from_" + name)(abs, (), serrate.Mesh(a=1), ())
    except ImportError as error:
        assert f"[{{name}}]" in str(error)
    else:
        sys.exit(1)
""")


def test_the_wheel_brings_its_libraries_and_their_licences():
    package = Path(serrate.__file__).parent
    programs = [*package.glob("_native*.so"), *(package / "bin").iterdir()]
    libraries = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", *programs], text=True))
    outside = (Path(x) for x in libraries if not Path(x).is_relative_to(package.parent))
    everywhere = {"c", "m", "dl", "rt", "pthread", "z", "gcc_s", "stdc++"}
    assert {x.name.removeprefix("lib").partition(".")[0] for x in outside} <= everywhere
    files = {x.name for x in importlib.metadata.files("serrate")}
    assert {"py.typed", "llvm-22-dev.txt", "libzip4.txt", "libopenblas0-pthread.txt"} <= files


def test_runs_after_a_fork():
    python(f"""{RUN}
import os, sys
for calls in range(2):
    if os.fork() == 0:
        assert all((program(*ones) == 64 * 256).all() for _ in range(calls))
        sys.exit(0)
    assert os.wait()[1] == 0
""")


def test_version():
    assert serrate.__version__ == importlib.metadata.version("serrate")
    assert serrate.__version__ in command("serrate", "--version")


def test_plan_is_the_commands():
    plan = serrate.from_mlir(MLP).plan()
    assert f"{plan}\n" == command("serrate", "plan", MLP)
    assert plan.to_html() == command("serrate", "plan", MLP, "--html")
    for field, value in json.loads(command("serrate", "plan", MLP, "--json")).items():
        assert getattr(plan, field) == plan[field] == value


def test_commands_read_every_stage():
    mlir = serrate.from_mlir(MLP).mlir
    for stage in "import", "normalize", "infer-shapes", "propagate", "partition":
        report = json.loads(command("serrate", "run", "-", "--json", text=mlir(stage)))
        assert report["bytes_sent"] == 4096
    assert "llvm.func" in command("serrate-opt", text=mlir("lower"))


def test_compiles_ahead_of_time(tmp_path):
    command("serrate", "compile", MLP, "-o", tmp_path / "libmlp.so")
    python(f"import ctypes, serrate; ctypes.CDLL({str(tmp_path / 'libmlp.so')!r}).mlp_program")
