//===- CumsumTest.cpp - Prefix sums and offset checks ---------------------===//

#include "Runtime/Kernels/Harness.h"

namespace serrate::test {
namespace {

constexpr int64_t kComplete = SERRATE_CUMSUM_COMPLETE;
constexpr int64_t kInclusive = SERRATE_CUMSUM_INCLUSIVE;
constexpr int64_t kExclusive = SERRATE_CUMSUM_EXCLUSIVE;

struct Scan {
  int64_t mode;
  Numbers input;
  int64_t rows = 1;
  int64_t bytes = 4;
  Numbers bases;
  int64_t originRow = 0;
  int64_t originColumn = 0;
  int64_t shift = 0;

  int64_t columns() const { return rows == 0 ? 5 : std::ssize(input) / rows; }

  Outcome run(Runner &runner) const {
    int64_t entries = rows * (columns() + (mode == kComplete ? 1 : 0));
    return runner.finish(CALL_KERNEL(
        runner, cumsum, mode, runner.input(packed(input, bytes), shift), rows,
        columns(), bytes,
        static_cast<const int64_t *>(runner.indices(bases, 8)), originRow,
        originColumn, runner.output(entries * bytes, shift)));
  }

  /// By the definition, in arithmetic that cannot overflow.
  Outcome expected() const {
    int64_t largest = bytes == 8 ? INT64_MAX : INT32_MAX;
    Numbers result;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t first = mode == kInclusive ? 1 : 0;
      int64_t last = columns() - (mode == kExclusive ? 1 : 0);
      __int128_t sum = 0;
      for (int64_t summed = 0; summed <= last; ++summed) {
        sum += summed == 0 ? 0 : input[row * columns() + summed - 1];
        if (summed < first)
          continue;
        __int128_t whole = sum + (bases.empty() ? 0 : bases[row]);
        if (whole > largest || whole < -largest - 1)
          return {"cumsum overflows i" + std::to_string(8 * bytes) +
                      " at entry " +
                      std::to_string(originColumn + summed - first) +
                      " of row " + std::to_string(originRow + row),
                  {}};
        result.push_back(static_cast<int64_t>(sum));
      }
    }
    return {"", packed(result, bytes)};
  }
};

TEST_P(Kernels, CumsumHasThreeModes) {
  EXPECT_TRUE(
      gives(Scan{kComplete, {3, 0, 2}}.run(runner), packed({0, 3, 3, 5}, 4)));
  EXPECT_TRUE(
      gives(Scan{kInclusive, {3, 0, 2}}.run(runner), packed({3, 3, 5}, 4)));
  EXPECT_TRUE(
      gives(Scan{kExclusive, {3, 0, 2}}.run(runner), packed({0, 3, 3}, 4)));
}

TEST_P(Kernels, CumsumOfAnEmptyBatchHasOneZeroPerRow) {
  EXPECT_TRUE(gives(Scan{kComplete, {}, 2}.run(runner), packed({0, 0}, 4)));
  EXPECT_TRUE(gives(Scan{kInclusive, {}, 2}.run(runner), {}));
  EXPECT_TRUE(gives(Scan{kComplete, {}, 0}.run(runner), {}));
}

TEST_P(Kernels, CumsumOverflowIsJudgedAcrossShards) {
  constexpr int64_t kHalf = 1 << 30;
  std::string error = "cumsum overflows i32 at entry 2 of row 0";
  EXPECT_EQ((Scan{kComplete, {kHalf, kHalf, 1}}.run(runner).error), error);
  Scan second{kComplete, {kHalf, 1}, 1, 4, {kHalf}, 0, 1};
  EXPECT_EQ(second.run(runner).error, error);
  second.bytes = 8;
  EXPECT_TRUE(gives(second.run(runner), packed({0, kHalf, kHalf + 1}, 8)));
}

TEST_P(Kernels, CumsumStoresAWrappedPrefixWhoseTrueValueFits) {
  Scan scan{kInclusive, {INT32_MAX, 2}, 1, 4, {-10}};
  EXPECT_TRUE(gives(scan.run(runner), packed({INT32_MAX, INT32_MIN + 1}, 4)));
}

TEST_P(Kernels, ExclusiveCumsumIgnoresItsTotal) {
  EXPECT_TRUE(gives(Scan{kExclusive, {INT32_MAX, 1}}.run(runner),
                    packed({0, INT32_MAX}, 4)));
}

TEST_P(Kernels, CumsumOfLongRowsRepeats) {
  // The shim would take seconds over the whole height.
  int64_t rows = runner.isCuda && sampleCudaBlocks(0) ? 64 : 2048;
  Scan scan{kComplete, Numbers(rows * 1025, 1), rows};
  Bytes expected = scan.expected().result;
  for (int repetition = 0; repetition < 2; ++repetition)
    EXPECT_TRUE(gives(scan.run(runner), expected));
}

TEST_P(Kernels, CumsumMatchesItsDefinition) {
  int failures = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Scan scan{between(0, 2), {}, oneOf({1, 1, 2, 3, 7, 700}), oneOf({4, 8})};
    int64_t columns =
        scan.rows == 700
            ? oneOf({0, 1, 2, 5, 16, 17})
            : oneOf({0, 1, 15, 64, 300, 2048, 4096, 4097, between(1, 12000)});
    int64_t largest = scan.bytes == 8 ? INT64_MAX : INT32_MAX;
    for (int64_t i = 0; i < scan.rows * columns; ++i)
      scan.input.push_back(between(-20, 100) * (scan.bytes == 8 ? 1 << 30 : 1));
    if (trial % 3 == 0)
      corrupt(scan.input, scan.bytes);
    for (int64_t row = 0; trial % 4 == 0 && row < scan.rows; ++row)
      scan.bases.push_back(oneOf({0, 5, -largest, largest - 9000, 1LL << 31}));
    scan.originRow = between(0, 9);
    scan.originColumn = between(0, 9);
    scan.shift = oneOf({0, scan.bytes});

    Outcome expected = scan.expected();
    Outcome outcome = scan.run(runner);
    ASSERT_EQ(outcome.error, expected.error) << "trial " << trial;
    if (expected.error.empty())
      ASSERT_TRUE(gives(outcome, expected.result)) << "trial " << trial;
    else
      ++failures;
  }
  EXPECT_GT(failures, 20);
  EXPECT_LT(failures, 100);
}

std::string check(Runner &runner, const Numbers &offsets, int64_t base,
                  int64_t limit, int64_t firstIndex = 0, int64_t bytes = 4) {
  return runner
      .finish(CALL_KERNEL(runner, check_offsets, runner.indices(offsets, bytes),
                          std::ssize(offsets), bytes, base, limit, firstIndex))
      .error;
}

TEST_P(Kernels, CheckOffsetsNamesTheFirstBadEntry) {
  EXPECT_EQ(check(runner, {}, 0, 0), "");
  EXPECT_EQ(check(runner, {-2, 0, 3}, 2, 5), "");
  EXPECT_EQ(check(runner, {0, 2, -5}, 0, SERRATE_UNLIMITED),
            "entry 2 of the offsets is negative: -5");
  EXPECT_EQ(check(runner, {0, 3, 1, -1}, 10, SERRATE_UNLIMITED, 40),
            "entry 42 of the offsets decreases: 11 after 13");
  EXPECT_EQ(check(runner, {0, 4, 9, 10}, 1, 5),
            "entry 2 of the offsets passes the end: 10 exceeds 5");
  EXPECT_EQ(check(runner, {0, INT32_MAX}, 1, 1LL << 31), "");
  EXPECT_NE(check(runner, {0, INT64_MAX}, 1, 5, 0, 8), "");

  Numbers many(5000, 7);
  many[1234] = many[4000] = 6;
  EXPECT_EQ(check(runner, many, 0, 7),
            "entry 1234 of the offsets decreases: 6 after 7");
}

TEST_P(Kernels, TheFirstKernelToFailIsReported) {
  const void *first = runner.indices({0, 1, 2, -3}, 4);
  const void *second = runner.indices(Numbers{-1}, 4);
  SerrateStatus status =
      CALL_KERNEL(runner, check_offsets, first, 4, 4, 0, 9, 0);
  CALL_KERNEL(runner, check_offsets, second, 1, 4, 0, 9, 0);
  EXPECT_EQ(runner.finish(status).error,
            "entry 3 of the offsets is negative: -3");
  EXPECT_EQ(check(runner, {0}, 0, 0), "");
}

TEST_P(Kernels, CumsumRefusesBadArguments) {
  auto errorOf = [&](int64_t mode, int64_t rows, int64_t columns,
                     int64_t bytes) {
    return runner
        .finish(CALL_KERNEL(runner, cumsum, mode, nullptr, rows, columns, bytes,
                            nullptr, 0, 0, nullptr))
        .error;
  };
  EXPECT_EQ(errorOf(3, 0, 0, 4), "cumsum: the mode must be 0, 1 or 2, not 3");
  EXPECT_EQ(errorOf(0, -1, 0, 4),
            "cumsum: the number of rows must be at least 0, not -1");
  EXPECT_EQ(errorOf(0, 0, 0, 2),
            "cumsum: an element must be 4 or 8 bytes, not 2");
  EXPECT_EQ(errorOf(0, 1, 1, 4), "cumsum: the input must not be null");
  EXPECT_EQ(errorOf(0, 4, INT64_MAX, 4),
            "cumsum: the input would take more than 2^60 bytes");
}

} // namespace
} // namespace serrate::test
