"""What from_stablehlo takes: each form of a module, and each of Shardy's annotations."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import assert_same, normal
from jax import lax
from jax.experimental.shard_alike import shard_alike
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib import _jax

import serrate

MESH = jax.make_mesh((2, 3), ("a", "b"), (AxisType.Auto,) * 2)
X, W = normal(12, 6), normal(6, 6)
V = normal(7, 5)
TYPE = "tensor<7x5xf32>"


def annotated(x, w, y):
    y = shard_alike(x, y)[1]
    z = lax.with_sharding_constraint(x @ w, NamedSharding(MESH, P("a", P.UNCONSTRAINED)))
    body = lambda z: lax.psum(z, "b") + lax.axis_index("b")  # noqa: E731
    z = jax.shard_map(body, mesh=MESH, in_specs=P("b"), out_specs=P("b"), axis_names={"b"})(z)
    return z, jnp.argsort(y, 1).astype(jnp.uint8)


def shapes(values):
    return [value.local_shape for value in values]


def module(body, argument="", result="", meshes=""):
    """A function of `%x` that returns `%y`. `T` is their type."""
    argument, result = (
        f"{{sdy.sharding = #sdy.sharding<{s}>}}" if s else "" for s in (argument, result)
    )
    text = f"""sdy.mesh @m = <["a"=4, "b"=2]>
      {meshes}
      func.func @main(%x: T {argument}) -> (T {result}) {{
        {body}
        return %y : T
      }}"""
    return re.sub(r"\bT\b", TYPE, text)


def negating(text):
    program = serrate.from_stablehlo(text)
    np.testing.assert_array_equal(program(V), -V)
    return program


def test_every_form_of_a_module(tmp_path):
    shardings = (NamedSharding(MESH, P("a", "b")), None, None)
    function = jax.jit(annotated, in_shardings=shardings)
    lowered, exported = function.lower(X, W, X), jax.export.export(function)(X, W, X)
    (tmp_path / "f.mlir").write_text(lowered.as_text())
    (tmp_path / "f.mlirbc").write_bytes(exported.mlir_module_serialized)
    # An export for an older StableHLO stores Shardy's ops as custom calls.
    older = _jax.mlir.serialize_portable_artifact(lowered.as_text(), "1.9.0", False)
    assert b"xla.sdy.GlobalToLocalShape" in older
    plain = jax.interpreters.mlir.module_to_bytecode(lowered.compiler_ir())
    forms = [lowered, exported, older, lowered.as_text(), lowered.compiler_ir(), plain]
    forms += [exported.mlir_module(), tmp_path / "f.mlir", str(tmp_path / "f.mlirbc")]
    programs = list(map(serrate.from_stablehlo, forms))
    for program in programs:
        assert shapes(program.plan().arguments) == [[6, 2], [2, 6], [6, 2]]
        assert program.plan().bytes_sent == programs[0].plan().bytes_sent
    assert [argument.name for argument in programs[1].plan().arguments] == ["x", "w", "y"]
    for program in programs[:3]:
        assert_same(jax.device_put(program(X, W, X)), function(X, W, X))


def test_functions_keep_their_trees_and_unused_arguments():
    def function(tree, unused, *, key):
        return {"y": tree["x"] * tree["scale"] + jax.random.normal(key, V.shape), "key": key}

    arguments, key = ({"x": V, "scale": 2.0}, W), jax.random.key(3)
    jitted = jax.jit(function)
    for_two = jax.export.export(jitted, platforms=("tpu", "cpu"))
    for form in jitted.lower(*arguments, key=key), for_two(*arguments, key=key):
        program = serrate.from_stablehlo(form, hardware="a100")
        assert_same(program(*arguments, key=key), jitted(*arguments, key=key))
        assert program.plan().hardware.name == "a100"
        with pytest.raises(TypeError, match="the program takes"):
            program(*arguments)


def test_a_serialized_export_is_left_to_jax(monkeypatch):
    exported = jax.export.export(jax.jit(jnp.negative))(V)
    stored = b"\0\0\0\0" + exported.mlir_module_serialized
    with pytest.raises(serrate.Error, match="looks like a serialized Exported"):
        serrate.from_stablehlo(stored)
    # JAX's own reader needs the package flatbuffers.
    monkeypatch.setattr(jax.export, "deserialize", lambda data: exported)
    negating(stored)


NEGATE = "%y = stablehlo.negate %x : T"


@pytest.mark.parametrize(
    ("argument", "result", "imported", "local_shape"),
    [
        ('[{"a":(2)2}, {"b", "a":(1)2}]', "", "[{a:(2)2}, {b, a:(1)2}]", [4, 2]),
        ('[{"b", ?}, {}]', '[{"b", "a"}, {}]', "[{b, ?}, {}]", [1, 5]),
        ('[{?}p1, {?}], replicated={"a"}', '[{"a"}, {"b"}]', "[{?}p1, ?], replicated {a}", [7, 3]),
        ('[{"a"}, {}], unreduced={"b"}', "", "[{a}, {}], partial sum {b}", [2, 5]),
    ],
)
def test_shardings(argument, result, imported, local_shape):
    program = negating(module(NEGATE, f"@m, {argument}", result and f"@m, {result}"))
    assert imported in program.mlir
    assert shapes(program.plan().arguments) == [local_shape]


@pytest.mark.parametrize(
    "body",
    [
        "%y = stablehlo.negate %x {sdy.sharding = #sdy.sharding_per_value<[S]>} : T",
        "%c = sdy.sharding_constraint %x S : T\n%y = stablehlo.negate %c : T",
        "%y = stablehlo.negate %x : T\n%unused = sdy.sharding_constraint %x S : T",
        "%c = sdy.reshard %x S : T\n%y = stablehlo.negate %c : T",
        "%c = sdy.data_flow_edge %x sharding=S : T\n%y = stablehlo.negate %c : T",
        """%y = sdy.named_computation<"f">(%x) in_shardings=[S] (%v: T) {
             %n = stablehlo.negate %v : T
             sdy.return %n : T
           } : (T) -> T""",
        """%c = sdy.constant {sdy.sharding = #sdy.sharding_per_value<[S]>} dense<0.0> : T
           %y = stablehlo.subtract %c, %x : T""",
        """%w = sdy.sharding_constraint %x <@m, [{}, {}]> : T
           %c = sdy.all_slice [{"a"}, {"b"}] %w out_sharding=S : T
           %y = stablehlo.negate %c : T""",
        """%y = call @f(%x) : (T) -> T
           return %y : T
         }
         func.func private @f(%x: T) -> (T {sdy.sharding = #sdy.sharding S}) {
           %y = stablehlo.negate %x : T""".replace("sharding S", 'sharding<@m, [{"a"}, {"b"}]>'),
    ],
)
def test_each_place_for_a_sharding(body):
    program = serrate.from_stablehlo(module(body.replace("S", '<@m, [{"a"}, {"b"}]>')))
    assert shapes(program.plan().results) == [[2, 3]]


@pytest.mark.parametrize(
    ("direction", "local_shape"), [("FORWARD", [2, 5]), ("BACKWARD", [7, 5]), ("NONE", [7, 5])]
)
def test_barriers(direction, local_shape):
    body = f"""%b = sdy.propagation_barrier %x allowed_direction={direction} : T
               %y = stablehlo.negate %b : T"""
    text = module(body, '@m, [{"a"}, {}]')
    for form in text, _jax.mlir.serialize_portable_artifact(text, "1.9.0", False):
        program = serrate.from_stablehlo(form)
        assert f"allow {direction.lower()}" in program.mlir
        assert shapes(program.plan().results) == [local_shape]


def test_other_meshes_lie_on_the_same_devices():
    other = 'sdy.mesh @n = <["p"=2, "q"=4]>'
    program = negating(
        module(NEGATE, '@n, [{"q"}, {"p"}]', 'mesh<["all"=8]>, [{"all"}, {}]', other)
    )
    assert "[{a:(2)2, b}, {a:(1)2}]" in program.mlir
    assert "[{a, b}, {}]" in program.mlir


def gspmd(sharding, config=""):
    """The sharding of the argument or, with a `config`, of a constraint."""
    attribute = f'mhlo.sharding = "{sharding}"'
    constraint = f'stablehlo.custom_call @Sharding(%x) {{{attribute}, backend_config = "{config}"}}'
    return f"""module attributes {{mhlo.num_partitions = 6 : i32}} {{
      func.func @main(%x: {TYPE} {{{"" if config else attribute}}}) -> {TYPE} {{
        %c = {constraint if config else "stablehlo.convert %x"} : ({TYPE}) -> {TYPE}
        %y = stablehlo.negate %c : {TYPE}
        return %y : {TYPE}
      }}
    }}"""


@pytest.mark.parametrize(
    ("sharding", "config", "imported"),
    [
        ("{replicated}", "", "[{}, {}]"),
        ("{devices=[3,2]<=[2,3]T(1,0)}", "", "[{devices:(2)3}, {devices:(1)2}]"),
        ("{devices=[6,1]0,3,1,4,2,5}", "", "[{devices:(2)3, devices:(1)2}, {}]"),
        (
            "{devices=[2,1,3]<=[6] last_tile_dim_replicate}",
            "unspecified_dims=[1]",
            "[{devices:(1)2}, ?]",
        ),
    ],
)
def test_gspmd_tilings(sharding, config, imported):
    program = negating(gspmd(sharding, config))
    assert imported in program.mlir
    assert program.last_run.devices == 6


@pytest.mark.parametrize(
    "sharding",
    [
        "{manual}",
        "{maximal device=0}",
        "{replicated shard_as 1}",
        "{devices=[6,1]5,4,3,2,1,0}",
        "{devices=[2,3]0,1,2,4,3,5}",
        "{devices=[2,1,3]<=[6] last_tile_dims={manual}}",
        "{devices=[2,3]<=[4]}",
        "{devices=[6]<=[6]}",
    ],
)
def test_other_gspmd_shardings_are_refused(sharding):
    with pytest.raises(serrate.Error, match=r"GSPMD's mhlo\.sharding"):
        serrate.from_stablehlo(gspmd(sharding))


def sorting(direction):
    return f"""%y = "stablehlo.sort"(%x) <{{dimension = -2 : i64}}> ({{
      ^bb0(%l: tensor<f32>, %r: tensor<f32>):
        %c = stablehlo.compare {direction} : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1>
      }}) : (T) -> T"""


SCATTER = """%i = stablehlo.constant dense<{}> : tensor<{}xi32>
  %u = stablehlo.constant dense<1.0> : tensor<2x5xf32>
  %y = "stablehlo.scatter"(%x, %i, %u) <{{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
      index_vector_dim = {}>}}> ({{
  ^bb0(%l: tensor<f32>, %r: tensor<f32>):
    stablehlo.return %r : tensor<f32>
  }}) : (T, tensor<{}xi32>, tensor<2x5xf32>) -> T"""
SCATTERED = np.where(np.isin(np.arange(7), [1, 6])[:, None], 1, V)
IF = """%zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0, 1]
      : (T, tensor<f32>) -> tensor<f32>
  %p = stablehlo.compare GT, %sum, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %y = "stablehlo.if"(%p) ({ stablehlo.return %x : T }, {
    %n = stablehlo.negate %x : T
    stablehlo.return %n : T
  }) : (tensor<i1>) -> T"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (sorting("LT, %l, %r"), np.sort(V, 0)),
        (sorting("GT, %l, %r"), -np.sort(-V, 0)),
        (SCATTER.format([1, 6], "2", 1, "2"), SCATTERED),
        (SCATTER.format([[1, 6]], "1x2", 0, "1x2"), SCATTERED),
        (IF, V * np.sign(V.sum())),
    ],
    ids=["ascending", "descending", "implicit index", "leading index", "if"],
)
def test_what_jax_never_writes(body, expected):
    program = serrate.from_stablehlo(module(body, '@m, [{"a"}, {"b"}]'))
    np.testing.assert_array_equal(program(V), expected)


