"""Times calls that take turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any


def measure(calls: Sequence[Callable[[], Any]], rounds: int, nth: int = 2) -> list[float]:
    """The median seconds of each one's `nth` call after a pause."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            # The threads of the one before spin for a while.
            time.sleep(0.05)
            # After that pause, a first call would also time the waking of the cores.
            for _ in range(nth - 1):
                call()
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]
