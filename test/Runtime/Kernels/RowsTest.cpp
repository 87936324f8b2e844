//===- RowsTest.cpp - Numbering, selecting and joining rows ---------------===//

#include "Runtime/Kernels/Harness.h"

namespace serrate::test {
namespace {

Outcome positions(Runner &runner, const Numbers &offsets, int64_t total,
                  int64_t offsetBytes = 4, int64_t resultBytes = 4) {
  return runner.finish(
      CALL_KERNEL(runner, positions, runner.indices(offsets, offsetBytes),
                  std::ssize(offsets), offsetBytes, total, resultBytes,
                  runner.output(total * resultBytes)));
}

TEST_P(Kernels, PositionsRestartOnEachRow) {
  EXPECT_TRUE(gives(positions(runner, {1, 4, 4, 6}, 8),
                    packed({0, 0, 1, 2, 0, 1, 0, 0}, 4)));
  EXPECT_EQ(positions(runner, {0, 9}, 8).error,
            "entry 1 of the offsets passes the end: 9 exceeds 8");
}

TEST_P(Kernels, PositionsMatchTheirDefinitionAndSurviveAnyOffsets) {
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    Numbers offsets = randomOffsets(oneOf({0, 1, 7, 300}), oneOf({1, 5, 40}));
    Numbers expected(offsets.back() + oneOf({0, 0, 30}));
    for (size_t row = 0; row + 1 < offsets.size(); ++row)
      for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at)
        expected[at] = at - offsets[row];
    int64_t total = std::ssize(expected);
    int64_t offsetBytes = oneOf({4, 8});
    int64_t resultBytes = oneOf({4, 8});
    ASSERT_TRUE(
        gives(positions(runner, offsets, total, offsetBytes, resultBytes),
              packed(expected, resultBytes)));
    corrupt(offsets, offsetBytes);
    ASSERT_EQ(positions(runner, offsets, total, offsetBytes).error,
              positions(plainCpu, offsets, total, offsetBytes).error);
  }
}

struct Selection {
  Bytes values;
  Numbers offsets;
  Numbers rows;
  Numbers starts;
  Numbers into;
  int64_t resultTotal;
  int64_t width = SERRATE_UNLIMITED;
  int64_t innerSize = 1;
  int64_t elementBytes = 4;
  int64_t offsetBytes = 4;
  int64_t rowBytes = 4;
  int64_t startBytes = 4;
  int64_t intoBytes = 4;
  int64_t shift = 0;

  Outcome run(Runner &runner) const {
    int64_t size = innerSize * elementBytes;
    return runner.finish(
        CALL_KERNEL(runner, jagged_select, runner.input(values, shift),
                    std::ssize(values) / size, innerSize, elementBytes,
                    runner.indices(offsets, offsetBytes), std::ssize(offsets),
                    offsetBytes, runner.indices(rows, rowBytes), rowBytes,
                    runner.indices(starts, startBytes), startBytes, width,
                    runner.indices(into, intoBytes), std::ssize(into),
                    intoBytes, resultTotal, runner.output(resultTotal * size)));
  }

  Bytes expected() const {
    int64_t size = innerSize * elementBytes;
    Bytes result(resultTotal * size);
    for (int64_t b = 0; b + 1 < std::ssize(into); ++b) {
      int64_t row = rows.empty() ? b : rows[b];
      for (int64_t j = 0; j < into[b + 1] - into[b] && j != width; ++j) {
        __int128_t from =
            __int128_t{offsets[row]} + (starts.empty() ? 0 : starts[b]) + j;
        if (from >= offsets[row] && from < offsets[row + 1])
          std::memcpy(&result[(into[b] + j) * size], &values[from * size],
                      size);
      }
    }
    return result;
  }
};

TEST_P(Kernels, SelectsRowsInAnyOrder) {
  Selection selection{
      packed({1, 2, 3}, 4), {0, 1, 3}, {1, 0}, {}, {0, 2, 3}, 3};
  EXPECT_TRUE(gives(selection.run(runner), packed({2, 3, 1}, 4)));
}

TEST_P(Kernels, SlicesRowsWithAGapBetweenThem) {
  Selection selection{
      packed({1, 2, 3, 4, 5, 6}, 4), {0, 3, 6}, {}, {0, 1}, {0, 3, 5}, 5};
  EXPECT_TRUE(gives(selection.run(runner), packed({1, 2, 3, 5, 6}, 4)));
  selection.starts = {-1, 2};
  EXPECT_TRUE(gives(selection.run(runner), packed({0, 1, 2, 6, 0}, 4)));
  selection.width = 2;
  EXPECT_TRUE(gives(selection.run(runner), packed({0, 1, 0, 6, 0}, 4)));
}

TEST_P(Kernels, SelectionNamesWhatIsWrong) {
  Selection selection{Bytes(12), {0, 1, 3}, {1, 2, -1}, {}, {0, 0, 0, 4}, 3};
  EXPECT_EQ(selection.run(runner).error,
            "entry 1 of the selected rows is 2, but there are 2 rows");
  selection.rows = {0, 0, 0};
  EXPECT_EQ(selection.run(runner).error,
            "entry 3 of the result's offsets passes the end: 4 exceeds 3");
  selection.rows = {};
  EXPECT_EQ(selection.run(runner).error,
            "jagged_select: the result's number of rows must be at most the "
            "source's, if none are selected, not 3");
}

