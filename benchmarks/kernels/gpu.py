"""Times the CUDA kernels against PyTorch's jagged ops, CUB and a copy. The GPU bundle runs this.

Each call is captured in a CUDA graph and replayed, so no contender pays for Python. torch.compile
takes longer than all the rest, so it has a second table: a run that is cut short keeps the first.
"""

import argparse
import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import torch
from serrate_kernels import Kernels, offsets_of

Call = Callable[[], torch.Tensor]
# A case's name, Serrate's call, the peers' calls, and the bytes that must be read and written.
Case = tuple[str, Call, dict[str, Call], int]

EAGER_PEERS = ["PyTorch", "CUB", "torch.cumsum"]
# Rows, width, inner size, type, and the power that skews the lengths.
PADDED_SHAPES = {
    "wide, 4096 x 128 x 256 f32": (4096, 128, 256, torch.float32, 1),
    "narrow, 262144 x 32 x 1 f32": (262144, 32, 1, torch.float32, 1),
    "skewed, 4096 x 256 x 64 f32": (4096, 256, 64, torch.float32, 8),
    "small, 128 x 128 x 128 f16": (128, 128, 128, torch.float16, 1),
}
SCAN_SHAPES = [(1, 10**3), (1, 10**5), (1, 10**7), (2048, 1024), (4, 2**20)]
CALLS_PER_GRAPH = 10


def microseconds(call: Call, device: str) -> float:
    if device == "cpu":
        started = time.perf_counter()
        call()
        return (time.perf_counter() - started) * 1e6
    for _ in range(3):
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_PER_GRAPH):
            call()
    times = []
    for _ in range(15):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return statistics.median(times) * 1000 / CALLS_PER_GRAPH


def pytorch(operator: str, tensor: torch.Tensor, *arguments: object) -> dict[str, Call]:
    def eager(operand: torch.Tensor) -> torch.Tensor:
        return getattr(torch.ops.aten, operator)(operand, *arguments)

    @cache
    def compiled() -> Callable[[torch.Tensor], torch.Tensor]:
        torch.compiler.reset()
        return torch.compile(eager, dynamic=False)

    return {"PyTorch": partial(eager, tensor), "PyTorch compiled": lambda: compiled()(tensor)}


def cub(build: Path, lengths: torch.Tensor, is_keyed: bool) -> Call:
    scan_rows = ctypes.CDLL(str(build / "lib/libCubScan.so")).scanRows
    pointer, number = ctypes.c_void_p, ctypes.c_int
    scan_rows.argtypes = [
        pointer,
        number,
        number,
        ctypes.c_bool,
        pointer,
        pointer,
        ctypes.c_size_t,
        pointer,
    ]
    scan_rows.restype = ctypes.c_int64
    rows, columns = lengths.shape
    result = lengths.new_zeros([rows, columns + 1])

    def scan(scratch: int | None, size: int) -> int:
        job = (lengths.data_ptr(), rows, columns, is_keyed, result.data_ptr())
        size = int(scan_rows(*job, scratch, size, torch.cuda.current_stream().cuda_stream))
        if size < 0:
            sys.exit("CUB failed")
        return size

    scratch = lengths.new_empty([scan(None, 0) + 1])

    def call() -> torch.Tensor:
        scan(scratch.data_ptr(), scratch.nbytes)
        return result

    return call


def fastest(device: str, *calls: Call) -> Call:
    return min(calls, key=lambda call: microseconds(call, device))


def cases(kernels: Kernels, build: Path) -> Iterator[Case]:
    device = kernels.device
    for name, (rows, width, inner_size, value_type, skew) in PADDED_SHAPES.items():
        offsets = [offsets_of((torch.rand(rows) ** skew * (width + 1)).long()).to(device)]
        total = int(offsets[0][-1])
        values = torch.rand([total, inner_size], dtype=value_type, device=device)
        pad = partial(kernels.pad, values, offsets, [width])
        padded = pad()
        peers = pytorch("_jagged_to_padded_dense_forward", values, offsets, [width], 0.0)
        yield f"pad {name}", pad, peers, values.nbytes + padded.nbytes
        unpad = partial(kernels.unpad, padded, offsets, total)
        peers = pytorch("_padded_dense_to_jagged_forward", padded, offsets, total)
        yield f"unpad {name}", unpad, peers, 2 * values.nbytes
    for shape in SCAN_SHAPES:
        lengths = torch.randint(100, shape, dtype=torch.int32, device=device)
        peers = {}
        if device == "cuda":
            peers["CUB"] = fastest(device, cub(build, lengths, False), cub(build, lengths, True))
        peers["torch.cumsum"] = partial(lengths.cumsum, 1, dtype=torch.int32)
        scan = partial(kernels.cumsum, "complete", lengths)
        yield "cumsum {} x {} i32".format(*shape), scan, peers, 2 * lengths.nbytes


def print_table(kernels: Kernels, build: Path, columns: list[str]) -> bool:
    """Compares with the peers in `columns`. Returns whether all of them ran."""
    device = kernels.device
    torch.manual_seed(1)
    print(f"\n| Case | Time (µs) | Share of copy bandwidth | {' | '.join(columns)} |")
    print("| --- |" + " --: |" * (2 + len(columns)))
    speedups: dict[str, list[float]] = {peer: [] for peer in columns}
    have_all_run = True
    for name, ours, peers, moved_bytes in cases(kernels, build):
        if peers.keys().isdisjoint(columns):
            continue
        taken = microseconds(ours, device)
        half = torch.rand(moved_bytes // 8, device=device)
        # In a graph, a clone of a large tensor is slower than a kernel that also negates it.
        copy = microseconds(fastest(device, half.clone, half.neg), device)
        cells = [name, f"{taken:.1f}", f"{copy / taken:.0%}"]
        for peer in columns:
            cells.append("")
            if peer not in peers:
                continue
            try:
                theirs = peers[peer]()
                speedups[peer].append(microseconds(peers[peer], device) / taken)
            except RuntimeError as error:
                print(f"{peer} failed on {name}: {error}", file=sys.stderr)
                cells[-1] = "failed"
                have_all_run = False
                continue
            # torch.cumsum has no leading zero.
            if not torch.equal(ours()[..., -theirs.shape[-1] :], theirs):
                sys.exit(f"{peer} gives another result for {name}")
            cells[-1] = f"{speedups[peer][-1]:.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    means = [f"{statistics.geometric_mean(s):.2f}" if s else "" for s in speedups.values()]
    print(f"| Geometric mean | | | {' | '.join(means)} |", flush=True)
    return have_all_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, with lib/libCubScan.so")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: a dry run")
    options = parser.parse_args()
    kernels = Kernels(options.build, options.device)
    is_on_gpu = options.device == "cuda"
    print(torch.cuda.get_device_name() if is_on_gpu else "CPU", "with", torch.__version__)
    # These peers are also the check of the results, so one that fails fails the benchmark.
    is_checked = print_table(kernels, options.build, EAGER_PEERS)
    if is_on_gpu:
        print_table(kernels, options.build, ["PyTorch compiled"])
    if not is_checked:
        sys.exit("a peer failed, so some results were not compared")


if __name__ == "__main__":
    main()
