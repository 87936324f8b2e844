"""Runs a benchmark's own script as a job of ranks on gloo, with one thread each."""

import json
import os
import subprocess
import sys
from typing import Any


def launch(script: str, ranks: int, *arguments: Any) -> Any:
    """Each rank gets `arguments` as the JSON after `--rank-of`. The first prints the result."""
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += [script, "--rank-of", json.dumps(arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    job = subprocess.run(command, env=environment, capture_output=True, text=True)
    if job.returncode:
        sys.exit(job.stderr)
    return json.loads(job.stdout.splitlines()[-1])
