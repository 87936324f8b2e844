"""Cases of the kinds that other sharding systems have got wrong, each with its right answer."""

import json
import subprocess
import unittest

import numpy as np
from harness import CommandTest, sharded

SPLIT = "[{x}]"
WHOLE = "[{}]"


def program(arguments, results, body, mesh="x = 2"):
    """Arguments and results are (name, shape and element type, sharding) triples."""

    def typed(shape, sharding):
        return f"tensor<{shape}> {sharded(sharding) if sharding else ''}"

    return f"""serrate.mesh @mesh <{mesh}>
      func.func @main({", ".join(f"{name}: {typed(*rest)}" for name, *rest in arguments)})
          -> ({", ".join(typed(*rest) for _, *rest in results)}) {{
        {body}
        return {", ".join(name for name, _, _ in results)}
            : {", ".join(f"tensor<{shape}>" for _, shape, _ in results)}
      }}"""


def reduce(name, combiner, source, size, initial="0.0"):
    return f"""
      {name}.init = arith.constant dense<{initial}> : tensor<f32>
      {name} = linalg.reduce {{ arith.{combiner} }} ins({source} : tensor<{size}xf32>)
          outs({name}.init : tensor<f32>) dimensions = [0]"""


def with_number(name, op, source, number):
    return f"""
      {name}.number = arith.constant dense<{number:.1f}> : tensor<f32>
      {name} = arith.{op} {source}, {name}.number : tensor<f32>"""


def spread(name, source):
    return f"""
      {name}.init = tensor.empty() : tensor<4xf32>
      {name} = linalg.broadcast ins({source} : tensor<f32>) outs({name}.init : tensor<4xf32>)
          dimensions = [0]"""


def floats(*values):
    return np.array(values, "f4")


MINUS_INFINITY = "0xFF800000"
ARGMAX = f"""
  %low = arith.constant dense<{MINUS_INFINITY}> : tensor<f32>
  %none = arith.constant dense<0> : tensor<i64>
  %max, %at = linalg.generic {{
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}}
      ins(%x : tensor<4xf32>) outs(%low, %none : tensor<f32>, tensor<i64>) {{
  ^bb0(%entry: f32, %best: f32, %where: i64):
    %i = linalg.index 0 : index
    %here = arith.index_cast %i : index to i64
    %wins = arith.cmpf ogt, %entry, %best : f32
    %0 = arith.select %wins, %entry, %best : f32
    %1 = arith.select %wins, %here, %where : i64
    linalg.yield %0, %1 : f32, i64
  }} -> (tensor<f32>, tensor<i64>)"""


