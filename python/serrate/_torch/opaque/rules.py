"""The rules that users give to ops, and what a rule says of one device's shards."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ... import _native
from ..._errors import Error
from ..ir.elements import highest, lowest
from ..ir.sizes import Size, product

# By an op's name, as in "mylib::scale", and an overload's or else None.
_RULES: dict[tuple[str, str | None], str] = {}


def register_rule(op: Any, rule: str | None) -> None:
    if rule is not None and not isinstance(rule, str):
        raise TypeError(f"a rule is a string such as 'mk,kn->mn', not {type(rule).__name__}")
    if rule is not None and "->" not in rule:
        raise Error(f"the rule {rule!r} has no '->'; write one such as 'mk,kn->mn'")
    op = _look_up(op) if isinstance(op, str) else getattr(op, "_opoverload", op)
    key: tuple[str, str | None]
    if isinstance(op, torch._ops.OpOverload):
        key = op._schema.name, op._overloadname
    elif isinstance(op, torch._ops.OpOverloadPacket):
        key = op._qualified_op_name, None
    else:
        raise TypeError(
            f"{op!r} is not an op. A rule is for one of torch.ops, for the name of one, "
            "or for a function that torch.library.custom_op or triton_op has made one"
        )
    # The latest rule counts, however it names the op.
    if key[1] is None:
        for replaced in [other for other in _RULES if other[0] == key[0]]:
            del _RULES[replaced]
    _RULES[key] = rule or ""


def _look_up(name: str) -> Any:
    path = name.removeprefix("torch.ops.").replace("::", ".").split(".")
    try:
        return functools.reduce(getattr, path, torch.ops)
    except AttributeError:
        raise Error(f"there is no op {name!r}; its name is one such as 'aten::lgamma'") from None


def find_rule(op: Any) -> str | None:
    if not _RULES or not isinstance(op, torch._ops.OpOverload):
        return None
    name = op._schema.name
    return _RULES.get((name, op._overloadname), _RULES.get((name, None))) or None


def fit_rule(rule: str, operands: Sequence[Any], results: Sequence[Any]) -> str:
    """The rule for the tensors that the IR has. `operands` has None for one that is left out."""
    tensors, semicolon, clauses = rule.partition(";")
    sides = []
    for side, fakes in zip(tensors.split("->", 1), (operands, results), strict=False):
        entries = side.split(",")
        if len(entries) != len(fakes):
            fakes = [fake for fake in fakes if fake is not None]
        if len(entries) == len(fakes):
            pairs = zip(entries, fakes, strict=True)
            entries = [entry + "_" * x.is_complex() for entry, x in pairs if x is not None]
        sides.append(",".join(entries))
    return "->".join(sides) + semicolon + clauses


@dataclass(frozen=True)
class Rule:
    text: str
    # The factors of each dimension of each operand, and then of each result.
    factors: Sequence[Sequence[Sequence[int]]]
    reduced: Sequence[int]
    combiner: str
    # The operand that is the initial value of the first result.
    initial_value: int | None

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def read(text: str, function_type: str) -> "Rule":
        return Rule(text, *_native.read_rule(text, function_type))

    def find_equal_sizes(self, shapes: Sequence[Sequence[Size]]) -> Iterator[tuple[Size, Size]]:
        """Pairs of sizes that the rule takes to be equal, given the shapes of all tensors."""
        known: dict[tuple[int, ...], Size] = {}
        for dims, sizes in zip(self.factors, shapes, strict=True):
            for dim, size in zip(dims, sizes, strict=True):
                if dim:
                    yield size, known.setdefault(tuple(dim), size)
        for merged, size in known.items():
            if all((factor,) in known for factor in merged):
                yield size, product(known[(factor,)] for factor in merged)

    def reduces_nothing(self, shapes: Sequence[Sequence[int]]) -> bool:
        """Whether a dimension that is reduced is empty in operands of these shapes."""
        return any(
            size == 0 and len(dim) == 1 and dim[0] in self.reduced
            for dims, sizes in zip(self.factors, shapes, strict=False)
            for dim, size in zip(dims, sizes, strict=True)
        )

    def identity(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """The term of a device that has nothing to reduce."""
        if self.combiner in ("and", "umin"):
            return ~torch.zeros(shape, dtype=dtype, device="cpu")
        numbers = {"product": 1, "maxnum": torch.nan, "minnum": torch.nan}
        if self.combiner in ("max", "min"):
            numbers = {"max": lowest(dtype), "min": highest(dtype)}
        return torch.full(shape, numbers.get(self.combiner, 0), dtype=dtype, device="cpu")
