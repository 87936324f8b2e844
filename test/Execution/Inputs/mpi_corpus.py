"""Runs every program of a corpus folder with a rank per device. Usage: MPIRUN FOLDER [ARRAYS].

ARRAYS is a folder with JAX's results for the programs that have none beside them.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

mpirun, folder = sys.argv[1], Path(sys.argv[2])
programs = sorted(folder.glob("*.mlir"))
failed = []
for program in programs:
    mesh = json.loads(program.with_suffix(".json").read_text())["mesh"]
    arrays = program.with_suffix(".npz")
    if not arrays.exists() and len(sys.argv) > 3:
        arrays = Path(sys.argv[3]) / arrays.name
    flags = ["--inputs", arrays, "--expect", arrays] if arrays.exists() else ["--check"]
    ranks = str(math.prod(axis["size"] for axis in mesh))
    if subprocess.call([mpirun, "-n", ranks, "serrate", "run", "--comm", "mpi", program, *flags]):
        failed.append(program.stem)
if failed or not programs:
    sys.exit(f"of {len(programs)} programs, these failed: {failed}")
