"""Passes shards along a line or round a ring of devices, sending each shard only once.

The shards are taken for the rows of one tensor, of which `serrate.exchange` gives each device a
window. A window that falls outside the tensor is empty. So on a ring of four devices, a shift by 1
fills the devices 1 to 3, and a shift by -3 fills device 0.
"""

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from .grid import Axis


def find_shifts(
    sources: np.ndarray, targets: np.ndarray, size: int, device_count: int
) -> list[int]:
    """The distances of the pairs, if each distance is moved by every device that could move it.

    The pairs are of all devices, by their indices along axes of `size` devices.
    """
    distances, counts = np.unique(targets - sources, return_counts=True)
    is_complete = (counts == (size - abs(distances)) * (device_count // size)).all()
    return distances.tolist() if is_complete else []


def shift(row: ir.Value, axes: tuple[Axis, ...], size: int, distances: list[int]) -> ir.Value:
    """The `row` of the device at one of `distances` before this one, or zeros if there is none."""
    element, shape = row.type.element_type, row.type.shape[1:]
    dynamic, index = ir.ShapedType.get_dynamic_size(), ir.IndexType.get()
    split = ir.Attribute.parse(f"#serrate.split<{{{', '.join(map(str, axes))}}}>")
    splits = ir.ArrayAttr.get([split, *[ir.Attribute.parse("#serrate.split<{}>")] * len(shape)])
    no_window, mesh = ir.DenseI64ArrayAttr.get([]), ir.FlatSymbolRefAttr.get("mesh")
    rows = _create("arith.constant", [index], [], value=ir.IntegerAttr.get(index, size)).result
    zero = (ir.IntegerAttr if isinstance(element, ir.IntegerType) else ir.FloatAttr).get(element, 0)
    result = stablehlo.constant(ir.DenseElementsAttr.get_splat(row.type, zero))
    for distance in distances:
        window = ir.DenseI64ArrayAttr.get([size, 1, -distance, 0, 1])
        _, length = _create(
            "serrate.shard_range",
            [index, index],
            [rows],
            mesh=mesh,
            splits=ir.ArrayAttr.get([split]),
            static_windows=ir.ArrayAttr.get([window]),
            operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 0]),
        ).results
        received = _create(
            "serrate.exchange",
            [ir.RankedTensorType.get([dynamic, *shape], element)],
            [row, length],
            mesh=mesh,
            static_shape=ir.DenseI64ArrayAttr.get([size, *shape]),
            from_splits=splits,
            from_static_windows=ir.ArrayAttr.get([no_window] * len(splits)),
            to_splits=splits,
            to_static_windows=ir.ArrayAttr.get([window, *[no_window] * len(shape)]),
            operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 0, 0, 0, 0, 1]),
        ).result
        result = _create(
            "tensor.insert_slice",
            [row.type],
            [received, result, length],
            static_offsets=ir.DenseI64ArrayAttr.get([0] * len(splits)),
            static_sizes=ir.DenseI64ArrayAttr.get([dynamic, *shape]),
            static_strides=ir.DenseI64ArrayAttr.get([1] * len(splits)),
            operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1, 0, 1, 0]),
        ).result
    return result


def _create(
    name: str, types: list[ir.Type], operands: list[ir.Value], **attributes: ir.Attribute
) -> ir.Operation:
    return ir.Operation.create(name, types, operands, attributes)
