"""The fake tensor that stands in for each real one while a trace runs.

A twin has the real tensor's type, strides and `requires_grad`. Whatever the model does to the
real tensor happens to the twin instead, so neither eager nor another thread ever sees a trace.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack as _outside_transforms
from torch._prims_common import make_contiguous_strides_for
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, StatelessSymbolicContext
from torch.utils._python_dispatch import _disable_current_modes

from .._errors import Error
from .ir.sizes import plain
from .nested import Jagged, is_jagged
from .row_patches import RowGradient

# The tensors of these modes are the caller's own, as in a dry run of a job, and so are not twins.
CALLERS_FAKE_MODES: weakref.WeakSet[Any] = weakref.WeakSet()
# For a tensor that may be a shard: one like the whole of it, and the device to trace it on.
WholeOf = Callable[[torch.Tensor], tuple[torch.Tensor, torch.device]]


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """In here, ops on real tensors are real, and none is recorded."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def is_real(value: Any) -> bool:
    if is_jagged(value):
        return is_real(value._values)
    if not isinstance(value, torch.Tensor):
        return False
    if isinstance(value, FakeTensor):
        return value.fake_mode in CALLERS_FAKE_MODES
    # What `vmap` or `grad` has wrapped is looked at when an op has unwrapped it.
    return not torch._C._functorch.is_functorch_wrapped_tensor(value)


def carrier_of(count: int) -> torch.Tensor:
    return torch.empty(count, 0, dtype=torch.float32, device="cpu")


def geometry(x: torch.Tensor) -> Any:
    numbers = (*x.shape, *x.stride(), x.storage_offset())
    return x.untyped_storage()._cdata, x.dtype, tuple(map(plain, numbers))


@dataclass(eq=False)
class Twin:
    real: torch.Tensor
    # What the model works on, whose `data` it may replace, and what that was at first.
    fake: torch.Tensor
    initial: torch.Tensor
    names: list[str]
    is_constant: bool = False


class Twins:
    def __init__(
        self,
        fake_mode: Any,
        names: Mapping[int, list[str]],
        dynamic: Mapping[int, Sequence[int]],
        devices: Mapping[int, torch.device],
        whole_of: WholeOf | None = None,
    ) -> None:
        """The mappings are by the identity of a real tensor."""
        self._fake_mode, self._names, self._dynamic = fake_mode, names, dict(dynamic)
        self._devices, self._whole_of = devices, whole_of
        self.by_real: dict[int, Twin] = {}
        self.by_fake: dict[int, Twin] = {}
        # Each is a twin, the name of an attribute of its real tensor, and what that holds.
        self.parts: list[tuple[Twin, str, torch.Tensor | None]] = []

    def of_count(self, count: int) -> Twin:
        """A whole number that may vary enters a program as the length of an empty tensor."""
        self._dynamic[id(real := carrier_of(count))] = [0]
        return self.of(real)

    def of(self, real: torch.Tensor) -> Twin:
        if (found := self.by_real.get(id(real))) is not None:
            return found
        names = list(self._names.get(id(real), ()))
        with untraced(), _outside_transforms(), torch.inference_mode(False), torch.no_grad():
            like, device = real, self._devices.get(id(real), real.device)
            if self._whole_of:
                like, device = self._whole_of(real)
            _check_kind(like, names[0] if names else "a tensor that the model reads")
            if jagged := Jagged.of(real, self.of) if is_jagged(real) else None:
                fake = jagged.assemble(lambda part: part.fake)
            else:
                fake = self._make_fake(like, self._dynamic.get(id(real), ()), device)
            fake.requires_grad_(real.requires_grad)
            if real.is_leaf and real.grad_dtype != real.dtype:
                fake.grad_dtype = real.grad_dtype
        self.by_real[id(real)] = self.by_fake[id(fake)] = made = Twin(real, fake, fake, names)
        self.parts += [(made, name, x.real) for name, x in jagged.parts.items()] if jagged else []
        return made

    def to_fake(self, real: torch.Tensor) -> torch.Tensor:
        return self.of(real).fake

    def _make_fake(self, real: torch.Tensor, dims: Sequence[int], device: torch.device) -> Any:
        if real.layout != torch.strided or real.is_quantized:
            return self._fake_mode.from_tensor(real.detach(), static_shapes=True)
        # The stride of a dimension of size 1 means nothing, and would only make traces differ.
        sizes = real.shape
        strides = make_contiguous_strides_for(sizes) if real.is_contiguous() else real.stride()
        if dims:
            kinds = [
                DimDynamic.DYNAMIC if dim in dims else DimDynamic.STATIC
                for dim in range(real.dim())
            ]
            sizes, strides, _ = (
                self._fake_mode.shape_env.create_symbolic_sizes_strides_storage_offset(
                    torch.empty_strided(sizes, strides, device="meta"),
                    ConstantSource(f"input{len(self.by_real)}"),
                    symbolic_context=StatelessSymbolicContext(dynamic_sizes=kinds),
                )
            )
        offset = real.storage_offset()
        if not dims and not offset:
            meta = torch.empty_strided(sizes, strides, dtype=real.dtype, device="meta")
            return FakeTensor(self._fake_mode, meta, device)
        with self._fake_mode:
            if not offset or not real.numel():
                return torch.empty_strided(sizes, strides, dtype=real.dtype, device=device)
            last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
            memory = torch.empty(offset + last + 1, dtype=real.dtype, device=device)
            return memory.as_strided(sizes, strides, offset).detach()


def _check_kind(tensor: torch.Tensor, name: str) -> None:
    kind = type(tensor)
    plain_hooks = torch.Tensor.__torch_function__.__func__, torch._C._disabled_torch_function_impl
    has_own_ops = kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ or (
        getattr(kind.__torch_function__, "__func__", kind.__torch_function__) not in plain_hooks
    )
    if has_own_ops and not is_jagged(tensor) and kind is not RowGradient:
        raise Error(f"{name} is a {kind.__name__}, which has ops of its own; pass a plain tensor")
