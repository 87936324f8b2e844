"""Times the training step of TorchRec's DLRM, whose tables have a million rows, on 2 devices.

On threads the peer is eager PyTorch with sparse gradients. Under torchrun it is TorchRec's
DistributedModelParallel, with its own plan and its fused optimizer. Contenders take turns, on the
same batches. Bytes are those that pass the loopback interface in a step.
"""

import argparse
import itertools
import json
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from ranks import launch
from timing import measure
from torch.nn import functional

import serrate

with warnings.catch_warnings(action="ignore"):
    import torchrec
    from torchrec.models.dlrm import DLRM
    from torchrec.optim import RowWiseAdagrad

DEVICES, TABLES, ROWS, WIDTH, DENSE = 2, 4, 1_000_000, 64, 13
BATCH, MOST_IDS, RATE = 2048, 20, 0.01
KEYS = [f"feature{at}" for at in range(TABLES)]
OPTIMIZERS = {
    "SGD": torch.optim.SGD,
    "Adagrad": torch.optim.Adagrad,
    "Row-wise Adagrad": RowWiseAdagrad,
}
Step = Callable[..., torch.Tensor]


def make_model(rows: int, is_sparse: bool = False, device: str = "cpu") -> Any:
    torch.manual_seed(0)
    configs = [
        torchrec.EmbeddingBagConfig(rows, WIDTH, f"table{at}", feature_names=[key])
        for at, key in enumerate(KEYS)
    ]
    tables = torchrec.EmbeddingBagCollection(configs, device=torch.device(device))
    for table in tables.embedding_bags.values():
        table.sparse = is_sparse
    return DLRM(tables, DENSE, [512, 256, WIDTH], [512, 256, 1])


def make_batches(rows: int, samples: int, seed: int = 0) -> Iterator[Any]:
    torch.manual_seed(seed)
    batches = []
    for _ in range(8):
        lengths = torch.randint(MOST_IDS + 1, (TABLES * samples,))
        ids = torch.randint(rows, (int(lengths.sum()),))
        features = torchrec.KeyedJaggedTensor(KEYS, ids, lengths=lengths)
        batches.append((torch.randn(samples, DENSE), features, torch.rand(samples, 1).round()))
    return itertools.cycle(batches)


def make_step(model: Any, optimizer: Any) -> Step:
    def step(dense: Any, features: Any, labels: Any) -> torch.Tensor:
        optimizer.zero_grad()
        loss = functional.binary_cross_entropy_with_logits(model(dense, features), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def on_threads(rows: int, optimizer: str, is_serrate: bool) -> Callable[[], torch.Tensor]:
    model, batches = make_model(rows, is_sparse=not is_serrate), make_batches(rows, BATCH)
    weights = [x for x in model.parameters() if x.dim() == 2 or "Row" not in optimizer]
    step = make_step(model, OPTIMIZERS[optimizer](weights, lr=RATE))
    if is_serrate:
        keys = dict.fromkeys(("dense", "features", "labels", "*table*.weight"), "S(0)")
        step = serrate.from_torch(step, next(batches), serrate.Mesh(x=DEVICES), keys)
        batches = make_batches(rows, BATCH)
    return lambda: step(*next(batches))


def compare_on_threads(rounds: int) -> None:
    print("| Optimizer | Step | With 100 times fewer rows | Growth | Eager, sparse | Speed-up |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in OPTIMIZERS:
        steps = [on_threads(ROWS, name, True), on_threads(ROWS // 100, name, True)]
        # TorchRec's optimizer takes no sparse gradient.
        steps += [] if "Row" in name else [on_threads(ROWS, name, False)]
        losses = [[step() for _ in range(3)][-1] for step in steps]
        torch.testing.assert_close(losses[0], losses[-1 if steps[2:] else 0], rtol=1e-2, atol=0)
        large, small, *eager = (1e3 * x for x in measure(steps, rounds))
        peer = f"{eager[0]:.0f} ms | {eager[0] / large:.2f}x" if eager else "|"
        print(f"| {name} | {large:.0f} ms | {small:.0f} ms | {large / small:.2f}x | {peer} |")


def with_torchrec() -> Step:
    from torch.distributed.optim import _apply_optimizer_in_backward
    from torchrec.distributed import DistributedModelParallel

    model = make_model(ROWS, device="meta")
    _apply_optimizer_in_backward(torch.optim.SGD, model.sparse_arch.parameters(), {"lr": RATE})
    dense = [*model.dense_arch.parameters(), *model.over_arch.parameters()]
    model = DistributedModelParallel(model, device=torch.device("cpu"))
    return make_step(model, torch.optim.SGD(dense, lr=RATE))


class WithLoss(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = make_model(ROWS)

    def forward(self, dense: Any, features: Any, labels: Any) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(self.model(dense, features), labels)


def with_serrate() -> Step:
    """Each table lies on one rank, as in TorchRec's plan."""
    keys = {f"*table{at}.weight": f"On({at % DEVICES})" for at in range(TABLES)}
    keys |= dict.fromkeys(("dense", "features", "labels"), "S(0)")
    mesh = dist.device_mesh.init_device_mesh("cpu", (DEVICES,))
    model = serrate.parallelize(WithLoss(), next(make_batches(ROWS, BATCH)), mesh, keys)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)

    def step(*batch: Any) -> torch.Tensor:
        optimizer.zero_grad()
        (loss := model(*batch)).backward()
        optimizer.step()
        return loss

    return step


def count_loopback_bytes() -> int:
    found = re.search(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())
    return int(found[1]) if found else 0


def run_rank(rounds: int) -> None:
    dist.init_process_group("gloo")
    steps = [with_torchrec(), with_serrate()]
    batches = make_batches(ROWS, BATCH // DEVICES, seed=dist.get_rank())
    figures: list[list[tuple[float, int]]] = [[] for _ in steps]
    for batch in itertools.islice(batches, rounds + 3):
        for step, taken in zip(steps, figures, strict=True):
            dist.barrier()
            before, start = count_loopback_bytes(), time.perf_counter()
            step(*batch)
            dist.barrier()
            taken.append((time.perf_counter() - start, count_loopback_bytes() - before))
    if dist.get_rank() == 0:
        print(json.dumps([list(map(statistics.median, zip(*x[3:], strict=True))) for x in figures]))
    dist.destroy_process_group()


def compare_under_torchrun(rounds: int) -> None:
    (their_time, their_bytes), (time_taken, sent) = launch(__file__, DEVICES, rounds)
    print("| Under `torchrun` | TorchRec | Serrate | TorchRec's over Serrate's |")
    print("| --- | ---: | ---: | ---: |")
    times = f"{their_time * 1e3:.0f} ms | {time_taken * 1e3:.0f} ms"
    print(f"| A step of SGD | {times} | {their_time / time_taken:.2f}x |")
    print(f"| Its bytes | {their_bytes:,.0f} | {sent:,.0f} | {their_bytes / max(sent, 1):.2f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("threads", "torchrun"))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--rank-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        return run_rank(*json.loads(options.rank_of))
    if options.only != "torchrun":
        compare_on_threads(options.rounds)
        print()
    if options.only != "threads":
        compare_under_torchrun(options.rounds)


if __name__ == "__main__":
    main()
