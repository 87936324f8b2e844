"""The graphs for CUDA, on fake tensors and PyTorch's fake process group. No GPU is needed."""

import contextlib

import pytest
import torch
import torch.distributed as dist
from on_ranks import ROOT, Wholes, read_inputs
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Replicate, Shard
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import LlamaConfig, LlamaForCausalLM

import serrate

CORPUS = ROOT / "test" / "Corpus" / "Inputs"


@contextlib.contextmanager
def fake_job(shape, rank):
    count = torch.Size(shape).numel()
    dist.init_process_group("fake", rank=rank, world_size=count, store=FakeStore())
    try:
        yield DeviceMesh("cuda", torch.arange(count).view(shape))
    finally:
        dist.destroy_process_group()


class Watch(TorchDispatchMode):
    """Notes the ops that touch a tensor on the host, or wait for a number from the GPU."""

    def __init__(self):
        super().__init__()
        self.on_host, self.count = set(), 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        tensors = filter(torch.is_tensor, pytree.tree_leaves((args, result)))
        if any(not x.is_cuda for x in tensors) or op is torch.ops.aten._local_scalar_dense.default:
            self.on_host.add(op.overloadpacket.__name__)
        self.count += 1
        return result


def on_gpu(x, dtype=None):
    return torch.empty(x.shape, dtype=dtype or x.dtype, device="cuda") if torch.is_tensor(x) else x


@pytest.mark.parametrize(
    ("name", "on_host"),
    [
        ("gpt_block", set()),
        ("uneven_mlp", set()),
        ("hstu_layer", {"_to_copy", "unbind", "_local_scalar_dense"}),
    ],
)
def test_only_a_jagged_size_waits_for_the_gpu(name, on_host):
    program = serrate.from_mlir(CORPUS / f"{name}.mlir")
    wholes = Wholes(program)
    shards = wholes.split(read_inputs(program, CORPUS / f"{name}.npz"), 1)
    with fake_job(wholes.description.axis_sizes, 1) as mesh, FakeTensorMode(shape_env=ShapeEnv()):
        graph = program.to_torch(mesh)
        with Watch() as watch:
            results = graph(*map(on_gpu, shards))
    assert all(x.is_cuda for x in results) and watch.on_host - {"device"} == on_host


def test_a_llama_on_512_ranks():
    sizes = {"vocab_size": 1000, "hidden_size": 512, "intermediate_size": 1024}
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=8))
    ids = torch.zeros(128, 256, dtype=torch.int64)
    placements = {"input_ids": [Shard(0), Replicate()], "*.weight": [Shard(0), Replicate()]}
    placements |= {
        f"*.{x}_proj.weight": [Shard(1), Shard(0)] for x in ("q", "k", "v", "gate", "up")
    }
    placements |= {f"*.{x}_proj.weight": [Shard(0), Shard(1)] for x in ("o", "down")}
    with fake_job((64, 8), 511) as mesh:
        serrate.parallelize(model.bfloat16(), (ids,), mesh, placements, kwargs={"labels": ids})
        assert model.model.layers[0].mlp.up_proj.weight.to_local().shape == (128, 8)
        assert str(model.plan()).startswith("512 devices")
        weights = [x.to_local() for x in model.parameters()]
        given = [ids[:2], ids[:2], *weights, model.model.rotary_emb.inv_freq]
        with FakeTensorMode():
            forward, backward = model.graphs()
            with Watch() as watch:
                (loss, *_), saved = forward(list(map(on_gpu, given)))
                (gradients,) = backward([*saved, torch.ones_like(loss)])
    assert [x.shape for x in gradients] == [x.shape for x in weights]
    assert watch.count > 100 and not watch.on_host
    assert "all_gather_into_tensor" in forward.code and "reduce_scatter_tensor" in backward.code
    assert "efficient_attention_backward" in backward.code


def test_a_dry_run_of_a_call():
    """The model starts on the host. Autograd's engine would need the driver."""
    with fake_job((512,), 3) as mesh, FakeTensorMode():
        model = nn.Sequential(
            nn.Embedding(64, 8), nn.Linear(8, 1024), nn.Dropout(), nn.BatchNorm1d(4)
        )
        ids = torch.zeros(1024, 4, dtype=torch.int64)
        serrate.parallelize(model, (ids,), mesh, {"input": [Shard(0)], "1.weight": [Shard(0)]})
        own = on_gpu(ids[:2])
        with Watch() as watch:
            result = model(own)
    assert result.is_cuda and result.shape == (1024, 4, 1024) and not watch.on_host


def test_halves_are_multiplied_into_f32_without_a_copy():
    q = torch.ones(2, 3, 8).half()
    program = serrate.from_torch(
        lambda q: q[..., :3].baddbmm(q, q.mT, alpha=0.5), (q,), serrate.Mesh(data=1)
    )
    with FakeTensorMode():
        graph = program.to_torch(device="cuda")
        assert graph(on_gpu(q))[0].dtype == torch.float16
    assert "aten.bmm.dtype" in graph.code
