"""Fine-tunes distilgpt2 and decodes with it, against eager PyTorch on the same cores.

Prints a Markdown table. Each side runs in a process of its own. Memory is the most that the process
has held, less what it held before it loaded the model.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import serrate

MESH = serrate.Mesh(model=2)
MEGATRON = {
    "*.c_fc.weight": "S(1)",
    "*.c_attn.weight": "S(1)",
    "*.c_proj.weight": "S(0)",
    "*.wte.weight": "S(0)",
}
NEW_TOKENS = 24


def load() -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


def train(is_compiled: bool) -> Callable[[], float]:
    model, ids = load(), torch.randint(50257, (4, 128))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def step(ids: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        (loss := model(ids, labels=ids).loss).backward()
        optimizer.step()
        return loss.detach()

    call = serrate.from_torch(step, (ids,), MESH, MEGATRON) if is_compiled else step

    def timed() -> float:
        start = time.perf_counter()
        call(ids)
        return time.perf_counter() - start

    return timed


def decode(is_compiled: bool, batch: int, context: int, **options: str) -> Callable[[], float]:
    """Times each token but the first, which reads the context."""
    model, ids = load(), torch.randint(50256, (batch, context))
    if is_compiled:
        with torch.no_grad():
            model.forward = serrate.from_torch(model, (ids,), MESH, MEGATRON)

    def timed() -> float:
        moments = []

        def note(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            moments.append(time.perf_counter())
            return scores

        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        model.generate(ids, do_sample=False, logits_processor=[note], **lengths, **options)
        return (moments[-1] - moments[0]) / (len(moments) - 1)

    return timed


CASES: dict[str, Callable[[bool], Callable[[], float]]] = {
    "A step of AdamW on 4 x 128 tokens": train,
    "A token, batch 1": lambda is_compiled: decode(is_compiled, 1, 16),
    "A token, batch 8 with 400 of context": lambda is_compiled: decode(is_compiled, 8, 400),
    "The same with a static cache": lambda is_compiled: decode(
        is_compiled, 8, 400, cache_implementation="static"
    ),
}


def held() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(name: str, is_compiled: bool, rounds: int) -> tuple[float, int]:
    torch.manual_seed(0)
    before, timed = held(), CASES[name](is_compiled)
    # Adam's first step makes its state, so its second is another program.
    times = [timed() for _ in range(2 + rounds)][2:]
    return statistics.median(times), held() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a row's name")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--side", choices=["eager", "serrate"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(measure(options.only, options.side == "serrate", options.rounds)))
        return
    print("| | Eager | Serrate | Speed-up | Eager's memory | Serrate's | Over eager's |")
    print("| --- " + "| ---: " * 6 + "|")
    for name in (x for x in CASES if options.only in x):
        command = [sys.executable, __file__, "--only", name, f"--rounds={options.rounds}", "--side"]
        (eager, least), (ours, most) = (
            json.loads(subprocess.check_output([*command, side])) for side in ("eager", "serrate")
        )
        times = f"{eager * 1e3:,.0f} ms | {ours * 1e3:,.0f} ms | {eager / ours:.2f}x"
        memory = f"{least / 1e9:.2f} GB | {most / 1e9:.2f} GB | {most / least:.2f}x"
        print(f"| {name} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
