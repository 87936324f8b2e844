"""How the user's arguments become those of a StableHLO module, and its results the user's."""

import abc
import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxlib.mlir import ir

from serrate._dlpack import to_numpy
from serrate._errors import Error
from serrate._jax import to_linalg, values
from serrate._jax.to_linalg.matching import find_dtype
from serrate._jax.to_linalg.sizes import Sizes, takes_platform


class _Parameter(NamedTuple):
    """An argument of the module. A size that is no `int` is symbolic."""

    name: str
    shape: tuple[Any, ...]
    dtype: Any

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Whether symbolic sizes agree with each other is for the module's assertions to say."""
        if not all(isinstance(size, int) for size in shape):
            raise Error(f"{self.name} has the symbolic shape {shape}, but sizes must be numbers")
        if len(shape) != len(self.shape) or any(
            isinstance(wanted, int) and wanted != size
            for wanted, size in zip(self.shape, shape, strict=True)
        ):
            sizes = ", ".join(map(str, self.shape))
            raise Error(f"{self.name} has the shape {list(shape)}, but the program takes [{sizes}]")


class Calling(abc.ABC):
    _parameters: list[_Parameter]

    @abc.abstractmethod
    def inputs(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """As in `Imported`."""

    @abc.abstractmethod
    def outputs(self, results: Sequence[Any]) -> Any:
        """As in `Imported`."""

    @abc.abstractmethod
    def find_sizes(self, /, *args: Any, **kwargs: Any) -> Sizes:
        """The sizes of the module's arguments in this call."""

    def with_sizes(self, sizes: Sizes) -> Self:
        fixed = copy.copy(self)
        # The shape of a random key lacks the last dimension of its data.
        fixed._parameters = [
            each._replace(shape=shape[: len(each.shape)])
            for each, shape in zip(self._parameters, sizes.shapes, strict=True)
        ]
        return fixed

    def _check_shapes(self, arguments: Sequence[Any]) -> list[tuple[int, ...]]:
        shapes = [tuple(np.shape(argument)) for argument in arguments]
        for parameter, shape in zip(self._parameters, shapes, strict=True):
            parameter.check_shape(shape)
        return shapes


class JaxCalling(Calling):
    """With the function's pytrees. The module takes only those leaves that it uses."""

    def __init__(
        self,
        function: jax.stages.Lowered | jax.export.Exported,
        source: to_linalg.Source,
        names: list[str],
    ) -> None:
        self._platform: int | None = None
        if isinstance(function, jax.export.Exported):
            self._kept, self._result_types = function.module_kept_var_idx, function.out_avals
            types = function.in_avals
            if len(platforms := function.platforms) > 1:
                self._platform = platforms.index("cpu") if "cpu" in platforms else 0
        else:
            if function._lowering.compile_args.get("mut") is not None:
                raise Error("the function takes or closes over a jax.Ref, which does not import")
            self._kept = sorted(function._lowering.compile_args["kept_var_idx"])
            types = jax.tree.leaves(function.args_info)
            self._result_types = jax.tree.leaves(function.out_info)
        self._in_tree, self._out_tree = function.in_tree, function.out_tree
        used = [types[i] for i in self._kept]
        if self._platform is not None:
            used.insert(0, jax.ShapeDtypeStruct((), _dtype(source.entry.type.inputs[0])))
        if len(used) != len(names):
            raise Error(
                "the module has arguments that the function lacks, such as hoisted constants"
            )
        self._parameters = [
            _Parameter(name, type.shape, type.dtype) for name, type in zip(names, used, strict=True)
        ]
        self._key_shapes = [
            tuple(tensor.shape[len(type.shape) :])
            for tensor, type in zip(source.entry.type.inputs, used, strict=True)
        ]

    def inputs(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        given = zip(self._flatten(args, kwargs), self._parameters, strict=True)
        return [values.to_input(leaf, parameter, parameter.name) for leaf, parameter in given]

    def outputs(self, results: Sequence[Any]) -> Any:
        return self._out_tree.unflatten(map(values.from_result, results, self._result_types))

    def find_sizes(self, /, *args: Any, **kwargs: Any) -> Sizes:
        shapes = zip(self._check_shapes(self._flatten(args, kwargs)), self._key_shapes, strict=True)
        return Sizes(tuple(shape + key_shape for shape, key_shape in shapes), self._platform)

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        leaves, tree = jax.tree.flatten((args, kwargs))
        if tree != self._in_tree:
            raise TypeError(f"the program takes the (args, kwargs) {self._in_tree}, but got {tree}")
        leading = [] if self._platform is None else [self._platform]
        return [*leading, *(leaves[i] for i in self._kept)]


class FlatCalling(Calling):
    """With one array for each argument of the entry function."""

    def __init__(self, source: to_linalg.Source, names: list[str]) -> None:
        self._function, type = f"@{source.entry.name.value}", source.entry.type
        self._takes_platform = takes_platform(source.entry)
        self._platform: int | None = None
        dtypes, self._result_dtypes = (
            list(map(_dtype, types)) for types in (type.inputs, type.results)
        )
        shapes = [tuple("?" if size < 0 else size for size in each.shape) for each in type.inputs]
        self._parameters = list(map(_Parameter, names, shapes, dtypes))

    def inputs(self, /, *arrays: Any) -> list[Any]:
        self._check_count(arrays)
        inputs = list(map(_to_array, arrays, self._parameters))
        if self._platform is not None and inputs[0] != self._platform:
            raise Error(f"the program is for the platform {self._platform}, not {inputs[0]}")
        return inputs

    def outputs(self, results: Sequence[Any]) -> Any:
        pairs = zip(results, self._result_dtypes, strict=True)
        arrays = tuple(to_numpy(result).view(dtype) for result, dtype in pairs)
        return arrays[0] if len(arrays) == 1 else arrays

    def find_sizes(self, /, *arrays: Any) -> Sizes:
        self._check_count(arrays)
        shapes = tuple(self._check_shapes(arrays))
        return Sizes(shapes, int(arrays[0]) if self._takes_platform else None)

    def with_sizes(self, sizes: Sizes) -> Self:
        fixed = super().with_sizes(sizes)
        fixed._platform = sizes.platform
        return fixed

    def _check_count(self, arrays: Sequence[Any]) -> None:
        if len(arrays) != (count := len(self._parameters)):
            raise TypeError(f"{self._function} takes {count} arguments, not {len(arrays)}")


def _to_array(value: Any, parameter: _Parameter) -> np.ndarray:
    name, shape, dtype = parameter
    is_number = isinstance(value, int | float) and np.result_type(value, dtype) == dtype
    array = np.asarray(value, dtype if is_number else None)
    if (array.shape, array.dtype) != (shape, dtype):
        raise Error(
            f"{name} is {array.dtype}{list(array.shape)}, "
            f"but the program takes {dtype}{list(shape)}"
        )
    return array


def _dtype(type: ir.Type) -> np.dtype:
    element = type.element_type if isinstance(type, ir.RankedTensorType) else None
    if (dtype := find_dtype(element)) is None:
        raise Error(f"the function takes or gives a {type}, for which there is no array")
    return dtype
