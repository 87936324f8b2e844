"""Results that come as a few rows of a table; see `returnRowPatches` in lib/Analysis/RowPatch.h."""

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from .. import _native

aten = torch.ops.aten
# A smaller gradient is written out at once.
_LEAST_LAZY_BYTES = 1 << 20
_INTEGERS = {x.itemsize: x for x in (torch.int8, torch.int16, torch.int32, torch.int64)}
_ADDS = {aten.add_.Tensor: 1, aten.sub_.Tensor: -1}
_ADDS_TO_EACH = {aten._foreach_add_.List: aten.add_.Tensor}


def _copy_rows(table: torch.Tensor, ids: torch.Tensor, rows: torch.Tensor) -> None:
    """NumPy copies whole rows, and wakes no threads that would then spin beside the devices'."""
    if not table.is_cpu or type(table) not in (torch.Tensor, torch.nn.Parameter):
        table.index_copy_(0, ids, rows)
        return
    bits = _INTEGERS[table.itemsize]
    table.detach().view(bits).numpy()[ids.numpy()] = rows.view(bits).numpy()
    torch.autograd.graph.increment_version(table)


class RowPatch(NamedTuple):
    """The ids count rows as wide as these, whatever the table's own shape is.

    They increase, unless the rows are only ever added.
    """

    ids: torch.Tensor
    rows: torch.Tensor
    # For each id, which of the rows is added there. Without these, each id has a row of its own.
    sources: torch.Tensor | None = None

    def _as_rows(self, table: torch.Tensor) -> torch.Tensor:
        is_alike = table.shape[1:] == self.rows.shape[1:]
        return table if is_alike else table.reshape(-1, *self.rows.shape[1:])

    def write_into(self, table: torch.Tensor, scale: float | None = None) -> torch.Tensor:
        """With a `scale`, it adds so many times the rows."""
        seen = self._as_rows(table)
        if scale is None:
            _copy_rows(seen, self.ids, self.rows)
        else:
            self._add_into(seen, scale)
        is_view = seen is table or torch._C._is_alias_of(seen, table)
        return table if is_view else table.copy_(seen.view(table.shape))

    def _add_into(self, table: torch.Tensor, scale: float) -> None:
        is_plain = type(table) in (torch.Tensor, torch.nn.Parameter) and not table.is_neg()
        has_rows = table.is_contiguous() and table.dim() > 0
        if is_plain and has_rows and table.is_cpu and table.dtype in (torch.float32, torch.float64):
            width, rows = math.prod(table.shape[1:]), self.rows.contiguous()
            matrix, rows = (x.detach().view(len(x), width) for x in (table, rows))
            _native.add_rows(matrix, rows, self.ids, self.sources, scale)
            torch.autograd.graph.increment_version(table)
            return
        # With an `alpha`, `index_add_` takes three times as long.
        rows = self.rows if scale == 1 else self.rows * scale
        table.index_add_(0, self.ids, rows if self.sources is None else rows[self.sources])

    def coalesced(self) -> "RowPatch":
        """With each id once, and a row of its own for each."""
        ids, slots = self.ids.unique(return_inverse=True)
        sums = self.rows.new_zeros(len(ids), *self.rows.shape[1:])
        return RowPatch(ids, self._replace(ids=slots).write_into(sums, 1))

    def within(self, count: int) -> "RowPatch":
        """Without the ids that a table of so many rows does not have."""
        exists = (self.ids >= 0) & (self.ids < count)
        if exists.all():
            return self
        if self.sources is None:
            return RowPatch(self.ids[exists], self.rows[exists])
        return RowPatch(self.ids[exists], self.rows, self.sources[exists])

    def among_zeros(self, shape: Sequence[int]) -> torch.Tensor:
        if math.prod(shape) * self.rows.itemsize < _LEAST_LAZY_BYTES:
            return self.write_into(self.rows.new_zeros(shape), 1)
        return RowGradient([self], shape)

    def as_sparse(self, shape: Sequence[int]) -> torch.Tensor:
        rows = self.rows.view(len(self.ids), *shape[1:])
        return torch.sparse_coo_tensor(
            self.ids[None], rows, tuple(shape), is_coalesced=True, check_invariants=False
        )


