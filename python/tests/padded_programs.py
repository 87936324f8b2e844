"""Random padded models, with masks that are right or subtly wrong, against `keep_padding`.

python padded_programs.py FIRST_SEED COUNT [BATCHES]
"""

import collections
import random
import re
import sys

import fbgemm_gpu  # noqa: F401
import torch
from on_ranks import run_graphs
from torch.nn import functional
from torch.utils import _pytree as pytree

import serrate

fbgemm = torch.ops.fbgemm
SIZE = 4


class RandomModel:
    def __init__(self, seed):
        self.seed, draw = seed, random.Random(seed)
        torch.manual_seed(seed)
        self.rows, self.width = draw.choice([2, 3, 4, 5, 7]), draw.choice([2, 4, 5, 7, 19, 99])
        self.source = draw.choice(
            ["lengths", "offsets", "values", "mask", "bools", "inverse", "floats"]
        )
        self.has_gradients = draw.random() < 0.5
        self.dynamic_shapes = draw.choice([None, {}])
        self.mesh = serrate.Mesh(data=draw.choice([1, 2, 3]), model=draw.choice([1, 2]))
        self.placements = {
            "rows": "S(0), R",
            "weights": draw.choice(["R, R", "R, S(1)", "R, S(2)"]),
        }

    def draw_arguments(self, rows):
        lengths = torch.randint(self.width + 2, (rows,))
        lengths[0] += 2
        x, weights = torch.randn(rows, self.width, SIZE), torch.randn(4, SIZE, SIZE) / 2
        kept = torch.rand(x.shape[:2]) < 0.8 + torch.rand(rows, 1) * 0.4
        mask = (torch.arange(self.width) < lengths[:, None]) & kept
        if self.source in ("values", "offsets"):
            x = torch.randn(int(lengths.sum()), SIZE)
        offsets = fbgemm.asynchronous_complete_cumsum(lengths)
        given = {"mask": mask.long(), "bools": mask, "inverse": ~mask, "offsets": offsets}
        given["floats"] = mask.double()
        return x.double(), given.get(self.source, lengths), weights.double()

    def __call__(self, x, rows, weights):
        if not self.has_gradients:
            return self.forward(x, rows, weights)
        leaves = [y.detach().requires_grad_() for y in (x, weights)]
        y = self.forward(leaves[0], rows, leaves[1])
        return y.detach(), *torch.autograd.grad(y.sin().sum(), leaves, materialize_grads=True)

    def forward(self, x, rows, weights):
        draw, positions = random.Random(self.seed + 1), torch.arange(self.width)
        is_jagged, total, offsets = self.source in ("values", "offsets"), x.shape[0], None
        if is_jagged:
            is_given = self.source == "offsets"
            offsets = rows if is_given else fbgemm.asynchronous_complete_cumsum(rows)
            rows = rows[1:] - rows[:-1] if is_given else rows
            x = fbgemm.jagged_to_padded_dense(x, [offsets], [self.width], draw.choice([0, 0, 0.5]))

        def mask():
            right = ~rows if self.source == "inverse" else rows != 0
            wrong = [lambda: right.flip(1), lambda: right.roll(1, 0), lambda: ~right]
            if rows.dim() == 1:
                ends = rows[:, None]
                right = draw.choice(
                    [positions < ends, positions <= ends - 1, ends.clamp(max=5) >= positions + 1]
                )
                wrong += [lambda: positions <= ends, lambda: positions - 1 < ends]
            return draw.choice(wrong)() if draw.random() < 0.06 else right

        def project(x):
            return x @ weights[draw.randrange(4)] + draw.choice([0, weights[0, 0]])

        def softmax(scores, keys):
            lowest = torch.finfo(scores.dtype).min
            low = draw.choice([-torch.inf] * 5 + [-1e9, -1e9, -1e4, lowest, -3])
            if draw.random() < 0.5:
                scores = scores.masked_fill(~keys, low)
            elif draw.random() < 0.9:
                scores = scores + (~keys).double().masked_fill(~keys, low)
            # With minus infinity this would put NaNs in the padding, which need not be kept.
            if draw.random() < 0.05 and low > -torch.inf:
                scores = scores - scores.amin(-1, keepdim=True)
            return torch._safe_softmax(scores, -1) if low == -torch.inf else scores.softmax(-1)

        def pairs():
            ahead, ones = positions - positions[:, None], torch.ones(self.width, self.width)
            causal = [positions <= positions[:, None], ones.bool().tril(), ahead < 0]
            others = [(ahead <= 0) & (ahead > -2), ahead <= 1, ahead >= 0, ahead.abs() < 2]
            kind, keys = draw.random(), mask()[:, None, None]
            if kind < 0.5:
                return keys & keys.mT if kind < 0.15 else keys
            order = draw.choice(causal * 2 + others)
            return keys & order if kind < 0.7 else order

        def attend(x):
            q, k, v = (project(x).unflatten(2, (2, 2)).transpose(1, 2) for _ in range(3))
            if draw.random() < 0.2:
                k, v = k[:, :1], v[:, :1]
            kind, keys, scores = draw.random(), pairs(), q @ k.mT
            if draw.random() < 0.3:
                scores = scores + (positions - positions[:, None]) * weights[1, 0, 0]
            if draw.random() < 0.15:
                scores = scores + weights.flatten()[(positions - positions[:, None]) % 64]
            if draw.random() < 0.2:
                scores = (scores / 3).tanh() * 3
            if kind < 0.2:
                done = functional.scaled_dot_product_attention(q, k, v, keys, enable_gqa=True)
            else:
                done = (softmax(scores, keys) if kind < 0.8 else functional.silu(scores) * keys) @ v
            return x + done.transpose(1, 2).flatten(2)

        def attend_linearly(x):
            return project(x) @ ((project(x) * mask()[..., None]).mT @ x) / self.width

        def attend_from_few(x):
            scores = weights[3, :3] @ project(x).mT
            return x * (softmax(scores, mask()[:, None]) @ x).mean(1, keepdim=True)

        def pool(x):
            chances = softmax((project(x) @ weights[2, 1]), mask())
            return (chances[..., None] * x).sum(1)

        def mean(x):
            kept = mask()[..., None]
            return (x * kept).sum(1) / kept.sum(1).clamp(min=1)

        def halves(x):
            a, b = project(x).chunk(2, -1)
            return torch.cat([a * b.sigmoid(), -a], -1)

        right = [
            *[project, attend] * 3,
            attend,
            attend_linearly,
            attend_from_few,
            halves,
            torch.tanh,
            lambda x: functional.layer_norm(x, [SIZE]),
            lambda x: x * mask()[..., None],
            lambda x: x + positions[:, None].sin(),
            lambda x: x - mean(x)[:, None],
            lambda x: x * pool(x)[:, None],
        ]
        wrong = [
            lambda x: x.flip(1),
            lambda x: x.cumsum(1),
            lambda x: x - x.mean(1, keepdim=True),
            lambda x: x - x.mean(0),
            lambda x: x + functional.pad(x, (0, 0, 0, 1))[:, 1:],
            lambda x: (x @ x.mT).softmax(-1) @ x,
        ]
        for _ in range(draw.randint(1, 4)):
            x = draw.choice(wrong if draw.random() < 0.1 else right)(x)
        endings = [
            pool,
            mean,
            lambda x: x.masked_fill(~mask()[..., None], draw.choice([0, 2])),
            lambda x: x.masked_fill(~mask()[..., None], -torch.inf).amax(1).clamp(min=-9),
            lambda x: (x * mask()[..., None]).sum(),
            lambda x: (
                x.gather(2, (positions % SIZE).expand(len(x), -1)[..., None])[..., 0] * mask()
            ),
            lambda x: draw.choice([x, x.sum(1), x[:, -1], x[:, 0]]),
        ]
        endings.append(lambda x: x[:, 0])
        if is_jagged:
            endings += [lambda x: fbgemm.dense_to_jagged(x, [offsets], total)[0]] * 3
        return draw.choice(endings)(project(x))


