"""What the ranks of a mesh tell each other on the host, so that none ever decides alone."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from ..._errors import Error
from ..graph.cuts import mesh_axes
from ..graph.groups import MeshGroups
from ..twins import untraced

_Result = TypeVar("_Result")
_functional = torch.ops._c10d_functional
# Most messages fit, and then take one collective.
_USUAL_BYTES, _HEADER_BYTES = 256, 4


def all_gather(x: torch.Tensor, group: Any) -> torch.Tensor:
    """One row for each rank of the group."""
    count, name = group.size(), group.group_name
    # On gloo, an all-to-all has the least latency.
    started = (
        _functional.all_to_all_single(
            torch.cat([x] * count), [len(x)] * count, [len(x)] * count, name
        )
        if x.is_cpu
        else _functional.all_gather_into_tensor(x, count, name)
    )
    return _functional.wait_tensor(started).view(group.size(), -1)


class Team:
    def __init__(self, groups: MeshGroups, device_mesh: Any) -> None:
        self.ranks = groups.ranks
        backends = dist.BackendConfig(dist.get_backend(device_mesh.get_group(0)))
        # NCCL would make the host wait for the GPU.
        backend = None if "cpu" in backends.get_device_backend_map() else "gloo"
        self._group = groups.process_group(mesh_axes(device_mesh.shape), backend)
        self._rows = [dist.get_group_rank(self._group, rank) for rank in self.ranks]

    def agree(
        self, subject: str, work: Callable[[], tuple[_Result, Any]]
    ) -> tuple[_Result, list[Any]]:
        """`work` gives a result to keep and a message. This gives that result and all messages.

        If it fails on any rank, or if a rank is busy with another subject, it fails on all.
        """
        failure = None
        try:
            result, message = work()
        except Exception as error:
            failure, message = error, str(error) if isinstance(error, Error) else repr(error)
        subjects, have_failed, messages = zip(
            *self._share([subject, bool(failure), message]), strict=True
        )
        self.require_equal(subjects, "the ranks are out of step")
        if not any(have_failed):
            return result, list(messages)
        cause = messages[have_failed.index(True)]
        if all(x == cause for x in messages) and failure:
            raise failure
        where = [rank for rank, x in zip(self.ranks, messages, strict=True) if x == cause]
        raise Error(f"on {_name(where)}: {cause}") from failure

    def tell(self, subject: str, message: Any) -> list[Any]:
        return self.agree(subject, lambda: (None, message))[1]

    def require_equal(self, values: Sequence[Any], problem: str) -> None:
        for rank, value in zip(self.ranks, values, strict=True):
            if value != values[0]:
                first, other = _first_difference(values[0], value)
                raise Error(f"{problem}: rank {self.ranks[0]} has {first}, but rank {rank} {other}")

    def _share(self, message: Any) -> list[Any]:
        text = json.dumps(message).encode()
        packed, size = len(text).to_bytes(_HEADER_BYTES) + text, _USUAL_BYTES
        while True:
            with untraced():
                own = torch.frombuffer(bytearray(packed[:size].ljust(size)), dtype=torch.uint8)
                table = all_gather(own, self._group).numpy()
            rows = [table[row].tobytes() for row in self._rows]
            needed = _HEADER_BYTES + max(int.from_bytes(row[:_HEADER_BYTES]) for row in rows)
            if needed <= size:
                parse = functools.cache(json.loads)
                return [parse(row[_HEADER_BYTES:]) for row in rows]
            size = needed


def _first_difference(a: Any, b: Any) -> tuple[Any, Any]:
    if isinstance(a, list) and isinstance(b, list):
        pairs = zip([*a, "nothing more"], [*b, "nothing more"], strict=False)
        return next((x, y) for x, y in pairs if x != y)
    return a, b


def _name(ranks: Sequence[int]) -> str:
    others = f" and {len(ranks) - 1} more" if len(ranks) > 1 else ""
    return f"rank {ranks[0]}{others}"
