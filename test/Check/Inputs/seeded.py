import subprocess
import unittest

import numpy as np
from harness import CommandTest, sharded


class Seeding(CommandTest):
    def seeded(self, arguments, body, result, *flags):
        """The seeded arguments, and then the value of %result."""
        types = ", ".join([*arguments.values(), result])
        program = f"""func.func @main({", ".join(f"%{n}: {t}" for n, t in arguments.items())})
            -> ({types}) {{
          %zero = arith.constant 0.0 : f32
          {body}
          return {", ".join(f"%{name}" for name in arguments)}, %result : {types} }}"""
        return self.results(program, "--check", *flags)

    def test_lengths_fill_their_values(self):
        arguments = {"lengths": "tensor<40xi32>", "values": "tensor<300xf32>"}
        body = """%o = serrate.cumsum complete %lengths : tensor<40xi32> -> tensor<41xi32>
          %result = serrate.jagged_to_padded %values offsets [%o] widths [9] padding %zero
              : tensor<300xf32>, tensor<41xi32> -> tensor<40x9xf32>"""
        first, again, other = (
            self.seeded(arguments, body, "tensor<40x9xf32>", "--seed", seed) for seed in "112"
        )
        lengths = first[0]
        self.assertEqual((lengths.sum(), lengths.min()), (300, 0))
        self.assertGreater(lengths.max(), 9)
        self.same(first, again)
        self.assertFalse(np.array_equal(lengths, other[0]))

    def test_dynamic_levels_chain(self):
        arguments = {"outer": "tensor<?xi64>", "inner": "tensor<?xi64>", "values": "tensor<?xf32>"}
        body = """%result = serrate.jagged_to_padded %values offsets [%outer, %inner] widths [2, 3]
            padding %zero : tensor<?xf32>, tensor<?xi64>, tensor<?xi64> -> tensor<?x2x3xf32>"""
        outer, inner, values, _ = self.seeded(arguments, body, "tensor<?x2x3xf32>")
        self.assertEqual((outer[-1], inner[-1]), (len(inner) - 1, len(values)))

    def test_offsets_are_one_longer_than_their_rows(self):
        arguments = {"offsets": "tensor<?xi32>", "padded": "tensor<?x4xf32>", "total": "index"}
        body = """%result = serrate.padded_to_jagged %padded offsets [%offsets] total %total
            : tensor<?x4xf32>, tensor<?xi32> -> tensor<?xf32>"""
        offsets, padded, total, _ = self.seeded(arguments, body, "tensor<?xf32>")
        self.assertEqual((len(offsets), offsets[-1]), (len(padded) + 1, total))

    def test_each_key_fits(self):
        arguments = {"lengths": "tensor<3x5xi32>", "values": "tensor<20xf32>"}
        body = """%all = serrate.cumsum complete %lengths : tensor<3x5xi32> -> tensor<3x6xi32>
          %o = tensor.extract_slice %all[1, 0] [1, 6] [1, 1] : tensor<3x6xi32> to tensor<6xi32>
          %result = serrate.jagged_to_padded %values offsets [%o] widths [4] padding %zero
              : tensor<20xf32>, tensor<6xi32> -> tensor<5x4xf32>"""
        self.assertEqual(self.seeded(arguments, body, "tensor<5x4xf32>")[0][1].sum(), 20)

    def test_indices_cover_their_table(self):
        arguments = {"ids": "tensor<500xi32>", "table": "tensor<30xf32>", "other": "tensor<9xi8>"}
        body = """%result = serrate.gather %table[%ids] dims [-1] index_dims [0]
            : tensor<30xf32>, tensor<500xi32> -> tensor<500xf32>"""
        ids, _, other, _ = self.seeded(arguments, body, "tensor<500xf32>")
        self.assertEqual(set(ids), set(range(30)))
        self.assertLessEqual(set(other), set(range(8)))

    def test_deep_programs_keep_their_scale(self):
        square = "tensor<64x64xf32>"
        arguments = {"h0": square, "variance": square, **{f"w{i}": square for i in range(40)}}
        body = f"%init = arith.constant dense<0.0> : {square}\n"
        for i in range(40):
            body += f"""%h{i + 1} = linalg.matmul ins(%h{i}, %w{i} : {square}, {square})
                outs(%init : {square}) -> {square}\n"""
        body += f"""%scale = math.rsqrt %variance : {square}
                    %result = arith.mulf %h40, %scale : {square}"""
        self.assertTrue(0.1 < self.seeded(arguments, body, square)[-1].std() < 10)

    def test_dynamic_sizes_fit_each_other(self):
        arguments = {"a": "tensor<?xf32>", "b": "tensor<?xf32>", "both": "tensor<?xf32>"}
        body = """%joined = tensor.concat dim(0) %a, %b
              : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
          %result = arith.addf %joined, %both : tensor<?xf32>"""
        a, b, both, _ = self.seeded(arguments, body, "tensor<?xf32>")
        self.assertEqual(len(a) + len(b), len(both))

    def test_example_shapes_are_used_but_do_not_bind(self):
        program = """func.func @main(%x: tensor<?x2xf32> {serrate.example_shape = array<i64: 6, 2>})
            -> tensor<?x2xf32> { return %x : tensor<?x2xf32> }"""
        self.assertEqual(self.results(program, "--check")[0].shape, (6, 2))
        other = [np.ones((9, 2), "f4")]
        self.same(self.results(program, "--check", inputs=other), other)