def take_patches(results: list[Any], count: int, delivered: Container[int]) -> list[Any]:
    """The first `count` results, of which the others make some a `RowPatch`.

    The devices have themselves written the rows of those that are `delivered`.
    """
    results, added = results[:count], results[count:]
    for ids, numbers in zip(added[::2], added[1::2], strict=True):
        begin, first_row, at = 0, 0, int(numbers[0])
        if at in delivered:
            continue
        for _, length, size in numbers.view(-1, 3).tolist():
            if first_row:
                ids.numpy()[begin : begin + length] += first_row
            begin, first_row = begin + length, first_row + size
        results[at] = RowPatch(ids, results[at])
    return results


class RowGradient(torch.Tensor):
    """A table's dense gradient, whose zeros are written only when something reads them.

    Most steps just drop it, or add a multiple of it to the table.
    """

    # The patch, or else what has been made of it. Detached tensors share this list.
    _held: list[Any]

    def __new__(cls, held: list[Any], shape: Sequence[int]) -> "RowGradient":
        like = held[0].rows if isinstance(held[0], RowPatch) else held[0]
        gradient = torch.Tensor._make_wrapper_subclass(
            cls, tuple(shape), dtype=like.dtype, device=like.device
        )
        gradient._held = held
        # What goes to its memory behind PyTorch's back then fails, and does not crash.
        storage = torch._C.TensorBase.untyped_storage(gradient)
        message = "a table's gradient has no memory of its own; use grad.clone()"
        torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, message)
        return gradient

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, dense: torch.Tensor) -> None:
        """It takes that tensor's shape and memory, and leaves its detached tensors as they are."""
        dense = (dense.written_out() if isinstance(dense, RowGradient) else dense).detach()
        self._held = [dense]
        torch._C.TensorBase.data.__set__(self, dense)

    @property
    def patch(self) -> RowPatch | None:
        """Unless it has been written out."""
        return self._held[0] if isinstance(self._held[0], RowPatch) else None

    def written_out(self) -> torch.Tensor:
        if patch := self.patch:
            with torch.inference_mode(False):
                self._held[0] = patch.write_into(patch.rows.new_zeros(self.shape), 1)
        return self._held[0]

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is aten.detach.default:
            return cls(args[0]._held, args[0].shape)
        if op in _ADDS_TO_EACH:
            for pair in zip(*args, strict=True):
                _ADDS_TO_EACH[op](*pair, **kwargs)
            return None
        if op in _ADDS and _can_add_rows(
            args[0], args[1], scale := _ADDS[op] * kwargs.get("alpha", 1)
        ):
            return args[1]._held[0].write_into(args[0], scale)
        if torch.Tag.inplace_view in op.tags and isinstance(args[0], cls):
            with torch.no_grad():
                args[0].data = op(args[0].written_out().detach(), *args[1:], **kwargs)
            return args[0]
        plain = pytree.tree_map_only(cls, cls.written_out, (args, kwargs))
        result = op(*plain[0], **plain[1])
        return args[0] if args and result is plain[0][0] and op._schema.is_mutable else result


def _can_add_rows(table: torch.Tensor, gradient: torch.Tensor, scale: Any) -> bool:
    return (
        not isinstance(table, RowGradient)
        and isinstance(gradient._held[0], RowPatch)
        and (table.shape, table.dtype, table.layout)
        == (gradient.shape, gradient.dtype, torch.strided)
        and math.isfinite(scale)
    )


def _forward_to_dense(name: str) -> None:
    def method(self: RowGradient, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.written_out(), name)(*args, **kwargs)

    setattr(RowGradient, name, method)


# These go to a tensor's memory without an op.
for _name in (
    *("numpy", "tolist", "data_ptr", "storage", "untyped_storage", "_typed_storage"),
    *("__array__", "__dlpack__", "__reduce_ex__", "__deepcopy__", "__repr__"),
):
    _forward_to_dense(_name)
