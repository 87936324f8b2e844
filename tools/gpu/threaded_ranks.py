"""Runs the ranks of a job as threads, on PyTorch's process group for that. It needs only torch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
import torch.distributed as dist
from torch.testing._internal.distributed import multi_threaded_pg as threaded

_Result = TypeVar("_Result")


def on_threads(count: int, work: Callable[[int], _Result]) -> list[_Result]:
    """What `work` gives for each rank. If one fails, the others are released."""
    store, failures = dist.HashStore(), []

    def run(rank: int) -> _Result:
        dist.init_process_group("threaded", rank=rank, world_size=count, store=store)
        try:
            return work(rank)
        except BaseException as failure:
            failures.append(failure)
            threaded.ProcessLocalGroup.exception_handle(failure)
            raise

    threaded._install_threaded_pg()
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    try:
        with ThreadPoolExecutor(count) as pool:
            runs = [pool.submit(run, rank) for rank in range(count)]
    finally:
        torch._C._distributed_c10d._unregister_all_process_groups()
        torch._C._distributed_c10d._set_thread_isolation_mode(False)
        threaded.ProcessLocalGroup.reset()
        threaded._uninstall_threaded_pg()
    if failures:
        raise failures[0]
    return [each.result() for each in runs]
