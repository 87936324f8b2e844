"""The options that every `from_*` function takes as keywords."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypedDict

from serrate import _native

KEEP_PADDING = b"keep-padding="
MEMORY_LIMIT = b"memory-limit="
SEARCH = b"search="


def asks_for_padding(error: Exception) -> bool:
    """Whether a run has failed since a mask made a result depend on the padding that it skipped."""
    return str(error).rstrip().endswith("use --keep-padding")


class Options(TypedDict, total=False):
    """One field for each of `sharedOptions` in lib/IR/Target.h. None means the default."""

    hardware: str | os.PathLike[str] | Mapping[str, Any] | None
    lift_constants: int | None
    memory_limit: float | str | None
    search: bool | None
    keep_padding: bool | None
    balance: bool | None


def read_options(options: Options) -> tuple[bytes, ...]:
    """Checks the keywords and reads the files that they name, before any slow import."""
    read = []
    for name, value in options.items():
        if name not in Options.__annotations__:
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {known}")
        if value is not None and value is not False:
            read.append(
                _native.resolve_option(f"{name.replace('_', '-')}=".encode() + _spell(value))
            )
    return tuple(read)


def _spell(value: object) -> bytes:
    """A value as it would be typed after its flag."""
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, Mapping):
        return json.dumps(dict(value), default=float).encode()
    return b"" if value is True else str(value).encode()
