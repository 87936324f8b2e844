"""Lets the lists of a `BlockMask` that is made inside a model fall away if nothing reads them.

PyTorch transposes those lists with a write at indices. Its check of the indices would be kept, and
with it the whole [queries, keys] mask that they come from.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

# The indices of these are in range. Those that a model gives to `from_kv_blocks` may not be.
_MAKERS = ("create_block_mask", "_create_empty_block_mask")


def is_marking_blocks(functions: Iterable[str]) -> bool:
    """Whether a `setitem` is that write, by the names of the functions that it is inside."""
    names = set(functions)
    return "create_dense_one" in names and not names.isdisjoint(_MAKERS)


def mark_blocks(dense: Tensor, indices: tuple[Tensor, Tensor], _: Tensor) -> None:
    """`dense[rows, columns] = 1`, where `dense` is zero and `rows` are all of its rows in order."""
    columns = torch.arange(dense.shape[1], device=dense.device)
    dense.copy_((indices[1][..., None] == columns).any(1))
