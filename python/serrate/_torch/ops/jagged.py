"""FBGEMM's and ATen's ops on values and offsets, as Serrate's."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false

from ..ir.builder import Value
from ..ir.elements import Unsupported, widened
from ..ir.loops import cast, compute, iota, reshape, scalar, store, sum_products, unpack
from ..ir.scalars import Scalar
from ..ir.sizes import Number, Size, product
from ..ir.slices import concat, cumsum, narrow, pad, require_all
from ..ir.views import Tensor, constant, swap, view
from .contractions import matmul
from .reductions import softmax
from .registry import Call, translates

_OFFSET_TYPES = (torch.int32, torch.int64)


def _listed(offsets: Tensor | Sequence[Tensor]) -> tuple[list[Value], str, str]:
    """The offsets of each level, with their names and their types."""
    levels = [store(level) for level in ([offsets] if isinstance(offsets, Tensor) else offsets)]
    # Offsets in two types would be two cuts of the values.
    while len(levels) == 1 and (source := levels[0].cast_from) and source.dtype in _OFFSET_TYPES:
        levels = [source]
    return levels, ", ".join(x.name for x in levels), ", ".join(x.type for x in levels)


def _total(call: Call, total: Size) -> str:
    """Nothing for a size that only the last offset can give."""
    return "" if call.ir.symbols.unknowns(total) else f" total {call.ir.mixed(total)}"


def starts_and_ends(offsets: Tensor) -> list[Tensor]:
    return [narrow(offsets, 0, first, offsets.shape[0] - 1) for first in (0, 1)]


def require_of_rows(test: Callable[..., Scalar], message: str, offsets: Tensor) -> None:
    """Fails the run unless `test` holds of each row's start, end and number.

    A device that has some of the rows has both of their ends, so this sends nothing.
    """
    (level,), _, _ = _listed(offsets)
    starts, ends = starts_and_ends(view(level))
    require_all(test, message, starts, ends, iota(offsets.ir, ends.shape[0]))


def require_total(offsets: Tensor, total: Size, message: str) -> None:
    last = offsets.shape[0] - 2
    require_of_rows(lambda _, end, row: row.differs(last) | end.equals(total), message, offsets)


def _cumsum(kind: str, lengths: Tensor) -> Tensor:
    if lengths.dtype not in _OFFSET_TYPES:
        raise Unsupported(f"on {lengths.dtype}")
    return cumsum(kind, store(lengths))


@translates("fbgemm::asynchronous_complete_cumsum fbgemm::asynchronous_batched_complete_cumsum")
def complete_cumsum(call: Call, lengths: Tensor) -> Tensor:
    return _cumsum("complete", lengths)


def _register_flat_cumsum(kind: str) -> None:
    """These run through the flattened tensor."""

    @translates(f"fbgemm::asynchronous_{kind}_cumsum")
    def translate(call: Call, x: Tensor) -> Tensor:
        return reshape(_cumsum(kind, reshape(x, [product(x.shape)])), x.shape)


_register_flat_cumsum("inclusive")
_register_flat_cumsum("exclusive")


@translates(
    "fbgemm::jagged_to_padded_dense fbgemm::jagged_to_padded_dense_forward "
    "fbgemm::jagged_1d_to_dense fbgemm::jagged_2d_to_dense _jagged_to_padded_dense_forward"
)
def to_padded(call: Call, values: Tensor, offsets: Any, widths: Any, padding: Number = 0) -> Tensor:
    ir, widths = call.ir, widths if isinstance(widths, list | tuple) else [widths]
    value, counts = unpack(values, [0])
    levels, names, types = _listed(offsets)
    text = (
        f"serrate.jagged_to_padded {value.name} offsets [{names}] "
        f"widths [{', '.join(map(ir.mixed, widths))}] padding {scalar(ir, padding, value.dtype)} "
        f": {value.type}, {types} -> "
    )
    padded = ir.value(text, [levels[0].shape[0] - 1, *widths, *value.shape[1:]], value.dtype)
    return view(padded, [1] * len(widths) + counts)


def unpadded(call: Call, padded: Tensor, offsets: Any, total: Size) -> Tensor:
    levels, names, types = _listed(offsets)
    value, counts = unpack(padded, range(len(levels) + 1))
    text = f"serrate.padded_to_jagged {value.name} offsets [{names}]{_total(call, total)} "
    text += f": {value.type}, {types} -> "
    values = call.ir.value(text, [total, *value.shape[len(levels) + 1 :]], value.dtype)
    if call.ir.symbols.unknowns(total):
        call.ir.symbols.bind(total, call.ir.dim(values, 0))
    return view(values, counts[len(levels) :])


@translates(
    "fbgemm::dense_to_jagged",
    first_result="fbgemm::dense_to_jagged_forward fbgemm::jagged_to_padded_dense_backward",
)
def to_jagged(call: Call, padded: Tensor, offsets: Sequence[Tensor], _: Any) -> Any:
    return unpadded(call, padded, offsets, call.shape[0]), offsets


@translates("_padded_dense_to_jagged_forward")
def to_whole_rows(call: Call, padded: Tensor, offsets: Sequence[Tensor], total: Any) -> Tensor:
    """Unlike FBGEMM's op, ATen's refuses to leave any of its result without a source."""
    width, message = padded.shape[len(offsets)], "a row is longer than the padded tensor is wide"
    require_of_rows(lambda start, end, _: end - start <= width, message, offsets[-1])
    if total is not None:
        require_total(offsets[-1], total, "the last offset is not total_L")
    return unpadded(call, padded, offsets, call.shape[0])


def segment_reduce(call: Call, kind: str, values: Tensor, offsets: Tensor) -> Tensor:
    value, counts = unpack(values, [0])
    (level,), name, offsets_type = _listed(offsets)
    text = f"serrate.segment_reduce {kind} {value.name} offsets [{name}] "
    text += f": {value.type}, {offsets_type} -> "
    return view(call.ir.value(text, [level.shape[0] - 1, *value.shape[1:]], value.dtype), counts)


@translates("fbgemm::segment_sum_csr")
def segment_sum(call: Call, batch_size: Size, offsets: Tensor, values: Tensor) -> Tensor:
    """The offsets count groups of `batch_size` values, which are read flat whatever their shape."""
    if values.rank > 1 and not is_contiguous_or_false(call.examples[2]):
        raise Unsupported("on values that are not contiguous")
    if batch_size != 1:
        offsets = compute(
            lambda offset: offset.to(torch.int64) * batch_size, offsets, dtype=torch.int64
        )
    return segment_reduce(call, "sum", reshape(values, [product(values.shape)]), offsets)


def closed(starts: Tensor, total: Size) -> Tensor:
    """Offsets from the rows' starts."""
    return concat([starts, constant(starts.ir, total, starts.dtype, [1])], 0)


