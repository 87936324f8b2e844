"""Imports a JAX function."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from serrate._errors import Error
from serrate._imported import Imported
from serrate._jax import to_linalg, values
from serrate._jax.specs import own_sharding, read_spec, spec_for_each_leaf
from serrate._jax.to_linalg.shardings import Split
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
    if not isinstance(mesh, Mesh | jax.sharding.Mesh | AbstractMesh | None):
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
    specs = [
        own_sharding(leaf, name) if spec is None else spec
        for spec, leaf, name in zip(
            spec_for_each_leaf(in_specs, arguments, "in_specs"),
            jax.tree.leaves(arguments),
            signature.names,
            strict=True,
        )
    ]
    contexts = _list_meshes(mesh, [*specs, *jax.tree.leaves((out_specs, arguments))])
    if contexts:
        # A bad spec is reported here, before JAX trips over it.
        _read_specs(specs, signature.types, Mesh(**contexts[0].shape), signature.names)
    traced = _trace_on_first(contexts, function, signature, specs)
    result_types, result_tree = jax.tree.flatten(traced.results)
    result_specs = spec_for_each_leaf(out_specs, traced.results, "out_specs")
    result_names = [
        f"result{jax.tree_util.keystr(path)}"
        for path, _ in jax.tree.leaves_with_path(traced.results)
    ]
    constant_names = [f"constant {i}" for i in range(len(traced.constants))]
    names = signature.names + constant_names
    specs += map(own_sharding, traced.constants, constant_names)
    try:
        source = to_linalg.Source(traced.stablehlo)
        sizes = dict(contexts[0].shape) if contexts else source.grid.sizes
        if not sizes:
            raise Error("from_jax needs a mesh, since no argument, spec or constraint has one")
        mesh = Mesh(**sizes)
        text = to_linalg.convert(
            source,
            sizes,
            _read_specs(specs, [*signature.types, *traced.constants], mesh, names),
            _read_specs(result_specs, result_types, mesh, result_names),
            names=names,
            groups_are_pairs=True,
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


def _list_meshes(mesh: Any, hints: Sequence[Any]) -> list[AbstractMesh]:
    """The mesh to trace the function on, followed by its variants with other axis types.

    `hints` are specs and arguments, of which some may name a mesh.
    """
    shardings = [hint if isinstance(hint, NamedSharding) else _sharding_of(hint) for hint in hints]
    named = [each.mesh for each in shardings if isinstance(each, NamedSharding)]
    known = [mesh, *named, jax.sharding.get_abstract_mesh()]
    known = [m.abstract_mesh for m in known if not isinstance(m, Mesh | None) and not m.empty]
    if mesh is None and not known:
        return []
    mesh = known[0] if mesh is None else mesh
    names, sizes = mesh.axis_names, mesh.axis_sizes
    alike = [each for each in known if (each.axis_names, each.axis_sizes) == (names, sizes)]
    first = alike[0] if alike else AbstractMesh(sizes, names, (AxisType.Auto,) * len(names))
    kinds = (AxisType.Auto, AxisType.Explicit)
    variants = [first.update_axis_types(dict.fromkeys(names, kind)) for kind in kinds]
    return list(dict.fromkeys([first, *variants]))


def _sharding_of(value: Any) -> Any:
    return None if isinstance(value, jax.core.Tracer) else getattr(value, "sharding", None)


def _trace_on_first(
    meshes: Sequence[AbstractMesh],
    function: Callable[..., Any],
    signature: "_Signature",
    specs: Sequence[Any],
) -> "_Traced":
    """Traces the function on the first mesh on which JAX accepts it.

    On explicit axes JAX refuses uneven sizes and ops whose sharding is ambiguous, which Serrate
    can decide. On other axes it refuses `out_sharding=` and `reshard`.
    """
    failures = []
    for mesh in meshes or [jax.sharding.get_abstract_mesh()]:
        try:
            with jax.sharding.use_abstract_mesh(mesh):
                return _Traced(function, signature, specs)
        except Exception as failure:
            failures.append(failure)
    raise failures[0]


def _with_explicit_axes(type: jax.ShapeDtypeStruct, spec: Any) -> jax.ShapeDtypeStruct:
    """On the explicit axes of the current mesh, a value's sharding is a part of its type."""
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.explicit_axes:
        return type
    spec = (
        spec.spec if isinstance(spec, NamedSharding) else PartitionSpec() if spec is None else spec
    )
    return type.update(sharding=NamedSharding(mesh, spec))


def _read_specs(
    specs: Sequence[Any], types: Sequence[Any], mesh: Mesh, names: Sequence[str]
) -> list[to_linalg.Sharding | None]:
    shardings = []
    for spec, type, name in zip(specs, types, names, strict=True):
        sharding = read_spec(spec, type.shape, mesh, name)
        if sharding is not None and values.is_key(type):
            sharding = dataclasses.replace(sharding, splits=(*sharding.splits, Split()))
        shardings.append(sharding)
    return shardings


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

    def __init__(
        self, function: Callable[..., Any], signature: _Signature, specs: Sequence[Any]
    ) -> None:
        arguments = list(map(_with_explicit_axes, signature.types, specs))
        closed, self.results = jax.make_jaxpr(
            lambda *leaves: function(*signature.tree.unflatten(leaves)), return_shape=True
        )(*arguments)
        for constant in closed.consts:
            values.refuse_ref(constant, "a value that the function closes over")
        is_large = [np.size(constant) > _MAX_EMBEDDED_ELEMENTS for constant in closed.consts]
        self.constants = [c for c, large in zip(closed.consts, is_large, strict=True) if large]

        def main(leaves: list[Any], constants: list[Any]) -> list[Any]:
            given = iter(constants)
            merged = [
                next(given) if large else constant
                for constant, large in zip(closed.consts, is_large, strict=True)
            ]
            return jax.core.eval_jaxpr(closed.jaxpr, merged, *leaves)

        types = [
            _with_explicit_axes(
                values.describe(each, "a constant"), own_sharding(each, "a constant")
            )
            for each in self.constants
        ]
        traced = jax.jit(main, keep_unused=True).trace(arguments, types)
        self.stablehlo = traced.lower(lowering_platforms=("cpu",)).as_text(debug_info=True)
