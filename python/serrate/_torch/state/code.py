"""What a function's bytecode can read and write, known before it runs."""

import dis
import enum
import functools
import itertools
import os
import re
import sysconfig
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

import numpy
import sympy
import torch


class Origin(enum.Enum):
    MODEL = enum.auto()
    # PyTorch and NumPy. Their own globals are no part of a model's state.
    FRAMEWORK = enum.auto()
    STANDARD_LIBRARY = enum.auto()
    SERRATE = enum.auto()
    # This code, and all that it calls, imports, logs or works out sizes.
    ASIDE = enum.auto()


def _within(file: str, *names: str) -> tuple[str, ...]:
    return tuple(os.path.join(os.path.dirname(file), name) for name in names)


_STANDARD = sysconfig.get_path("stdlib") + os.sep
_ASIDE = (
    "<frozen importlib",
    *(_STANDARD + name for name in ("importlib/", "logging/", "warnings.py", "linecache.py")),
    *(_STANDARD + name for name in ("inspect.py", "traceback.py", "typing.py", "re/")),
    *_within(sympy.__file__, ""),
    *_within(torch.__file__, "_subclasses/", "fx/experimental/", "_logging/", "_library/"),
)
_CALLS_CUSTOM_GRADIENTS = _within(torch.__file__, "_library/autograd.py")
_FRAMEWORKS = (*_within(torch.__file__, ""), *_within(numpy.__file__, ""))
_SERRATE = _within(os.path.dirname(os.path.dirname(__file__)), "")
# This code reads a module's attributes in place of the module's own.
_STAND_FOR_MODULES = _within(os.path.dirname(__file__), "table_batched.py")
# With these, code can get at an attribute whose name it does not spell out.
_BY_NAME = {"getattr", "hasattr", "setattr", "delattr"}
_ALL_NAMES = {
    "vars",
    "dir",
    "__dict__",
    "__reduce_ex__",
    "__getstate__",
    "attrgetter",
    "methodcaller",
}
_ALL_NAMES |= {"__getattribute__", "__setattr__", "globals", "eval", "exec", "pickle"}
_PARTS_OF_FUNCTIONS = ("__code__", "__defaults__", "__kwdefaults__")


@functools.cache
def origin_of(file: str) -> Origin:
    if file.startswith(_ASIDE) and file not in _CALLS_CUSTOM_GRADIENTS:
        return Origin.ASIDE
    if file in _STAND_FOR_MODULES:
        return Origin.FRAMEWORK
    if file.startswith(_SERRATE):
        return Origin.SERRATE
    if file.startswith(_FRAMEWORKS):
        return Origin.FRAMEWORK
    is_installed = "site-packages" in file or "dist-packages" in file
    if file.startswith("<frozen") or (file.startswith(_STANDARD) and not is_installed):
        return Origin.STANDARD_LIBRARY
    return Origin.MODEL


class Facts(NamedTuple):
    # The attributes that it loads and stores. A string may name one too, so it is in both.
    reads: frozenset[str]
    writes: frozenset[str]
    globals: tuple[str, ...]
    strings: frozenset[str]
    # The modules that it imports, each with its number of leading dots.
    imports: tuple[tuple[str, int], ...]
    computes_names: bool

    @property
    def alters_functions(self) -> bool:
        """Whether it replaces the code or the defaults of a function, which no snapshot has."""
        return not (self.writes - self.strings).isdisjoint(_PARTS_OF_FUNCTIONS)


@functools.lru_cache(maxsize=8192)
def facts_of(code: CodeType) -> Facts:
    instructions = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    reads, writes, strings = set[str](), set[str](), set[str]()
    variables: dict[str, None] = {}
    imports = []
    computes_names = False
    for position, (name, value) in enumerate((x.opname, x.argval) for x in instructions):
        if name in ("STORE_ATTR", "DELETE_ATTR"):
            writes.add(value)
        elif name.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
            reads.add(value)
        elif name.endswith(("_GLOBAL", "LOAD_NAME")):
            variables[value] = None
            if value in _BY_NAME and not _spells_out_name(instructions[position + 1 :]):
                computes_names = True
        elif name == "LOAD_CONST":
            strings.update(_words_in(value))
        elif name == "IMPORT_NAME":
            imports.append((value, instructions[position - 2].argval))
        elif name in ("MATCH_CLASS", "IMPORT_STAR"):
            computes_names = True
    if origin_of(code.co_filename) is not Origin.FRAMEWORK:
        computes_names |= not _ALL_NAMES.isdisjoint([*reads, *variables])
    return Facts(
        frozenset(reads | strings),
        frozenset(writes | strings),
        tuple(variables),
        frozenset(strings),
        tuple(imports),
        computes_names,
    )


def _words_in(constant: object) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return [word for item in constant for word in _words_in(item)]
    return re.findall(r"\w+", constant) if isinstance(constant, str) else []


def _spells_out_name(following: Sequence[dis.Instruction]) -> bool:
    """Whether the call that has just begun is like `getattr(a.b, "c", default)`."""
    if not following[0].opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")):
        return False
    rest = itertools.dropwhile(lambda x: x.opname == "LOAD_ATTR", following[1:])
    if next(rest).opname != "LOAD_CONST":
        return False
    # How many values lie above the constant. It must reach the call as it is.
    depth = 0
    for x in rest:
        if x.opname in ("PRECALL", "CALL") and x.arg == depth + 2:
            return True
        depth += dis.stack_effect(x.opcode, x.arg)
        if depth <= 0 or "JUMP" in x.opname:
            break
    return False
