"""Tests the GPU bundle's run.sh among fake tools and programs. Usage: gpu_script.py RUN_SH."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

SCRIPT = sys.argv.pop(1)
PASSING_TEST = 'echo "[       OK ] Kernels.Any/Gpu (1 ms)"'
MATCHING_PROGRAM = 'echo "matches | 4 | 56 | 1.0 | 0.5" > "$3"'
PYTHON = """case "$*" in -c*) echo "$HOME/site/nvidia";;
  *run_graphs*) echo "| a | its graphs match |";; *) echo "| pad wide | 1.0 |";; esac"""
# Only SIGKILL ends it, and it leaves a child behind. Unless it is killed it outlasts `wait_for`.
HANG = 'trap "" TERM; sleep 200 & echo $! > "$HOME/child"; wait'


def wait_for(condition):
    for _ in range(1000):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("this never happened")


class Script(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a bundle ")))
        self.output = self.home / "out"
        shutil.copy(SCRIPT, self.home)
        for program in "abc":
            (self.home / "corpus" / program).mkdir(parents=True)
        self.libraries = self.home / "site/nvidia/cu13/lib"
        self.libraries.mkdir(parents=True)
        (self.libraries / "libcublas.so.13").touch()
        self.fake("cmake", "")
        self.fake("nvcc", "echo 'Cuda compilation tools, release 13.0'")
        self.fake("nvidia-smi", "echo '9.0, Some GPU, 580.1'")
        self.fake("compute-sanitizer", 'while [ "${1#--}" != "$1" ]; do shift 2; done; exec "$@"')
        self.fake("python3", PYTHON)
        self.fake("GpuKernelTests", PASSING_TEST)
        self.fake("GpuTests", PASSING_TEST)
        self.fake("serrate-gpu-corpus", MATCHING_PROGRAM)

    def fake(self, name, body):
        """The tools are on the path in the folder that the build would fill."""
        path = self.home / "build/serrate/test/bin" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\necho "{name} $*" >> "$HOME/calls"\n{body}\n')
        path.chmod(0o755)

    def start(self, *arguments):
        path = f"{self.home}/build/serrate/test/bin:{os.environ['PATH']}"
        return subprocess.Popen(
            [self.home / "run.sh", "--output", "out", *arguments],
            cwd=self.home,
            env={"HOME": str(self.home), "PATH": path},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def check(self, *arguments):
        with self.start(*arguments) as script:
            return script.wait(timeout=100)

    def read(self, name):
        return (self.output / name).read_text()

    def outcomes(self):
        return re.findall(r" s  ((?:passed|FAILED|built) .*)", self.read("summary.txt"))

    def calls(self):
        return (self.home / "calls").read_text()

    def wait_for_the_end_of_the_hang(self):
        state = Path("/proc", (self.home / "child").read_text().strip(), "stat")

        def has_ended():
            try:
                return ") Z " in state.read_text()
            except OSError:
                return True

        wait_for(has_ended)

    def test_the_default_steps(self):
        self.fake("serrate-gpu-corpus", f'echo "$LD_LIBRARY_PATH"; {MATCHING_PROGRAM}')
        self.assertEqual(self.check(), 0)
        self.assertEqual(
            self.outcomes(),
            [
                "passed   kernels: 1 tests passed, 0 failed, 0 skipped (tests.log)",
                "passed   benchmark: 1 rows (benchmark.md)",
                "passed   corpus: 3 programs match, 0 failed, 0 not run (corpus.md)",
                "passed   graphs: 1 programs match (corpus.md)",
            ],
        )
        self.assertLess(int(re.search(r"within (\d+) s", self.read("summary.txt"))[1]), 8 * 60 - 10)
        self.assertIn("Some GPU", self.read("summary.txt"))
        self.assertIn("-DCMAKE_CUDA_ARCHITECTURES=90-real", self.calls())
        self.assertEqual(self.calls().count("\nserrate-gpu-corpus "), 3)
        self.assertNotIn("compute-sanitizer", self.calls())
        self.assertIn(str(self.libraries), self.read("errors.log"))

    def test_every_step_leaves_few_and_small_files(self):
        self.fake("GpuTests", f"{PASSING_TEST}; head -c 20000000 /dev/zero")
        self.output.mkdir()
        (self.output / "mine").write_text("kept")
        steps = ["kernels", "benchmark", "corpus", "all-kernels", "all-gpus", "runtime"]
        steps += [f"{tool}check" for tool in ("mem", "race", "sync", "init")]
        self.assertEqual(self.check(*steps), 0)
        self.assertEqual([line.split()[1] for line in self.outcomes()], [f"{s}:" for s in steps])
        self.assertEqual(self.calls().count("compute-sanitizer --tool racecheck"), 4)
        self.assertEqual(self.read("mine"), "kept")
        sizes = [path.stat().st_size for path in self.output.iterdir()]
        self.assertLessEqual(len(sizes), 8)
        self.assertLessEqual(max(sizes), 8 << 20)

    def test_a_program_that_hangs_or_crashes_costs_only_its_row(self):
        cases = f"*/a) {HANG};; */b) kill -KILL $$;; *) {MATCHING_PROGRAM};;"
        self.fake("serrate-gpu-corpus", f'case "$2" in {cases} esac')
        self.assertEqual(self.check("--program-seconds", "3", "corpus"), 1)
        self.assertRegex(
            self.read("corpus.md"),
            r"`a` \| FAILED: stopped at its limit.*\n.*`b` \| FAILED: exit code 137.*\n"
            r".*`c` \| matches \| 4 ",
        )
        self.wait_for_the_end_of_the_hang()

    def test_a_step_that_hangs_leaves_time_for_the_others(self):
        self.fake("GpuKernelTests", f"{PASSING_TEST}; sleep 200")
        self.assertEqual(self.check("--seconds", "16"), 1)
        kernels, *others = self.outcomes()
        self.assertRegex(kernels, "FAILED   kernels: 1 tests passed.* limit of [1-4] s")
        self.assertEqual([line.split()[0] for line in others], ["passed"] * 3)

    def test_the_deadline_covers_the_build(self):
        self.fake("cmake", '[ "$1" != --build ] || sleep 200')
        self.assertEqual(self.check("--seconds", "4"), 1)
        first, *_, last, _ = self.outcomes()
        self.assertIn("kernels: not built: stopped at its limit", first)
        self.assertIn("corpus: not built: no time was left", last)

    def test_the_deadline_covers_the_corpus(self):
        self.fake("serrate-gpu-corpus", "sleep 200")
        self.assertEqual(self.check("--seconds", "4", "corpus"), 1)
        self.assertIn("0 programs match, 1 failed, 2 not run", self.outcomes()[0])

    def test_a_run_that_is_ended_tells_what_it_learned(self):
        self.fake("serrate-gpu-corpus", f'case "$2" in */b) {HANG};; esac; {MATCHING_PROGRAM}')
        with self.start() as script:
            wait_for((self.home / "child").exists)
            self.assertEqual(len(self.outcomes()), 2)
            self.assertIn("started  corpus", self.read("summary.txt"))
            self.assertIn("`a` | matches", self.read("corpus.md"))
            script.terminate()
        self.assertEqual(script.returncode, 1)
        self.assertIn("stopped by a signal", self.read("summary.txt"))
        self.wait_for_the_end_of_the_hang()

    def test_what_does_not_build_or_tests_nothing_fails_only_its_step(self):
        self.fake("cmake", 'case "$*" in *CubScan*) exit 2;; esac')
        self.fake("GpuKernelTests", 'echo "[  PASSED  ] 0 tests."')
        self.assertEqual(self.check(), 1)
        self.assertEqual([line[:6] for line in self.outcomes()], ["FAILED"] * 2 + ["passed"] * 2)

    def test_building_only(self):
        self.assertEqual(self.check("--build-only", "runtime"), 0)
        self.assertEqual(self.outcomes(), ["built    runtime"])
        self.assertNotIn("\nGpuTests", self.calls())

    def test_bad_arguments_start_nothing(self):
        for arguments in (["kernel"], ["--seconds", "8m"], ["--seconds"], ["--output", ""]):
            self.assertEqual(self.check(*arguments), 1)
        self.assertFalse(self.output.exists())


if __name__ == "__main__":
    unittest.main()
