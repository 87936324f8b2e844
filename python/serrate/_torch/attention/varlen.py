"""The ops behind `varlen_attn`, as attention over padded rows. Parameters have the ops' names."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .parts import log_sum_exp, scaled_scores, weighted_values
from .rows import pad_rows, unpad_rows

_require = torch.ops.aten._assert_async.msg


def varlen_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seq_q: Tensor,
    cu_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    is_causal: bool = False,
    scale: float | None = None,
    window_size: Sequence[int] | None = None,
    enable_gqa: bool = False,
    seqused_k: Tensor | None = None,
    block_table: Tensor | None = None,
    num_splits: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives each query's log-sum-exp, and a state for dropout that nothing reads."""
    if block_table is not None or cu_seq_k is None:
        raise NotImplementedError("varlen_attn needs cu_seq_k, and can't take a block_table")
    _check_operands(query, key, value, cu_seq_q, cu_seq_k)
    query_lengths = _lengths_of(cu_seq_q)
    key_lengths = query_lengths if cu_seq_k is cu_seq_q else _lengths_of(cu_seq_k)
    if seqused_k is not None:
        is_inside = (seqused_k >= 0) & (seqused_k <= key_lengths)
        _require(is_inside, "an entry of seqused_k does not fit its row of keys")
        key_lengths = seqused_k
    _require(query_lengths <= max_q, "a row has more queries than max_q")
    _require(key_lengths <= max_k, "a row has more keys than max_k")

    # A softmax needs at least one key, even if that is masked.
    query_width, key_width = torch.sym_max(max_q, 1), torch.sym_max(max_k, 1)
    if key_lengths is query_lengths:
        # With two widths, the removal of padding would cut the same tokens in two ways.
        key_width = query_width
    queries = pad_rows(query, cu_seq_q, query_width).transpose(1, 2)
    keys, values = (pad_rows(x, cu_seq_k, key_width).transpose(1, 2) for x in (key, value))
    is_key = torch.arange(key_width, device=key.device) < key_lengths[:, None]
    if seqused_k is not None:
        # The unused part of a cache may hold NaNs, which a weight of 0 would not hide.
        keys, values = (torch.where(is_key[:, None, :, None], x, 0) for x in (keys, values))

    with torch._C._DisableAutocast():
        scores = scaled_scores(queries, keys, query.shape[2] ** -0.5 if scale is None else scale)
        scores = torch.where(is_key[:, None, None, :], scores, -torch.inf)
        left, right = window_size or (-1, -1)
        scores = _within_window(scores, query_lengths, key_lengths, left, 0 if is_causal else right)
        result = weighted_values(scores, values, query.dtype)
        # Eager passes no gradient through these.
        sums = log_sum_exp(scores.detach()).float()
    result, sums = (unpad_rows(x.transpose(1, 2), cu_seq_q, query.shape[0]) for x in (result, sums))
    return result, sums.T.contiguous(), cu_seq_q.new_zeros(2)


def varlen_attention_into(out: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    result, sums, _ = varlen_attention(*args, **kwargs)
    out.copy_(result)
    return sums


def _check_operands(query: Tensor, key: Tensor, value: Tensor, *offsets: Tensor) -> None:
    """The kernels refuse these, whereas the ops that stand for them would broadcast or cast."""
    if not query.dtype == key.dtype == value.dtype or not query.is_floating_point():
        raise RuntimeError("the query, key and value of varlen_attn must have the same float type")
    if any(x.dim() != 3 for x in (query, key, value)) or key.shape[:2] != value.shape[:2]:
        raise RuntimeError("varlen_attn takes [tokens, heads, size], and a value for each key")
    if any(x.dim() != 1 or x.dtype not in (torch.int32, torch.int64) for x in offsets):
        raise RuntimeError("the offsets of varlen_attn must be vectors of int32 or int64")
    if offsets[0].shape != offsets[1].shape:
        raise RuntimeError("cu_seq_q and cu_seq_k of varlen_attn must have equally many rows")


def _lengths_of(offsets: Tensor) -> Tensor:
    return offsets[1:] - offsets[:-1]


def _within_window(
    scores: Tensor, query_lengths: Tensor, key_lengths: Tensor, left: int, right: int
) -> Tensor:
    """A negative side has no limit. As in FlashAttention, a row's last query is at its last key."""
    if left < 0 and right < 0:
        return scores
    centres = torch.arange(scores.shape[2], device=scores.device)[:, None]
    if key_lengths is not query_lengths:
        centres = centres + (key_lengths - query_lengths)[:, None, None, None]
    keys = torch.arange(scores.shape[3], device=scores.device)
    if left >= 0:
        scores = torch.where(keys >= centres - left, scores, -torch.inf)
    if right >= 0:
        scores = torch.where(keys <= centres + right, scores, -torch.inf)
    return scores
