"""What a program will cost, without running it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from serrate._native import PlanFormat


class Record(dict[str, Any]):
    """A JSON object, whose fields are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"there is no field {name!r}; there are {', '.join(self)}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Plan:
    """What `serrate plan` reports: `str(plan)` is its text, and its JSON's fields are attributes.

    Figures are for one execution on the busiest device, and None where they depend on the inputs.
    Seconds are estimates for `hardware`.
    """

    __module__ = "serrate"

    bytes_sent: int | None
    expected_bytes_sent: int | None
    contraction_flops: int | None
    padded_contraction_flops: int | None
    peak_bytes: int | None
    expected_peak_bytes: int | None
    seconds: float | None
    compute_seconds: float | None
    communication_seconds: float | None
    hidden_seconds: float | None
    hardware: Record
    arguments: list[Record]
    results: list[Record]
    collectives: list[Record]
    remarks: list[Record]
    placements: dict[str, str]

    def __init__(self, write: Callable[[PlanFormat], str]) -> None:
        self._write = write
        self._fields = json.loads(self.to_json(), object_hook=Record)
        vars(self).update(self._fields)

    def __getitem__(self, field: str) -> Any:
        return self._fields[field]

    def __repr__(self) -> str:
        return self._write(PlanFormat.TEXT).rstrip("\n")

    def to_json(self) -> str:
        """What `serrate plan --json` prints."""
        return self._write(PlanFormat.JSON)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The self-contained page of `serrate plan --html`, also written to `path` if given."""
        page = self._write(PlanFormat.HTML)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return self._write(PlanFormat.FRAME)
