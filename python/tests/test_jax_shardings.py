"""The shardings that JAX's arrays carry, explicit meshes, shard_map and shard_alike."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import assert_same, normal
from jax import lax
from jax.experimental.shard_alike import shard_alike
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import serrate

AUTO = jax.make_mesh((2, 3), ("a", "b"), (AxisType.Auto,) * 2)
EXPLICIT = jax.make_mesh((2, 3), ("a", "b"))
FOUR = jax.make_mesh((4,), ("c",), (AxisType.Auto,), devices=jax.devices()[:4])
X, W = normal(12, 6), normal(6, 6)


def put(x, mesh, *spec, **more):
    return jax.device_put(x, NamedSharding(mesh, P(*spec, **more)))


def shapes(values):
    return [value.local_shape for value in values]


def kinds(plan):
    return [(collective.kind, collective.axes) for collective in plan.collectives]


def check(function, *arguments, mesh=None, context=None):
    """Returns the plan. `context` is the mesh that JAX itself needs to be set."""
    program = serrate.from_jax(function, arguments, mesh)
    with jax.set_mesh(context):
        expected = jax.jit(function)(*arguments)
    assert_same(program(*arguments), jax.device_put(jax.device_get(expected)))
    assert not program.plan().remarks
    return program.plan()


def test_arrays_and_shapes_bring_their_shardings():
    plan = check(jnp.matmul, put(X, AUTO, "a", "b"), W)
    assert shapes(plan.arguments) == [[6, 2], [2, 6]]
    uneven = jax.ShapeDtypeStruct((5, 7), np.float32, sharding=NamedSharding(AUTO, P("b", "a")))
    program = serrate.from_jax(jnp.cumsum, (uneven,))
    assert shapes(program.plan().arguments) == [[2, 4]]
    assert_same(program(normal(5, 7)), jnp.cumsum(normal(5, 7)))


def test_specs_and_meshes_that_are_given_come_first():
    x = put(X, AUTO, "a")
    assert shapes(serrate.from_jax(abs, (x,), None, P(None, "b")).plan().arguments) == [[12, 2]]
    assert shapes(serrate.from_jax(abs, (x,), serrate.Mesh(a=4)).plan().arguments) == [[3, 6]]
    with pytest.raises(serrate.Error, match=r"Mesh\(c=4\) has no axis 'a'"):
        serrate.from_jax(abs, (x,), serrate.Mesh(c=4))
    with pytest.raises(serrate.Error, match="from_jax needs a mesh"):
        serrate.from_jax(abs, (X,))


@pytest.mark.parametrize("mesh", [AUTO, EXPLICIT])
def test_a_large_constant_keeps_its_sharding(mesh):
    table = put(normal(6, 60), mesh, None, "b")
    plan = check(lambda x: x @ table, put(X, mesh, "a"), context=mesh)
    assert shapes(plan.arguments) == [[6, 6], [6, 20]]


def test_out_sharding_and_reshard():
    def loss(w, x):
        y = jnp.dot(x, w, out_sharding=P("a", "b"))
        return jnp.tanh(jax.reshard(y, P("b"))).sum(), jnp.ones((6, 2), out_sharding=P("b", "a"))

    arguments = put(W, EXPLICIT, "b"), put(X, EXPLICIT, "a", "b")
    plan = check(jax.value_and_grad(loss, has_aux=True), *arguments, context=EXPLICIT)
    assert shapes(plan.results) == [[], [2, 1], [2, 6]]
    for mesh in EXPLICIT, serrate.Mesh(a=2, b=3):
        program = serrate.from_jax(loss, (W, X), mesh, (P("b"), P("a", "b")))
        assert_same(program(W, X)[0], jnp.tanh(X @ W).sum())
        assert kinds(program.plan())[0] == ("reduce_scatter", ["b"])


def test_rewrites_see_through_the_constraints_of_an_explicit_mesh():
    def function(x, key):
        total, rows = lax.scan(lambda c, row: (c + row.sum(), row * c), 0.0, x.T)
        noise = jax.random.normal(key, x.shape, out_sharding=P("a"))
        return total, rows, jnp.sort(x, 1), jnp.cumsum(x, 1) + noise, x.argmax(1)

    x = put(X, EXPLICIT, "a")
    with jax.set_mesh(EXPLICIT):
        program = serrate.from_jax(function, (x, jax.random.key(1)))
    assert "scf.for" in program.mlir
    assert "scf.while" not in program.mlir
    with jax.set_mesh(EXPLICIT):
        expected = jax.device_get(jax.jit(function)(x, jax.random.key(1)))
    assert_same(program(x, jax.random.key(1)), jax.device_put(expected))


def test_unreduced_axes_are_summed_once():
    def function(x, w):
        product = functools.partial(jnp.dot, out_sharding=P("a", unreduced={"b"}))
        return jax.reshard(product(x, w) + product(x * x, w), P("a"))

    plan = check(function, put(X, EXPLICIT, "a", "b"), put(W, EXPLICIT, "b"), context=EXPLICIT)
    assert kinds(plan) == [("all_reduce", ["b"])]


def test_an_unreduced_argument():
    product = jnp.dot(
        put(X, EXPLICIT, None, "b"),
        put(W, EXPLICIT, "b"),
        out_sharding=NamedSharding(EXPLICIT, P(unreduced={"b"})),
    )
    program = serrate.from_jax(lambda y: jax.reshard(y, P("b")), (product,))
    assert_same(program(product), jnp.dot(X, W))
    assert kinds(program.plan()) == [("reduce_scatter", ["b"])]


def test_what_explicit_axes_refuse_is_decided_by_serrate():
    x, w = normal(5, 7), normal(7, 2)
    program = serrate.from_jax(jnp.matmul, (x, w), EXPLICIT, (P("a", "b"), P("b")))
    assert_same(program(x, w), jnp.matmul(x, w))
    assert kinds(program.plan()) == [("all_reduce", ["b"])]


def test_shard_alike():
    def function(x, y):
        return shard_alike(x, y * 2)[1]

    x = put(X, AUTO, "b", "a")
    assert shapes(check(function, x, X).arguments) == [[4, 3], [4, 3]]
    gradient = jax.grad(lambda y, x: jnp.sum(function(x, y) ** 2))
    assert shapes(check(gradient, X, x).results) == [[4, 3]]


def test_shard_alike_twice_makes_two_groups():
    def function(x, y, z, u, v):
        return shard_alike(shard_alike(x, y)[1], z)[1], jax.jit(shard_alike)(u, v)[1]

    plan = check(function, put(X, AUTO, "a"), X, X, put(X, AUTO, None, "b"), X)
    assert shapes(plan.results) == [[6, 6], [12, 2]]


def ring(axis, size):
    return functools.partial(
        lax.ppermute, axis_name=axis, perm=[(i, (i + 1) % size) for i in range(size)]
    )


def every_collective(x, axis):
    size = lax.axis_size(axis)
    return [
        lax.psum(x, axis) * x,
        lax.pmean(x, axis) + lax.axis_index(axis),
        lax.pmax(lax.stop_gradient(x), axis) * x - lax.pmin(lax.stop_gradient(x), axis),
        lax.all_gather(x, axis, axis=1, tiled=True),
        lax.all_gather(x, axis)[-1],
        lax.psum_scatter(x, axis, scatter_dimension=1, tiled=True),
        lax.all_to_all(x, axis, 1, 0, tiled=True),
        lax.all_to_all(x, axis, 1, 1, tiled=True),
        ring(axis, size)(x),
        lax.ppermute(x, axis, [(size - 1, 0)]),
        lax.ppermute(x, axis, [(0, 1), (1, 0)]),
    ]


@pytest.mark.parametrize(
    ("axis", "manual", "spec"),
    [
        ("b", {"a", "b"}, P(("a", "b"))),
        (("b", "a"), {"a", "b"}, P(("b", "a"))),
        ("b", {"b"}, P("b")),
    ],
)
def test_collectives_and_their_gradients(axis, manual, spec):
    body = functools.partial(every_collective, axis=axis)

    def differentiated(names):
        mapped = jax.shard_map(body, mesh=AUTO, in_specs=spec, out_specs=spec, axis_names=names)

        def loss(x):
            results = mapped(x)
            return sum(jnp.sin(result).sum() for result in results), results

        return jax.grad(loss, has_aux=True)

    # The free axis splits 5 entries. XLA can't run all of this unless every axis is manual.
    x = normal(6, 6, 5)
    outside = P(spec[0], None, None if "a" in manual else "a")
    program = serrate.from_jax(differentiated(manual), (x,), AUTO, outside)
    assert_same(program(x), jax.jit(differentiated({"a", "b"}))(x))


def test_the_plan_has_the_collectives_that_were_written():
    @functools.partial(jax.shard_map, in_specs=(P("a", "b"), P("b")), out_specs=P("a"))
    def product(x, w):
        return lax.psum(x @ w, "b")

    arguments = put(X, EXPLICIT, "a", "b"), put(W, EXPLICIT, "b")
    plan = check(product, *arguments, context=EXPLICIT)
    assert kinds(plan) == [("all_reduce", ["b"])]
    assert plan.collectives[0].location.startswith(__file__)


@pytest.mark.parametrize("dtype", [np.float32, np.uint32])
def test_a_ring_sends_each_shard_once(dtype):
    x = abs(X * 9).astype(dtype)
    plan = check(jax.shard_map(ring("c", 4), mesh=FOUR, in_specs=P("c"), out_specs=P("c")), x)
    assert plan.bytes_sent == x.nbytes // 4


def test_regions_nest_and_hold_loops():
    def inner(x):
        return lax.psum(x, ("a", "b")) + lax.axis_index("a") * x

    def outer(x):
        x = jax.shard_map(inner, in_specs=P(None, "a"), out_specs=P(None, "a"), axis_names={"a"})(x)
        return lax.fori_loop(0, 3, lambda i, y: lax.psum(y, "b") * 0.1 + x * i, x)

    check(jax.shard_map(outer, mesh=AUTO, in_specs=P("b"), out_specs=P("b"), axis_names={"b"}), X)


def test_branches_on_the_device_and_other_types():
    def body(x, key):
        index = lax.axis_index("c")
        noise = jax.random.uniform(jax.random.fold_in(key, index), x.shape)
        counts = lax.pmax((x * 50).astype(jnp.int32).astype(jnp.uint8), "c")
        return lax.cond(index % 2 == 0, jnp.sin, jnp.cos, x) + noise, counts

    mapped = jax.shard_map(body, mesh=FOUR, in_specs=(P("c"), P()), out_specs=(P("c"), P()))
    check(mapped, X, jax.random.key(0))


def test_groups_of_devices_become_parts_of_an_axis():
    def summing(groups):
        body = functools.partial(lax.psum, axis_name="c", axis_index_groups=groups)
        return jax.shard_map(body, mesh=FOUR, in_specs=P("c"), out_specs=P("c"), check_vma=False)

    assert kinds(check(summing([[0, 2], [1, 3]]), X)) == [("all_reduce", ["c:(1)2"])]
    with pytest.raises(serrate.Error, match=r"psum in groups that lie along no axes of the mesh"):
        serrate.from_jax(summing([[0, 3], [1, 2]]), (X,))


def test_unreduced_values_enter_and_leave_a_region():
    partial = P("a", unreduced={"b"})

    def function(x, w):
        product = jax.shard_map(jnp.dot, in_specs=(P("a", "b"), P("b")), out_specs=partial)
        total = jax.shard_map(lambda y: lax.psum(y, "b"), in_specs=partial, out_specs=P("a"))
        return total(product(x, w) + product(x * x, w))

    plan = check(function, put(X, EXPLICIT, "a", "b"), put(W, EXPLICIT, "b"), context=EXPLICIT)
    assert kinds(plan) == [("all_reduce", ["b"])]
