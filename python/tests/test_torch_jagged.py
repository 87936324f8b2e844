"""FBGEMM's and ATen's jagged ops against their own kernels, forward and backward."""

import fbgemm_gpu  # noqa: F401
import pytest
import torch
from against_eager import Calling, assert_matches, is_opaque, kinds

import serrate

fbgemm, aten = torch.ops.fbgemm, torch.ops.aten
MESH = serrate.Mesh(data=4)
# The last two leave devices without rows, and without tokens.
LENGTHS = [[3, 0, 2, 6, 1, 4, 0, 5, 2], [2, 7, 1], [0, 0, 0, 0, 4, 3]]


def batch(lengths, dtype=torch.int64):
    torch.manual_seed(0)
    return torch.randn(sum(lengths), 5), torch.tensor(lengths, dtype=dtype)


def with_offsets(function):
    return lambda values, lengths: function(values, fbgemm.asynchronous_complete_cumsum(lengths))


def pad(values, offsets, width=4):
    return fbgemm.jagged_to_padded_dense(values, [offsets], [width], -1.0)


def through_aten(values, offsets):
    padded = aten._jagged_to_padded_dense_forward(values, [offsets], [8], 0.5).cumsum(1)
    return aten._padded_dense_to_jagged_forward(padded, [offsets], values.size(0))


