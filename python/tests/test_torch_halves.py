"""An op on f16 or bf16 computes in f32 and rounds once, so it overflows only if its result does."""

import pytest
import torch
from against_eager import MESH, Calling, random_placements
from torch.nn import functional as F
from torch.testing import assert_close

import serrate


def full(value, *shape):
    return torch.full(shape, float(value), dtype=torch.float16)


def pool_gradient(x):
    x = x.detach().requires_grad_()
    y = F.avg_pool2d(x, 2, divisor_override=70_000)
    return torch.autograd.grad(y, x, torch.full_like(y, 30_000))


# Their product is 80,000 in each entry, and the largest f16 is 65,504.
A, B, BIAS = full(200, 3, 2), full(200, 2, 3), full(-40_000, 3)
LABELS, OFFSETS = torch.tensor([0, 1, 1]), torch.tensor([0, 3])
CASES = {
    "addmm": (lambda c, a, b: (c.addmm(a, b), c.addmm(a, b, beta=2, alpha=1.5)), BIAS, A, B),
    "addmv": (lambda c, a, b: c.addmv(a, b[:, 0]), BIAS, A, B),
    "addbmm": (
        lambda c, a, b: c.addbmm(a.expand(3, 3, 2), b.expand(3, 2, 3), alpha=0.25),
        BIAS,
        A,
        B,
    ),
    "addr": (lambda c, a: c.addr(a[:, 0], 2 * a[:, 0]), BIAS, A),
    "linear": (lambda c, a: F.linear(a, a, c), BIAS, A),
    "convolution": (lambda c, a: F.conv1d(a[..., None], a[..., None], c), BIAS, A),
    "transposed": (lambda c, a, b: F.conv_transpose1d(a[..., None], b[..., None], c), BIAS, A, B),
    "attention": (lambda a: F.scaled_dot_product_attention(*[a[None, None]] * 3), A),
    "moments": (lambda c: (c.mean(), c.var(), c.std(), (c / 2).norm(), F.rms_norm(c, [3])), BIAS),
    "scaled sums": (lambda c: (c.add(c, alpha=-2), c.lerp(-c, 0.25), c + 70_000, c / 1e5), BIAS),
    "addcmul": (lambda c, a: c.addcmul(a[:, 0], 2 * a[:, 0]), BIAS, A),
    "index_add": (lambda c, i: c.index_add(0, i[:2], c[:2], alpha=-2), BIAS, LABELS),
    "scatter_reduce": (lambda c, i: c.scatter_reduce(0, i, c, "mean"), BIAS, LABELS),
    "nll_loss": (lambda c, i: F.nll_loss(c.expand(3, 3), i), BIAS, LABELS),
    "segment mean": (lambda c, o: torch.segment_reduce(c, "mean", offsets=o), BIAS, OFFSETS),
    "weighted bag": (
        lambda c, i, w: F.embedding_bag(i[None], c[:, None], mode="sum", per_sample_weights=w),
        *(BIAS, LABELS, torch.tensor([[2, -2, 1]]).half()),
    ),
    "average pool": (lambda x: F.avg_pool2d(x, 260), full(3, 1, 1, 260, 260)),
    "average pool's gradient": (pool_gradient, full(3, 1, 4, 4)),
}


@pytest.mark.parametrize("name", CASES)
def test_large_values_inside_an_op(name):
    function, *arguments = CASES[name]
    model = Calling(function)
    program = serrate.from_torch(model, tuple(arguments), MESH, random_placements(name, arguments))
    exact = model(*(x.double() if x.is_floating_point() else x for x in arguments))
    rounded = torch.utils._pytree.tree_map(torch.Tensor.half, exact)
    assert_close(program(*arguments), rounded)


def test_a_bias_is_added_before_the_product_is_rounded():
    """257 is no bf16."""
    x, weight, bias = (torch.tensor(v).bfloat16() for v in ([[256, 1]], [[1, 1]], [-256]))
    assert serrate.from_torch(Calling(F.linear), (x, weight, bias), MESH)(x, weight, bias) == 1


@pytest.mark.parametrize(
    "norm",
    [
        lambda x, w: F.layer_norm(x, [4], w, w),
        lambda x, w: F.group_norm(x, 1, w, w),
        lambda x, w: F.batch_norm(x, None, None, w, w, training=True),
    ],
)
def test_a_norm_with_f32_weights_keeps_f32_statistics(norm):
    """The mean is far from 0, so to round it would show in the weights' gradient."""

    def step(x, weight, factors):
        y = norm(x, weight.requires_grad_())
        return torch.autograd.grad(y, weight, factors)

    torch.manual_seed(0)
    x, factors = (torch.randn(6, 4) + 100).bfloat16(), torch.randn(6, 4).bfloat16()
    program = serrate.from_torch(step, (x, torch.ones(4), factors), MESH, {"x": "S(0), R"})
    exact = step(x.float(), torch.ones(4), factors.float())
    assert_close(program(x, torch.ones(4), factors), exact, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"amsgrad": True}),
        (torch.optim.AdamW, {}),
        (torch.optim.Adagrad, {"lr_decay": 0.5}),
        (torch.optim.SGD, {"momentum": 0.9}),
    ],
)
def test_a_fused_optimizer_computes_in_f32(kind, options):
    """In f16, the square of the gradient and the epsilon beside it would both be 0."""

    def make_step():
        weight = full(1, 3).requires_grad_()
        optimizer = kind([weight], lr=0.1, fused=True, **options)

        def step(x):
            optimizer.zero_grad()
            (weight * x).sum().backward()
            optimizer.step()
            return weight.detach() + 0

        return step

    x = torch.tensor([1e-4, 0, -2]).half()
    program, step = serrate.from_torch(make_step(), (x,), MESH, {"x": "S(0), R"}), make_step()
    for _ in range(3):
        assert_close(program(x), step(x))
