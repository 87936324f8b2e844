"""An opaque op becomes itself again."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from ..opaque.running import Layout, TorchOp, fill
from .attention import KERNELS
from .control import branch, inline
from .description import Op, Untranslatable
from .emitter import Emitter, aten
from .fields import Field
from .numbers import Size, product
from .translator import Translator, translates


def from_carrier(emit: Emitter, tensor: Node, held: torch.dtype, dtype: torch.dtype) -> Node:
    """`tensor` holds the bits of a `dtype` as `held`, or the two parts of complex numbers."""
    if dtype.is_complex:
        return emit(aten.view_as_complex.default, emit(aten.contiguous.default, tensor))
    return tensor if dtype == held else emit(aten.view.dtype, tensor, dtype)


def to_carrier(emit: Emitter, tensor: Node, dtype: torch.dtype, held: torch.dtype) -> Node:
    if dtype.is_complex:
        return emit(aten.view_as_real.default, emit(aten.resolve_conj.default, tensor))
    return tensor if dtype == held else emit(aten.view.dtype, tensor, held)


def _as_traced(x: Field, traced: Layout, is_written: bool) -> Node:
    """Some kernels count on the strides that they were traced with."""
    emit, tensor = x.emit, from_carrier(x.emit, x.dense(), x.dtype, traced.dtype)
    if order := traced.order:
        tensor = emit(aten.permute.default, tensor, order)
    if is_written:
        tensor = emit.anew(aten.clone.default, tensor, memory_format=torch.contiguous_format)
    else:
        tensor = emit(aten.contiguous.default, tensor)
    return (
        emit(aten.permute.default, tensor, list(map(order.index, sorted(order))))
        if order
        else tensor
    )


def _call(t: Translator, op: Op, traced: TorchOp, shapes: Sequence[Sequence[Size]]) -> list[Field]:
    emit, operands, count = t.emit, t.read(op.operands), len(traced.operands)
    if kernel := KERNELS.get(traced.op):
        fused = zip(
            kernel(operands[:count], *traced.args[-2:]), traced.results, shapes, strict=True
        )
        return [Field.of(emit, tensor, result.dtype, shape) for tensor, result, shape in fused]
    tensors = [
        _as_traced(operands[at], x, at in traced.written) for at, x in enumerate(traced.operands)
    ]
    numbers = [x.data if x.is_on_host else t.size(x) for x in operands[count:]]
    target, args = traced.op, fill(traced.args, tensors, numbers)
    kwargs = {name: fill(x, tensors, numbers) for name, x in traced.kwargs.items()}
    kwargs = {name: emit.device if isinstance(x, torch.device) else x for name, x in kwargs.items()}
    if traced.seed is not None:
        seed = numbers[traced.seed.number.position]
        target, kwargs["generator"] = traced.seed.op, emit.generator(seed)
    call, returns = emit.anew(target, *args, **kwargs), target._schema.returns
    lists = sum(isinstance(x.type, torch.ListType) for x in returns)
    if lists and len(returns) > 1:
        raise Untranslatable(f"{target} returns a list beside other results")
    is_single = len(returns) == 1 and not lists
    made = [call if is_single else emit(operator.getitem, call, at) for at in traced.returned]
    results = []
    for at, tensor in enumerate([*made, *(tensors[at] for at in traced.written)]):
        type, dtype = t.types[op.results[at]], traced.results[at].dtype
        if at < len(made) and "Tensor" not in str(
            returns[0 if lists else traced.returned[at]].type
        ):
            tensor = emit.make(aten.scalar_tensor.default, tensor, dtype=dtype)
        result = t.of_tensor(to_carrier(emit, tensor, dtype, type.dtype), type)
        sizes = zip(shapes[at], result.shape, strict=True)
        results.append(result.over([found if size == -1 else size for size, found in sizes]))
    return results


@translates("func.call")
def _call_op(t: Translator, op: Op) -> list[Field]:
    if "serrate.host_op" not in op.attributes:
        return inline(t, op)
    if (traced := t.host_ops.get(op["serrate.host_op"])) is None:
        raise Untranslatable("only the program from `from_torch` knows its opaque ops")
    operands, types = t.read(op.operands), [t.types[x] for x in op.results]
    sizes = map(t.size, operands[len(operands) - sum(x.rank for x in traced.results) :])
    shapes = [list(itertools.islice(sizes, x.rank)) for x in traced.results]
    if (rule := traced.rule) is None or not shapes:
        return _call(t, op, traced, shapes)

    def of_empty_shard() -> list[Field]:
        identities = (rule.identity((), type.dtype).item() for type in types)
        results = [
            Field(t.emit, *x)
            for x in zip(identities, (x.dtype for x in types), map(tuple, shapes), strict=True)
        ]
        return (
            results if rule.initial_value is None else [operands[rule.initial_value], *results[1:]]
        )

    # Few kernels take empty tensors, and in eager this one may never have been given any.
    reduced = [
        size
        for dims, x in zip(rule.factors, operands[: len(traced.operands)], strict=False)
        for dim, size in zip(dims, x.shape, strict=True)
        if len(dim) == 1 and dim[0] in rule.reduced
    ]
    work: Any = sum(map(product, shapes)) * product(reduced)
    results = branch(
        t, t.number(work) > 0, [lambda: _call(t, op, traced, shapes), of_empty_shard], types
    )
    return list(map(Field.over, results, shapes))
