"""Each family of ops against eager PyTorch, under random placements and at two sizes."""

import math

import pytest
import torch
from against_eager import MESH, Calling, assert_matches, random_placements
from torch.nn import functional as F

import serrate


def make(spec, sizes):
    """A spec is a type and a shape, in which each letter is a size that varies."""
    kind, _, letters = spec.partition(":")
    shape = [sizes.get(size) or int(size) for size in letters.split("x") if size]
    if kind == "bool":
        return torch.rand(shape) < 0.5
    if kind == "id":
        return torch.randint(3, shape)
    if kind in ("i", "u8"):
        return torch.randint(-20, 20, shape).to(torch.uint8 if kind == "u8" else torch.int32)
    if kind == "odd":
        edges = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 2.5, 2.5, -1.0])
        return edges[torch.randint(len(edges), shape)]
    dtypes = {"f": torch.float32, "d": torch.float64, "bf": torch.bfloat16, "h": torch.float16}
    return torch.randn(shape).to(dtypes[kind])


def write_through_views(x, y):
    z = x.clone()
    row, turned = z[1], z.t()
    z[:, 1:3] += 1
    turned[0].mul_(y[:, 0])
    z.view(-1)[-2:] = 7
    z[z > 1.5] = 0
    z.diagonal(1).neg_()
    y[0] = row
    return z, row, turned.unsqueeze_(0)


def with_counted_size(x, mask):
    count = mask.sum().item()
    torch._check(count >= 0)
    return x[mask].sum(0), torch.arange(count), mask.nonzero(), x.masked_select(x > 0)


