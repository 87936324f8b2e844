import unittest

import numpy as np
from harness import CommandTest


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


unittest.main()
