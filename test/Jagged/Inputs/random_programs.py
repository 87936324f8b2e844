"""Random chains of jagged ops under random annotations. Usage: random_programs.py FIRST END."""

import random
import sys
import unittest

import numpy as np
from programs import JaggedTest, Program, numbers, offsets_of

AXES = ["{}", "{a}", "{a}", "{b}", "{a, b}", "{b, a}", "?"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        mesh = f"a = {self.pick([2, 3])}, b = {self.pick([1, 2])}"
        self.batch = self.pick([0, 1, 4, 7, 12])
        # MLIR refuses static slices of an empty dimension.
        self.p = Program(mesh, dynamic=self.pick([False, False, True]) or self.batch == 0)

    def sharding(self, rank, is_offsets=False):
        if self.pick([True, False, False]):
            return None
        dims = [self.pick(AXES) for _ in range(rank)]
        if any("".join(dims).count(axis) > 1 for axis in "ab"):
            return self.sharding(rank, is_offsets)
        axes, local = dims[-1], ""
        if is_offsets and axes not in ("{}", "?"):
            dims[-1] += self.pick(["", " fenceposts"])
            local = self.pick(["", f", local {axes}"])
        return f"[{', '.join(dims)}]{local}"

    def argument(self, array, is_offsets=False):
        return self.p.argument(array, self.sharding(array.ndim, is_offsets))

    def constrain(self, value, is_offsets=False):
        sharding = self.pick([None, None, self.sharding(value.array.ndim, is_offsets)])
        return self.p.constrain(value, sharding) if sharding else value

    def lengths(self, count):
        return np.array([self.pick([0, 0, 1, 2, 5]) for _ in range(count)], np.int32)

    def offsets(self, lengths, start=0):
        p, keyed = self.p, np.stack([lengths[::-1], lengths])
        forms = [
            lambda: self.argument(offsets_of(lengths) + start, True),
            lambda: p.cumsum(self.argument(lengths)),
            lambda: p.key(self.constrain(p.cumsum(self.argument(keyed)), True), 1),
            lambda: p.cumsum(p.key(self.argument(keyed), 1)),
            lambda: p.key(self.argument(offsets_of(keyed), True), 1, squeeze=True),
        ]
        return self.constrain(self.pick(forms)(), True)

    def jagged(self, rows):
        offsets = self.offsets(self.lengths(rows), self.pick([0, 2]))
        return self.argument(numbers(offsets.array[-1] + self.pick([0, 3]), 3)), offsets

    def total(self, offsets):
        return self.pick([None, offsets.array[-1], offsets.array[-1] + 2])

    def step(self, values, offsets):
        p, width = self.p, self.pick([0, 1, 3])
        into = self.pick([offsets, None]) or self.offsets(self.lengths(self.batch))
        match self.pick(["unpad", "select", "concat", "levels", "reduce"]):
            case "unpad":
                padded = self.constrain(p.pad(values, [offsets], [width], self.pick([0, 4])))
                return p.unpad(padded, [into], self.total(into)), into
            case "select":
                rows = self.argument(self.lengths(self.batch) % max(self.batch, 1))
                starts = self.argument(self.lengths(self.batch) - 1)
                rows, starts = self.pick([None, rows]), self.pick([None, starts])
                return p.select(values, offsets, into, rows, starts, 3, self.total(into)), into
            case "concat":
                other, others = self.jagged(self.batch)
                both = p.elementwise("arith.addi", np.add, p.lengths(offsets), p.lengths(others))
                into = p.cumsum(both)
                return p.concat(values, offsets, other, others, into, self.total(into)), into
            case "levels":
                inner, inners = self.jagged(offsets.array[-1] + self.pick([0, 1]))
                padded = self.constrain(p.pad(inner, [offsets, inners], [width, 2], 1))
                self.result(p.reduce("arith.addf", padded, self.pick([[1], [2], [1, 2]])))
                self.result(p.unpad(padded, [offsets, inners], self.total(inners)))
            case "reduce":
                self.result(p.segment_reduce(self.pick(["sum", "max"]), values, offsets, width))
                self.result(p.positions(offsets, self.total(offsets)))
                self.result(offsets, True)
        return values, offsets

    def result(self, value, is_offsets=False):
        self.p.result(value, self.sharding(value.array.ndim, is_offsets))

    def generate(self):
        values, offsets = self.jagged(self.batch)
        for _ in range(4):
            values, offsets = self.step(self.constrain(values), offsets)
        self.result(values)
        return self.p


class RandomPrograms(JaggedTest):
    def test_against_numpy(self):
        for seed in range(*map(int, sys.argv[1:])):
            with self.subTest(seed=seed):
                self.run_program(Generator(seed).generate())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
