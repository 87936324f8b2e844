"""The examples of docs/python.md, docs/jax.md and the tutorial on embedding."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    page = str(ROOT / "docs/python.md")
    outcome = doctest.testfile(page, module_relative=False, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed
    assert "<html" in (tmp_path / "plan.html").read_text()


def test_jax_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/jax.md"
    outcome = doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed

    (commands,) = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", commands], check=True, env=os.environ | {"PATH": path})
    assert "serrate.all_reduce" in (tmp_path / "mlp.device.mlir").read_text()


def test_the_embedding_tutorial_quotes_its_example():
    example = ROOT / "examples/embedding"
    files = [*example.glob("*.cpp"), *example.glob("test/*"), example / "CMakeLists.txt"]
    lines = {line.strip() for file in files for line in file.read_text().splitlines()}
    page = (ROOT / "docs/tutorial-embedding.md").read_text()
    quoted = "".join(re.findall(r"```(?:c\+\+|cmake|mlir)\n(.*?)```", page, re.DOTALL))
    assert quoted and {line.strip() for line in quoted.splitlines()} <= lines
