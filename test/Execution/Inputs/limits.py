"""A limit of the process is a plain error, which leaves no file."""

import os
import resource
import subprocess
import unittest

from harness import CommandTest, identity

MEGABYTE = 1 << 20
# The size of OpenBLAS's own pool would make the memory that a run needs depend on the machine.
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


class Limits(CommandTest):
    def limited(self, kind, limit, *command):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=ENVIRONMENT | {"TMPDIR": str(self.folder)},
            preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)),
            capture_output=True,
            text=True,
            timeout=120,
        )

    def check_plain(self, done, cause):
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr, cause)
        self.assertNotRegex(done.stderr, "bug|Stack dump")
        self.assertEqual(os.listdir(self.folder), ["main.mlir"])

    def find_lowest_limit(self):
        """Below this much memory, the system can't even load the libraries."""
        limit = 1024 * MEGABYTE
        for step in (512, 256, 128, 64, 32, 16, 8, 4, 2):
            lower = limit - step * MEGABYTE
            if self.limited(resource.RLIMIT_AS, lower, "serrate", "--version").returncode == 0:
                limit = lower
        return limit

    def test_size_of_a_file(self):
        (self.folder / "main.mlir").write_text(identity(*["tensor<999xf32>"] * 40))
        for command in [
            "serrate run main.mlir -o out.npz",
            "serrate run main.mlir -o out.safetensors",
            "serrate plan main.mlir -o out.txt",
            "serrate plan main.mlir --html out.html",
            "serrate compile main.mlir -o libout.so",
            "serrate-opt main.mlir -o out.mlir",
        ]:
            done = self.limited(resource.RLIMIT_FSIZE, 512, *command.split())
            self.check_plain(done, "error: cannot write .*File too large")

    def test_a_full_disk(self):
        (self.folder / "main.mlir").write_text(identity("f32"))
        for command in [
            "serrate run main.mlir -o /dev/full",
            "serrate plan main.mlir --html out.html --json -o /dev/full",
            "serrate-opt main.mlir -o /dev/full",
        ]:
            done = self.limited(resource.RLIMIT_FSIZE, resource.RLIM_INFINITY, *command.split())
            self.check_plain(done, "error: cannot write .*No space left")

    def test_memory_at_every_stage(self):
        chain = "".join(f"%v{i + 1} = math.exp %v{i} : tensor<9xf32>\n" for i in range(300))
        (self.folder / "main.mlir").write_text(
            f"""func.func @main(%v0: tensor<9xf32>) -> tensor<9xf32> {{
              {chain} return %v300 : tensor<9xf32> }}"""
        )
        limit = self.find_lowest_limit()
        command = ("serrate", "run", "main.mlir", "-o", "out.npz")
        failures = 0
        while (done := self.limited(resource.RLIMIT_AS, limit, *command)).returncode != 0:
            self.check_plain(done, "error: .*(memory|thread)")
            failures += 1
            limit += MEGABYTE * (1 + failures // 4)
        self.assertGreater(failures, 0)

    def test_no_room_for_the_buffer_of_a_matmul(self):
        square = "tensor<256x256xf32>"
        (self.folder / "main.mlir").write_text(
            f"""func.func @main(%x: {square}) -> {square} {{
              %y = linalg.matmul ins(%x, %x : {square}, {square}) outs(%x : {square}) -> {square}
              return %y : {square} }}"""
        )
        limit = self.find_lowest_limit() + 96 * MEGABYTE
        done = self.limited(resource.RLIMIT_AS, limit, "serrate", "run", "main.mlir", "--threads=1")
        self.check_plain(done, "out of memory: no room for OpenBLAS")


unittest.main()
