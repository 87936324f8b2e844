"""How a tensor of a type that the IR lacks passes through a program, between opaque ops.

A complex tensor is real there, with a last dimension of 2. Any other is integers with its bits.
"""

from collections.abc import Sequence

import torch

from ..ir.elements import Unsupported, is_supported
from ..ir.sizes import Size, shape_of

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def carrier_type(dtype: torch.dtype) -> torch.dtype:
    if is_supported(dtype):
        return dtype
    return dtype.to_real() if dtype.is_complex else _INTEGERS[dtype.itemsize]


def carrier_shape(fake: torch.Tensor) -> Sequence[Size]:
    if fake.is_nested or fake.is_quantized:
        raise Unsupported(f"on a {'nested' if fake.is_nested else 'quantized'} tensor")
    if fake.layout != torch.strided:
        raise Unsupported(f"on a tensor of layout {fake.layout}")
    return (*shape_of(fake), 2) if fake.is_complex() else shape_of(fake)


def from_carrier(carrier: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.view_as_complex(carrier) if dtype.is_complex else carrier.view(dtype)


def to_carrier(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    # MLIR's integers have no sign.
    return tensor.view(torch.int8 if tensor.dtype == torch.uint8 else carrier_type(tensor.dtype))
