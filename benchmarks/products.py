"""Times small batched products, bf16 and convolutions against other libraries, on one core.

Prints a Markdown table of Gflop/s. NumPy stands for OpenBLAS. PyTorch has oneDNN for convolutions,
for the linear layer here and, on processors that have bf16, for that; its other products are MKL's.
Serrate's time is that of its devices, without the call from Python.
"""

import argparse
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import serrate


class Case(NamedTuple):
    function: Callable[[Tensor, Tensor], Tensor]
    arguments: tuple[Tensor, Tensor]
    # What PyTorch runs, if not the same function.
    peer: Callable[[Tensor, Tensor], Tensor] | None = None


def multiply(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight.T


def linear_in_onednn(x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


def convolve(image: Tensor, weight: Tensor) -> Tensor:
    return functional.conv2d(image, weight, padding=1)


def list_cases() -> dict[str, Case]:
    def pair(*shape: int, dtype: Any = torch.float32) -> tuple[Tensor, Tensor]:
        return torch.randn(shape, dtype=dtype), torch.randn(shape, dtype=dtype)

    def convolution(size: int, channels: int, layout: Any = torch.contiguous_format) -> Case:
        shapes = (4, channels, size, size), (channels, channels, 3, 3)
        image, weight = (torch.randn(x).contiguous(memory_format=layout) for x in shapes)
        return Case(convolve, (image, weight))

    return {
        "512 products of 32x32": Case(multiply, pair(512, 32, 32)),
        "128 products of 64x64": Case(multiply, pair(128, 64, 64)),
        "A linear layer of 1024x1024": Case(linear, pair(1024, 1024), linear_in_onednn),
        "256x256 in bf16": Case(multiply, pair(256, 256, dtype=torch.bfloat16)),
        "3x3 on 56x56x64": convolution(56, 64),
        "3x3 on 14x14x256": convolution(14, 256),
        "3x3 on 56x56x64, channels last": convolution(56, 64, torch.channels_last),
    }


def time_call(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def compare(case: Case, rounds: int) -> list[str]:
    function, arguments, peer = case
    program: Any = serrate.from_torch(function, arguments, serrate.Mesh(x=1), dynamic_shapes={})
    torch.testing.assert_close(program(*arguments), function(*arguments), rtol=0.02, atol=0.02)

    def time_program() -> float:
        program(*arguments)
        return float(program.last_run.seconds)

    timers: list[Callable[[], float]] = [time_program]
    timers += [functools.partial(time_call, peer or function, *arguments)]
    if function is not convolve and arguments[0].dtype == torch.float32:
        timers.append(functools.partial(time_call, function, *(x.numpy() for x in arguments)))
    times = zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)
    flops = program.last_run.contraction_flops
    rates = [f"{flops / statistics.median(x) / 1e9:.0f}" for x in times]
    return [*rates, ""][:3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    if len(cores := os.sched_getaffinity(0)) > 1:
        # The libraries count the cores when they are loaded.
        os.sched_setaffinity(0, [min(cores)])
        os.execv(sys.executable, sys.orig_argv)
    print("| Product | Serrate | MKL or oneDNN | OpenBLAS |")
    print("| --- | ---: | ---: | ---: |")
    for name, case in list_cases().items():
        print(f"| {name} | {' | '.join(compare(case, options.rounds))} |", flush=True)


if __name__ == "__main__":
    main()
