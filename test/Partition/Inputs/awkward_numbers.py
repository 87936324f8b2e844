"""Sharding turns no number into a NaN or an infinity, on even, uneven and empty shards."""

import unittest

import numpy as np
from harness import CommandTest
from known_faults import SPLIT, program

MESHES = ("x = 2", "x = 3", "x = 6")
LARGE = 60000


def total(element, size=4, body="{ arith.addf }", region=""):
    return f"""
      %zero = arith.constant dense<0.0> : tensor<{element}>
      %sum = linalg.reduce {body} ins(%x : tensor<{size}x{element}>)
          outs(%zero : tensor<{element}>) dimensions = [0] {region}"""


def halves(*values):
    return np.array(values, "f2")


class AwkwardNumbers(CommandTest):
    def gives(self, expected, arguments, result, body, *inputs):
        for mesh in MESHES:
            with self.subTest(mesh=mesh):
                text = program(arguments, [result], body, mesh)
                self.same(self.results(text, inputs=inputs), [expected])

    def scaled(self, expected, op, terms, factor):
        body = f"{total('f32')}\n%y = arith.{op} %sum, %factor : tensor<f32>"
        arguments = [("%x", "4xf32", SPLIT), ("%factor", "f32", "[]")]
        inputs = np.array(terms, "f4"), np.float32(factor)
        self.gives(expected, arguments, ("%y", "f32", None), body, *inputs)

    def test_a_sum_divided_by_zero_is_infinite(self):
        self.scaled(np.inf, "divf", [2, 0, 0, 0], 0)

    def test_a_sum_times_infinity_is_infinite(self):
        self.scaled(-np.inf, "mulf", [1, 0, 0, -2], np.inf)

    def test_terms_that_cancel_are_not_scaled_past_the_largest_float(self):
        self.scaled(0, "mulf", [8, 8, -8, -8], 2.0**126)

    def test_a_product_is_resolved_by_halves_before_its_sum(self):
        body = """
          %product = arith.mulf %x, %factors : tensor<12xf32>
          %zero = arith.constant dense<0.0> : tensor<f32>
          %y = linalg.reduce { arith.addf } ins(%product : tensor<12xf32>)
              outs(%zero : tensor<f32>) dimensions = [0]"""
        arguments = [("%x", "12xf32", "[{}], partial sum {x}"), ("%factors", "12xf32", "[{}]")]
        x, factors = np.arange(1, 13, dtype="f4"), np.ones(12, "f4")
        factors[5] = np.inf
        self.gives(np.inf, arguments, ("%y", "f32", None), body, x, factors)
        # Five sixths of the 48 bytes, and an all-reduce of one number.
        self.assertLess(self.report["bytes_sent"], 48)

    def test_f16_terms_may_pass_the_limit(self):
        x = halves(LARGE, LARGE, -LARGE, -LARGE + 32)
        self.gives(32, [("%x", "4xf16", SPLIT)], ("%sum", "f16", None), total("f16"), x)

    def test_f16_terms_of_a_matmul_stay_wide_through_views_and_sums(self):
        body = """
          %zero = arith.constant dense<0.0> : tensor<2x2xf16>
          %half = arith.constant dense<0.5> : tensor<4xf16>
          %product = linalg.matmul ins(%a, %b : tensor<2x4xf16>, tensor<4x2xf16>)
              outs(%zero : tensor<2x2xf16>) -> tensor<2x2xf16>
          %flat = tensor.collapse_shape %product [[0, 1]] : tensor<2x2xf16> into tensor<4xf16>
          %scaled = arith.mulf %flat, %half : tensor<4xf16>
          %y = serrate.scan sum %scaled along 0 : tensor<4xf16>"""
        arguments = [("%a", "2x4xf16", "[{}, {x}]"), ("%b", "4x2xf16", None)]
        a, b = halves(*[[400, 400, -400, -399]] * 2), np.full((4, 2), 400, "f2")
        self.gives([200, 400, 600, 800], arguments, ("%y", "4xf16", None), body, a, b)

    def test_f16_terms_of_a_scatter(self):
        body = """
          %zero = arith.constant dense<0.0> : tensor<2xf16>
          %ids = arith.constant dense<1> : tensor<4xi32>
          %y = serrate.scatter sum %x into %zero[%ids] dims [-1] index_dims [0]
              : tensor<4xf16> into tensor<2xf16>, tensor<4xi32>"""
        x = halves(LARGE, LARGE, -LARGE, -LARGE + 32)
        self.gives([0, 32], [("%x", "4xf16", SPLIT)], ("%y", "2xf16", None), body, x)

    def test_a_relayed_f16_sum_passes_its_running_value_in_f32(self):
        region = """(%term: f16, %running: f16) {
            %more = arith.addf %running, %term : f16
            %known = arith.cmpf ord, %term, %term : f16
            %next = arith.select %known, %more, %running : f16
            linalg.yield %next : f16
          }"""
        x = halves(LARGE, LARGE, np.nan, -LARGE)
        body = total("f16", body="", region=region)
        self.gives(LARGE, [("%x", "4xf16", SPLIT)], ("%sum", "f16", None), body, x)

    def test_an_f16_softmax_may_be_longer_than_f16_counts(self):
        shape = "131072xf16"
        body = f"""%y = linalg.softmax dimension(0) ins(%x : tensor<{shape}>)
            outs(%x : tensor<{shape}>) -> tensor<{shape}>"""
        x = np.zeros(2**17, "f2")
        text = program([("%x", shape, SPLIT)], [("%y", shape, None)], body)
        self.same(self.results(text, "--check", inputs=[x]), [x + 2**-17])

    def test_rows_of_a_padded_f16_sum_may_pass_the_limit(self):
        body = """
          %none = arith.constant 0.0 : f16
          %zero = arith.constant dense<0.0> : tensor<f16>
          %padded = serrate.jagged_to_padded %x offsets [%offsets] widths [3] padding %none
              : tensor<4xf16>, tensor<3xi32> -> tensor<2x3xf16>
          %y = linalg.reduce { arith.addf } ins(%padded : tensor<2x3xf16>)
              outs(%zero : tensor<f16>) dimensions = [0, 1]"""
        arguments = [("%x", "4xf16", None), ("%offsets", "3xi32", "[{x} fenceposts]")]
        inputs = halves(LARGE, LARGE, -LARGE, -LARGE + 32), np.array([0, 2, 4], "i4")
        self.gives(32, arguments, ("%y", "f16", None), body, *inputs)

    def scanned(self, expected, combiner, element, x):
        shape = f"{len(x)}x{element}"
        for direction, order in (("", 1), ("reverse", -1)):
            body = f"%y = serrate.scan {combiner} %x along 0 {direction} : tensor<{shape}>"
            result = ("%y", shape, None)
            self.gives(expected[::order], [("%x", shape, SPLIT)], result, body, x[::order])

    def test_a_running_f16_sum_carries_in_f32(self):
        x = halves(-LARGE, 0, LARGE, LARGE)
        self.scanned([-LARGE, -LARGE, 0, LARGE], "sum", "f16", x)

    def test_a_running_product_stays_zero(self):
        x = np.array([2, 0, 1e300, 1e300, 1e300])
        self.scanned([2, 0, 0, 0, 0], "product", "f64", x)

    def test_a_partial_f16_result_whose_terms_do_not_fit_is_refused(self):
        result = ("%sum", "f16", "[], partial sum {x}")
        text = program([("%x", "4xf16", SPLIT)], [result], total("f16"))
        self.refused("too large for f16", text, inputs=[halves(LARGE, LARGE, -LARGE, -LARGE)])
        self.same(self.results(text, inputs=[halves(1, 2, 3, np.inf)]), [np.inf])
        self.assertEqual(self.report["bytes_sent"], 0)


if __name__ == "__main__":
    unittest.main()
