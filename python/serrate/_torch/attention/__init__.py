"""FlexAttention and attention over packed tokens, written out in ops that have translations."""

from collections.abc import Callable
from typing import Any

import torch

from .flex import flex_attention
from .varlen import varlen_attention, varlen_attention_into

_CUSTOM_OPS: dict[str, Callable[..., Any]] = {
    "torch_attn::_varlen_attn": varlen_attention,
    "torch_attn::_varlen_attn_out": varlen_attention_into,
}


def find_written_out(op: Any) -> Callable[..., Any] | None:
    """The function that stands for an op, if that is one of these kinds of attention."""
    if op is torch.ops.higher_order.flex_attention:
        return flex_attention
    if not isinstance(op, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        return None
    return _CUSTOM_OPS.get(getattr(op, "overloadpacket", op)._qualified_op_name)
