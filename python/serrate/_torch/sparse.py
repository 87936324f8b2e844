"""Gradients of `sparse=True`. A trace holds each as a dense tensor, beside the ids of its rows.

The compiler finds by itself that only those rows matter. So most ops need no sparse form, and
this answers only those that ask for the rows.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn import functional
from torch.optim.adagrad import adagrad
from torch.optim.sgd import sgd

from .._errors import Error
from .twins import untraced

# Their dense loops give the same numbers as their sparse ones, without a sort across devices.
_GIVEN_DENSE = (adagrad.__code__.co_filename, sgd.__code__.co_filename)
# For each function: the positions of its ids, its padding and its flag.
_LOOKUPS: dict[Any, tuple[int, int, int]] = {
    functional.embedding: (0, 2, 6),
    functional.embedding_bag: (0, 10, 7),
    torch.embedding: (1, 2, 4),
}
_KEEP_THE_ROWS = ("clone", "detach", "neg", "__neg__")
_SCALE = ("mul", "__mul__", "__rmul__", "div", "__truediv__")
_IDS = "serrate.ids"


@dataclass
class _Rows:
    tensor: Tensor
    # Each with the id that is padding, if any.
    ids: list[tuple[Tensor, int | None]]
    is_coalesced: bool = False
    # What the model has been given as the values, which are only a copy.
    values: Tensor | None = None

    def distinct(self) -> Tensor:
        if not self.is_coalesced:
            flat = [x.flatten() if pad is None else x[x != pad] for x, pad in self.ids]
            found = torch.cat(flat).long().unique()
            # SparseAdam branches on this.
            if any(pad is None and guard_or_false(x.numel() > 0) for x, pad in self.ids):
                torch._check(found.shape[0] > 0)
            self.ids, self.is_coalesced = [(found, None)], True
        return self.ids[0][0]


class SparseGradients:
    def __init__(self) -> None:
        self._known: dict[int, _Rows] = {}
        self.has_lookups = False

    def __contains__(self, fake: Any) -> bool:
        return id(fake) in self._known

    def note_gradient(self, gradient: Tensor, nodes: Sequence[Any], earlier: Any) -> None:
        """`nodes` have made it, and added it to an `earlier` gradient if that is not None."""
        ids = [node.metadata.get(_IDS) for node in nodes]
        before = self._known.pop(id(earlier), None)
        if all(ids) and (earlier is None or before):
            self._known[id(gradient)] = _Rows(gradient, [*(before.ids if before else ()), *ids])

    def call(self, run: Callable[..., Any], op: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
        """`run` calls an op as it is."""
        if op in _LOOKUPS:
            return self._look_up(run, op, list(args), dict(kwargs))
        if not self._known:
            return run(op, args, kwargs)
        if op is torch.sparse_coo_tensor:
            return self._build(*args, **kwargs)
        given = [self._known[id(x)] for x in args if id(x) in self._known]
        name = op.__self__.__name__ if getattr(op, "__name__", "") == "__get__" else op.__name__
        if any(x.values is not None and x.values._version for x in given) and name != "size":
            raise Error("a sparse tensor is used after its values were changed in place")
        if given and (answer := self._answer(name, args, given[-1])) is not None:
            return answer
        result = run(op, args, kwargs)
        is_scaled = name in _SCALE and len(args) > 1 and not getattr(args[1], "ndim", 0)
        # SGD's copy for its momentum gets the rows of later steps too.
        keeps_rows = name in _KEEP_THE_ROWS and _file_of_caller() not in _GIVEN_DENSE
        if given and given[0].tensor is args[0] and (keeps_rows or is_scaled):
            self._add(result, given[0].ids, given[0].is_coalesced)
        return result

    def _add(self, tensor: Tensor, ids: Any, is_coalesced: bool) -> Tensor:
        self._known[id(tensor)] = _Rows(tensor, ids, is_coalesced)
        return tensor

    def _look_up(self, run: Callable[..., Any], op: Any, args: list[Any], kwargs: Any) -> Any:
        ids_at, padding_at, flag_at = _LOOKUPS[op]
        if flag_at < len(args) and args[flag_at]:
            args[flag_at] = False
        elif kwargs.get("sparse"):
            kwargs["sparse"] = False
        else:
            return run(op, args, kwargs)
        result = run(op, args, kwargs)
        padding = args[padding_at] if padding_at < len(args) else kwargs.get("padding_idx")
        if padding is not None and padding < 0:
            padding = None if op is torch.embedding else padding + args[1].shape[0]
        with untraced():
            if result.grad_fn is not None:
                result.grad_fn.metadata[_IDS], self.has_lookups = (args[ids_at], padding), True
        return result

    def _build(self, indices: Tensor, values: Tensor, size: Any, **_: Any) -> Tensor:
        if indices.shape[0] != 1:
            raise Error("a sparse tensor can be sparse only along its first dimension")
        ids = indices[0]
        return self._add(values.new_zeros(size).index_add(0, ids, values), [(ids, None)], False)

    def _answer(self, name: str, args: Sequence[Any], rows: _Rows) -> Any:
        x = rows.tensor
        if name == "sparse_mask":
            ids = rows.distinct()
            dense = torch.zeros_like(args[0]).index_add(0, ids, args[0].index_select(0, ids))
            return self._add(dense, rows.ids, True)
        if x is not args[0]:
            return None
        if name in ("is_sparse", "layout"):
            is_sparse = _file_of_caller() not in _GIVEN_DENSE
            return is_sparse if name == "is_sparse" else torch.sparse_coo
        if name == "new" and len(args) == 4:
            return self._build(*args[1:])
        if name == "coalesce":
            copy = _Rows(x, rows.ids, rows.is_coalesced)
            return x if rows.is_coalesced else self._add(x.clone(), [(copy.distinct(), None)], True)
        if name in ("indices", "_indices", "values", "_values", "_nnz"):
            if not rows.is_coalesced:
                raise Error(f"call coalesce() on a sparse gradient before its {name}()")
            if name.endswith("values"):
                rows.values = x.index_select(0, rows.distinct())
                return rows.values
            return rows.distinct().shape[0] if name == "_nnz" else rows.distinct()[None]
        constants = {"is_coalesced": rows.is_coalesced, "sparse_dim": 1, "dense_dim": x.dim() - 1}
        return x.clone() if name == "to_dense" else constants.get(name)

    def check_unchanged(self, fake: Any) -> None:
        rows = self._known[id(fake)]
        if rows.values is not None and rows.values._version:
            raise Error("the model keeps a sparse tensor whose values it has changed in place")


def _file_of_caller() -> str:
    """That of the code whose call of PyTorch's is being traced."""
    frame: Any = sys._getframe(1)
    while frame.f_code.co_name != "__torch_function__":
        frame = frame.f_back
    return str(frame.f_back.f_code.co_filename)


def dense_gradient(x: Tensor) -> Tensor | None:
    """A program adds only to a dense `grad`, so a sparse one is replaced first."""
    if x.grad is not None and x.grad.is_sparse:
        x.grad = x.grad.to_dense()
    return x.grad
