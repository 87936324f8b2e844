"""TorchRec's `KeyedJaggedTensor`, as one jagged tensor for each key.

Its values lie key after key, so a rank's rows of all keys are not one piece of the whole batch's.
Those of each key are.
"""

import copy
import dataclasses
import functools
import sys
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import Error
from .structure import Flat

_MODULE = "torchrec.sparse.jagged_tensor"
# The lengths of each key.
_LENGTHS = WeakIdKeyDictionary()


@functools.cache
def _class_by_key() -> Any:
    torchrec = sys.modules[_MODULE]

    def joined(part: str) -> property:
        def join(self: Any) -> torch.Tensor | None:
            tensors = [x[part] for x in self._parts.values() if part in x]
            return torch.cat(tensors) if tensors else None

        return property(join)

    class ByKey(torchrec.KeyedJaggedTensor):  # type: ignore[name-defined]
        _values, _weights, _lengths = joined("values"), joined("weights"), joined("lengths")
        _keys = property(lambda self: list(self._parts))
        _length_per_key = property(
            lambda self: [x["values"].shape[0] for x in self._parts.values()]
        )
        _stride = property(lambda self: next(iter(self._parts.values()))["lengths"].shape[0])
        _offsets = _stride_per_key_per_rank = _stride_per_key = _offset_per_key = None
        _lengths_offset_per_key = _index_per_key = _jt_dict = _inverse_indices = None
        _variable_stride_per_key = _pt2_stride_per_key_per_rank = None

        def __init__(self, whole: Any) -> None:
            if whole.variable_stride_per_key():
                raise Error("a KeyedJaggedTensor must have as many rows for each key")
            counts, parts = whole.length_per_key(), {}
            parts["values"] = whole.values().split(counts)
            parts["lengths"] = whole.lengths().view(len(counts), whole.stride()).unbind()
            _LENGTHS.update((x, None) for x in parts["lengths"])
            if whole.weights_or_none() is not None:
                parts["weights"] = whole.weights().split(counts)
            by_key = {
                key: {name: x[at] for name, x in parts.items()}
                for at, key in enumerate(whole.keys())
            }
            if len(by_key) != len(counts):
                raise Error("a KeyedJaggedTensor has a key twice")
            object.__setattr__(self, "_parts", by_key)

        def __setattr__(self, name: str, value: Any) -> None:
            """What TorchRec caches would have to be computed for the whole batch, and kept."""

        def _parts_by_key(self) -> Any:
            return self._parts

        def __getitem__(self, key: str) -> Any:
            return torchrec.JaggedTensor(**self._parts[key])

        def to_dict(self, compute_offsets: bool = True) -> dict[str, Any]:
            return {key: self[key] for key in self._parts}

    return ByKey


def split_by_key(arguments: Any) -> Any:
    """The same, with each one in containers and dataclasses replaced."""
    if _MODULE not in sys.modules:
        return arguments
    keyed = sys.modules[_MODULE].KeyedJaggedTensor

    def replace(x: Any) -> Any:
        if type(x) is keyed:
            return _class_by_key()(x)
        if dataclasses.is_dataclass(x) and not isinstance(x, type):
            old = {field.name: getattr(x, field.name, None) for field in dataclasses.fields(x)}
            if (new := split_by_key(old)) is not old:
                x = copy.copy(x)
                for name, value in new.items():
                    object.__setattr__(x, name, value)
        return x

    old, structure = pytree.tree_flatten(arguments, is_leaf=lambda x: isinstance(x, keyed))
    new = list(map(replace, old))
    return (
        arguments
        if all(x is y for x, y in zip(old, new, strict=True))
        else structure.unflatten(new)
    )


def find_lengths(flat: Flat) -> dict[str, str]:
    """For the name of each key's values and weights, that of its lengths."""
    owners = (
        name.removesuffix(".lengths")
        for name, x in zip(flat.names, flat.leaves, strict=True)
        if x in _LENGTHS
    )
    pairs = ((f"{x}.{part}", f"{x}.lengths") for x in owners for part in ("values", "weights"))
    return {name: lengths for name, lengths in pairs if name in flat.names}


def spread_keys(placements: Mapping[str, Any], flat: Flat) -> Mapping[str, Any]:
    """`"features"` or `"features.lengths"` stands for the lengths of each of its keys."""
    if _MODULE not in sys.modules or not isinstance(placements, Mapping):
        return placements
    spread = {}
    for key, value in placements.items():
        owner = key.removesuffix(".lengths") if isinstance(key, str) else None
        names = [x for x in flat.names if x.startswith(f"{owner}.") and x.endswith(".lengths")]
        spread.update(dict.fromkeys(names if names and key not in flat.names else [key], value))
    return spread
