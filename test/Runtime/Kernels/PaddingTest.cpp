//===- PaddingTest.cpp - Jagged to padded and back ------------------------===//

#include "Runtime/Kernels/Harness.h"

namespace serrate::test {
namespace {

struct Jagged {
  std::vector<Numbers> offsets;
  Numbers widths;
  int64_t total;
  int64_t innerSize = 1;
  int64_t elementBytes = 4;
  int64_t offsetBytes = 4;
  int64_t inputShift = 0;
  int64_t outputShift = 0;

  int64_t positionBytes() const { return innerSize * elementBytes; }
  int64_t paddedPositions() const {
    int64_t positions = std::ssize(offsets[0]) - 1;
    for (int64_t width : widths)
      positions *= width;
    return positions;
  }

  Outcome pad(Runner &runner, const Bytes &values, uint64_t padding) const {
    auto [levels, counts] = upload(runner);
    return runner.finish(CALL_KERNEL(
        runner, jagged_to_padded, runner.input(values, inputShift), total,
        innerSize, elementBytes, std::ssize(offsets), levels.data(),
        counts.data(), widths.data(), offsetBytes, padding,
        runner.output(paddedPositions() * positionBytes(), outputShift)));
  }

  Outcome unpad(Runner &runner, const Bytes &padded) const {
    auto [levels, counts] = upload(runner);
    return runner.finish(
        CALL_KERNEL(runner, padded_to_jagged, runner.input(padded, inputShift),
                    total, innerSize, elementBytes, std::ssize(offsets),
                    levels.data(), counts.data(), widths.data(), offsetBytes,
                    runner.output(total * positionBytes(), outputShift)));
  }

  /// The position that the padded tensor shows at `padded`, or -1.
  int64_t positionAt(int64_t padded) const {
    int64_t stride = paddedPositions() / (std::ssize(offsets[0]) - 1);
    int64_t row = padded / stride;
    for (size_t level = 0; level < offsets.size(); ++level) {
      stride /= widths[level];
      int64_t child = offsets[level][row] + padded / stride % widths[level];
      if (child >= offsets[level][row + 1])
        return -1;
      row = child;
    }
    return row;
  }

