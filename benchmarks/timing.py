"""Times calls that take turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any


def measure(calls: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """The median seconds of each, after a round that warms them up."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, taken in zip(calls, times, strict=True):
            # The threads of the one before spin for a while.
            time.sleep(0.05)
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]
