"""Times sorts and searches on one device with 2 threads, against eager PyTorch with 2 threads."""

import argparse
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
from timing import measure
from torch import Tensor

import serrate

CASES: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "sort": lambda x, _: tuple(x.sort(stable=True)),
    "sort of rows": lambda x, _: tuple(x.view(-1, 100).sort(stable=True)),
    "topk": lambda x, _: x.topk(100).values,
    "searchsorted": lambda x, bounds: torch.searchsorted(bounds, x),
    "unique": lambda x, _: (1000 * x).long().unique(return_inverse=True),
}


def compare(function: Callable[[Tensor, Tensor], Any], size: int, rounds: int, nth: int) -> float:
    """PyTorch's time over Serrate's."""
    arguments = torch.randn(size), torch.randn(size).sort().values
    program = serrate.from_torch(function, arguments, serrate.Mesh(data=1))
    torch.testing.assert_close(program(*arguments), function(*arguments))
    calls = [functools.partial(f, *arguments) for f in (function, program)]
    theirs, ours = measure(calls, rounds, nth)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[50_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    torch.set_num_threads(2)
    print(f"| Entries | Call | {' | '.join(CASES)} |")
    print("| ---: " * (2 + len(CASES)) + "|")
    # Python's part of a call takes several calls to get back into the caches.
    for size, nth in itertools.product(options.sizes, (2, 10)):
        cells = (f"{compare(x, size, options.rounds, nth):.2f}x" for x in CASES.values())
        print(f"| {size:,} | {nth} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
