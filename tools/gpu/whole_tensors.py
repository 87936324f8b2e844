"""Between a program's whole arguments and results, and what the graphs of its ranks have."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

import serrate
from serrate._torch.graph.cuts import Cut, group_members, group_size, index_in_group
from serrate._torch.graph.description import Description, Port

_COMBINE = {
    "sum": torch.add,
    "avg": torch.add,
    "product": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
    "maxnum": torch.fmax,
    "minnum": torch.fmin,
    "umax": lambda a, b: torch.where((a > b) ^ (a < 0) ^ (b < 0), a, b),
    "umin": lambda a, b: torch.where((a > b) ^ (a < 0) ^ (b < 0), b, a),
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
}


class Wholes:
    def __init__(self, program: serrate.Program) -> None:
        self.description = Description(program._compiler.describe())
        self.ranks = math.prod(self.description.axis_sizes)

    def split(self, wholes: Sequence[torch.Tensor], rank: int) -> list[Any]:
        """The arguments of this rank's graph."""
        ports = self.description.arguments
        shards = [
            self._shard(wholes, x, port, rank) for x, port in zip(wholes, ports, strict=False)
        ]
        return [*shards, *(wholes[x.size_of[0]].shape[x.size_of[1]] for x in ports if x.size_of)]

    def _cut(self, wholes: Sequence[torch.Tensor], cut: Cut) -> Cut:
        for x, port in zip(wholes, self.description.arguments, strict=False):
            names = port.attributes.get("serrate.rows", [])
            if cut.rows is not None and cut.rows in ([names] if isinstance(names, str) else names):
                posts = x if isinstance(names, str) else x[names.index(cut.rows)]
                if "serrate.lengths" in port.attributes:
                    posts = torch.nn.functional.pad(posts.cumsum(0), (1, 0))
                rows = self._cut(wholes, Cut(cut.axes, port.attributes.get("serrate.within")))
                firsts = (
                    rows.range_of(len(posts) - 1, at).begin for at in group_members(cut.axes, 0)
                )
                return cut._replace(starts=[0, *(int(posts[at]) for at in list(firsts)[1:])])
        return cut

    def _shard(self, wholes: Sequence[torch.Tensor], x: torch.Tensor, port: Port, rank: int) -> Any:
        sharding = port.sharding
        for dim, cut in enumerate(sharding.splits):
            begin, length = self._cut(wholes, cut).range_of(x.shape[dim], rank)
            part = x.narrow(dim, begin, length)
            if sharding.is_local and dim == x.dim() - 1 and index_in_group(cut.axes, rank):
                base: Any = begin if cut.has_fenceposts else begin - 1
                part = part - x.narrow(dim, base, 1) if base >= 0 and x.shape[dim] else part
            x = part
        if index_in_group(sharding.partial, rank) and sharding.combiner in (
            "sum",
            "xor",
            "product",
        ):
            return torch.full_like(x, sharding.combiner == "product")
        return x.clone()

    def join(self, results: Sequence[Sequence[torch.Tensor]]) -> list[torch.Tensor]:
        """From the results of each rank. Replicas must agree."""
        return list(map(_join, self.description.results, zip(*results, strict=True)))


def _join(port: Port, shards: Sequence[torch.Tensor]) -> torch.Tensor:
    sharding, ranks = port.sharding, range(len(shards))
    terms = ([shards[x] for x in group_members(sharding.partial, rank)] for rank in ranks)
    # As a signed integer of one bit, true is -1.
    signed = ([-x.char() if x.dtype == torch.bool else x for x in each] for each in terms)
    combined = (functools.reduce(_COMBINE[sharding.combiner], each) for each in signed)
    shards = [(x & 1).bool() if shards[0].dtype == torch.bool else x for x in combined]
    if sharding.combiner == "avg":
        shards = [x / group_size(sharding.partial) for x in shards]
    for dim, cut in reversed(list(enumerate(sharding.splits))):
        is_local = sharding.is_local and dim == len(sharding.splits) - 1
        groups = ([shards[x] for x in group_members(cut.axes, rank)] for rank in ranks)
        shards = [_concatenate(pieces, dim, cut.has_fenceposts, is_local) for pieces in groups]
    for other in shards[1:]:
        torch.testing.assert_close(other, shards[0], equal_nan=True)
    return shards[0]


def _concatenate(
    pieces: Sequence[torch.Tensor], dim: int, has_fenceposts: bool, is_local: bool
) -> torch.Tensor:
    joined = pieces[0]
    for piece in pieces[1:]:
        if is_local and joined.shape[dim]:
            piece = piece + joined[..., -1:]
        skipped = min(int(has_fenceposts), piece.shape[dim])
        joined = torch.cat([joined, piece.narrow(dim, skipped, piece.shape[dim] - skipped)], dim)
    return joined
