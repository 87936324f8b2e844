"""Recognises where a model reads what lies outside the process's objects: a clock, a file, entropy.

Its trace is then good for one call only.
"""

import collections
import datetime
import decimal
import functools
import io
import random
import types
from typing import Any

import numpy

# The modules in C whose functions do so.
_MODULES = {"time", "posix", "_socket", "select", "_posixsubprocess", "resource", "_uuid"}
_FUNCTIONS = (
    input,
    datetime.datetime.now,
    datetime.datetime.utcnow,
    datetime.date.today,
    datetime.datetime.today,
)
# PyTorch and NumPy read the clock for their own ends, but a file only for the model's.
FILE_READERS = (open, numpy.fromfile)
# Python reports no call of a class, nor the arithmetic that reads the context of `decimal`.
_UNREPORTED = {id(x): x.__name__ for x in (io.FileIO, numpy.datetime64, numpy.geterr)}
_UNREPORTED[id(decimal.Decimal)] = "Decimal"


def is_outside(function: Any) -> bool:
    if not isinstance(function, types.BuiltinFunctionType) or function.__name__ == "fspath":
        return False
    owner = function.__self__
    module = function.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
    return module in _MODULES or function in _FUNCTIONS or function in FILE_READERS


def seeds_from_entropy(frame: types.FrameType) -> bool:
    return frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None


def find_unreported(value: Any) -> str | None:
    """What code that gets at this value may read of the outside, with no call reported."""
    if isinstance(value, functools.partial | collections.defaultdict):
        called = value.func if isinstance(value, functools.partial) else value.default_factory
        return called.__name__ if called is not None and is_outside(called) else None
    return _UNREPORTED.get(id(decimal.Decimal if type(value) is decimal.Decimal else value))
