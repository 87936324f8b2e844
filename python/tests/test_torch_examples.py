"""The scripts in examples/, which check their own results, and the examples in the docs."""

import doctest
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXPECTED = {
    "torch_distilgpt2.py": "The generated text is eager PyTorch's",
    "torch_bert.py": "The logits match",
    "torch_llama.py": "two all-reduces a layer",
    "torch_hstu.py": "match eager PyTorch on 44 tokens",
}


@pytest.mark.parametrize("script", EXPECTED)
def test_script(script, capsys):
    runpy.run_path(str(ROOT / "examples" / script))
    assert EXPECTED[script] in capsys.readouterr().out


def test_llama_70b_has_the_plan_of_megatron_and_fsdp(monkeypatch):
    monkeypatch.setattr("sys.argv", [""])
    plan = runpy.run_path(str(ROOT / "examples/torch_llama_70b.py"))["plan"]
    in_layer = [(c.kind, *c.axes) for c in plan.collectives if ".layers.7." in c.module]
    assert sorted(in_layer) == [("all_gather", "data")] * 7 + [("all_reduce", "model")] * 2
    assert plan.peak_bytes < 4 * 2**30


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        *(
            f"docs/{x}.md"
            for x in ("attention", "memory", "padding", "pytorch", "routing", "torchrun")
        ),
        "docs/search.md",
        "docs/tutorial-pytorch.md",
    ],
)
def test_page(name):
    page = str(ROOT / name)
    outcome = doctest.testfile(page, module_relative=False, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed
