"""How to read and write what a Python object holds, without running any of its own code.

An object has attributes, which code reaches by name; items, such as a list's or a closure's, which
code can reach without a name; and perhaps a state that holds no objects, such as an array's bytes.
"""

import array
import collections
import contextlib
import contextvars
import functools
import gc
import io
import logging
import mmap
import os
import pickle
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy
import numpy.random
import torch

from ..._threads import wait_for_c_code
from ..nested import NestedTensor
from ..structure import attributes_of, slots_of
from .code import Origin, origin_of

MISSING: Any = object()
KNOWN_MODULES = {*sys.stdlib_module_names, "torch", "numpy"}
_ATOMS: set[type] = {
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    types.CodeType,
    type(...),
}
_ATOMS |= {torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size}
_IMMUTABLE_TYPE = 1 << 8
_PYTORCHS_OWN = ("torch._ops", "torch._library", "torch.library", "torch._C", "torch.fx.")


class Globals:
    """The global variables of a module's functions, as an object whose attributes they are."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


def is_atom(value: Any) -> bool:
    """Whether it is a value that can't change, so that an equal one would do as well."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return all(type(item) in _ATOMS for item in value)
    return kind in _ATOMS or value is MISSING or issubclass(kind, numpy.number | numpy.bool_)


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or not is_atom(a) or not is_atom(b):
        return a is b
    # The text tells 0.0 from -0.0, and (1,) from (1.0,).
    return repr(a) == repr(b) and (type(a) is not types.CodeType or a == b)


def is_library(module: types.ModuleType) -> bool:
    is_built_in = module.__name__ in sys.builtin_module_names or module.__name__.startswith(
        "torch."
    )
    # The `__main__` of a notebook has no file either.
    file = vars(module).get("__file__") or ("<frozen" if is_built_in else "")
    return origin_of(file) is not Origin.MODEL or type(module).__module__.startswith("torch")


def _is_in_c(kind: type) -> bool:
    is_bound = type(kind).__name__.endswith(("pybind11_type", "nb_type"))
    return is_bound or bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_foreign(value: Any) -> bool:
    """Whether it is an object of `ctypes`, or of an extension in C other than PyTorch and NumPy."""
    package = str(next(filter(_is_in_c, type(value).__mro__)).__module__).partition(".")[0]
    if package.startswith("_cython"):
        package = str(getattr(value, "__module__", "")).partition(".")[0]
    return package == "_ctypes" or package not in KNOWN_MODULES or isinstance(value, mmap.mmap)


