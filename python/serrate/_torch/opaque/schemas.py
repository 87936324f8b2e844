"""What an op's schema says that it returns, writes and draws."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from ..ir.elements import Unsupported
from ..ir.sizes import SYMBOLIC_TYPES, is_static, plain
from ..trace import Step, leaves

# These read or change the memory around a tensor, which the copy that an op is given does not have.
_ON_STORAGE = ("as_strided", "set", "resize", "_resize", "_reshape_alias", "is_set_to")


class Effects(NamedTuple):
    # By position among the op's results: new tensors and symbolic numbers; and plain numbers.
    returned: dict[int, Any]
    constants: dict[int, Any]
    written: list[torch.Tensor]
    # The results that are tensors in `written`, each with that tensor.
    same: list[tuple[torch.Tensor, torch.Tensor]]


def is_pytorchs_own(op: Any) -> bool:
    """Such an op does only what its schema says, so it is left out if nothing uses its results."""
    return op.namespace in ("aten", "prims", "profiler")


def _arguments(step: Step) -> Iterator[tuple[Any, Any]]:
    for position, parameter in enumerate(step.op._schema.arguments):
        is_given = position < len(step.args)
        yield parameter, step.args[position] if is_given else step.kwargs.get(parameter.name)


def optional_tensors(step: Step) -> list[torch.Tensor | None]:
    """The op's tensors, with None for each that it could take and is not given."""
    return [
        x
        for parameter, argument in _arguments(step)
        for x in leaves(argument)
        if isinstance(x, torch.Tensor) or (x is None and "Tensor" in str(parameter.type))
    ]


def find_effects(step: Step) -> Effects:
    op, name = step.op, step.op._schema.name.partition("::")[2]
    if (is_pytorchs_own(op) and name.startswith(_ON_STORAGE)) or torch.Tag.inplace_view in op.tags:
        raise Unsupported("that depends on how a tensor lies in memory")
    # Unlike the schema itself, this knows that a batch norm writes its statistics.
    info = torch._C._SchemaInfo(op._schema)
    arguments = [(parameter, list(leaves(argument))) for parameter, argument in _arguments(step)]
    mutable = [x for parameter, xs in arguments if info.is_mutable(parameter.name) for x in xs]
    written = list({id(x): x for x in mutable if isinstance(x, torch.Tensor)}.values())
    for target in written:
        if any(_overlap(target, x) for _, xs in arguments for x in xs):
            raise Unsupported("that writes to a tensor which shares memory with another operand")

    effects, position = Effects({}, {}, written, []), 0
    declared = op._schema.returns
    results = [step.result] if len(declared) == 1 else step.result or ()
    for declaration, result in zip(declared, results, strict=False):
        sources = _find_written_source(declaration, arguments)
        for at, x in enumerate(leaves(result)):
            if sources:
                effects.same.append((x, sources[at]))
            elif isinstance(x, SYMBOLIC_TYPES) and is_static(plain(x)):
                effects.constants[position] = plain(x)
            elif isinstance(x, (torch.Tensor, *SYMBOLIC_TYPES)):
                effects.returned[position] = x
            elif isinstance(x, int | float | complex | str):
                effects.constants[position] = x
            elif x is not None:
                raise Unsupported(f"that returns a {type(x).__name__}")
            position += 1
    return effects


def _find_written_source(result: Any, arguments: list[tuple[Any, list[Any]]]) -> list[Any]:
    """For a result such as `Tensor(a!)`, the tensors of the argument that it is."""
    if result.alias_info and result.alias_info.is_write:
        for parameter, tensors in arguments:
            if (
                parameter.alias_info
                and parameter.alias_info.before_set == result.alias_info.before_set
            ):
                return tensors
    return []


def _overlap(a: torch.Tensor, b: Any) -> bool:
    """Slices of one tensor, such as its queries and its keys, need not."""
    if b is a or not isinstance(b, torch.Tensor) or not torch._C._is_alias_of(a, b):
        return False
    return bool(torch._C._dynamo.guards.compute_overlapping_tensors([a, b], symbolic=True))


@functools.cache
def seeded_overload(op: Any) -> Any:
    """The form of a random op that takes its arguments, and a generator by keyword."""

    def others(overload: Any) -> list[tuple[str, str]]:
        return [(x.name, str(x.type)) for x in overload._schema.arguments if x.name != "generator"]

    for overload in (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads()):
        takes_one = any(x.name == "generator" for x in overload._schema.arguments)
        if takes_one and others(overload) == others(op):
            return overload
    return None
