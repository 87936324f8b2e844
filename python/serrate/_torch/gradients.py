"""Follows gradients through a trace: those that tensors come with, their hooks and histories."""

import collections
import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from .._errors import Error
from .sparse import SparseGradients, dense_gradient
from .twins import Twin, Twins, is_real, untraced

_ZERO_GRADS = (
    torch.nn.Module.zero_grad.__code__,
    torch.optim.Optimizer.zero_grad.__wrapped__.__code__,
)


def nodes_behind(nodes: Iterable[Any]) -> Iterator[Any]:
    """These nodes of an autograd graph, and all that they lead to."""
    pending, seen = list(nodes), set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            pending += [inner for inner, _ in node.next_functions]


def _nodes_of(roots: Any) -> list[Any]:
    return [
        torch.autograd.graph._get_grad_fn_or_grad_acc(x)
        for x in ([roots] if isinstance(roots, torch.Tensor) else roots)
        if getattr(x, "requires_grad", True)
    ]


def _is_being_cleared() -> bool:
    """Whether `zero_grad` reads a gradient only to drop it, so that it need not be there."""
    frame: Any = sys._getframe(1)
    while frame.f_code.co_name != "__torch_function__":
        frame = frame.f_back
    return frame.f_back.f_code in _ZERO_GRADS and bool(frame.f_back.f_locals["set_to_none"])


