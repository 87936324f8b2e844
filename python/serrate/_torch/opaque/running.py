"""Calls PyTorch with one device's operands, and holds its results to what was traced."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ..._errors import Error
from ..ir.builder import Location
from ..trace import leaves
from .carriers import carrier_type, from_carrier, to_carrier
from .rules import Rule
from .schemas import is_pytorchs_own


@dataclass(frozen=True)
class Operand:
    """Stands in an op's arguments for one of the call's tensors."""

    position: int


@dataclass(frozen=True)
class Number:
    """Stands for one of the scalars that follow the call's tensors."""

    position: int


class Layout(NamedTuple):
    """An operand as it was traced."""

    dtype: torch.dtype
    # Its dimensions, from the one with the largest stride; None if they are in order.
    order: Sequence[int] | None


class Result(NamedTuple):
    dtype: torch.dtype
    # Of its carrier.
    rank: int


class Seed(NamedTuple):
    """The op draws from a generator with this seed, by the overload that takes one."""

    number: Number
    op: Any


@dataclass
class TorchOp:
    op: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    location: Location
    operands: Sequence[Layout]
    # The call's results are those at these positions of the op's, then the operands that it writes.
    returned: Sequence[int]
    written: Sequence[int]
    results: Sequence[Result]
    # The op's results that were traced as plain numbers, by position.
    constants: Mapping[int, Any]
    rule: Rule | None
    seed: Seed | None

    @property
    def takes_shards(self) -> bool:
        return self.rule is not None

    def __call__(self, operands: Sequence[Any]) -> list[torch.Tensor]:
        # The trace has applied the caller's modes already.
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            try:
                return self._call(list(map(torch.from_dlpack, operands)))
            except Error as error:
                raise Error(f"{self.location}: {self.op} {error}") from error.__cause__

    def _call(self, operands: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        carriers = operands[: len(self.operands)]
        numbers = [x.item() for x in operands[len(self.operands) :]]
        tensors = list(map(_as_traced, carriers, self.operands))
        sizes = iter(numbers[len(numbers) - sum(x.rank for x in self.results) :])
        shapes = [list(itertools.islice(sizes, x.rank)) for x in self.results]
        # Few kernels take empty tensors, and in eager this one may never have been given any.
        if self.rule is not None and shapes:
            is_empty = all(0 in shape for shape in shapes)
            if is_empty or self.rule.reduces_nothing([x.shape for x in carriers]):
                return self._of_empty_shard(self.rule, carriers, shapes)
        return list(map(self._check, self._run(tensors, numbers), self.results, shapes))

    def _of_empty_shard(
        self, rule: Rule, carriers: Sequence[torch.Tensor], shapes: Sequence[Sequence[int]]
    ) -> list[torch.Tensor]:
        """Results without elements, or terms that leave a reduction as it is."""
        pairs = zip(shapes, self.results, strict=True)
        results = [to_carrier(rule.identity(shape, carrier_type(x.dtype))) for shape, x in pairs]
        if rule.initial_value is not None:
            results[0] = carriers[rule.initial_value]
        return results

    def _run(self, tensors: Sequence[torch.Tensor], numbers: Sequence[Any]) -> list[Any]:
        op, args = self.op, fill(self.args, tensors, numbers)
        kwargs = {name: fill(value, tensors, numbers) for name, value in self.kwargs.items()}
        if self.seed is not None:
            op, seed = self.seed.op, numbers[self.seed.number.position]
            kwargs["generator"] = torch.Generator().manual_seed(seed)
        versions = [x._version for x in tensors]
        try:
            results = list(leaves(op(*args, **kwargs)))
        except Exception as error:
            shapes = ", ".join(str(list(x.shape)) for x in tensors)
            shards = f" on shards of {shapes} by its rule {self.rule.text!r}" if self.rule else ""
            raise Error(f"failed{shards}: {error}") from error
        for position, (x, version) in enumerate(zip(tensors, versions, strict=True)):
            if x._version != version and position not in self.written:
                raise Error("writes to an operand, which its schema or mutates_args does not say")
        if len(results) <= max([*self.returned, *self.constants], default=-1):
            raise Error(f"gave {len(results)} results, but was traced with more")
        for position, traced in self.constants.items():
            if results[position] != traced:
                raise Error(f"gave {results[position]}, but was traced as giving {traced}")
        return [*(results[x] for x in self.returned), *(tensors[x] for x in self.written)]

    def _check(self, result: Any, traced: Result, shape: Sequence[int]) -> torch.Tensor:
        if isinstance(result, int | float):
            result = torch.tensor(result, dtype=traced.dtype, device="cpu")
        if not isinstance(result, torch.Tensor) or result.layout != torch.strided:
            raise Error("was traced with a dense tensor as a result, but did not give one")
        carrier = to_carrier(result)
        sizes = zip(shape, carrier.shape, strict=False)
        fits = carrier.dim() == len(shape) and all(x in (-1, size) for x, size in sizes)
        if fits and result.dtype == traced.dtype:
            # A custom op may reuse its result's memory before all devices have read it.
            return carrier if is_pytorchs_own(self.op) else carrier.clone()
        listed = ", ".join("?" if x == -1 else str(x) for x in shape)
        given, wanted = f"{result.dtype}{list(carrier.shape)}", f"{traced.dtype}[{listed}]"
        if self.rule is not None and result.dtype == traced.dtype:
            raise Error(
                f"does not follow its rule {self.rule.text!r}: on a device's shards it gave "
                f"{given}, and the rule says {wanted}"
            )
        raise Error(f"gave {given}, but its fake implementation says {wanted}")


def _as_traced(carrier: torch.Tensor, traced: Layout) -> torch.Tensor:
    tensor = from_carrier(carrier, traced.dtype)
    if traced.order is None:
        return tensor
    laid_out = torch.empty_permuted(tensor.shape, traced.order, dtype=traced.dtype, device="cpu")
    return laid_out.copy_(tensor)


def fill(nest: Any, tensors: Sequence[torch.Tensor], numbers: Sequence[Any]) -> Any:
    if isinstance(nest, list | tuple):
        return [fill(item, tensors, numbers) for item in nest]
    if isinstance(nest, Operand):
        return tensors[nest.position]
    return numbers[nest.position] if isinstance(nest, Number) else nest
