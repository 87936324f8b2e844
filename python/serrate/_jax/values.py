"""JAX's values as tensors: a random key is its data, and a Python number an array."""

from typing import Any

import jax
import numpy as np

from serrate._dlpack import to_numpy
from serrate._errors import Error
from serrate._native import Result


def is_key(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def refuse_ref(value: Any, name: str) -> None:
    if isinstance(value, jax.Ref):
        raise Error(
            f"{name} is a jax.Ref, but a program writes to nothing outside it; "
            "pass the array in, and return its new value"
        )


def describe(value: Any, name: str) -> jax.ShapeDtypeStruct:
    """The type that `jax.jit` would give the value, without a sharding."""
    refuse_ref(value, name)
    try:
        aval = jax.typeof(value)
    except TypeError as error:
        raise TypeError(
            f"{name} must be an array or a number, not {type(value).__name__}; "
            "bind other arguments with functools.partial"
        ) from error
    if not all(isinstance(size, int) for size in aval.shape):
        raise Error(
            f"{name} has the symbolic shape {aval.shape}, but sizes must be numbers; "
            "from_stablehlo takes a function that jax.export has exported with symbolic ones"
        )
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def to_input(value: Any, wanted: jax.ShapeDtypeStruct, name: str) -> Any:
    if isinstance(value, jax.ShapeDtypeStruct):
        raise Error(f"{name} is only a shape, so it can be planned with but not run")
    if isinstance(value, jax.core.Tracer):
        raise Error(f"{name} is being traced; give from_jax the function with its grad or vmap")
    given = value if isinstance(value, jax.Array) else describe(value, name)
    # As in JAX, a Python number takes the type at hand if that loses no more than precision.
    converts = isinstance(value, int | float) and (
        not is_key(wanted) and jax.dtypes.result_type(value, wanted.dtype) == wanted.dtype
    )
    if given.shape != wanted.shape or (given.dtype != wanted.dtype and not converts):
        raise Error(
            f"{name} is {given.dtype}{list(given.shape)}, "
            f"but the program takes {wanted.dtype}{list(wanted.shape)}"
        )
    if not isinstance(value, jax.Array):
        return np.asarray(value, wanted.dtype)
    if isinstance(sharding := value.sharding, jax.NamedSharding) and sharding.spec.unreduced:
        value = jax.reshard(value, sharding.update(spec=jax.P()))
    return np.asarray(jax.random.key_data(value) if is_key(value) else value)


def to_constant(value: Any, name: str) -> Any:
    """As in `jax.jit`, later changes to a NumPy array have no effect."""
    fixed = value if isinstance(value, jax.Array) else jax.device_put(np.array(value))
    return to_input(fixed, describe(fixed, name), name)


def from_result(result: Result, wanted: jax.ShapeDtypeStruct) -> Any:
    if wanted.dtype == jax.dtypes.float0:
        return np.zeros(to_numpy(result).shape, wanted.dtype)
    if is_key(wanted):
        data = jax.device_put(to_numpy(result).view(np.uint32))
        return jax.random.wrap_key_data(data, dtype=wanted.dtype)
    return jax.device_put(to_numpy(result).view(wanted.dtype))
