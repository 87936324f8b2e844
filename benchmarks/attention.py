"""Times attention on one device with 2 threads, against PyTorch's fused kernel with 2 threads.

Each batch has 4,096 tokens, and 8 heads of size 64 in float32. A step is the forward pass and the
gradients of the queries, keys and values.
"""

import argparse
import functools
from typing import Any

import torch
from timing import measure
from torch import Tensor
from torch.nn import functional

import serrate

TOKENS, HEADS, SIZE = 4096, 8, 64


def attend(is_step: bool, is_causal: bool, q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
    if not is_step:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    result = functional.scaled_dot_product_attention(*leaves, is_causal=is_causal)
    return result.detach(), *torch.autograd.grad(result, leaves, g)


def compare(length: int, is_step: bool, is_causal: bool, rounds: int) -> tuple[float, Any]:
    """PyTorch's time over Serrate's, and the figures of Serrate's run."""

    def model(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Any:
        return attend(is_step, is_causal, q, k, v, g)

    arguments = tuple(torch.randn(4, TOKENS // length, HEADS, length, SIZE))
    program = serrate.from_torch(model, arguments, serrate.Mesh(data=1))
    torch.testing.assert_close(program(*arguments), model(*arguments), rtol=1e-3, atol=1e-4)
    theirs, ours = measure([functools.partial(f, *arguments) for f in (model, program)], rounds)
    return theirs / ours, program.last_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", nargs="+", type=int, default=[128, 512, 1024, 4096])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(2)
    print(
        "| Sequence length | Forward speedup | Causal forward speedup | Step speedup "
        "| Causal step speedup | Flops of causal step / unmasked step "
        "| Peak memory of causal step |"
    )
    print("| ---: " * 7 + "|")
    for length in options.lengths:
        kinds = [(is_step, is_causal) for is_step in (False, True) for is_causal in (False, True)]
        ratios, runs = zip(*(compare(length, *x, options.rounds) for x in kinds), strict=True)
        share = runs[3].contraction_flops / runs[2].contraction_flops
        cells = (f"{x:.2f}x" for x in ratios)
        memory = runs[3].peak_bytes / 1e6
        print(f"| {length:,} | {' | '.join(cells)} | {share:.2f} | {memory:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