def test_entries_and_calls():
    text = """func.func @first(%x: tensor<2xui8>, %s: tensor<f64>) -> (tensor<2xui8>, tensor<f64>) {
        %y = stablehlo.not %x : tensor<2xui8>
        return %y, %s : tensor<2xui8>, tensor<f64>
      }
      func.func @second() { return }"""
    with pytest.raises(
        serrate.Error, match="no function @main; its public ones are: @first, @second"
    ):
        serrate.from_stablehlo(text)
    program = serrate.from_stablehlo(text, entry="first")
    y, s = program(np.uint8([1, 2]), 0.1)
    assert (y.tolist(), s) == ([254, 253], 0.1)
    with pytest.raises(serrate.Error, match=r"arg0 is int8\[2\], but the program takes uint8\[2\]"):
        program(np.int8([1, 2]), 0.1)
    with pytest.raises(TypeError, match="@first takes 2 arguments, not 0"):
        program()


GATHER = """%g = "stablehlo.all_gather"(%x) <{{all_gather_dim = 0 : i64, {}
      replica_groups = dense<[[0, 1], [2, 3], [4, 5], [6, 7]]> : tensor<4x2xi64>}}>
      : (T) -> tensor<14x5xf32>
  %y = stablehlo.slice %g [0:7, 0:5] : (tensor<14x5xf32>) -> T"""
