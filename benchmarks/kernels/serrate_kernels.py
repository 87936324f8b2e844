"""Serrate's kernels on PyTorch tensors, through the C ABI."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import torch

CUMSUM_MODES = {"complete": 0, "inclusive": 1, "exclusive": 2}
SUM = 0
F32 = 1
UNLIMITED = -1

Argument: TypeAlias = int | torch.Tensor | Sequence[int] | None


class KernelError(Exception):
    pass


class Kernels:
    """One context, for tensors on `device`: "cpu" or "cuda"."""

    def __init__(self, build: Path, device: str) -> None:
        self.device = device
        self.library = ctypes.CDLL(str(build / "lib" / "libserrate_runtime.so"))
        self.library.serrate_error_message.restype = ctypes.c_char_p
        self.context = ctypes.c_void_p()
        one = ctypes.c_int64(1)
        self.library.serrate_create_contexts(one, one, ctypes.byref(self.context))

    def call(self, kernel: str, *arguments: Argument) -> None:
        def convert(argument: Argument) -> object:
            if isinstance(argument, torch.Tensor):
                return ctypes.c_void_p(argument.data_ptr())
            if isinstance(argument, Sequence):
                return (ctypes.c_int64 * len(argument))(*argument)
            return ctypes.c_int64(argument or 0)

        if self.device == "cuda":
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            self.library.serrate_set_stream(self.context, stream)
        function = getattr(self.library, f"serrate_{self.device}_{kernel}")
        if function(self.context, *map(convert, arguments)) != 0:
            raise KernelError(self.library.serrate_error_message(self.context).decode())

    def cumsum(self, mode: str, lengths: torch.Tensor) -> torch.Tensor:
        *outer, columns = lengths.shape
        result = lengths.new_empty([*outer, columns + (mode == "complete")])
        shape = (outer[0] if outer else 1, columns, lengths.element_size())
        self.call("cumsum", CUMSUM_MODES[mode], lengths, *shape, None, 0, 0, result)
        return result

    def pad(
        self, values: torch.Tensor, offsets: list[torch.Tensor], widths: list[int], padding: int = 0
    ) -> torch.Tensor:
        element = torch.tensor([padding], dtype=values.dtype).view(torch.uint8)
        bits = int.from_bytes(bytes(element.tolist()), "little", signed=True)
        result = values.new_empty([len(offsets[0]) - 1, *widths, values.shape[1]])
        sizes = (*values.shape, values.element_size())
        self.call("jagged_to_padded", values, *sizes, *levels(offsets, widths), bits, result)
        return result

    def unpad(self, padded: torch.Tensor, offsets: list[torch.Tensor], total: int) -> torch.Tensor:
        _, *widths, inner_size = padded.shape
        result = padded.new_empty([total, inner_size])
        sizes = (total, inner_size, padded.element_size())
        self.call("padded_to_jagged", padded, *sizes, *levels(offsets, widths), result)
        return result

    def segment_sum(self, values: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        """For a vector of f32."""
        result = values.new_empty([len(offsets) - 1])
        source = (values, len(values), 1, *counted(offsets))
        self.call("segment_reduce", SUM, F32, *source, UNLIMITED, result)
        return result

    def positions(self, offsets: torch.Tensor, total: int) -> torch.Tensor:
        result = offsets.new_empty([total])
        self.call("positions", *counted(offsets), total, result.element_size(), result)
        return result

    def select(
        self, values: torch.Tensor, offsets: torch.Tensor, rows: torch.Tensor, into: torch.Tensor
    ) -> torch.Tensor:
        result = values.new_empty([int(into[-1]), values.shape[1]])
        source = (values, *values.shape, values.element_size(), *counted(offsets))
        parts = (rows, rows.element_size(), None, 8, UNLIMITED)
        self.call("jagged_select", *source, *parts, *counted(into), len(result), result)
        return result


def counted(offsets: torch.Tensor) -> tuple[Argument, ...]:
    return offsets, len(offsets), offsets.element_size()


def levels(offsets: list[torch.Tensor], widths: list[int]) -> tuple[Argument, ...]:
    pointers = [level.data_ptr() for level in offsets]
    counts = [len(level) for level in offsets]
    return len(offsets), pointers, counts, widths, offsets[0].element_size()


def offsets_of(lengths: torch.Tensor) -> torch.Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0, dtype=lengths.dtype)])
