"""Which sizes of the inputs may vary, and whether a call's sizes are ones that a trace is for."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch

from .._errors import Error
from .ir.sizes import is_static, plain
from .structure import Flat, Parameters
from .trace import Input

Shapes = tuple[Sequence[int], ...]


def dynamic_choices(flat: Flat, first: Mapping[str, Sequence[int]]) -> list[list[list[int]]]:
    """Which dimensions to trace as dynamic, in the order in which to try them.

    PyTorch takes a size of 0 or 1 as fixed. It can take minutes over an image whose height and
    width are symbols, so those are fixed too, until they differ from the `first` call's.
    """
    most, leading = [], []
    for name, x in zip(flat.names, flat.leaves, strict=True):
        dims = [dim for dim, size in enumerate(x.shape) if size > 1]
        is_image = x.dim() >= 4 and x.is_floating_point() and name not in flat.names_in_objects
        if is_image and first.get(name, x.shape)[1:] == x.shape[1:]:
            dims = [dim for dim in dims if dim == 0]
        most.append(dims)
        leading.append([dim for dim in dims if dim == 0])
    choices = [most] if most == leading else [most, leading]
    return [*filter(any, choices), [[] for _ in most]]


class DeclaredSizes:
    """`dynamic_shapes` as `torch.export` takes it. What it leaves out is static."""

    def __init__(self, declared: Any, parameters: Parameters, flat: Flat) -> None:
        if isinstance(declared, list | tuple):
            declared = {parameters.name(position): dims for position, dims in enumerate(declared)}
        self._shapes = {name: x.shape for name, x in zip(flat.names, flat.leaves, strict=True)}
        self._dims: dict[str, dict[int, Any]] = {}
        pending = _items("dynamic_shapes", declared)
        while pending:
            name, entry = pending.pop()
            if name in self._shapes:
                self._dims[name] = {
                    d: size for d, size in _items(name, entry) if not _is_fixed(size)
                }
                for dim in self._dims[name].keys() - range(rank := len(self._shapes[name])):
                    raise Error(
                        f"dynamic_shapes names dimension {dim!r} of {name}, which has {rank}"
                    )
            elif any(other.startswith(f"{name}.") for other in self._shapes):
                pending += [(f"{name}.{key}", inner) for key, inner in _items(name, entry)]
            elif entry is not None:
                raise Error(f"dynamic_shapes names {name!r}, but the tensors are {flat.names}")

    def dynamic(self, flat: Flat) -> list[list[int]]:
        return [
            [dim for dim in self._dims.get(name, ()) if dim < x.dim() and x.shape[dim] > 1]
            for name, x in zip(flat.names, flat.leaves, strict=True)
        ]

    def check_allowed(self, inputs: Sequence[Input]) -> None:
        """The first trace shows whether the model has fixed a size that is declared to vary."""
        for x in inputs:
            for dim, declared in self._dims.get(x.names[0], {}).items() if x.is_argument else ():
                size = plain(x.fake.shape[dim])
                if is_static(size) and size > 1 and declared != torch.export.Dim.AUTO:
                    raise Error(
                        f"dynamic_shapes lets dimension {dim} of {x.names[0]} vary, "
                        f"but the model needs it to be {size}"
                    )

    def check(self, flat: Flat) -> None:
        named: dict[str, int] = {}
        for name, x in zip(flat.names, flat.leaves, strict=True):
            for dim, (size, first) in enumerate(
                zip(x.shape, self._shapes.get(name, ()), strict=False)
            ):
                declared = self._dims.get(name, {}).get(dim)
                if declared is not None:
                    label = getattr(declared, "__name__", f"{name} {dim}")
                    first = named.setdefault(label, size)
                low, high = getattr(declared, "min", None), getattr(declared, "max", None)
                if size != first:
                    raise Error(f"dimension {dim} of {name} must be {first}, not {size}")
                if size < (low or 0) or (high is not None and size > high):
                    raise Error(f"dimension {dim} of {name} can't be {size}")


def _items(name: str, entry: Any) -> list[tuple[Any, Any]]:
    if not isinstance(entry, Mapping | list | tuple | None):
        raise TypeError(f"expected a dict or a tuple of dynamic sizes for {name}, not {entry!r}")
    return list(entry.items() if isinstance(entry, Mapping) else enumerate(entry or ()))


def _is_fixed(size: Any) -> bool:
    return size is None or isinstance(size, int) or size == torch.export.Dim.STATIC


def example_values(shape_env: Any) -> Mapping[Any, int]:
    # Older versions of PyTorch have only the second name.
    name = "backed_var_to_val" if hasattr(shape_env, "backed_var_to_val") else "var_to_val"
    return getattr(shape_env, name, {})


class SizeGuard:
    """What tracing and translating have taken to hold of the inputs' sizes."""

    def __init__(
        self,
        names: Sequence[str],
        shapes: Sequence[Sequence[Any]],
        conditions: Sequence[Any],
        ranges: Mapping[Any, Any] | None = None,
    ) -> None:
        """`ranges` are those of an `ExportedProgram`, whose sizes may also be 0 or 1."""
        self._names, self._shapes, self._ranges = names, shapes, ranges
        self._conditions = [c for c in dict.fromkeys(conditions) if not is_static(plain(c))]
        self.solve = functools.lru_cache(maxsize=4096)(self._solve)

    def _solve(self, shapes: Shapes) -> Mapping[Any, Any] | str:
        """The value of each symbol, or else why the program is not for these shapes."""
        sizes = []
        for name, shape, traced in zip(self._names, shapes, self._shapes, strict=True):
            if len(shape) != len(traced):
                return f"{name} has {len(shape)} dimensions, not {len(traced)}"
            for dim, (size, expression) in enumerate(zip(shape, traced, strict=True)):
                sizes.append((f"dimension {dim} of {name}", size, expression))
        values: dict[Any, Any] = {}
        places = {}
        for place, size, expression in sorted(
            sizes, key=lambda s: not isinstance(s[2], sympy.Symbol)
        ):
            if not is_static(expression):
                expression = plain(sympy.sympify(expression.xreplace(values)))
            if not is_static(expression):
                symbol = next(iter(expression.free_symbols))
                rest, term = expression.as_independent(symbol, as_Add=True)
                value = (size - rest) / term.as_coeff_Mul()[0]
                values[symbol], places[symbol] = sympy.sympify(value), place
                if not values[symbol].is_Integer or not self._is_in_range(symbol, values[symbol]):
                    return f"{place} can't be {size}"
            elif expression != size:
                return f"{place} must be {expression}, not {size}"
        for condition in self._conditions:
            if condition.free_symbols <= values.keys() and not condition.xreplace(values):
                terms = ", ".join(
                    f"{s} is {places[s]}" for s in sorted(condition.free_symbols, key=str)
                )
                return f"the model needs {condition}, where {terms}"
        return values

    def _is_in_range(self, symbol: Any, value: Any) -> bool:
        if self._ranges is None:
            return bool(value >= 2)
        allowed = self._ranges.get(symbol)
        return allowed is None or bool(
            (allowed.lower <= 2 or allowed.lower <= value) and value <= allowed.upper
        )
