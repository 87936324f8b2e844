"""PyTorch's tensors into a compiled program, and its results back to where eager would put them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from .._errors import Error
from .ir.sizes import SYMBOLIC_TYPES
from .state import State
from .structure import Flat
from .tables import put
from .trace import Trace, Weight

# A weight, the position of an input, or None for the seed of random numbers.
Source: TypeAlias = Weight | int | None


def is_computed(output: Any) -> bool:
    return isinstance(output, (torch.Tensor, *SYMBOLIC_TYPES))


def _exportable(tensor: torch.Tensor) -> torch.Tensor:
    """MLIR's integers have no sign."""
    tensor = tensor.detach().resolve_neg()
    return tensor.view(torch.int8) if tensor.dtype == torch.uint8 else tensor


class _Weight:
    def __init__(self, weight: Weight, name: str) -> None:
        self._tensor, self._fetch, self._name = weight.tensor, weight.fetch, name
        self._traced = weight.tensor.shape, weight.tensor.dtype

    def as_input(self) -> torch.Tensor:
        if self._fetch is not None:
            return _exportable(self._fetch())
        if (self._tensor.shape, self._tensor.dtype) != self._traced:
            raise Error(f"{self._name} has changed its shape or type since the model was imported")
        return _exportable(self._tensor)


def _last_offset(x: torch.Tensor) -> int:
    return int(sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True)))


class Boundary:
    def __init__(
        self,
        trace: Trace,
        arguments: Sequence[tuple[Source, str]],
        result_types: Sequence[torch.dtype],
        written: Sequence[Source],
    ) -> None:
        self._arguments = [
            _Weight(source, name) if isinstance(source, Weight) else source
            for source, name in arguments
        ]
        self._result_types, self._written, self._rebuild = result_types, written, trace.rebuild
        self._sources = [x for x in arguments if not getattr(x[0], "fetch", None)]
        self._written_keys = {x if isinstance(x, int) else id(x) for x in written}
        self._differentiated = set(map(id, trace.gradient_of.values()))
        self._outputs = [_reader(output) for output in trace.outputs]
        self._gradients = [(x.owner, x.fake is not None) for x in trace.gradients]
        self._needs = [(x.owner, x.needs_old) for x in trace.gradients if x.needs_old is not None]

    def fits_gradients(self) -> bool:
        owners: Any = self._needs
        return all((owner.grad is not None) == needs_old for owner, needs_old in owners)

    def _check_overlaps(self, flat: Flat) -> None:
        """The trace has taken each tensor to have memory of its own."""
        spans = []
        for source, name in self._sources:
            x = flat.leaves[source] if isinstance(source, int) else getattr(source, "tensor", None)
            if x is not None and x.numel() and not x.is_meta:
                end = x.data_ptr() + (_last_offset(x) + 1) * x.itemsize
                key = source if isinstance(source, int) else id(source)
                spans.append((x.data_ptr(), end, key in self._written_keys, name))
        # The furthest end so far, and whose it is: of all tensors, and of the written ones.
        reach = {False: (0, ""), True: (0, "")}
        for begin, end, is_written, name in sorted(spans):
            other_end, other = reach[not is_written]
            if begin < other_end:
                raise Error(f"{other} and {name} share memory, and the model writes to one of them")
            for only_written in {False, is_written}:
                reach[only_written] = max(reach[only_written], (end, name))

    def inputs(self, flat: Flat) -> list[torch.Tensor]:
        if self._written:
            self._check_overlaps(flat)
        for name, x in zip(flat.names, flat.leaves, strict=True):
            if id(x) in self._differentiated:
                raise Error(f"{name} is also a weight, whose gradient would miss its use as {name}")
        return [
            source.as_input()
            if isinstance(source, _Weight)
            else (
                torch.randint(2**63 - 1, (), device="cpu")
                if source is None
                else _exportable(flat.leaves[source])
            )
            for source in self._arguments
        ]

    def outputs(self, results: Sequence[Any]) -> Callable[[Flat, State], Any]:
        """What finishes the call, given its arguments."""
        pairs = zip(results, self._result_types, strict=True)
        tensors = [torch.from_dlpack(result).view(dtype) for result, dtype in pairs]
        return functools.partial(self._finish, tensors)

    @torch.no_grad()
    def _finish(self, tensors: Sequence[torch.Tensor], flat: Flat, state: State) -> Any:
        take = iter(tensors).__next__
        outcome = self._rebuild([read(take) for read in self._outputs])
        for owner, is_set in self._gradients:
            if isinstance(owner, int):
                # The step may have been what made its argument require a gradient.
                argument = flat.leaves[owner]
                (argument if argument.requires_grad else argument.requires_grad_()).backward(take())
            else:
                owner.grad = take() if is_set else None
        for source in self._written:
            if isinstance(source, Weight):
                (source.store or source.tensor.copy_)(take())
            elif source is not None:
                flat.leaves[source].copy_(take())
        for (position, key), value in outcome.in_arguments.items():
            put(flat.tables[position], key, value)
        state.apply(outcome.in_state)
        return outcome.result


def _reader(output: Any) -> Callable[[Callable[[], torch.Tensor]], Any]:
    if isinstance(output, torch.Tensor):
        return lambda take: take()
    if is_computed(output):
        return lambda take: take().item()
    return lambda _: output
