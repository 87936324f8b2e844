"""Usage: check_search.py FOLDER HARDWARE, which must make small programs worth splitting."""

import json
import sys
from pathlib import Path

from check_corpus import Failure, serrate

folder, slow = Path(sys.argv[1]), ["--hardware", sys.argv[2]]
for program in sorted((folder / "full").glob("*.mlir")):
    swept, searched = serrate("plan", program), serrate("plan", program, "--search")
    assert searched["seconds"] <= swept["seconds"], program
    if program.stem == "gpt_block":
        xla = json.loads((folder / "full/xla.json").read_text())["gpt_block"]
        assert searched["bytes_sent"] <= 0.65 * xla["bytes_sent"]

faster, smaller = 0, 0
for program in sorted(folder.glob("*.mlir")):
    swept, options = serrate("plan", program, *slow), ["--search", *slow]
    searched = serrate("plan", program, *options)
    assert searched["seconds"] <= swept["seconds"], program
    faster += searched["seconds"] < swept["seconds"]
    try:
        limited = [
            *options,
            f"--memory-limit={0.9 * min(swept['peak_bytes'], searched['peak_bytes'])}",
        ]
        searched, options = serrate("plan", program, *limited), limited
        smaller += 1
    except Failure as failure:
        assert "the least that was found" in str(failure), failure
    arrays = program.with_suffix(".npz")
    reference = ["--inputs", arrays, "--expect", arrays] if arrays.exists() else ["--check"]
    run = serrate("run", program, *reference, *options)
    assert run["peak_bytes"] <= searched["peak_bytes"], program
assert faster >= 10 and smaller >= 4, (faster, smaller)
