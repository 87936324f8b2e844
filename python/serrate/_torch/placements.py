"""Which tensors the user's keys annotate, and how."""

import difflib
import fnmatch
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native
from .._errors import Error
from .._mesh import Mesh

_WILDCARDS = re.compile(r"[*?]|\[.*?\]")


def to_text(placements: Any) -> str:
    """What the user gave, in a notation that the compiler reads."""
    if isinstance(placements, str):
        return placements
    text = repr(placements)
    kind = type(placements)
    if kind.__module__.startswith("jax") and kind.__name__ in ("P", "PartitionSpec"):
        # JAX prints it as `P(...)`, which can also be DTensor's Partial.
        return "PartitionSpec" + text[text.index("(") :]
    if isinstance(placements, list | tuple):
        return f"[{', '.join(p if isinstance(p, str) else repr(p) for p in placements)}]"
    return text


@functools.lru_cache(maxsize=1024)
def _read(text: str, mesh: Mesh, rank: int | None) -> str:
    return _native.read_sharding(text, mesh.axis_names, mesh.axis_sizes, rank)


class Placements:
    def __init__(self, given: Mapping[str, Any], mesh: Mesh) -> None:
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            raise TypeError("placements must map names or globs to lists of placements")
        self._mesh = mesh
        self._given = {key: to_text(placements) for key, placements in given.items()}
        for key, text in self._given.items():
            try:
                _read(text, mesh, None)
            except Error as error:
                raise Error(f"{key!r}: {text!r} is not a placement: {error}") from None
        self._globs = {
            key: re.compile(fnmatch.translate(key)) for key in given if _WILDCARDS.search(key)
        }

    def _keys_for(self, name: str) -> list[str]:
        # `*.weight` also matches a model's own `weight`.
        found = [k for k, glob in self._globs.items() if glob.match(name) or glob.match(f".{name}")]
        return [name, *found] if name in self._given and name not in found else found

    def check_all_match(self, names: Sequence[str]) -> None:
        used = {key for name in names for key in self._keys_for(name)}
        problems = [
            f"{key!r} matches no parameter, buffer or argument; {_suggest(key, names)}"
            for key in self._given
            if key not in used
        ]
        if problems:
            raise Error("\n".join(problems))

    def up_to_first_key(self, names: Sequence[str]) -> Sequence[str]:
        """A tensor that is passed twice, or is also a weight, lies as its first key says."""
        first = next((at for at, name in enumerate(names) if self._keys_for(name)), 0)
        return names[: first + 1]

    def attribute(self, names: Sequence[str], rank: int) -> str | None:
        """The sharding of the tensor that has these names. The most specific key counts."""
        chosen: list[tuple[str, str]] = []
        for name in names:
            keys = self._keys_for(name)
            best = max(map(_specificity, keys), default=None)
            chosen += [(key, name) for key in keys if _specificity(key) == best]
        # Of tied weights, one may have a key of its own and the other only a key of both.
        own = [
            (key, name) for key, name in chosen if not all(key in self._keys_for(n) for n in names)
        ]
        spelled = {self._spell(key, name, rank): (key, name) for key, name in own or chosen}
        if len(spelled) > 1:
            (a, first), (b, second) = list(spelled.values())[:2]
            subject = first if first == second else f"{first} and {second}, which are one tensor,"
            raise Error(f"{a!r} and {b!r} give {subject} different placements")
        return next(iter(spelled), None)

    def _spell(self, key: str, name: str, rank: int) -> str:
        try:
            return _read(self._given[key], self._mesh, rank)
        except Error as error:
            raise Error(f"on {self._mesh}, {key!r} does not fit {name}: {error}") from None


def _specificity(key: str) -> tuple[bool, int]:
    return not _WILDCARDS.search(key), len(_WILDCARDS.sub("", key))


def _suggest(key: str, names: Sequence[str]) -> str:
    """Compares a glob with globs of its own depth."""
    candidates = dict.fromkeys(names)
    if key.startswith("*"):
        depth = len(key.lstrip("*.").split("."))
        candidates = dict.fromkeys("*." + ".".join(name.split(".")[-depth:]) for name in names)
    elif "*" in key:
        candidates = dict.fromkeys(re.sub(r"\.\d+\.", ".*.", name) for name in names)
    near = [name for name in names if name.endswith(f".{key}")][:3]
    near = near or difflib.get_close_matches(key, candidates, n=3, cutoff=0.6)
    if near:
        return f"did you mean {' or '.join(map(repr, near))}?"
    return f"the names begin {', '.join(map(repr, names[:5]))}"
