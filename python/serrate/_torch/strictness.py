"""Refuses element types that eager refuses. Fake tensors let many of them through.

There is no list of those: the op's real kernel is asked, on a few zeros of the same types.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils import _pytree as pytree

from .ir.sizes import SYMBOLIC_TYPES
from .trace import leaves
from .twins import untraced

_ABOUT_TYPES = re.compile(r"dtype|scalar ?type|\btypes?\b|not implemented for", re.IGNORECASE)
_FULL_FLOATS = ({torch.float32}, {torch.float64})
_MAX_ELEMENTS = 1 << 14
_ACCEPTED: set[Any] = set()


def check_types(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
    """Raises eager's own error, if it has one for these types."""
    operands = list(leaves([args, list(kwargs.values())]))
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    dtypes = {x.dtype for x in tensors}
    if not tensors or dtypes in _FULL_FLOATS or op.namespace != "aten" or op.is_view:
        return
    # A plan for another device is not bound by the CPU's kernels.
    if any(x.fake_device.type != "cpu" for x in tensors if isinstance(x, FakeTensor)):
        return
    key = op, *(_kind_of(x) for x in operands)
    if key in _ACCEPTED or any(x.layout != torch.strided for x in tensors):
        return
    if torch.Tag.nondeterministic_seeded in op.tags or torch.Tag.inplace_view in op.tags:
        return
    with untraced(), torch._C._DisableAutocast(), torch._dispatch.python.no_python_dispatcher():
        shapes = [x.shape for x in leaves([tensors, result]) if isinstance(x, torch.Tensor)]
        counts = [torch.Size(map(_example, shape)).numel() for shape in shapes]
        if 0 in counts:
            return
        is_large = max(counts) > _MAX_ELEMENTS
        # Sizes among the arguments could still make a large result from small operands.
        if is_large and any(type(x) in (int, torch.SymInt) and _example(x) > 64 for x in operands):
            return
        zeros = pytree.tree_map(lambda x: _real_like(x, is_large), (args, dict(kwargs)))
        try:
            op(*zeros[0], **zeros[1])
        except Exception as error:
            message = str(error).partition("\n")[0]
            # A number that does not fit its type is for `check_fill_values`.
            if _ABOUT_TYPES.search(message) and "overflow" not in message:
                raise RuntimeError(f"eager refuses {op}: {message}") from None
    _ACCEPTED.add(key)


def _kind_of(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        return x.dtype, x.dim()
    return x if isinstance(x, torch.dtype | str) else type(x)


def _example(number: Any) -> Any:
    if isinstance(number, torch.SymInt):
        return optimization_hint(number, fallback=2)
    return number.node.hint or 1 if isinstance(number, SYMBOLIC_TYPES) else number


def _real_like(x: Any, is_large: bool) -> Any:
    if not isinstance(x, torch.Tensor):
        return _example(x)
    sizes = [min(_example(size), 2) if is_large else _example(size) for size in x.shape]
    return torch.zeros(sizes, dtype=x.dtype, device="cpu")
