"""Has Adagrad step on only those rows of a table that a batch has touched.

Its own code runs, on a copy of the rows and of their state. It would leave the others as they are,
but only after a pass over all of them.
"""

import functools
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from torch.optim import optimizer as hooks
from torch.utils.weak import WeakIdKeyDictionary

from ..row_patches import RowGradient, RowPatch
from .layouts import shard_of

_ADAGRADS = ("torch.optim.adagrad.Adagrad", "torchrec.optim.rowwise_adagrad.RowWiseAdagrad")
# By optimizer, the tables that it is to pass over in this step, with their gradients.
_HIDDEN = WeakIdKeyDictionary()


def _find_patch(table: torch.Tensor, sums: Any) -> RowPatch | None:
    if not all(isinstance(x, DTensor) for x in (table, table.grad, sums)):
        return None
    placed: Any = [table, table.grad, sums]
    has_whole_rows = all(x.is_replicate() or x.is_shard(0) for x in placed[0].placements)
    is_alike = len({x.placements for x in placed}) == 1
    gradient = shard_of(placed[1])
    return gradient.patch if has_whole_rows and is_alike and type(gradient) is RowGradient else None


def _step_on_rows(optimizer: Any, group: Any, table: torch.Tensor, patch: RowPatch) -> None:
    (ids, gradient, _), state = patch.coalesced(), optimizer.state[table]
    wholes = shard_of(table), shard_of(state["sum"])
    rows, sums = (x.index_select(0, ids) for x in wholes)
    rows.grad = gradient
    twin = object.__new__(type(optimizer))
    vars(twin).update(vars(optimizer))
    twin.param_groups, twin.state = [group | {"params": [rows]}], {rows: state | {"sum": sums}}
    # The outer function only calls the hooks.
    type(optimizer).step.__wrapped__(twin)
    for whole, new in zip(wholes, (rows, sums), strict=True):
        whole.index_copy_(0, ids, new)
    torch.autograd.graph.increment_version(table)


def _is_plain_step(optimizer: Any, args: Any, kwargs: Any) -> bool:
    """A closure or another hook may read or change the gradients."""
    kind = type(optimizer)
    if f"{kind.__module__}.{kind.__name__}" not in _ADAGRADS or torch.compiler.is_compiling():
        return False
    later_hooks = [
        list(hooks._global_optimizer_pre_hooks.values())[-1] is not _before_step,
        len(hooks._global_optimizer_post_hooks) > 1,
        optimizer._optimizer_step_pre_hooks,
        optimizer._optimizer_step_post_hooks,
    ]
    return not any([*args[1:], *kwargs.values(), *later_hooks])


@torch.no_grad()
def _before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not _is_plain_step(optimizer, args, kwargs):
        return
    hidden = _HIDDEN[optimizer] = []
    for group in optimizer.param_groups:
        if group["weight_decay"] or group.get("differentiable") or not group["eps"] > 0:
            continue
        for table in group["params"]:
            # In f16 the epsilon would be 0, and eager's other rows NaN.
            if table.dtype is not torch.float16 and (
                patch := _find_patch(table, optimizer.state.get(table, {}).get("sum"))
            ):
                _step_on_rows(optimizer, group, table, patch)
                hidden.append((table, table.grad))
                table.grad = None


def _after_step(optimizer: Any, *_: Any) -> None:
    for table, gradient in _HIDDEN.pop(optimizer, ()):
        table.grad = gradient


@functools.cache
def step_on_touched_rows() -> None:
    hooks.register_optimizer_step_pre_hook(_before_step)
    hooks.register_optimizer_step_post_hook(_after_step)
