"""Times padded models on 2 devices, against eager PyTorch on 2 threads with and without padding.

Lengths are log-normal, with about 15% of the padded tensor filled. The form without padding runs
whatever treats each token alike on all tokens at once, and attention row by row or in buckets of
sorted rows; the faster of those counts. All take turns, and each time is a median.
"""

import argparse
import copy
import functools
import inspect
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import fbgemm_gpu  # noqa: F401 (it registers torch.ops.fbgemm)
import torch
import torch.distributed as dist
from timing import measure
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.multiprocessing.spawn import spawn
from torch.nn import functional
from transformers import AutoModel

import serrate

ROWS, WIDTH, SIZE, HEADS = 32, 256, 256, 4
Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def to_mask(lengths: Tensor, width: int) -> Tensor:
    return torch.arange(width) < lengths[:, None]


def attend_packed(attend: Attend, qkv: Tensor, lengths: Tensor, bucket: int) -> Tensor:
    """`qkv` is [tokens, 3, heads, size]. Rows of like length go through `attend` together."""
    rows, order = qkv.split(lengths.tolist()), lengths.argsort().tolist()
    results: dict[int, Tensor] = {}
    for start in range(0, len(order), bucket):
        chosen = order[start : start + bucket]
        parts = [rows[at] for at in chosen]
        padded = parts[0][None] if bucket == 1 else nn.utils.rnn.pad_sequence(parts, True)
        q, k, v = padded.permute(2, 0, 3, 1, 4)
        done = attend(q, k, v, to_mask(lengths[chosen], padded.shape[1])).transpose(1, 2)
        results.update((at, x[: len(rows[at])]) for at, x in zip(chosen, done, strict=True))
    return torch.cat([results[at] for at in range(len(rows))]).flatten(1)


def softmax_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, mask[:, None, None])


def mean_of_rows(tokens: Tensor, lengths: Tensor) -> Tensor:
    return torch.segment_reduce(tokens, "mean", lengths=lengths)


