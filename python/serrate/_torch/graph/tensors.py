"""The ops that make, reshape, slice and join tensors."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from .combiners import scan
from .description import Op
from .emitter import aten
from .fields import Field, common_order
from .lookups import look_up
from .numbers import Size, greater, product, total
from .translator import Translator, translates


@translates("tensor.empty bufferization.alloc_tensor")
def _empty(t: Translator, op: Op) -> Field:
    type = t.result_type(op)
    if op.name != "tensor.empty" and (copied := op.segments()[1]):
        return t[copied[0]]
    return t.number(0).to(type.dtype).over(t.shape(type.shape, op.operands))


@translates("tensor.splat")
def _splat(t: Translator, op: Op) -> Field:
    return t[op.operands[0]].over(t.shape(t.result_type(op).shape, op.operands[1:]))


@translates("tensor.cast serrate.constrain serrate.reshard serrate.rows")
def _same(t: Translator, op: Op) -> Field:
    x = t[op.operands[0]]
    sizes = zip(x.shape, t.result_type(op).shape or x.shape, strict=True)
    return x.over([size if known is None else known for size, known in sizes])


@translates("tensor.dim")
def _dim(t: Translator, op: Op) -> Field:
    x, dim = t.read(op.operands)
    found = t.number(x.shape[0])
    for other, size in enumerate(x.shape):
        found = dim.equals(other).choose(size, found)
    return found


@translates("tensor.rank")
def _rank(t: Translator, op: Op) -> Field:
    return t.number(len(t[op.operands[0]].shape))


def _generate(t: Translator, op: Op, shape: Sequence[Size]) -> Field:
    positions = [Field.iota(t.emit, shape, dim) for dim in range(len(shape))]
    with t.in_body(positions):
        return t.run_block(op.blocks[0], positions)[0].over(shape)


@translates("tensor.generate")
def _generate_op(t: Translator, op: Op) -> Field:
    return _generate(t, op, t.shape(t.result_type(op).shape, op.operands))


@translates("tensor.from_elements")
def _from_elements(t: Translator, op: Op) -> Field:
    elements, type = t.read(op.operands), t.result_type(op)
    shape = t.shape(type.shape, [])
    if len(elements) < 2:
        return (elements[0] if elements else t.number(0).to(type.dtype)).over(shape)
    flat = t.emit(aten.stack.default, [x.tensor for x in elements])
    return Field.of(t.emit, t.emit(aten.view.default, flat, shape), type.dtype, shape)


def regroup(
    x: Field, groups: Sequence[tuple[Sequence[int], Sequence[int]]], shape: Sequence[Size]
) -> Field:
    """Each group of dimensions becomes a group of new ones. What is broadcast stays so."""
    stored = [pair for pair in groups if set(pair[0]) & set(x.dims)]
    stored.sort(key=lambda pair: min(x.dims.index(dim) for dim in pair[0] if dim in x.dims))
    old, new = ([dim for pair in stored for dim in pair[side]] for side in range(2))
    if all(len(before) == len(after) == 1 for before, after in stored):
        return replace(x, shape=tuple(shape), dims=tuple(new))
    tensor = x.reshaped(old, [shape[dim] for dim in new])
    return Field(x.emit, tensor, x.dtype, tuple(shape), tuple(new))


def reshape(x: Field, shape: Sequence[Size]) -> Field:
    return regroup(x, [(range(len(x.shape)), range(len(shape)))], shape)


@translates("tensor.collapse_shape")
def _collapse(t: Translator, op: Op) -> Field:
    x, groups = t[op.operands[0]], op["reassociation"]
    shape = [product(x.shape[dim] for dim in group) for group in groups]
    return (
        regroup(x, [(group, [at]) for at, group in enumerate(groups)], shape)
        if groups
        else reshape(x, ())
    )


@translates("tensor.expand_shape")
def _expand(t: Translator, op: Op) -> Field:
    shape = t.shape(op["static_output_shape"], op.operands[1:])
    return regroup(
        t[op.operands[0]], [([at], x) for at, x in enumerate(op["reassociation"])], shape
    )


@translates("tensor.reshape")
def _reshape(t: Translator, op: Op) -> Field:
    x, sizes = t.read(op.operands)
    shape = [
        greater(t.size(look_up(sizes, [t.number(dim)], ()).to(torch.int64)), 0) if n is None else n
        for dim, n in enumerate(t.result_type(op).shape or ())
    ]
    return reshape(x, shape)


@translates("serrate.transpose")
def _transpose(t: Translator, op: Op) -> Field:
    x = t[op.operands[0]]
    sources = [dim % len(x.shape) for dim in op["permutation"]]
    return x.over([x.shape[dim] for dim in sources], list(map(sources.index, range(len(sources)))))


def _read_box(t: Translator, op: Op) -> tuple[list[Field], list[Size], list[Field]]:
    *_, offsets, sizes, strides = op.segments()
    return (
        t.mixed(op["static_offsets"], offsets),
        t.shape(op["static_sizes"], sizes),
        t.mixed(op["static_strides"], strides),
    )


def _kept_dims(op: Op, reduced: Sequence[int | None] | None) -> list[int]:
    """The dimensions of a slice that are left in a type which drops some of size 1."""
    wanted, kept = list(reduced or ()), []
    for dim, size in enumerate(op["static_sizes"]):
        if wanted and (size != 1 or wanted[0] == 1 or len(wanted) == len(op["static_sizes"]) - dim):
            kept.append(dim)
            del wanted[0]
    return kept


@translates("tensor.extract_slice")
def _extract_slice(t: Translator, op: Op) -> Field:
    x, (offsets, sizes, strides) = t[op.operands[0]], _read_box(t, op)
    for dim, (offset, size, stride) in enumerate(zip(offsets, sizes, strides, strict=True)):
        if offset.is_on_host and stride.equals_constant(1):
            x = x.narrow(dim, t.size(offset), size)
            continue
        shape = (*x.shape[:dim], size, *x.shape[dim + 1 :])
        positions: list[int | Field] = list(range(len(shape)))
        positions[dim] = Field.iota(t.emit, shape, dim) * stride + offset
        x = look_up(x, positions, shape)
    kept = _kept_dims(op, t.result_type(op).shape)
    dropped: list[tuple[list[int], list[int]]] = [
        ([dim], []) for dim in range(len(sizes)) if dim not in kept
    ]
    groups = [*dropped, *(([dim], [at]) for at, dim in enumerate(kept))]
    return regroup(x, groups, [sizes[dim] for dim in kept])


def _insert(
    t: Translator, part: Field, whole: Field, offsets: Sequence[Field], strides: Sequence[Field]
) -> Field:
    is_plain = all(x.is_on_host for x in offsets) and all(x.equals_constant(1) for x in strides)
    if is_plain and part.shape == whole.shape:
        return part
    if is_plain and whole.is_constant:
        ranges = zip(map(t.size, offsets), part.shape, whole.shape, strict=True)
        widths = [x for at, n, size in reversed(list(ranges)) for x in (at, size - n - at)]
        tensor = t.emit(aten.constant_pad_nd.default, part.dense(), widths, whole.data)
        return Field.of(t.emit, tensor, whole.dtype, whole.shape)
    tensor = t.emit.anew(aten.clone.default, whole.dense(), memory_format=torch.contiguous_format)
    result = box = Field.of(t.emit, tensor, whole.dtype, whole.shape)
    if is_plain:
        for dim, (offset, size) in enumerate(zip(offsets, part.shape, strict=True)):
            box = box.narrow(dim, t.size(offset), size)
        t.emit.anew(aten.copy_.default, box.data, part.dense())
    else:
        dims = range(len(offsets))
        # A rank goes on after a failed check, until the others have heard of it.
        indices = (
            (Field.iota(t.emit, part.shape, dim) * strides[dim] + offsets[dim])
            .minimum(whole.shape[dim] - 1)
            .maximum(0)
            for dim in dims
        )
        t.emit.anew(
            aten.index_put_.default,
            tensor,
            [x.stored_along([0]).aligned(dims) for x in (y.over(part.shape) for y in indices)],
            part.dense(),
        )
    return result


@translates("tensor.insert_slice")
def _insert_slice(t: Translator, op: Op) -> Field:
    (part, whole), (offsets, sizes, strides) = t.read(op.operands[:2]), _read_box(t, op)
    part = part.over(sizes, _kept_dims(op, t.types[op.operands[0]].shape))
    return _insert(t, part, whole, offsets, strides)


@translates("tensor.insert")
def _insert_element(t: Translator, op: Op) -> Field:
    element, whole, *indices = t.read(op.operands)
    return _insert(
        t, element.over([1] * len(indices)), whole, indices, [t.number(1)] * len(indices)
    )


@translates("tensor.pad")
def _pad(t: Translator, op: Op) -> Field:
    x, (_, low, high) = t[op.operands[0]], op.segments()
    before, after = t.shape(op["static_low"], low), t.shape(op["static_high"], high)
    padding = _generate(t, op, list(map(total, zip(before, x.shape, after, strict=True))))
    return _insert(t, x, padding, list(map(t.number, before)), [t.number(1)] * len(before))


@translates("tensor.concat")
def _concat(t: Translator, op: Op) -> Field:
    dim, parts = op["dim"], [x.stored_along([op["dim"]]) for x in t.read(op.operands)]
    order, shape = common_order(parts), list(parts[0].shape)
    shape[dim] = total(x.shape[dim] for x in parts)
    tensor = t.emit(aten.cat.default, [x.along(order) for x in parts], order.index(dim))
    begins = itertools.accumulate((x.shape[dim] for x in parts), initial=0)
    tensor.meta["parts"] = {
        (order.index(dim), begin, x.shape[dim]): x.along(order)
        for begin, x in zip(begins, parts, strict=False)
    }
    return Field(t.emit, tensor, parts[0].dtype, tuple(shape), order)


def _packed_groups(op: Op, rank: int) -> list[tuple[list[int], list[int]]]:
    """For each plain dimension: itself, and those of the packed tensor that it becomes."""
    outer, tiled = op.attributes.get("outer_dims_perm") or range(rank), op["inner_dims_pos"]
    return [
        ([dim], [outer.index(dim), *(rank + at for at, x in enumerate(tiled) if x == dim)])
        for dim in range(rank)
    ]


@translates("linalg.pack")
def _pack(t: Translator, op: Op) -> Field:
    (x,), (packed,), padding, _ = map(t.read, op.segments())
    groups, rank = _packed_groups(op, len(x.shape)), len(x.shape)
    if padding:
        whole = padding[0].over([product(packed.shape[dim] for dim in new) for _, new in groups])
        x = _insert(t, x, whole, [t.number(0)] * rank, [t.number(1)] * rank)
    return regroup(x, groups, packed.shape)


@translates("linalg.unpack")
def _unpack(t: Translator, op: Op) -> Field:
    packed, plain = t.read(op.operands[:2])
    groups = [(old, new) for new, old in _packed_groups(op, len(plain.shape))]
    x = regroup(packed, groups, [product(packed.shape[dim] for dim in old) for old, _ in groups])
    for dim, size in enumerate(plain.shape):
        x = x.narrow(dim, 0, size)
    return x


@translates("serrate.scan")
def _scan(t: Translator, op: Op) -> Field:
    x, dim = t[op.operands[0]], op["dim"]

    def in_order(x: Field) -> Any:
        if "reverse" not in op.attributes or dim not in x.dims:
            return x
        return replace(x, data=t.emit(aten.flip.default, x.data, [x.dims.index(dim)]))

    return in_order(scan(op["combiner"], in_order(x), dim))