class KnownFaults(CommandTest):
    def gives(self, expected, text, *inputs, sent=None):
        self.same(self.results(text, "--check", inputs=inputs), expected)
        if sent is not None:
            self.assertEqual(self.report["bytes_sent"], sent)

    def scalar_of(self, expected, body, values, sent=None, element="f32"):
        text = program([("%x", f"{len(values)}xf32", SPLIT)], [("%y", element, "[]")], body)
        self.gives([expected], text, values, sent=sent)

    def collectives(self):
        plan = subprocess.check_output(["serrate", "plan", "main.mlir", "--json"], cwd=self.folder)
        return [collective["kind"] for collective in json.loads(plan)["collectives"]]

    def shards(self, shape, mesh, placements):
        flags = ["--shape", shape, "--mesh", mesh, "--placements", placements, "--json"]
        return json.loads(subprocess.check_output(["serrate", "layout", *flags]))["shards"]

    def gathers(self, size, sharding, mesh):
        values = np.arange(size, dtype="f4")
        shape = f"{size}xf32"
        text = program([("%x", shape, sharding)], [("%x", shape, WHOLE)], "", mesh)
        self.gives([values], text, values)

    def test_a_scalar_added_to_a_pending_sum_counts_once(self):
        body = reduce("%sum", "addf", "%x", 4) + with_number("%y", "addf", "%sum", 10)
        self.scalar_of(20, body, floats(1, 2, 3, 4))

    def test_a_scalar_added_to_a_norm(self):
        body = f"""%squares = arith.mulf %x, %x : tensor<2xf32>
          {reduce("%sum", "addf", "%squares", 2)}
          %norm = math.sqrt %sum : tensor<f32>
          {with_number("%y", "addf", "%norm", 1)}"""
        self.scalar_of(6, body, floats(3, 4))

    def test_a_mean_over_uneven_and_empty_shards_is_one_scalar_all_reduce(self):
        for mean, values in ((4, floats(1, 2, 9)), (7, floats(7))):
            count = len(values)
            body = reduce("%sum", "addf", "%x", count) + with_number("%y", "divf", "%sum", count)
            self.scalar_of(mean, body, values, sent=4)
            self.assertEqual(self.collectives(), ["all_reduce"])

    def test_the_index_of_a_maximum_is_global(self):
        results = [("%max", "f32", "[]"), ("%at", "i64", "[]")]
        text = program([("%x", "4xf32", SPLIT)], results, ARGMAX)
        self.gives([9, 2], text, floats(3, 1, 9, 2))
        self.gives([9, 3], text, floats(3, 8, 1, 9))

    def test_flattening_uneven_rows_moves_one_element(self):
        body = "%y = tensor.collapse_shape %x [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>"
        text = program([("%x", "3x2xf32", "[{x}, {}]")], [("%y", "6xf32", SPLIT)], body)
        values = np.arange(6, dtype="f4")
        self.gives([values], text, values.reshape(3, 2), sent=4)

    def test_a_reshape_across_a_split_inner_dimension(self):
        body = """%shape = arith.constant dense<[6, 2]> : tensor<2xindex>
          %y = tensor.reshape %x(%shape) : (tensor<3x4xf32>, tensor<2xindex>) -> tensor<6x2xf32>"""
        text = program([("%x", "3x4xf32", "[{}, {x}]")], [("%y", "6x2xf32", "[{x}, {}]")], body)
        values = np.arange(12, dtype="f4")
        self.gives([values.reshape(6, 2)], text, values.reshape(3, 4))

    def test_two_axes_on_one_dimension_gather_in_order(self):
        strided = "_StridedShard(0, sf=2), Shard(0)"
        shards = self.shards("12", "3,2", strided)
        self.assertEqual(shards, [[[2], [offset]] for offset in (0, 6, 2, 8, 4, 10)])
        self.assertEqual(self.shards("13", "3,2", strided)[-2:], [[[1], [6]], [[2], [11]]])
        for size in (12, 13, 7):
            self.gathers(size, "[{tp, dp}]", "dp = 3, tp = 2")

    def test_shard_sizes_that_the_user_chose(self):
        text = f"""serrate.mesh @mesh <x = 2>
          func.func @main(%lengths: tensor<2xi32> {{serrate.rows = "j0"}},
                          %x: tensor<3xf32> {sharded("[{x} by j0]")})
              -> (tensor<3xf32> {sharded(WHOLE)}) {{
            return %x : tensor<3xf32>
          }}"""
        self.gives([[1, 2, 3]], text, np.array([1, 2], "i4"), floats(1, 2, 3))

    def test_a_cumulative_sum_sends_one_total_per_device(self):
        for body, element, sent in (
            ("%y = serrate.scan sum %x along 0 : tensor<4xf32>", "f32", 4),
            ("%y = serrate.cumsum inclusive %x : tensor<4xi64> -> tensor<4xi64>", "i64", 8),
        ):
            text = program([("%x", f"4x{element}", SPLIT)], [("%y", f"4x{element}", SPLIT)], body)
            values = np.array([1, 2, 3, 4], f"{element[0]}{sent}")
            self.gives([[1, 3, 6, 10]], text, values, sent=sent)

    def test_concatenation_with_an_unused_axis(self):
        arguments = [("%a", "2xf32", SPLIT), ("%b", "4xf32", SPLIT)]
        body = "%y = tensor.concat dim(0) %a, %b : (tensor<2xf32>, tensor<4xf32>) -> tensor<6xf32>"
        text = program(arguments, [("%y", "6xf32", SPLIT)], body, "x = 2, y = 2")
        self.gives([[1, 2, 3, 4, 5, 6]], text, floats(1, 2), floats(3, 4, 5, 6))

    def test_a_clamped_dynamic_slice_is_one_window(self):
        arguments = [("%x", "6xf32", SPLIT), ("%start", "i32", None)]
        body = """%given = tensor.extract %start[] : tensor<i32>
          %wide = arith.index_cast %given : i32 to index
          %limit = arith.constant 2 : index
          %at = arith.minsi %wide, %limit : index
          %y = tensor.extract_slice %x[%at] [4] [1] : tensor<6xf32> to tensor<4xf32>"""
        text = program(arguments, [("%y", "4xf32", SPLIT)], body)
        self.gives([[12, 13, 14, 15]], text, np.arange(10, 16, dtype="f4"), np.int32(5))

    def test_replicated_to_split_on_two_axes_sends_nothing(self):
        text = program([("%x", "4xf32", WHOLE)], [("%x", "4xf32", SPLIT)], "", "x = 2, y = 2")
        self.gives([[0, 1, 2, 3]], text, floats(0, 1, 2, 3), sent=0)
        self.assertEqual(self.collectives(), [])
        self.assertEqual(self.shards("4", "2,2", "Shard(0),R"), [[[2], [i]] for i in (0, 0, 2, 2)])

    def test_a_short_dimension_split_twice(self):
        shards = self.shards("2", "2,2", "Shard(0),Shard(0)")
        self.assertEqual(shards, [[[1], [0]], [[0], [2]], [[1], [1]], [[0], [2]]])
        self.gathers(2, "[{x, y}]", "x = 2, y = 2")

    def test_a_clamp_of_a_pending_sum(self):
        body = reduce("%sum", "addf", "%x", 4) + with_number("%y", "minimumf", "%sum", 5)
        self.scalar_of(5, body, floats(1, 2, 3, 4))

    def test_softmax_takes_the_maximum_of_the_maxima(self):
        written_out = f"""{reduce("%max", "maximumf", "%x", 4, MINUS_INFINITY)}
          {spread("%maxima", "%max")}
          %shifted = arith.subf %x, %maxima : tensor<4xf32>
          %powers = math.exp %shifted : tensor<4xf32>
          {reduce("%sum", "addf", "%powers", 4)}
          {spread("%sums", "%sum")}
          %y = arith.divf %powers, %sums : tensor<4xf32>"""
        named = """%init = tensor.empty() : tensor<4xf32>
          %y = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%init : tensor<4xf32>)
              -> tensor<4xf32>"""
        for body in (written_out, named):
            text = program([("%x", "4xf32", SPLIT)], [("%y", "4xf32", SPLIT)], body)
            self.gives([[0.25] * 4], text, floats(200, 200, 200, 200), sent=8)

    def test_shuffling_within_rows_needs_no_collective(self):
        arguments = [("%x", "2x2xf32", "[{x}, {}]"), ("%order", "2x2xi32", None)]
        body = """%y = tensor.generate {
          ^bb0(%row: index, %column: index):
            %given = tensor.extract %order[%row, %column] : tensor<2x2xi32>
            %from = arith.index_cast %given : i32 to index
            %entry = tensor.extract %x[%row, %from] : tensor<2x2xf32>
            tensor.yield %entry : f32
          } : tensor<2x2xf32>"""
        text = program(arguments, [("%y", "2x2xf32", "[{x}, {}]")], body)
        order = np.array([[1, 0], [1, 0]], "i4")
        self.gives([[[2, 1], [4, 3]]], text, floats([1, 2], [3, 4]), order, sent=0)
        self.assertEqual(self.collectives(), [])

    def test_a_negative_dimension_is_the_same_dimension(self):
        body = """%y = serrate.constrain %x : tensor<2x4xf32>
          to #serrate.placements<@mesh, [Shard(-1)]>"""
        text = program([("%x", "2x4xf32", "[{}, {x}]")], [("%y", "2x4xf32", None)], body)
        values = np.arange(8, dtype="f4").reshape(2, 4)
        self.gives([values], text, values, sent=0)
        self.assertEqual(self.collectives(), [])

    def test_uneven_shards_gather(self):
        self.gathers(5, SPLIT, "x = 2")

    def test_a_cast_comes_after_a_pending_sum(self):
        body = reduce("%sum", "addf", "%x", 2)
        body += "\n%y = arith.fptosi %sum : tensor<f32> to tensor<i64>"
        self.scalar_of(1, body, floats(0.5, 0.5), element="i64")

    def test_a_maximum_with_an_empty_shard(self):
        self.scalar_of(-7, reduce("%y", "maximumf", "%x", 1, MINUS_INFINITY), floats(-7))


if __name__ == "__main__":
    unittest.main()
