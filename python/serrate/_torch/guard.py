"""Whether a call's tensors are like those of a trace, whichever way Python has led to them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._errors import Error
from .ir.sizes import is_static, plain, shape_of
from .nested import is_jagged, parts_of
from .questions import summary_of_answer
from .row_patches import RowGradient
from .sizes import SizeGuard
from .sparse import dense_gradient
from .trace import Mismatch, Trace


def _kind(x: torch.Tensor) -> tuple[Any, ...]:
    kind = torch.Tensor if type(x) is RowGradient else type(x)
    return kind, x.dtype, x.is_cpu, x.requires_grad, x.is_leaf


def _numbers(x: torch.Tensor) -> Sequence[int]:
    """Strides decide whether an op such as `flatten` gives a view or a copy."""
    is_plain = x.layout != torch.strided or x.is_contiguous()
    return x.shape if is_plain else (*x.shape, *x.stride())


def ties(given: Sequence[Any]) -> list[int]:
    """For each tensor, the first position at which it is. A gradient that is None counts as one."""
    return list(map({id(None): -1}.setdefault, map(id, given), itertools.count()))


def _form(x: Any) -> Any:
    return is_jagged(x) and (parts_of(x), x._ragged_idx, x.requires_grad, x.is_leaf)


class TensorGuard:
    def __init__(self, trace: Trace, conditions: Sequence[Any]) -> None:
        given = trace.given
        self._parts, self._ties = trace.parts, ties(given)
        self._count = len(given) - len(trace.parts)
        self._nested = [(at, _form(x)) for at, x in enumerate(given) if is_jagged(x)]
        self._kinds: list[tuple[int, Any, Any, str]] = []
        self._offsets: list[tuple[int, int]] = []
        self._answers = [(at, x, summary_of_answer(given[at], x)) for at, x in trace.questions]
        self._dynamic: list[int] = []
        names, shapes = [], []
        for x in trace.inputs:
            if not isinstance(at := x.source, int):
                continue
            name, numbers = x.names[0] if x.names else "a tensor", _numbers(given[at])
            traced = shape_of(x.fake)
            traced += tuple(map(plain, x.fake.stride())) if len(numbers) > len(traced) else ()
            is_dynamic = not all(map(is_static, traced))
            self._kinds.append((at, _kind(given[at]), None if is_dynamic else numbers, name))
            self._offsets += [(at, given[at].storage_offset())] if trace.reads_offsets else []
            if is_dynamic:
                self._dynamic.append(at)
                names.append(name)
                shapes.append(traced)
        self._ranks = [given[at].dim() for at in self._dynamic]
        self._sizes = SizeGuard(names, shapes, conditions)

    def match(self, given: list[Any]) -> Mapping[Any, Any]:
        """Adds the parts to `given`, and gives the value of each symbol."""
        if len(given) != self._count:
            raise Mismatch("it has other tensors")
        for owner, name in self._parts:
            is_gradient = name == "grad" and given[owner] is not None
            given.append(
                dense_gradient(given[owner]) if is_gradient else getattr(given[owner], name, None)
            )
        if ties(given) != self._ties:
            raise Mismatch("other tensors have gradients already, or are one and the same")
        for at, kind, numbers, name in self._kinds:
            if _kind(x := given[at]) != kind:
                raise Mismatch(f"{name} has another type, or another `requires_grad`")
            if numbers is not None and _numbers(x) != numbers:
                raise Mismatch(f"{name} has another shape, or other strides")
        if any(_form(given[at]) != form for at, form in self._nested):
            raise Mismatch("a nested tensor has another form")
        if any(given[at].storage_offset() != offset for at, offset in self._offsets):
            raise Mismatch("a tensor begins elsewhere in its memory")
        for at, question, answer in self._answers:
            if summary_of_answer(given[at], question) != answer:
                raise Mismatch(f"a tensor's {question!r} has changed")
        if [given[at].dim() for at in self._dynamic] != self._ranks:
            raise Mismatch("a tensor has another number of dimensions")
        solved = self._sizes.solve(tuple(_numbers(given[at]) for at in self._dynamic))
        if isinstance(solved, str):
            raise Mismatch(solved)
        return solved


class Modes(NamedTuple):
    """The settings of a thread that change what an op does."""

    has_grad: bool
    is_inference: bool
    autocast_dtype: torch.dtype | None
    default_dtype: torch.dtype
    # The default device is one of these.
    function_modes: list[Any]


def current_modes() -> Modes:
    modes = torch.overrides._get_current_function_mode_stack()
    return Modes(
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None,
        torch.get_default_dtype(),
        [getattr(mode, "device", mode) for mode in modes],
    )


def refuse_unseen_modes() -> None:
    """These act on each op as it runs, and a program's ops don't pass through PyTorch."""
    if torch._C._len_torch_dispatch_stack():
        name = type(torch._C._get_dispatch_stack_at(0)).__name__
        raise Error(f"the dispatch mode {name} would not see the program's ops; call it outside")
    if torch.autograd.forward_ad._current_level >= 0:
        raise Error("a program passes on no tangents; put the whole dual_level into the model")
