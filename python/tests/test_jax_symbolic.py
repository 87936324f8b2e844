"""Modules with symbolic sizes, which are partitioned for the shapes of each call."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import assert_same, normal
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import serrate

MESH = jax.make_mesh((2, 3), ("a", "b"), (AxisType.Auto,) * 2)
SCOPE = jax.export.SymbolicScope()


def symbolic(shape, *spec, dtype=np.float32):
    sharding = NamedSharding(MESH, P(*spec)) if spec else None
    sizes = jax.export.symbolic_shape(shape, scope=SCOPE)
    return jax.ShapeDtypeStruct(sizes, dtype, sharding=sharding)


def constrain(x, *spec):
    return lax.with_sharding_constraint(x, NamedSharding(MESH, P(*spec)))


def export(function, *types, **options):
    return jax.export.export(jax.jit(function), **options)(*types)


def shapes(values):
    return [value.local_shape for value in values]


def attention_loss(weights, x, constrain=constrain):
    batch, length, width = x.shape
    heads = constrain(x @ weights, "b").reshape(batch, length, 2, width // 2)
    scores = jnp.einsum("bqhd,bkhd->bhqk", heads, heads) / width
    scores = jnp.where(jnp.tri(length, dtype=bool), scores, -1e9)
    with jax.named_scope("mixing"):
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), heads)
        return jnp.tanh(mixed.reshape(batch * length, width)).mean()


def test_a_training_step_on_uneven_and_empty_shards():
    step = jax.value_and_grad(attention_loss)
    program = serrate.from_stablehlo(export(step, symbolic("6, 6"), symbolic("n, t, 6")))
    for batch, length, local in (7, 5, 3), (1, 2, 1):
        weights, x = normal(6, 6), normal(batch, length, 6)
        expected = jax.jit(lambda w, x: step(w, x, lambda y, *spec: y))(weights, x)
        assert_same(program(weights, x), expected)
        plan = program.plan()
        assert shapes(plan.arguments) == [[6, 6], [local, length, 6]]
        assert program.last_run.bytes_sent == plan.bytes_sent
    assert any(c.module == "jvp(mixing)" and __file__ in c.location for c in plan.collectives)


def test_sizes_reach_regions_loops_and_keys():
    def inner(x):
        return lax.psum(x, "a") / x.shape[0] + jnp.arange(x.shape[0])[:, None]

    def outer(x):
        return jax.shard_map(inner, in_specs=P("a"), out_specs=P(), axis_names={"a"})(x)

    def function(x, keys):
        spec = P(None, "b")
        y = jax.shard_map(outer, mesh=MESH, in_specs=spec, out_specs=spec, axis_names={"b"})(x)
        sums = lax.scan(lambda total, row: (total + row, total), x[0], x)[1]
        return y, sums, jax.random.key_data(keys)[::-1], jnp.cumsum(x, 0)

    x, keys = normal(4, 6), jax.random.split(jax.random.key(0), 2)
    types = symbolic("2*n, 6"), symbolic("n", dtype=keys.dtype)
    program = serrate.from_stablehlo(export(function, *types, platforms=("tpu", "cpu")))
    half = (x[:2] + x[2:]) / 2 + np.arange(2, dtype=np.float32)[:, None]
    sums = np.cumsum(x, 0)
    expected = half, sums - x + x[0], jax.random.key_data(keys)[::-1], sums
    assert_same(program(x, keys), jax.device_put(expected))


def test_plans_need_sizes_but_no_arrays():
    exported = export(lambda x: x / x.shape[0], symbolic("n, 6", None, "b"))
    program = serrate.from_stablehlo(exported)
    assert program.last_run is None
    with pytest.raises(serrate.Error, match=r"use program.specialize\(\*arguments\).plan\(\)"):
        program.plan()
    fixed = program.specialize(jax.ShapeDtypeStruct((5, 6), np.float32))
    assert [(each.name, each.local_shape) for each in fixed.plan().arguments] == [("x", [5, 2])]
    assert program.specialize(normal(5, 6)) is fixed
    with pytest.raises(serrate.Error, match=r"but the program takes float32\[5, 6\]"):
        fixed(normal(4, 6))
    x = jax.device_put(normal(5, 6), NamedSharding(MESH, P(None, "b")))
    caller = serrate.from_stablehlo(jax.jit(exported.call).lower(x))
    assert shapes(caller.plan().results) == [[5, 2]]
    assert_same(caller(x), x / 5)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ((5, 3), (2,), "Division had remainder 1"),
        ((4, 3), (3,), "Found inconsistency between dimension size"),
        ((0, 3), (0,), "Expected value >= 1 for dimension variable 'n'"),
        ((4, 2), (2,), r"has the shape \[4, 2\], but the program takes \[.*, 3\]"),
        ((4,), (2,), r"has the shape \[4\], but"),
    ],
)
def test_shape_assertions(x, y, message):
    types = symbolic("2*n, 3", "a"), symbolic("n")
    exported = export(lambda x, y: x.reshape(-1, 6) * y[:, None], *types)
    for form in exported, exported.mlir_module():
        with pytest.raises(serrate.Error, match=message):
            serrate.from_stablehlo(form)(normal(*x), normal(*y))


def test_the_index_of_the_platform_has_64_bits_too():
    def function(x):
        return lax.platform_dependent(x, cpu=jnp.mean, default=jnp.sum)

    with jax.enable_x64():
        exported = export(function, symbolic("n", dtype=np.float64), platforms=("cuda", "cpu"))
        assert serrate.from_stablehlo(exported)(np.ones(3)) == 1
    program = serrate.from_stablehlo(exported.mlir_module())
    assert program(0, np.ones(3)) == 3
    with pytest.raises(serrate.Error, match="is for the platform 0, not 1"):
        program.specialize(0, np.ones(3))(1, np.ones(3))


def test_an_export_with_gspmd_shardings():
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        exported = export(lambda x: constrain(x, "b") * 2, symbolic("n, 6"))
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    program = serrate.from_stablehlo(exported)
    assert_same(program(normal(7, 6)), jnp.asarray(normal(7, 6)) * 2)
    assert shapes(program.plan().results) == [[3, 6]]


def test_text_keeps_the_shardings_of_inlined_calls():
    program = serrate.from_stablehlo("""sdy.mesh @m = <["a"=4]>
      func.func @forward(%x: tensor<?xf32>) -> tensor<?xf32> {
        %y = call @negate(%x) : (tensor<?xf32>) -> tensor<?xf32>
        return %y : tensor<?xf32>
      }
      func.func private @negate(%x: tensor<?xf32> {sdy.sharding = #sdy.sharding<@m, [{"a"}]>})
          -> tensor<?xf32> {
        %y = stablehlo.negate %x : tensor<?xf32>
        return %y : tensor<?xf32>
      }""")
    np.testing.assert_array_equal(program(normal(5)), -normal(5))
    assert shapes(program.plan().results) == [[2]]


def test_sizes_that_no_shape_gives_are_refused():
    with pytest.raises(serrate.Error, match="takes the symbolic size 'n' as an argument"):
        serrate.from_stablehlo(jax.jit(jnp.negative).lower(symbolic("n")))
    program = serrate.from_stablehlo("""
      func.func @main(%x: tensor<?xf32>, %n: tensor<1xi32>) -> tensor<?xf32> {
        %y = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
        return %y : tensor<?xf32>
      }""")
    with pytest.raises(serrate.Error, match=r"can't fix the function's sizes.*dynamic_iota"):
        program(normal(2), np.int32([2]))
