"""PyTorch's tensors into a compiled program, and its results back to where eager would put them."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._devices import Commit
from .._errors import Error
from .gradients import has_hooks_on_its_node, nodes_behind
from .guard import TensorGuard
from .ir.elements import is_supported
from .ir.sizes import is_static, shape_of
from .layouts import Layouts
from .nested import Jagged
from .opaque.carriers import from_carrier, to_carrier
from .row_patches import RowPatch, take_patches
from .trace import Given, Input, Trace
from .turns import Overtaken, writing

# Takes the results and the given tensors of a call.
_Reader = Callable[[Sequence[Any], Sequence[Any]], Any]
# Runs a program on its arguments, and returns what the function makes of its `Commit`.
Execute = Callable[[list[Any], Callable[[Commit], Any]], Any]


def _reader(value: Any, positions: dict[int, int]) -> _Reader:
    if isinstance(value, Given):
        return lambda _, given: given[value.position]
    if isinstance(value, Jagged):
        parts = {name: _reader(part, positions) for name, part in value.parts.items()}
        jagged = Jagged(parts, value.ragged_dimension)
        return lambda *call: jagged.assemble(lambda read: read(*call))
    if (position := positions.get(id(value))) is not None:
        return lambda results, _: results[position]
    return lambda *_: value


def span_of(x: torch.Tensor) -> int:
    if x.is_contiguous():
        return x.nbytes
    last = sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    return (last + 1) * x.itemsize if x.numel() else 0


def _version(x: torch.Tensor) -> int:
    """How often PyTorch has written to it."""
    return 0 if x.is_inference() else x._version


@torch.no_grad()
def _write(written: Sequence[torch.Tensor], new: Sequence[Any]) -> None:
    for tensor, value in zip(written, new, strict=True):
        if value is tensor:
            torch.autograd.graph.increment_version(tensor)
        elif isinstance(value, RowPatch):
            value.write_into(tensor)
        else:
            tensor.copy_(value)


class Boundary:
    def __init__(
        self,
        trace: Trace,
        arguments: Sequence[Input | None],
        result_types: Sequence[torch.dtype],
        written: Sequence[Input],
        conditions: Sequence[Any],
    ) -> None:
        """An argument of None is the seed. The last results are the new values of `written`."""
        self._guard, self._layouts = TensorGuard(trace, conditions), Layouts(trace)
        changed = set(written)
        self._arguments = [x and x.source for x in arguments]
        self._carried = [
            at for at, x in enumerate(arguments) if x and not is_supported(x.fake.dtype)
        ]
        self._overwritten = [at for at, x in enumerate(arguments) if x in changed]
        self._result_types, self._written = result_types, [x.source for x in written]
        self._numbers = [
            at for at, x in enumerate(trace.outputs) if not isinstance(x, torch.Tensor)
        ]
        self._names = {
            x.source: x.names[0] if x.names else "a tensor"
            for x in trace.inputs
            if isinstance(x.source, int)
        }
        used = dict.fromkeys(x for x in [*arguments, *written] if x and isinstance(x.source, int))
        self._used: list[Any] = [(x.source, x in changed) for x in used] if written else []
        positions = {id(x): at for at, x in enumerate(trace.outputs)}
        self._returned = [_reader(x, positions) for x in trace.returned]
        self._assignments = [
            (_reader(target, positions), name, _reader(value, positions))
            for target, name, value in trace.assignments
        ]
        self._replaced_gradients = [
            target.position
            for target, name, _ in trace.assignments
            if name == "grad" and isinstance(target, Given)
        ]
        self._histories = {at: _reader(x, positions) for at, x in trace.histories.items()}
        self._leaves = trace.leaves
        self._shapes = [shape_of(x) if torch.is_tensor(x) else () for x in trace.outputs]
        self._sparse = [at for at, x in enumerate(trace.outputs) if id(x) in trace.sparse]

    def name_of(self, position: int) -> str:
        return self._names.get(position, "a tensor")

    def run(
        self, given: list[Any], execute: Execute, decide: Callable[[Callable[[], list[Any]]], Any]
    ) -> Any:
        """Runs the program, which changes nothing yet, and then `decide`, whose answer it returns.

        That is given a function which makes the trace's changes to tensors, and returns the values
        that the capture wants.
        """
        symbols = self._guard.match(given)
        self._check_histories(given)
        for at in (at for at in self._leaves if has_hooks_on_its_node(given[at])):
            raise Error(f"the autograd node of {self.name_of(at)} has a hook; put it on the tensor")
        self._check_overlaps(given)
        written = [given[x] if isinstance(x, int) else x for x in self._written]
        addresses = frozenset(x.untyped_storage().data_ptr() for x in written)
        arguments = self._list_arguments(given)

        def finish(commit: Commit) -> list[Any]:
            self._check_versions(written, versions)
            # The old gradients then need not be in memory beside the new ones.
            for position in self._replaced_gradients:
                given[position].grad = None
            results = self._read_results(commit(), arguments)
            if written:
                _write(written, results[-len(written) :])
            self._fill_gradients(results, symbols)
            self._layouts.apply(results, given, symbols)
            for position in self._numbers:
                results[position] = results[position].item()
            for target, name, value in self._assignments:
                setattr(target(results, given), name, value(results, given))
            gradients.extend(
                (given[at], read(results, given)) for at, read in self._histories.items()
            )
            return [read(results, given) for read in self._returned]

        gradients: list[tuple[Any, Any]] = []
        with writing(addresses) if written else contextlib.nullcontext():
            versions = list(map(_version, written))
            answer = execute(arguments, lambda commit: decide(functools.partial(finish, commit)))
        if passed_on := [pair for pair in gradients if pair[1] is not None]:
            torch.autograd.backward(*zip(*passed_on, strict=True))
        return answer

    def _check_versions(self, written: Sequence[Any], versions: Sequence[int]) -> None:
        for source, tensor, version in zip(self._written, written, versions, strict=True):
            if _version(tensor) != version:
                raise Overtaken(self.name_of(source) if isinstance(source, int) else "a tensor")

    def _fill_gradients(self, results: list[Any], symbols: Mapping[Any, Any]) -> None:
        for at in (at for at in self._sparse if not isinstance(results[at], RowPatch)):
            results[at] = results[at].to_sparse(1)
        for at, (x, traced) in enumerate(zip(results, self._shapes, strict=False)):
            if isinstance(x, RowPatch):
                shape = [n if is_static(n) else int(n.xreplace(symbols)) for n in traced]
                results[at] = x.as_sparse(shape) if at in self._sparse else x.among_zeros(shape)

    def _list_arguments(self, given: list[Any]) -> list[Any]:
        arguments: list[Any] = [
            given[x] if type(x) is int else _draw_seed() if x is None else x
            for x in self._arguments
        ]
        for position in self._carried:
            arguments[position] = to_carrier(arguments[position])
        # The memory of a lazy negation does not hold its values, so it can't take the new ones.
        for position in self._overwritten:
            arguments[position] = arguments[position].resolve_neg()
        return arguments

    def _read_results(self, given: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        results = [
            arguments[x] if type(x) is int else torch.from_dlpack(x.__dlpack__()) for x in given
        ]
        for at, dtype in enumerate(self._result_types):
            if results[at].dtype != dtype:
                results[at] = from_carrier(results[at], dtype)
        delivered = {at for at, x in enumerate(given) if type(x) is int}
        return take_patches(results, len(self._result_types), delivered)

    def _check_overlaps(self, given: Sequence[Any]) -> None:
        """The trace has taken each tensor to have memory of its own."""
        spans = [
            (given[at].data_ptr(), span_of(given[at]), is_written, at)
            for at, is_written in self._used
        ]
        # The furthest end so far, and whose it is: of all tensors, and of the written ones.
        reach = written_reach = (0, 0)
        for begin, size, is_written, at in sorted(spans):
            if not size or not begin:
                continue
            end, other = reach if is_written else written_reach
            if begin < end:
                names = f"{self._names[other]} and {self._names[at]}"
                raise Error(f"{names} share memory, and the model writes to one of them")
            reach = max(reach, (begin + size, at))
            written_reach = max(written_reach, (begin + size, at)) if is_written else written_reach

    def _check_histories(self, given: Sequence[Any]) -> None:
        """A gradient enters a tensor's history after the call, too late for the call to see."""
        for position in self._histories:
            others = {given[at].grad_fn or given[at]: at for at in self._names}
            earlier = (node for node, _ in given[position].grad_fn.next_functions)
            for node in nodes_behind(earlier):
                if (at := others.get(getattr(node, "variable", node))) is not None:
                    raise Error(
                        f"{self._names[position]} was computed from {self._names[at]} before the "
                        "step, which uses both; compute it in the step, or detach it"
                    )


def _draw_seed() -> torch.Tensor:
    return torch.randint(2**63 - 1, (), device="cpu")
