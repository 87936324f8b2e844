"""Ops that jaxlib can't turn into linalg, written in JAX with ops that it can."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@functools.lru_cache(maxsize=256)
def lower(
    function: Callable[..., object],
    types: tuple[jax.ShapeDtypeStruct, ...],
    *options: Hashable,
) -> str:
    """The StableHLO of `function(*options, *operands)`."""
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.enable_x64(jax.config.x64_enabled or any(type.dtype.itemsize == 8 for type in types)),
        jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())),
    ):
        traced = jax.jit(functools.partial(function, *options), keep_unused=True).trace(*types)
        return traced.lower(lowering_platforms=("cpu",)).as_text()


def _serrate_op(name: str, like: Array, operands: Sequence[Array], attributes: str) -> Array:
    result = jax.ShapeDtypeStruct(like.shape, like.dtype)
    return jax.ffi.ffi_call(f"serrate.{name}", result)(*operands, attributes=f"{{{attributes}}}")


def _i64_array(values: Sequence[int]) -> str:
    return f"array<i64: {', '.join(map(str, values))}>" if values else "array<i64>"


def scan(combiner: int, dimension: int, reverse: bool, x: Array) -> Array:
    attributes = f"combiner = {combiner} : i32, dim = {dimension}{', reverse' if reverse else ''}"
    return _serrate_op("scan", x, [x], attributes)


@dataclass(frozen=True)
class ScatterDimensions:
    """The fields of StableHLO's attribute."""

    update_window_dims: tuple[int, ...]
    inserted_window_dims: tuple[int, ...]
    input_batching_dims: tuple[int, ...]
    scatter_indices_batching_dims: tuple[int, ...]
    scattered_dims_to_operand_dims: tuple[int, ...]


class _Scatter:
    """Says where each update goes as `serrate.scatter` does: a dimension of the table either runs
    along one of the updates', or has a tensor of positions.
    """

    def __init__(
        self, numbers: ScatterDimensions, table: Array, starts: Array, updates: Array
    ) -> None:
        outer = [d for d in range(updates.ndim) if d not in numbers.update_window_dims]
        collapsed = numbers.inserted_window_dims + numbers.input_batching_dims
        spanned = [d for d in range(table.ndim) if d not in collapsed]
        window = dict(zip(spanned, numbers.update_window_dims, strict=True))
        batches = (outer[d] for d in numbers.scatter_indices_batching_dims)
        along = window | dict(zip(numbers.input_batching_dims, batches, strict=True))
        started = numbers.scattered_dims_to_operand_dims

        self.dims = [
            along[d] if d in along and d not in started and updates.shape[along[d]] == size else -1
            for d, size in enumerate(table.shape)
        ]
        if -1 not in self.dims:
            self.dims[0] = -1
        indexed = [d for d, dim in enumerate(self.dims) if dim == -1]
        self.index_dims = sorted({*outer, *(along[d] for d in indexed if d in along)})
        self.shape = tuple(updates.shape[d] for d in self.index_dims)

        if starts.dtype.itemsize < 4:
            starts = starts.astype(np.int32)
        kind = np.dtype(f"i{starts.dtype.itemsize}")
        starts = lax.bitcast_convert_type(starts, kind)
        fits = jnp.ones(self.shape, bool)
        positions = {d: jnp.zeros(self.shape, kind) for d in indexed}
        for column, d in enumerate(started):
            start = lax.index_in_dim(starts, column, starts.ndim - 1, keepdims=False)
            positions[d] = lax.broadcast_in_dim(start, self.shape, self._among_indices(outer))
            room = table.shape[d] - (updates.shape[window[d]] if d in window else 1)
            fits &= (positions[d] >= 0) & (positions[d] <= room)
        for d in positions.keys() & along.keys():
            positions[d] += lax.broadcasted_iota(kind, self.shape, self.index_dims.index(along[d]))
        self.positions = list(positions.values())
        # XLA drops all of a window that is partly outside.
        if any(d in window for d in started):
            self.positions[0] = jnp.where(fits, self.positions[0], -1)

    def _among_indices(self, dims: Sequence[int]) -> list[int]:
        return [self.index_dims.index(d) for d in dims]

    def combine(self, combiner: int, table: Array, updates: Array) -> Array:
        return self._emit(combiner, table, updates, self.dims, self.index_dims)

    def overwrite(self, table: Array, updates: Array, max_combiner: int) -> Array:
        """Finds the last update to each entry and gathers it, since both steps can be sharded."""
        count = math.prod(self.shape)
        kept = [d for d, dim in enumerate(self.dims) if dim == -1 or dim in self.index_dims]
        winners = self._emit(
            max_combiner,
            jnp.full([table.shape[d] for d in kept], -1, np.int32),
            sum(
                lax.broadcasted_iota(np.int32, self.shape, d) * math.prod(self.shape[d + 1 :])
                for d in range(len(self.shape))
            )
            + jnp.zeros(self.shape, np.int32),
            [-1 if self.dims[d] == -1 else self.index_dims.index(self.dims[d]) for d in kept],
            range(len(self.shape)),
        )
        source = [self.dims.index(d) if d in self.dims else -1 for d in range(updates.ndim)]
        positions = []
        for d, size in zip(self.index_dims, self.shape, strict=True):
            count //= size
            if source[d] == -1:
                positions.append(lax.rem(lax.div(winners, np.int32(count)), np.int32(size)))
        if positions:
            attributes = f"dims = {_i64_array(source)}, index_dims = {_i64_array(kept)}"
            chosen = _serrate_op("gather", table, [updates, *positions], attributes)
        else:
            chosen = lax.broadcast_in_dim(updates, table.shape, source)
        return lax.select(lax.broadcast_in_dim(winners >= 0, table.shape, kept), chosen, table)

    def _emit(
        self,
        combiner: int,
        table: Array,
        updates: Array,
        dims: Sequence[int],
        index_dims: Sequence[int],
    ) -> Array:
        attributes = (
            f"combiner = {combiner} : i32, dims = {_i64_array(dims)}, "
            f"index_dims = {_i64_array(index_dims)}"
        )
        return _serrate_op("scatter", table, [updates, table, *self.positions], attributes)


