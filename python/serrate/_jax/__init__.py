"""Imports a JAX function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType

from serrate._errors import Error
from serrate._imported import Imported
from serrate._jax import to_linalg, values
from serrate._jax.specs import read_spec, spec_for_each_leaf
from serrate._mesh import Mesh
from serrate._program import Program

# A larger array that the function closes over becomes an argument, so that it stays out of the IR.
_MAX_EMBEDDED_ELEMENTS = 256


def from_jax(
    function: Callable[..., Any],
    arguments: Any,
    mesh: Any,
    in_specs: Any,
    out_specs: Any,
    options: Sequence[bytes],
) -> Program:
    if isinstance(mesh, jax.sharding.Mesh | AbstractMesh):
        mesh = Mesh(**mesh.shape)
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a serrate.Mesh or one of JAX's, not {type(mesh).__name__}")
    if type(arguments) not in (tuple, list):
        raise TypeError(
            f"arguments must be a tuple, even of one, and not {type(arguments).__name__}"
        )
    arguments = tuple(arguments)
    in_specs = tuple(in_specs) if type(in_specs) is list else in_specs
    if type(in_specs) is tuple and len(in_specs) != len(arguments):
        raise Error(f"there are {len(arguments)} arguments, but {len(in_specs)} in_specs")

    signature = _Signature(function, arguments)
    specs = spec_for_each_leaf(in_specs, arguments, "in_specs")
    axes = [
        read_spec(spec, type.shape, mesh, name)
        for spec, type, name in zip(specs, signature.types, signature.names, strict=True)
    ]
    abstract = AbstractMesh(
        mesh.axis_sizes, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names)
    )
    with jax.sharding.use_abstract_mesh(abstract):
        traced = _Traced(function, signature)
    result_axes = [
        read_spec(spec, type.shape, mesh, f"result{jax.tree_util.keystr(path)}")
        for spec, (path, type) in zip(
            spec_for_each_leaf(out_specs, traced.results, "out_specs"),
            jax.tree.leaves_with_path(traced.results),
            strict=True,
        )
    ]
    result_types, result_tree = jax.tree.flatten(traced.results)

    constant_names = [f"constant {i}" for i in range(len(traced.constants))]
    try:
        text = to_linalg.convert(
            traced.stablehlo,
            dict(zip(mesh.axis_names, mesh.axis_sizes, strict=True)),
            [*map(_with_key_data, axes, signature.types), *[None] * len(constant_names)],
            list(map(_with_key_data, result_axes, result_types)),
            names=signature.names + constant_names,
        )
    except to_linalg.Unsupported as error:
        raise Error(str(error)) from None
    constants = list(map(values.to_constant, traced.constants, constant_names))

    def inputs(*args: Any, **kwargs: Any) -> list[Any]:
        leaves = signature.flatten(args, kwargs)
        return [*map(values.to_input, leaves, signature.types, signature.names), *constants]

    def outputs(results: Sequence[Any]) -> Any:
        return result_tree.unflatten(map(values.from_result, results, result_types))

    title = getattr(function, "__name__", type(function).__name__)
    return Program(Imported(text, inputs, outputs, name=title, notation="jax"), options)


def _with_key_data(axes: to_linalg.Axes | None, type: Any) -> to_linalg.Axes | None:
    return [*axes, ()] if axes is not None and values.is_key(type) else axes


class _Signature:
    """The leaves of the function's arguments."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        named = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        self._parameters = [
            named[i] if i < len(named) else f"args[{i}]" for i in range(len(arguments))
        ]
        leaves, self.tree = jax.tree.flatten(arguments)
        self.names = self._name_leaves(arguments)
        self.types = list(map(values.describe, leaves, self.names))

    def _name_leaves(self, arguments: Sequence[Any]) -> list[str]:
        return [
            parameter + jax.tree_util.keystr(path)
            for parameter, argument in zip(self._parameters, arguments, strict=True)
            for path, _ in jax.tree.leaves_with_path(argument)
        ]

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        rest = self._parameters[len(args) :]
        if len(args) > len(self._parameters) or set(kwargs) != set(rest):
            given = ", ".join([f"{len(args)} by position", *kwargs])
            raise TypeError(f"the program takes ({', '.join(self._parameters)}), but got {given}")
        arguments = (*args, *(kwargs[name] for name in rest))
        leaves, tree = jax.tree.flatten(arguments)
        if tree != self.tree:
            names = self._name_leaves(arguments)
            odd = [f"{name} is missing" for name in sorted(set(self.names) - set(names))]
            odd += [f"{name} is new" for name in sorted(set(names) - set(self.names))]
            detail = ", ".join(odd[:5]) or f"{tree} is not {self.tree}"
            raise Error(f"the arguments are not the trees that the program was made for: {detail}")
        return leaves


class _Traced:
    """The function as StableHLO that takes the leaves of its arguments, then `constants`."""

    def __init__(self, function: Callable[..., Any], signature: _Signature) -> None:
        closed, self.results = jax.make_jaxpr(
            lambda *leaves: function(*signature.tree.unflatten(leaves)), return_shape=True
        )(*signature.types)
        is_large = [np.size(constant) > _MAX_EMBEDDED_ELEMENTS for constant in closed.consts]
        self.constants = [c for c, large in zip(closed.consts, is_large, strict=True) if large]

        def main(leaves: list[Any], constants: list[Any]) -> list[Any]:
            given = iter(constants)
            merged = [
                next(given) if large else constant
                for constant, large in zip(closed.consts, is_large, strict=True)
            ]
            return jax.core.eval_jaxpr(closed.jaxpr, merged, *leaves)

        types = [values.describe(constant, "a constant") for constant in self.constants]
        traced = jax.jit(main, keep_unused=True).trace(signature.types, types)
        self.stablehlo = traced.lower(lowering_platforms=("cpu",)).as_text(debug_info=True)
