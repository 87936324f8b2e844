"""Data that eager PyTorch refuses fails the call too, whatever becomes of the op's result."""

import fbgemm_gpu  # noqa: F401
import pytest
import torch
from against_eager import Calling, assert_matches, kinds
from torch.nn import functional as F

import serrate

T, aten = torch.tensor, torch.ops.aten
# Three entries leave the last device without any.
MESH = serrate.Mesh(data=4)
X = torch.linspace(0.1, 0.9, 12).view(3, 4)
IDS, PAST, NEGATIVE = T([2, 0, 1]), T([2, 0, 4]), T([2, -1, 1])
OFFSETS, ONES = T([0, 1, 1, 3]), torch.ones(3)


def bags(x, ids, offsets):
    return F.embedding_bag(ids, x, offsets, include_last_offset=True)


def unpadded(x, offsets):
    return aten._padded_dense_to_jagged_forward(x[:, :2, None], [offsets], 3)


def sums(x, lengths):
    return torch.segment_reduce(x, "sum", lengths=lengths)


def in_a_branch(x, ids):
    return torch.cond(x.sum() > 0, lambda x, i: x[i], lambda x, i: -x[i], (x, ids))


# A function of X and of some data, with good data and then bad.
DIFFERENTIABLE = {
    "cross_entropy": (F.cross_entropy, IDS, PAST, NEGATIVE),
    "nll_loss of images": (lambda x, i: F.nll_loss(x[..., None], i[:, None]), IDS, PAST),
    "multi_margin_loss": (lambda x, i: F.multi_margin_loss(x.detach(), i) + x, IDS, PAST),
    "binary_cross_entropy": (lambda x, p: F.binary_cross_entropy(x[:, 0], p), ONES, ONES + IDS),
    "embedding": (lambda x, i: F.embedding(i, x), IDS, PAST, NEGATIVE),
    "embedding_bag's ids": (lambda x, i: F.embedding_bag(i[:, None], x), IDS, PAST),
    "embedding_bag's offsets": (
        lambda x, offsets: bags(x, IDS, offsets),
        *(OFFSETS, T([1, 1, 1, 3]), T([0, 1, 1, 4])),
    ),
    "gather": (lambda x, i: x.gather(1, i[:, None]), IDS, PAST, NEGATIVE),
    "index": (lambda x, i: x[i], NEGATIVE, PAST, -PAST),
    "index_copy": (lambda x, i: x.index_copy(0, i, x), IDS, PAST, NEGATIVE),
    "scatter": (lambda x, i: x.scatter(1, i[:, None], 2.0), IDS, PAST),
    "one_hot": (lambda x, i: x * F.one_hot(i, 4), IDS, PAST, NEGATIVE),
    "max_unpool": (lambda x, i: F.max_unpool1d(x[:, :1], i[:, None], 4), IDS, PAST, NEGATIVE),
}
OTHERS = {
    "lengths": (sums, T([2, 0, 1]), T([1, 0, 1]), T([2, 1, 1]), T([2, -1, 2])),
    "lengths along a later axis": (
        lambda x, n: torch.segment_reduce(x, "sum", lengths=n[:, None] + 3, axis=1),
        *(ONES.long(), IDS),
    ),
    "max_norm": (lambda x, i: torch.embedding_renorm_(x.clone(), i, 1.0, 2.0), IDS, PAST),
    "starts of slices": (
        lambda x, starts: torch.ops.fbgemm.jagged_slice(x.flatten(), IDS + 3, starts, 2),
        *(PAST, PAST + 2, NEGATIVE),
    ),
    "starts of bags": (lambda x, o: F.embedding_bag(IDS, x, o), T([0, 1, 1]), IDS, T([0, 1, -1])),
    "padded_dense_to_jagged": (unpadded, OFFSETS, T([0, 1, 1, 2]), T([0, 0, 0, 3])),
    "floor_divide": (lambda x, n: x[:, 0].long() // n, IDS + 1, IDS),
    "remainder": (lambda x, n: 7 % n, IDS + 1, IDS),
    "fmod": (lambda x, n: n.fmod(n), IDS + 1, IDS),
    "assertion": (lambda x, n: torch._assert_async(n.all()), IDS + 1, IDS),
    "bernoulli": (lambda x, p: torch.bernoulli(p), ONES, ONES + IDS),
    "labels": (lambda x, i: F.multilabel_margin_loss(x[:, :1], i[:, None]), 0 * IDS, IDS, -IDS),
    "quantile": (lambda x, q: x.nanquantile(q), ONES, ONES + IDS),
    "sorter": (lambda x, i: torch.searchsorted(x[:, 0] * 2, x[0], sorter=i), IDS, PAST),
    "select": (lambda x, i: x.select(0, i.sum().item()), NEGATIVE, IDS, -PAST),
}


def check(model, good, *bad):
    program = serrate.from_torch(model, (X, good), MESH, {"x.0": "S(0)", "x.1": "S(0)"})
    for data in bad:
        with pytest.raises((RuntimeError, IndexError)):
            model(X, data)
        with pytest.raises(serrate.Error):
            program(X, data)
    assert_matches(program, model, X, good)
    return program


def discarding(function):
    def model(*x):
        function(*x)
        return x[0] + 1

    return model


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_only_the_gradient_is_used(name):
    function, *data = DIFFERENTIABLE[name]

    def gradient(*x):
        leaf = x[0].detach().requires_grad_()
        return torch.autograd.grad(function(leaf, x[1]).sum(), leaf)

    check(gradient, *data)


@pytest.mark.parametrize("name", DIFFERENTIABLE | OTHERS)
def test_the_result_is_not_used(name):
    function, *data = (DIFFERENTIABLE | OTHERS)[name]
    program = check(Calling(discarding(function)), *data)
    # The other checks read a total, or compare neighbours.
    reads_more = name.startswith(("lengths", "assertion", "select", "quantile", "starts of slices"))
    if not reads_more and OFFSETS is not data[0]:
        assert not kinds(program)


def test_a_part_of_the_result_is_used():
    check(lambda *x: (6 // x[1])[:1], IDS + 1, IDS)


def test_a_check_in_a_branch_whose_result_is_not_used():
    check(Calling(discarding(in_a_branch)), IDS, PAST)


def test_nothing_may_be_divided_by_zero():
    def model(x, n):
        return n[n > 5] // (n > 5).sum()

    assert_matches(serrate.from_torch(model, (X, IDS), MESH), model, X, IDS)


def test_lengths_are_checked_without_sending_more():
    def model(*x):
        return sums(*x)

    def unchecked(*x):
        return torch.segment_reduce(x[0], "sum", lengths=x[1], unsafe=True)

    programs = [serrate.from_torch(f, (X, IDS), MESH, {"x.1": "S(0)"}) for f in (model, unchecked)]
    assert programs[0].plan().bytes_sent == programs[1].plan().bytes_sent
    assert_matches(programs[0], model, X, IDS)
    assert_matches(programs[1], unchecked, X, T([1, 0, 1]))


def test_the_check_of_an_unused_opaque_op_is_made():
    program = serrate.from_torch(discarding(torch.linalg.cholesky), (torch.eye(3),), MESH)
    with pytest.raises(serrate.Error, match="not positive-definite"):
        program(-torch.eye(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.pad(i, (1, 0), value=-torch.inf),
        lambda x, i: i.masked_fill(i > 0, torch.nan),
        lambda x, i: x.half().masked_fill(x > 0, -1e9),
        lambda x, i: torch.where(i > 0, i.char(), 300),
        lambda x, i: torch.full_like(i, torch.inf),
        lambda x, i: i.int().index_fill(0, i, 2**40),
        lambda x, i: torch.ops.fbgemm.pack_segments_v2(i, i, 2, True),
    ],
)
def test_a_fill_value_that_does_not_fit(function):
    with pytest.raises(RuntimeError, match="without overflow"):
        function(X, IDS)
    with pytest.raises(serrate.Error, match=r"test_torch_checks.py:\d+.*(does not fit|to integer)"):
        serrate.from_torch(function, (X, IDS), MESH)


@pytest.mark.parametrize("padding", [torch.inf, torch.nan, 1e12])
def test_padding_that_eager_leaves_to_the_processor(padding):
    def pad(ids, offsets):
        return torch.ops.fbgemm.jagged_to_padded_dense(ids, [offsets], [2], padding)

    with pytest.raises(serrate.Error, match=r"padding value .* does not fit torch\.int32"):
        serrate.from_torch(pad, (IDS.int(), OFFSETS), MESH)


def test_ids_after_the_last_bag():
    """Eager ignores them in a plain sum. In a mean, it counts them but does not add them."""

    def summed(x, offsets):
        return F.embedding_bag(IDS, x, offsets, mode="sum", include_last_offset=True)

    short = T([0, 1, 1, 2])
    assert_matches(serrate.from_torch(summed, (X, short), MESH), summed, X, short)
    with pytest.raises(serrate.Error, match="the last offset is not the number of ids"):
        serrate.from_torch(bags, (X, IDS, short), MESH)(X, IDS, short)


def test_bags_whose_offsets_decrease():
    """Whether eager notices depends on its kernel for this processor."""
    program = serrate.from_torch(bags, (X, IDS, OFFSETS), MESH, {"offsets": "S(0)"})
    with pytest.raises(serrate.Error, match="decrease"):
        program(X, IDS, T([0, 2, 1, 3]))


def test_a_dimension_that_pytorch_would_misread():
    with pytest.raises(serrate.Error, match=r"unique_consecutive.*negative dim"):
        serrate.from_torch(lambda x: x.unique_consecutive(dim=-1), (X,), MESH)