  std::pair<std::vector<const void *>, Numbers> upload(Runner &runner) const {
    std::vector<const void *> levels;
    Numbers counts;
    for (const Numbers &level : offsets) {
      levels.push_back(runner.indices(level, offsetBytes));
      counts.push_back(std::ssize(level));
    }
    return {levels, counts};
  }
};

TEST_P(Kernels, PadsTwoLevels) {
  Jagged jagged{{{0, 2, 3}, {0, 1, 3, 4}}, {2, 2}, 4};
  Bytes padded = packed({1, 9, 2, 3, 4, 9, 9, 9}, 4);
  EXPECT_TRUE(gives(jagged.pad(runner, packed({1, 2, 3, 4}, 4), 9), padded));
  EXPECT_TRUE(gives(jagged.unpad(runner, padded), packed({1, 2, 3, 4}, 4)));
}

TEST_P(Kernels, PaddingKeepsEveryBitOfAnI64) {
  Jagged jagged{{{0, 1}}, {2}, 1, 1, 8};
  for (int64_t padding : Numbers{INT64_MAX, (1LL << 53) + 1})
    EXPECT_TRUE(gives(jagged.pad(runner, packed({7}, 8), padding),
                      packed({7, padding}, 8)));
}

TEST_P(Kernels, PadsEmptyRowsFromANullPointer) {
  EXPECT_TRUE(gives(Jagged{{{0, 0, 0}}, {2}, 0}.pad(runner, {}, -2),
                    packed({-2, -2, -2, -2}, 4)));
}

TEST_P(Kernels, PadsAnEmptyBatch) {
  EXPECT_TRUE(gives(Jagged{{{0}}, {3}, 0}.pad(runner, {}, 0), {}));
  EXPECT_EQ(
      (Jagged{{{}}, {0}, 0}.pad(runner, {}, 0).error),
      "jagged_to_padded: the number of offsets must be at least 1, not 0");
}

TEST_P(Kernels, PadsFromOffsetsThatStartAboveZero) {
  Jagged jagged{{{2, 3, 5}}, {2}, 5};
  Bytes padded = packed({12, 0, 13, 14}, 4);
  EXPECT_TRUE(
      gives(jagged.pad(runner, packed({10, 11, 12, 13, 14}, 4), 0), padded));
  EXPECT_TRUE(
      gives(jagged.unpad(runner, padded), packed({0, 0, 12, 13, 14}, 4)));
}

TEST_P(Kernels, PadsFromAMisalignedPointer) {
  Bytes values = packed({1, 2, 3, 4, 5, 6, 7, 8}, 2);
  EXPECT_TRUE(gives(Jagged{{{0, 1}}, {1}, 1, 8, 2, 4, 2}.pad(runner, values, 0),
                    values));
}

TEST_P(Kernels, UnpaddingZeroesWhatWasTruncated) {
  EXPECT_TRUE(
      gives(Jagged{{{0, 3, 4}}, {2}, 4}.unpad(runner, packed({1, 2, 3, 4}, 4)),
            packed({1, 2, 0, 3}, 4)));
  EXPECT_TRUE(gives(Jagged{{{0, 2}}, {0}, 2}.unpad(runner, {}), Bytes(8)));
}

TEST_P(Kernels, UnpadsRankOneValues) {
  EXPECT_TRUE(gives(
      Jagged{{{0, 2, 3}}, {3}, 3}.unpad(runner, packed({1, 2, 3, 4, 5, 6}, 4)),
      packed({1, 2, 4}, 4)));
}

TEST_P(Kernels, UnpaddingZeroesPastTheLastOffset) {
  Bytes padded(16, 1);
  Bytes expected = padded;
  padded.resize(32, 9);
  expected.resize(32, 0);
  EXPECT_TRUE(
      gives(Jagged{{{0, 1}}, {2}, 2, 8, 2}.unpad(runner, padded), expected));
}

TEST_P(Kernels, UnpadsMoreRowsThanFitInSharedMemory) {
  Jagged jagged{{{}}, {1}, 65536, 8, 2, 8};
  for (int64_t row = 0; row <= jagged.total; ++row)
    jagged.offsets[0].push_back(row);
  Bytes padded = randomBytes(jagged.total * 16);
  EXPECT_TRUE(gives(jagged.unpad(runner, padded), padded));
}

TEST_P(Kernels, UnpadsAcrossALongRunOfEmptyRows) {
  Jagged jagged{{{0, 2500, 2502, 5000}, Numbers(5001, 1)}, {2500, 1}, 2};
  jagged.offsets[1].front() = 0;
  jagged.offsets[1].back() = 2;
  Numbers padded(7500, 9);
  padded[0] = 1;
  padded[5000 + 2497] = 2;
  EXPECT_TRUE(
      gives(jagged.unpad(runner, packed(padded, 4)), packed({1, 2}, 4)));
}

TEST_P(Kernels, PaddingNamesBadOffsets) {
  EXPECT_EQ((Jagged{{{0, 2, -5}}, {2}, 2}.unpad(runner, Bytes(16)).error),
            "entry 2 of the offsets is negative: -5");
  EXPECT_EQ((Jagged{{{0, 2, 3}}, {2}, 2}.unpad(runner, Bytes(16)).error),
            "entry 2 of the offsets passes the end: 3 exceeds 2");
  EXPECT_EQ((Jagged{{{0, 2, 1}}, {0}, 2}.pad(runner, Bytes(8), 0).error),
            "entry 2 of the offsets decreases: 1 after 2");
  EXPECT_EQ(
      (Jagged{{{0, 2}, {0, 1}}, {1, 1}, 1}.pad(runner, Bytes(4), 0).error),
      "entry 1 of the offsets of level 0 passes the end: 2 exceeds 1");
}

TEST_P(Kernels, PaddingRefusesBadArguments) {
  Jagged deep{std::vector<Numbers>(6, {0}), Numbers(6, 1), 0};
  EXPECT_EQ(deep.pad(runner, {}, 0).error,
            "jagged_to_padded: the number of levels must be 1 to 5, not 6");
  EXPECT_EQ((Jagged{{{0}}, {-1}, 0}.unpad(runner, {}).error),
            "padded_to_jagged: a width must be at least 0, not -1");
  EXPECT_EQ((Jagged{{{0}}, {1}, 0, 1, 16}.pad(runner, {}, 0).error),
            "jagged_to_padded: an element must be 1 to 8 bytes, not 16");
}

TEST_P(Kernels, PaddingMatchesItsDefinitionAndSurvivesAnyOffsets) {
  for (int trial = 0; trial < 250; ++trial) {
    SCOPED_TRACE(trial);
    int64_t levels = oneOf({1, 1, 1, 1, 2, 3, 4, 5});
    Jagged jagged{{}, {}, oneOf({0, 1, 2, 9, levels < 3 ? 150 : 4})};
    jagged.innerSize = jagged.total <= 2 && levels == 1
                           ? oneOf({1, 3, 64, 1500})
                           : oneOf({0, 1, 1, 1, 2, 3, 8});
    for (int64_t level = 0; level < levels; ++level) {
      int64_t length = levels == 1 ? oneOf({1, 4, 16}) : 2;
      jagged.offsets.push_back(randomOffsets(jagged.total, length));
      jagged.widths.push_back(
          between(0, 20) == 0 ? 0 : oneOf({1, length, length + 1, 2 * length}));
      jagged.total = jagged.offsets.back().back() + oneOf({0, 0, 0, 2});
    }
    jagged.elementBytes = oneOf({1, 2, 4, 8, between(1, 8)});
    jagged.offsetBytes = oneOf({4, 8});
    jagged.inputShift = oneOf({0, 0, jagged.elementBytes, 1});
    jagged.outputShift = oneOf({0, 0, 0, jagged.elementBytes, 1});
    int64_t padding = oneOf({0, static_cast<int64_t>(random())});

    int64_t size = jagged.positionBytes();
    Bytes values = randomBytes(jagged.total * size);
    Bytes padded = randomBytes(jagged.paddedPositions() * size);
    Bytes expectedValues(values.size());
    Bytes expectedPadded =
        packed(Numbers(jagged.paddedPositions() * jagged.innerSize, padding),
               jagged.elementBytes);
    for (int64_t i = 0; size > 0 && i < jagged.paddedPositions(); ++i) {
      if (int64_t position = jagged.positionAt(i); position >= 0) {
        std::memcpy(&expectedPadded[i * size], &values[position * size], size);
        std::memcpy(&expectedValues[position * size], &padded[i * size], size);
      }
    }
    ASSERT_TRUE(gives(jagged.pad(runner, values, padding), expectedPadded));
    ASSERT_TRUE(gives(jagged.unpad(runner, padded), expectedValues));

    if (trial % 2 == 0)
      continue;
    for (int times = 0; times < 2; ++times)
      corrupt(jagged.offsets[between(0, levels - 1)], jagged.offsetBytes);
    std::string error = jagged.pad(plainCpu, values, padding).error;
    ASSERT_EQ(jagged.pad(runner, values, padding).error, error);
    ASSERT_EQ(jagged.unpad(runner, padded).error, error);
  }
}

} // namespace
} // namespace serrate::test
