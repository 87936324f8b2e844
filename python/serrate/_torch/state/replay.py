"""Builds again, for each call, the objects that recorded code has made.

They are pickled once, with a reference in place of each tensor and of each object that was there
before. The bytes never leave the process.
"""

import enum
import io
import pickle
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy
import torch
from torch._subclasses import FakeTensor

from ..._errors import Error
from ..ir.sizes import SYMBOLIC_TYPES
from .contents import RUN_FUNCTION, is_atom, kind_of, table_of

_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict)
_TRACED = (torch.Tensor, *SYMBOLIC_TYPES)
_FOUND, _COMPUTED, _KEPT = range(3)


class Template:
    def __init__(self, value: Any, positions: Mapping[int, int]) -> None:
        """`positions` says where a guard finds the older objects, by their identity."""
        pickler = _Pickler(file := io.BytesIO(), positions)
        try:
            pickler.dump(value)
        except Error:
            raise
        except Exception as error:
            raise Error(f"the model returns or stores what can't be made again: {error}") from None
        self._bytes, self._kept = file.getvalue(), pickler.kept
        # The fake tensors and symbolic numbers, whose values `build` needs.
        self.traced = pickler.traced

    def build(self, found: Sequence[Any], computed: Sequence[Any]) -> Any:
        return _Unpickler(self._bytes, (found, computed, self._kept)).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, positions: Mapping[int, int]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._positions = positions
        self.traced: list[Any] = []
        self.kept: list[Any] = []

    def persistent_id(self, value: Any) -> tuple[int, int] | None:
        if id(value) in self._positions:
            return _FOUND, self._positions[id(value)]
        if type(value) is str and "FakeTensor(" in value:
            raise Error("the model returns or stores a tensor as text, which needs its data")
        if type(value) in _PLAIN:
            return None
        if isinstance(value, torch.nn.Parameter):
            raise Error("the model makes a parameter; make it before the import")
        if isinstance(value, _TRACED):
            self.traced.append(value)
            return _COMPUTED, len(self.traced) - 1
        if isinstance(value, types.FunctionType) and holds_traced(value):
            raise Error(f"the model returns or stores {value.__name__}, which holds its tensors")
        kind = kind_of(value)
        is_shared = type(value) is object or isinstance(value, types.FunctionType | enum.Enum)
        if is_shared or (kind.is_pinned and not kind.is_opaque and not holds_traced(value)):
            self.kept.append(value)
            return _KEPT, len(self.kept) - 1
        return None

    def reducer_override(self, value: Any) -> Any:
        """A view of an older array must be a view again."""
        base = value.base if type(value) is numpy.ndarray else None
        if not (isinstance(base, numpy.ndarray) and id(base) in self._positions):
            return NotImplemented
        offset = value.ctypes.data - base.ctypes.data
        return numpy.ndarray, (value.shape, value.dtype, base, offset, value.strides)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, tables: Sequence[Sequence[Any]]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._tables = tables

    def persistent_load(self, reference: tuple[int, int]) -> Any:
        return self._tables[reference[0]][reference[1]]


def tags_of(traced: Sequence[Any], names: set[str]) -> list[tuple[Any, dict[str, Any]]]:
    """The attributes with these names that the model has given to tensors that it has made."""
    fakes = [x for x in traced if isinstance(x, FakeTensor)]
    names = names - {*dir(FakeTensor), *FakeTensor.__annotations__}
    tags = ((x, {name: y for name, y in vars(x).items() if name in names}) for x in fakes)
    return [pair for pair in tags if pair[1]]


def holds_traced(value: Any) -> bool:
    return any(True for _ in find_traced(value))


def find_traced(value: Any) -> Iterator[Any]:
    """The fake tensors and symbolic numbers that are anywhere in it."""
    pending, seen = [value], set()
    while pending:
        if is_atom(value := pending.pop()) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, (FakeTensor, *SYMBOLIC_TYPES)):
            yield value
            continue
        kind = RUN_FUNCTION if isinstance(value, types.FunctionType) else kind_of(value)
        if not isinstance(value, type | types.ModuleType):
            pending += kind.items(value) if kind.items else ()
            pending += table_of(value).values() if kind.has_attributes else ()
