"""What the scripts in this folder share. Each is started by torchrun, and runs all of its cases."""

import copy
import datetime
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.utils import _pytree as pytree

import serrate

_CASES = []


def case(function):
    _CASES.append(function)
    return function


def main():
    """The arguments are a folder for files, and then the cases to run if not all."""
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
    for function in _CASES:
        if function.__name__ in sys.argv[2:] or not sys.argv[2:]:
            torch.manual_seed(0)
            start = time.perf_counter()
            function()
            if dist.get_rank() == 0:
                print(
                    f"{function.__name__} passed in {time.perf_counter() - start:.1f} s", flush=True
                )
    dist.barrier()
    # A process that ends right after a collective of gloo's sometimes aborts while Python shuts
    # down, also without Serrate.
    os._exit(0)


def line():
    return init_device_mesh("cpu", (dist.get_world_size(),), mesh_dim_names=("data",))


def mine(x, mesh):
    """This rank's rows."""
    chunks = [*x.chunk(mesh.size()), *[x[:0]] * mesh.size()]
    return chunks[mesh.get_local_rank()].clone()


def whole(nest):
    return pytree.tree_map_only(DTensor, lambda x: x.full_tensor(), nest)


def pair(model, args, mesh, placements, **options):
    """The model in parallel, and an eager copy."""
    eager = copy.deepcopy(model)
    return serrate.parallelize(model, args, mesh, placements, **options), eager


def assert_close(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(whole(ours), theirs, rtol=10 * tolerance, atol=tolerance)


def assert_same_gradients(model, eager, tolerance=2e-5):
    gradients = [{name: x.grad for name, x in each.named_parameters()} for each in (model, eager)]
    assert_close(*gradients, tolerance)


def mlp(*middle):
    return nn.Sequential(nn.Linear(6, 9), *middle, nn.GELU(), nn.Linear(9, 5))


def compare_step(model, eager, x, mesh, loss=lambda y: y.square().mean(), tolerance=2e-5):
    ours, theirs = loss(model(mine(x, mesh))), loss(eager(x))
    ours.backward(), theirs.backward()
    assert_close(ours, theirs, tolerance)
    assert_same_gradients(model, eager, tolerance)


def traces(model):
    return model.plan.__func__.__closure__[0].cell_contents.trace_count


def llama(**options):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 67, "hidden_size": 32, "intermediate_size": 50, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return LlamaForCausalLM(LlamaConfig(**{**sizes, **heads, **options}))


def train_llama(model, eager, cut, steps=20):
    """Compares the losses of all steps, and the weights at the end."""
    optimizers = [torch.optim.AdamW(x.parameters(), lr=1e-2, eps=1e-4) for x in (model, eager)]
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(x, 0.95) for x in optimizers]
    for _ in range(steps):
        ids, seen = torch.randint(67, (4, 24)), []
        for x, batch, optimizer, scheduler in zip(
            (model, eager), (cut(ids), ids), optimizers, schedulers, strict=True
        ):
            loss = x(batch, labels=batch.clone()).loss
            loss.backward()
            seen.append((loss.item(), torch.nn.utils.clip_grad_norm_(x.parameters(), 0.5).item()))
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        assert_close(*seen, 1e-4)
    assert_close(model.state_dict(), eager.state_dict(), 1e-4)
    return optimizers
