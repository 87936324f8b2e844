"""Times a Llama's training step on 2 ranks, against FSDP2 and DTensor's tensor parallelism.

A step is the forward pass, the backward pass and AdamW, on gloo and one thread a rank. Serrate and
its peer take turns in one job. Memory is the greatest resident size of a rank during its steps,
in a job for each.
"""

import argparse
import json
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ranks import launch

RANKS, ROWS, TOKENS = 2, 4, 128
# The hidden size, the layers and the vocabulary, for about so many megabytes of weights.
MODELS = {2: (128, 2, 512), 16: (256, 4, 1024), 200: (768, 6, 2048)}
PEERS = {"fsdp": "FSDP2", "tp": "Tensor parallel"}
COLUMNS, ROWS_SPLIT = (
    ("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"),
    ("o_proj", "down_proj"),
)


def make_step(megabytes: int, kind: str, is_serrate: bool, mesh: Any) -> Callable[[], float]:
    import torch
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Replicate, Shard, parallel
    from transformers import LlamaConfig, LlamaForCausalLM

    size, layers, words = MODELS[megabytes]
    torch.manual_seed(0)
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=words,
            hidden_size=size,
            intermediate_size=size * 13 // 4,
            num_hidden_layers=layers,
            num_attention_heads=size // 64,
            use_cache=False,
        )
    )
    whole = torch.randint(words, (ROWS, TOKENS))
    ids = whole.chunk(RANKS)[mesh.get_local_rank()] if kind == "fsdp" else whole
    if is_serrate:
        import serrate

        placements = {"input_ids": [Shard(0)], "labels": [Shard(0)], "*.weight": [Shard(0)]}
        if kind == "tp":
            placements = {"*.weight": [Replicate()]}
            placements |= {f"*.{name}.weight": [Shard(0)] for name in COLUMNS}
            placements |= {f"*.{name}.weight": [Shard(1)] for name in ROWS_SPLIT}
        serrate.parallelize(model, (whole,), mesh, placements, kwargs={"labels": whole})
    elif kind == "fsdp":
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=mesh)
    else:
        plan = {f"*.{name}": parallel.ColwiseParallel() for name in COLUMNS}
        plan |= {f"*.{name}": parallel.RowwiseParallel() for name in ROWS_SPLIT}
        for layer in model.model.layers:
            names = {name.rpartition(".")[2]: name for name, _ in layer.named_modules()}
            parallel.parallelize_module(layer, mesh, {names[x[2:]]: y for x, y in plan.items()})
    optimizer, labels = torch.optim.AdamW(model.parameters(), lr=1e-4), ids.clone()

    def step() -> float:
        loss = model(ids, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    return step


def run_rank(megabytes: int, kind: str, contenders: list[bool], rounds: int) -> None:
    import torch
    import torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh

    mesh = init_device_mesh("cpu", (RANKS,))
    steps = [make_step(megabytes, kind, is_serrate, mesh) for is_serrate in contenders]
    for step in [*steps, *steps]:
        step()
    # This starts the kernel's record of the peak anew.
    Path("/proc/self/clear_refs").write_text("5")
    times: list[list[float]] = [[] for _ in steps]
    losses: list[float] = []
    for _ in range(rounds):
        losses.clear()
        for step, taken in zip(steps, times, strict=True):
            dist.barrier()
            start = time.perf_counter()
            losses.append(step())
            taken.append(time.perf_counter() - start)
    # Under FSDP2 each rank's loss is that of its own rows.
    dist.all_reduce(means := torch.tensor(losses) / RANKS)
    torch.testing.assert_close(means[0], means[-1], rtol=1e-3, atol=0)
    found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    dist.all_reduce(peak := torch.tensor(int(found[1]) if found else 0), dist.ReduceOp.MAX)
    if dist.get_rank() == 0:
        print(json.dumps({"seconds": list(map(statistics.median, times)), "kilobytes": int(peak)}))
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--rank-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        return run_rank(*json.loads(options.rank_of))
    print("| Weights | Peer | Its step | Serrate's | Speed-up | Memory, as a ratio |")
    print("| ---: | --- | ---: | ---: | ---: | ---: |")
    for megabytes in options.megabytes:
        for kind, peer in PEERS.items():
            theirs, ours = launch(__file__, RANKS, megabytes, kind, [False, True], options.rounds)[
                "seconds"
            ]
            memory = ""
            # The interpreter and its libraries would hide the memory of a small model.
            if megabytes == max(MODELS):
                peaks = [
                    launch(__file__, RANKS, megabytes, kind, [x], 3)["kilobytes"]
                    for x in (False, True)
                ]
                memory = f"{peaks[1] / peaks[0]:.2f} ({peaks[1] >> 10} and {peaks[0] >> 10} MiB)"
            times = f"{theirs * 1e3:.0f} ms | {ours * 1e3:.0f} ms | {theirs / ours:.2f}x"
            print(f"| {megabytes} MB | {peer} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
