"""What from_jax takes and gives: trees, specs, constraints, names and errors."""

import inspect
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import MESH, assert_same, check, normal
from jax import lax
from jax.sharding import PartitionSpec as P

import serrate

X = normal(5, 7)


class Pair(NamedTuple):
    left: object
    right: object


def shardings(values):
    return {value.name: value.sharding.removeprefix("PartitionSpec") for value in values}


def line_of(function, offset):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + offset}"


def test_trees_and_prefixes():
    def function(tree, scale, *rest):
        return {"sum": Pair(tree["w"].left * scale + rest[0], None), "same": [tree["b"], 1.5]}

    arguments = ({"w": Pair(X, X), "b": X[0], "absent": None}, 2, X)
    specs = ({"w": P(("b", "a")), "b": P(), "absent": None}, None, None)
    plan = check(function, arguments, specs, {"sum": P(None, "a"), "same": None})
    assert plan.arguments[-1].name == "args[2]"
    assert shardings(plan.arguments[:-1]) == {
        "tree['b']": "(None)",
        "tree['w'].left": "(('b', 'a'), None)",
        "tree['w'].right": "(('b', 'a'), None)",
        "scale": "()",
    }
    assert plan.results[-1].local_shape == [5, 4]


def test_constraints():
    def function(x):
        y = lax.with_sharding_constraint(x * 2, P(P.UNCONSTRAINED, "b"))
        return y, lax.with_sharding_constraint(y + 1, P(None, "b"))

    program = serrate.from_jax(function, (X,), MESH, P("a", P.UNCONSTRAINED))
    assert_same(program(X), (jnp.array(X * 2), jnp.array(X * 2 + 1)))
    plan = program.plan()
    assert [result.local_shape for result in plan.results] == [[3, 4], [5, 4]]
    assert [(c.axes, c.location) for c in plan.collectives] == [(["a"], line_of(function, 2))]


def test_jax_meshes():
    script = """
import jax, numpy as np, serrate
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
rows, columns = NamedSharding(mesh, P("a")), NamedSharding(mesh, P(None, "b"))
x = jax.device_put(np.arange(24.0).reshape(4, 6), rows)
constrained = lambda x: jax.lax.with_sharding_constraint(x + 1, columns)
for function in constrained, jax.jit(lambda x: x + 1, in_shardings=rows, out_shardings=columns):
    for context in None, mesh:
        with jax.set_mesh(context):
            program = serrate.from_jax(function, (x,), mesh, rows)
            assert (np.asarray(program(x)) == np.asarray(x) + 1).all()
            assert program.plan().results[0].local_shape == [4, 3]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_lines_and_scopes():
    @jax.jit
    def inner(x):
        with jax.named_scope("inner"):
            return jnp.einsum("ij,ik->jk", x, x)

    def function(x):
        with jax.named_scope("outer"):
            product = jnp.tanh(lax.cond(x[0, 0] > 0, inner, lambda x: jnp.eye(7), x))
        return jnp.tanh(jnp.cumsum(x, 0)) @ product

    plan = check(function, (X,), P("a"))
    found = [(c.module, c.location) for c in plan.collectives]
    assert ("outer/inner", line_of(inner.__wrapped__, 3)) in found
    assert (None, line_of(function, 3)) in found


def test_constants():
    large, small = normal(7, 100), jnp.arange(100.0)
    program = serrate.from_jax(lambda x: x @ large + small, (X,), MESH, P("a"))
    expected = jnp.array(X @ large + small)
    large[:] = 0
    assert_same(program(X), expected)
    assert [argument.name for argument in program.plan().arguments] == ["x", "constant 0"]


def test_changed_arguments():
    program = serrate.from_jax(lambda x, scale: x * scale, (X, 1.0), MESH, (P("a", "b"), None))
    mutable = X.copy()
    for scale in range(1, 4):
        mutable += 1
        for x in mutable, jnp.array(mutable), mutable.astype(np.float64):
            assert_same(program(x, scale=scale), jnp.array(mutable * scale))


def test_other_types():
    check(lambda x: x @ x.T, (X.astype(jnp.bfloat16),), P("a", "b"))
    check(jnp.transpose, (X.astype(jnp.float8_e4m3fn),), P("a"))
    check(jax.grad(lambda x, k: x[k].sum(), (0, 1), allow_int=True), (X, 1), (P("a"), None))
    check(jax.vmap(jax.random.uniform), (jax.random.split(jax.random.key(0), 5),), P("a"))
    check(lambda: (), (), None)
    with jax.enable_x64():
        x = X.astype(np.float64)
        check(lambda x: (x.cumsum(), x.argsort(), x.at[x.argmax(0)].set(1)), (x,), P("a"))


def test_everything_unsupported_is_reported():
    def function(x):
        y = lax.scan(lambda c, _: (jnp.linalg.inv(c), None), x[:, :5], length=2)[0]
        jax.debug.print("{}", x, ordered=True)
        z = lax.with_sharding_constraint(x, jax.NamedSharding(other, P("c")))
        return y, z.at[0].apply(jnp.sin)

    other = jax.sharding.AbstractMesh((3,), ("c",))
    with pytest.raises(serrate.Error) as raised:
        serrate.from_jax(function, (X,), MESH, None)
    for offset, what in enumerate(["lu", "debug_print", "a constraint on 'c'", "scatter"], 1):
        assert f"{line_of(function, offset)}: {what}" in str(raised.value)


def test_random_numbers_without_a_key_are_refused():
    with pytest.raises(serrate.Error, match="rng_uniform, which has no key"):
        serrate.from_jax(lambda x: x + lax.rng_uniform(0.0, 1.0, x.shape), (X,), MESH, None)


@pytest.mark.parametrize(
    ("arguments", "specs", "message"),
    [
        ((X,), (P("c"),), r"x is P\('c',\), but Mesh\(a=2, b=2\) has no axis 'c'"),
        ((X,), (P("a", "a"),), "uses the axis 'a' twice"),
        ((X,), (P(None, None, "a"),), r"x has the shape \(5, 7\), too few dimensions"),
        ((X,), (P(), P()), "there are 1 arguments, but 2 in_specs"),
        ((X,), ("a",), "must be a PartitionSpec or None"),
        (({"w": X},), ({"v": P()},), "in_specs must be a prefix"),
        (X, P(), "arguments must be a tuple"),
        (("text",), None, "x must be an array or a number"),
    ],
)
def test_bad_imports(arguments, specs, message):
    with pytest.raises((serrate.Error, TypeError), match=message):
        serrate.from_jax(lambda x: x, arguments, MESH, specs)


def test_bad_calls():
    program = serrate.from_jax(lambda tree: tree["w"] + 1, ({"w": X},), MESH, P("a"))
    for leaf, message in [
        (X.T, r"tree\['w'\] is float32\[7, 5\], but the program takes float32\[5, 7\]"),
        (X.astype(np.int32), "is int32"),
        (jax.ShapeDtypeStruct(X.shape, X.dtype), "is only a shape"),
        (None, r"tree\['w'\] is missing"),
    ]:
        with pytest.raises(serrate.Error, match=message):
            program({"w": leaf})
    with pytest.raises(serrate.Error, match="is being traced"):
        jax.jit(program)({"w": X})
    with pytest.raises(TypeError, match=r"the program takes \(tree\)"):
        program(X, X)


def test_example():
    example = Path(__file__).parents[2] / "examples/jax_mlp.py"
    assert b"all_reduce" in subprocess.check_output([sys.executable, example])
