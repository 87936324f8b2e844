#include "Runtime/Gemm.h"
#include "Runtime/Context.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <thread>

namespace {

/// The loops of a product with two batch dimensions.
enum Loop { P, Q, I, J, L, LoopCount };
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

template <typename T>
void check(const PerLoop &sizes, std::mt19937 &random, int64_t blasLimit,
           int64_t threads = 1) {
  // Q is summed over, and b is the same for every P.
  Operand<T> a({P, Q, I, L}, sizes, random), b({Q, L, J}, sizes, random);
  Operand<T> c({P, I, J}, sizes, random);
  if (random() % 10 == 0)
    a.strides[I] = 0;
  bool accumulate = random() % 2 == 0;
  Operand<T> expected = c;
  if (!accumulate)
    forEachIndex({sizes[P], 1, sizes[I], sizes[J], 1}, [&](PerLoop index) {
      expected[index] = 0;
      c[index] = NAN;
    });
  forEachIndex(sizes,
               [&](PerLoop index) { expected[index] += a[index] * b[index]; });

  std::vector<int64_t> descriptor{
      sizes[I],     sizes[J],     sizes[L],     a.strides[I], a.strides[L],
      b.strides[L], b.strides[J], c.strides[I], c.strides[J], 2};
  for (Loop loop : {Q, P})
    descriptor.insert(descriptor.end(), {sizes[loop], a.strides[loop],
                                         b.strides[loop], c.strides[loop]});
  SerrateContext context;
  context.threadCount = threads;
  ASSERT_EQ(serrate::runtime::gemm(context,
                                   sizeof(T) == 4 ? SERRATE_F32 : SERRATE_F64,
                                   descriptor.data(), &a[{}], &b[{}], &c[{}],
                                   accumulate, blasLimit),
            SERRATE_OK);
  ASSERT_EQ(c.storage, expected.storage);
  ASSERT_EQ(context.pool.getStatistics().liveBytes, 0U);
}

TEST(Gemm, AnyStridesAndSizes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 4000 && !HasFailure(); ++trial) {
    PerLoop sizes;
    for (int64_t &size : sizes)
      size = std::array{0, 1, 1, 2, 2, 3, 3, 5, 7}[random() % 9];
    // A low limit stands in for sizes and strides past 2^31.
    int64_t limit = trial % 2 == 0 ? INT32_MAX : 1 + trial % 7;
    check<float>(sizes, random, limit);
    check<double>(sizes, random, limit);
  }
}

TEST(Gemm, SharedAmongThreads) {
  std::mt19937 random(2);
  check<float>({1, 1, 257, 130, 140}, random, INT32_MAX, 3);
  check<float>({1, 2, 40, 515, 140}, random, INT32_MAX, 2);
  check<double>({7, 1, 65, 64, 200}, random, INT32_MAX, 3);
}

TEST(Gemm, HundredsOfDevicesAtOnce) {
  constexpr int64_t n = 128;
  std::vector<float> ones(n * n, 1);
  std::vector<std::jthread> devices;
  for (int device = 0; device < 300; ++device)
    devices.emplace_back([&] {
      SerrateContext context;
      std::vector<float> c(n * n);
      int64_t descriptor[] = {n, n, n, n, 1, 1, n, n, 1, 0};
      EXPECT_EQ(serrate_cpu_gemm(&context, SERRATE_F32, descriptor, ones.data(),
                                 ones.data(), c.data(), 0),
                SERRATE_OK);
      EXPECT_EQ(std::ranges::count(c, n), n * n);
    });
}

} // namespace
