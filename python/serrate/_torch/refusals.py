"""Ops that can be neither translated nor opaque. Only those whose results are used are errors."""

from .._errors import Error
from .ir.builder import Builder, Location
from .trace import Step, same_as

_MAX_PLACES = 5


class Refusals:
    def __init__(self, ir: Builder) -> None:
        self._ir = ir
        self._by_name: dict[str, tuple[str, Location]] = {}

    def note(self, step: Step, reason: str) -> str:
        """A name, on which whatever stands in for the op's results must depend."""
        name = self._ir.new_name()
        op = step.written_as or step.op
        text = f"{op} {reason}".strip()
        if op is not step.op and step.op is not same_as:
            text = f"{op}, which needs {step.op} {reason}".strip()
        self._by_name[name] = text, step.location
        return name

    def report(self) -> None:
        """Call this once the function is written."""
        places: dict[str, dict[tuple[str, int], Location]] = {}
        for name, (op, location) in self._by_name.items():
            if name in self._ir.live:
                places.setdefault(op, {}).setdefault(location[:2], location)
        if not places:
            return
        lines = [f"cannot import {len(places)} {'op' if len(places) == 1 else 'ops'}:"]
        for op, locations in places.items():
            lines += [f"  {op}", *(f"    at {x}" for x in list(locations.values())[:_MAX_PLACES])]
            if len(locations) > _MAX_PLACES:
                lines.append(f"    and {len(locations) - _MAX_PLACES} more lines")
        raise Error("\n".join(lines))
