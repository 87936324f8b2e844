//===- GemmCase.h - A random product, and its result ------------*- C++ -*-===//

#ifndef SERRATE_TEST_RUNTIME_GEMMCASE_H
#define SERRATE_TEST_RUNTIME_GEMMCASE_H

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

namespace serrate::test {

/// The loops of a product. P and R are batches, and Q and S are summed over.
enum Loop { P, Q, I, J, L, R, S, LoopCount };
using PerLoop = std::array<int64_t, LoopCount>;

/// An operand with its dimensions in any order, with gaps, perhaps reversed.
template <typename T>
struct Operand {
  Operand(std::vector<Loop> loops, const PerLoop &sizes, std::mt19937 &random) {
    std::ranges::shuffle(loops, random);
    int64_t extent = random() % 4 == 0 ? 2 : 1;
    for (Loop loop : loops) {
      bool isReversed = random() % 10 == 0 && sizes[loop] > 0;
      strides[loop] = isReversed ? -extent : extent;
      origin += isReversed ? (sizes[loop] - 1) * extent : 0;
      extent *= std::max<int64_t>(sizes[loop], 1) + (random() % 4 == 0);
    }
    storage.resize(extent);
    for (T &element : storage)
      element = static_cast<T>(random() % 7) - 3;
  }

  T &operator[](const PerLoop &index) {
    int64_t position = origin;
    for (int loop = 0; loop < LoopCount; ++loop)
      position += index[loop] * strides[loop];
    return storage[position];
  }

  PerLoop strides{};
  int64_t origin = 0;
  std::vector<T> storage;
};

template <typename Visit>
void forEachIndex(const PerLoop &sizes, Visit visit, PerLoop index = {},
                  int loop = 0) {
  if (loop == LoopCount)
    return visit(index);
  for (; index[loop] < sizes[loop]; ++index[loop])
    forEachIndex(sizes, visit, index, loop + 1);
}

/// Its elements are small integers, so its sums are exact in any order.
template <typename T>
struct GemmCase {
  GemmCase(const PerLoop &sizes, std::mt19937 &random)
      : a({P, Q, R, S, I, L}, sizes, random), b({Q, R, S, L, J}, sizes, random),
        c({P, R, I, J}, sizes, random), expected(c),
        accumulate(random() % 2 == 0) {
    if (random() % 10 == 0)
      a.strides[I] = 0;
    if (random() % 10 == 0)
      b.strides[S] = 0;
    // Either operand, or both, may be broadcast along a batch.
    if (random() % 4 == 0)
      a.strides[R] = 0;
    if (random() % 10 == 0)
      b.strides[R] = 0;
    if (!accumulate)
      forEachIndex({sizes[P], 1, sizes[I], sizes[J], 1, sizes[R], 1},
                   [&](PerLoop index) {
                     expected[index] = 0;
                     c[index] = NAN;
                   });
    forEachIndex(
        sizes, [&](PerLoop index) { expected[index] += a[index] * b[index]; });
    descriptor = {
        sizes[I],     sizes[J],     sizes[L],     a.strides[I], a.strides[L],
        b.strides[L], b.strides[J], c.strides[I], c.strides[J], 4};
    for (Loop loop : {Q, P, S, R})
      descriptor.insert(descriptor.end(), {sizes[loop], a.strides[loop],
                                           b.strides[loop], c.strides[loop]});
  }

  Operand<T> a, b, c, expected;
  bool accumulate;
  std::vector<int64_t> descriptor;
};

inline PerLoop drawSizes(std::mt19937 &random) {
  PerLoop sizes;
  for (int64_t &size : sizes)
    size = std::array{0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 5, 7}[random() % 12];
  for (Loop loop : {R, S})
    sizes[loop] = std::array{1, 1, 2, 3}[random() % 4];
  return sizes;
}

} // namespace serrate::test

#endif // SERRATE_TEST_RUNTIME_GEMMCASE_H
