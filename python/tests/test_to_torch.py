"""A program as the graphs of its ranks, which here are threads."""

import operator
import subprocess
import sys

import numpy as np
import pytest
import torch
from on_ranks import ROOT, compare_fuzzed, read_inputs, run_graphs, run_natively
from torch import nn
from torch.nn import functional

import serrate

MESH = serrate.Mesh(data=2, model=2)
CORPUS = ROOT / "test" / "Corpus" / "Inputs"
aten = torch.ops.aten


def graph_of(function, args, placements, **options):
    program = serrate.from_torch(function, args, MESH, placements, **options)
    return program, program.to_torch(rank=3)


def targets(graph):
    modules = (x for x in graph.modules() if isinstance(x, torch.fx.GraphModule))
    return {node.target for x in modules for node in x.graph.nodes if node.op == "call_function"}


def compiled(graph):
    """It fails at any graph break."""
    torch._dynamo.reset()
    return torch.compile(graph, backend="eager", fullgraph=True)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*.npz")), ids=lambda path: path.stem)
def test_the_corpus(path):
    program = serrate.from_mlir(path.with_suffix(".mlir"))
    inputs = read_inputs(program, path)
    expected = run_natively(program, inputs)
    torch.testing.assert_close(run_graphs(program, *inputs), expected, rtol=1e-3, atol=1e-4)


def test_fuzzed_programs(tmp_path):
    fuzzer, count = ROOT / "build" / "test" / "bin" / "serrate-fuzz", 40
    subprocess.run([fuzzer, "--write", f"--output={tmp_path}", f"--programs={count}"], check=True)
    assert sum(compare_fuzzed(tmp_path / str(seed)) for seed in range(count)) > 0.9 * count


def test_it_has_only_pytorchs_ops_and_the_users_names():
    model = nn.Sequential()
    model.add_module("up\n'\"", nn.Linear(8, 31))
    model.add_module("down", nn.Linear(31, 8))
    placements = {"input": "S(0), R", "up*weight": "R, S(0)", "down.weight": "S(0), S(1)"}
    _, graph = graph_of(model, (torch.ones(6, 8),), placements)
    assert isinstance(graph, torch.fx.GraphModule)
    ops = {x for x in targets(graph) if isinstance(x, torch._ops.OpOverload)}
    assert {x.namespace for x in ops} == {"aten", "_c10d_functional"}
    assert {x.__module__ for x in targets(graph) - ops} <= {operator.add.__module__, "torch"}
    assert aten.mm.default in ops
    assert "down_mm = torch.ops.aten.mm" in graph.code
    assert "in down, code: linear" in graph.print_readable(print_output=False)
    assert "'model')" in graph.code


def test_shards_of_the_wrong_size_are_refused():
    _, graph = graph_of(lambda x: 2 * x, (torch.ones(7),), {"x": "S(0), R"})
    assert graph(torch.ones(3), 7)[0].tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="dimension 0 of x is not this rank's shard"):
        graph(torch.ones(4), 7)
    with pytest.raises(ValueError, match="no rank 4"):
        serrate.from_torch(torch.neg, (torch.ones(1),), MESH).to_torch(rank=4)


@pytest.mark.parametrize(
    ("function", "kernels"),
    [
        (torch.sigmoid, [aten.sigmoid]),
        (functional.silu, [aten.silu, aten.silu_backward]),
        (functional.gelu, [aten.gelu]),
        (lambda x: x.softmax(1), [aten._softmax, aten._softmax_backward_data]),
        (lambda x: x.log_softmax(1), [aten._log_softmax, aten._log_softmax_backward_data]),
        (lambda x: aten._safe_softmax(x, 1), [aten._safe_softmax]),
    ],
)
def test_formulas_become_pytorchs_kernels(function, kernels):
    def step(x, tangent):
        y = function(x := x.detach().requires_grad_())
        return y.detach(), *torch.autograd.grad(y, x, tangent)

    args = torch.randn(3, 5), torch.randn(3, 5)
    program, graph = graph_of(step, args, {"x": "S(0), S(0)"})
    assert {x.default for x in kernels} <= targets(graph)
    torch.testing.assert_close(run_graphs(program, *args), step(*args))


