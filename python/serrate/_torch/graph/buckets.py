"""`serrate.attention`. With offsets, rows of like length are padded together in a few buckets."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence

import torch

from .description import Op
from .emitter import aten
from .fields import Field
from .jagged import bounds_of_rows, check_offsets, count_rows
from .lookups import look_up
from .numbers import Size, greater
from .scores import Attention, Block, Lettered, write_out
from .softmax import fuse_softmax
from .translator import Translator, translates

# The longest eighth of the rows is one bucket, and each further one reaches twice as far.
_SHARES = (8, 4, 2, 1)


def _compute(t: Translator, op: Attention, block: Block) -> list[Field]:
    return fuse_softmax(t, op, block) or write_out(t, op, block)


def _as_result(op: Attention, x: Field, letters: str) -> Field:
    """From the space to a tensor with these letters."""
    dims = {op.dim_of(letter): at for at, letter in enumerate(letters) if letter != "_"}
    return x.over([1 if y == "_" else x.shape[op.dim_of(y)] for y in letters], dims)


@translates("serrate.attention")
def _attend(t: Translator, described: Op) -> list[Field]:
    op = Attention(described)
    sizes = op.find_sizes(t)
    if op.jagged:
        return _Buckets(t, described, op, sizes).run()
    shape, always = tuple(sizes[x] for x in op.letters), Field(t.emit, True, torch.bool)
    fields = {x: op.place(t[x.value], x.letters, shape, {"_": t.number(0)}) for x in op.operands}
    results = _compute(t, op, Block(fields, shape, always, always))
    return [_as_result(op, x, y.letters) for x, y in zip(results, op.results, strict=True)]


class _Buckets:
    def __init__(
        self, t: Translator, described: Op, op: Attention, sizes: Mapping[str, Size]
    ) -> None:
        self.t, self.op, self.sizes = t, op, sizes
        self.offsets, width = t.read(described.operands[-2:])
        self.tokens, self.width = sizes[op.jagged[0].upper()], greater(t.size(width), 0)
        self.rows = count_rows(self.offsets)
        check_offsets(t, described, self.offsets, self.tokens)
        lengths = bounds_of_rows(self.offsets, Field.iota(t.emit, [self.rows], 0))[1]
        lengths = lengths.minimum(self.width).maximum(0).over([self.rows]).dense()
        pair = t.emit(aten.sort.stable, lengths, stable=True, descending=True)
        self.lengths, self.order = (
            Field.of(t.emit, t.emit(operator.getitem, pair, at), torch.int64, [self.rows])
            for at in (0, 1)
        )

    def run(self) -> list[Field]:
        ends = dict.fromkeys(self.rows // share for share in _SHARES)
        ranges = list(itertools.pairwise([0, *(end for end in ends if end != 0)])) or [(0, 0)]
        parts = zip(*itertools.starmap(self._run_bucket, ranges), strict=True)
        return [
            (self._join_tokens if result.letters[:1].isupper() else self._join)(result, each)
            for result, each in zip(self.op.results, parts, strict=True)
        ]

    def _run_bucket(self, begin: Size, end: Size) -> list[tuple[Field, Field | None]]:
        """Each result in the space, with the number of each of its tokens if it has any."""
        t, op = self.t, self.op
        longest = greater(t.size(look_up(self.lengths, [t.number(begin)], ())), 1)
        sizes = {**self.sizes, "b": end - begin} | dict.fromkeys(op.jagged, longest)
        shape = tuple(sizes[x] for x in op.letters)
        row, length = (
            x.narrow(0, begin, sizes["b"]).over(shape) for x in (self.order, self.lengths)
        )
        first, at = bounds_of_rows(self.offsets, row)[0], {"_": t.number(0), "b": row}
        exists = dict.fromkeys("qk", Field(t.emit, True, torch.bool))
        for letter in op.jagged:
            at[letter] = Field.iota(t.emit, shape, op.dim_of(letter))
            exists[letter] = at[letter] < length
            # Padding is read from, and written to, one more token after the last.
            entry = (first + at[letter]).maximum(0).minimum(self.tokens)
            at[letter.upper()] = exists[letter].choose(entry, self.tokens)
        fields = {}
        for operand in op.operands:
            x, letters = t[operand.value], operand.letters
            # `look_up` adds that token itself if the size is not known.
            if letters[:1].isupper() and isinstance(x.shape[0], int):
                x = x.padded(0)
            x = op.place(x, letters, shape, at)
            if operand not in op.reads:
                for letter in filter(letters.__contains__, op.jagged):
                    x = exists[letter].choose(x, 0)
            fields[operand] = x
        results = _compute(t, op, Block(fields, shape, exists["q"], exists["k"]))
        tokens = (at.get(y.letters[0]) if y.letters[:1].isupper() else None for y in op.results)
        return list(zip(results, tokens, strict=True))

    def _join_tokens(self, result: Lettered, parts: Sequence[tuple[Field, Field | None]]) -> Field:
        emit, letters, dtype = self.t.emit, "b" + result.letters, parts[0][0].dtype
        trailing = _as_result(self.op, parts[0][0], letters).shape[2:]
        shape = [self.tokens + 1, *trailing]
        table = emit.anew(aten.zeros.default, shape, dtype=dtype, device=emit.device)
        for x, tokens in parts:
            assert tokens is not None
            x, tokens = _as_result(self.op, x, letters), _as_result(self.op, tokens, letters[:2])
            count = x.shape[0] * x.shape[1]
            places = emit(aten.reshape.default, tokens.dense(), [count])
            entries = emit(aten.reshape.default, x.dense(), [count, *trailing])
            table = emit.anew(aten.index_copy_.default, table, 0, places, entries)
        return Field.of(emit, table, dtype, shape).narrow(0, 0, self.tokens)

    def _join(self, result: Lettered, parts: Sequence[tuple[Field, Field | None]]) -> Field:
        emit, letters, widened = self.t.emit, result.letters, []
        for part, _ in parts:
            x = _as_result(self.op, part, letters)
            shape = [
                self.width if y in self.op.jagged else n
                for y, n in zip(letters, x.shape, strict=True)
            ]
            padding = [
                y for n, own in zip(shape[::-1], x.shape[::-1], strict=True) for y in (0, n - own)
            ]
            tensor = emit(aten.constant_pad_nd.default, x.dense(), padding)
            widened.append(Field.of(emit, tensor, x.dtype, shape))
        if "b" not in letters:
            return functools.reduce(operator.add, widened)
        dim = letters.index("b")
        joined = emit(aten.cat.default, [x.data for x in widened], dim)
        places = emit(aten.argsort.default, self.order.data)
        shape[dim] = self.rows
        return Field.of(emit, emit(aten.index_select.default, joined, dim, places), x.dtype, shape)