class Hstu(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.uvqk, self.output = nn.Linear(SIZE, 4 * SIZE), nn.Linear(SIZE, SIZE)

    def arguments(self, lengths: Tensor, width: int) -> tuple[Any, ...]:
        return torch.randn(int(lengths.sum()), SIZE), lengths, width

    @staticmethod
    def attend(q: Tensor, k: Tensor, v: Tensor, _: Any) -> Tensor:
        return functional.silu(q @ k.mT).tril() / WIDTH @ v

    def around(self, values: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        u, qkv = functional.silu(self.uvqk(values)).split([SIZE, 3 * SIZE], -1)
        return values + self.output(u * functional.layer_norm(attend(qkv), [SIZE]))

    def forward(self, values: Tensor, lengths: Tensor, width: int) -> Tensor:
        offsets = [torch.ops.fbgemm.asynchronous_complete_cumsum(lengths)]

        def attend(qkv: Tensor) -> Tensor:
            pad = torch.ops.fbgemm.jagged_to_padded_dense
            q, k, v = (
                pad(x, offsets, [width]).unflatten(2, (HEADS, -1)).transpose(1, 2)
                for x in qkv.chunk(3, -1)
            )
            done = self.attend(q, k, v, None).transpose(1, 2).flatten(2)
            return torch.ops.fbgemm.dense_to_jagged(done, offsets, values.shape[0])[0]

        return self.around(values, attend)

    def by_hand(self, bucket: int, values: Tensor, lengths: Tensor, _: int) -> Tensor:
        return self.around(
            values,
            lambda x: attend_packed(self.attend, x.unflatten(1, (3, HEADS, -1)), lengths, bucket),
        )


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.output = nn.Linear(SIZE, 3 * SIZE), nn.Linear(SIZE, SIZE)
        layers = nn.Linear(SIZE, 4 * SIZE), nn.GELU(), nn.Linear(4 * SIZE, SIZE)
        self.first, self.mlp = nn.LayerNorm(SIZE), nn.Sequential(nn.LayerNorm(SIZE), *layers)

    def arguments(self, lengths: Tensor, width: int) -> tuple[Any, ...]:
        return torch.randn(len(lengths), width, SIZE), lengths

    def around(self, x: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        x = x + self.output(attend(self.qkv(self.first(x)).unflatten(-1, (3, HEADS, -1))))
        return x + self.mlp(x)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        mask = to_mask(lengths, x.shape[1])

        def attend(qkv: Tensor) -> Tensor:
            q, k, v = qkv.permute(2, 0, 3, 1, 4)
            return softmax_attention(q, k, v, mask).transpose(1, 2).flatten(2)

        return (self.around(x, attend) * mask[..., None]).sum(1) / lengths[:, None]

    def by_hand(self, bucket: int, x: Tensor, lengths: Tensor) -> Tensor:
        attend = functools.partial(attend_packed, softmax_attention, lengths=lengths, bucket=bucket)
        return mean_of_rows(self.around(x[to_mask(lengths, x.shape[1])], attend), lengths)


class TargetAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.keys, self.values = nn.Linear(SIZE, SIZE), nn.Linear(SIZE, SIZE)

    def arguments(self, lengths: Tensor, width: int) -> tuple[Any, ...]:
        rows = len(lengths)
        return torch.randn(rows, width, SIZE), lengths, torch.randn(rows, SIZE) / SIZE**0.5

    def forward(self, x: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        scores = torch.einsum("bwd,bd->bw", self.keys(x), target)
        chances = scores.masked_fill(~to_mask(lengths, x.shape[1]), -torch.inf).softmax(1)
        return torch.einsum("bw,bwd->bd", chances, self.values(x))

    def by_hand(self, _: int, x: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        x, rows = x[to_mask(lengths, x.shape[1])], torch.repeat_interleave(lengths)
        scores = (self.keys(x) * target[rows]).sum(1)
        weights = (scores - torch.segment_reduce(scores, "max", lengths=lengths)[rows]).exp()
        sums = torch.zeros_like(target).index_add_(0, rows, weights[:, None] * self.values(x))
        return sums / torch.segment_reduce(weights, "sum", lengths=lengths)[:, None]


class MiniLm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

    def arguments(self, lengths: Tensor, width: int) -> tuple[Any, ...]:
        return torch.randint(1000, 30000, (len(lengths), width)), to_mask(lengths, width).long()

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """`lengths` is the attention mask."""
        hidden, mask = self.model(ids, attention_mask=lengths)[0], lengths[..., None].float()
        return (hidden * mask).sum(1) / mask.sum(1).clamp(min=1e-9)

    def by_hand(self, bucket: int, ids: Tensor, mask: Tensor) -> Tensor:
        kept, lengths = mask.bool(), mask.sum(1)
        positions = torch.arange(ids.shape[1]).expand_as(ids)[kept]
        x = self.model.embeddings(
            ids[kept][None], torch.zeros_like(positions)[None], positions[None]
        )[0]
        for layer in self.model.encoder.layer:
            own = layer.attention.self
            qkv = torch.stack([f(x) for f in (own.query, own.key, own.value)], 1)
            qkv = qkv.unflatten(2, (own.num_attention_heads, -1))
            x = layer.attention.output(attend_packed(softmax_attention, qkv, lengths, bucket), x)
            x = layer.output(layer.intermediate(x), x)
        return mean_of_rows(x, lengths)


def draw_lengths() -> Tensor:
    torch.manual_seed(0)
    return (torch.randn(ROWS) * 0.8 + 3.4).exp().long().clamp(1, WIDTH)


def report(model: Any, rounds: int) -> str:
    lengths = draw_lengths()
    batches = [(lengths, WIDTH), (lengths, 2 * WIDTH), (torch.full_like(lengths, WIDTH), WIDTH)]
    usual, wide, full = (model.arguments(*batch) for batch in batches)
    program, kept = (
        serrate.from_torch(model, usual, serrate.Mesh(data=2), {"lengths": "S(0)"}, keep_padding=x)
        for x in (False, True)
    )
    by_hand = [functools.partial(model.by_hand, bucket, *usual) for bucket in (1, 8)]
    for result in (program(*usual), *(call() for call in by_hand)):
        torch.testing.assert_close(result, model(*usual), rtol=1e-3, atol=1e-4)
    calls = [(model, usual), (program, usual), (program, wide), (program, full), (kept, full)]
    eager, ours, wider, ours_full, kept_full, *hands = measure(
        [*(functools.partial(f, *arguments) for f, arguments in calls), *by_hand], rounds
    )
    ratios = eager / ours, min(hands) / ours, wider / ours, ours_full / kept_full
    return format_row(model, ours, *ratios)


@torch.no_grad()
def report_on_rank(rank: int, store: str, kinds: Sequence[type[Any]], rounds: int) -> None:
    """Each of 2 ranks has one thread and half of the rows. A call ends when both are done."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)

    def together(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        return lambda: (function(*arguments), dist.barrier())

    for kind in kinds:
        lengths, model = draw_lengths(), kind().eval()
        example, mesh = model.arguments(lengths, WIDTH), init_device_mesh("cpu", (2,))
        names = inspect.signature(model.forward).parameters
        dense = (x for x in names if x not in ("values", "width"))
        parallel = serrate.parallelize(
            copy.deepcopy(model), example, mesh, dict.fromkeys(dense, "S(0)")
        )
        usual, wide = (model.arguments(lengths.chunk(2)[rank], x) for x in (WIDTH, 2 * WIDTH))
        result = parallel(*usual)
        local = result.to_local() if isinstance(result, DTensor) else result
        torch.testing.assert_close(local, model(*usual), rtol=1e-3, atol=1e-4)
        calls = [together(f, *x) for f, x in ((model, usual), (parallel, usual), (parallel, wide))]
        calls += [together(model.by_hand, bucket, *usual) for bucket in (1, 8)]
        eager, ours, wider, *hands = measure(calls, rounds)
        if rank == 0:
            print(
                format_row(model, ours, eager / ours, min(hands) / ours, wider / ours), flush=True
            )
    dist.destroy_process_group()


def format_row(model: Any, seconds: float, *ratios: float) -> str:
    cells = type(model).__name__, f"{seconds * 1e3:.1f} ms", *(f"{x:.2f}x" for x in ratios)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    models = {x.__name__: x for x in (Hstu, Encoder, TargetAttention, MiniLm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(2)
    columns = (
        "Serrate's time | Speedup over eager | Speedup over unpadding by hand "
        "| Time at twice the width"
    )
    print(f"| Model | {columns} | Time on full rows |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with torch.no_grad():
        for name in options.models:
            print(report(models[name]().eval(), options.rounds), flush=True)
    print(f"\n| Model under `parallelize` | {columns} |")
    print("| --- | ---: | ---: | ---: | ---: |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        kinds = [models[name] for name in options.models]
        spawn(report_on_rank, (f"{folder}/store", kinds, options.rounds), nprocs=2)


if __name__ == "__main__":
    main()