DIFFERENTIABLE = {
    "jagged_to_padded_dense": pad,
    "jagged_1d_to_dense": lambda v, o: fbgemm.jagged_1d_to_dense(v.sum(1), o, 4, 9),
    "jagged_2d_to_dense": lambda v, o: fbgemm.jagged_2d_to_dense(v, o, 4),
    "dense_to_jagged": lambda v, o: fbgemm.dense_to_jagged(pad(v, o).cumsum(1), [o], v.size(0))[0],
    "dense_to_jagged without a total": lambda v, o: fbgemm.dense_to_jagged(pad(v, o), [o])[0] * v,
    "product": lambda v, o: fbgemm.jagged_dense_elementwise_mul(v, [o], pad(v, o, 8))[0],
    "sum": lambda v, o: fbgemm.jagged_dense_elementwise_add_jagged_output(v, [o], pad(v, o))[0],
    "softmax": lambda v, o: fbgemm.jagged_softmax(v, o, 8)[0],
    "bmm": lambda v, o: fbgemm.jagged_dense_bmm(v, o, fbgemm.jagged_jagged_bmm(v, v, o, 8) / 9, 8)[
        0
    ],
    "sum with a dense result": lambda v, o: fbgemm.jagged_dense_elementwise_add(
        v, [o], pad(v * v, o)
    ),
    "sum of three": lambda v, o: fbgemm.jagged_dense_dense_elementwise_add_jagged_output(
        v, [o], pad(v, o, 8), pad(v * v, o, 8)
    )[0],
    "vectors times rows": lambda v, o: fbgemm.batched_dense_vec_jagged_2d_mul(
        pad(v[:, :2], o).transpose(1, 2).flatten(0, 1).contiguous(), v[:, 1:].contiguous(), o
    ),
}
OF_LENGTHS = {
    "pack_segments": lambda v, n: fbgemm.pack_segments(v, n, 7),
    "pack_segments_v2": lambda v, n: fbgemm.pack_segments_v2(v, n, 8, True)[0].exp(),
    "mask": lambda v, n: fbgemm.pack_segments_v2(v, n, 3, False, True)[1] * v.sum(),
    "jagged_slice": lambda v, n: fbgemm.jagged_slice(v.sum(1), n, n // 3, 3)[0],
    "select": lambda v, n: fbgemm.jagged_index_select(v, n, torch.tensor([2, 0, 2]))[0],
    "running sums and products": lambda v, n: fbgemm.pack_segments(
        v.cumsum(0).detach() + v.detach().cumprod(0) + v, n, 7
    ),
}
OTHERS = {
    "aten": through_aten,
    "segment_sum_csr": lambda v, o: fbgemm.segment_sum_csr(1, o.int(), v.sum(1)),
    "segment_sum_csr of groups": lambda v, o: fbgemm.segment_sum_csr(5, o.int(), v.flatten()),
    "segment_reduce": lambda v, o: [torch.segment_reduce(v, k, offsets=o) for k in ("mean", "max")],
    "offsets_range": lambda v, o: fbgemm.offsets_range(o[:-1], v.size(0)),
    "lengths_range": lambda v, o: fbgemm.lengths_range(o.diff(), [v.size(0)]),
    "last offset": lambda v, o: fbgemm.dense_to_jagged(pad(v, o), [o], o[-1].item())[0],
    "longest row": lambda v, o: pad(v, o, o.diff().max().item()),
    "integers padded with -inf": lambda v, o: [
        fbgemm.jagged_to_padded_dense((v * 9).to(dtype), [o], [4], -torch.inf)
        for dtype in (torch.int32, torch.int64)
    ],
    "embedding_bag": lambda v, o: torch.nn.functional.embedding_bag(
        (v[:, 0] > 0).long(), torch.eye(2), o, mode="max", include_last_offset=True
    ),
}


def check(function, placements=None):
    model = Calling(function)
    program = serrate.from_torch(model, batch(LENGTHS[0]), MESH, placements or {"x.1": "S(0)"})
    for lengths in LENGTHS:
        assert_matches(program, model, *batch(lengths))
    assert not is_opaque(program)
    return program


@pytest.mark.parametrize("name", DIFFERENTIABLE | OTHERS)
def test_forward(name):
    program = check(with_offsets((DIFFERENTIABLE | OTHERS)[name]))
    if not name.endswith(("groups", "range", "bag", "times rows")):
        assert "by j" in program.plan().arguments[0].sharding
        assert all("i64" in c.types[0] for c in program.plan().collectives)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_backward(name):
    def gradient(values, offsets):
        loss = DIFFERENTIABLE[name](values.requires_grad_(), offsets).sin().sum()
        return torch.autograd.grad(loss, values)

    assert "exchange" not in kinds(check(with_offsets(gradient)))


@pytest.mark.parametrize("name", OF_LENGTHS)
def test_ops_on_lengths(name):
    def with_gradient(values, lengths):
        values = values.detach().requires_grad_()
        result = OF_LENGTHS[name](values, lengths)
        return result.detach(), torch.autograd.grad(result.sin().sum(), values)

    program = check(with_gradient)
    if name not in ("select", "mask"):
        assert "by j" in program.plan().arguments[0].sharding
        assert all(c.bytes_sent is not None for c in program.plan().collectives)


def test_a_slice_in_a_forward_pass():
    check(OF_LENGTHS["jagged_slice"])


@pytest.mark.parametrize("kind", ["complete", "inclusive", "exclusive"])
@pytest.mark.parametrize("shape", [(9,), (3, 5)])
def test_cumsums(kind, shape):
    model = Calling(getattr(fbgemm, f"asynchronous_{kind}_cumsum"))
    lengths = torch.randint(9, shape, dtype=torch.int32, generator=torch.manual_seed(0))
    program = serrate.from_torch(model, (lengths,), MESH, {"x.0": "S(-1)"})
    assert "serrate.cumsum" in program.mlir
    assert_matches(program, model, lengths)


def test_evenly_split_values_are_cut_again():
    assert "exchange" in kinds(check(with_offsets(pad), {"x.0": "S(0)", "x.1": "S(0)"}))


def test_offsets_as_an_argument():
    model = Calling(pad)
    values, lengths = batch(LENGTHS[0])
    offsets = fbgemm.asynchronous_complete_cumsum(lengths)
    program = serrate.from_torch(model, (values, offsets), MESH, {"x.1": "S(0)"})
    assert_matches(program, model, values, offsets)
    assert "by j" in program.plan().arguments[0].sharding
    offsets[4] = 1
    with pytest.raises(serrate.Error, match=r"x\.1: entry 4 of the offsets decreases"):
        program(values, offsets)


def test_two_levels():
    model = Calling(lambda v, a, b: fbgemm.jagged_to_padded_dense(v, [a, b], [2, 3], 0.0))
    arguments = torch.randn(9, 2), torch.tensor([0, 2, 2, 5]), torch.tensor([0, 1, 5, 5, 7, 9])
    assert_matches(serrate.from_torch(model, arguments, MESH, {"x.1": "S(0)"}), model, *arguments)


@pytest.mark.parametrize(
    "make_offsets",
    [
        lambda lengths: torch.nn.functional.pad(lengths.cumsum(0), (1, 0)),
        lambda lengths: torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int(),
    ],
)
def test_offsets_made_without_fbgemm(make_offsets):
    program = check(lambda values, lengths: pad(values, make_offsets(lengths)))
    assert program.plan().bytes_sent == 3 * 8


def test_a_bias_looked_up_through_a_flat_view_moves_no_values():
    def attend(values, lengths, buckets):
        offsets = fbgemm.asynchronous_complete_cumsum(lengths)
        bias = torch.arange(9.0).index_select(0, buckets.view(-1)).view(len(lengths), 4, 4)
        attended = bias @ pad(values[:, :2] * 2, offsets)
        return fbgemm.dense_to_jagged(attended, [offsets], len(values))[0] * values[:, 2:4]

    arguments = *batch(LENGTHS[0]), torch.randint(9, (9, 4, 4))
    program = serrate.from_torch(attend, arguments, MESH, {"lengths": "S(0)", "buckets": "S(0)"})
    assert_matches(program, attend, *arguments)
    assert kinds(program) == ["all_gather"]


def test_a_gradient_that_also_takes_another_path():
    def gradient(values, offsets):
        values = values.detach().requires_grad_()
        dense = fbgemm.jagged_dense_elementwise_add(
            values, [offsets], pad(values.detach(), offsets)
        )
        return torch.autograd.grad(3 * dense.sum() + values.square().sum(), values)

    check(with_offsets(gradient))


def test_a_gradient_that_only_a_kernel_knows_is_refused():
    with torch.library._scoped_library("without_formula", "DEF") as library:
        library.define("pad(Tensor x) -> Tensor")
        library.impl("pad", lambda x: x * 2, "CPU")
        library.impl("pad", torch.empty_like, "Meta")

        def gradient(x):
            x = x.detach().requires_grad_()
            return torch.autograd.grad((torch.ops.without_formula.pad(x) + x).sum(), x)

        with pytest.raises(serrate.Error, match="without_formula::pad has no formula"):
            serrate.from_torch(gradient, (torch.ones(3),), MESH)


def test_tokens_that_packing_drops_get_no_gradient():
    """FBGEMM's own gradient reads memory that it has not written here."""

    def gradient(values, lengths):
        values = values.detach().requires_grad_()
        return torch.autograd.grad(fbgemm.pack_segments(values, lengths, 2).sum(), values)[0]

    arguments = torch.ones(7), torch.tensor([3, 0, 4])
    program = serrate.from_torch(gradient, arguments, MESH, {"lengths": "S(0)"})
    assert program(*arguments).tolist() == [1, 1, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("op", "shape", "split"),
    [("permute_1D_sparse_data", [-1], "S(0)"), ("permute_2D_sparse_data", [3, -1], "S(1)")],
)
def test_permutes(op, shape, split):
    model = Calling(lambda *x: getattr(fbgemm, op)(*x))

    def arguments(order, lengths):
        values, lengths = batch(lengths, torch.int32)
        ids, weights = torch.arange(len(values)), values.sum(1)
        return torch.tensor(order).int(), lengths.view(shape), ids, weights

    program = serrate.from_torch(model, arguments([2, 0, 1], LENGTHS[0]), MESH, {"x.1": split})
    assert not is_opaque(program)
    for order, lengths in zip([[2, 0, 1], [1, 1], [0, 2, 2, 0]], LENGTHS, strict=True):
        assert_matches(program, model, *arguments(order, lengths))
    with pytest.raises(serrate.Error, match="out of range"):
        program(*arguments([2, 0, 9], LENGTHS[0]))


def test_gradient_of_permuted_keys():
    def gradient(values, lengths):
        values = values.sum(1).requires_grad_()
        order = torch.tensor([2, 0, 1], dtype=torch.int32)
        permuted = fbgemm.permute_2D_sparse_data(order, lengths.view(3, -1), values)[1]
        return torch.autograd.grad((permuted * torch.arange(permuted.size(0))).sum(), values)

    check(gradient)
