"""Numbers that are easy to get wrong. Eager PyTorch and the docstrings give the right ones."""

import fbgemm_gpu  # noqa: F401
import ml_dtypes
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import serrate

MESH = serrate.Mesh(data=2)
T = torch.tensor


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def agrees(function, *arguments, placements=None, mesh=MESH, **tolerances):
    got = serrate.from_torch(function, arguments, mesh, placements)(*arguments)
    assert_close(got, function(*arguments), equal_nan=True, **tolerances)


# A long sum needs more than one f32 accumulator.


def test_variance_of_a_million_rows():
    """0.0833."""
    x = torch.rand(1_000_000, 4) + 100
    agrees(lambda x: x.var(0), x, placements={"x": "S(0)"}, rtol=1e-2, atol=0)


def test_sum_passes_two_to_the_24():
    """20,000,000."""
    agrees(lambda x: x.sum(0), torch.ones(20_000_000, 2))


def test_long_cumsum():
    """300,000."""
    agrees(lambda x: x.cumsum(0)[-1], torch.full((3_000_000,), 0.1), rtol=1e-3, atol=0)


# The parts of a pending sum may be infinite where the whole is not.


def test_pending_sum_divided_by_zero():
    """inf, clamped to 1."""
    x, count = T([[2.0], [0.0]]), T([0.0])
    agrees(lambda x, n: (x.sum(0) / n).clamp(max=1), x, count, placements={"x": "S(0)"})


def test_f16_row_parallel_matmul():
    """0."""
    x, w = T([[200.0, 200, -200, -200]] * 2).half(), torch.full((4, 2), 200.0).half()
    agrees(lambda x, w: x @ w, x, w, placements={"x": "S(1)"})


# A product is scaled before it is rounded to f16.


def test_f16_attention_scores_by_baddbmm():
    """12,800."""
    q, bias = torch.full((1, 2, 64), 40.0).half(), torch.zeros(1, 2, 2).half()
    agrees(lambda b, q, k: torch.baddbmm(b, q, k, beta=0, alpha=0.125), bias, q, q.mT.contiguous())


# Bad data is refused.


def test_label_out_of_range_when_only_the_gradient_is_used():
    layer = nn.Linear(4, 3)

    def step(x, labels):
        F.cross_entropy(layer(x), labels).backward()

    x, labels = torch.randn(4, 4), T([0, 1, 7, 1])
    with pytest.raises(serrate.Error, match="out of range"):
        serrate.from_torch(step, (x, labels), MESH)(x, labels)


def test_segment_lengths_that_do_not_add_up():
    x, n = torch.randn(7, 2), T([2, 1, 1])
    program = serrate.from_torch(
        lambda x, n: torch.segment_reduce(x, "sum", lengths=n), (x, n), MESH
    )
    with pytest.raises(serrate.Error, match="do not add up"):
        program(x, n)


def test_other_eight_bit_float_format():
    text = """func.func @main(%x: tensor<2xf8E4M3FN>) -> tensor<2xf8E4M3FN> {
      return %x : tensor<2xf8E4M3FN>
    }"""
    with pytest.raises(serrate.Error):
        serrate.from_mlir(text)(np.array([1, 2], ml_dtypes.float8_e5m2))


# Each result of an op is PyTorch's.


def test_segment_sums_of_a_matrix():
    """FBGEMM reads the values flat: 6, 4, 0, 11."""
    values, offsets = torch.arange(1.0, 13).view(6, 2), T([0, 3, 4, 4, 6], dtype=torch.int32)
    agrees(lambda o, v: torch.ops.fbgemm.segment_sum_csr(1, o, v), offsets, values)


def test_second_result_of_flash_attention():
    """The logarithm of each query's sum of exponentials."""
    attend = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    agrees(lambda q, k, v: tuple(attend(q, k, v)), *torch.randn(3, 2, 2, 6, 8))
