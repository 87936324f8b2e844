"""Functions for which eager would choose a fused kernel of the CPU that can't be imported.

PyTorch's switches for that choice are global to the process, so other threads would see them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decompositions

from .attention.parts import as_autocast


def _attention(
    fused: Callable[..., Any] | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    query, key, value, mask = as_autocast([query, key, value, attn_mask])
    if not query.dtype == key.dtype == value.dtype:
        raise RuntimeError("the query, key and value of attention must have the same dtype")
    with torch._C._DisableAutocast():
        if mask is not None and mask.dtype == torch.bool:
            mask = torch.where(mask, 0.0, query.new_full((), -torch.inf))
        if fused and not dropout_p:
            result = fused(query, key, value, mask, is_causal, **options)
            if result is not None:
                return result
        written_out = torch.ops.aten._scaled_dot_product_attention_math
        return written_out(query, key, value, mask, dropout_p, is_causal, **options)[0]


def _lstm(*args: Any) -> Any:
    if isinstance(args[1], Tensor):
        return decompositions.lstm_data_impl(*args)
    input, state, weights, has_biases, *options = args
    weights = decompositions.gather_params(
        weights, has_biases, state[0].size(2) != state[1].size(2)
    )
    output, last = decompositions._rnn_helper(
        input,
        list(zip(*state, strict=True)),
        weights,
        has_biases,
        *options,
        decompositions.one_layer_lstm,
    )
    return output, *(torch.stack(states) for states in zip(*last, strict=True))


def plain_form(op: Any, args: Sequence[Any], needs_gradient: bool = True, fused: Any = None) -> Any:
    """The same function in ops that can be imported. `fused` may take attention, or give None."""
    # The name of an ATen op ends in that of its overload.
    name = getattr(op, "__name__", "").partition(".")[0]
    if (
        name not in ("lstm", "scaled_dot_product_attention")
        or getattr(op, "namespace", "aten") != "aten"
    ):
        return op
    if name == "lstm":
        return _lstm
    is_plain = needs_gradient and not (args and args[0].is_nested)
    return functools.partial(_attention, fused) if is_plain else op
