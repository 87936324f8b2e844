"""Usage: run_graphs.py DEVICE FOLDER

Runs the graphs that export_graphs.py has written, with all ranks as threads on one device, and
compares each rank's results with those that it had on the CPU.
"""

import math
import sys
import traceback
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from threaded_ranks import on_threads


def load(graph: dict[str, Any], device: str) -> torch.nn.Module:
    names = {"torch": torch, "inf": math.inf, "nan": math.nan, "device": torch.device}
    exec(graph["code"], names)
    module = type("Graph", (torch.nn.Module,), {"forward": names["forward"]})()
    for name, constant in graph["constants"].items():
        module.register_buffer(name, constant.to(device))
    for name, region in graph["regions"].items():
        module.add_module(name, load(region, device))
    return module


def run_ranks(ranks: list[dict[str, Any]], device: str) -> list[list[torch.Tensor]]:
    groups = sorted({(name, tuple(x)) for rank in ranks for name, x in rank["groups"].items()})

    def run(rank: int) -> list[torch.Tensor]:
        for name, members in groups:
            group = dist.new_group(list(members))
            if rank in members:
                torch._C._distributed_c10d._register_process_group(name, group)
        given = ranks[rank]["arguments"]
        arguments = [x.to(device) if isinstance(x, torch.Tensor) else x for x in given]
        results = load(ranks[rank][device], device)(*arguments)
        assert all(x.device.type == device for x in results), "a result is on another device"
        return [x.cpu() for x in results]

    return on_threads(len(ranks), run)


def assert_close(results: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    for actual, wanted in zip(results, expected, strict=True):
        tolerance = 5e-2 if wanted.dtype in (torch.float16, torch.bfloat16) else 1e-3
        torch.testing.assert_close(actual, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def main() -> int:
    paths, failures = sorted(Path(sys.argv[2]).glob("*.pt")), 0
    print("## graphs\n\n| Program | Check |\n| --- | --- |")
    for path in paths:
        saved, outcome = torch.load(path), "its graphs match"
        try:
            ranks = run_ranks(saved["ranks"], sys.argv[1])
            for results, expected in zip(ranks, saved["results"], strict=True):
                assert_close(results, expected)
        except Exception as error:
            traceback.print_exc()
            outcome, failures = f"FAILED: {type(error).__name__}", failures + 1
        print(f"| `{path.stem}` | {outcome} |")
    if not paths:
        print("The bundle was written without graphs.", file=sys.stderr)
    return int(failures > 0 or not paths)


if __name__ == "__main__":
    sys.exit(main())
