"""Serrate's collectives, as PyTorch's functional ones.

Each is started here, and waited for where its result is first read. Pieces of unequal sizes travel
in an all-to-all, which every back end has. The form of a collective follows from the IR's types
alone, and never from this rank's sizes, so that all ranks take the same one.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from .combiners import reduce
from .cuts import (
    Axis,
    Cut,
    Range,
    chunk,
    group_member,
    group_size,
    index_in_group,
)
from .description import Op, Type, read_axes
from .emitter import aten
from .fields import Field
from .numbers import Size, product, total
from .tensors import reshape
from .translator import Arriving, Translator, translates

_functional = torch.ops._c10d_functional
_Box = Sequence[Range]
_SHORT_ELEMENTS, _LONG_ELEMENTS = 2**16, 2**19


class _Wire:
    """Moves flat tensors of one type among the devices that differ along some axes."""

    def __init__(self, t: Translator, axes: Sequence[Axis], dtype: torch.dtype) -> None:
        self.emit, self.dtype, self.group = t.emit, dtype, t.groups.find(axes)
        self.members = t.groups.members(axes)
        self._source = t.emit.source

    def start(
        self, op: torch._ops.OpOverload, flat: Field, *args: object
    ) -> Callable[[Size], Field]:
        """Gives a function that waits for the result, which has so many elements."""
        # No back end has 16-bit integers, and not all have bools or 8-bit floats.
        sent = flat.with_bits_as(torch.int8) if self.dtype.itemsize == 1 else flat
        sent = sent.to(torch.int32) if self.dtype == torch.int16 else sent
        tensor = self.emit(aten.contiguous.default, sent.dense())
        started = self.emit.anew(op, tensor, *args, self.group.name)

        @functools.cache
        def wait(count: Size) -> Field:
            outer, self.emit.source = self.emit.source, self._source
            x = Field.of(
                self.emit,
                self.emit.anew(_functional.wait_tensor.default, started),
                sent.dtype,
                [count],
            )
            self.emit.source = outer
            return x.with_bits_as(self.dtype) if self.dtype.itemsize == 1 else x.to(self.dtype)

        return wait

    def swap(self, flat: Field, sent: Sequence[Size], received: Sequence[Size]) -> Arriving:
        """An all-to-all. Its counts and its pieces are in the order of the members."""
        members, devices = self.members, self.group.devices
        to, source = (dict(zip(members, counts, strict=True)) for counts in (sent, received))
        flat = _reorder(flat, to, devices)
        to, source = ({device: counts[device] for device in devices} for counts in (to, source))
        wait = self.start(
            _functional.all_to_all_single.default, flat, [*source.values()], [*to.values()]
        )
        return functools.cache(lambda: _reorder(wait(total(received)), source, members))

    def gather(self, flat: Field, counts: Sequence[Size], is_even: bool) -> Arriving:
        # Gloo's own gather is the slower, as it copies each piece once more.
        if not is_even or self.group.is_gloo:
            copies = flat.over([len(counts), flat.shape[0]], [1])
            return self.swap(_flat(copies), [flat.shape[0]] * len(counts), counts)
        wait = self.start(_functional.all_gather_into_tensor.default, flat, len(counts))
        sizes = dict.fromkeys(self.group.devices, counts[0])
        return functools.cache(lambda: _reorder(wait(total(counts)), sizes, self.members))


def _flat(x: Field) -> Field:
    return reshape(x, [product(x.shape)])


def _join(parts: Sequence[Field], dim: int = 0) -> Field:
    if len(parts) == 1:
        return parts[0]
    emit, shape = parts[0].emit, list(parts[0].shape)
    shape[dim] = total(x.shape[dim] for x in parts)
    return Field.of(
        emit, emit(aten.cat.default, [x.dense() for x in parts], dim), parts[0].dtype, shape
    )


def _split(x: Field, counts: Sequence[Size], dim: int = 0) -> list[Field]:
    """The counts add up to its size."""
    shapes = [(*x.shape[:dim], count, *x.shape[dim + 1 :]) for count in counts]
    if dim not in x.dims or len(counts) == 1:
        return [x.over(shape) for shape in shapes]
    views = x.emit(aten.split_with_sizes.default, x.data, list(counts), x.dims.index(dim))
    return [
        replace(x, data=x.emit(operator.getitem, views, at), shape=shape)
        for at, shape in enumerate(shapes)
    ]


def _reorder(flat: Field, counts: dict[int, Size], devices: Sequence[int]) -> Field:
    """From the pieces in the order of `counts`, to that of `devices`."""
    if list(counts) == list(devices):
        return flat
    pieces = dict(zip(counts, _split(flat, list(counts.values())), strict=True))
    return _join([pieces[device] for device in devices])


def _to_front(x: Field, dim: int) -> Field:
    order = [dim, *(other for other in range(len(x.shape)) if other != dim)]
    return x.over([x.shape[other] for other in order], list(map(order.index, range(len(order)))))


def _from_front(flat: Field, shape: Sequence[Size], dim: int) -> Field:
    order = [dim, *(other for other in range(len(shape)) if other != dim)]
    return reshape(flat, [shape[other] for other in order]).over(shape, order)


def _result_shape(t: Translator, op: Op) -> list[Size]:
    sizes = op.segments()[-1] if "operandSegmentSizes" in op.attributes else op.operands[1:]
    return t.shape(t.result_type(op).shape, sizes)


def is_even(op: Op, whole: Type) -> bool:
    """Whether a gather's or a scatter's pieces are known to be equal."""
    size = (whole.shape or ())[op["dim"]]
    return size is not None and size % group_size(read_axes(op["axes"])) == 0


def _count_pieces(
    shape: Sequence[Size], dim: int, axes: Sequence[Axis], members: Sequence[int]
) -> list[Size]:
    others = product([*shape[:dim], *shape[dim + 1 :]])
    return [chunk(shape[dim], axes, device).length * others for device in members]


def _later(count: int, finish: Callable[[], Sequence[Field]]) -> list[Arriving]:
    finish = functools.cache(finish)
    return [functools.partial(lambda at: finish()[at], at) for at in range(count)]


@translates("serrate.all_gather")
def _all_gather(t: Translator, *ops: Op) -> list[Arriving]:
    """Several travel together only if each is even."""
    axes, shapes = read_axes(ops[0]["axes"]), [_result_shape(t, op) for op in ops]
    flats = [_flat(_to_front(t[op.operands[0]], op["dim"])) for op in ops]
    wire, joined = _Wire(t, axes, flats[0].dtype), _join(flats)
    counts = [joined.shape[0]] * len(wire.members)
    if not (even := is_even(ops[0], t.result_type(ops[0]))):
        counts = _count_pieces(shapes[0], ops[0]["dim"], axes, wire.members)
    arriving = wire.gather(joined, counts, even)

    def finish() -> list[Field]:
        parts = [arriving()]
        if len(ops) > 1:
            rows = reshape(parts[0], [len(counts), counts[0]])
            parts = _split(rows, [x.shape[0] for x in flats], 1)
        return [
            _from_front(x, shape, op["dim"])
            for x, shape, op in zip(parts, shapes, ops, strict=True)
        ]

    return _later(len(ops), finish)


def _combine_rows(combiner: str, flat: Field, rows: int, count: Size) -> Field:
    combined = reduce("sum" if combiner == "avg" else combiner, reshape(flat, [rows, count]), [0])
    return _averaged(combiner, combined.over([count], [0, 0]), rows)


def _averaged(combiner: str, x: Field, terms: int) -> Field:
    return x / terms if combiner == "avg" else x


def _is_native(combiner: str, dtype: torch.dtype) -> bool:
    """The back ends' other reductions don't all pass on a NaN, nor know unsigned integers."""
    return combiner in ("sum", "avg") and dtype.itemsize >= 4


@translates("serrate.reduce_scatter")
def _reduce_scatter(t: Translator, *ops: Op) -> list[Arriving]:
    axes, combiner = read_axes(ops[0]["axes"]), ops[0]["combiner"]
    wholes, shapes = [t[op.operands[0]] for op in ops], [_result_shape(t, op) for op in ops]
    wire, sizes = _Wire(t, axes, wholes[0].dtype), list(map(product, shapes))
    members, own = len(wire.members), total(sizes)
    parts = [_to_front(x, op["dim"]) for x, op in zip(wholes, ops, strict=True)]
    counts = [own] * members
    if even := is_even(ops[0], t.types[ops[0].operands[0]]):
        parts = [reshape(x, [members, size]) for x, size in zip(parts, sizes, strict=True)]
    else:
        counts = _count_pieces(wholes[0].shape, ops[0]["dim"], axes, wire.members)
    flat = _flat(_join(parts, 1))
    # Gloo would reduce all of the tensor on every rank.
    if even and _is_native(combiner, wire.dtype) and not wire.group.is_gloo:
        flat = _reorder(flat, dict.fromkeys(wire.members, own), wire.group.devices)
        wait = wire.start(_functional.reduce_scatter_tensor.default, flat, "sum", members)

        def combined() -> Field:
            return _averaged(combiner, wait(own), members)
    else:
        arriving = wire.swap(flat, counts, [own] * members)

        def combined() -> Field:
            return _combine_rows(combiner, arriving(), members, own)

    def finish() -> list[Field]:
        each = zip(_split(combined(), sizes), shapes, ops, strict=True)
        return [_from_front(x, shape, op["dim"]) for x, shape, op in each]

    return _later(len(ops), finish)


def all_reduce(
    t: Translator, terms: Sequence[Field], axes: Sequence[Axis], combiner: str, elements: float
) -> list[Arriving]:
    """`elements` is their number as the IR's types give it, which is infinite if they don't."""
    wire, flat = _Wire(t, axes, terms[0].dtype), _join(list(map(_flat, terms)))
    members, count = len(wire.members), flat.shape[0]
    # Gloo's ring takes five times as long to start as one exchange, which sends a pair no more.
    is_short = elements * members <= _SHORT_ELEMENTS or (
        members == 2 and not _LONG_ELEMENTS < elements < math.inf
    )
    if _is_native(combiner, wire.dtype) and not (wire.group.is_gloo and is_short):
        wait = wire.start(_functional.all_reduce.default, flat, "sum")

        def combined() -> Field:
            return _averaged(combiner, wait(count), members)
    elif members == 2 and combiner == "sum" and flat.dtype.itemsize >= 4:
        # A rank's own terms need no copy, and the order of two terms does not matter.
        counts = [0 if device == t.device else count for device in wire.members]
        arriving = wire.swap(flat, counts, counts)

        def combined() -> Field:
            return arriving() + flat
    else:
        arriving = wire.gather(flat, [count] * members, is_even=True)

        def combined() -> Field:
            return _combine_rows(combiner, arriving(), members, count)

    def finish() -> list[Field]:
        pieces = _split(combined(), [product(x.shape) for x in terms])
        return [reshape(piece, x.shape) for piece, x in zip(pieces, terms, strict=True)]

    return _later(len(terms), finish)


@translates("serrate.all_reduce")
def _all_reduce(t: Translator, *ops: Op) -> list[Arriving]:
    terms = [t[op.operands[0]] for op in ops]
    shapes = (t.result_type(op).shape or () for op in ops)
    elements = sum(math.prod(math.inf if n is None else n for n in shape) for shape in shapes)
    return all_reduce(t, terms, read_axes(ops[0]["axes"]), ops[0]["combiner"], elements)


def _slice(x: Field, box: _Box, origin: _Box) -> Field:
    for dim, (part, held) in enumerate(zip(box, origin, strict=True)):
        x = x.narrow(dim, part.begin - held.begin, part.length)
    return x


def _volume(box: _Box) -> Size:
    return product(part.length for part in box)


def _move_boxes(
    t: Translator,
    x: Field,
    shape: Sequence[Size],
    cuts: tuple[Sequence[Cut], Sequence[Cut]],
    spread: Sequence[Axis] = (),
) -> list[Arriving]:
    """Gives each device its box of the second cuts. This follows lib/Layout/Exchange.h."""

    def box_of(side: int, device: int, is_owned: bool = False) -> _Box:
        return [cut.range_of(n, device, is_owned) for cut, n in zip(cuts[side], shape, strict=True)]

    def moved(sender: int, receiver: int) -> _Box:
        return list(map(Range.overlap, box_of(0, sender, is_owned=True), box_of(1, receiver)))

    pieces, own = [axis for cut in cuts[0] for axis in cut.axes], t.device
    held, needed = box_of(0, own), box_of(1, own)
    if group_size(pieces) == 1:
        return _later(
            1,
            lambda: [
                _assemble(x, needed, {own: (moved(own, own), _slice(x, moved(own, own), held))})
            ],
        )
    turn = index_in_group(spread, own) + index_in_group(pieces, own)
    partners = {
        group_member(spread, group_member(pieces, own, piece), (turn - piece) % group_size(spread))
        for piece in range(group_size(pieces))
    }
    wire, nothing = _Wire(t, [*pieces, *spread], x.dtype), [Range(0, 0)] * len(shape)
    sent = [moved(own, peer) if peer in partners else nothing for peer in wire.members]
    received = [moved(peer, own) if peer in partners else nothing for peer in wire.members]
    parts = [_flat(_slice(x, box, held)) for box in sent if _volume(box) != 0]
    counts = list(map(_volume, received))
    flat = _join(parts) if parts else t.number(0).to(x.dtype).over([0])
    arriving = wire.swap(flat, list(map(_volume, sent)), counts)

    def finish() -> list[Field]:
        arrived = zip(wire.members, received, _split(arriving(), counts), strict=True)
        return [_assemble(x, needed, {peer: (box, part) for peer, box, part in arrived})]

    return _later(1, finish)


def _assemble(like: Field, needed: _Box, parts: dict[int, tuple[_Box, Field]]) -> Field:
    emit, shape = like.emit, [part.length for part in needed]
    tensor = emit.anew(aten.zeros.default, shape, dtype=like.dtype, device=emit.device)
    result = Field.of(emit, tensor, like.dtype, shape)
    for box, part in parts.values():
        if _volume(box) != 0:
            place = _slice(result, box, needed)
            emit.anew(aten.copy_.default, place.data, reshape(part, place.shape).dense())
    return result


@translates("serrate.exchange")
def _exchange(t: Translator, op: Op) -> list[Arriving]:
    cuts = list(map(t.cut, op["from"])), list(map(t.cut, op["to"]))
    shape, spread = list(map(t.size_in, op["shape"])), read_axes(op.attributes.get("spread", []))
    return _move_boxes(t, t[op.operands[0]], shape, cuts, spread)


@translates("serrate.all_to_all")
def _all_to_all(t: Translator, op: Op) -> list[Arriving]:
    x, cut = t[op.operands[0]], Cut(read_axes(op["axes"]))
    shape = list(x.shape)
    shape[op["concat_dim"]] = _result_shape(t, op)[op["concat_dim"]]
    before, after = (
        [cut if dim == op[name] else Cut() for dim in range(len(shape))]
        for name in ("concat_dim", "split_dim")
    )
    return _move_boxes(t, x, shape, (before, after))


@translates("serrate.permute")
def _permute(t: Translator, op: Op) -> list[Arriving]:
    x, shape = t[op.operands[0]], _result_shape(t, op)
    before, after = read_axes(op["from"]), read_axes(op["to"])
    receiver = group_member(after, t.device, index_in_group(before, t.device))
    sender = group_member(before, t.device, index_in_group(after, t.device))
    wire = _Wire(t, before, x.dtype)
    arriving = wire.swap(
        _flat(x),
        [product(x.shape) if device == receiver else 0 for device in wire.members],
        [product(shape) if device == sender else 0 for device in wire.members],
    )
    return [lambda: reshape(arriving(), shape)]


@translates("serrate.route")
def _route(t: Translator, op: Op) -> list[Arriving]:
    """Each member gets one message, with its rows of all the tensors."""
    count, sizes = len(op.results), iter(op.operands[3 * len(op.results) :])
    inputs, *lists = (t.read(op.operands[at * count : (at + 1) * count]) for at in range(3))
    shapes = [t.shape(t.types[x].shape, sizes) for x in op.results]
    wire = _Wire(t, read_axes(op["axes"]), inputs[0].dtype)
    # By tensor, and then by member.
    sent, received = (
        [
            [rows * product(shape[1:]) for rows in t.counts(x, len(wire.members))]
            for x, shape in zip(counts, shapes, strict=True)
        ]
        for counts in lists
    )
    flat = (
        _flat(inputs[0]) if count == 1 else _join(_by_column(map(_split, map(_flat, inputs), sent)))
    )
    arriving = wire.swap(
        flat, *([total(x) for x in zip(*each, strict=True)] for each in (sent, received))
    )

    def finish() -> list[Field]:
        parts = _split(arriving(), _by_column(received)) if count > 1 else [arriving()]
        return [reshape(_join(parts[at::count]), shape) for at, shape in enumerate(shapes)]

    return _later(count, finish)


def _by_column(rows: Iterable[Sequence[Any]]) -> list[Any]:
    return [x for column in zip(*rows, strict=True) for x in column]


@translates("serrate.coordinate")
def _coordinate(t: Translator, op: Op) -> Field:
    return t.number(index_in_group(read_axes(op["axes"]), t.device))


@translates("serrate.shard_range")
def _shard_range(t: Translator, op: Op) -> list[Field]:
    return list(map(t.number, t.cut(op["cut"]).range_of(t.size(t[op.operands[0]]), t.device)))
