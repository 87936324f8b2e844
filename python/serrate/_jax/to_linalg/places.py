"""Where in the user's Python an op comes from."""

import functools
import linecache
import os
import re
from dataclasses import dataclass
from pathlib import Path

from jaxlib.mlir import ir

_OWN_FOLDER = str(Path(__file__).parents[2]) + os.sep
# What JAX itself adds to the name stack: its calls and control flow, transformations of no scope,
# and the formulas of einsums.
_NOT_A_SCOPE = re.compile(
    r"(?<![^/])(?:while/(?:body|cond|body_pred)|cond/branch_\d+_fun|closed_call|checkpoint"
    r"|rematted_computation|(?:\w+\()*(?:jit\([^/]*|\w+\(\)+)|[^/]*(?:->|,)[^/]*)(?:/|$)"
)
_TRANSPOSED = re.compile(r"\btranspose\(")


@dataclass(frozen=True)
class Place:
    scope: str = ""
    """The enclosing `jax.named_scope`s, joined by slashes."""
    file: str = ""
    line: int = 0
    primitive: str = ""
    is_backward: bool = False

    def within(self, location: ir.Location, has_primitive: bool = True) -> "Place":
        """The place of an op in a function that is called here."""
        if isinstance(location, ir.CallSiteLoc):
            # jaxlib has inlined a call, as it does to fix symbolic sizes.
            caller = self.within(location.caller, has_primitive)
            return caller.within(location.callee, has_primitive)
        stack = ""
        while isinstance(location, ir.NameLoc) and not stack:
            # JAX may put the kind of op first, as in "dot_general:".
            stack = "" if location.name_str.endswith(":") else location.name_str
            location = location.child_loc
        primitive = ""
        if has_primitive:
            stack, _, primitive = stack.rpartition("/")
        scope = "/".join(filter(None, (self.scope, _user_scopes(stack))))
        file, line = _innermost_frame(location) or (self.file, self.line)
        # JAX makes a backward pass by transposing the forward one.
        is_backward = self.is_backward or _TRANSPOSED.search(stack) is not None
        return Place(scope, file, line, primitive or self.primitive, is_backward)

    def location(self) -> ir.Location:
        line = ir.Location.file(self.file, self.line, 0) if self.file else ir.Location.unknown()
        named = ir.Location.name(self.scope, line) if self.scope else line
        notes = {"phase": ir.StringAttr.get("backward")} if self.is_backward else {}
        if self.primitive:
            notes["op"] = ir.StringAttr.get(self.primitive)
        return ir.Location.fused([named], ir.DictAttr.get(notes)) if notes else named


@functools.lru_cache(maxsize=4096)
def _user_scopes(stack: str) -> str:
    return _NOT_A_SCOPE.sub("", stack).rstrip("/")


def _innermost_frame(location: ir.Location) -> tuple[str, int] | None:
    if isinstance(location, ir.CallSiteLoc):
        return _innermost_frame(location.callee) or _innermost_frame(location.caller)
    if isinstance(location, ir.NameLoc):
        return _innermost_frame(location.child_loc)
    if isinstance(location, ir.FileLineColLoc) and not location.filename.startswith(_OWN_FOLDER):
        return location.filename, location.start_line
    return None


class Unsupported(Exception):
    """Something that has no form in Serrate's IR."""


class Problems:
    """Everything that is unsupported, to be reported at once."""

    def __init__(self) -> None:
        self._by_line: dict[tuple[str, int], dict[str, None]] = {}

    def add(self, what: str, place: Place) -> None:
        self._by_line.setdefault((place.file, place.line), {})[what] = None

    def check(self) -> None:
        lines = []
        for (file, line), found in self._by_line.items():
            lines.append(f"  {f'{file}:{line}' if file else 'unknown line'}: {'; '.join(found)}")
            if source := linecache.getline(file, line).strip():
                lines.append(f"      {source}")
        if lines:
            raise Unsupported("\n".join(["the function uses what Serrate can't import:", *lines]))
