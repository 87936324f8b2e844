"""Usage: mpi.py MPIRUN ROOT."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

import numpy as np
from harness import CommandTest, identity, sharded

MPIRUN, ROOT = sys.argv[1], Path(sys.argv[2])
POOLING = (ROOT / "examples/jagged_pooling.mlir").read_text()
CUMSUM = f"""serrate.mesh @mesh <x = 4>
func.func @main(%x: tensor<8xi32> {sharded("[{x}]")}) -> (tensor<8xi32> {sharded("[{}]")}) {{
  %sums = serrate.cumsum inclusive %x : tensor<8xi32> -> tensor<8xi32>
  return %sums : tensor<8xi32>
}}"""
PRODUCT = f"""serrate.mesh @mesh <x = 4>
!c = tensor<ROWSx16xf32>
func.func @main(%a: tensor<ROWSx8xf32> {sharded("[{}, {x}]")}, %b: tensor<8x16xf32>)
    -> (!c {sharded("RESULT")}) {{
  %zeros = arith.constant dense<0.0> : !c
  %c = linalg.matmul ins(%a, %b : tensor<ROWSx8xf32>, tensor<8x16xf32>) outs(%zeros : !c) -> !c
  return %c : !c
}}"""


def descendants(process):
    for task in Path(f"/proc/{process}/task").iterdir():
        yield from map(int, (task / "children").read_text().split())


class Ranks(CommandTest):
    launcher = (MPIRUN, "-n", "4")
    command = ("serrate", "run", "--comm", "mpi")

    def test_results_and_figures_are_those_of_threads(self):
        for program in (POOLING, CUMSUM):
            results = self.results(program, "--check", "--repeat", "3")
            threads = subprocess.run(
                ["serrate", "run", "main.mlir", "--json", "--output", "threads.npz"],
                cwd=self.folder,
                capture_output=True,
                check=True,
            )
            self.same(results, [np.load(self.folder / "threads.npz")["result0"]])
            for field in ("bytes_sent", "contraction_flops", "tokens"):
                self.assertEqual(self.report[field], json.loads(threads.stdout)[field])

    def test_the_plan_has_room_for_what_collectives_receive(self):
        for rows, result in ((3, "[{}, {}]"), (4097, "[{}, {}]"), (4097, "[{x}, {}]")):
            self.results(PRODUCT.replace("ROWS", str(rows)).replace("RESULT", result), "--check")
            command = ["serrate", "plan", "main.mlir", "--json"]
            plan = json.loads(subprocess.check_output(command, cwd=self.folder))
            self.assertEqual(self.report["contraction_flops"], plan["contraction_flops"])
            self.assertEqual(self.report["peak_bytes"], plan["peak_bytes"])

    def test_the_wrong_number_of_ranks(self):
        self.refused("runs on 1 device, but there are 4 MPI ranks", identity("f32"))

    def test_a_bad_program_is_reported_once(self):
        self.refused("main.mlir:1:", "func.func @main( {")

    def test_bad_data_on_one_rank(self):
        lengths = np.array([0, 0, 0, 0, 2**30, 2**30, 0, 0], "i4")
        self.refused("main.mlir:3:.*overflows i32 at entry 5", CUMSUM, inputs=[lengths])

    def test_a_killed_rank_ends_the_others(self):
        (self.folder / "main.mlir").write_text(CUMSUM)
        flags = ["main.mlir", "--repeat", "1000000", "--output", "out.npz"]
        with subprocess.Popen(
            [*self.launcher, *self.command, *flags], cwd=self.folder, stderr=subprocess.DEVNULL
        ) as job:
            while len(ranks := list(descendants(job.pid))) < 4:
                time.sleep(0.1)
            time.sleep(2)
            os.kill(ranks[2], signal.SIGKILL)
            self.assertNotEqual(job.wait(timeout=120), 0)
        self.assertEqual(list(self.folder.glob("out.npz*")), [])


unittest.main(argv=sys.argv[:1])
