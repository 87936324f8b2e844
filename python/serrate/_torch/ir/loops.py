"""One `linalg.generic` over views: a loop for each part of each dimension."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch

from .builder import Builder, Value
from .elements import highest, lowest, name_of
from .scalars import Block, Scalar
from .sizes import Number, Size, is_static, product, share_out
from .views import (
    Dim,
    Origin,
    Part,
    Tensor,
    broadcast,
    broadcast_dim,
    broadcast_shape,
    constant,
    counts_with_units,
    is_broadcast,
    regroup,
    reshape_parts,
    sizes_in,
    split_parts,
    view,
)


class Combiner(NamedTuple):
    on_numbers: str
    on_bools: str
    combine: Callable[[Scalar, Scalar], Scalar]
    identity: Callable[[torch.dtype], Number]

    def keyword(self, dtype: torch.dtype) -> str:
        """Its name in Serrate's ops."""
        if dtype == torch.uint8 and self.on_numbers in ("max", "min"):
            return "u" + self.on_numbers
        return self.on_bools if dtype == torch.bool else self.on_numbers


SUM = Combiner("sum", "or", Scalar.__add__, lambda _: 0)
PRODUCT = Combiner("product", "and", Scalar.__mul__, lambda _: 1)
MAX = Combiner("max", "or", Scalar.maximum, lowest)
MIN = Combiner("min", "and", Scalar.minimum, highest)


def scalar(ir: Builder, number: Number, dtype: torch.dtype) -> str:
    return Block(ir, is_body=False).number(number, dtype).name


def _fill(ir: Builder, number: Number, dtype: torch.dtype, shape: Sequence[Size]) -> Value:
    empty = ir.empty(shape, dtype)
    operands = f"ins({scalar(ir, number, dtype)} : {name_of(dtype)}) outs({empty.name}"
    return ir.value(f"linalg.fill {operands} : {empty.type}) -> ", shape, dtype)


def _generic(
    operands: Sequence[tuple[Value, Sequence[str]]],
    iterators: Sequence[str],
    block: Block,
    result: Scalar,
) -> Value:
    """The last operand is the output. The body's arguments are %a0, %a1, ..."""
    ir, output = block.ir, operands[-1][0]
    loops = ", ".join(f"d{loop}" for loop in range(len(iterators)))
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(axes)})>" for _, axes in operands)
    kinds = ", ".join(f'"{kind}"' for kind in iterators)
    inputs = [value for value, _ in operands[:-1]]
    names, types = ", ".join(x.name for x in inputs), ", ".join(x.type for x in inputs)
    arguments = ", ".join(f"%a{i}: {name_of(x.dtype)}" for i, (x, _) in enumerate(operands))
    assert block.lines is not None
    lines = [*block.lines, f"linalg.yield {result.name} : {result.type}"]
    here = ir.here
    return ir.value(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        + (f"ins({names} : {types}) " if inputs else "")
        + f"outs({output.name} : {output.type}) {{\n  ^bb0({arguments}):\n"
        + "".join(f"    {line} {here}\n" for line in lines)
        + "  } -> ",
        output.shape,
        output.dtype,
    )


def iota(ir: Builder, size: Size, dim: int = 0, rank: int = 1) -> Tensor:
    """0, 1, 2, ... along one dimension of a tensor whose others have size 1."""
    if size == 1:
        return constant(ir, 0, torch.int64, [1] * rank)
    block = Block(ir)
    position = block.from_index(block.emit("linalg.index 0 : index", torch.int64).name)
    value = _generic([(ir.empty([size], torch.int64), ["d0"])], ["parallel"], block, position)
    value.is_iota = True
    return Tensor(value, tuple((Part(size, 0),) if d == dim % rank else () for d in range(rank)))


def store(x: Tensor) -> Value:
    """A value with just the tensor's shape."""
    parts = list(itertools.chain(*x.dims))
    value = x.value
    if value.number is not None:
        return _fill(x.ir, value.number, x.dtype, x.shape)
    if [part.axis for part in parts] != list(range(len(value.shape))):
        apart = Tensor(value, tuple((part,) for part in parts))
        value = _loop_over(lambda element: element, [apart], x.dtype, keeps_broadcasts=False).value
    merged = [dim for dim in x.dims if dim]
    value = regroup(value, [product(sizes_in(dim)) for dim in merged], list(map(len, merged)))
    return regroup(value, x.shape, counts_with_units(x.shape))


