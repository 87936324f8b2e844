"""PyTorch's tensors as DLPack, which carries their memory but not all that they mean.

Any front end may be given such a tensor, so this stands outside `_torch`, which is slow to import.
"""

from collections.abc import Callable
from typing import NoReturn

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.utils.dlpack import to_dlpack

from serrate import _native
from serrate._errors import Error


def reader_for(kind: type[torch.Tensor]) -> Callable[[torch.Tensor, str], _native.Argument]:
    if hasattr(kind, "written_out"):
        return lambda gradient, name: _read(gradient.written_out(), name)
    is_plain = kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return _read if is_plain else _refuse_subclass


def _read(tensor: torch.Tensor, name: str) -> _native.Argument:
    """This runs for each weight on each call, so it asks an ordinary tensor very little."""
    try:
        has_memory = tensor.is_cpu and tensor.untyped_storage().data_ptr() != 0
    except RuntimeError:
        has_memory = False
    if not has_memory or tensor.is_nested:
        tensor = _give_memory(tensor, name)
    # Only complex numbers can be lazily conjugated, and no program takes those.
    return _native.Argument(to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor), "")


def _give_memory(tensor: torch.Tensor, name: str) -> torch.Tensor:
    if tensor.is_meta:
        raise Error(f"{name} is on the meta device, so it can be planned with but not run")
    if not tensor.is_cpu:
        raise Error(f"{name} is on {tensor.device}, but programs run on the CPU; move it there")
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise Error(f"cannot read {name}: it is {kind}, and a program takes dense tensors")
    if torch._is_functional_tensor(tensor) or is_functorch_wrapped_tensor(tensor):
        raise Error(f"{name} is inside a transform of torch.func, which a program can't follow")
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    if tensor.numel() > 0:
        raise Error(f"cannot read {name}: its storage has been freed")
    return tensor


def _refuse_subclass(tensor: torch.Tensor, name: str) -> NoReturn:
    what = f"{name} is a {type(tensor).__name__}"
    if hasattr(tensor, "fake_mode"):
        raise Error(f"{what}, which has no values, so it can be planned with but not run")
    advice = "its full_tensor()" if hasattr(tensor, "full_tensor") else "a plain tensor"
    raise Error(f"{what}, whose values are not those in its memory; pass {advice}")
