"""PyTorch's tensors as DLPack, which carries their memory but not all that they mean.

Any front end may be given such a tensor, so this stands outside `_torch`, which is slow to import.
"""

import torch
from torch.utils.dlpack import to_dlpack

from serrate._errors import Error

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def export(tensor: torch.Tensor, name: str) -> object:
    """A capsule of the tensor's values. It runs for each weight on each call, so it is short."""
    if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        raise Error(f"{name} is a {type(tensor).__name__}, {_explain_subclass(tensor)}")
    if not tensor.is_cpu:
        if tensor.is_meta:
            raise Error(f"{name} is on the meta device, so it can be planned with but not run")
        raise Error(f"{name} is on {tensor.device}, but programs run on the CPU; move it there")
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise Error(f"cannot read {name}: it is {kind}, and a program takes dense tensors")
    if torch._is_functional_tensor(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(
        tensor
    ):
        raise Error(f"{name} is inside a transform of torch.func, which a program can't follow")
    if tensor._is_zerotensor():
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    elif tensor.untyped_storage().nbytes() == 0 and tensor.numel():
        raise Error(f"cannot read {name}: its storage has been freed")
    # Only complex numbers can be lazily conjugated, and no program takes those.
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


def _explain_subclass(tensor: torch.Tensor) -> str:
    if hasattr(tensor, "fake_mode"):
        return "which has no values, so it can be planned with but not run"
    advice = "its full_tensor()" if hasattr(tensor, "full_tensor") else "a plain tensor"
    return f"whose values are not those in its memory; pass {advice}"
