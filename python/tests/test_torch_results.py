"""Each result of an op has PyTorch's shape, type and value, whoever computes it."""

import fbgemm_gpu  # noqa: F401
import pytest
import torch
from against_eager import MESH, Calling, assert_matches, is_opaque, random_placements

import serrate
from serrate._torch.ops import registry

aten = torch.ops.aten
attend = aten._scaled_dot_product_flash_attention_for_cpu
X = torch.randn(2, 4, 5, 3, generator=torch.manual_seed(0))
ONE, ZERO = torch.tensor(1.5), torch.tensor(0)
MASK = torch.zeros(5, 5).index_fill(0, torch.tensor(1), -torch.inf)
CASES = {
    "flash attention": (lambda q, m: attend(q, q[:, :2], q[:, 2:], attn_mask=m), X, MASK),
    "causal flash attention": (lambda q: attend(q, q, q, is_causal=True, scale=0.3), X),
    "statistics": (lambda x: (*torch.var_mean(x, (0, 2)), *torch.aminmax(x, dim=1)), X),
    "mixed layer norm": (
        lambda x, w: aten.native_layer_norm(x, [3], w, w, 1e-5)[1:],
        *(X.bfloat16(), torch.ones(3)),
    ),
    "weight norm": (
        lambda x, g: aten._weight_norm_interface(x, g)[1],
        *(X.half() * 9000, torch.ones(2, 1, 1, 1).half()),
    ),
    "kept dimensions": (lambda x: (x.argmax(keepdim=True), *x.min(-2, True), x.byte().any(1)), X),
    "no positions": (lambda x, i: (x.nonzero(), i.nonzero()), ONE, ZERO),
    "scalars": (
        lambda x, i: (*x.max(0), *x.cummin(0), x.gather(0, i), x.scatter_add(0, i, x), x.argmin()),
        *(ONE, ZERO),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_all_results(name):
    function, *arguments = CASES[name]
    model = Calling(lambda *x: torch.utils._pytree.tree_leaves(function(*x)))
    program = serrate.from_torch(model, tuple(arguments), MESH, random_placements(name, arguments))
    assert_matches(program, model, *arguments)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: torch.ops.fbgemm.segment_sum_csr(1, i, x.t()),
        lambda x, i: aten._embedding_bag(x, i, i, False, 1)[1:3],
    ],
)
def test_what_a_translation_declines_is_left_to_pytorch(function):
    model, x = Calling(function), (X[0, 0], torch.tensor([0, 2]))
    program = serrate.from_torch(model, x, MESH)
    assert is_opaque(program)
    assert_matches(program, model, *x)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda call, x, *_: x,
        lambda call, x, *_: registry.constant(call.ir, 0, x.dtype, x.shape[:1]),
        lambda call, *_: registry.constant(call.ir, 0, torch.int32, call.shape),
        lambda call, x, *_: (x, x),
        lambda *_: [None],
    ],
)
def test_a_translation_of_the_wrong_shape_or_type_is_not_used(monkeypatch, wrong):
    monkeypatch.setitem(registry._TRANSLATIONS, "aten::sum", wrong)
    program = serrate.from_torch(lambda x: x.sum(0), (X[0, 0],), MESH)
    assert is_opaque(program)
    assert_matches(program, lambda x: x.sum(0), X[0, 0])
