"""JAX's operations, on operands whose sizes do not divide by the mesh."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import check, normal
from jax import lax
from jax.scipy import special
from jax.sharding import PartitionSpec as P

X, IMAGES = normal(7, 10), normal(3, 9, 8, 4)
INTEGERS = (normal(7, 10) * 5).astype(np.int32)
UNSIGNED = X.view(np.uint32)
# With a repeat, a negative entry, and one that is out of range.
ROWS = np.array([4, 0, -2, 4, 9], np.int32)
ODD = np.float32([[np.nan, 1, -0.0, 0, np.inf, -np.inf, 3e9, -3e9, 2.5, -2.5, 1]] * 3)


def check_split(function, *arguments):
    """The first argument is split on its two leading dimensions, and the others on their last."""
    first, *others = map(np.ndim, arguments)
    specs = [P(*[None] * (rank - 1), ("b", "a")) if rank else P() for rank in others]
    return check(function, arguments, (P(*"ab"[:first]), *specs))


def with_gradients(function):
    def both(*arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, pull_back(result)

    return both


def convolve(x, w, strides=(1, 1), padding="SAME", **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **options)


def test_branches():
    def branches(x, k):
        return lax.cond(k > 0, jnp.tanh, jnp.flip, x), lax.switch(k, [jnp.sin, jnp.sort, abs], x)

    for k in -1, 1, 5:
        check_split(branches, X, k)


@pytest.mark.parametrize("size", [1, 2, 7, 8])
def test_associative_scans(size):
    def scans(x):
        return lax.associative_scan(jnp.add, x), lax.associative_scan(jnp.maximum, x, reverse=True)

    check_split(with_gradients(scans), normal(size, 3))


def test_ops_on_nothing():
    def on_nothing(x):
        none = lax.slice(x, (7, 0), (7, 10), (2, 1))
        return (
            none,
            lax.pad(none, 2.0, [(1, 2, 3), (0, 0, 1)]),
            lax.pad(x, 2.0, [(-13, 3, 1), (1, 0, 0)]),
            lax.pad(x, 2.0, [(-1, -11, 1), (1, 0, 0)]),
            lax.pad(x, 2.0, [(3, -7, 0), (1, 0, 0)]),
            lax.concatenate([x, none], 0),
            lax.dynamic_update_slice(x, none, (7, 0)),
            lax.dynamic_slice(x, (7, 0), (0, 10)),
            none.T @ none,
        )

    check_split(on_nothing, X)


def test_while_loops():
    def halve(x):
        return lax.while_loop(lambda c: abs(c[0]).sum() > 1, lambda c: (c[0] / 2, c[1] + 1), (x, 0))

    def loops(x, n):
        by_twos = lax.while_loop(lambda c: c[0] < 7, lambda c: (c[0] + 2, c[1] * 2), (0, x))
        counted = [lax.fori_loop(2, end, lambda k, c: c * k, x) for end in (n, 5, 1)]
        return halve(x), jax.vmap(halve)(x), by_twos, counted

    check_split(loops, X, 4)


def test_scans_have_a_known_length():
    def layers(x, weights):
        layer = jax.checkpoint(lambda h, w: (jnp.tanh(h @ w), h.sum(0)))
        return lax.scan(layer, x, weights, reverse=True)

    plan = check_split(with_gradients(layers), X, normal(3, 10, 10) / 3)
    assert 3 in [collective.count for collective in plan.collectives]


def test_cumulative_ops():
    def running(x, n, u):
        floats = x.cumsum(0), lax.cummax(x, 1, reverse=True), x.cumprod(1), lax.cumlogsumexp(x, 1)
        return floats, n.cumsum(), lax.cummin(n, 0), lax.cummax(u, 0), lax.cummin(u, 1)

    check_split(running, X, INTEGERS, UNSIGNED)


def test_sorting():
    def sorts(odd, n, u):
        stable = jnp.argsort(odd), jnp.argsort(odd, descending=True), jnp.lexsort((u, n))
        return stable, jnp.sort(odd), jnp.sort(u, 0), jnp.sort(n[:, :1]), jnp.unique(n, size=20)

    check_split(sorts, ODD, INTEGERS, UNSIGNED)


def test_selection():
    def best(odd, n, x):
        top = lax.top_k(odd, 5), lax.top_k(n, 10), lax.top_k(n.ravel(), 60), lax.top_k(n, 0)
        gradient = jax.grad(lambda x: lax.top_k(x, 3)[0].prod())(x)
        return top, gradient, lax.approx_min_k(x, 2, 0), odd.argmax(1), n.argmin(0), n.argmax()

    check_split(best, ODD, INTEGERS, X)


def test_gathers():
    def gathers(x):
        along = jnp.take_along_axis(x, abs(INTEGERS) % 10, 1)
        windows = jax.vmap(lambda row, k: lax.dynamic_slice(row, (k,), (4,)))(x[:5], ROWS)
        return x[ROWS], x[:, ROWS], x[ROWS, ROWS], along, windows, x[::-1, 1::3]

    check_split(with_gradients(gathers), X)


@pytest.mark.parametrize("action", ["set", "add", "subtract", "multiply", "min", "max"])
def test_scatters(action):
    def scatters(x, rows):
        def update(table, index):
            return getattr(table.at[index], action)(jnp.cos(table[index].cumsum(-1)))

        indices = [rows, (..., rows), (rows, rows), (rows, slice(2, 5)), rows[0], np.s_[1:6:2, 3]]
        return [update(x, index) for index in indices], jax.vmap(update)(x[:5], rows[:, None])

    check_split(scatters, X, ROWS)


def test_windows_that_are_partly_outside():
    def windows(x, starts):
        numbers = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
        updates = x.ravel()[:30].reshape(5, 2, 3)
        return [each(x, starts, updates, numbers) for each in (lax.scatter, lax.scatter_add)]

    check_split(windows, X, np.int32([[0, 0], [6, 1], [2, 8], [-1, 4], [5, 7]]))


def test_unsigned_indices():
    def index(x, k):
        return x[k], x.at[k].add(1.0), x.at[k].set(1.0), lax.dynamic_slice(x, (k[0],), (3,))

    for k in np.uint8([200, 3, 255]), np.uint32([2**31 + 5, 3, 2**32 - 1]):
        check_split(index, normal(300), k)


def test_slices_and_pads():
    def moves(x, k):
        dynamic = lax.dynamic_update_slice(x, x[:2, :3], (k, k + 9)), jnp.roll(x, k, 0), x[k]
        pads = jnp.pad(x, 3, "reflect"), lax.pad(x, 1.0, [(-1, 2, 1), (2, -3, 2)])
        return dynamic, pads, jnp.tile(x, (2, 2)), jnp.tril(x), jnp.diag(x), jnp.split(x, 2, 1)

    check_split(moves, X, 5)


def test_integers():
    def arithmetic(u, n):
        unsigned = u // 7, u % 9, u >> 3, u // 0, u.max(0), u.argmax(1), u.astype(np.float32)
        narrow = u.astype(np.uint8)
        products = jnp.dot(narrow, narrow.T, preferred_element_type=np.int32), n @ n.T
        return unsigned, products, n // n[::-1], n << 40, (n > 0) @ (n < 0).T, lax.clz(u)

    check_split(arithmetic, UNSIGNED, INTEGERS)


def test_floats():
    def functions(odd, x):
        edges = [odd.astype(type) for type in (np.int32, np.uint32, bool, jnp.bfloat16)]
        edges += [f(odd) for f in (jnp.round, jnp.sign, jnp.isfinite, jax.nn.relu, jax.nn.sigmoid)]
        smooth = [f(x) for f in (special.erf, special.gammaln, jnp.arcsinh, jax.nn.softmax)]
        half = x.astype(jnp.bfloat16)
        return edges, smooth, x.view(np.uint8), jnp.dot(half, half.T, precision="BF16_BF16_F32")

    check_split(functions, ODD, X)


def test_a_product_is_rounded_only_at_its_end():
    """Neither operand fits f16, but their product does."""
    check_split(lambda a, b: lax.dot(a, b, preferred_element_type=np.float16), X * 1e6, X.T / 1e6)


def test_empty_tensors():
    def empties(x):
        return x[:0].sum(0), x.sum(()), x[:, :0] @ x[:, :0].T, jnp.sort(x[:0]), x[:0] * 2

    check_split(empties, X)


@pytest.mark.parametrize("key", [jax.random.key(1), jax.random.key(1, impl="rbg")])
def test_random(key):
    def draws(key):
        first, second = jax.random.split(key)
        chosen = jax.random.permutation(second, 11), jax.random.categorical(second, X)
        return second, jax.random.normal(first, (7, 10)), chosen

    check(draws, (key,), P(), (None, P("a", "b"), P("a")))


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ((3, 3, 4, 6), {"strides": (2, 2)}),
        ((3, 2, 4, 6), {"rhs_dilation": (2, 2), "padding": "VALID"}),
        ((3, 3, 4, 6), {"lhs_dilation": (2, 1), "padding": [(-1, 2), (4, -2)]}),
        ((3, 3, 1, 8), {"feature_group_count": 4}),
        ((3, 3, 2, 6), {"feature_group_count": 2}),
    ],
)
def test_convolutions(kernel, options):
    check_split(with_gradients(lambda x, w: convolve(x, w, **options)), IMAGES, normal(*kernel))


@pytest.mark.parametrize(("op", "initial"), [(lax.max, -np.inf), (lax.min, np.inf), (lax.add, 0.0)])
def test_pooling(op, initial):
    def pool(x):
        return lax.reduce_window(x, initial, op, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")

    # Rounding makes ties.
    check_split(with_gradients(pool), IMAGES.round())


@pytest.mark.parametrize("op", [lax.add, lax.mul])
def test_the_initial_value_counts_once_in_a_padded_window(op):
    check_split(lambda x: lax.reduce_window(x, 1.5, op, (2, 3), (1, 2), "SAME"), X)


def random_indexing(rng):
    """A scatter's operands, and the dimension numbers of it and of the matching gather."""
    shape = rng.integers(1, 6, rng.integers(1, 4))
    roles = rng.choice(["window", "collapsed", "batch"], len(shape))
    window, collapsed, batch = (
        tuple(np.flatnonzero(roles == role).tolist()) for role in ("window", "collapsed", "batch")
    )
    started = tuple(d for d in rng.permutation(window + collapsed).tolist() if rng.random() < 0.7)
    sizes = [
        rng.choice([n, rng.integers(1, n + 1)]) if d in window else 1 for d, n in enumerate(shape)
    ]
    outer = [*rng.integers(1, 4, rng.integers(0, 2)), *shape[list(batch)]]
    starts = rng.integers(-1, 4, [*outer, len(started)], np.int32)
    offsets = tuple(sorted(rng.permutation(len(outer) + len(window))[: len(window)].tolist()))
    fields = offsets, collapsed, started, batch, tuple(range(len(outer) - len(batch), len(outer)))
    return normal(*shape), starts, sizes, fields


@pytest.mark.parametrize("seed", range(8))
def test_any_dimension_numbers(seed):
    table, starts, sizes, fields = random_indexing(np.random.default_rng(seed))

    def index(table, starts):
        updates = lax.gather(table, starts, lax.GatherDimensionNumbers(*fields), sizes, mode="clip")
        numbers = lax.ScatterDimensionNumbers(*fields)
        return (
            updates,
            lax.scatter_add(table, starts, updates, numbers),
            lax.scatter(table, starts, updates * 3, numbers),
        )

    check(index, (table, starts), (P(*"ab"[: table.ndim]), P(*"b"[: starts.ndim - 1])))
