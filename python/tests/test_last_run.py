"""`program.last_run`, from each front end."""

import json
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import PartitionSpec as P
from torch.distributed.tensor import Shard

import serrate

MESH = serrate.Mesh(x=2)
PRODUCT = """
serrate.mesh @mesh <x = 2>
func.func @main(%a: tensor<4x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>},
                %b: tensor<8x6xf32>) -> (tensor<4x6xf32> {
                    serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<4x6xf32>
  %c = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x6xf32>)
                     outs(%zeros : tensor<4x6xf32>) -> tensor<4x6xf32>
  return %c : tensor<4x6xf32>
}
"""
A, B = np.ones((4, 8), "f4"), np.ones((8, 6), "f4")


def from_mlir():
    return serrate.from_mlir(PRODUCT), (A, B)


def from_jax():
    return serrate.from_jax(jnp.matmul, (A, B), MESH, (P(None, "x"), P("x")), P()), (A, B)


def from_torch():
    model, x = torch.nn.Linear(8, 6, bias=False).requires_grad_(False), torch.ones(4, 8)
    return serrate.from_torch(model, (x,), MESH, {"weight": [Shard(1)]}), (x,)


@pytest.mark.parametrize("make", [from_mlir, from_jax, from_torch])
def test_a_call_costs_what_its_plan_says(make):
    program, arguments = make()
    assert program.last_run is None
    program(*arguments)
    run, plan = program.last_run, program.plan()
    assert run.contraction_flops == plan.contraction_flops == 2 * 4 * 4 * 6
    assert run.bytes_sent == plan.bytes_sent
    assert 4 * (16 + 24 + 24) <= run.peak_bytes <= plan.peak_bytes
    assert run.devices == run["devices"] == 2 and run.seconds > 0 and run.compile_seconds > 0


def test_the_fields_are_those_of_the_command(tmp_path):
    program, arguments = from_mlir()
    program(*arguments)
    (tmp_path / "main.mlir").write_text(PRODUCT)
    command = [Path(sys.executable).parent / "serrate", "run", tmp_path / "main.mlir", "--json"]
    printed = json.loads(subprocess.check_output(command))
    assert json.loads(program.last_run.to_json()).keys() == printed.keys()
    for field in ("devices", "bytes_sent", "contraction_flops", "peak_bytes", "tokens"):
        assert getattr(program.last_run, field) == printed[field]


def test_each_call_has_its_own_figures_also_after_a_new_trace():
    def multiply(x, twice):
        return x @ x.T @ x if twice else x @ x.T

    program = serrate.from_torch(multiply, (torch.ones(16, 8), False), MESH)
    program(torch.ones(16, 8), False)
    large = program.last_run
    program(torch.ones(4, 8), False)
    assert (large.contraction_flops, program.last_run.contraction_flops) == (4096, 256)
    assert program.last_run.peak_bytes < large.peak_bytes
    program(torch.ones(4, 8), True)
    assert program.last_run.contraction_flops == 512


def test_a_failed_call_leaves_the_last_figures():
    program, arguments = from_mlir()
    program(*arguments)
    before = program.last_run.to_json()
    with pytest.raises(serrate.Error):
        program(B, A)
    assert program.last_run.to_json() == before


def test_an_opaque_op_counts_by_its_rule():
    @torch.library.custom_op("last_run::product", mutates_args=())
    def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a @ b

    product.register_fake(lambda a, b: a.new_empty(a.shape[0], b.shape[1]))
    serrate.register_rule(product, "mk,kn->mn")
    a, b = torch.ones(5, 8), torch.ones(8, 6)
    program = serrate.from_torch(lambda a, b: product(a, b), (a, b), MESH, {"a": [Shard(0)]})
    program(a, b)
    assert program.last_run.contraction_flops == program.plan().contraction_flops == 2 * 3 * 8 * 6
    assert program.last_run.peak_bytes <= program.plan().peak_bytes
