"""Each result of an op has PyTorch's shape, type and value, or is refused when it is used."""

import fbgemm_gpu  # noqa: F401
import pytest
import torch
from against_eager import MESH, Calling, assert_matches, random_placements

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
    ("function", "message"),
    [
        (lambda x, i: aten._embedding_bag(x, i, i)[1], "_embedding_bag.* for a further result"),
        (lambda x, i: torch.ops.fbgemm.segment_sum_csr(1, i, x.t()), "not contiguous"),
        (lambda x, i: i.clone().geometric_(0.5), "geometric.* on torch.int64"),
        (lambda x, i: aten.multilabel_margin_loss(x[:2, 0], i, 0), "multilabel_margin_loss"),
    ],
)
def test_refused_results(function, message):
    with pytest.raises(serrate.Error, match=message):
        serrate.from_torch(Calling(function), (X[0, 0], torch.tensor([0, 1])), MESH)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda call, x, *_: x, "tensor<.xf32>, which would come out as tensor<.x.xf32>"),
        (lambda call, x, *_: registry.constant(call.ir, 0, x.dtype, x.shape[:1]), "would come out"),
        (lambda call, *_: registry.constant(call.ir, 0, torch.int32, call.shape), "tensor<.xi32>"),
        (lambda call, x, *_: (x, x), "whose translation has 2 results, not 1"),
    ],
)
def test_a_wrong_translation_is_refused(monkeypatch, wrong, message):
    monkeypatch.setitem(registry._TRANSLATIONS, "aten::sum", wrong)
    with pytest.raises(serrate.Error, match=f"aten.sum.*{message}"):
        serrate.from_torch(lambda x: x.sum(0), (X[0, 0],), MESH)
