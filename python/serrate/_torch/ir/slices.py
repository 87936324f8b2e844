"""Ops that change or run along single dimensions: slices, joins, pads and scans."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import sympy
import torch

from .builder import Value
from .elements import name_of
from .loops import SUM, Combiner, align, cast, compute, iota, scalar, unpack
from .scalars import Scalar
from .sizes import Number, Size, is_static, plain, same
from .symbols import type_of
from .views import Origin, Part, Tensor, broadcast_dim, constant, is_broadcast, retype, view


def _replaced(items: Sequence[Size], position: int, item: Size) -> tuple[Size, ...]:
    return (*items[:position], item, *items[position + 1 :])


def _box(whole: Value, axis: int, start: Size, size: Size, step: Size) -> str:
    """The offsets, sizes and strides of a slice along one axis."""
    ir, rank = whole.ir, len(whole.shape)
    # The rules know that a slice covers an axis when its size is read from the tensor.
    sizes = [str(s) if is_static(s) else ir.dim(whole, a) for a, s in enumerate(whole.shape)]
    lists = (["0"] * rank, start), (sizes, size), (["1"] * rank, step)
    return " ".join(f"[{', '.join(_replaced(usual, axis, ir.mixed(own)))}]" for usual, own in lists)


def _covers(x: Tensor, dim: int, start: Size, size: Size, step: Size) -> bool:
    return bool(start == 0 and step == 1 and same(size, x.shape[dim]))


def narrow(x: Tensor, dim: int, start: Size, size: Size, step: Size = 1) -> Tensor:
    start, size = plain(start), plain(size)
    if _covers(x, dim, start, size, step):
        return x
    if size == 0:
        result = constant(x.ir, 0, x.dtype, _replaced(x.shape, dim, 0))
    elif is_broadcast(x.dims[dim]):
        result = Tensor(x.value, _replaced(x.dims, dim, broadcast_dim(size)))
    elif x.value.is_iota and len(x.dims[dim]) == 1 and start == 0 and step == 1:
        first = iota(x.ir, size)
        result = Tensor(first.value, _replaced(x.dims, dim, first.dims[0]))
    else:
        value, counts = unpack(x, [dim])
        axis = sum(counts[:dim])
        text = f"tensor.extract_slice {value.name}{_box(value, axis, start, size, step)}"
        shape = _replaced(value.shape, axis, size)
        result = view(x.ir.value(f"{text} : {value.type} to ", shape, x.dtype), counts)
    result.origin = Origin(
        x,
        lambda x: narrow(x, dim, start, size, step),
        lambda x, new: overwrite(x, new, dim, start, step),
    )
    return result


def _unpack_alike(tensors: Sequence[Tensor], dim: int) -> tuple[list[Value], list[int]]:
    others = [other for other in range(tensors[0].rank) if other != dim]
    unpacked = [unpack(x, [dim]) for x in align(tensors, others)]
    return [value for value, _ in unpacked], unpacked[0][1]


def overwrite(x: Tensor, part: Tensor, dim: int, start: Size, step: Size = 1) -> Tensor:
    """`x`, with `part` in place of a slice."""
    part, size, start = cast(part, x.dtype), part.shape[dim], plain(start)
    if _covers(x, dim, start, size, step):
        return part
    if size == 0:
        return x
    (whole, source), counts = _unpack_alike([x, part], dim)
    axis = sum(counts[:dim])
    source = retype(source, _replaced(whole.shape, axis, size))
    text = f"tensor.insert_slice {source.name} into {whole.name}"
    text += f"{_box(whole, axis, start, size, step)} : {source.type} into "
    return view(x.ir.value(text, whole.shape, x.dtype), counts)


def concat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    tensors = [x for x in tensors if x.shape[dim] != 0] or tensors[:1]
    if len(tensors) == 1:
        return tensors[0]
    is_after_zero = len(tensors) == 2 and tensors[0].value.number == 0 and tensors[0].shape == (1,)
    if is_after_zero and (offsets := _offsets_ending_in(tensors[1])):
        return offsets
    values, counts = _unpack_alike(tensors, dim)
    axis = sum(counts[:dim])
    shape = [max(sizes, key=is_static) for sizes in zip(*(x.shape for x in values), strict=True)]
    shape[axis] = sum(x.shape[axis] for x in values)
    names, types = ", ".join(x.name for x in values), ", ".join(x.type for x in values)
    text = f"tensor.concat dim({axis}) {names} : ({types}) -> "
    return view(values[0].ir.value(text, shape, values[0].dtype), counts)


def _negative_part(x: Tensor, size: Size) -> Size:
    if x.ir.symbols.assume(size >= 0):
        return 0
    return size if x.ir.symbols.assume(size < 0) else sympy.Min(size, 0)


def pad(x: Tensor, edges: Mapping[int, tuple[Size, Size]], padding: Number = 0) -> Tensor:
    """Adds entries before and after some dimensions. A negative number removes them."""
    ir, added = x.ir, {}
    for dim, sides in edges.items():
        low, high = (_negative_part(x, side) for side in sides)
        x = narrow(x, dim, -low, x.shape[dim] + low + high)
        if (rest := (plain(sides[0] - low), plain(sides[1] - high))) != (0, 0):
            added[dim] = rest
    if not added:
        return x
    if added == {0: (1, 0)} and padding == 0 and (offsets := _offsets_ending_in(x)):
        return offsets
    value, counts = unpack(x, added)
    first = [0, *itertools.accumulate(counts)]
    by_axis = {first[dim]: sides for dim, sides in added.items()}
    lows, highs = zip(*(by_axis.get(a, (0, 0)) for a in range(len(value.shape))), strict=True)
    indices = ", ".join(f"%a{axis}: index" for axis in range(len(lows)))
    text = (
        f"tensor.pad {value.name} low[{', '.join(map(ir.mixed, lows))}] "
        f"high[{', '.join(map(ir.mixed, highs))}] {{\n  ^bb0({indices}):\n"
        f"    tensor.yield {scalar(ir, padding, x.dtype)} : {name_of(x.dtype)}\n"
        f"  }} : {value.type} to "
    )
    shape = [plain(sum(sizes)) for sizes in zip(lows, value.shape, highs, strict=True)]
    return view(ir.value(text, shape, x.dtype), counts)


def reverse(x: Tensor, dim: int) -> Tensor:
    size = x.shape[dim]
    if is_broadcast(x.dims[dim]) or size == 0:
        return x
    return narrow(x, dim, size - 1, size, -1)


def scan(combiner: Combiner, x: Tensor, dim: int) -> Tensor:
    if x.rank == 0 or not x.dims[dim]:
        return x
    value, counts = unpack(x, [dim])
    text = f"serrate.scan {combiner.keyword(x.dtype)} {value.name} along {sum(counts[:dim])} : "
    scanned = x.ir.value(text, value.shape, x.dtype)
    scanned.summed_from = value if combiner is SUM else None
    return view(scanned, counts)


def cumsum(kind: str, lengths: Value) -> Tensor:
    shape = [*lengths.shape[:-1], lengths.shape[-1] + int(kind == "complete")]
    text = f"serrate.cumsum {kind} {lengths.name} : {lengths.type} -> "
    sums = lengths.ir.value(text, shape, lengths.dtype)
    sums.lengths = lengths if kind == "complete" else None
    return view(sums)


def _offsets_ending_in(x: Tensor) -> Tensor | None:
    """A zero and then a running sum is how offsets are made without FBGEMM."""
    lengths = x.value.summed_from
    is_vector = x.dims == ((Part(x.shape[0], 0),),)
    return cumsum("complete", lengths) if lengths and is_vector and x.dtype == torch.int64 else None


def windows(x: Tensor, slides: Mapping[int, tuple[Size, int, Size, int]]) -> Tensor:
    """Slides a window along some dimensions, each with (positions, stride, width, dilation).

    The windows' own dimensions come last. The result is only for `reduce`, and only beside
    operands whose corresponding dimensions have one part.
    """
    x = view(*unpack(x, slides))
    dims, last = list(x.dims), []
    for dim, (positions, stride, width, dilation) in slides.items():
        axis = dims[dim][0].axis if dims[dim] else None
        dims[dim] = () if positions == 1 else (Part(positions, axis, stride),)
        last.append(() if width == 1 else (Part(width, axis, dilation),))
    return Tensor(x.value, (*dims, *last))


def read_into(number: Number, x: Tensor) -> None:
    """Makes a symbolic number the only element of a tensor."""
    ir, held = x.ir, None if is_static(number) else type_of(number)
    value, _ = unpack(cast(x, torch.float64 if held == "f64" else torch.int64), ())
    name = ir.emit(f"tensor.extract {value.name}[] : {value.type}")
    if held == "i1":
        # PyTorch writes an unknown truth value as `symbol == 1`.
        number = number.lhs
    if held != "f64":
        name = ir.emit(f"arith.index_cast {name} : i64 to index")
    if held == "f64" or ir.symbols.unknowns(number):
        ir.symbols.bind(number, name)
    else:
        # PyTorch has seen the number used as one that it knows, and has put that in its place.
        is_equal = ir.emit(f"arith.cmpi eq, {name}, {ir.index(number)} : index")
        ir.require(is_equal, "a size that depends on the data does not fit its use")


def require_all(test: Callable[..., Scalar], message: str, *tensors: Tensor) -> Tensor:
    """Fails the run unless `test` holds for every element. Gives the first tensor."""

    def check(*elements: Scalar) -> Scalar:
        test(*elements).require(message)
        return elements[0]

    return compute(check, *tensors)


def on_every_device(x: Tensor, dim: int) -> Tensor:
    """Requires a dimension to be whole."""
    value, counts = unpack(x, [dim])
    splits = _replaced(["?"] * len(value.shape), sum(counts[:dim]), "{}")
    text = f"serrate.constrain {value.name} : {value.type} to <@mesh, [{', '.join(splits)}]>"
    return view(Value(x.ir, x.ir.emit(text), value.shape, x.dtype), counts)
