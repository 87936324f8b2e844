"""GSPMD's shardings as Shardy's. They name no axes, so the mesh has one, of all the devices.

`{devices=[3,2]<=[2,3]T(1,0)}` becomes `[{"devices":(2)3}, {"devices":(1)2}]`. Whatever has no such
form keeps its `mhlo.sharding`, and is refused where it is copied.
"""

import math
import re

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, sdy

from .grid import Grid

_NUMBERS = r"\d+(?:,\d+)*"
_TILED = re.compile(
    rf"\{{devices=\[(?P<tiles>{_NUMBERS})\]"
    rf"(?:(?P<list>{_NUMBERS})|<=\[(?P<iota>{_NUMBERS})\](?:T\((?P<order>{_NUMBERS})\))?)"
    r"(?P<copies> last_tile_dim_replicate| last_tile_dims=\{replicated\})?\}"
)
_OPEN_DIMENSIONS = re.compile(rf"(?:unspecified_dims=\[({_NUMBERS})\])?")
_MAX_DEVICES = 1 << 20


def translate_gspmd(module: ir.Module) -> None:
    if any(isinstance(op, sdy.MeshOp) for op in module.body.operations):
        return
    device_count = int(module.operation.attributes.get("mhlo.num_partitions", 1))

    def translate(op: ir.Operation) -> ir.WalkResult:
        if isinstance(op.opview, func.FuncOp):
            _translate_signature(op.opview, device_count)
        elif "mhlo.sharding" in op.attributes:
            _translate_results(op, device_count)
        return ir.WalkResult.ADVANCE

    module.operation.walk(translate)


def _translate_signature(function: func.FuncOp, device_count: int) -> None:
    for key, types in ("arg_attrs", function.type.inputs), ("res_attrs", function.type.results):
        if key not in function.attributes:
            continue
        entries = [{each.name: each.attr for each in entry} for entry in function.attributes[key]]
        for entry, type in zip(entries, types, strict=True):
            if sharding := _translate(_text(entry.get("mhlo.sharding")), type, device_count):
                del entry["mhlo.sharding"]
                entry["sdy.sharding"] = ir.Attribute.parse(f"#sdy.sharding{sharding}")
        function.attributes[key] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, entries)))


def _translate_results(op: ir.Operation, device_count: int) -> None:
    text = _text(op.attributes["mhlo.sharding"])
    texts = text[1:-1].split(", ") if text.startswith("{{") else [text] * len(op.results)
    is_constraint = _text(op.attributes.get("call_target_name")) == "Sharding"
    config = _text(op.attributes.get("backend_config")) if is_constraint else ""
    if len(texts) != len(op.results) or not (found := _OPEN_DIMENSIONS.fullmatch(config)):
        return
    shardings = [
        _translate(each, result.type, device_count, _integers(found[1]))
        for each, result in zip(texts, op.results, strict=True)
    ]
    if shardings and all(shardings):
        del op.attributes["mhlo.sharding"]
        listed = ", ".join(shardings)
        op.attributes["sdy.sharding"] = ir.Attribute.parse(f"#sdy.sharding_per_value<[{listed}]>")


def _translate(
    text: str, type: ir.Type, device_count: int, open_dimensions: tuple[int, ...] = ()
) -> str:
    """Shardy's text for the sharding, or "" if there is none."""
    if not isinstance(type, ir.RankedTensorType):
        return ""
    splits: list[list[str]] = [[] for _ in type.shape]
    if text != "{replicated}":
        if (devices := _read_tiles(text, type.rank)) is None:
            return ""
        device_count = devices.size
        grid = Grid({"devices": device_count})
        for dimension, split in enumerate(splits):
            groups = np.moveaxis(devices, dimension, -1).reshape(-1, devices.shape[dimension])
            if (axes := grid.find_group_axes(groups)) is None:
                return ""
            split += map(str, axes)
    for dimension in set(open_dimensions) & set(range(type.rank)):
        splits[dimension].append("?")
    mesh = f'"devices"={device_count}' if device_count > 1 else ""
    dimensions = ", ".join("{" + ", ".join(split) + "}" for split in splits)
    return f"<mesh<[{mesh}]>, [{dimensions}]>"


def _read_tiles(text: str, rank: int) -> np.ndarray | None:
    """The device of each tile. A last dimension beyond `rank` lists a tile's copies."""
    if not (found := _TILED.fullmatch(text)):
        return None
    tiles = _integers(found["tiles"])
    if len(tiles) != rank + bool(found["copies"]) or not 0 < math.prod(tiles) <= _MAX_DEVICES:
        return None
    try:
        if found["list"]:
            return np.reshape(_integers(found["list"]), tiles)
        iota = np.arange(math.prod(tiles)).reshape(_integers(found["iota"]))
        return iota.transpose(_integers(found["order"]) or range(iota.ndim)).reshape(tiles)
    except ValueError:
        return None


def _text(attribute: ir.Attribute | None) -> str:
    """An attribute may hold a serialized proto, which need not be UTF-8."""
    is_text = isinstance(attribute, ir.StringAttr)
    return str(attribute.value_bytes.decode(errors="replace")) if attribute and is_text else ""


def _integers(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text else ()
