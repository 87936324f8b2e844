"""FBGEMM's table-batched embeddings, written with PyTorch's own lookups.

Their `forward` counts its calls in Python, and ends in an op whose tables are described by data.
So a trace runs the functions here in its place.
"""

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .._errors import Error
from .twins import untraced

_MODULE = "fbgemm_gpu.split_table_batched_embeddings_ops_training"
_FUSED, _DENSE = "SplitTableBatchedEmbeddingBagsCodegen", "DenseTableBatchedEmbeddingBagsCodegen"
_OPTIMIZERS = ("EXACT_SGD", "EXACT_ADAGRAD", "EXACT_ROWWISE_ADAGRAD")
_PLACES = {"HOST": "host", "DEVICE": "dev"}
# By their numbers in FBGEMM's `SparseType`.
_OUTPUT_TYPES = {0: torch.float32, 1: torch.float16, 5: torch.bfloat16}


class _Stack(NamedTuple):
    """Adjacent tables of one width, which lie in memory as one table would."""

    first_entry: int
    first_row: int
    rows: int
    width: int

    def of(self, flat: Tensor) -> Tensor:
        return flat.narrow(0, self.first_entry, self.rows * self.width).view(self.rows, self.width)


def _stack_tables(module: Any) -> list[tuple[_Stack, int, int]]:
    """For each table: its stack, its first row in that, and its number of rows."""
    tables: list[tuple[_Stack, int, int]] = []
    entry = row = 0
    for width, specs in itertools.groupby(module.embedding_specs, key=lambda spec: spec[1]):
        sizes = [spec[0] for spec in specs]
        stack = _Stack(entry, row, sum(sizes), width)
        tables += zip(itertools.repeat(stack), itertools.accumulate(sizes, initial=0), sizes)
        entry, row = entry + stack.rows * width, row + stack.rows
    return tables


def _look_up(
    module: Any,
    flat: Tensor,
    features: list[int],
    indices: Tensor,
    offsets: Tensor,
    weights: Tensor | None,
) -> Tensor:
    tables, mode = _stack_tables(module), module.pooling_mode.name.lower()
    if weights is not None:
        if mode != "sum":
            raise Error("a table-batched embedding takes weights only if it pools by SUM")
        torch._check(weights.shape[0] == indices.shape[0])
    batch, pooled, done = (offsets.shape[0] - 1) // len(features), [], 0
    for stack, group in itertools.groupby((tables[x] for x in features), key=lambda x: x[0]):
        places = torch.tensor([table[1:] for table in group], device=indices.device)
        ids, posts, scales, count = indices, offsets, weights, len(places)
        if count < len(features):
            posts = offsets.narrow(0, done * batch, count * batch + 1)
            begin, size = posts[0].item(), (posts[-1] - posts[0]).item()
            torch._check(begin >= 0)
            torch._check(size >= 0)
            torch._check(begin + size <= indices.shape[0])
            ids, posts = indices.narrow(0, begin, size), posts - begin
            scales = None if weights is None else weights.narrow(0, begin, size)
        done += count
        of_bags = places[torch.arange(posts.shape[0] - 1, device=ids.device) // batch]
        first, rows = of_bags.repeat_interleave(posts.diff(), 0, output_size=ids.shape[0]).unbind(1)
        torch.ops.aten._assert_async.msg(
            ((ids >= 0) & (ids < rows)).all(), "an id is not in its table"
        )
        if mode == "none":
            return functional.embedding(ids + first, stack.of(flat))
        bags = functional.embedding_bag(
            ids + first,
            stack.of(flat),
            posts.long(),
            mode=mode,
            per_sample_weights=None if scales is None else scales.to(flat.dtype),
            include_last_offset=True,
        )
        pooled.append(bags.view(count, batch, stack.width).transpose(0, 1).flatten(1))
    return torch.cat(pooled, 1)


def _state_of(module: Any, name: str) -> Tensor:
    places = {x.name for x in module.weights_physical_placements}
    if len(places) != 1 or not places <= _PLACES.keys():
        raise Error(f"the tables of a {_FUSED} must all be on the HOST, or all on the DEVICE")
    return getattr(module, f"{name}_{_PLACES[places.pop()]}").detach()


def _update(module: Any, gradient: Tensor) -> None:
    kind, options = module.optimizer.name, module.optimizer_args
    flat, rate = _state_of(module, "weights"), module.learning_rate_tensor
    if kind not in _OPTIMIZERS or flat.dtype != torch.float32:
        raise Error(f"a {_FUSED} trains only in float32, with {', '.join(_OPTIMIZERS)}")
    for name in ("weight_decay", "max_norm", "gradient_clipping", "use_rowwise_bias_correction"):
        if getattr(options, name):
            raise Error(f"a {_FUSED} can't train with {name}")
    for stack in dict.fromkeys(stack for stack, _, _ in _stack_tables(module)):
        step = stack.of(gradient)
        if kind == "EXACT_ADAGRAD":
            sums = stack.of(_state_of(module, "momentum1")).add_(step * step)
            step = step / (sums.sqrt() + options.eps)
        elif kind == "EXACT_ROWWISE_ADAGRAD":
            sums = _state_of(module, "momentum1").narrow(0, stack.first_row, stack.rows)
            step = step / (sums.add_((step * step).mean(1)).sqrt() + options.eps)[:, None]
        stack.of(flat).sub_(rate * step)


class _UpdatedInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, update: Callable[[Tensor], None], flat: Tensor, _: Tensor) -> Tensor:
        ctx.update = update
        return flat.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, None]:
        ctx.update(gradient)
        return None, None, None


def _refuse_update(_: Tensor) -> None:
    raise Error(f"a parallelized model can't update in its backward pass; use a {_DENSE}")


def _forward(
    may_update: bool,
    module: Any,
    indices: Tensor,
    offsets: Tensor,
    per_sample_weights: Tensor | None = None,
    *others: Any,
    **options: Any,
) -> Tensor:
    if any(x is not None for x in (*others, *options.values())):
        raise Error("a table-batched embedding takes only indices, offsets and their weights")
    if module.output_dtype not in _OUTPUT_TYPES:
        raise Error("the output of a table-batched embedding must be FP32, FP16 or BF16")
    if hasattr(module, "optimizer"):
        if module.optimizer.name == "EXACT_ROWWISE_ADAGRAD":
            module.iter_cpu.add_(1)
            module.iter.add_(1)
        update = functools.partial(_update, module) if may_update else _refuse_update
        flat, features = _state_of(module, "weights"), module.feature_table_map
        flat = _UpdatedInBackward.apply(update, flat, module.placeholder_autograd_tensor.clone())
    else:
        flat, features = module.weights, _find_features(module)
    pooled = _look_up(module, flat.float(), features, indices, offsets, per_sample_weights)
    return pooled.to(_OUTPUT_TYPES[module.output_dtype])


def _find_features(module: Any) -> list[int]:
    """The dense module keeps the table of each feature only as data."""
    with untraced():
        begins = module.weights_offsets.tolist()
    return [module.weights_physical_offsets.index(begin) for begin in begins]


class StandIn:
    """Such a module, but for its `forward`."""

    def __init__(self, module: Any, may_update: bool) -> None:
        self._module, self.forward = module, functools.partial(_forward, may_update, module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def is_table_batched(module: Any) -> bool:
    library = sys.modules.get(_MODULE)
    kinds = (getattr(library, name) for name in (_FUSED, _DENSE) if library)
    return any(isinstance(module, x) and type(module).forward is x.forward for x in kinds)
