"""Times repeated calls of PyTorch programs against eager, and prints a Markdown table.

A call's time includes its guards, passing the weights, waking the devices and joining the results.
The two take turns, so that both see the same load, and the lower decile of each counts.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

import serrate


class Projection(nn.Module):
    """A matrix that is stored as GPT-2 stores its own: inputs by outputs."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x @ self.weight


def cases() -> Iterator[tuple[str, nn.Module, torch.Tensor, dict[str, str]]]:
    small = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
    megatron = {"0.weight": "S(0)", "2.weight": "S(1)"}
    yield "MLP of 64 x 256 x 64, batch 8", small, torch.randn(8, 64), megatron
    deep = nn.Sequential(*(nn.Linear(16, 16) for _ in range(20)))
    yield "20 layers of 16 x 16, batch 8", deep, torch.randn(8, 16), {"input": "S(0)"}
    wide = Projection(768, 3072)
    yield "768 x 3,072 by columns, batch 1", wide, torch.randn(1, 768), {"weight": "S(1)"}
    yield "768 x 3,072 by columns, batch 64", wide, torch.randn(64, 768), {"weight": "S(1)"}


def time_in_turns(functions: list[Any], x: torch.Tensor, rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            for _ in range(10):
                start = time.perf_counter()
                function(x)
                own.append(time.perf_counter() - start)
    return [statistics.quantiles(own, n=10)[0] for own in times]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="of ten calls each")
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    # PyTorch's idle threads spin, which would take the cores from the devices.
    torch.set_num_threads(1)
    print("| Model | Eager, ms | Serrate, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    for name, model, x, placements in cases():
        program = serrate.from_torch(model, (x,), serrate.Mesh(model=2), placements)
        torch.testing.assert_close(program(x), model(x))
        eager, sharded = time_in_turns([model, program], x, rounds)
        print(f"| {name} | {eager * 1e3:.2f} | {sharded * 1e3:.2f} | {sharded / eager:.1f}x |")


if __name__ == "__main__":
    main()
