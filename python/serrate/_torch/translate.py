"""From a trace's steps to IR, op by op."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy
import torch

from .._errors import Error
from .aliases import Slot
from .ir.builder import Builder, Value, tensor_type
from .ir.elements import Unsupported, is_supported, widened
from .ir.loops import cast, compute, reshape, store, unpack
from .ir.sizes import SYMBOLIC_TYPES, Size, is_static, plain, same, shape_of
from .ir.slices import read_into
from .ir.symbols import type_of
from .ir.views import Tensor, constant, retype, view
from .opaque import OpaqueCalls, find_rule, is_pytorchs_own
from .opaque.carriers import carrier_shape
from .ops import Call, find_translation
from .ops.random import mix
from .refusals import Refusals
from .trace import CHANGES_ITS_SHAPE, Branch, Step, leaves, same_as

_SCALAR_TYPES = {"index": torch.int64, "f64": torch.float64, "i1": torch.bool}


def _shares_memory(a: Any, b: Any) -> bool:
    both = isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)
    return both and a.layout == b.layout == torch.strided and torch._C._is_alias_of(a, b)


def _find_base(step: Step, result: torch.Tensor) -> torch.Tensor | None:
    return next((x for x in leaves(list(step.args)) if _shares_memory(x, result)), None)


def _bind(step: Step) -> tuple[list[Any], dict[str, Any], list[Any]]:
    """The positional and the keyword-only arguments, with defaults, and those that are written."""
    positional, options = [], {}
    written: list[Any] = []
    for position, parameter in enumerate(step.op._schema.arguments):
        if position < len(step.args):
            argument = step.args[position]
        else:
            argument = step.kwargs.get(parameter.name, parameter.default_value)
        if parameter.alias_info and parameter.alias_info.is_write:
            written += leaves(argument)
        if parameter.kwarg_only:
            options[parameter.name] = argument
        else:
            positional.append(argument)
    return positional, options, written


class Translator:
    def __init__(self, ir: Builder, seed: Callable[[], Tensor]) -> None:
        self.ir = ir
        self.opaque = OpaqueCalls(ir)
        self.refusals = Refusals(ir)
        self._seed = seed
        self._streams = itertools.count(1)
        self._slots: dict[int, Slot] = {}
        self._defined: set[int] = set()

    def define(self, fakes: Sequence[torch.Tensor], value: Value) -> Slot:
        slot = Slot(view(value))
        self._defined.update(map(id, fakes))
        self._slots.update((id(fake), slot) for fake in fakes)
        self._bind_sizes(value.shape, lambda: value)
        return slot

    def read(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            if id(argument) not in self._slots:
                raise Unsupported("on a tensor that was made outside the trace")
            return self._slots[id(argument)].read()
        if isinstance(argument, list | tuple):
            return [self.read(item) for item in argument]
        return plain(argument) if isinstance(argument, SYMBOLIC_TYPES) else argument

    def result(self, fake: Any) -> Value:
        """A tensor or a symbolic number, as a value with its traced shape."""
        x = self.read(fake)
        if isinstance(x, Tensor):
            self.ir.location = x.value.location
            return retype(store(x), carrier_shape(fake))
        return store(
            constant(self.ir, x, torch.int64 if is_static(x) else _SCALAR_TYPES[type_of(x)])
        )

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.ir.location, self.ir.is_in_backward = step.location, step.is_in_backward
            try:
                if step.op is same_as:
                    self._rename(step.args[0], step.result)
                elif step.op is torch.ops.higher_order.cond:
                    self._branch(step)
                else:
                    self._translate_or_call(step)
            except Unsupported as reason:
                self._stand_in_for(step, str(reason))

    def _rename(self, source: Any, target: Any) -> None:
        if isinstance(target, SYMBOLIC_TYPES):
            if self.ir.symbols.unknowns(number := plain(target)):
                self.ir.symbols.bind(number, self.ir.symbols.scalar(plain(source), type_of(number)))
        elif isinstance(target, torch.Tensor):
            x = self.read(source)
            if not is_supported(source.dtype) or not is_supported(target.dtype):
                if source.dtype != target.dtype or shape_of(source) != shape_of(target):
                    raise Unsupported(f"on {source.dtype}")
                self._slots[id(target)] = self._slots[id(source)]
                return
            traced = self._as_traced(x, target)
            is_alike = x.dtype == target.dtype
            self._slots[id(target)] = self._slots[id(source)] if is_alike else Slot(traced)

    def _bind_sizes(self, shape: Sequence[Any], value: Callable[[], Value]) -> None:
        for axis, size in enumerate(shape):
            if self.ir.symbols.unknowns(size):
                self.ir.symbols.bind(size, self.ir.dim(value(), axis))

    def _new_key(self, step: Step) -> Tensor:
        stream = next(self._streams) if step.stream is None else step.stream
        return compute(lambda seed: mix(mix(seed) + stream), self._seed())

    def _translate_or_call(self, step: Step) -> None:
        try:
            self._translate(step)
        except Unsupported as reason:
            if not isinstance(step.op, torch._ops.OpOverload):
                raise
            try:
                self._call(step)
            except Unsupported as other:
                raise (other if str(other) else reason) from None

    def _translate(self, step: Step) -> None:
        translation = None if find_rule(step.op) else find_translation(step.op)
        if translation is None:
            raise Unsupported
        positional, options, written = _bind(step)
        for fake in leaves([step.result, positional, list(options.values())]):
            if isinstance(fake, torch.Tensor) and not is_supported(fake.dtype):
                raise Unsupported(f"on {fake.dtype}")
        options = {name: self.read(option) for name, option in options.items()}
        call = Call(self.ir, options, positional, step.result, lambda: self._new_key(step))
        fakes = list(leaves(step.result))
        is_empty = all(isinstance(x, torch.Tensor) and 0 in shape_of(x) for x in fakes)
        # The other sizes of an empty result may still be for the translation to find.
        sizes = (size for fake in fakes for size in shape_of(fake))
        if fakes and is_empty and not any(map(self.ir.symbols.unknowns, sizes)):
            for fake in fakes:
                self._slots[id(fake)] = Slot(constant(self.ir, 0, fake.dtype, shape_of(fake)))
            return
        translated = translation(call, *self.read(positional))
        if translated is None:
            return
        if torch.Tag.inplace_view in step.op.tags:
            return self._change_view(written[0], fakes[0], translated)
        results = list(leaves(translated))
        if len(results) != len(fakes):
            raise Unsupported(f"whose translation has {len(results)} results, not {len(fakes)}")
        # Nothing is written before all of it is known, since the op may yet become a call.
        new = list(map(self._as_traced, results[: len(written)], fakes))
        for fake, x, target in zip(fakes, new, written, strict=False):
            self._slots[id(target)].write(x)
            self._slots[id(fake)] = self._slots[id(target)]
        missing = []
        for fake, x in list(zip(fakes, results, strict=True))[len(written) :]:
            try:
                if isinstance(fake, torch.Tensor):
                    self._hold(fake, self._as_traced(x, fake), _find_base(step, fake))
            except Unsupported as reason:
                missing.append((fake, str(reason)))
        if missing:
            self._complete(step, missing)

    def _complete(self, step: Step, missing: Sequence[tuple[torch.Tensor, str]]) -> None:
        """Gets results that a translation lacks from a call, which is left out if none is used."""
        is_random = torch.Tag.nondeterministic_seeded in step.op.tags
        if not is_random and not step.op._schema.is_mutable:
            with contextlib.suppress(Unsupported):
                return self._call(step, only=[fake for fake, _ in missing])
        for fake, reason in missing:
            self._slots[id(fake)] = Slot(self._stand_in(step, reason, fake))

    def _call(self, step: Step, only: Sequence[torch.Tensor] | None = None) -> None:
        """Makes the op an opaque one."""
        if is_pytorchs_own(step.op) and not self._needs_data(step):
            raise Unsupported
        is_kept = only is None and not is_pytorchs_own(step.op)
        effects, values = self.opaque.emit(step, self.read, lambda: self._new_key(step), is_kept)
        for fake, x in zip(effects.returned.values(), values, strict=False):
            if not isinstance(fake, torch.Tensor):
                read_into(plain(fake), x)
            elif only is None or any(fake is wanted for wanted in only):
                self._hold(fake, x, _find_base(step, fake))
        if only is None:
            for target, x in zip(effects.written, values[len(effects.returned) :], strict=True):
                self._slots[id(target)].write(x)
            for fake, target in effects.same:
                self._slots[id(fake)] = self._slots[id(target)]

    def _needs_data(self, step: Step) -> bool:
        """An op that tells of a tensor's shape has done its work when it is traced."""
        results = [x for x in leaves(step.result) if x is not None]
        numbers = (plain(x) for x in results if isinstance(x, SYMBOLIC_TYPES))
        if any(map(self.ir.symbols.unknowns, numbers)) or step.op._schema.is_mutable:
            return True
        return any(isinstance(x, torch.Tensor) for x in results or leaves(list(step.args)))

    def _change_view(self, target: Any, result: Any, x: Tensor) -> None:
        """An op such as `squeeze_` makes a tensor another view of the same memory."""
        if id(target) in self._defined and x is not self.read(target):
            raise Error(f"{self.ir.location}: {CHANGES_ITS_SHAPE}")
        self._hold(result, self._as_traced(x, result), target)
        self._slots[id(target)] = self._slots[id(result)]

    def _hold(self, fake: torch.Tensor, x: Tensor, base: torch.Tensor | None) -> None:
        slot = None if base is None else self._slots[id(base)]
        self._slots[id(fake)] = slot if slot and slot.read() is x else Slot(x, slot)

    def _as_traced(self, x: Tensor | None, fake: torch.Tensor) -> Tensor:
        """Holds a result to PyTorch's shape and type, and rounds one that was left in f32."""
        if x is None:
            raise Unsupported("for a further result")
        shape = shape_of(fake)
        if (
            x.dtype not in (fake.dtype, widened(fake.dtype))
            or x.rank != len(shape)
            or not all(map(self._is_size, x.shape, shape))
        ):
            ours, theirs = tensor_type(x.shape, x.dtype), tensor_type(shape, fake.dtype)
            raise Unsupported(f"with a result of {theirs}, which would come out as {ours}")
        # A size may be known to be 1 on one side only.
        if [size == 1 for size in x.shape] != [size == 1 for size in shape]:
            x = reshape(x, shape)
        self._bind_sizes(shape, lambda: store(x))
        return cast(x, fake.dtype)

    def _is_size(self, held: Size, traced: Size) -> bool:
        """Sizes that depend on data are compared when the program runs."""
        symbols = self.ir.symbols
        if held == traced or symbols.unknowns(traced) or same(held, traced):
            return True
        is_equal = plain(sympy.Eq(held, traced))
        if (holds := symbols.example(is_equal)) is not None:
            return bool(holds) and symbols.assume(is_equal)
        symbols.require(is_equal, "a size that depends on the data does not fit its use")
        return True

    def _branch(self, step: Step) -> None:
        condition, *sides = step.args
        condition = self.read(condition)
        if isinstance(condition, Tensor):
            value, _ = unpack(cast(condition, torch.bool), ())
            name = self.ir.emit(f"tensor.extract {value.name}[] : {value.type}")
        else:
            name = self.ir.symbols.scalar(condition, "i1")
        fakes = list(leaves(step.result))
        for fake in fakes:
            if not is_supported(fake.dtype):
                raise Unsupported(f"on {fake.dtype}")

        def build(side: Branch) -> list[Value]:
            outer = dict(self._slots)
            self.run(side.steps)
            values = map(self.result, side.results)
            results = [retype(x, shape_of(fake)) for x, fake in zip(values, fakes, strict=True)]
            self._slots = outer
            return results

        (then, values), (other, _) = (self.ir.region(functools.partial(build, s)) for s in sides)
        self.ir.location = step.location
        types = ", ".join(value.type for value in values)
        name = self.ir.emit(
            f"scf.if {name} -> ({types}) {{\n{then}  }} else {{\n{other}  }}", len(values)
        )
        for position, fake in enumerate(fakes):
            result = f"{name}#{position}" if len(fakes) > 1 else name
            self.define([fake], Value(self.ir, result, shape_of(fake), fake.dtype))

    def _stand_in(self, step: Step, reason: str, like: Any) -> Tensor:
        shape = tuple(map(plain, like.shape))
        dtype = like.dtype if is_supported(like.dtype) else torch.float32
        # The op's operands are kept, so that unsupported ops before it are found too.
        slots = (self._slots.get(id(x)) for x in leaves(list(step.args)))
        operands = " ".join(slot.last_name for slot in slots if slot)
        name = self.ir.emit(f"unsupported {self.refusals.note(step, reason)} {operands}")
        value = Value(self.ir, name, shape, dtype)
        self._bind_sizes(shape, lambda: value)
        return view(value)

    def _stand_in_for(self, step: Step, reason: str) -> None:
        written = _bind(step)[2] if hasattr(step.op, "_schema") else []
        for target in written:
            if id(target) in self._slots:
                self._slots[id(target)].spoil(functools.partial(self._stand_in, step, reason))
        results = [x for x in leaves(step.result) if x is not None]
        for fake in results:
            if isinstance(fake, torch.Tensor):
                self._slots[id(fake)] = Slot(self._stand_in(step, reason, fake))
            elif isinstance(fake, SYMBOLIC_TYPES):
                for symbol in self.ir.symbols.unknowns(plain(fake)):
                    self.ir.symbols.bind(symbol, self.refusals.note(step, reason))
        # An op that has no results is there to check something.
        takes_data = any(isinstance(x, torch.Tensor) for x in leaves(list(step.args)))
        if not results and not written and (reason or takes_data):
            self.ir.emit(f"unsupported {self.refusals.note(step, reason)}", results=0)
