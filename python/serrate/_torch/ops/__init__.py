"""One translation for each PyTorch op. Any other op is decomposed into these, if PyTorch can."""

from . import (  # noqa: F401
    adaptive_pools,
    bags,
    contractions,
    convolutions,
    creation,
    edges,
    groups,
    indexing,
    jagged,
    jagged_math,
    pointwise,
    random,
    reductions,
    segments,
    selections,
    shapes,
    sorting,
)
from .registry import Call, find_translation, functional_name

__all__ = ["Call", "find_translation", "functional_name"]
