"""Checks the CPU kernels against FBGEMM's on seeded random cases. cpu.sh runs this.

The shapes that the dialect infers are compared with those of FBGEMM's meta functions, and the
deliberate differences that are safe to run in FBGEMM are shown to hold.
"""

import importlib
import random
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from serrate_kernels import KernelError, Kernels, offsets_of

TRIALS = 300
ELEMENTS = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int32: "i32",
    torch.int64: "i64",
}
INDEX_TYPES = [torch.int32, torch.int64]

fbgemm = torch.ops.fbgemm


def on_meta(argument: object) -> object:
    if isinstance(argument, list):
        return [on_meta(item) for item in argument]
    return argument.to("meta") if isinstance(argument, torch.Tensor) else argument


def expect(ours: torch.Tensor, operator: str, *arguments: object) -> None:
    if not torch.equal(ours, getattr(fbgemm, operator)(*arguments)):
        sys.exit(f"the result differs from {operator}{arguments}")


def type_of(tensor: torch.Tensor) -> str:
    return f"tensor<{''.join(f'{size}x' for size in tensor.shape)}{ELEMENTS[tensor.dtype]}>"


def typed_by_fbgemm(
    op: str, operands: list[torch.Tensor], operator: str, *arguments: object
) -> str:
    """A module with Serrate's `op`, whose result type is from FBGEMM's meta function."""
    result = getattr(fbgemm, operator)(*map(on_meta, arguments))
    types = [type_of(operand) for operand in operands]
    parameters = ", ".join(f"%{i}: {type}" for i, type in enumerate(types))
    return f"""module {{ func.func @f({parameters}, %padding: {ELEMENTS[result.dtype]}) {{
      %result = serrate.{op} : {", ".join(types)} -> {type_of(result)}
      return }} }}"""


def compare_scans(kernels: Kernels) -> Iterator[str]:
    shape = [random.choice([0, 1, 5]), random.choice([0, 1, 17, 1000])]
    lengths = torch.randint(-5, 100, shape, dtype=random.choice(INDEX_TYPES))
    expect(kernels.cumsum("complete", lengths), "asynchronous_complete_cumsum", lengths)
    yield typed_by_fbgemm("cumsum complete %0", [lengths], "asynchronous_complete_cumsum", lengths)
    flat = lengths.flatten()
    for mode in ("complete", "inclusive", "exclusive"):
        expect(kernels.cumsum(mode, flat), f"asynchronous_{mode}_cumsum", flat)
        yield typed_by_fbgemm(f"cumsum {mode} %0", [flat], f"asynchronous_{mode}_cumsum", flat)


def compare_padding(kernels: Kernels) -> Iterator[str]:
    rows = total = random.choice([0, 1, 3, 8])
    index_type, value_type = random.choice(INDEX_TYPES), random.choice(list(ELEMENTS))
    offsets, widths = [], []
    for _ in range(random.randint(1, 5)):
        offsets.append(offsets_of(torch.randint(5, [total], dtype=index_type)))
        widths.append(random.randint(1, 4))
        total = int(offsets[-1][-1])
    inner_size = random.choice([1, 3, 16])
    values = torch.randint(100, [total, inner_size]).to(value_type)
    padding = random.randint(-3, 3)
    names = ", ".join(f"%{level + 1}" for level in range(len(offsets)))
    theirs = ("jagged_to_padded_dense_forward", values, offsets, widths, float(padding))
    expect(kernels.pad(values, offsets, widths, padding), *theirs)
    op = f"jagged_to_padded %0 offsets [{names}] widths {widths} padding %padding"
    yield typed_by_fbgemm(op, [values, *offsets], *theirs)

    padded = torch.randint(100, [rows, *widths, inner_size]).to(value_type)
    total += random.choice([0, 2])
    reverse = ("dense_to_jagged_forward", padded, offsets, total)
    expect(kernels.unpad(padded, offsets, total), *reverse)
    op = f"padded_to_jagged %0 offsets [{names}] total {total}"
    yield typed_by_fbgemm(op, [padded, *offsets], *reverse)


def compare_rows(kernels: Kernels) -> None:
    lengths = torch.randint(random.choice([2, 40]), [random.randint(1, 20)])
    offsets = offsets_of(lengths)
    total = int(offsets[-1])
    values = torch.randint(100, [total, 3]).float()
    column = values[:, 0].contiguous()
    expect(kernels.segment_sum(column, offsets), "segment_sum_csr", 1, offsets.int(), column)
    expect(kernels.positions(offsets, total), "offsets_range", offsets[:-1], total)
    rows = torch.randint(len(lengths), [random.randint(1, 30)])
    into = offsets_of(lengths[rows])
    ours = kernels.select(values, offsets, rows, into)
    ends = (offsets[1:], into[1:], len(ours))
    expect(ours, "jagged_index_select_2d_forward", values, rows, *ends)


def compare_differences(build: Path) -> None:
    def refuses(call: Callable[[Kernels], object]) -> bool:
        try:
            call(Kernels(build, "cpu"))
        except KernelError:
            return True
        return False

    kernels = Kernels(build, "cpu")
    large = torch.tensor([2**30, 2**30, 1], dtype=torch.int32)
    ones = torch.ones([2, 2], dtype=torch.int32)
    seven, one_row, odd = torch.tensor([[7]]), [torch.tensor([0, 1])], 2**53 + 1
    falling = [torch.tensor([0, 1, 0])]
    differences = {
        "overflow": refuses(lambda fresh: fresh.cumsum("complete", large))
        and int(fbgemm.asynchronous_complete_cumsum(large)[-1]) < 0,
        "restarting rows": kernels.cumsum("inclusive", ones).tolist() == [[1, 2], [1, 2]]
        and fbgemm.asynchronous_inclusive_cumsum(ones).tolist() == [[1, 2], [3, 4]],
        "padding value": int(kernels.pad(seven, one_row, [2], odd)[0, 1]) == odd
        and int(fbgemm.jagged_to_padded_dense_forward(seven, one_row, [2], odd)[0, 1]) != odd,
        "decreasing offsets": refuses(lambda fresh: fresh.pad(seven, falling, [0]))
        and fbgemm.jagged_to_padded_dense_forward(seven, falling, [0], 0).numel() == 0,
    }
    for name, holds in differences.items():
        if not holds:
            sys.exit(f"the documented difference no longer holds: {name}")


def main() -> None:
    version = importlib.import_module("fbgemm_gpu").__version__
    build = Path(sys.argv[1])
    kernels = Kernels(build, "cpu")
    random.seed(1)
    torch.manual_seed(1)
    warnings.simplefilter("ignore", FutureWarning)
    modules: list[str] = []
    for _ in range(TRIALS):
        modules += [*compare_scans(kernels), *compare_padding(kernels)]
        compare_rows(kernels)
    # The verifier refuses a result type other than the one that Serrate infers.
    verify = [str(build / "bin" / "serrate-opt"), "-o", "/dev/null"]
    if subprocess.run(verify, input="\n".join(modules), text=True).returncode:
        sys.exit("a shape differs from that of FBGEMM's meta function")
    compare_differences(build)
    print(f"{TRIALS} random cases of each kernel agree with FBGEMM {version}", file=sys.stderr)


if __name__ == "__main__":
    main()
