"""Sorts and searches, as ATen's."""

import operator

import torch

from .description import Op
from .emitter import aten
from .fields import Field
from .translator import Translator, translates


@translates("serrate.sort")
def _sort(t: Translator, op: Op) -> list[Field]:
    x, *first = t.read(op.operands)
    descending = "descending" in op.attributes
    # `topk` would not keep the order of equal entries.
    pair = t.emit(aten.sort.stable, x.dense(), stable=True, dim=op["dim"], descending=descending)
    results = [
        Field.of(t.emit, t.emit(operator.getitem, pair, at), dtype, x.shape)
        for at, dtype in enumerate((x.dtype, torch.int64))
    ]
    return [y.narrow(op["dim"], 0, t.size(first[0])) for y in results] if first else results


@translates("serrate.search")
def _search(t: Translator, op: Op) -> Field:
    bounds, values = t.read(op.operands)
    tensors = (t.emit(aten.contiguous.default, x.dense()) for x in (bounds, values))
    places = t.emit(aten.searchsorted.Tensor, *tensors, right="right" in op.attributes)
    return Field.of(t.emit, places, torch.int64, values.shape)