def _run_hooks(real: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    with untraced():
        hooks = list((real._backward_hooks or {}).values())
    for hook in hooks:
        gradient = gradient if (changed := hook(gradient)) is None else changed
    return gradient


def _run_later_hooks(real: torch.Tensor, _: Any = None) -> None:
    with untraced():
        hooks = list((real._post_accumulate_grad_hooks or {}).values())
    for hook in hooks:
        hook(real)


def _count_hooks(tensor: torch.Tensor) -> int:
    return len(tensor._backward_hooks or ()) + len(tensor._post_accumulate_grad_hooks or ())


def _ignore(*_: Any) -> None:
    pass


def has_hooks_on_its_node(leaf: torch.Tensor) -> bool:
    """PyTorch shows a node's hooks only to the handle of a further one."""
    # A node lives only while something else keeps it, and then it holds on to its tensor.
    if leaf._use_count() == 1:
        return False
    node = torch.autograd.graph._get_grad_fn_or_grad_acc(leaf)
    with node.register_prehook(_ignore) as before, node.register_hook(_ignore) as after:
        return len(before.hooks_dict_ref()) + len(after.hooks_dict_ref()) > 2


class Gradients:
    def __init__(self, twins: Twins) -> None:
        self._twins = twins
        # For each tensor whose gradient has mattered: the fake that it came with, or None. Or
        # `self`, if the model has replaced the gradient without a look at it.
        self._first: dict[Twin, Any] = {}
        self._hooks: dict[Twin, int] = {}
        self.with_history: list[Twin] = []
        # The other tensors that a gradient reaches.
        self.leaves: dict[Twin, None] = {}
        self.owners: dict[int, torch.Tensor] = {}
        # No other tensor may get the identity of one of those gradients.
        self._kept: list[Any] = []
        # Whether gradients stop at the twins, for the caller to hand on to the real tensors.
        self._is_apart = False
        self.sparse = SparseGradients()

    def take(self, roots: Sequence[Any], tangents: Sequence[Any]) -> dict[Twin, torch.Tensor]:
        """Each tensor's gradient, which passes none of its hooks and leaves its `grad` alone."""
        if self._first or self._hooks:
            raise Error("the model's forward pass uses gradients; take them outside it")
        self._is_apart = True
        torch.autograd.backward(roots, tangents)
        with untraced():
            found = {x: x.fake.grad for x in self._first if x.fake.grad is not None}
            for x in found:
                x.fake.grad = None
        return found

    def before_read(self, x: Twin) -> None:
        if x not in self._first and _is_being_cleared():
            self._first[x] = self
        self._load(x)

    def before_write(self, x: Twin) -> None:
        self._first.setdefault(x, self)

    def _load(self, x: Twin) -> None:
        if x in self._first:
            return
        self._first[x] = None
        with untraced():
            if self._is_apart or not x.real.is_leaf:
                return
            self._twins.parts.append((x, "grad", old := dense_gradient(x.real)))
            if old is not None:
                twin = self._twins.of(old)
                twin.names = twin.names or [f"{name}.grad" for name in x.names]
                x.fake.grad = self._first[x] = twin.fake
                self.owners[id(twin.fake)] = x.fake

    def _prepare(self, roots: Any) -> tuple[list[Twin], dict[Twin, Any]]:
        """The twins that gradients reach, and the nodes by which they reach real tensors.

        The latter are the inputs of an `autograd.Function`, which takes them as they are.
        """
        with untraced():
            outside = {x.real.grad_fn for x in self._twins.by_real.values()}
            reached, bypassed = [], {}
            for node in nodes_behind(_nodes_of(roots)):
                if node in outside:
                    raise Error(
                        "an autograd.Function takes a tensor whose autograd history began outside "
                        "the step; compute that tensor in the step, or detach it"
                    )
                if is_real(leaf := getattr(node, "variable", None)):
                    bypassed[self._twins.of(leaf)] = node
                elif (x := self._twins.by_fake.get(id(leaf))) is not None:
                    reached.append(x)
                    self._add_hooks(x)
            for x in reached:
                if x in bypassed and _count_hooks(x.real) and not self._is_apart:
                    raise Error("a tensor with a hook is used by an autograd.Function and by an op")
        return reached, bypassed

    def _add_hooks(self, x: Twin) -> None:
        if self._is_apart:
            return
        if not x.real.is_leaf:
            # Its hooks run when its gradient is handed on to its history.
            self.with_history += [] if x in self.with_history else [x]
            return
        self.leaves[x] = None
        if _count_hooks(x.real) and x not in self._hooks:
            x.fake.register_hook(functools.partial(_run_hooks, x.real))
            x.fake.register_post_accumulate_grad_hook(functools.partial(_run_later_hooks, x.real))
            self._hooks[x] = 2

    def backward(self, run: Callable[..., None], roots: Any, inputs: Any, **options: Any) -> None:
        reached, bypassed = self._prepare(roots)
        for x in [*reached, *bypassed]:
            self._load(x)
        if inputs is not None:
            inputs = [*inputs, *(x.real for x in bypassed if any(x.fake is y for y in inputs))]
        makers = self._find_makers(roots)
        with untraced():
            earlier = {x: x.fake.grad for x in reached if id(x.fake) in makers}
        with contextlib.ExitStack() as stack:
            for x, node in bypassed.items():
                stack.enter_context(
                    node.register_prehook(functools.partial(_divert, x, self._is_apart))
                )
            run(roots, inputs=inputs, **options)
        with untraced():
            for x, before in earlier.items():
                if x.fake.grad is not None and x not in bypassed:
                    self.sparse.note_gradient(x.fake.grad, makers[id(x.fake)], before)

    def _find_makers(self, roots: Any) -> dict[int, list[Any]]:
        """If a gradient may be sparse: by the identity of each leaf, the nodes that make its."""
        makers = collections.defaultdict(list)
        with untraced():
            for node in nodes_behind(_nodes_of(roots) if self.sparse.has_lookups else ()):
                for inner, _ in node.next_functions:
                    makers[id(getattr(inner, "variable", None))].append(node)
        return dict(makers)

    def grad(
        self, run: Callable[..., Any], roots: Any, inputs: Sequence[Any], **options: Any
    ) -> Any:
        bypassed = {id(x.fake): x.real for x in self._prepare(roots)[1]}
        extra = {at: bypassed[id(x)] for at, x in enumerate(inputs) if id(x) in bypassed}
        options["allow_unused"] = options["allow_unused"] or bool(extra)
        makers = self._find_makers(roots)
        found = list(run(roots, [*inputs, *extra.values()], **options))
        for at, gradient in zip(extra, found[len(inputs) :], strict=True):
            found[at] = gradient if found[at] is None else found[at] + gradient
        for x, gradient in zip(inputs, found, strict=False):
            if gradient is not None and id(x) in makers and id(x) not in bypassed:
                self.sparse.note_gradient(gradient, makers[id(x)], None)
        self._kept.append(found)
        self.owners.update(zip(map(id, found), inputs, strict=False))
        return tuple(found[: len(inputs)])

    def changes(self) -> Iterator[tuple[Twin, torch.Tensor | None]]:
        """The tensors whose `grad` has been replaced, each with the new one."""
        for x in self._twins.by_real.values():
            if x.real.is_leaf and _count_hooks(x.fake) != self._hooks.get(x, 0):
                name = x.names[0] if x.names else "a tensor"
                raise Error(f"the model leaves a hook on {name}; register it outside the model")
            if x in self._first and (gradient := x.fake.grad) is not self._first[x]:
                self.owners[id(gradient)] = x.fake
                yield x, gradient


def _divert(x: Twin, skips_hooks: bool, gradients: Sequence[Any]) -> tuple[None] | None:
    """Gives a twin the gradient that was about to reach its real tensor."""
    if gradients[0] is None or is_real(gradients[0]):
        return None
    if x.fake.grad is None:
        x.fake.grad = gradients[0].clone()
    else:
        x.fake.grad.add_(gradients[0])
    if not skips_hooks:
        _run_later_hooks(x.real)
    return (None,)