@pytest.mark.parametrize("rule", [None, "ij,jk->ik"])
def test_opaque_ops_are_themselves(rule):
    @torch.library.custom_op("graphs::product", mutates_args=())
    def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        assert a.numel(), "an empty shard"
        return a @ b

    def function(a, b):
        return product(a, b), torch.fft.rfft(a), torch.special.i1(b), a.sort(1)[1].to(torch.uint8)

    product.register_fake(lambda a, b: a.new_empty(a.shape[0], b.shape[1]))
    serrate.register_rule(product, rule)
    args = torch.rand(5, 3), torch.rand(3, 4)
    program, graph = graph_of(function, args, {"a": "S(1), S(1)"})
    assert torch.ops.graphs.product.default in targets(graph)
    ours, theirs = run_graphs(program, *args), function(*args)
    torch.testing.assert_close(ours, theirs)


def test_bad_data_on_one_rank_fails_all():
    table, ids = torch.randn(5, 3), torch.tensor([0, 1, 2, 5])
    program, _ = graph_of(lambda ids, table: table[ids], (ids, table), {"ids": "S(0), S(0)"})
    failures = []

    def noting(graph):
        def run(*shards):
            with pytest.raises(
                RuntimeError, match=r"test_to_torch.py:\d+: .*out of range"
            ) as found:
                graph(*shards)
            failures.append(found)
            return [table[:1]]

        return run

    run_graphs(program, ids, table, change=noting)
    assert len(failures) == 4


@pytest.mark.parametrize("name", ["hstu_layer", "lstm", "spatial_unet"])
def test_dynamo_takes_the_graph_whole(name):
    """The collectives are fakes here, since Dynamo is not for several threads at once."""
    from on_ranks import Wholes
    from torch.distributed.device_mesh import init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    program, captured = serrate.from_mlir(CORPUS / f"{name}.mlir"), []
    wholes = Wholes(program)
    arguments = wholes.split(read_inputs(program, CORPUS / f"{name}.npz"), 1)
    torch.distributed.init_process_group("fake", rank=1, world_size=wholes.ranks, store=FakeStore())
    try:
        graph = program.to_torch(init_device_mesh("cpu", tuple(wholes.description.axis_sizes)))

        def backend(module, _):
            captured.append(module)
            return lambda *_: [torch.ones(1)] * len(module.graph.output_node().args[0])

        torch._dynamo.reset()
        torch.compile(graph, backend=backend, fullgraph=True)(*arguments)
    finally:
        torch.distributed.destroy_process_group()
    assert len(captured) == 1


def test_loops_and_branches_compile():
    program = serrate.from_mlir("""
      func.func @main(%x: tensor<3xf32>, %n: tensor<i32>) -> tensor<3xf32> {
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %count = tensor.extract %n[] : tensor<i32>
        %y = scf.for %i = %zero to %count step %one iter_args(%a = %x) -> tensor<3xf32> : i32 {
          %is_first = arith.cmpi eq, %i, %zero : i32
          %next = scf.if %is_first -> tensor<3xf32> {
            %square = arith.mulf %a, %a : tensor<3xf32>
            scf.yield %square : tensor<3xf32>
          } else {
            %sum = arith.addf %a, %x : tensor<3xf32>
            scf.yield %sum : tensor<3xf32>
          }
          scf.yield %next : tensor<3xf32>
        }
        return %y : tensor<3xf32>
      }""")
    graph, x = program.to_torch(), torch.tensor([1.0, 2, 3])
    for run in (graph, compiled(graph)):
        assert run(x, torch.tensor(3, dtype=torch.int32))[0].tolist() == [3, 8, 15]


def assert_as_native(text, *tensors):
    program = serrate.from_mlir(text)
    expected = run_natively(program, tensors)
    torch.testing.assert_close(program.to_torch()(*tensors), tuple(expected), rtol=0, atol=0)


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integers_at_their_limits(bits):
    edges = [0.0, -0.9, 127.5, 128, -129, 255.9, 256, 2**31, 2**32, 2**63, -(2**63), 2**64, 1e30]
    x = torch.tensor([*edges, torch.nan, torch.inf, -torch.inf])
    text = f"""!f = tensor<16xf32>
      !i = tensor<16xi{bits}>
      func.func @main(%x: !f, %n: !i) -> (!i, !i, !i, !i, !i, tensor<16xi1>) {{
        %s = arith.fptosi %x : !f to !i
        %u = arith.fptoui %x : !f to !i
        %0:2 = arith.mulsi_extended %s, %n : !i
        %1:2 = arith.mului_extended %u, %n : !i
        %2:2 = arith.addui_extended %u, %n : !i, tensor<16xi1>
        return %s, %u, %0#1, %1#1, %2#0, %2#1 : !i, !i, !i, !i, !i, tensor<16xi1>
      }}"""
    dtype = getattr(torch, f"int{bits}")
    assert_as_native(text, x, torch.randint(-(2**63), 2**63 - 1, (16,)).to(dtype))


