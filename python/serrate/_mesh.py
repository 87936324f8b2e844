"""A grid of devices."""

import math
import operator
import sys
from typing import Any

from serrate._text import quote

_MAX_AXES = 32
_MAX_DEVICES = 2**20


class Mesh:
    """Named axes and their sizes, as in `Mesh(data=2, model=4)`. Devices are numbered row-major."""

    __module__ = "serrate"

    def __init__(self, /, **axes: int) -> None:
        if not 1 <= len(axes) <= _MAX_AXES or "" in axes:
            raise ValueError(f"a mesh has 1 to {_MAX_AXES} named axes, as in Mesh(data=2, model=4)")
        for name, size in axes.items():
            if isinstance(size, bool) or not hasattr(size, "__index__"):
                raise TypeError(f"the size of mesh axis {name!r} must be an integer, not {size!r}")
            if size < 1:
                raise ValueError(f"the size of mesh axis {name!r} must be positive, not {size}")
        self._axes = tuple((name, operator.index(size)) for name, size in axes.items())
        if self.size > _MAX_DEVICES:
            raise ValueError(f"{self} has {self.size} devices; the limit is {_MAX_DEVICES}")

    @property
    def axis_names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self._axes)

    @property
    def axis_sizes(self) -> tuple[int, ...]:
        return tuple(size for _, size in self._axes)

    @property
    def size(self) -> int:
        """The number of devices."""
        return math.prod(self.axis_sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and self._axes == other._axes

    def __hash__(self) -> int:
        return hash(self._axes)

    def __repr__(self) -> str:
        if not all(name.isidentifier() for name in self.axis_names):
            return f"Mesh(**{dict(self._axes)})"
        return f"Mesh({', '.join(f'{name}={size}' for name, size in self._axes)})"

    def _declaration(self) -> str:
        axes = ", ".join(f"{quote(name)} = {size}" for name, size in self._axes)
        return f"serrate.mesh @mesh <{axes}>"


def to_mesh(mesh: Any) -> Any:
    """PyTorch's `DeviceMesh` as a `Mesh` of the same shape. Anything else stays as it is.

    Dimensions without names are called `dim0`, `dim1` and so on.
    """
    module = sys.modules.get("torch.distributed.device_mesh")
    if module is None or not isinstance(mesh, module.DeviceMesh):
        return mesh
    names = mesh.mesh_dim_names or [f"dim{index}" for index in range(mesh.ndim)]
    return Mesh(**dict(zip(names, mesh.shape, strict=True)))
