"""Random padded models, with masks that are right or subtly wrong, against `keep_padding`.

python padded_programs.py FIRST_SEED COUNT
"""

import random
import sys

import fbgemm_gpu  # noqa: F401
import torch
from torch.nn import functional

import serrate

fbgemm = torch.ops.fbgemm
SIZE = 4


class RandomModel:
    def __init__(self, seed):
        self.seed, draw = seed, random.Random(seed)
        torch.manual_seed(seed)
        self.rows, self.width = draw.choice([2, 3, 4, 5, 7]), draw.choice([2, 4, 5, 7])
        self.source = draw.choice(["lengths", "offsets", "values", "mask", "bools", "inverse"])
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
        mask = (torch.arange(self.width) < lengths[:, None]) & (torch.rand(x.shape[:2]) < 0.8)
        if self.source in ("values", "offsets"):
            x = torch.randn(int(lengths.sum()), SIZE)
        offsets = fbgemm.asynchronous_complete_cumsum(lengths)
        given = {"mask": mask.long(), "bools": mask, "inverse": ~mask, "offsets": offsets}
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
                right = positions < rows[:, None]
                wrong += [lambda: positions <= rows[:, None], lambda: positions - 1 < rows[:, None]]
            return draw.choice(wrong)() if draw.random() < 0.06 else right

        def project(x):
            return x @ weights[draw.randrange(4)] + draw.choice([0, weights[0, 0]])

        def softmax(scores, keys):
            low = draw.choice([-torch.inf] * 6 + [-1e9, -3])
            if draw.random() < 0.5:
                scores = scores.masked_fill(~keys, low)
            elif draw.random() < 0.9:
                scores = scores + torch.where(keys, 0, low)
            return scores.softmax(-1) if low > -4 else torch.ops.aten._safe_softmax(scores, -1)

        def attend(x):
            q, k, v = (project(x).unflatten(2, (2, 2)).transpose(1, 2) for _ in range(3))
            keys, scores = mask()[:, None, None], q @ k.mT
            if draw.random() < 0.3:
                keys = keys & (positions <= positions[:, None])
            if draw.random() < 0.3:
                scores = scores + (positions - positions[:, None]) * weights[1, 0, 0]
            chances = (
                softmax(scores, keys) if draw.random() < 0.7 else functional.silu(scores) * keys
            )
            return x + (chances @ v).transpose(1, 2).flatten(2)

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
            lambda x: draw.choice([x, x.sum(1), x[:, -1], x[:, 0]]),
        ]
        if is_jagged:
            endings += [lambda x: fbgemm.dense_to_jagged(x, [offsets], total)[0]] * 3
        return draw.choice(endings)(project(x))


def compare(seed):
    """Whether any padding was removed."""
    model = RandomModel(seed)
    example = model.draw_arguments(model.rows)
    options = {"dynamic_shapes": model.dynamic_shapes}
    program = serrate.from_torch(model.__call__, example, model.mesh, model.placements, **options)
    kept = serrate.from_torch(
        model.__call__, example, model.mesh, model.placements, keep_padding=True, **options
    )
    is_removed = "serrate.bounded" in program.mlir("normalize")
    batches = [example] if model.dynamic_shapes == {} else [example, model.draw_arguments(6)]
    for batch in batches if is_removed else ():
        torch.testing.assert_close(
            program(*batch), kept(*batch), msg=lambda text: f"{seed}: {text}"
        )
    return is_removed


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(f"{sum(map(compare, range(first, first + count)))} of {count} had padding removed")
