"""Jobs under torchrun, on gloo and the loopback address. Their cases are in jobs/."""

import os
import re
import subprocess
import sys
from pathlib import Path

JOBS = Path(__file__).parent / "jobs"


def torchrun(ranks, script, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    job = subprocess.run(
        [*command, script, *arguments], env=environment, capture_output=True, text=True, timeout=900
    )
    assert job.returncode == 0, job.stdout + job.stderr
    return job.stdout


def run_cases(ranks, name, folder):
    passed = torchrun(ranks, JOBS / name, folder).count(" passed in ")
    assert passed == (JOBS / name).read_text().count("@case")


def test_four_ranks_and_then_two(tmp_path):
    run_cases(4, "four_ranks.py", tmp_path)
    run_cases(2, "two_ranks.py", tmp_path)


def test_arguments(tmp_path):
    run_cases(2, "arguments.py", tmp_path)


def test_jagged_batches(tmp_path):
    run_cases(2, "jagged_batches.py", tmp_path)


def test_the_example_learns():
    root = JOBS.parents[2]
    script = root / "examples" / "torchrun_distilgpt2.py"
    for page in ("README.md", "docs/torchrun.md"):
        (shown,) = re.findall(
            r"```python\n(placements.*?)```", (root / page).read_text(), re.DOTALL
        )
        assert shown in script.read_text()
    printed = torchrun(2, script)
    losses = [float(x) for x in re.findall(r"loss (\S+)", printed)]
    assert len(losses) == 4 and losses[-1] < 0.6 * losses[0]
