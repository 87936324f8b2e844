"""Plans training steps of large models without their weights, each under a memory limit.

A step is in bf16, with AdamW and a checkpoint at each layer.
"""

import argparse
import time
import warnings
from typing import Any, NamedTuple

import torch
import transformers

import serrate

WIDE = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
}
NARROW = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}
LLAMA = {"vocab_size": 128256, "num_key_value_heads": 8, "max_position_embeddings": 32768}
MODELS = {
    "Llama 8B": lambda: transformers.LlamaConfig(**LLAMA, **NARROW),
    "Llama 70B": lambda: transformers.LlamaConfig(**LLAMA, **WIDE),
    "GPT-NeoX 20B": transformers.GPTNeoXConfig,
}
BY_COLUMNS = ("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj", "lm_head", "embed_tokens")
LAYOUTS = {
    "FSDP": ({"data": 64}, {"ids": "S(0)", "*.weight": "S(0)"}),
    "Tensor-parallel": (
        {"data": 8, "model": 8},
        {"ids": "S(0), R", "*norm.weight": "R, R"}
        | {f"*{name}.weight": "S(1), S(0)" for name in BY_COLUMNS}
        | {f"*{name}.weight": "S(0), S(1)" for name in ("o_proj", "down_proj")},
    ),
    "Context-parallel": (
        {"data": 8, "context": 8},
        {"ids": "S(0), S(1)", "*.weight": "S(0), S(0)"},
    ),
}


class Case(NamedTuple):
    model: str
    layout: str
    tokens: tuple[int, int]
    limit: str


CASES = [
    Case("Llama 8B", "FSDP", (64, 4096), "16GB"),
    Case("Llama 70B", "FSDP", (64, 4096), "36GB"),
    Case("Llama 8B", "Tensor-parallel", (8, 4096), "4GB"),
    Case("Llama 8B", "Context-parallel", (8, 32768), "16GB"),
    Case("GPT-NeoX 20B", "FSDP", (64, 2048), "12GB"),
]


def import_step(case: Case, placements: dict[str, str] | None = None) -> Any:
    config = MODELS[case.model]()
    config.use_cache = False
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        ids = torch.empty(case.tokens, dtype=torch.int64)
    with warnings.catch_warnings(action="ignore"):
        model.gradient_checkpointing_enable({"use_reentrant": False})
    optimizer = torch.optim.AdamW(model.parameters())
    # A first step gives the optimizer its state.
    for weight in model.parameters():
        weight.grad = torch.empty_like(weight)
    optimizer.step()
    optimizer.zero_grad()

    def step(ids: torch.Tensor) -> torch.Tensor:
        (loss := model(ids, labels=ids).loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    axes, by_hand = LAYOUTS[case.layout]
    return serrate.from_torch(step, (ids,), serrate.Mesh(**axes), placements or by_hand)


def compare_search(case: Case) -> None:
    """The search is told only how the batch lies."""
    by_hand = serrate.from_mlir(str(import_step(case).mlir), memory_limit=case.limit).plan()
    start = time.perf_counter()
    text = str(import_step(case, {"ids": LAYOUTS[case.layout][1]["ids"]}).mlir)
    importing, start = time.perf_counter() - start, time.perf_counter()
    found = serrate.from_mlir(text, memory_limit=case.limit, search=True).plan()
    searching = time.perf_counter() - start
    cells = [
        f"{case.model}, {case.layout.lower().replace('fsdp', 'FSDP')}",
        case.limit.replace("G", " G"),
    ]
    cells += [f"{(x.seconds or 0) * 1e3:,.0f} ms" for x in (by_hand, found)]
    cells += [f"{(found.peak_bytes or 0) / 1e9:.1f} GB", f"{searching:.0f} s", f"{importing:.0f} s"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a model's name and layout")
    parser.add_argument("--search", action="store_true", help="compare the search with each layout")
    options = parser.parse_args()
    cases = [x for x in CASES if options.only in f"{x.model} {x.layout}"]
    if options.search:
        print("| Model and layout | Limit | By hand | Searched | Its peak | Search | Import |")
        print("| --- " + "| ---: " * 6 + "|")
        for case in cases:
            compare_search(case)
        return
    print("| Model | Layout | Tokens | Sent | Held | Limit | Sent under it | Planned in |")
    print("| --- | --- | --- " + "| ---: " * 5 + "|")
    for case in cases:
        program = import_step(case)
        free, start = program.plan(), time.perf_counter()
        fitted = serrate.from_mlir(str(program.mlir), memory_limit=case.limit).plan()
        seconds, tokens = time.perf_counter() - start, " x ".join(f"{n:,}" for n in case.tokens)
        sent, held, more = (
            f"{(x or 0) / 1e9:.1f} GB"
            for x in (free.bytes_sent, free.peak_bytes, fitted.bytes_sent)
        )
        cells = [
            case.model,
            case.layout,
            tokens,
            sent,
            held,
            case.limit.replace("G", " G"),
            more,
            f"{seconds:.0f} s",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
