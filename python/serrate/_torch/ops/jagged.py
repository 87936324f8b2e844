"""Serrate's ops on values and offsets, and FBGEMM's and ATen's ops that are just those."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false

from ..._errors import Error
from ..ir.builder import Value
from ..ir.elements import Unsupported, highest, lowest
from ..ir.loops import cast, compute, iota, reshape, scalar, store, unpack
from ..ir.scalars import Scalar
from ..ir.sizes import Number, Size, is_static, product
from ..ir.slices import concat, cumsum, narrow, require_all
from ..ir.views import Tensor, constant, retype, view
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


def lengths_of(offsets: Tensor) -> Tensor:
    if (lengths := offsets.value.lengths) and offsets.dims == view(offsets.value).dims:
        return view(lengths)
    last = offsets.rank - 1
    starts, ends = (narrow(offsets, last, first, offsets.shape[last] - 1) for first in (0, 1))
    return compute(operator.sub, ends, starts)


def require_of_rows(test: Callable[..., Scalar], message: str, offsets: Tensor) -> None:
    """Fails the run unless `test` holds of each row's start, end and number.

    A device that has some of the rows has both of their ends, so this sends nothing.
    """
    (level,), _, _ = _listed(offsets)
    if not is_static(level.shape[0]):
        # The compiler sees that these are whole rows only if it is the offsets' own size.
        ir, rows = level.ir, level.ir.symbols.new_size()
        ir.symbols.bind(rows, ir.emit(f"arith.subi {ir.dim(level, 0)}, {ir.index(1)} : index"))
        level = replace(level, shape=(rows + 1,))
    starts, ends = starts_and_ends(view(level))
    require_all(test, message, starts, ends, iota(offsets.ir, ends.shape[0]))


def require_total(offsets: Tensor, total: Size, message: str) -> None:
    last = offsets.shape[0] - 2
    require_of_rows(lambda _, end, row: row.differs(last) | end.equals(total), message, offsets)


def _cumsum(kind: str, lengths: Tensor) -> Tensor:
    if lengths.dtype not in _OFFSET_TYPES:
        raise Unsupported(f"on {lengths.dtype}")
    return cumsum(kind, store(lengths))


def offsets_of(lengths: Tensor) -> Tensor:
    return _cumsum("complete", lengths)


@translates("fbgemm::asynchronous_complete_cumsum fbgemm::asynchronous_batched_complete_cumsum")
def complete_cumsum(call: Call, lengths: Tensor) -> Tensor:
    return offsets_of(lengths)


def _register_flat_cumsum(kind: str) -> None:
    """These run through the flattened tensor."""

    @translates(f"fbgemm::asynchronous_{kind}_cumsum")
    def translate(call: Call, x: Tensor) -> Tensor:
        return reshape(_cumsum(kind, reshape(x, [product(x.shape)])), x.shape)


_register_flat_cumsum("inclusive")
_register_flat_cumsum("exclusive")


def _padding_as(call: Call, padding: Number, dtype: torch.dtype) -> Number:
    """Eager casts the padding in C++, which leaves a number that does not fit to the processor.

    Processors agree only that one below the range of an i32 or an i64 becomes its lowest value.
    """
    if dtype.is_floating_point or dtype == torch.bool or not is_static(padding):
        return padding
    if lowest(dtype) - 1 < padding < highest(dtype) + 1:
        return padding
    if padding < 0 and dtype in _OFFSET_TYPES:
        return lowest(dtype)
    raise Error(f"{call.ir.location}: the padding value {padding} does not fit {dtype}")


@translates(
    "fbgemm::jagged_to_padded_dense fbgemm::jagged_to_padded_dense_forward "
    "fbgemm::jagged_1d_to_dense fbgemm::jagged_2d_to_dense _jagged_to_padded_dense_forward"
)
def to_padded(call: Call, values: Tensor, offsets: Any, widths: Any, padding: Number = 0) -> Tensor:
    ir, widths = call.ir, widths if isinstance(widths, list | tuple) else [widths]
    value, counts = unpack(values, [0])
    levels, names, types = _listed(offsets)
    padding = _padding_as(call, padding, value.dtype)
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


def segment_reduce(
    call: Call, kind: str, values: Tensor, offsets: Tensor, width: Size | None = None
) -> Tensor:
    value, counts = unpack(values, [0])
    (level,), name, offsets_type = _listed(offsets)
    text = f"serrate.segment_reduce {kind} {value.name} offsets [{name}] "
    text += "" if width is None else f"width {call.ir.mixed(width)} "
    text += f": {value.type}, {offsets_type} -> "
    return view(call.ir.value(text, [level.shape[0] - 1, *value.shape[1:]], value.dtype), counts)


def select(
    call: Call, values: Tensor, offsets: Tensor, into: Tensor, total: Size, **for_each_row: Tensor
) -> Tensor:
    """Fills the rows of `into`. The keywords are the op's `rows` and `starts`."""
    value, counts = unpack(values, [0])
    (source,), (target,) = _listed(offsets)[0], _listed(into)[0]
    if source.dtype != target.dtype:
        source, target = (store(cast(view(x), torch.int64)) for x in (source, target))
    given = {name: store(cast(x, source.dtype)) for name, x in for_each_row.items()}
    text = f"serrate.jagged_select {value.name} offsets [{source.name}] into [{target.name}]"
    text += "".join(f" {name} {x.name}" for name, x in given.items())
    text += f"{_total(call, total)} : {value.type}, {source.type}, {target.type}"
    text += "".join(f" {name} {x.type}" for name, x in given.items())
    selected = call.ir.value(f"{text} -> ", [total, *value.shape[1:]], value.dtype)
    if call.ir.symbols.unknowns(total):
        call.ir.symbols.bind(total, call.ir.dim(selected, 0))
    return view(selected, counts)


def spread(call: Call, per_row: Tensor, offsets: Tensor, total: Size) -> Tensor:
    """Gives each of `total` tokens the entry of its row, or zero if it is in no row."""
    value, counts = unpack(per_row, [0])
    (level,), name, offsets_type = _listed(offsets)
    value = retype(value, [level.shape[0] - 1, *value.shape[1:]])
    text = f"serrate.repeat_rows {value.name} offsets [{name}] total {call.ir.index(total)} "
    text += f": {value.type}, {offsets_type} -> "
    return view(call.ir.value(text, [total, *value.shape[1:]], value.dtype), counts)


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


def positions_in_rows(call: Call, offsets: Tensor, total: Size) -> Tensor:
    (value,), name, offsets_type = _listed(offsets)
    text = f"serrate.positions offsets [{name}]{_total(call, total)} : {offsets_type} -> "
    return view(call.ir.value(text, [total], value.dtype))


@translates("fbgemm::offsets_range")
def offsets_range(call: Call, starts: Tensor, total: Size) -> Tensor:
    return cast(positions_in_rows(call, closed(starts, total), call.shape[0]), call.dtype)


@translates("fbgemm::lengths_range")
def lengths_range(call: Call, lengths: Tensor, *_: Any) -> Tensor:
    return cast(positions_in_rows(call, offsets_of(lengths), call.shape[0]), call.dtype)


@translates("fbgemm::pack_segments")
def pack_segments(call: Call, values: Tensor, lengths: Tensor, width: Size) -> Tensor:
    return to_padded(call, values, offsets_of(lengths), width)


@translates("fbgemm::pack_segments_backward")
def unpack_segments(call: Call, padded: Tensor, lengths: Tensor, total: Size, _: Size) -> Tensor:
    return unpadded(call, padded, offsets_of(lengths), total)
