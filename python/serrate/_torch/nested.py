"""A nested tensor with the jagged layout, which is a few plain tensors: its values and offsets.

PyTorch's own subclass turns each op on it into ops on those, so only they reach a trace.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nested._internal.nested_tensor import NestedTensor

_LENGTH_BOUNDS = {"_min_seqlen_tensor": "min_seqlen", "_max_seqlen_tensor": "max_seqlen"}


def is_jagged(value: Any) -> bool:
    return type(value) is NestedTensor


def parts_of(tensor: Any) -> list[str]:
    """The names of the attributes that hold its plain tensors."""
    return list(tensor.__tensor_flatten__()[0])


@dataclass
class Jagged:
    """A nested tensor taken apart, with anything in place of its plain tensors."""

    parts: dict[str, Any]
    ragged_dimension: int

    @classmethod
    def of(cls, tensor: Any, convert: Callable[[torch.Tensor], Any]) -> "Jagged":
        parts = {name: convert(getattr(tensor, name)) for name in parts_of(tensor)}
        return cls(parts, tensor._ragged_idx)

    def assemble(self, convert: Callable[[Any], torch.Tensor] = lambda x: x) -> torch.Tensor:
        parts = {name: convert(part) for name, part in self.parts.items()}
        return NestedTensor(
            parts["_values"],
            parts["_offsets"],
            lengths=parts.get("_lengths"),
            _ragged_idx=self.ragged_dimension,
            _metadata_cache={
                key: parts[name] for name, key in _LENGTH_BOUNDS.items() if name in parts
            },
        )