def unpack(x: Tensor, single: Collection[int]) -> tuple[Value, list[int]]:
    """A value with one axis for each dimension in `single`, and for each part of the others.

    Also gives the number of axes of each dimension.
    """
    groups = [
        [dim] if position in single else [(part,) for part in dim]
        for position, dim in enumerate(x.dims)
    ]
    return store(Tensor(x.value, tuple(itertools.chain(*groups)))), list(map(len, groups))


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    before = x.shape
    if 0 in shape or 0 in before:
        result = constant(x.ir, 0, x.dtype, shape)
    else:
        result = (
            reshape_parts(x, shape)
            or _reshape_as_in_example(x, shape)
            or _reshape_through_one_axis(x, shape)
        )
    result.origin = Origin(x, lambda x: reshape(x, shape), lambda _, new: reshape(new, before))
    return result


def _reshape_as_in_example(x: Tensor, shape: Sequence[Size]) -> Tensor | None:
    """Sizes from different arguments are different symbols, even if they are always equal."""
    symbols = x.ir.symbols
    parts = list(itertools.chain(*x.dims))
    dims: list[Dim] = []
    for size in shape:
        count, wanted = 0, symbols.example(size)
        while wanted is None or symbols.example(product(sizes_in(tuple(parts[:count])))) != wanted:
            if (count := count + 1) > len(parts):
                return None
        dims.append(tuple(parts[:count]))
        del parts[:count]
    pairs = zip(dims, shape, strict=True)
    fits = not parts and all(symbols.assume_equal(product(sizes_in(d)), size) for d, size in pairs)
    return Tensor(x.value, tuple(dims)) if fits else None


