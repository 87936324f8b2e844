"""Runs opaque ops for the devices, which call back from their own threads."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from serrate import _native
from serrate._dlpack import to_argument
from serrate._errors import Error


class HostOp(Protocol):
    """What a call with `serrate.host_op` stands for."""

    @property
    def takes_shards(self) -> bool:
        """If not, all devices have the same operands."""

    def __call__(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Operands and results have `__dlpack__`. The op may change its operands."""


class HostCalls:
    """Serves the devices during one call of a program.

    Ops run one at a time, since they need not be safe for threads and each may use all cores. An op
    on whole operands runs once for all devices, as it does in the original program, so its side
    effects happen once and all devices agree on its results.
    """

    def __init__(self, ops: Mapping[int, HostOp]) -> None:
        self._ops = ops
        self._lock = threading.Lock()
        # A failed op sets this, and so does the session when the call is interrupted.
        self.is_stopped = False
        # How often each device has called each op.
        self._calls: Counter[tuple[int, int]] = Counter()
        # By op and turn: results that some devices have yet to take, and how many devices that is.
        self._shared: dict[tuple[int, int], tuple[list[_native.Argument], int]] = {}

    def __call__(
        self, device: int, devices: int, number: int, operands: Sequence[_native.Result]
    ) -> list[_native.Argument]:
        op = self._ops[number]
        with self._lock:
            if op.takes_shards:
                return self._run(op, operands)
            self._calls[device, number] += 1
            turn = number, self._calls[device, number]
            if turn not in self._shared:
                self._shared[turn] = self._run(op, operands), devices
            results, waiting = self._shared.pop(turn)
            if waiting > 1:
                self._shared[turn] = results, waiting - 1
            return results

    def _run(self, op: HostOp, operands: Sequence[_native.Result]) -> list[_native.Argument]:
        if self.is_stopped:
            raise Error("an opaque op has failed on another device")
        try:
            return [to_argument(result, "the result of an opaque op") for result in op(operands)]
        except BaseException:
            self.is_stopped = True
            raise