CASES = {
    "arithmetic": (lambda a, b: (a + 2 * b, 1 - a, a / b, a.sub(b, alpha=3), a**2), "f:AxB f:B"),
    "functions": (lambda a: (a.exp(), a.abs().log(), a.cos(), a.erf(), 2**a, a.round()), "f:AxB"),
    "activations": (lambda a: (F.gelu(a), F.silu(a), F.elu(a), F.softplus(a), F.mish(a)), "d:AxB"),
    "edges": (lambda a, b: (a.relu(), a.maximum(b), a.fmin(b), a.isinf(), a != b), "odd:A odd:A"),
    "division": (lambda a, b: (a // 3, a % -3, a.fmod(7), a / 4, b // 0.3, b % 0.7), "i:AxB f:B"),
    "bits": (lambda a, m: (a & 6, ~a, a >> 1, a**2, ~m, m ^ (a > 0), m + m), "i:AxB bool:B"),
    "unsigned": (lambda a: (a // 3, a > 100, a.float(), a.amax(0), a.sum(), a + 200), "u8:AxB"),
    "promotion": (lambda a, i, h: (a + i, i * 0.5, h * 2, h + a, i.bool()), "f:A i:A bf:A"),
    "where": (lambda a, m: (a.where(m, 3), a.masked_fill(m, -1), a.clamp(0, 1)), "f:AxB bool:B"),
    "sizes": (lambda a: (a / math.sqrt(a.size(1)), a[: len(a) // 2], a.size(0) * 2), "f:AxB"),
    "sums": (lambda a: (a.sum(), a.mean(1, True), a.var(0), a.prod(-1), a.norm()), "f:AxBx4"),
    "truth": (lambda m: (m.any(0), m.all(), m.sum(1), m.cumsum(0)), "bool:AxB"),
    "extremes": (lambda a: (a.max(1), a.argmin(0), a.argmax(), a.cummax(1)), "odd:AxB"),
    "norms": (lambda a: (a.softmax(0), a.log_softmax(1), F.layer_norm(a, [6])), "f:AxBx6"),
    "group_norm": (lambda a: (F.group_norm(a, 2), F.rms_norm(a, [3])), "f:Ax4x3"),
    "reshapes": (lambda a: (a.reshape(-1, 6), a.transpose(0, 2).flatten(1) + 1), "f:AxBx6"),
    "crossed": (lambda a: (a.reshape(a.size(1), -1), a.flatten()[3:-1:2]), "f:AxB"),
    "repeats": (lambda a: (a.repeat(2, 1, 3), a.repeat_interleave(2, 1), a.t().tile(2)), "f:AxB"),
    "joins": (lambda a, b: (torch.cat([a, b, a]), torch.stack([a, a], 1)), "f:Ax4 i:Bx4"),
    "cuts": (lambda a: (*a.chunk(3, 2), *a.unbind(2), a[-1, 1:], a[:, :0]), "f:AxBx5"),
    "shifts": (lambda a: (a.flip(0, 1), a.roll(1, 0), a.triu(1), a.diagonal(), a.diff()), "f:AxB"),
    "pads": (lambda a: (F.pad(a, (2, -1, 0, 1), value=3), F.pad(a, (1, 2), "reflect")), "f:AxB"),
    "strides": (lambda a: (a.unfold(1, 3, 2), a.as_strided((2, 3), (1, 2), 1)), "f:4x7"),
    "creation": (lambda a: (a.new_full((2, len(a)), 3), torch.arange(1, len(a), 0.5)), "f:A"),
    "constants": (lambda a: a * torch.tensor([1.0, 2, 3]) + torch.eye(3)[1], "f:Ax3"),
    "matmuls": (lambda a, b, v: (a @ b, a @ v, v @ b, v @ v), "f:2xAxB f:Bx3 f:B"),
    "einsum": (lambda a, b: torch.einsum("bnhd,bmhd->bhnm", a, b), "f:AxBx3x2 f:Ax4x3x2"),
    "linear": (lambda a, w, b: (F.linear(a, w, b), b.addmm(a, w.t(), beta=2)), "f:AxB f:5xB f:5"),
    "half_linear": (lambda a, w, h: (F.linear(a, w), h @ h.t()), "bf:AxB bf:5xB h:AxB"),
    "attention": (
        lambda q, k, m: (
            F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True),
            F.scaled_dot_product_attention(q, q, q, attn_mask=m, scale=0.3),
        ),
        "f:Ax6xBx4 f:Ax2xBx4 bool:Bx1",
    ),
    "lookups": (lambda t, i: (F.embedding(i, t), t[i - 3], t[i, i], t[:, i]), "f:3x5 id:AxB"),
    "same_ids": (lambda t, i: F.embedding(i.expand(4, -1), t), "f:3x5 id:B"),
    "apart": (lambda t, i: (t[i, :, i], t.index_select(2, i), F.one_hot(i, 3)), "f:3xBx4 id:A"),
    "elements": (
        lambda a, i: (a.gather(1, i), a.scatter(1, i, a[:, 1:]), a.scatter(1, i, 5.0)),
        "f:Ax4 id:Ax3",
    ),
    "combining": (
        lambda a, i, u: (
            a.index_add(0, i[:, 0], u),
            a.index_put((i[:, 0],), u, accumulate=True),
            a.scatter_reduce(0, i, u, "amax"),
            a.scatter_reduce(0, i, u, "mean", include_self=False),
        ),
        "f:3xB id:AxB f:AxB",
    ),
    "counted": (with_counted_size, "f:AxB bool:A"),
    "counts": (lambda i: (i.bincount(), i.repeat_interleave(i), i.float().histc(3, 0, 2)), "id:A"),
    "masked": (lambda a, m: a.masked_scatter(m, a * 2), "f:AxB bool:B"),
    "sorts": (lambda a: (a.sort(dim=1, stable=True), a.topk(2, 0)[0]), "odd:AxB"),
    "smallest": (lambda a: a.topk(3, 1, largest=False)[0], "odd:AxB"),
    "search": (lambda a, b: torch.bucketize(a, b.sort()[0]), "f:AxB f:B"),
    "search among NaNs": (
        lambda a, b: (
            torch.searchsorted(a.sort(1)[0], a, right=True),
            torch.bucketize(a, b.sort()[0], out_int32=True),
            torch.searchsorted(b.sort()[0], 2.5),
        ),
        "odd:AxB odd:B",
    ),
    "isin": (lambda a, b: (torch.isin(b, a), torch.isin(a, b[:2], invert=True)), "odd:AxB odd:B"),
    "conv": (lambda a, w, b: F.conv2d(a, w, b, 2, 1, groups=2), "f:Ax4x7x6 f:6x2x3x2 f:6"),
    "deconv": (lambda a, w: F.conv_transpose1d(a, w, None, 2, 1, 1, 1, 2), "f:2x3xB f:3x2x3"),
    "pools": (
        lambda a: (
            F.max_pool2d(a, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.avg_pool2d(a, 3, 2, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(a, 1),
        ),
        "f:Ax2x7x6",
    ),
    "resize": (lambda a: F.interpolate(a, scale_factor=2, mode="bilinear"), "f:Ax2x3x4"),
    "losses": (lambda a, i: F.cross_entropy(a, i, ignore_index=7, reduction="none"), "f:Ax3 id:A"),
    "bags": (
        lambda t, i: [F.embedding_bag(i, t, mode=m, padding_idx=1) for m in ("sum", "mean")],
        "f:3x4 id:AxB",
    ),
    "in_place": (write_through_views, "f:Ax4 f:Ax4"),
    "cond": (lambda a: torch.cond(a.sum() > 0, torch.sin, lambda a: a @ a.t() @ a, (a,)), "f:AxB"),
}
DIFFERENTIABLE = [
    *("arithmetic", "activations", "where", "sums", "norms", "group_norm", "reshapes", "repeats"),
    *("cuts", "matmuls", "einsum", "attention", "lookups", "elements", "conv", "deconv", "pools"),
    *("losses", "bags", "same_ids"),
]


def check(name, function, specs):
    torch.manual_seed(len(name))
    batches = [[make(x, {"A": a, "B": b}) for x in specs.split()] for a, b in [(5, 7), (3, 4)]]
    model = Calling(function)
    program = serrate.from_torch(model, batches[0], MESH, random_placements(name, batches[0]))
    for batch in batches:
        is_half = any(x.dtype in (torch.bfloat16, torch.float16) for x in batch)
        assert_matches(program, model, *batch, tolerance=3e-2 if is_half else None)


@pytest.mark.parametrize("name", CASES)
def test_forward(name):
    check(name, *CASES[name])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_backward(name):
    function, specs = CASES[name]

    def gradients(*tensors):
        tensors = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
        results = torch.utils._pytree.tree_leaves(function(*tensors))
        loss = sum(x.sin().sum() for x in results if x.requires_grad)
        return torch.autograd.grad(loss, [x for x in tensors if x.requires_grad])

    check(f"gradient of {name}", gradients, specs)


def test_random_numbers_follow_the_seed_and_not_the_mesh():
    model = Calling(lambda x: (F.dropout(x, 0.25), torch.randn_like(x), torch.rand_like(x)))
    ones = torch.ones(301, 67)
    draws = []
    for mesh, placements in [(MESH, {"x.0": "S(1), S(0)"}), (serrate.Mesh(only=1), {})]:
        program = serrate.from_torch(model, (ones,), mesh, placements)
        torch.manual_seed(1)
        draws.append(program(ones))
    torch.testing.assert_close(draws[0], draws[1])
    assert not torch.equal(program(ones)[0], draws[0][0])
    dropped, normal, uniform = draws[0]
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    moments = [
        dropped.mean(),
        normal.mean(),
        normal.std(),
        uniform.mean(),
        (dropped * uniform).mean(),
    ]
    assert moments == pytest.approx([1, 0, 1, 0.5, 0.5], abs=0.025)
