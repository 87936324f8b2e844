#include "Runtime/Comm/Combine.h"
#include "Runtime/Elements.h"

#include <gtest/gtest.h>

using namespace serrate::runtime;

namespace {

/// Combines one element from each of several devices.
double fold(SerrateElementType type, SerrateCombiner combiner,
            std::vector<double> values) {
  return visitElement(type, [&]<typename Element>(Element) {
    std::vector<typename Element::Stored> stored;
    std::vector<const void *> sources;
    stored.reserve(values.size());
    for (double value : values)
      sources.push_back(&stored.emplace_back(
          Element::store(static_cast<typename Element::Value>(value))));
    typename Element::Stored result{};
    combine(type, combiner, sources, 0, 1, &result);
    return static_cast<double>(Element::load(result));
  });
}

TEST(Combine, Floats) {
  for (auto type : {SERRATE_F64, SERRATE_F32, SERRATE_F16, SERRATE_BF16}) {
    EXPECT_EQ(fold(type, SERRATE_SUM, {1, 2, -0.5}), 2.5);
    EXPECT_EQ(fold(type, SERRATE_AVG, {1, 2, 4.5}), 2.5);
    EXPECT_EQ(fold(type, SERRATE_PRODUCT, {3, 2, -0.5}), -3);
    for (const auto &values :
         {std::vector<double>{NAN, 1, 2}, {1, NAN, 2}, {2, 1, NAN}}) {
      EXPECT_TRUE(std::isnan(fold(type, SERRATE_MAX, values)));
      EXPECT_TRUE(std::isnan(fold(type, SERRATE_MIN, values)));
      EXPECT_EQ(fold(type, SERRATE_MAXNUM, values), 2);
      EXPECT_EQ(fold(type, SERRATE_MINNUM, values), 1);
    }
    for (const auto &zeros : {std::vector{0.0, -0.0}, {-0.0, 0.0}}) {
      EXPECT_FALSE(std::signbit(fold(type, SERRATE_MAX, zeros)));
      EXPECT_TRUE(std::signbit(fold(type, SERRATE_MIN, zeros)));
    }
    EXPECT_FALSE(canCombine(type, SERRATE_XOR));
  }
}

TEST(Combine, NarrowFloatsRoundOnce) {
  EXPECT_EQ(fold(SERRATE_F16, SERRATE_SUM, {2048, 1, 1}), 2050);
  EXPECT_EQ(fold(SERRATE_F16, SERRATE_SUM, {60000, 60000, -60000}), 60000);
  EXPECT_EQ(fold(SERRATE_BF16, SERRATE_SUM, {256, 1, 1}), 258);
  EXPECT_EQ(fold(SERRATE_BF16, SERRATE_SUM, {256, 1}), 256);
  EXPECT_EQ(fold(SERRATE_BF16, SERRATE_SUM, {258, 1}), 260);
}

TEST(Combine, Integers) {
  for (auto type : {SERRATE_I8, SERRATE_I16, SERRATE_I32, SERRATE_I64}) {
    std::vector<double> values{6, -3, 12};
    EXPECT_EQ(fold(type, SERRATE_SUM, values), 15);
    EXPECT_EQ(fold(type, SERRATE_AVG, values), 5);
    EXPECT_EQ(fold(type, SERRATE_PRODUCT, {6, -3, 2}), -36);
    EXPECT_EQ(fold(type, SERRATE_MAX, values), 12);
    EXPECT_EQ(fold(type, SERRATE_MIN, values), -3);
    EXPECT_EQ(fold(type, SERRATE_UMAX, values), -3);
    EXPECT_EQ(fold(type, SERRATE_UMIN, values), 6);
    EXPECT_EQ(fold(type, SERRATE_AND, values), 6 & -3 & 12);
    EXPECT_EQ(fold(type, SERRATE_OR, values), 6 | -3 | 12);
    EXPECT_EQ(fold(type, SERRATE_XOR, values), 6 ^ -3 ^ 12);
    EXPECT_FALSE(canCombine(type, SERRATE_MAXNUM));
  }
  EXPECT_EQ(fold(SERRATE_I32, SERRATE_SUM, {INT32_MAX, 1}), INT32_MIN);
  EXPECT_EQ(fold(SERRATE_I16, SERRATE_PRODUCT, {-1, -1}), 1);
  EXPECT_EQ(fold(SERRATE_I8, SERRATE_AVG, {127, 127, 127}), 127);
}

TEST(Combine, TrueIsMinusOne) {
  for (auto combiner : {SERRATE_OR, SERRATE_UMAX, SERRATE_MIN, SERRATE_SUM})
    EXPECT_EQ(fold(SERRATE_I1, combiner, {0, -1}), -1);
  for (auto combiner :
       {SERRATE_AND, SERRATE_UMIN, SERRATE_MAX, SERRATE_PRODUCT})
    EXPECT_EQ(fold(SERRATE_I1, combiner, {0, -1}), 0);
  EXPECT_EQ(fold(SERRATE_I1, SERRATE_SUM, {-1, -1}), 0);
}

} // namespace
