"""Which function translates an op, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..ir.builder import Builder
from ..ir.sizes import Size, shape_of
from ..ir.views import Tensor, constant

Translation = TypeVar("Translation", bound=Callable[..., Any])

_TRANSLATIONS: dict[str, Callable[..., Any]] = {}


@dataclass
class Call:
    """A translation gets this, then all of the op's positional arguments, defaults included.

    It gives each of the op's results in PyTorch's shape and type, or None for one that it can't
    compute. An f16 or bf16 result may be left in f32, and is then rounded once, as in eager.
    """

    ir: Builder
    # The op's keyword-only arguments.
    options: Mapping[str, Any]
    # The arguments and the result as PyTorch traced them, without data.
    examples: Sequence[Any]
    result: Any
    # The key of a new stream of random numbers.
    new_key: Callable[[], Tensor]

    @property
    def first_result(self) -> Any:
        return self.result[0] if isinstance(self.result, list | tuple) else self.result

    @property
    def dtype(self) -> Any:
        return self.first_result.dtype

    @property
    def shape(self) -> tuple[Size, ...]:
        return shape_of(self.first_result)

    def tensor(self, operand: Any, dtype: torch.dtype | None = None) -> Tensor:
        """An operand that may be a number, which then has `dtype` or the result's."""
        if isinstance(operand, Tensor):
            return operand
        return constant(self.ir, operand, dtype or self.dtype)


def translates(names: str, first_result: str = "") -> Callable[[Translation], Translation]:
    """Each name is `op` or `op.overload`, after `namespace::` unless that is `aten`.

    The ops in `first_result` have only the first of the translation's results.
    """

    def register(translation: Translation) -> Translation:
        for name in names.split():
            _TRANSLATIONS[name if "::" in name else f"aten::{name}"] = translation
        if first_result:
            translates(first_result)(lambda *arguments: translation(*arguments)[0])
        return translation

    return register


def translates_pools(pools: Mapping[str, Callable[..., Any]]) -> None:
    """Each name has `{0}` for 2 and 3 dimensions. A pool is given that number after the call."""
    for rank in (2, 3):
        for name, pool in pools.items():
            translates(name.format(rank))(
                lambda call, *arguments, pool=pool, rank=rank: pool(call, rank, *arguments)
            )


def functional_name(op: Any) -> str:
    """`aten::add` for `aten::add_`, and `aten::__or__` for `aten::__ior__`."""
    name: str = op._schema.name
    if name.endswith("__"):
        return name.replace("::__i", "::__") if op._schema.is_mutable else name
    return name.removesuffix("_")


def find_translation(op: Any) -> Callable[..., Any] | None:
    if not hasattr(op, "_schema"):
        return None
    name = functional_name(op)
    overload = op._overloadname.removesuffix("out").rstrip("_") or "default"
    return _TRANSLATIONS.get(f"{name}.{overload}") or _TRANSLATIONS.get(name)
