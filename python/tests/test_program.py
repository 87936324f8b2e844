"""Meshes, plans and calls, on programs written in MLIR."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import serrate
from serrate._imported import Imported
from serrate._text import quote

EXAMPLES = Path(__file__).parents[2] / "examples"
MESH = serrate.Mesh(a=2, b=2)


def transpose(element="f32", axes="[{a}, {b}]"):
    """Takes a matrix of any size."""
    matrix = f"tensor<?x?x{element}>"
    return f"""{MESH._declaration()}
      func.func @main(%x: {matrix} {{serrate.sharding = #serrate.sharding<@mesh, {axes}>}}
                      loc("matrix")) -> {matrix} {{
        %t = serrate.transpose %x [1, 0] : {matrix} -> {matrix}
        return %t : {matrix}
      }}"""


def pooled(lengths, events, weights):
    rows = np.split(events @ weights, np.cumsum(lengths))[:-1]
    return np.stack([row[:6].sum(0) for row in rows])


@pytest.fixture
def pooling_inputs():
    rng = np.random.default_rng(0)
    lengths = np.array([3, 0, 2, 7, 3, 1, 5, 1], np.int32)
    return lengths, rng.random((22, 16), np.float32), rng.random((16, 4), np.float32)


def test_mesh():
    assert (MESH.axis_names, MESH.axis_sizes, MESH.size) == (("a", "b"), (2, 2), 4)
    assert serrate.Mesh(a=np.int64(2), b=2) == MESH != serrate.Mesh(b=2, a=2)
    assert repr(MESH) == "Mesh(a=2, b=2)"
    for axes in {}, {"a": 0}, {"": 2}, {"a": 2**11, "b": 2**10}:
        with pytest.raises(ValueError):
            serrate.Mesh(**axes)
    for size in 2.0, "2", True:
        with pytest.raises(TypeError, match="must be an integer"):
            serrate.Mesh(a=size)


def test_any_text_can_be_a_name():
    name = 'naïve "w"\\\n<b>'
    program = serrate.from_mlir(transpose().replace('"matrix"', quote(name)))
    assert program.plan().arguments[0].name == name
    assert serrate.from_mlir(program.mlir).plan().arguments[0].name == name


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f64", np.float64),
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("i1", bool),
        ("i8", np.int8),
        ("ui16", np.uint16),
        ("i64", np.int64),
    ],
)
def test_elements(element, dtype):
    x = (np.arange(35).reshape(5, 7) % 3).astype(dtype)
    result = serrate.from_mlir(transpose(element))(x)
    assert result.dtype == dtype and (result == x.T).all()


@pytest.mark.parametrize("axes", ["[{a}, {b}]", "[{a, b}, {}]", "[{}, {}], partial sum {a}"])
def test_sizes_and_strides(axes):
    program = serrate.from_mlir(transpose(axes=axes))
    x = np.arange(70, dtype=np.float32).reshape(7, 10)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(7, 10)
    packed = np.zeros((7, 10), [("byte", "i1"), ("value", "f4")])
    packed["value"] = x
    views = [x, x.T, x[::-1, ::3], x[:1, :1], x[:0], x[:, :0], np.broadcast_to(x[0], (3, 10))]
    for view in [*views, misaligned, packed["value"], x.astype(">f4")]:
        np.testing.assert_array_equal(program(view), view.T)


def test_torch_tensors():
    program = serrate.Program(
        Imported(transpose("bf16"), lambda x: [x], lambda r: torch.from_dlpack(r[0]))
    )
    x = torch.arange(70, dtype=torch.bfloat16).reshape(7, 10)
    for view in x, x.T, x[2:, 1::2], x[:1].expand(4, 10), x[:0]:
        assert torch.equal(program(view), view.T)
    with pytest.raises(serrate.Error, match="matrix is on the meta device"):
        program(x.to("meta"))
    with pytest.raises(serrate.Error, match="cannot read matrix"):
        program(x.to_sparse())


def test_bad_arguments():
    class OnGpu:
        device, __dlpack__ = "cuda:0", None

        def __dlpack_device__(self):
            return 2, 0

    program = serrate.from_mlir(transpose())
    for argument, message in [
        (np.ones((2, 3)), r"matrix is float64\[2, 3\], but the program takes float32\[\?, \?\]"),
        (np.ones(3, np.float32), r"matrix is float32\[3\]"),
        (np.ones((2, 3), np.complex64), "cannot read matrix: its elements are not real"),
        ("text", "cannot read matrix"),
        (OnGpu(), "matrix is on cuda:0, but programs run on the CPU"),
    ]:
        with pytest.raises(serrate.Error, match=message):
            program(argument)
    with pytest.raises(TypeError, match="takes 1 arguments, not 0"):
        program()


def test_dynamic_sizes_must_agree():
    program = serrate.from_mlir(f"""{MESH._declaration()}
      func.func @main(%x: tensor<?xf32> {{serrate.sharding = #serrate.sharding<@mesh, [{{a}}]>}},
                      %y: tensor<?xf32>) -> tensor<?xf32> {{
        %sum = arith.addf %x, %y : tensor<?xf32>
        return %sum : tensor<?xf32>
      }}""")
    with pytest.raises(serrate.Error, match=r"argument 0 is \[4\], argument 1 is \[3\]"):
        program(np.ones(4, np.float32), np.ones(3, np.float32))
    assert program(np.ones(3, np.float32), np.ones(3, np.float32)).tolist() == [2, 2, 2]


def test_usable_after_a_failure(pooling_inputs):
    text = (EXAMPLES / "jagged_pooling.mlir").read_text()
    replicated = text.replace("[Shard(0)]", "[Replicate()]")
    located = replicated.replace("dimensions = [1]", 'dimensions = [1] loc("model.py":12:0)')
    lengths, *rest = pooling_inputs
    for source, message in (text, "argument 0: "), (located, "model.py:12"):
        program = serrate.from_mlir(source)
        with pytest.raises(serrate.Error, match=message):
            program(lengths * 2, *rest)
        np.testing.assert_allclose(program(lengths, *rest), pooled(lengths, *rest), rtol=1e-5)


def test_calls_from_several_threads():
    programs = [serrate.from_mlir(transpose()) for _ in range(2)]

    def call(number):
        program, x = programs[number % 2], np.full((number, 5), number, np.float32)
        return bool(program.plan().arguments) and np.array_equal(program(x), x.T)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(200)))


def test_lifetimes():
    def threads():
        return set(os.listdir("/proc/self/task"))

    program = serrate.from_mlir(transpose(axes="[{}, {}]"))
    plan, before = program.plan(), threads()
    x = np.ones((3, 4), np.float32)
    result = program(x)
    devices = threads() - before
    program(x * 2)
    assert len(devices) >= 4 and not threads() - before - devices

    argument, owner = weakref.ref(x), weakref.ref(program)
    del x
    assert argument() is None
    del program
    gc.collect()
    assert owner() is None and (result == 1).all() and "<html" in plan.to_html()


def test_plan():
    program = serrate.from_mlir(EXAMPLES / "megatron_mlp.mlir")
    plan = program.plan()
    (collective,) = plan.collectives
    assert collective.kind == collective["kind"] == "all_reduce"
    assert collective.bytes_sent == plan.bytes_sent == 4096
    assert "<iframe" in plan._repr_html_()
    assert program.plan("jax").arguments[0].sharding == "PartitionSpec('data', None)"
    with pytest.raises(AttributeError, match="there are kind"):
        _ = collective.size
    with pytest.raises(ValueError, match="the notations are"):
        program.plan("xla")
    with pytest.raises(ValueError, match=r"the stages are .*'partition'"):
        program.mlir("split")


def test_what_can_be_planned_but_not_run():
    unknown = transpose().replace(
        "serrate.transpose %x [1, 0] : tensor<?x?xf32>", '"other.op"(%x) : (tensor<?x?xf32>)'
    )
    huge = transpose().replace("= 2", "= 512")
    assert "other.op" in serrate.from_mlir(unknown).plan().remarks[0].message
    assert str(serrate.from_mlir(huge).plan()).startswith("262144 devices")
    for text, message in (unknown, "<text>:4:.*other.op"), (huge, "at most 8192"):
        with pytest.raises(serrate.Error, match=message):
            serrate.from_mlir(text)(np.ones((2, 2), np.float32))


def test_bad_programs(tmp_path):
    for text, message in [
        (transpose(axes="[{c}, {}]"), r"<text>:2:\d+: error: .*\bc\b"),
        (transpose().replace("@main", "private @other"), "there is no function @main"),
        ("{" * 5000, "nest more than"),
        (b"\xff\x00", "error"),
    ]:
        with pytest.raises(serrate.Error, match=message):
            serrate.from_mlir(text)
    with pytest.raises(FileNotFoundError):
        serrate.from_mlir(str(tmp_path / "missing.mlir"))


def test_entry_function():
    text = """func.func @forward(%x: f32) -> f32 { return %x : f32 }
      func.func private @negate(%x: f32) -> f32 {
        %y = arith.negf %x : f32
        return %y : f32 }"""
    assert serrate.from_mlir(text)(np.float32(2)) == 2
    negate = serrate.from_mlir(text, entry="negate")
    assert negate(np.float32(2)) == serrate.from_mlir(negate.mlir)(np.float32(2)) == -2
    with pytest.raises(TypeError, match="@negate takes 1 arguments"):
        negate()
    with pytest.raises(serrate.Error, match="no function named 'main'"):
        serrate.from_mlir(text, entry="main")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_from_windows(encoding, tmp_path):
    path = tmp_path / "main.mlir"
    path.write_text(
        "func.func @main(%x: f32) -> f32 {\nreturn %x : f32\n}", encoding, newline="\r\n"
    )
    for source in (path, path.read_bytes(), "\ufeff" + path.read_text(encoding)):
        assert serrate.from_mlir(source)(np.float32(2)) == 2


def test_another_systems_annotation():
    with pytest.raises(serrate.Error, match=r"can't read 'mhlo\.sharding' on argument 0"):
        serrate.from_mlir(
            'func.func @main(%x: tensor<2xf32> {mhlo.sharding = "{devices=[2]0,1}"}) { return }'
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda name: np.array([1, 2], getattr(ml_dtypes, name)),
        lambda name: torch.tensor([1.0, 2.0]).to(getattr(torch, name)),
        lambda name: jnp.array([1, 2], getattr(jnp, name)),
    ],
)
def test_eight_bit_floats_must_have_the_declared_format(make):
    text = "func.func @main(%x: tensor<2xT>) -> tensor<2xT> { return %x : tensor<2xT> }"
    program = serrate.from_mlir(text.replace("T", "f8E4M3FN"))
    bits = program(make("float8_e4m3fn"))
    assert list(bits.view(ml_dtypes.float8_e4m3fn)) == [1, 2]
    assert list(program(bits)) == list(bits)
    with pytest.raises(serrate.Error, match=r"is float8_e5m2.* takes float8_e4m3fn"):
        program(make("float8_e5m2"))
    with pytest.raises(serrate.Error, match=r"is float8_e5m2.* takes int8"):
        serrate.from_mlir(text.replace("T", "i8"))(make("float8_e5m2"))
