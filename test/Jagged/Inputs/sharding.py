import itertools
import unittest

import numpy as np
from programs import JaggedTest, Program, ints, numbers, offsets_of

# On 4 devices the rows go 3, 3, 3, 1, and the second device has no values.
LENGTHS = ints(3, 0, 5, 0, 0, 0, 2, 7, 1, 4)
OFFSETS = offsets_of(LENGTHS)
TOKENS = [8, 0, 10, 4]
# One i64 to each of the three other devices.
TOTALS = 24


class RowsAsArguments(JaggedTest):
    def round_trip(self, program, offsets, values):
        dense = program.pad(values, [offsets], [4], -1)
        program.result(dense)
        # Arithmetic whose result is needed too keeps the two ops from being fused.
        doubled = program.elementwise("arith.addf", np.add, dense, dense)
        program.result(doubled)
        program.result(program.unpad(doubled, [offsets], len(values.array)))

    def test_split_lengths_cut_the_values(self):
        for dynamic in (False, True):
            with self.subTest(dynamic=dynamic):
                p = Program(dynamic=dynamic)
                offsets = p.cumsum(p.argument(LENGTHS, "[{data}]"))
                self.round_trip(p, offsets, p.argument(numbers(22, 3)))
                self.run_program(p, "--check", sends=TOTALS)
                self.assertEqual(self.tokens("arg1"), TOKENS)
                self.assertEqual(self.tokens("result2"), TOKENS)

    def test_offsets_under_each_annotation(self):
        for sharding, sends in (
            ("[{data} fenceposts], local {data}", TOTALS),
            ("[{data} fenceposts]", TOTALS),
            ("[{data}]", TOTALS + 8),
            ("[{}]", TOTALS),
            (None, TOTALS),
        ):
            with self.subTest(sharding):
                p = Program()
                offsets = p.argument(OFFSETS, sharding)
                p.result(p.pad(p.argument(numbers(22, 3)), [offsets], [4]), "[{data}, {}, {}]")
                self.run_program(p, sends=sends)
                self.assertEqual(self.tokens("arg1"), TOKENS)

    def test_cut_values_split_the_rows(self):
        for rows in (LENGTHS, OFFSETS):
            p = Program()
            argument = p.argument(rows, rows='"users"')
            offsets = argument if rows is OFFSETS else p.cumsum(argument)
            self.round_trip(p, offsets, p.argument(numbers(22), "[{data} by users]"))
            self.run_program(p, sends=TOTALS)
            self.assertEqual(self.tokens("arg1"), TOKENS)

    def test_the_outer_devices_own_values_in_no_row(self):
        p = Program()
        offsets = p.argument(OFFSETS + 2, "[{data} fenceposts], local {data}")
        self.round_trip(p, offsets, p.argument(numbers(27, 2)))
        p.result(p.positions(offsets, 27))
        self.run_program(p, sends=TOTALS)
        self.assertEqual(self.tokens("arg1"), [10, 0, 10, 7])

    def test_one_program_takes_any_batch(self):
        texts = set()
        for lengths in (ints(), ints(0, 0, 0), ints(9), ints(1, 2, 3, 4, 5)):
            p = Program("data = 2, model = 2", dynamic=True)
            offsets = p.cumsum(p.argument(lengths, "[{model, data}]"))
            self.round_trip(p, offsets, p.argument(numbers(lengths.sum(), 2)))
            p.result(p.positions(offsets))
            texts.add(p.text)
            self.run_program(p, sends=TOTALS)
        self.assertEqual(len(texts), 1)

    def test_an_argument_needs_its_rows_as_an_argument(self):
        p = Program()
        lengths = p.argument(LENGTHS)
        doubled = p.elementwise("arith.addi", np.add, lengths, lengths)
        offsets = p.bind("j0", p.cumsum(doubled))
        p.result(p.pad(p.argument(numbers(44), "[{data} by j0]"), [offsets], [2]))
        self.fails("only if their offsets or lengths are an argument", p, {})


