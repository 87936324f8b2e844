"""Replaces a model's parameters by DTensors, and notices what still uses the old ones."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ... import _native
from ..._errors import Error
from ..names import Names
from .layouts import Layout, read_layout, shard_of, to_dtensor
from .variant import Job

# The name of each parameter that a DTensor has replaced.
REPLACED = WeakIdKeyDictionary()


def _replace(model: torch.nn.Module, make: Callable[[str, Any], torch.Tensor]) -> None:
    """One tensor at a time, so that each old one can be freed. Tied weights stay tied."""
    places: dict[int, list[tuple[str, torch.nn.Module, str]]] = {}
    for prefix, module in model.named_modules():
        for key, x in (*module._parameters.items(), *module._buffers.items()):
            if x is not None:
                places.setdefault(id(x), []).append((f"{prefix}.{key}".lstrip("."), module, key))
    for tied in places.values():
        name, module, key = tied[0]
        new = make(name, getattr(module, key))
        for _, module, key in tied:
            setattr(module, key, new)
    for module in model.modules():
        if isinstance(module, torch.nn.RNNBase):
            # It would else renew these in its next forward pass, which no trace can repeat.
            module._flat_weight_refs = [
                None if x is None else weakref.ref(x) for x in module._flat_weights
            ]


def _like(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """With the old one's hooks and attributes."""
    if not isinstance(old, torch.nn.Parameter):
        return new
    new = torch.nn.Parameter(new, old.requires_grad)
    vars(new).update(vars(old))
    for hook in (old._backward_hooks or {}).values():
        new.register_hook(hook)
    for hook in (old._post_accumulate_grad_hooks or {}).values():
        new.register_post_accumulate_grad_hook(hook)
    return new


@contextlib.contextmanager
def as_replicas(job: Job, model: torch.nn.Module) -> Iterator[None]:
    """Lets the first trace see the kind of tensor that later calls will. A failure undoes it."""
    originals = dict(model.named_parameters())
    for name, x in originals.items():
        if isinstance(x, DTensor):
            raise Error(f"{name} is a DTensor already; parallelize a model only once")
        if torch.nn.parameter.is_lazy(x):
            raise Error(f"{name} is lazy; call the model once first")

    def wrap(name: str, x: torch.Tensor) -> torch.Tensor:
        if name not in originals:
            return x
        REPLACED[x] = name
        return _like(
            x, to_dtensor(x.detach(), job.device_mesh, Layout.replicated(x.dim()), x.shape)
        )

    _replace(model, wrap)
    try:
        yield
    except BaseException:
        _replace(model, lambda name, x: originals.get(name, x))
        for x in originals.values():
            del REPLACED[x]
        raise
    _watch_optimizers()


def find_layouts(
    job: Job, model: torch.nn.Module, found: Mapping[str, Layout]
) -> dict[int, Layout]:
    """By identity. `found` has those that the plan uses; any other lies as its key says."""
    names, layouts = Names.of(model, {}).of_tensors, {}
    for name, x in [*model.named_parameters(), *model.named_buffers()]:
        key = job.placements.attribute(names[id(x)], x.dim())
        unused = read_layout(key, job.mesh, x.dim()) if key else Layout.replicated(x.dim())
        layouts[id(x)] = found.get(name, unused)
        layouts[id(x)].check_fits_dtensor(name, x.shape, job.mesh.axis_sizes)
    for name, *_ in (names[identity] for identity in names.keys() - layouts.keys()):
        if name in found and found[name].axes:
            raise Error(f"{name} can't be split; make it a parameter or a buffer")
    return layouts


def distribute(job: Job, model: torch.nn.Module, layouts: Mapping[int, Layout]) -> None:
    """The layouts are by identity. All ranks get the first one's values, as under DDP."""
    group = job.groups.process_group(job.axes)

    def cut(_: str, x: torch.Tensor) -> torch.Tensor:
        shard, layout = shard_of(x).detach(), layouts[id(x)]
        if not shard.is_meta:
            shard = _broadcast(shard.to(job.device), job.groups.ranks[0], group)
        if not isinstance(x, DTensor) and not layout.axes:
            return x if shard.device == x.device and x.is_contiguous() else shard
        for dim, each in enumerate(layout.cuts):
            shard = shard.narrow(dim, *each.range_of(x.shape[dim], job.groups.device))
        return _like(x, to_dtensor(_copy(shard), job.device_mesh, layout, x.shape))

    _replace(model, cut)


def _copy(shard: torch.Tensor) -> torch.Tensor:
    """In small pages, each row of a lookup would also cost a walk through the page table."""
    copy = torch.empty_like(shard, memory_format=torch.contiguous_format)
    if copy.is_cpu and type(copy) is torch.Tensor:
        _native.prefer_large_pages(copy.view(-1).view(torch.uint8))
    return copy.copy_(shard)


def equalize_replicas(job: Job, model: torch.nn.Module) -> None:
    """Each rank has initialized its own, with random numbers that may differ from the others'."""
    for x in (*model.parameters(), *model.buffers()):
        shard, split = shard_of(x).detach(), Layout.of_tensor(x, job.mesh, job.device_mesh).axes
        axes = [axis for axis in job.axes if axis.size > 1 and axis not in split]
        if axes and shard.numel() and not shard.is_meta:
            first = job.groups.ranks[job.groups.members(axes)[0]]
            shard.copy_(_broadcast(shard, first, job.groups.process_group(axes)))


def _broadcast(x: torch.Tensor, rank: int, group: Any) -> torch.Tensor:
    """In place, if it is contiguous."""
    x = x.contiguous()
    if not isinstance(x, torch._subclasses.FakeTensor):
        dist.broadcast(x.view(-1).view(torch.uint8), rank, group)
    return x


@functools.cache
def _watch_optimizers() -> None:
    def check(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for x in (x for group in optimizer.param_groups for x in group["params"]):
            if not isinstance(x, DTensor) and x in REPLACED and x.grad is None:
                raise Error(
                    f"the optimizer has {REPLACED[x]} as it was before serrate.parallelize, and "
                    "would train nothing; make the optimizer afterwards"
                )

    register_optimizer_step_pre_hook(check)