def _reshape_through_one_axis(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Dimensions at either end that don't change are left as they are."""
    old, new = list(x.shape), list(shape)
    lead = 0
    while min(len(old), len(new)) > 1 and old[0] == new[0]:
        lead += 1
        del old[0], new[0]
    while min(len(old), len(new)) > 1 and old[-1] == new[-1]:
        del old[-1], new[-1]
    middle = tuple(itertools.chain(*x.dims[lead : lead + len(old)]))
    x = Tensor(x.value, (*x.dims[:lead], middle, *x.dims[lead + len(old) :]))
    if middle and (sizes := [size for size in new if size != 1]):
        x = split_parts(view(*unpack(x, [lead])), {(lead, 0): sizes})
    else:
        # Sizes that are known to be 1 on one side only.
        value, counts = unpack(x, [lead])
        axis = sum(counts[:lead])
        sizes = [*value.shape[:axis], product(new), *value.shape[axis + 1 :]]
        x = view(x.ir.value(f"tensor.cast {value.name} : {value.type} to ", sizes, x.dtype), counts)
    parts = iter(x.dims[lead])
    dims = [() if size == 1 else (next(parts),) for size in new]
    return Tensor(x.value, (*x.dims[:lead], *dims, *x.dims[lead + 1 :]))


def _common_parts(ir: Builder, dims: Sequence[Dim], is_reduced: bool) -> tuple[Size, ...]:
    options = [sizes_in(dim) for dim in dims if not is_broadcast(dim)] or [sizes_in(dims[0])]
    finest = max(options, key=lambda sizes: (len(sizes), all(map(is_static, sizes))))
    if len(finest) < 2 or all(
        len(sizes) == len(finest) and all(map(ir.symbols.assume_equal, sizes, finest))
        for sizes in options
    ):
        return finest
    # To keep heads apart in a projection would only reshape its weights.
    if not (is_reduced and all(map(is_static, finest))):
        shares = [share_out(finest, sizes) for sizes in options]
        if all(share and sum(map(len, share)) == len(finest) for share in shares):
            return finest
    return (product(finest),)


def _merge(x: Tensor, position: int) -> Tensor:
    """Makes one dimension a single part. What the others broadcast is not stored."""

    def is_stored(dim: int, part: Part) -> bool:
        return dim == position or part.axis is not None

    stored = (tuple(p for p in parts if is_stored(dim, p)) for dim, parts in enumerate(x.dims))
    merged = view(*unpack(Tensor(x.value, tuple(stored)), [position]))
    dims = list(merged.dims)
    for dim, parts in enumerate(x.dims):
        if dim != position:
            new = iter(dims[dim])
            dims[dim] = tuple(next(new) if is_stored(dim, part) else part for part in parts)
    return Tensor(merged.value, tuple(dims))


def _with_parts(x: Tensor, position: int, sizes: tuple[Size, ...]) -> Tensor:
    dim = x.dims[position]
    if is_broadcast(dim):
        return Tensor(x.value, (*x.dims[:position], broadcast_dim(*sizes), *x.dims[position + 1 :]))
    if len(dim) > len(sizes):
        return _merge(x, position)
    if len(dim) == len(sizes):
        return x
    shares = share_out(sizes, sizes_in(dim))
    assert shares is not None
    return split_parts(x, {(position, i): [s for _, s in share] for i, share in enumerate(shares)})


def align(
    tensors: Sequence[Tensor], dims: Collection[int], reduced: Collection[int] = ()
) -> list[Tensor]:
    """Gives each of `dims` the same parts in all tensors."""
    aligned = list(tensors)
    for dim in dims:
        sizes = _common_parts(aligned[0].ir, [x.dims[dim] for x in aligned], dim in reduced)
        aligned = [_with_parts(x, dim, sizes) for x in aligned]
    return aligned


def _indices(x: Tensor, loops: Sequence[tuple[int, int]]) -> list[str]:
    terms: list[list[str]] = [[] for _ in x.value.shape]
    for loop, (dim, position) in enumerate(loops):
        part = x.dims[dim][position]
        if part.axis is not None:
            terms[part.axis].append(f"d{loop}" if part.step == 1 else f"d{loop} * {part.step}")
    return [" + ".join(summands) or "0" for summands in terms]


def _loop_over(
    body: Callable[..., Scalar],
    tensors: Sequence[Tensor],
    dtype: torch.dtype,
    reduced: Collection[int] = (),
    combiner: Combiner | None = None,
    keeps_broadcasts: bool = True,
) -> Tensor:
    """The tensors are aligned. What all of them broadcast, so does the result."""
    ir = tensors[0].ir
    loops: list[tuple[int, int]] = []
    shape: list[Size] = []
    sizes, dims, axes = [], [], []
    for dim, parts in enumerate(tensors[0].dims):
        kept = []
        for position in range(len(parts)):
            size = max((x.dims[dim][position].size for x in tensors), key=is_static)
            is_read = any(x.dims[dim][position].axis is not None for x in tensors)
            if keeps_broadcasts and not is_read and dim not in reduced:
                kept.append(Part(size))
                continue
            if dim not in reduced:
                kept.append(Part(size, len(shape)))
                shape.append(size)
                axes.append(f"d{len(loops)}")
            loops.append((dim, position))
            sizes.append(size)
        dims.append(tuple(kept))

    block = Block(ir)
    operands: list[tuple[Value, Sequence[str]]] = []
    elements = []
    for x in tensors:
        if x.value.number is not None:
            elements.append(block.number(x.value.number, x.dtype))
        else:
            elements.append(Scalar(block, f"%a{len(operands)}", x.dtype))
            operands.append((x.value, _indices(x, loops)))
    for loop, size in enumerate(sizes):
        # A loop takes its extent from an axis that it runs along.
        if all(f"d{loop}" not in indices for indices in [axes, *(i for _, i in operands)]):
            operands.append((iota(ir, size).value, [f"d{loop}"]))
    result = body(*elements).to(dtype)
    if combiner is None:
        output = ir.empty(shape, dtype)
    else:
        output = _fill(ir, combiner.identity(dtype), dtype, shape)
        result = combiner.combine(Scalar(block, f"%a{len(operands)}", dtype), result)
    iterators = ["reduction" if dim in reduced else "parallel" for dim, _ in loops]
    return Tensor(_generic([*operands, (output, axes)], iterators, block, result), tuple(dims))


def _broadcast_all(tensors: Sequence[Tensor]) -> list[Tensor]:
    shape = broadcast_shape(tensors)
    return [broadcast(x, shape) for x in tensors]


def compute(body: Callable[..., Scalar], *tensors: Tensor, dtype: Any = None) -> Tensor:
    """`body` of each element. Tensors broadcast, and the result has the first's type by default."""
    operands = _broadcast_all(tensors)
    return _loop_over(body, align(operands, range(operands[0].rank)), dtype or tensors[0].dtype)


def reduce(
    combiner: Combiner,
    dims: Collection[int],
    *tensors: Tensor,
    term: Callable[..., Scalar] = lambda element: element,
    dtype: Any = None,
) -> Tensor:
    """Combines `term` of each element over `dims`, which remain with size 1."""
    operands = _broadcast_all(tensors)
    rank = operands[0].rank
    reduced = {dim % rank for dim in dims} if rank else set()
    operands = align(operands, range(rank), reduced)
    return _loop_over(term, operands, dtype or tensors[0].dtype, reduced, combiner)


def sum_products(dims: Collection[int], a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """A contraction in `dtype`. Narrower operands are extended as they are read, not stored."""
    return reduce(SUM, dims, a, b, term=lambda a, b: a.to(dtype) * b, dtype=dtype)


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    if x.dtype == dtype:
        return x
    if isinstance(x.value.number, int) and x.value.number in (0, 1):
        return constant(x.ir, x.value.number, dtype, x.shape)
    result = compute(lambda element: element, x, dtype=dtype)
    if result.dims == x.dims and x.value.number is None:
        result.value.cast_from = x.value
    return result
