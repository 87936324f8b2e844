//===- SegmentReduceTest.cpp - Reducing each row --------------------------===//

#include "Runtime/Elements.h"
#include "Runtime/Kernels/Harness.h"

namespace serrate::test {
namespace {

struct Reduction {
  SerrateCombiner combiner;
  SerrateElementType type;
  Bytes values;
  Numbers offsets;
  int64_t innerSize = 1;
  int64_t width = SERRATE_UNLIMITED;
  int64_t offsetBytes = 4;
  int64_t shift = 0;

  Outcome run(Runner &runner) const {
    int64_t size = innerSize * runtime::getElementBytes(type);
    return runner.finish(CALL_KERNEL(
        runner, segment_reduce, combiner, type, runner.input(values, shift),
        size == 0 ? 1 << 20 : std::ssize(values) / size, innerSize,
        runner.indices(offsets, offsetBytes), std::ssize(offsets), offsetBytes,
        width, runner.output((std::ssize(offsets) - 1) * size)));
  }

  /// By the definition, for floats whose sums are exact in any order.
  template <typename Element>
  Bytes expected() const {
    using Value = typename Element::Value;
    using Limits = std::numeric_limits<Value>;
    constexpr bool kIsFloat = Limits::has_infinity;
    constexpr bool kIsBit = std::is_same_v<Element, runtime::BitElement>;
    using Sum = std::conditional_t<kIsFloat, Value, __int128_t>;
    const auto *elements =
        reinterpret_cast<const typename Element::Stored *>(values.data());
    std::vector<typename Element::Stored> result;
    for (size_t row = 0; row + 1 < offsets.size(); ++row) {
      for (int64_t column = 0; column < innerSize; ++column) {
        Value largest = kIsFloat ? -Limits::infinity()
                        : kIsBit ? -1
                                 : Limits::min();
        Value smallest = kIsFloat ? Limits::infinity()
                         : kIsBit ? 0
                                  : Limits::max();
        Sum sum = 0;
        int64_t count = 0;
        for (int64_t at = offsets[row]; at < offsets[row + 1] && count != width;
             ++at, ++count) {
          Value value = Element::load(elements[at * innerSize + column]);
          sum += value;
          largest = std::max(largest, value);
          smallest = std::min(smallest, value);
        }
        if (combiner == SERRATE_AVG && count > 0)
          sum /= static_cast<Sum>(count);
        result.push_back(Element::store(combiner == SERRATE_MAX ? largest
                                        : combiner == SERRATE_MIN
                                            ? smallest
                                            : static_cast<Value>(sum)));
      }
    }
    return bytesOf(result);
  }
};

Bytes floats(const std::vector<float> &values) { return bytesOf(values); }

TEST_P(Kernels, ReducesRowsAndEmptyRows) {
  Reduction reduction{
      SERRATE_SUM, SERRATE_F32, floats({1, 2, 6, -4}), {0, 3, 3, 4}};
  EXPECT_TRUE(gives(reduction.run(runner), floats({9, 0, -4})));
  reduction.combiner = SERRATE_AVG;
  EXPECT_TRUE(gives(reduction.run(runner), floats({3, 0, -4})));
  reduction.width = 2;
  EXPECT_TRUE(gives(reduction.run(runner), floats({1.5, 0, -4})));
  reduction.combiner = SERRATE_MAX;
  EXPECT_TRUE(gives(reduction.run(runner), floats({2, -INFINITY, -4})));
  reduction.combiner = SERRATE_MIN;
  EXPECT_TRUE(gives(reduction.run(runner), floats({1, INFINITY, -4})));
}

TEST_P(Kernels, ExtremesOrderZerosAndPropagateNaN) {
  Reduction reduction{
      SERRATE_MAX, SERRATE_F32, floats({-0.0F, 0.0F, 0.0F, -0.0F}), {0, 2, 4}};
  EXPECT_TRUE(gives(reduction.run(runner), floats({0.0F, 0.0F})));
  reduction.combiner = SERRATE_MIN;
  EXPECT_TRUE(gives(reduction.run(runner), floats({-0.0F, -0.0F})));

  // Infinities and NaNs of both signs, and a NaN just past a row that has none.
  struct Format {
    SerrateElementType type;
    int64_t infinity, sign;
  };
  for (auto [type, infinity, sign] :
       {Format{SERRATE_F16, 0x7c00, 0x8000},
        {SERRATE_BF16, 0x7f80, 0x8000},
        {SERRATE_F32, 0x7f800000, 1LL << 31},
        {SERRATE_F64, 0x7ffLL << 52, INT64_MIN}}) {
    int64_t bytes = runtime::getElementBytes(type);
    Numbers values{0, infinity + 1, infinity, infinity | sign,
                   (infinity + 1) | sign};
    values.resize(40);
    for (SerrateCombiner combiner : {SERRATE_SUM, SERRATE_MAX, SERRATE_MIN}) {
      Bytes result =
          Reduction{combiner, type, packed(values, bytes), {0, 1, 3, 5}}
              .run(runner)
              .result;
      ASSERT_EQ(std::ssize(result), 3 * bytes);
      for (int row = 0; row < 3; ++row) {
        int64_t bits = 0;
        std::memcpy(&bits, &result[row * bytes], bytes);
        EXPECT_EQ((bits & ~sign) > infinity, row > 0)
            << "type " << type << ", combiner " << combiner << ", row " << row;
      }
    }
  }
}

TEST_P(Kernels, HalvesAccumulateInF32) {
  // 4096 ones, where a running f16 stops at 2048 and a bf16 at 256.
  Reduction half{
      SERRATE_SUM, SERRATE_F16, packed(Numbers(8192, 0x3c00), 2), {0, 4096}, 2};
  EXPECT_TRUE(gives(half.run(runner), packed({0x6c00, 0x6c00}, 2)));
  Reduction brain{SERRATE_SUM,
                  SERRATE_BF16,
                  packed(Numbers(8192, 0x3f80), 2),
                  {0, 4096},
                  2};
  EXPECT_TRUE(gives(brain.run(runner), packed({0x4580, 0x4580}, 2)));
}

TEST_P(Kernels, LongRowsKeepTheirDigits) {
  // One running f32 would be off by about 1e-4. The many empty rows make the
  // long one unusual, so that a GPU gives it few threads.
  constexpr int64_t kLength = 100'003;
  constexpr float kTerm = 0.1F;
  Numbers offsets(20'000, kLength);
  offsets[0] = 0;
  for (int64_t innerSize : {1, 3, 4}) {
    Bytes result = Reduction{SERRATE_SUM, SERRATE_F32,
                             floats(std::vector(kLength * innerSize, kTerm)),
                             offsets, innerSize}
                       .run(runner)
                       .result;
    ASSERT_FALSE(result.empty());
    for (int64_t column = 0; column < innerSize; ++column) {
      float sum = 0;
      std::memcpy(&sum, &result[column * sizeof sum], sizeof sum);
      EXPECT_NEAR(sum / (double{kTerm} * kLength), 1, 1e-6) << innerSize;
    }
  }
}

TEST_P(Kernels, ReducesLargeIntegersExactly) {
  constexpr int64_t kLarge = 1LL << 60;
  Reduction reduction{SERRATE_MIN,
                      SERRATE_I64,
                      packed({kLarge, kLarge + 1, kLarge + 2}, 8),
                      {0, 1, 3}};
  EXPECT_TRUE(gives(reduction.run(runner), packed({kLarge, kLarge + 1}, 8)));
  reduction = {SERRATE_AVG,
               SERRATE_I64,
               packed({INT64_MAX, INT64_MAX - 2, -3, 0}, 8),
               {0, 2, 4}};
  EXPECT_TRUE(gives(reduction.run(runner), packed({INT64_MAX - 1, -1}, 8)));
}

TEST_P(Kernels, ReductionRefusesOtherCombiners) {
  EXPECT_EQ((Reduction{SERRATE_XOR, SERRATE_I8, {}, {0}}.run(runner).error),
            "segment_reduce: the combiner must be 0 to 3, not 11");
}

TEST_P(Kernels, ReductionMatchesItsDefinitionAndSurvivesAnyOffsets) {
  for (int trial = 0; trial < 8 * 36; ++trial) {
    SCOPED_TRACE(trial);
    Reduction reduction{trial % 4, trial / 4 % 9};
    reduction.innerSize = oneOf({0, 1, 1, 1, 3, 8, 40, 1048});
    bool isWide = reduction.innerSize >= 40;
    int64_t rows = oneOf({0, 1, 3, isWide ? 2 : 60});
    reduction.offsets =
        randomOffsets(rows, oneOf({2, 12, isWide || rows > 3 ? 5 : 600}));
    reduction.width =
        oneOf({SERRATE_UNLIMITED, SERRATE_UNLIMITED, between(0, 20)});
    reduction.offsetBytes = oneOf({4, 8});
    reduction.shift = oneOf({0, 0, runtime::getElementBytes(reduction.type)});
    Bytes expected =
        runtime::visitElement(reduction.type, [&]<typename Element>(Element) {
          using Value = typename Element::Value;
          std::vector<typename Element::Stored> values(
              (reduction.offsets.back() + between(0, 1)) * reduction.innerSize);
          for (auto &value : values)
            value =
                Element::store(runtime::isFloat(reduction.type)
                                   ? static_cast<Value>(between(-60, 60)) / 4
                                   : static_cast<Value>(random()));
          reduction.values = bytesOf(values);
          return reduction.expected<Element>();
        });
    ASSERT_TRUE(gives(reduction.run(runner), expected));

    if (trial % 5 != 0)
      continue;
    corrupt(reduction.offsets, reduction.offsetBytes);
    ASSERT_EQ(reduction.run(runner).error, reduction.run(plainCpu).error);
  }
}

} // namespace
} // namespace serrate::test
