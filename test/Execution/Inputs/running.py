import unittest

import numpy as np
from harness import CommandTest, identity, sharded


def partitioned(local, whole, taken, given=None, body="", result="%x", more=""):
    """A program for two devices, as partitioning would have left it."""

    def attributes(sharding):
        return sharded(sharding)[:-1] + f", serrate.global_type = {whole}}}"

    return f"""module attributes {{serrate.stage = "partitioned"}} {{
      serrate.mesh @mesh <x = 2>
      func.func @main(%x: {local} {attributes(taken)}{more})
          -> ({local} {attributes(given or taken)}) {{
        {body}
        return {result} : {local}
    }} }}"""


PAD = f"""serrate.mesh @mesh <x = 4>
func.func @main(%offsets: tensor<9xi32> {sharded("[{x} fenceposts]")[:-1]}, serrate.rows = "j"}},
                %values: tensor<?xf32> {sharded("[{x} by j]")}) -> tensor<8x3xf32> {{
  %zero = arith.constant 0.0 : f32
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<?xf32>, tensor<9xi32> -> tensor<8x3xf32>
  return %padded : tensor<8x3xf32>
}}"""
OFFSETS = np.array([0, 1, 1, 1, 1, 5, 7, 8, 8], "i4")
VALUES = np.arange(1, 9, dtype="f4")
FOUR = np.array([1, 2, 3, 4], "i4")


class Partitioned(CommandTest):
    def test_bytes_and_time_are_those_of_one_execution(self):
        body = "%sum = serrate.all_reduce sum %x on @mesh {x} : tensor<4xi32>"
        program = partitioned(
            "tensor<4xi32>", "tensor<4xi32>", "[{}], partial sum {x}", "[{}]", body, "%sum"
        )
        self.same(self.results(program, "--repeat", "5", inputs=[FOUR]), [FOUR])
        self.assertEqual((self.report["bytes_sent"], self.report["devices"]), (16, 2))
        self.assertGreater(self.report["seconds"], 0)

    def test_a_dynamic_size_is_passed_on(self):
        body = """%n = arith.index_cast %size : index to i32
                  %y = linalg.fill ins(%n : i32) outs(%x : tensor<?xi32>) -> tensor<?xi32>"""
        size = ", %size: index {serrate.size_of = array<i64: 0, 0>}"
        program = partitioned("tensor<?xi32>", "tensor<?xi32>", "[{x}]", None, body, "%y", size)
        self.same(self.results(program, inputs=[FOUR[:3]]), [[3, 3, 3]])
        self.refused("size_of", program.replace("0, 0>", "0, 1>"))

    def test_replicas_must_agree(self):
        program = partitioned("tensor<4xi32>", "tensor<4xi32>", "[{}], partial sum {x}", "[{}]")
        self.refused("result0 should be the same on devices 0 and 1", program, inputs=[FOUR])
        self.refused("partitioned already", program, "--check")

    def test_a_signature_must_be_consistent(self):
        self.refused("sharding make", partitioned("tensor<4xi32>", "tensor<4xi32>", "[{x}]"))
        self.refused('"j"', partitioned("tensor<?xi32>", "tensor<4xi32>", "[{x} by j]"))


class Jagged(CommandTest):
    def test_each_devices_tokens(self):
        self.results(PAD, "--check", inputs=[OFFSETS, VALUES])
        tokens = {"name": "arg1", "dimension": 0, "rows": "j", "per_device": [1, 0, 6, 1]}
        self.assertEqual(self.report["tokens"], [tokens])
        self.assertIn(
            b"Tokens of j (arg1) per device: 1 0 6 1; the most is 3.00x the mean",
            self.start(PAD, inputs=[OFFSETS, VALUES]).stdout,
        )

    def test_bad_offsets_are_named_by_their_global_index(self):
        offsets = OFFSETS.copy()
        offsets[7] = 6
        self.refused("entry 7 of the offsets decreases: 6 after 7", PAD, inputs=[offsets, VALUES])
        self.refused("entry 7 of the offsets passes the end", PAD, inputs=[OFFSETS, VALUES[:7]])


class Comparing(CommandTest):
    def test_expect(self):
        program = identity("tensor<4xi32>", "tensor<8xf32>")
        np.savez(self.folder / "e.npz", result0=FOUR, result1=VALUES * np.float32(1.00001))
        flags = ("--expect", "e.npz", "--json")
        self.results(program, "--expect", "e.npz", inputs=[FOUR, VALUES])
        self.assertIs(self.report["matches_expected"], True)

        done = self.start(program, *flags, "--rtol", "0", inputs=[FOUR // 4 + FOUR, VALUES])
        self.assertEqual(done.returncode, 1)
        self.assertIn(b'"matches_expected": false', done.stdout)
        self.assertIn(b"result0 differs in 1 of 4 elements; the worst, at [3], is 5", done.stderr)
        self.assertIn(b"result1 differs in 8 of 8", done.stderr)

        done = self.start(program, "--expect", "in.npz", inputs=[FOUR, VALUES])
        self.assertEqual(done.returncode, 1)
        self.assertIn(b"no array named result0", done.stderr)

    def test_check_on_hundreds_of_devices(self):
        program = f"""serrate.mesh @mesh <x = 16, y = 20>
        func.func @main(%a: tensor<37x50xf32> {sharded("[{x}, {y}]")})
            -> (tensor<37x50xf32> {sharded("[{y, x}, {}]")}) {{ return %a : tensor<37x50xf32> }}"""
        self.results(program, "--check")
        self.assertEqual((self.report["matches_unsharded"], self.report["devices"]), (True, 320))
        self.refused("at most 8192 can run as threads", program.replace("= 16", "= 1600"))


class Failing(CommandTest):
    def test_dynamic_sizes_must_agree(self):
        program = """func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
          %sum = arith.addf %a, %b : tensor<?xf32>
          return %sum : tensor<?xf32> }"""
        done = self.start(program, inputs=[VALUES, VALUES[:5]])
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr.decode(), r"(?s)main.mlir:2:.*arg0 is \[8\], arg1 is \[5\]")

    def test_running_out_of_memory(self):
        program = """func.func @main(%n: index) -> tensor<?xi8> {
          %one = arith.constant 1 : i8
          %ones = tensor.splat %one[%n] : tensor<?xi8>
          return %ones : tensor<?xi8> }"""
        self.refused("main.mlir:.*out of memory", program, inputs=[np.int64(1 << 55)])
        self.refused("out of memory", identity(f"tensor<{1 << 55}xi8>"))

    def test_options(self):
        program = identity("f32")
        self.refused("--repeat must be", program, "--repeat", "0")
        self.refused("--threads must be", program, "--threads", "-1")
        self.refused("--rtol must be", program, "--rtol", "nan")
        self.refused("--expect needs a file name", program, "--expect=")

    def test_signatures_that_arrays_cannot_hold(self):
        self.refused("argument 1 of @main is 'tensor<2xi4>'", identity("f32", "tensor<2xi4>"))
        self.refused("no rank, so it can't be seeded", identity("tensor<*xf32>"))


unittest.main()