class Cuts(JaggedTest):
    def test_computed_rows_are_named_by_an_op(self):
        p = Program()
        lengths = p.argument(LENGTHS, "[{data}]")
        offsets = p.bind("twice", p.cumsum(p.elementwise("arith.addi", np.add, lengths, lengths)))
        values = p.constrain(p.argument(numbers(44, 2)), "[{data} by twice, {}]")
        p.result(values)
        p.result(p.segment_reduce("sum", values, offsets))
        self.run_program(p, sends=TOTALS)
        self.assertEqual(self.tokens("result0"), [16, 0, 20, 8])

    def test_inference_adds_binders_and_renames_none(self):
        p = Program()
        for rows in (None, '"j0"'):
            p.result(p.positions(p.cumsum(p.argument(LENGTHS, "[{data}]", rows)), 22))
        self.assertRegex(
            self.transform(p.text, "--serrate-propagate"),
            r'%arg0[^%]*serrate.rows = "j1"[^%]*%arg1[^%]*serrate.rows = "j0"',
        )

    def test_adding_two_cuts_recuts_one_side(self):
        p = Program()
        first = p.argument(LENGTHS, "[{data}]", '"j0"')
        p.argument(LENGTHS[::-1].copy(), "[{data}]", '"j1"')
        a = p.argument(numbers(22, 16), "[{data} by j0, {}]")
        b = p.argument(numbers(22, 16) + 1, "[{data} by j1, {}]")
        p.result(
            p.segment_reduce("sum", p.elementwise("arith.addf", np.add, a, b), p.cumsum(first))
        )
        # The cuts are at 8, 8, 18 and at 12, 14, 19.
        self.run_program(p, sends=2 * TOTALS + 4 * 64)

    def test_even_values_move_only_across_boundaries(self):
        p = Program()
        offsets = p.cumsum(p.argument(LENGTHS, "[{data}]"))
        p.result(p.pad(p.argument(numbers(22, 16), "[{data}, {}]"), [offsets], [7]))
        self.run_program(p)
        # The second device has values 6 to 11, and none of its own.
        self.assertEqual(self.report["bytes_sent"], TOTALS + 6 * 64)

    def test_a_large_batch_moves_the_least_that_it_can(self):
        random = np.random.default_rng(0)
        lengths = random.multinomial(204800, random.dirichlet(np.ones(4096))).astype(np.int32)
        p = Program("data = 8")
        offsets = p.cumsum(p.argument(lengths, "[{data}]"))
        p.result(p.segment_reduce("sum", p.argument(numbers(204800, 2), "[{data}, {}]"), offsets))
        self.run_program(p)
        owners = np.repeat(np.arange(4096) // 512, lengths).reshape(8, -1)
        misplaced = (owners != np.arange(8)[:, None]).sum(1)
        self.assertEqual(self.report["bytes_sent"], 56 + 8 * misplaced.max())

    def test_results_are_evened_out(self):
        p = Program()
        offsets = p.cumsum(p.argument(LENGTHS, "[{data}]"))
        p.result(
            p.unpad(p.argument(numbers(10, 7, 16), "[{data}, {}, {}]"), [offsets], 22),
            "[{data}, {}]",
        )
        self.run_program(p)
        self.assertEqual(self.report["bytes_sent"], TOTALS + 4 * 64)

    def test_two_jagged_dimensions_on_their_own_axes(self):
        p = Program("data = 2, model = 3")
        users = p.cumsum(p.argument(LENGTHS, "[{data}]"))
        items = p.cumsum(p.argument(ints(2, 0, 1, 4), "[{model}]"))
        by_user = p.segment_reduce("sum", p.argument(numbers(22, 7)), users)
        turned = p.op(
            f"serrate.transpose {by_user.name} [1, 0] : {by_user.type} -> RESULT", by_user.array.T
        )
        p.result(p.pad(turned, [items], [3]))
        self.run_program(p, sends=8 + 16)

    def test_inner_dimensions_split_too(self):
        p = Program("data = 2, model = 3")
        offsets = p.cumsum(p.argument(LENGTHS, "[{data}]"))
        values = p.argument(numbers(22, 2, 4), "[?, {}, {model}]")
        p.result(p.pad(values, [offsets], [4], 7), "[{data}, {}, {}, {model}]")
        p.result(p.segment_reduce("max", values, offsets), "[{data}, {}, {model}]")
        self.run_program(p, sends=8)

    def test_a_pending_sum_waits_for_the_pooling(self):
        p = Program("data = 2, model = 2")
        offsets = p.cumsum(p.argument(LENGTHS, "[{data}]"))
        values = p.argument(numbers(22, 8), "[?, {}], partial sum {model}")
        p.result(p.segment_reduce("sum", values, offsets), "[{data}, {}]")
        self.run_program(p, "--check", sends=8 + 5 * 32)

    def test_offsets_used_as_an_inner_level_and_alone(self):
        p = Program()
        outer = p.argument(LENGTHS, "[{data}]", '"outer"')
        inner = p.argument(np.arange(23, dtype=np.int32))
        p.result(p.positions(inner), "[{data}]")
        p.result(p.pad(p.argument(numbers(22)), [p.cumsum(outer), inner], [3, 1]))
        self.run_program(p)

    def test_levels_chain(self):
        for count, dynamic in ((2, False), (3, True), (5, False)):
            with self.subTest(levels=count):
                p = Program("data = 3", dynamic)
                rows, levels = 5, []
                for level in range(count):
                    lengths = np.random.default_rng(level).integers(0, 4, rows)
                    split = None if level else "[{data}]"
                    if level % 2:
                        levels.append(p.argument(offsets_of(lengths)))
                    else:
                        levels.append(p.cumsum(p.argument(lengths, split)))
                    rows = lengths.sum()
                values = p.argument(numbers(rows, 2))
                p.result(p.pad(values, levels, [2] * count, 5))
                p.result(p.unpad(p.argument(numbers(5, *[2] * count)), levels))
                self.run_program(p, sends=16 * count)
                self.assertEqual(sum(self.tokens(values.name[1:])), rows)


class OnDemand(JaggedTest):
    def test_every_cumsum_gives_true_values(self):
        for dtype, shape in ((np.int32, (10,)), (np.int64, (3, 5)), (np.int32, (2, 0))):
            p = Program("data = 4, model = 2")
            split = "[{model}, {data}]" if len(shape) == 2 else "[{data}]"
            lengths = p.argument(numbers(*shape, dtype=dtype), split)
            whole = f"[{', '.join(['{}'] * len(shape))}]"
            kinds = ("complete", "inclusive", "exclusive")
            for kind, sharding in itertools.product(kinds, (None, split, whole)):
                p.result(p.cumsum(lengths, kind), sharding)
            self.run_program(p)

    def test_true_offsets_and_lengths_take_no_more_traffic(self):
        for dynamic in (False, True):
            p = Program(dynamic=dynamic)
            lengths = p.argument(LENGTHS, "[{data}]")
            offsets = p.cumsum(lengths)
            p.result(p.positions(offsets))
            p.result(offsets, "[{data} fenceposts]")
            p.result(p.lengths(offsets), "[{data}]")
            rows = p.dim(lengths, 0) if dynamic else p.emit("arith.constant 10 : index")
            last = p.emit(f"tensor.extract {offsets.name}[{rows}] : {offsets.type}")
            p.result(p.op(f"tensor.from_elements {last} : RESULT", np.int32(22)))
            self.run_program(p, sends=TOTALS)

    def test_a_static_result_must_end_at_the_last_offset(self):
        p = Program()
        p.result(p.positions(p.cumsum(p.argument(LENGTHS, "[{data}]"))))
        self.fails("entry 8 of the offsets passes the end: 25 exceeds 22", p, {0: LENGTHS + 1})
        self.fails("last offset is not the size of the result", p, {0: LENGTHS // 2})

    def test_a_mean_over_all_tokens(self):
        p = Program(dynamic=True)
        offsets = p.cumsum(p.argument(ints(3, 0, 5, 0, 0, 0, 2, 1, 1, 4), "[{data}]"))
        values = p.argument(numbers(16))
        total = p.reduce("arith.addf", values, [0])
        count = p.emit(f"arith.index_cast {p.dim(values, 0)} : index to i64")
        count = p.emit(f"arith.sitofp {count} : i64 to f32")
        count = p.op(f"tensor.from_elements {count} : RESULT", np.float32(16))
        p.result(p.elementwise("arith.divf", np.divide, total, count))
        p.result(p.pad(values, [offsets], [5]))
        self.run_program(p, sends=TOTALS + 6)
        self.assertEqual(self.tokens("arg1"), [8, 0, 4, 4])


class KeyedFeatures(JaggedTest):
    LENGTHS = np.stack([LENGTHS, LENGTHS[::-1], LENGTHS % 2])
    TOKENS = (TOKENS, [12, 2, 5, 3], [2, 0, 2, 0])

    def pool(self, p, offsets_of_key):
        features = [p.argument(numbers(lengths.sum(), 4)) for lengths in self.LENGTHS]
        for key, values in enumerate(features):
            p.result(p.pad(values, [offsets_of_key(key)], [key + 2]))
        self.run_program(p, sends=3 * TOTALS)
        for key, tokens in enumerate(self.TOKENS):
            self.assertEqual(self.tokens(f"arg{key + 1}"), tokens)

    def test_one_cumsum_and_one_slice_per_key(self):
        for dynamic, squeeze in ((False, False), (False, True), (True, True)):
            with self.subTest(dynamic=dynamic, squeeze=squeeze):
                p = Program(dynamic=dynamic)
                offsets = p.cumsum(p.argument(self.LENGTHS, "[{}, {data}]"))
                self.pool(p, lambda key, p=p, o=offsets, s=squeeze: p.key(o, key, s))

    def test_one_cumsum_per_key(self):
        p = Program()
        lengths = p.argument(self.LENGTHS, "[{}, {data}]")
        self.pool(p, lambda key: p.cumsum(p.key(lengths, key)))

    def test_a_matrix_of_offsets(self):
        p = Program()
        offsets = p.argument(offsets_of(self.LENGTHS), "[{}, {data} fenceposts]")
        self.pool(p, lambda key: p.key(offsets, key))

    def test_named_keys_split_the_lengths(self):
        p = Program()
        offsets = p.cumsum(p.argument(self.LENGTHS, rows='["", "clicks"]'))
        values = p.argument(numbers(22, 4), "[{data} by clicks, {}]")
        p.result(p.segment_reduce("sum", values, p.key(offsets, 1)))
        self.run_program(p, sends=3 * TOTALS)
        self.assertEqual(self.tokens("arg1"), self.TOKENS[1])
        self.results(p.text, "--check")

    def test_a_loop_over_the_keys(self):
        p = Program()
        offsets = p.cumsum(p.argument(self.LENGTHS, "[{}, {data}]"))
        values = p.argument(numbers(22, 4))
        q = Program()
        sums = sum(q.segment_reduce("sum", values, q.key(offsets, key)).array for key in range(3))
        bounds = [p.emit(f"arith.constant {number} : index") for number in (0, 3, 1)]
        zeros = p.op("arith.constant dense<0.0> : RESULT", sums)
        loop = f"""scf.for %key = {bounds[0]} to {bounds[1]} step {bounds[2]}
            iter_args(%sums = {zeros.name}) -> RESULT {{
          %own = tensor.extract_slice {offsets.name}[%key, 0] [1, 11] [1, 1]
              : {offsets.type} to tensor<11xi32>
          %pooled = serrate.segment_reduce sum {values.name} offsets [%own]
              : {values.type}, tensor<11xi32> -> RESULT
          %next = arith.addf %pooled, %sums : RESULT
          scf.yield %next : RESULT
        }}"""
        p.result(p.op(loop, sums))
        self.run_program(p, sends=6 * TOTALS)

    def test_keys_that_are_split_too(self):
        p = Program("data = 2, model = 2")
        offsets = p.cumsum(p.argument(self.LENGTHS, "[{model}, {data}]"))
        for key in range(2):
            p.result(p.pad(p.argument(numbers(22, 2) + key), [p.key(offsets, key)], [3]))
        self.run_program(p)

    def test_all_keys_in_one_tensor(self):
        for sharding, sends in ((None, 3 * TOTALS), ("[{data}, {}]", None)):
            p = Program()
            offsets = p.cumsum(p.argument(self.LENGTHS, "[{}, {data}]"))
            values = p.argument(numbers(48, 4), sharding)
            for key, (begin, end) in enumerate([(0, 22), (22, 44), (44, 48)]):
                own = p.op(
                    f"tensor.extract_slice {values.name}[{begin}, 0] [{end - begin}, 4] [1, 1] "
                    f": {values.type} to RESULT",
                    values.array[begin:end],
                )
                p.result(p.pad(own, [p.key(offsets, key)], [3]), "[{data}, {}, {}]")
            self.run_program(p, sends=sends)


class Stages(JaggedTest):
    def test_each_stage_can_be_stored(self):
        p = Program()
        offsets = p.cumsum(p.argument(KeyedFeatures.LENGTHS, "[{}, {data}]"))
        inner = p.argument(offsets_of(np.arange(22, dtype=np.int32) % 3))
        p.result(p.pad(p.argument(numbers(21, 2)), [p.key(offsets, 1), inner], [3, 2]))
        text = p.text
        for stage in ("normalize", "infer-shapes", "propagate", "partition"):
            text = self.transform(text, f"--serrate-{stage}")
        self.same(self.results(text, inputs=p.inputs), [p.outputs[0].array])
        self.assertEqual(self.tokens("arg2"), [12, 1, 5, 3])
        self.assertLessEqual(self.report["bytes_sent"], 4 * TOTALS)


unittest.main()
