"""Compiles each program in some folders for CUDA, or runs it on the stand-in for a GPU.

Usage: check_cuda.py compile|run SCRATCH FOLDER... Of programs with one name, the last counts. One
that has no NAME.npz, with JAX's inputs and results, is compared with its unsharded form.
"""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

CUDA_MACHINE = 190


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, f"{command}:\n{done.stderr}"
    return done.stdout


def cubins_in(library):
    """Each runs to the end of the library, which an ELF reader doesn't mind."""
    for found in re.finditer(b"\x7fELF", library):
        if struct.unpack_from("<H", library, found.start() + 18)[0] == CUDA_MACHINE:
            yield library[found.start() :]


def check_compiled(program, scratch):
    path = scratch / "libprogram.so"
    output_of("serrate", "compile", program, "--target", "cuda", "-o", path)
    assert not re.search("LLVM|MLIR", output_of("llvm-readelf", "--needed-libs", path))
    library = path.read_bytes()
    kernels = set(re.findall(r"\.entry (\w+)", library.decode("latin-1")))
    chips = []
    for cubin in cubins_in(library):
        (scratch / "cubin").write_bytes(cubin)
        symbols = output_of("llvm-nm", scratch / "cubin")
        assert set(re.findall(r" T (\w+)", symbols)) == kernels, symbols
        # ptxas leaves a nameless one of its own.
        assert not re.search(r" U \S", symbols), symbols
        chips += re.findall(rb"-arch sm_(\d+)", cubin)[:1]
    assert kernels and chips == [b"80", b"90"], (kernels, chips)


def check_run(program, scratch):
    arrays = program.with_suffix(".npz")
    reference = ["--inputs", arrays, "--expect", arrays] if arrays.exists() else ["--check"]
    on_cpu, on_gpu = (
        json.loads(output_of("serrate", "run", program, *reference, "--json", "--target", target))
        for target in ("cpu", "cuda")
    )
    assert on_gpu["bytes_sent"] == on_cpu["bytes_sent"]
    assert on_gpu["contraction_flops"] == on_cpu["contraction_flops"]

    lowered = output_of("serrate-opt", "--serrate-spmd", "--serrate-lower=target=cuda", program)
    waits = lowered.count("call @serrate_cuda_copy_to_host")
    assert waits <= program.read_text().count("serrate.cumsum"), f"{waits} copies to the host"


def main(verb, scratch, *folders):
    programs = {path.name: path for folder in folders for path in Path(folder).glob("*.mlir")}
    assert programs
    Path(scratch).mkdir(parents=True, exist_ok=True)
    for name, program in sorted(programs.items()):
        print(name, flush=True)
        {"compile": check_compiled, "run": check_run}[verb](program, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