DEVICES = "use_global_device_ids, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @main( {", "not valid StableHLO"),
        (b"ML\xefR broken", "not valid StableHLO"),
        (module(NEGATE, '@m, [{"c"}, {}]'), "unknown axis name"),
        (
            module(
                NEGATE, "@n, [{}, {}]", "", 'sdy.mesh @n = <["c"=8], device_ids=[7,6,5,4,3,2,1,0]>'
            ),
            "device_ids",
        ),
        (module('%y = stablehlo.negate %x {mhlo.sharding = "{replicated}"} : T'), "GSPMD's"),
        (module("%y = stablehlo.negate %x {sdy.new} : T"), "the attribute sdy.new"),
        (module("%y = stablehlo.custom_call @mine(%x) : (T) -> T"), "mine, a call out of"),
        (module("%y = call @main(%x) : (T) -> T"), "@main, which calls itself"),
        (module('%y = "my.loop"(%x) ({}) : (T) -> T'), "my.loop, which has regions"),
        (module(sorting("LT, %r, %l")), "sort with a comparator of its own"),
        (module(GATHER.format("")), "all_gather between replicas"),
        (module(GATHER.format(DEVICES)), "an axis that no shard_map has made manual"),
        (module("%p = stablehlo.partition_id : tensor<ui32>\n" + NEGATE), "a device's number"),
        ("module attributes {mhlo.num_replicas = 2 : i32} {}", "several replicas"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_refusals(text, message):
    with pytest.raises(serrate.Error, match=message):
        serrate.from_stablehlo(text)


def test_an_error_names_the_line_of_a_file(tmp_path):
    path = tmp_path / "f.mlir"
    path.write_text(module("%y = stablehlo.custom_call @mine(%x) : (T) -> T"))
    with pytest.raises(serrate.Error, match=r"f\.mlir:4: mine"):
        serrate.from_stablehlo(path)
    with pytest.raises(FileNotFoundError):
        serrate.from_stablehlo("missing.mlir")
    with pytest.raises(TypeError, match="a Lowered or an Exported, not function"):
        serrate.from_stablehlo(annotated)


def test_refs_from_outside_are_refused():
    total = jax.new_ref(jnp.zeros(6))

    def add(ref, x):
        ref[...] += x[0]

    for function, arguments in (add, (total, X)), (lambda x: add(total, x), (X,)):
        with pytest.raises(serrate.Error, match=r"is a jax\.Ref"):
            serrate.from_jax(function, arguments, MESH)
        with pytest.raises(serrate.Error, match=r"takes or closes over a jax\.Ref"):
            serrate.from_stablehlo(jax.jit(function).lower(*arguments))
