"""The higher-order op behind `flex_attention`.

As in eager, the mask is what `mask_mod` says. A `BlockMask`'s lists of blocks are not read.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import _identity, _vmap_for_bhqkv, noop_mask
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .parts import as_autocast, log_sum_exp, scaled_scores, weighted_values


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: Sequence[Any],
    scale: float,
    kernel_options: Mapping[str, Any],
    score_mod_other_buffers: Sequence[Any] = (),
    mask_mod_other_buffers: Sequence[Any] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives each query's log-sum-exp and highest score, to base 2, if they are asked for."""
    if key.shape[0] != query.shape[0] and key.shape[0] != 1:
        raise RuntimeError("the keys of flex_attention must have the queries' batch size, or 1")
    query, key, value = as_autocast([query, key, value])
    with torch._C._DisableAutocast():
        scores = scaled_scores(query, key, scale)
        positions = [torch.arange(size, device=scores.device) for size in scores.shape]
        mask_mod, is_kept = block_mask[-1], None
        if mask_mod is not noop_mask:
            is_kept = _at_each_position(mask_mod, [], positions, mask_mod_other_buffers)
        if score_mod is not _identity:
            if is_kept is not None and scores.requires_grad:
                scores = _WithMaskedGradient.apply(scores, is_kept)
            scores = _at_each_position(score_mod, [scores], positions, score_mod_other_buffers)
        if is_kept is not None:
            scores = torch.where(is_kept, scores, -torch.inf)
        result = _laid_out_like(query, weighted_values(scores, value, query.dtype))
        sums = peaks = scores.new_empty(0)
        if kernel_options.get("OUTPUT_LOGSUMEXP", True):
            sums = log_sum_exp(scores) / math.log(2)
        if kernel_options.get("OUTPUT_MAX", True):
            peaks = scores.detach().amax(-1) / math.log(2)
    return result, sums, peaks


def _at_each_position(
    function: Callable[..., Tensor],
    scores: Sequence[Tensor],
    positions: Sequence[Tensor],
    captured: Sequence[Any],
) -> Tensor:
    """`vmap` turns elementwise ops into the same ops on broadcast positions.

    Passing those directly would misread a function that stacks its numbers or sums a looked-up row.
    """
    mapped = _vmap_for_bhqkv(function, (0,) * len(scores), (None,) * len(captured))
    with _IndexingAsLookup():
        return mapped(*scores, *positions, *captured)


class _IndexingAsLookup(TorchFunctionMode):
    """`table[position]` would ask for the number in a position, which `vmap` can't give.

    PyTorch's mode for this would give its `autograd.Function` the real table, not the twin.
    """

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.Tensor.__getitem__:
            table, indices = args[0], pytree.tree_leaves(args[1])
            if indices and all(isinstance(x, Tensor | int) for x in indices):
                for dim in reversed(range(len(indices))):
                    if isinstance(indices[dim], int):
                        table = table.select(dim, int(indices.pop(dim)))
                return torch.ops.aten.index(table, indices) if indices else table
        return op(*args, **kwargs or {})


class _WithMaskedGradient(torch.autograd.Function):
    """Where a score is masked, the slope of `score_mod` may be NaN, and eager drops it."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, is_kept: Tensor) -> Tensor:
        ctx.save_for_backward(is_kept)
        return scores.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.where(ctx.saved_tensors[0], gradients[0], 0), None


def _laid_out_like(query: Tensor, result: Tensor) -> Tensor:
    """Models rely on these strides when they `view` the heads as one dimension."""
    if query.is_contiguous():
        return result
    order = [*sorted(range(3), key=query.stride, reverse=True), 3]
    return result.permute(order).contiguous().permute([order.index(dim) for dim in range(4)])
