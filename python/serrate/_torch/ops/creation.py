"""Tensors from numbers, numbers from tensors, and checks of either."""

from typing import Any

import torch

from ..ir.elements import Unsupported
from ..ir.loops import cast, compute, iota
from ..ir.sizes import SYMBOLIC_TYPES, is_static, plain
from ..ir.slices import read_into, require_all
from ..ir.views import Tensor, constant
from .registry import Call, translates


@translates(
    "zeros zeros_like new_zeros zero _efficientzerotensor empty empty_like new_empty "
    "empty_strided new_empty_strided empty_permuted prims::empty_strided prims::empty_permuted"
)
def zeros(call: Call, *_: Any) -> Tensor:
    return constant(call.ir, 0, call.dtype, call.shape)


@translates("ones ones_like new_ones")
def ones(call: Call, *_: Any) -> Tensor:
    return constant(call.ir, 1, call.dtype, call.shape)


@translates("full full_like new_full scalar_tensor")
def full(call: Call, *arguments: Any) -> Tensor:
    return constant(call.ir, arguments[-1], call.dtype, call.shape)


def _sequence(call: Call, start: Any, step: Any) -> Tensor:
    positions = iota(call.ir, call.shape[0])
    if start == 0 and step == 1:
        return cast(positions, call.dtype)
    dtype = torch.float64 if call.dtype.is_floating_point else torch.int64
    return compute(lambda i: i.to(dtype) * step + start, positions, dtype=call.dtype)


@translates("arange")
def arange(call: Call, *bounds: Any) -> Tensor:
    return _sequence(call, bounds[0] if bounds[1:] else 0, bounds[2] if bounds[2:] else 1)


@translates("prims::iota")
def prims_iota(call: Call, _: Any) -> Tensor:
    return _sequence(call, call.options["start"], call.options["step"])


@translates("item _local_scalar_dense is_nonzero prims::item")
def item(call: Call, x: Tensor) -> None:
    if isinstance(call.result, SYMBOLIC_TYPES):
        read_into(plain(call.result), x)


@translates("_assert_async")
def assert_tensor(call: Call, x: Tensor, message: str = "an assertion failed") -> None:
    require_all(lambda x: x.to(torch.bool), message, x)


@translates("_assert_scalar")
def assert_number(call: Call, condition: Any, message: str) -> None:
    if is_static(condition) and not condition:
        raise Unsupported(f"that always fails: {message}")
    call.ir.symbols.require(condition, message)


# Symbolic numbers are computed from their expressions, where they are used.
@translates(
    "size sym_size sym_numel sym_stride sym_storage_offset sym_is_contiguous is_contiguous "
    "sym_constrain_range sym_constrain_range_for_size _assert_tensor_metadata is_same_size"
)
def nothing(call: Call, *_: Any) -> None:
    return None
