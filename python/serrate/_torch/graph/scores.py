"""`serrate.attention` on tensors that have no tokens, with its body run on all scores at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .combiners import contract, identity, reduce
from .description import Op
from .fields import Field
from .lookups import Position, look_up
from .numbers import Size
from .translator import Translator


class Lettered(NamedTuple):
    value: int
    letters: str


class Attention:
    """The op, taken apart. Its fields lie in a *space*: the batch, `q`, `k`, and `d` or `e`."""

    def __init__(self, op: Op) -> None:
        taken, given = op["letters"].split("->")
        rest = iter(taken.split(","))
        self.factors, self.values, self.reads = (
            [Lettered(x, next(rest)) for x in group] for group in op.segments()[:3]
        )
        self.operands = [*self.factors, *self.values, *self.reads]
        self.results = list(map(Lettered, op.results, given.split(",")))
        self.jagged = "".join(x.lower() for x in "QK" if x in taken)
        named = dict.fromkeys("b" * bool(self.jagged) + taken)
        self.letters = "".join(x for x in named if x.islower() and x not in "qkde") + "qk"
        (self.body,) = op.blocks

    def dim_of(self, letter: str) -> int:
        return len(self.letters) if letter in "de" else self.letters.index(letter.lower())

    def dims_without(self, tensor: Lettered) -> list[int]:
        own = tensor.letters.replace("Q", "bq").replace("K", "bk")
        return [dim for dim, letter in enumerate(self.letters) if letter not in own]

    def find_sizes(self, t: Translator) -> dict[str, Size]:
        sizes: dict[str, Size] = {"_": 1}
        for value, letters in self.operands:
            for letter, size in zip(letters, t[value].shape, strict=True):
                if letter not in sizes or isinstance(size, int):
                    sizes[letter] = size
        return sizes

    def place(
        self, x: Field, letters: str, shape: Sequence[Size], at: Mapping[str, Field]
    ) -> Field:
        """An operand in the space. It is read `at` these indices along some of its letters."""
        positions: list[Position] = [at[y] if y in at else self.dim_of(y) for y in letters]
        depth = [size for size, y in zip(x.shape, letters, strict=True) if y in "de"]
        return look_up(x, positions, [*shape, *depth])


class Block(NamedTuple):
    """The operands in the space, and which of its queries and keys exist."""

    fields: Mapping[Lettered, Field]
    shape: tuple[Size, ...]
    is_query: Field
    is_key: Field


def run_body(t: Translator, op: Attention, block: Block, scores: Sequence[Field]) -> list[Field]:
    shape, keys = block.shape, [op.dim_of("k")]
    t.bind(op.body.arguments, [*scores, *(block.fields[x] for x in op.reads)])
    with t.in_body([Field.iota(t.emit, shape, dim) for dim in range(len(shape))]):
        for step in op.body.ops:
            if step.name != "serrate.across_keys":
                t.run(step)
                continue
            term, combiner = t[step.operands[0]].over(shape), step["combiner"]
            term = block.is_key.choose(term, identity(combiner, term))
            t.bind(step.results, [reduce(combiner, term, keys)])
    return [x.over(shape) for x in t.read(op.body.terminator.operands)]


def write_out(t: Translator, op: Attention, block: Block) -> list[Field]:
    """The results in the space."""
    scores = []
    for at in range(len(op.factors) // 2):
        a, b = (block.fields[x] for x in op.factors[2 * at : 2 * at + 2])
        dtype = t.types[op.body.arguments[at]].dtype
        scores.append(contract(a, b, [op.dim_of("d")], dtype, op.dim_of("k")).over(block.shape))
    results = []
    for at, (result, weight) in enumerate(
        zip(op.results, run_body(t, op, block, scores), strict=True)
    ):
        dtype, summed = t.types[result.value].dtype, op.dims_without(result)
        is_of_query = op.dim_of("k") in summed and op.dim_of("q") not in summed
        if at >= len(op.values) and is_of_query:
            summed.remove(op.dim_of("k"))
            weight = block.is_query.choose(weight, 0)
        else:
            weight = (block.is_query & block.is_key).choose(weight, 0)
        if at < len(op.values):
            value = block.fields[op.values[at]]
            results.append(contract(weight.over(value.shape), value, summed, dtype, op.dim_of("e")))
        else:
            results.append(reduce("sum", weight.to(dtype), summed))
    return results
