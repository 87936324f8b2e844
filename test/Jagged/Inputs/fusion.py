"""Each program is run with its rows split, and must normalize to one that pads nothing."""

import unittest

import numpy as np
from programs import JaggedTest, Program, ints, numbers, offsets_of

LENGTHS = ints(3, 0, 5, 0, 0, 0, 2, 7, 1, 4)
INNER = np.arange(22, dtype=np.int32) % 4


class Fusion(JaggedTest):
    def start_program(self, dynamic=False):
        p = Program(dynamic=dynamic)
        return p, p.cumsum(p.argument(LENGTHS, "[{data}]"))

    def check(self, p, offsets_tensors=1, paddings=0):
        normal = self.transform(p.text, "--serrate-normalize")
        self.assertEqual(normal.count("serrate.jagged_to_padded"), paddings, normal)
        self.run_program(p, sends=24 * offsets_tensors)

    def test_reductions_truncate_and_count_the_padding(self):
        for dynamic, width in ((False, 4), (True, 4), (True, 0)):
            with self.subTest(dynamic=dynamic, width=width):
                p, offsets = self.start_program(dynamic)
                floats = p.argument(numbers(22, 2))
                whole = p.argument(numbers(22, dtype=np.int8))
                for name, values, padding, initial in (
                    ("arith.addf", floats, 0, 1),
                    ("arith.addf", floats, np.inf, 0),
                    ("arith.maximumf", floats, -np.inf, -np.inf),
                    ("arith.minimumf", floats, 2, np.inf),
                    ("arith.addi", whole, 100, 0),
                    ("arith.maxsi", whole, -3, -128),
                ):
                    padded = p.pad(values, [offsets], [width], padding)
                    p.result(p.reduce(name, padded, [1], initial))
                self.check(p)

    def test_a_maximum_that_skips_nans(self):
        p, offsets = self.start_program()
        values = numbers(22, 2)
        values[:4] = np.nan
        padded = p.pad(p.argument(values), [offsets], [3], np.nan)
        p.result(p.reduce("arith.maxnumf", padded, [1], -np.inf))
        self.check(p)

    def test_any_and_all(self):
        p, offsets = self.start_program()
        bits = p.argument(numbers(22, 3) > 0)
        for padding in (False, True):
            p.result(p.reduce("arith.ori", p.pad(bits, [offsets], [3], padding), [1], False))
            p.result(p.reduce("arith.andi", p.pad(bits, [offsets], [3], padding), [1], True))
        self.check(p)

    def test_unsigned_extremes(self):
        p, offsets = self.start_program()
        values = p.argument(numbers(22, 3, dtype=np.int8))
        for name, reduce, initial in (("maxsi", np.max, 0), ("minsi", np.min, -1)):
            padded = p.pad(values, [offsets], [3], 5)
            result = p.reduce(f"arith.{name}", padded, [1], initial)
            p.lines[-1] = p.lines[-1].replace("si }", "ui }")
            result.array = reduce(padded.array.view(np.uint8), axis=1).view(np.int8)
            p.result(result)
        self.check(p)

    def test_elementwise_ops_and_weights(self):
        p, offsets = self.start_program()
        values, weights = p.argument(numbers(22, 3)), p.argument(numbers(22))

        def pad(jagged, padding):
            return p.pad(jagged, [offsets], [4], padding)

        padded = pad(values, 3)
        squares = p.elementwise("arith.mulf", np.multiply, padded, padded)
        p.result(p.reduce("arith.addf", p.elementwise("arith.negf", np.negative, squares), [1, 2]))
        p.result(p.einsum("bwd,bw->db", pad(values, 0), pad(weights, 0)))
        p.result(p.einsum("bwd,bwd->b", pad(values, 2), pad(values, 5)))
        p.result(p.unpad(p.elementwise("math.absf", np.abs, pad(values, 1)), [offsets], 22))
        self.check(p)

    def test_reductions_of_several_levels(self):
        for dims, paddings in (([1, 2], 0), ([1], 1), ([2, 3], 1)):
            with self.subTest(dims):
                p, offsets = self.start_program(dynamic=paddings == 0)
                levels = [offsets, p.argument(offsets_of(INNER))]
                values = p.argument(numbers(INNER.sum(), 2))
                p.result(p.reduce("arith.addf", p.pad(values, levels, [4, 2], 3), dims))
                p.result(p.reduce("arith.maximumf", p.pad(values, levels, [4, 2], 1), dims, -99))
                self.check(p, 2, 2 * paddings)

    def test_unpadding_truncates(self):
        for dynamic in (False, True):
            p, offsets = self.start_program(dynamic)
            others = p.cumsum(p.argument(LENGTHS[::-1].copy()))
            values = p.argument(numbers(22, 2))
            for into, padding, total in (
                (offsets, 7, 22),
                (others, 0, None),
                (others, 7, None),
                (others, 7, 25),
            ):
                p.result(p.unpad(p.pad(values, [offsets], [4], padding), [into], total))
            self.check(p, 2)

    def test_unpadding_to_offsets_of_another_type(self):
        p = Program(None)
        padded = p.pad(p.argument(numbers(22)), [p.argument(offsets_of(LENGTHS))], [4], 7)
        p.result(p.unpad(padded, [p.argument(np.arange(11) * 3)]))
        self.check(p)

    def test_unpadding_of_several_levels(self):
        p, offsets = self.start_program()
        middle = p.argument(offsets_of(INNER))
        lengths = np.arange(INNER.sum(), dtype=np.int32) % 3
        inner, other = p.cumsum(p.argument(lengths)), p.cumsum(p.argument(2 - lengths))
        values = p.argument(numbers(lengths.sum(), 2))
        for into in (inner, other):
            padded = p.pad(values, [offsets, middle, inner], [4, 2, 1], 7)
            p.result(p.unpad(padded, [offsets, middle, into]))
        self.check(p, 4)

    def test_a_width_that_no_memory_would_hold(self):
        p, offsets = self.start_program(dynamic=True)
        padded = p.pad(p.argument(numbers(22, 2)), [offsets], [7])
        p.result(p.reduce("arith.addf", padded, [1]))
        p.result(p.unpad(padded, [offsets]))
        p.inputs[2] = np.int64(2**40)
        self.check(p)


unittest.main()
