"""Tensors into and out of the extension."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate import _native
from serrate._errors import Error

# DLPack's codes for plain host memory, and for host memory that CUDA or ROCm has pinned.
_HOST_DEVICES = (1, 3, 11)


def to_argument(array: Any, name: str) -> _native.Argument:
    """A view of `array`, which it keeps alive, or a copy where DLPack can't describe it."""
    kind: Any = type(array)
    read = _reader_for(kind)
    if read is _from_other and not hasattr(array, "__dlpack__"):
        raise TypeError(f"{name} must be a tensor, not {type(array).__name__}")
    try:
        return read(array, name)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"cannot read {name}: {error}") from error


@functools.lru_cache(maxsize=32)
def _reader_for(kind: Any) -> Callable[[Any, str], _native.Argument]:
    torch = sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor):
        from serrate._torch_tensors import reader_for

        return reader_for(kind)
    return _from_numpy if issubclass(kind, np.ndarray) else _from_other


def _from_other(array: Any, name: str) -> _native.Argument:
    if array.__dlpack_device__()[0] not in _HOST_DEVICES:
        place = getattr(array, "device", "an accelerator")
        raise Error(f"{name} is on {place}, but programs run on the CPU; move it there")
    return _native.Argument(_export(array), "")


def _export(array: Any) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        return array.__dlpack__()


def _from_numpy(array: Any, name: str) -> _native.Argument:
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise Error(f"{name} has masked entries; pass its filled() values")
    viewed_dtype = ""
    # NumPy exports only its own types, so those of ml_dtypes travel as their bits.
    if array.dtype.type.__name__.startswith(("bfloat16", "float8")):
        viewed_dtype, array = array.dtype.name, array.view(f"i{array.itemsize}")
    return _native.Argument(_export(_exportable(array)), viewed_dtype)


def _exportable(array: Any) -> Any:
    """NumPy exports only in this machine's byte order, and at strides of whole items."""
    if array.dtype.isnative and not any(stride % (array.itemsize or 1) for stride in array.strides):
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def to_numpy(result: _native.Result) -> Any:
    if not result.is_bfloat16:
        return np.from_dlpack(result)
    try:
        import ml_dtypes
    except ImportError as error:
        raise ImportError("NumPy needs ml_dtypes for bfloat16: pip install ml_dtypes") from error
    return np.from_dlpack(result.bfloat16_bits()).view(ml_dtypes.bfloat16)