def scatter(
    numbers: ScatterDimensions,
    action: str,
    combiner: int,
    table: Array,
    starts: Array,
    updates: Array,
) -> Array:
    """`action` is "combine", "subtract" with a sum as `combiner`, or "set" with a maximum."""
    if table.size == 0 or updates.size == 0:
        return table
    if table.ndim == 0:
        # With no dimension there is nothing to index.
        numbers = ScatterDimensions((), (0,), (), (), ())
        return scatter(numbers, action, combiner, table[None], starts, updates)[0]
    layout = _Scatter(numbers, table, starts, updates)
    if action == "set":
        return layout.overwrite(table, updates, combiner)
    return layout.combine(combiner, table, -updates if action == "subtract" else updates)


def _ordered(x: Array, canonical: bool) -> Array:
    """Integers in the order of `x`. If `canonical`, zeros are equal, and every NaN is greatest."""
    if x.dtype == bool:
        return x.astype(np.int8)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    bits = lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))
    greatest = jnp.iinfo(bits.dtype).max
    keys = jnp.where(bits < 0, bits ^ greatest, bits)
    return jnp.where(x != x, greatest, jnp.where(x == 0, 0, keys)) if canonical else keys


def _argsort(keys: Array, dimension: int, count: int | None = None) -> Array:
    """The positions of the first `count` keys in order, or of all. Equal ones keep their order."""
    if jnp.issubdtype(keys.dtype, jnp.unsignedinteger):
        signed = lax.bitcast_convert_type(keys, np.dtype(f"i{keys.dtype.itemsize}"))
        keys = signed ^ jnp.iinfo(signed.dtype).min
    shape = list(keys.shape)
    shape[dimension] = shape[dimension] if count is None else count
    attributes = f"dim = {dimension}" + ("" if count is None else f", first = {count} : index")
    return _serrate_op("sort", jnp.zeros(shape, np.int32), [keys], attributes)


def _take(x: Array, order: Array, dimension: int) -> Array:
    dims = [-1 if d == dimension else d for d in range(x.ndim)]
    attributes = f"dims = {_i64_array(dims)}, index_dims = {_i64_array(range(x.ndim))}"
    return _serrate_op("gather", jnp.zeros(order.shape, x.dtype), [x, order], attributes)


def sort(dimension: int, key_count: int, *operands: Array) -> list[Array]:
    order = _argsort(_ordered(operands[key_count - 1], True), dimension)
    for keys in reversed(operands[: key_count - 1]):
        keys = _take(_ordered(keys, True), order, dimension)
        order = _take(order, _argsort(keys, dimension), dimension)
    return [_take(x, order, dimension) for x in operands]


def sort_descending(dimension: int, *operands: Array) -> list[Array]:
    order = _argsort(~_ordered(operands[0], True), dimension)
    return [_take(x, order, dimension) for x in operands]


def top_k(k: int, dimension: int, takes_least: bool, x: Array) -> tuple[Array, Array]:
    order = _argsort(_ordered(x, False) if takes_least else ~_ordered(x, False), dimension, k)
    return _take(x, order, dimension), order


def choose(table: tuple[int, ...], shards: Array, index: Array) -> Array:
    """The shard that entry `index` of `table` numbers, or zeros if that entry is -1."""
    number = lax.dynamic_index_in_dim(np.array(table, np.int32), index, keepdims=False)
    shard = lax.dynamic_index_in_dim(shards, number, keepdims=False, allow_negative_indices=False)
    return shard if min(table) >= 0 else lax.select(number >= 0, shard, jnp.zeros_like(shard))


def select_and_scatter(
    takes_greatest: bool,
    window: tuple[int, ...],
    strides: tuple[int, ...],
    padding: tuple[tuple[int, int], ...],
    x: Array,
    source: Array,
    initial: Array,
) -> Array:
    """The gradient of pooling: each window's first extreme gets that window's entry of `source`."""
    if source.size == 0:
        return jnp.full(x.shape, initial)
    never = jnp.array(-np.inf if takes_greatest else np.inf, x.dtype)
    padded = lax.pad(x, never, [(low, high, 0) for low, high in padding])
    corners = list(itertools.product(*map(range, window)))
    spans = [(count - 1) * stride + 1 for count, stride in zip(source.shape, strides, strict=True)]

    def entries_at(corner: Sequence[int]) -> Array:
        return lax.slice(padded, corner, np.add(corner, spans), strides)

    best, chosen = entries_at(corners[0]), jnp.zeros(source.shape, np.int32)
    for number, corner in enumerate(corners[1:], 1):
        entries = entries_at(corner)
        stays = best >= entries if takes_greatest else best <= entries
        best, chosen = lax.select(stays, best, entries), jnp.where(stays, chosen, number)

    total = jnp.full(x.shape, initial)
    for number, corner in enumerate(corners):
        lows = np.subtract(corner, [low for low, _ in padding])
        spread = zip(lows, np.subtract(x.shape, spans) - lows, np.subtract(strides, 1), strict=True)
        share = jnp.where(chosen == number, source, 0)
        total += lax.pad(share, jnp.zeros((), source.dtype), list(spread))
    return total
