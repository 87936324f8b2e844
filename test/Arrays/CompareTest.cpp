#include "Arrays/Compare.h"
#include "Arrays/Arrays.h"

#include <gtest/gtest.h>

#include <cmath>

using namespace serrate;
using namespace serrate::test;

namespace {

std::string compare(const std::vector<double> &actual,
                    const std::vector<double> &expected,
                    SerrateElementType type = SERRATE_F32,
                    Tolerance tolerance = {}) {
  return toString(compareArrays(makeVector(type, actual),
                                makeVector(type, expected), tolerance));
}

TEST(Compare, NamesTheWorstElement) {
  ArrayType type{SERRATE_F32, {2, 2}};
  EXPECT_EQ(toString(compareArrays(makeArray(type, {1, 2.25, 3.5, 4}),
                                   makeArray(type, {1, 2, 3, 4}))),
            "differs in 2 of 4 elements; the worst, at [1, 0], is 3.5, but 3 "
            "was expected, within 5.0e-04");
}

TEST(Compare, AllowsForCancellationAtTheArraysOwnScale) {
  EXPECT_EQ(compare({1000, 2000, 0.01}, {1000, 2000, 0}), "");
  EXPECT_NE(compare({1, 2, 0.01}, {1, 2, 0}), "");
  EXPECT_NE(compare({1e-3, 2.2e-3}, {1e-3, 2e-3}), "");
}

TEST(Compare, PaddingHidesNoError) {
  EXPECT_NE(compare({-1e30, -1e30, -1e30, 1.01}, {-1e30, -1e30, -1e30, 1}), "");
}

TEST(Compare, NotANumberAndInfinity) {
  EXPECT_EQ(compare({NAN, -NAN, INFINITY, 0.0}, {NAN, NAN, INFINITY, -0.0}),
            "");
  for (double special : {double(NAN), double(INFINITY)}) {
    EXPECT_NE(compare({special}, {1e38}), "");
    EXPECT_NE(compare({1e38}, {special}), "");
    EXPECT_NE(compare({-INFINITY}, {special}), "");
  }
}

TEST(Compare, ToleranceFollowsTheNarrowestType) {
  EXPECT_NE(compare({1 + 1e-7}, {1}, SERRATE_F64), "");
  EXPECT_EQ(compare({1 + 1e-7}, {1}, SERRATE_F64, {.narrowest = SERRATE_F32}),
            "");
  EXPECT_EQ(compare({1.01}, {1}, SERRATE_BF16), "");
  EXPECT_EQ(compare({1.5}, {1}, SERRATE_F32, {.absolute = 0.5}), "");
}

TEST(Compare, IntegersAreExact) {
  int64_t actual = INT64_MAX, expected = INT64_MAX - 1;
  EXPECT_EQ(
      toString(compareArrays(cantFail(Array::copyOf({SERRATE_I64}, &actual)),
                             cantFail(Array::copyOf({SERRATE_I64}, &expected)),
                             {.absolute = 10})),
      "is 9223372036854775807, but 9223372036854775806 was expected");
}

TEST(Compare, TypesMustMatch) {
  EXPECT_EQ(toString(compareArrays(makeArray({SERRATE_F32, {2, 3}}, {0}),
                                   makeArray({SERRATE_F32, {3, 2}}, {0}))),
            "is float32[2, 3], but float32[3, 2] was expected");
}

} // namespace
