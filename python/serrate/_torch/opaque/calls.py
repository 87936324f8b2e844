"""Writes an op without a translation as a call of a declaration, with a number for its `TorchOp`.

    %5 = func.call @aten.lgamma.default(%2, %4) {serrate.host_op = 0} : ...

The operands are the op's tensors, the symbolic numbers in its arguments, and its results' sizes.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch

from ..._errors import Error
from ..._text import quote
from ..ir.builder import Builder, Value, tensor_type
from ..ir.elements import Unsupported, is_supported, is_unsigned
from ..ir.loops import store
from ..ir.sizes import SYMBOLIC_TYPES, Size, is_static, plain, same
from ..ir.symbols import type_of
from ..ir.views import Tensor, retype, view
from ..trace import Step
from .carriers import carrier_shape, carrier_type
from .rules import Rule, find_rule, fit_rule
from .running import Layout, Number, Operand, Result, Seed, TorchOp
from .schemas import Effects, find_effects, optional_tensors, seeded_overload

_SCALAR_TYPES = {
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float64,
    torch.SymBool: torch.bool,
}
_UNSIGNED_COMBINERS = ("", "umax", "umin", "and", "or", "xor")


class _Operands:
    """Collects a call's operands, each of which leaves a placeholder in the op's arguments."""

    def __init__(self, ir: Builder, read: Callable[[Any], Tensor], merges: bool) -> None:
        self._ir, self._read, self._merges = ir, read, merges
        self.fakes: list[torch.Tensor] = []
        self.tensors: list[Value] = []
        # Each one's name and type.
        self.scalars: list[tuple[str, str]] = []

    def replace(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(self.replace, argument))
        if isinstance(argument, SYMBOLIC_TYPES):
            return self.number(plain(argument))
        if isinstance(argument, torch.Generator):
            raise Unsupported("with a generator of its own")
        if isinstance(argument, torch._library.fake_class_registry.FakeScriptObject):
            raise Unsupported("on an object that is not a tensor")
        if not isinstance(argument, torch.Tensor):
            return argument
        if not self._merges or all(fake is not argument for fake in self.fakes):
            shape = carrier_shape(argument)
            self.fakes.append(argument)
            self.tensors.append(retype(store(self._read(argument)), shape))
            return Operand(len(self.fakes) - 1)
        return Operand(self.position(argument))

    def position(self, fake: torch.Tensor) -> int:
        return next(position for position, x in enumerate(self.fakes) if x is fake)

    def number(self, number: Any) -> Any:
        if is_static(number):
            return number
        if self._ir.symbols.unknowns(number):
            raise Unsupported(f"with the size {number}, which can't be computed")
        return self.scalar(self._ir.symbols.scalar(number, type_of(number)), type_of(number))

    def scalar(self, name: str, held: str) -> Number:
        self.scalars.append((name, held))
        return Number(len(self.scalars) - 1)

    def spell(self) -> tuple[str, str]:
        """Their names, and their types."""
        pairs = [*((x.name, x.type) for x in self.tensors), *self.scalars]
        return ", ".join(name for name, _ in pairs), ", ".join(held for _, held in pairs)


class OpaqueCalls:
    def __init__(self, ir: Builder) -> None:
        self._ir = ir
        self._symbols: dict[tuple[str, str], str] = {}
        self._counts: dict[str, int] = {}
        # By number: each call's op, and the declaration that it calls.
        self._calls: list[tuple[TorchOp, str]] = []
        self._declarations: dict[str, str] = {}

    def emit(
        self,
        step: Step,
        read: Callable[[Any], Tensor],
        new_key: Callable[[], Tensor],
        is_kept: bool,
    ) -> tuple[Effects, list[Tensor]]:
        """Also gives the values of what the op returns, and then of what it writes.

        Unless it `is_kept`, a call is left out if nothing uses its results.
        """
        ir, effects, rule_text = self._ir, find_effects(step), find_rule(step.op)
        # A rule has an entry for each argument, even if two are one tensor.
        operands = _Operands(ir, read, merges=rule_text is None)
        args = operands.replace(step.args)
        kwargs = {name: operands.replace(value) for name, value in step.kwargs.items()}
        if rule_text and any(sum(x is y for x in operands.fakes) > 1 for y in effects.written):
            raise Unsupported("that has a rule, and takes a tensor that it writes twice")
        seed = self._seed(step, operands, new_key, has_rule=rule_text is not None)
        fakes = [*effects.returned.values(), *effects.written]
        results = [self._describe(fake) for fake in fakes]
        rule = None if rule_text is None else self._fit(step, rule_text, operands, fakes, results)

        for size in (size for _, shape in results for size in shape):
            operands.scalars.append((ir.index(-1 if ir.symbols.unknowns(size) else size), "index"))
        op = TorchOp(
            op=step.op,
            args=args,
            kwargs=kwargs,
            location=step.location,
            operands=[Layout(x.dtype, self._order(x)) for x in operands.fakes],
            returned=list(effects.returned),
            written=list(map(operands.position, effects.written)),
            results=[Result(dtype, len(shape)) for dtype, shape in results],
            constants=effects.constants,
            rule=rule,
            seed=seed,
        )
        values = self._emit_call(op, operands, results, is_kept)
        unknown = [
            (x, at) for x in values for at, n in enumerate(x.shape) if ir.symbols.unknowns(n)
        ]
        for value, axis in unknown:
            self._learn_size(value, axis)
        return effects, list(map(view, values))

    def finish(self, function: str) -> tuple[str, dict[int, TorchOp]]:
        """The declarations and the ops of the calls that are left in the function's text."""
        found = re.findall(r" \{serrate\.host_op = (\d+)", function) if self._calls else []
        left = {n: self._calls[n] for n in map(int, found) if n < len(self._calls)}
        declarations = dict.fromkeys(declaration for _, declaration in left.values())
        return "".join(declarations), {number: op for number, (op, _) in left.items()}

    @staticmethod
    def _describe(fake: Any) -> tuple[torch.dtype, Sequence[Size]]:
        if isinstance(fake, torch.Tensor):
            return fake.dtype, carrier_shape(fake)
        return _SCALAR_TYPES[type(fake)], ()

    def _order(self, fake: torch.Tensor) -> list[int] | None:
        """Some kernels count on the strides that they were traced with."""
        strides = [self._ir.symbols.example(plain(stride)) for stride in fake.stride()]
        order = sorted(range(fake.dim()), key=lambda dim: -(strides[dim] or 0))
        is_plain = not all(strides) or order == sorted(order)
        return None if is_plain else order

    def _seed(
        self, step: Step, operands: _Operands, new_key: Callable[[], Tensor], has_rule: bool
    ) -> Seed | None:
        if torch.Tag.nondeterministic_seeded not in step.op.tags:
            return None
        if has_rule:
            raise Unsupported("that draws random numbers and has a rule; its shards would differ")
        if (overload := seeded_overload(step.op)) is None:
            if step.is_in_backward:
                raise Unsupported("that draws random numbers in a backward pass")
            return None
        key = store(new_key())
        name = self._ir.emit(f"tensor.extract {key.name}[] : {key.type}")
        return Seed(operands.scalar(name, "i64"), overload)

    def _fit(
        self,
        step: Step,
        text: str,
        operands: _Operands,
        fakes: Sequence[Any],
        results: Sequence[tuple[torch.dtype, Sequence[Size]]],
    ) -> Rule:
        """Checks the rule against the example's shapes, which tell more than the IR's types."""
        symbols = self._ir.symbols

        def example(dtype: torch.dtype, shape: Sequence[Size]) -> str:
            sizes = [size if (x := symbols.example(size)) is None else x for size in shape]
            return tensor_type(sizes, carrier_type(dtype))

        try:
            if not all(isinstance(x, torch.Tensor) for x in fakes):
                raise Error("only an op whose results are all tensors can run on shards")
            if any(symbols.unknowns(size) for _, shape in results for size in shape):
                raise Error("the size of a result depends on the data, so the op needs all of it")
            taken = ", ".join(example(x.dtype, x.shape) for x in operands.tensors)
            given = ", ".join(example(*result) for result in results)
            rule = Rule.read(
                fit_rule(text, optional_tensors(step), fakes), f"({taken}) -> ({given})"
            )
            for dtype, _ in results if rule.reduced else ():
                is_sum = dtype.is_complex and rule.combiner == "sum"
                is_signed = is_unsigned(dtype) and rule.combiner not in _UNSIGNED_COMBINERS
                if is_signed or not (is_supported(dtype) or is_sum):
                    raise Error(f"devices can't combine results of {dtype} by {rule.combiner!r}")
        except Error as error:
            message = f"{step.location}: the rule {text!r} does not fit {step.op}: {error}"
            raise Error(message) from None
        shapes = [*(x.shape for x in operands.tensors), *(shape for _, shape in results)]
        for a, b in rule.find_equal_sizes(shapes):
            if not same(a, b):
                symbols.require(sympy.Eq(a, b), f"{step.op} does not follow its rule {text!r}")
        return rule

    def _emit_call(
        self,
        op: TorchOp,
        operands: _Operands,
        results: Sequence[tuple[torch.dtype, Sequence[Size]]],
        is_kept: bool,
    ) -> list[Value]:
        ir, (names, types) = self._ir, operands.spell()
        given = ", ".join(tensor_type(shape, carrier_type(dtype)) for dtype, shape in results)
        signature = f"({types}) -> ({given})"
        symbol = self._declare(str(op.op), signature)
        attributes = f"serrate.host_op = {len(self._calls)}"
        if op.rule is not None:
            attributes += f", serrate.rule = {quote(op.rule.text)}"
        declaration = f"func.func private {symbol}{signature} {ir.here}\n"
        self._calls.append((op, self._declarations.setdefault(symbol, declaration)))
        name = ir.emit(
            f"func.call {symbol}({names}) {{{attributes}}} : {signature}",
            len(results),
            has_effects=is_kept,
        )
        return [
            Value(
                ir, f"{name}#{at}" if len(results) > 1 else name, tuple(shape), carrier_type(dtype)
            )
            for at, (dtype, shape) in enumerate(results)
        ]

    def _declare(self, name: str, signature: str) -> str:
        """One symbol serves an op's calls of one type."""
        if (name, signature) not in self._symbols:
            count = self._counts[name] = self._counts.get(name, -1) + 1
            self._symbols[name, signature] = "@" + quote(f"{name}_{count}" if count else name)
        return self._symbols[name, signature]

    def _learn_size(self, value: Value, axis: int) -> None:
        ir, size = self._ir, value.shape[axis]
        ir.symbols.bind(size, actual := ir.dim(value, axis))
        if not ir.symbols.unknowns(size) and (traced := ir.index(size)) != actual:
            agree = ir.emit(f"arith.cmpi eq, {actual}, {traced} : index")
            ir.require(agree, "the sizes of an op's results differ from its fake implementation's")