TEST_P(Kernels, SelectionMatchesItsDefinitionAndSurvivesAnyIndices) {
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    Selection selection{};
    selection.innerSize = oneOf({1, 1, 3, 8, 200});
    for (int64_t *bytes : {&selection.offsetBytes, &selection.rowBytes,
                           &selection.startBytes, &selection.intoBytes})
      *bytes = oneOf({4, 8});
    selection.elementBytes = oneOf({1, 2, 4, 8, 3});
    selection.shift = oneOf({0, 0, 1, selection.elementBytes});
    selection.width = oneOf({SERRATE_UNLIMITED, between(0, 9)});
    int64_t rows = oneOf({0, 1, 6, selection.innerSize < 200 ? 300 : 2});
    int64_t resultRows = rows;
    selection.offsets = randomOffsets(rows, 6);
    selection.values =
        randomBytes((selection.offsets.back() + between(0, 1)) *
                    selection.innerSize * selection.elementBytes);
    if (rows > 0 && trial % 2 == 0) {
      resultRows = between(1, 2 * rows);
      for (int64_t b = 0; b < resultRows; ++b)
        selection.rows.push_back(between(0, rows - 1));
    }
    for (int64_t b = 0; trial % 3 == 0 && b < resultRows; ++b)
      selection.starts.push_back(between(-3, 6));
    corrupt(selection.starts, selection.startBytes);
    selection.into = randomOffsets(resultRows, 6);
    selection.resultTotal = selection.into.back() + oneOf({0, 5});
    ASSERT_TRUE(gives(selection.run(runner), selection.expected()));

    if (between(0, 2) == 0)
      corrupt(selection.offsets, selection.offsetBytes);
    if (between(0, 1) == 0)
      corrupt(selection.rows, selection.rowBytes);
    corrupt(selection.into, selection.intoBytes);
    ASSERT_EQ(selection.run(runner).error, selection.run(plainCpu).error);
  }
}

struct Concatenation {
  Bytes values[2];
  Numbers offsets[2];
  int64_t resultTotal;
  int64_t innerSize = 1;
  int64_t elementBytes = 4;
  int64_t offsetBytes = 4;
  int64_t shift = 0;

  Outcome run(Runner &runner) const {
    int64_t size = innerSize * elementBytes;
    return runner.finish(CALL_KERNEL(
        runner, jagged_concat, runner.input(values[0]),
        std::ssize(values[0]) / size, runner.indices(offsets[0], offsetBytes),
        runner.input(values[1], shift), std::ssize(values[1]) / size,
        runner.indices(offsets[1], offsetBytes), std::ssize(offsets[0]),
        offsetBytes, innerSize, elementBytes, resultTotal,
        runner.output(resultTotal * size)));
  }
};

TEST_P(Kernels, JoinsRows) {
  Concatenation concat{{packed({9, 1, 2, 3}, 4), packed({4, 5, 9}, 4)},
                       {{1, 3, 3, 4}, {0, 1, 2, 2}},
                       6};
  EXPECT_TRUE(gives(concat.run(runner), packed({1, 2, 4, 5, 3, 0}, 4)));
  concat.resultTotal = 4;
  EXPECT_EQ(concat.run(runner).error,
            "the joined rows have 5 values, but the result has 4");
  concat.offsets[1][2] = 0;
  EXPECT_EQ(concat.run(runner).error,
            "entry 2 of the second offsets decreases: 0 after 1");
}

TEST_P(Kernels, JoiningMatchesItsDefinitionAndSurvivesAnyOffsets) {
  for (int trial = 0; trial < 100; ++trial) {
    SCOPED_TRACE(trial);
    Concatenation concat{
        {},           {}, 0, oneOf({1, 1, 3, 8, 200}), oneOf({1, 2, 4, 8}),
        oneOf({4, 8})};
    concat.shift = oneOf({0, concat.elementBytes});
    int64_t size = concat.innerSize * concat.elementBytes;
    int64_t rows = oneOf({0, 1, 6, concat.innerSize < 200 ? 300 : 2});
    for (int side = 0; side < 2; ++side) {
      concat.offsets[side] = randomOffsets(rows, oneOf({0, 2, 6}));
      concat.values[side] =
          randomBytes((concat.offsets[side].back() + between(0, 1)) * size);
    }
    Bytes expected;
    for (int64_t row = 0; row < rows; ++row)
      for (int side = 0; side < 2; ++side)
        expected.insert(
            expected.end(),
            concat.values[side].begin() + concat.offsets[side][row] * size,
            concat.values[side].begin() + concat.offsets[side][row + 1] * size);
    concat.resultTotal = std::ssize(expected) / size + oneOf({0, 5});
    expected.resize(concat.resultTotal * size);
    ASSERT_TRUE(gives(concat.run(runner), expected));

    for (int times = 0; times < 2; ++times)
      corrupt(concat.offsets[between(0, 1)], concat.offsetBytes);
    ASSERT_EQ(concat.run(runner).error, concat.run(plainCpu).error);
  }
}

} // namespace
} // namespace serrate::test