def _positions(call: Call, offsets: Tensor) -> Tensor:
    (value,), name, offsets_type = _listed(offsets)
    text = f"serrate.positions offsets [{name}]{_total(call, call.shape[0])} : {offsets_type} -> "
    return cast(view(call.ir.value(text, call.shape, value.dtype)), call.dtype)


@translates("fbgemm::offsets_range")
def offsets_range(call: Call, starts: Tensor, total: Size) -> Tensor:
    return _positions(call, closed(starts, total))


@translates("fbgemm::lengths_range")
def lengths_range(call: Call, lengths: Tensor, *_: Any) -> Tensor:
    return _positions(call, _cumsum("complete", lengths))


def _register_with_dense(name: str, body: Any) -> None:
    @translates(f"fbgemm::{name}", first_result=f"fbgemm::{name}_forward")
    def translate(call: Call, values: Tensor, offsets: Sequence[Tensor], *dense: Tensor) -> Any:
        for operand in dense:
            values = compute(body, values, unpadded(call, operand, offsets, values.shape[0]))
        return values, offsets


_register_with_dense("jagged_dense_elementwise_mul", operator.mul)
_register_with_dense("jagged_dense_elementwise_add_jagged_output", operator.add)
_register_with_dense("jagged_dense_dense_elementwise_add_jagged_output", operator.add)


@translates("fbgemm::jagged_dense_elementwise_add")
def add_to_dense(call: Call, values: Tensor, offsets: Sequence[Tensor], dense: Tensor) -> Tensor:
    padded = to_padded(call, values, offsets, dense.shape[1 : 1 + len(offsets)])
    return compute(operator.add, padded, dense)


@translates("fbgemm::jagged_dense_elementwise_mul_backward")
def multiply_backward(
    call: Call, gradient: Tensor, offsets: Sequence[Tensor], dense: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    widths = dense.shape[1 : 1 + len(offsets)]
    return (
        compute(operator.mul, gradient, unpadded(call, dense, offsets, values.shape[0])),
        to_padded(call, compute(operator.mul, gradient, values), offsets, widths),
    )


@translates("fbgemm::jagged_softmax", first_result="fbgemm::jagged_softmax_forward")
def row_softmax(call: Call, values: Tensor, offsets: Tensor, width: Size) -> Any:
    weights = softmax(to_padded(call, values, offsets, width, -torch.inf), 1).weights
    return unpadded(call, weights, offsets, values.shape[0]), offsets


@translates("fbgemm::jagged_softmax_backward")
def row_softmax_backward(
    call: Call, gradient: Tensor, weights: Tensor, offsets: Tensor, width: Size
) -> Tensor:
    g, w = (to_padded(call, x, offsets, width) for x in (gradient, weights))
    mean = sum_products([1], g, w, widened(call.dtype))
    padded = compute(lambda g, w, mean: (mean.like(g) - mean) * w, g, w, mean)
    return unpadded(call, padded, offsets, gradient.shape[0])


@translates("fbgemm::jagged_dense_bmm", first_result="fbgemm::jagged_dense_bmm_forward")
def rows_times_dense(
    call: Call, values: Tensor, offsets: Tensor, dense: Tensor, width: Size
) -> Any:
    padded = matmul(to_padded(call, values, offsets, width), dense, call.dtype)
    return unpadded(call, padded, offsets, values.shape[0]), offsets


@translates("fbgemm::jagged_jagged_bmm fbgemm::jagged_jagged_bmm_forward")
def rows_times_rows(call: Call, a: Tensor, b: Tensor, offsets: Tensor, width: Size) -> Tensor:
    a, b = (to_padded(call, x, offsets, width) for x in (a, b))
    return matmul(swap(a, 1, 2), b, call.dtype)


@translates("fbgemm::jagged_index_select_2d_forward_v2")
def select_rows(call: Call, values: Tensor, rows: Tensor, *ends: Any) -> Tensor:
    value, counts = unpack(values, [0])
    source, target = (store(pad(cast(x, torch.int64), {0: (1, 0)})) for x in ends[:2])
    chosen, total = store(cast(rows, torch.int64)), call.shape[0]
    text = (
        f"serrate.jagged_select {value.name} offsets [{source.name}] into [{target.name}] "
        f"rows {chosen.name}{_total(call, total)} "
        f": {value.type}, {source.type}, {target.type} rows {chosen.type} -> "
    )
    return view(call.ir.value(text, [total, *value.shape[1:]], value.dtype), counts)
