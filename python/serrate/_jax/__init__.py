"""Imports JAX's functions, and StableHLO."""

from serrate._jax.functions import from_jax
from serrate._jax.modules import from_stablehlo

__all__ = ["from_jax", "from_stablehlo"]
