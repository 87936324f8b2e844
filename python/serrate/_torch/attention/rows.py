"""Padding and unpadding with gradients, which ATen's ops lack. These two exist only in traces."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..ops.jagged import to_padded, unpadded
from ..ops.registry import translates

_LIBRARY = torch.library.Library("serrate", "FRAGMENT")
_LIBRARY.define("pad_rows(Tensor values, Tensor offsets, SymInt width) -> Tensor")
_LIBRARY.define("unpad_rows(Tensor padded, Tensor offsets, SymInt total) -> Tensor")
pad_rows, unpad_rows = torch.ops.serrate.pad_rows.default, torch.ops.serrate.unpad_rows.default
translates("serrate::pad_rows")(to_padded)
translates("serrate::unpad_rows")(unpadded)


@torch.library.register_fake(pad_rows, lib=_LIBRARY)
def _empty_padded(values: Tensor, offsets: Tensor, width: int) -> Tensor:
    return values.new_empty([offsets.shape[0] - 1, width, *values.shape[1:]])


@torch.library.register_fake(unpad_rows, lib=_LIBRARY)
def _empty_values(padded: Tensor, offsets: Tensor, total: int) -> Tensor:
    return padded.new_empty([total, *padded.shape[2:]])


def _register_gradient(op: Any, inverse: Any, dim_of_tokens: int) -> None:
    def save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])
        ctx.size = inputs[0].shape[dim_of_tokens]

    def go_back(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return inverse(gradient, *ctx.saved_tensors, ctx.size), None, None

    torch.library.register_autograd(op, go_back, setup_context=save, lib=_LIBRARY)


_register_gradient(pad_rows, unpad_rows, dim_of_tokens=0)
_register_gradient(unpad_rows, pad_rows, dim_of_tokens=1)
