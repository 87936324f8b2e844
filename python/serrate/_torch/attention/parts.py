"""What the kinds of attention share. Each tensor is [batch, heads, positions, ...]."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def as_autocast(operands: Sequence[Any]) -> list[Any]:
    """The operands as autocast hands them to one kernel. Any but the first may be None."""
    device = operands[0].device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return list(operands)
    lower = torch.get_autocast_dtype(device)
    return [x.to(lower) if _is_autocast(x) else x for x in operands]


def _is_autocast(x: Any) -> bool:
    return x is not None and x.is_floating_point() and x.dtype != torch.float64


class _Product(torch.autograd.Function):
    """Autograd's `matmul` merges the batch with the heads, which can move values between shards."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        with torch._C._AutoDispatchBelowAutograd(), torch._C._DisableAutocast():
            return torch.matmul(a, b)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (gradient,), (a, b) = gradients, ctx.saved_tensors
        of_a = _Product.apply(gradient, b.mT) if ctx.needs_input_grad[0] else None
        of_b = _Product.apply(a.mT, gradient) if ctx.needs_input_grad[1] else None
        return of_a, of_b


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    batch, heads = query.shape[:2]
    if x.shape[1] != heads:
        x = x.repeat_interleave(heads // x.shape[1], dim=1)
    return x.expand(batch, -1, -1, -1)


def scaled_scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    wide = torch.float64 if query.dtype == torch.float64 else torch.float32
    return _Product.apply(query.to(wide), _for_each_query_head(key.to(wide), query).mT) * scale


def weighted_values(scores: Tensor, value: Tensor, dtype: torch.dtype) -> Tensor:
    """A query whose keys are all masked gets zeros."""
    weights = torch._safe_softmax(scores, -1).to(dtype)
    return _Product.apply(weights, _for_each_query_head(value.to(dtype), scores))


def log_sum_exp(scores: Tensor) -> Tensor:
    """The gradient of `torch.logsumexp` would be NaN for a query whose keys are all masked."""
    peak = scores.detach().amax(-1)
    is_masked = peak == -torch.inf
    total = (scores - peak.masked_fill(is_masked, 0)[..., None]).exp().sum(-1)
    return peak + total.masked_fill(is_masked, 1).log()
