"""A matmul for each group of rows, as in a mixture of experts."""

from typing import Any

from ..ir.elements import Unsupported
from ..ir.loops import MAX, reduce
from ..ir.slices import concat, read_into
from ..ir.views import Tensor, constant, swap
from .contractions import matmul
from .jagged import lengths_of, to_padded, unpadded
from .registry import Call, translates


@translates("_grouped_mm transformers::grouped_mm_fallback")
def grouped_matmul(call: Call, a: Tensor, b: Tensor, ends: Tensor | None, *rest: Any) -> Tensor:
    """Each group is padded to the longest."""
    if any(isinstance(option, Tensor) for option in rest):
        raise Unsupported("with a bias")
    if ends is None:
        return matmul(a, b, call.dtype)
    offsets = concat([constant(call.ir, 0, ends.dtype, [1]), ends], 0)
    width = call.ir.symbols.new_size()
    read_into(width, reduce(MAX, [0], lengths_of(offsets)))

    def rows(x: Tensor) -> Tensor:
        return to_padded(call, x, offsets, width)

    def columns(x: Tensor) -> Tensor:
        return swap(rows(swap(x, 0, 1)), 1, 2)

    if b.rank == 3:
        return unpadded(call, matmul(rows(a), b, call.dtype), offsets, a.shape[0])
    if a.rank == 2:
        return matmul(columns(a), rows(b), call.dtype)
    result = swap(matmul(a, columns(b), call.dtype), 1, 2)
    return swap(unpadded(call, result, offsets, b.shape[1]), 0, 1)


@translates("transformers::grouped_mm_fallback_backward")
def grouped_matmul_backward(
    call: Call, x: Tensor, weight: Tensor, ends: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor]:
    return (
        grouped_matmul(call, gradient, swap(weight, 1, 2), ends),
        grouped_matmul(call, swap(x, 0, 1), gradient, ends),
    )
