#include "serrate/Runtime/Runtime.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace {

/// NaN is the greatest of all.
template <typename T>
bool isBelow(T a, T b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

template <typename T>
void checkSortedLine(SerrateElementType type, std::mt19937 &random) {
  int64_t size = std::array{1, 16, 17, 64, 65, 100, 1000, 5003}[random() % 8];
  int64_t first = random() % 4 == 0 ? size : 1 + random() % (1 + size / 14);
  int64_t stride = 1 + random() % 2;
  int64_t range = std::array{1, 3, 100, 1 << 30}[random() % 4];
  bool descending = random() % 2 == 0;
  // With a period, the best entries share a few of the groups that top-k forms.
  int64_t period = std::array{1, 1, 16, 32, 1 << 20}[random() % 5];
  std::vector<T> input(size * stride), sorted(first * stride);
  for (int64_t at = 0; at < size; ++at) {
    auto drawn = static_cast<int64_t>(random() % range) - range / 2;
    input[at * stride] = static_cast<T>(drawn + at % period * range);
    if (std::is_floating_point_v<T> && random() % 200 == 0)
      input[at * stride] = std::numeric_limits<T>::quiet_NaN();
  }
  std::vector<int64_t> order(first * stride), scratch(4 * size), wanted(size);
  std::iota(wanted.begin(), wanted.end(), 0);
  std::ranges::sort(wanted, [&](int64_t a, int64_t b) {
    T x = input[a * stride], y = input[b * stride];
    if (isBelow(x, y) == isBelow(y, x))
      return a < b;
    return descending ? isBelow(y, x) : isBelow(x, y);
  });
  serrate_cpu_sort(type, descending, size, first, stride, input.data(),
                   sorted.data(), order.data(), scratch.data());
  for (int64_t at = 0; at < first; ++at) {
    ASSERT_EQ(order[at * stride], wanted[at]) << at << " of " << size;
    T found = sorted[at * stride], expected = input[wanted[at] * stride];
    ASSERT_FALSE(isBelow(found, expected) || isBelow(expected, found));
  }
}

TEST(Sort, GivesTheFirstEntriesOfAStableSort) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400 && !HasFailure(); ++trial) {
    checkSortedLine<float>(SERRATE_F32, random);
    checkSortedLine<double>(SERRATE_F64, random);
    checkSortedLine<int32_t>(SERRATE_I32, random);
    checkSortedLine<int64_t>(SERRATE_I64, random);
  }
}

} // namespace
