"""What a call of a program has cost."""

import json
from collections.abc import Callable
from typing import Any

from serrate._plan import Record


class Run:
    """What `serrate run --json` reports, for one call: the JSON's fields are attributes.

    Each figure is that of the device where it is largest.
    """

    __module__ = "serrate"

    devices: int
    bytes_sent: int
    contraction_flops: int
    peak_bytes: int
    seconds: float
    compile_seconds: float
    tokens: list[Record]

    def __init__(self, text: str) -> None:
        self._text = text
        self._fields = json.loads(text, object_hook=Record)
        vars(self).update(self._fields)

    def __getitem__(self, field: str) -> Any:
        return self._fields[field]

    def __repr__(self) -> str:
        return f"Run({', '.join(f'{name}={value!r}' for name, value in self._fields.items())})"

    def to_json(self) -> str:
        return self._text


class LastRun:
    """The latest call that succeeded, of any of the compiled programs behind one `Program`."""

    # Writing and reading the JSON would take longer than a small call does.
    write_json: Callable[[], str] | None = None

    def get(self) -> Run | None:
        write_json = self.write_json
        return Run(write_json()) if write_json else None