def test_upstreams_gather_and_scatter():
    text = """!x = tensor<4x3x5xf32>
      !at = tensor<2x2xi32>
      !slices = tensor<2x1x3x1xf32>
      func.func @main(%x: !x, %at: !at) -> (tensor<2x3xf32>, !x) {
        %rows = tensor.gather %x[%at] gather_dims([0, 2]) : (!x, !at) -> tensor<2x3xf32>
        %slices = tensor.gather %x[%at] gather_dims([0, 2]) : (!x, !at) -> !slices
        %new = arith.negf %slices : !slices
        %y = tensor.scatter %new into %x[%at] scatter_dims([0, 2]) unique : (!slices, !x, !at) -> !x
        return %rows, %y : tensor<2x3xf32>, !x
      }"""
    assert_as_native(text, torch.randn(4, 3, 5), torch.tensor([[3, 0], [1, 4]]).int())


def test_an_empty_tensor_shares_a_bucket_with_others():
    program = serrate.from_mlir("""!a = tensor<3x6xf32>
      !b = tensor<0x6xf32>
      #partial = #serrate.placements<@mesh, [Partial(sum)]>
      #split = #serrate.placements<@mesh, [Shard(1)]>
      serrate.mesh @mesh <x = 3>
      func.func @main(%a: !a {serrate.sharding = #partial}, %b: !b {serrate.sharding = #partial})
          -> (!a {serrate.sharding = #split}, !b {serrate.sharding = #split}) {
        return %a, %b : !a, !b
      }""")
    args = torch.randn(3, 6), torch.ones(0, 6)
    assert program.to_torch(rank=0).code.count(".reduce_scatter_tensor.") == 1
    torch.testing.assert_close(run_graphs(program, *args), args)


def test_a_lifted_constant_is_held_as_shards():
    program = serrate.from_mlir(ROOT / "examples" / "constant_weight.mlir", lift_constants=1)
    (port,) = (x for x in program.plan().arguments[:1])
    x = torch.rand(tuple(port.shape))
    np.testing.assert_allclose(run_graphs(program, x)[0], program(x.numpy()), rtol=1e-5)


def test_an_op_without_a_form_is_named():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = "my.op"(%x) {serrate.rule = "i->i"} : (tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    with pytest.raises(serrate.Error, match=r":2:.*my.op can't be put in a graph"):
        serrate.from_mlir(text).to_torch()


def test_exported_graphs_need_only_pytorch(tmp_path):
    tools, programs = ROOT / "tools" / "gpu", [CORPUS / "hstu_layer.mlir", CORPUS / "lstm.mlir"]
    subprocess.run([sys.executable, tools / "export_graphs.py", tmp_path, *programs], check=True)
    script = f"import sys; sys.modules['serrate'] = None; sys.path[0] = {str(tools)!r}\n"
    script += "import run_graphs; sys.exit(run_graphs.main())"
    run = subprocess.run(
        [sys.executable, "-c", script, "cpu", tmp_path], capture_output=True, text=True
    )
    assert run.returncode == 0 and run.stdout.count("its graphs match") == 11, run.stderr
    cuda = torch.load(tmp_path / "window_attention_bfloat16.pt")["ranks"][0]["cuda"]
    assert "efficient_attention_backward" in cuda["code"]
    saved = torch.load(tmp_path / "running_product.pt")
    names = {"torch": torch}
    exec(saved["ranks"][0]["cuda"]["code"], names)
    assert "float64" in saved["ranks"][0]["cuda"]["code"]
    results = names["forward"](None, *saved["ranks"][0]["arguments"])
    torch.testing.assert_close(list(results), saved["results"][0])