class Partitioned(CommandTest):
    def check(self, arguments, body, result):
        """The partitioned program must get the inputs that its source gets."""
        source = f"""serrate.mesh @mesh <data = 2, model = 2>
          func.func @main({arguments}) -> {result} {{
            %zero = arith.constant 0.0 : f32
            {body}
            return %result : {result} }}"""
        partitioned = subprocess.check_output(
            ["serrate-opt", "--serrate-spmd"], input=source, text=True
        )
        np.testing.assert_allclose(self.results(partitioned), self.results(source), atol=1e-5)

    def test_lengths_fill_their_values(self):
        for values in ("", sharded("[{data}, {}]"), sharded("[{}, {}]")):
            self.check(
                f"%lengths: tensor<8xi32> {sharded('[{data}]')}, %v: tensor<12x4xf32> {values}",
                """%o = serrate.cumsum complete %lengths : tensor<8xi32> -> tensor<9xi32>
                %result = serrate.segment_reduce sum %v offsets [%o]
                    : tensor<12x4xf32>, tensor<9xi32> -> tensor<8x4xf32>""",
                "tensor<8x4xf32>",
            )

    def test_levels_chain(self):
        self.check(
            f"""%outer: tensor<6xi64> {sharded("[{data} fenceposts]")}, %inner: tensor<12xi64>,
                %v: tensor<17xf32>""",
            """%result = serrate.jagged_to_padded %v offsets [%outer, %inner] widths [3, 4]
                padding %zero : tensor<17xf32>, tensor<6xi64>, tensor<12xi64>
                -> tensor<5x3x4xf32>""",
            "tensor<5x3x4xf32>",
        )

    def test_keys_that_are_split(self):
        self.check(
            f"%lengths: tensor<3x10xi32> {sharded('[{model}, {data}]')}, %v: tensor<22xf32>",
            """%all = serrate.cumsum complete %lengths : tensor<3x10xi32> -> tensor<3x11xi32>
            %o = tensor.extract_slice %all[1, 0] [1, 11] [1, 1] : tensor<3x11xi32> to tensor<11xi32>
            %result = serrate.jagged_to_padded %v offsets [%o] widths [3] padding %zero
                : tensor<22xf32>, tensor<11xi32> -> tensor<10x3xf32>""",
            "tensor<10x3xf32>",
        )

    def test_weights_are_scaled_by_their_whole_fan_in(self):
        self.check(
            f"%x: tensor<4x9xf32>, %w: tensor<9x4xf32> {sharded('[{model}, {}]')}",
            """%init = arith.constant dense<0.0> : tensor<4x4xf32>
            %result = linalg.matmul ins(%x, %w : tensor<4x9xf32>, tensor<9x4xf32>)
                outs(%init : tensor<4x4xf32>) -> tensor<4x4xf32>""",
            "tensor<4x4xf32>",
        )

    def test_named_rows_that_nothing_uses_are_lengths(self):
        rows = sharded("[{data}]")[:-1] + ', serrate.rows = "j"}'
        self.check(
            f"%lengths: tensor<10xi32> {rows}, %v: tensor<22xf32> {sharded('[{data} by j]')}",
            "%result = arith.negf %v : tensor<22xf32>",
            "tensor<22xf32>",
        )


unittest.main()