def count_ops(program):
    return collections.Counter(re.findall(r"= ([a-z]+\.\w+)", program.mlir("normalize")))


def compare(seed, batches=2):
    """On how many batches it has run without its padding."""
    model = RandomModel(seed)
    example = model.draw_arguments(model.rows)

    def compile(**options):
        given = example, model.mesh, model.placements
        return serrate.from_torch(
            model.__call__, *given, dynamic_shapes=model.dynamic_shapes, **options
        )

    def check(ours, theirs):
        for x, y in zip(pytree.tree_leaves(ours), pytree.tree_leaves(theirs), strict=True):
            # Deep models cancel large terms.
            atol = 1e-7 * max([1, *y.nan_to_num(0, 0, 0).abs().flatten().tolist()])
            torch.testing.assert_close(
                x, y, rtol=0, atol=atol, equal_nan=True, msg=lambda text: f"{seed}: {text}"
            )

    program = compile()
    kept = compile(keep_padding=True)
    if count_ops(program) == count_ops(kept):
        return 0
    check(program(*example), expected := kept(*example))
    if seed % 4 == 0 and "--keep-padding" not in program.mlir("normalize"):
        check(run_graphs(program, *example), expected)
    # The number of jagged values would differ.
    if model.dynamic_shapes == {} and model.source in ("values", "offsets"):
        return 1
    for _ in range(batches - 1):
        batch = model.draw_arguments(model.rows if model.dynamic_shapes == {} else 6)
        check(program(*batch), kept(*batch))
    return batches


if __name__ == "__main__":
    first, count, *batches = map(int, sys.argv[1:])
    runs = [compare(seed, *batches) for seed in range(first, first + count)]
    print(f"{sum(map(bool, runs))} of {count} had padding removed, and ran {sum(runs)} times")