def _fill_dict(base: Any, table: Any, items: Sequence[Any]) -> None:
    """If the keys stay as they are, a loop over the dict can go on."""
    new = dict(zip(items[: len(items) // 2], items[len(items) // 2 :], strict=True))
    if table is vars(os.environ)["_data"]:
        # Child processes get the copy that C keeps.
        for key, _ in new.items() ^ table.items():
            os.putenv(key, new[key]) if key in new else os.unsetenv(key)
    for key in [key for key in base.keys(table) if key not in new]:
        base.__delitem__(table, key)
    if list(map(id, base.keys(table))) != list(map(id, new))[: base.__len__(table)]:
        base.clear(table)
    for key, value in new.items():
        base.__setitem__(table, key, value)


def _refill(base: Any, container: Any, items: Sequence[Any]) -> None:
    base.clear(container)
    (base.update if base is set else base.extend)(container, items)


def _read_cell(cell: Any) -> list[Any]:
    with contextlib.suppress(ValueError):
        return [cell.cell_contents]
    return []


def _fill_cell(cell: Any, items: Sequence[Any]) -> None:
    if items:
        cell.cell_contents = items[0]
    else:
        del cell.cell_contents


def _array_state(x: Any) -> Any:
    wait_for_c_code()
    return x.shape, x.dtype.str, x.tobytes(), x.strides


def _generator_state(x: Any) -> bytes:
    wait_for_c_code()
    return pickle.dumps(x.__getstate__())


def _set_array(x: Any, state: Any) -> None:
    x[...] = numpy.frombuffer(state[2], x.dtype).reshape(state[0])


def _set_bytes(x: Any, state: bytes) -> None:
    x[:] = state if isinstance(x, bytearray) else array.array(x.typecode, state)


def _set_stream(x: Any, state: Any) -> None:
    x.seek(0)
    x.truncate()
    x.write(state[0])
    x.seek(state[1])


def _viewed_by(view: memoryview) -> list[Any]:
    with contextlib.suppress(ValueError):
        return [view.obj]
    return []


def _levels_of(logger: logging.Logger) -> list[Any]:
    return [logger.level, logger.getEffectiveLevel(), logger.disabled, logger.manager.disable]


def _scripted_attributes(script: Any) -> list[Any]:
    """TorchScript keeps them in C++."""
    parts = [x for x in script.modules() if isinstance(x, torch.jit.RecursiveScriptModule)]
    values = (x._c.getattr(name) for x in parts for name in x._concrete_type.get_attributes())
    return [x if is_atom(x) else repr(x) for x in values if not isinstance(x, torch.Tensor)]


def _hooks_of(x: torch.Tensor) -> list[Any]:
    return [x._backward_hooks, x._post_accumulate_grad_hooks]


class Kind(NamedTuple):
    items: Callable[[Any], list[Any]] | None = None
    fill: Callable[[Any, Sequence[Any]], None] | None = None
    state: Callable[[Any], Any] | None = None
    set_state: Callable[[Any, Any], None] | None = None
    has_attributes: bool = True
    # Whether only the very same object will do in another call.
    is_pinned: bool = False
    # Whether its methods can read or change something that none of the above shows.
    is_opaque: bool = False
    # A draw changes a generator's state. If that is unchanged, it has not mattered.
    is_generator: bool = False
    # Whether each thread sees contents of its own in it.
    is_per_thread: bool = False


def _dict_kind(base: Any) -> Kind:
    return Kind(lambda x: [*base.keys(x), *base.values(x)], functools.partial(_fill_dict, base))


def _container_kind(base: Any) -> Kind:
    return Kind(lambda x: [*base.__iter__(x)], functools.partial(_refill, base))


_INERT = Kind(has_attributes=False, is_pinned=True)
_WRAPPER = Kind(gc.get_referents, is_pinned=True)
_STREAM = Kind(state=lambda x: x.closed or (x.getvalue(), x.tell()), set_state=_set_stream)
_NUMPY_GENERATOR = Kind(
    state=_generator_state,
    set_state=lambda x, state: x.__setstate__(pickle.loads(state)),
    is_generator=True,
)
_KINDS: dict[Any, Kind] = {
    object: Kind(),
    types.SimpleNamespace: Kind(),
    threading.local: Kind(is_per_thread=True),
    Globals: Kind(is_pinned=True),
    types.ModuleType: Kind(is_pinned=True),
    type: Kind(lambda x: list(x.__bases__), is_pinned=True),
    torch.Tensor: Kind(_hooks_of),
    NestedTensor: Kind(has_attributes=False),
    torch.jit.RecursiveScriptModule: Kind(_scripted_attributes),
    logging.Logger: _INERT._replace(items=_levels_of),
    dict: _dict_kind(dict),
    collections.OrderedDict: _dict_kind(collections.OrderedDict),
    collections.defaultdict: _dict_kind(dict)._replace(
        state=lambda x: [x.default_factory],
        set_state=lambda x, y: setattr(x, "default_factory", *y),
    ),
    list: Kind(list.copy, lambda x, items: list.__setitem__(x, slice(None), items)),
    set: _container_kind(set),
    collections.deque: _container_kind(collections.deque)._replace(state=lambda x: x.maxlen),
    tuple: Kind(lambda x: [*tuple.__iter__(x)]),
    frozenset: Kind(lambda x: [*frozenset.__iter__(x)]),
    slice: Kind(lambda x: [x.start, x.stop, x.step]),
    types.CellType: Kind(_read_cell, _fill_cell),
    types.FunctionType: Kind(lambda x: [x.__code__]),
    types.MethodType: Kind(lambda x: [x.__func__, x.__self__], has_attributes=False),
    types.BuiltinMethodType: Kind(lambda x: [x.__name__, x.__self__], is_pinned=True),
    types.MethodWrapperType: Kind(lambda x: [x.__name__, x.__self__], has_attributes=False),
    functools.partial: Kind(lambda x: [x.func, x.args, x.keywords]),
    property: Kind(lambda x: [x.fget, x.fset, x.fdel]),
    staticmethod: Kind(lambda x: [x.__func__], has_attributes=False),
    classmethod: Kind(lambda x: [x.__func__], has_attributes=False),
    weakref.ref: Kind(lambda x: [weakref.ref.__call__(x)]),
    weakref.ProxyType: Kind(lambda x: [x.__init__.__self__], has_attributes=False),
    weakref.CallableProxyType: Kind(lambda x: [x.__init__.__self__], has_attributes=False),
    contextvars.ContextVar: Kind(
        lambda x: [x.get(MISSING)], lambda x, items: x.set(*items), is_per_thread=True
    ),
    types.MappingProxyType: _WRAPPER,
    type({}.keys()): _WRAPPER,
    type({}.values()): _WRAPPER,
    type({}.items()): _WRAPPER,
    numpy.ndarray: Kind(
        lambda x: list(x.flat) if x.dtype.hasobject else [],
        state=_array_state,
        set_state=_set_array,
    ),
    numpy.void: Kind(lambda x: [x.base], is_pinned=True),
    memoryview: Kind(_viewed_by, is_pinned=True),
    io.StringIO: _STREAM,
    io.BytesIO: _STREAM,
    bytearray: Kind(state=bytes, set_state=_set_bytes),
    array.array: Kind(state=array.array.tobytes, set_state=_set_bytes),
    random.Random: Kind(
        state=random.Random.getstate, set_state=random.Random.setstate, is_generator=True
    ),
    numpy.random.RandomState: _NUMPY_GENERATOR,
    numpy.random.Generator: Kind(lambda x: [x.bit_generator]),
}
# What a function that has run depends on, beside its globals.
RUN_FUNCTION = Kind(
    lambda x: [x.__code__, x.__defaults__, x.__kwdefaults__, *(x.__closure__ or ())]
)


def kind_of(value: Any) -> Kind:
    if issubclass(type(value), type) and value.__flags__ & _IMMUTABLE_TYPE:
        return _INERT
    is_plain_function = type(value) is types.FunctionType and value.__closure__ is None
    if is_plain_function and origin_of(value.__code__.co_filename) is not Origin.MODEL:
        return _INERT
    kind: Any = type(value)
    return _kind_of_instances(kind)


@functools.lru_cache(maxsize=1024)
def _kind_of_instances(kind: type) -> Kind:
    is_pytorchs = str(kind.__module__).startswith(_PYTORCHS_OWN)
    if is_pytorchs and not issubclass(kind, torch.nn.Module | type):
        return _INERT
    if issubclass(kind, numpy.random.BitGenerator):
        return _NUMPY_GENERATOR
    for base in kind.__mro__:
        if base in _KINDS:
            return _KINDS[base]
        if _is_in_c(base):
            break
    return Kind(is_pinned=True, is_opaque=True)


def table_of(value: Any) -> Mapping[str, Any]:
    """Its attributes."""
    is_namespace = issubclass(type(value), type | types.ModuleType)
    return vars(value) if is_namespace else attributes_of(value)


def set_attributes(value: Any, attributes: Mapping[str, Any]) -> None:
    slots = slots_of(value)
    for name, new in attributes.items():
        if isinstance(value, type) or name in slots or name == "__class__":
            base: Any = type if isinstance(value, type) else object
            with contextlib.suppress(AttributeError):
                base.__delattr__(value, name) if new is MISSING else base.__setattr__(
                    value, name, new
                )
        elif new is MISSING:
            vars(value).pop(name, None)
        else:
            vars(value)[name] = new
