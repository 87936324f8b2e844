#include "Runtime/Gemm.h"
#include "Runtime/Context.h"
#include "Runtime/Cpu/Product.h"
#include "Runtime/GemmCase.h"

#include <gtest/gtest.h>

#include <numeric>
#include <thread>

using namespace serrate::test;

namespace {

template <typename T>
void check(const PerLoop &sizes, std::mt19937 &random, int64_t blasLimit,
           int64_t threads = 1) {
  auto [a, b, c, expected, accumulate, descriptor] = GemmCase<T>(sizes, random);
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
  for (int trial = 0; trial < 1500 && !HasFailure(); ++trial) {
    PerLoop sizes = drawSizes(random);
    // A low limit stands in for sizes and strides past 2^31.
    int64_t limit = trial % 2 == 0 ? INT32_MAX : 1 + trial % 7;
    check<float>(sizes, random, limit);
    check<double>(sizes, random, limit);
  }
}

TEST(Gemm, LargeEnoughForOpenBlas) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 24 && !HasFailure(); ++trial) {
    PerLoop sizes{1, 1, 129, 131, 1 + trial % 5, 1, 1};
    check<float>(sizes, random, INT32_MAX);
    check<double>(sizes, random, INT32_MAX);
  }
}

SerrateStatus multiplyFloats(const int64_t *descriptor,
                             const std::vector<float> &a,
                             const std::vector<float> &b, std::vector<float> &c,
                             bool accumulates = false) {
  SerrateContext context;
  return serrate_cpu_gemm(&context, SERRATE_F32, descriptor, a.data(), b.data(),
                          c.data(), accumulates);
}

// Small integers are bf16 numbers, so these take bf16 instructions if there are
// any.
TEST(Gemm, Bf16InEitherOrientation) {
  constexpr int64_t kSize = 515;
  std::mt19937 random(6);
  std::vector<float> a(kSize * kSize), b = a, c = a;
  for (std::vector<float> *matrix : {&a, &b})
    for (float &entry : *matrix)
      entry = static_cast<float>(random() % 9) - 4;
  for (int64_t aRow : {kSize, int64_t{1}}) {
    for (int64_t bRow : {kSize, int64_t{1}}) {
      int64_t aTerm = kSize / aRow, bColumn = kSize / bRow;
      int64_t descriptor[] = {kSize, kSize,   kSize, aRow, aTerm,
                              bRow,  bColumn, kSize, 1,    0};
      bool accumulates = aRow != bRow;
      std::ranges::fill(c, 7);
      ASSERT_EQ(multiplyFloats(descriptor, a, b, c, accumulates), SERRATE_OK);
      for (int64_t at = 0; at < kSize * kSize; at += 97) {
        float sum = accumulates ? 7 : 0;
        for (int64_t l = 0; l < kSize; ++l)
          sum += a[at / kSize * aRow + l * aTerm] *
                 b[l * bRow + at % kSize * bColumn];
        ASSERT_EQ(c[at], sum) << "entry " << at;
      }
    }
  }
}

TEST(Gemm, Bf16IsRoundedLikeOtherFloats) {
  using serrate::runtime::cpu::IsaKind;
  // Without wide vectors, OpenBLAS takes the product in blocks of its own.
  if (serrate::runtime::cpu::detectIsa() == IsaKind::Baseline)
    GTEST_SKIP();
  constexpr int64_t kSize = 256, kDepth = 768;
  std::vector<float> a(kSize * kDepth, 0), b(a.size(), 1), c(kSize * kSize);
  // The large terms cancel only if they are in one block, without the first.
  a[0] = 1;
  a[400] = 0x1p30F;
  a[600] = -0x1p30F;
  int64_t descriptor[] = {kSize, kSize, kDepth, kDepth, 1,
                          kSize, 1,     kSize,  1,      0};
  ASSERT_EQ(multiplyFloats(descriptor, a, b, c), SERRATE_OK);
  EXPECT_EQ(c[0], 1);
}

TEST(Gemm, OneEntryThatBf16InstructionsWouldLose) {
  constexpr int64_t kSize = 257;
  // Too many digits, a subnormal number, and one whose product is subnormal.
  for (float entry : {1.0F + 0x1p-20F, 0x1p-130F, 0x1p-100F, INFINITY}) {
    for (bool isInA : {false, true}) {
      std::vector<float> a(kSize * kSize, 0), b = a, c = a;
      float other = entry == 0x1p-100F ? 0x1p-40F : 1;
      a.back() = isInA ? entry : other;
      b.back() = isInA ? other : entry;
      int64_t descriptor[] = {kSize, kSize, kSize, kSize, 1,
                              kSize, 1,     kSize, 1,     0};
      ASSERT_EQ(multiplyFloats(descriptor, a, b, c), SERRATE_OK);
      EXPECT_EQ(c.back(), entry * other);
    }
  }
}

template <typename T>
void checkOwnProduct(serrate::runtime::cpu::IsaKind isa, size_t roomBytes,
                     std::mt19937 &random) {
  using namespace serrate::runtime::cpu;
  auto draw = [&] {
    return std::array{0, 1, 5, 6, 17, 24, 33, 70}[random() % 8];
  };
  PerLoop sizes{1, 1, draw(), draw(), random() % 16 == 0 ? 500 : draw(), 1, 1};
  auto [a, b, c, expected, accumulate, descriptor] = GemmCase<T>(sizes, random);
  if (c.strides[J] != 1)
    return;
  std::vector<std::byte> storage(roomBytes + kLineBytes);
  void *room = storage.data();
  size_t space = storage.size();
  std::align(kLineBytes, roomBytes, room, space);
  multiply<T>(isa, {&a[{}], sizes[I], sizes[L], a.strides[I], a.strides[L]},
              {&b[{}], sizes[L], sizes[J], b.strides[L], b.strides[J]},
              {&c[{}], sizes[I], sizes[J], c.strides[I], 1}, accumulate,
              {static_cast<std::byte *>(room), roomBytes});
  ASSERT_EQ(c.storage, expected.storage);
}

TEST(Gemm, OwnProductWithEachInstructionSet) {
  using namespace serrate::runtime::cpu;
  std::mt19937 random(3);
  for (int isa = 0; isa <= static_cast<int>(detectIsa()); ++isa)
    for (int trial = 0; trial < 100 && !HasFailure(); ++trial) {
      size_t room = trial % 2 == 0 ? kSmallProductRoom : kLargeProductRoom;
      checkOwnProduct<float>(static_cast<IsaKind>(isa), room, random);
      checkOwnProduct<double>(static_cast<IsaKind>(isa), room, random);
    }
}

// Such a b is read where it lies, with as many vectors as each panel has.
TEST(Gemm, SmallDenseProductsWithEachInstructionSet) {
  using namespace serrate::runtime::cpu;
  alignas(kLineBytes) std::array<std::byte, kSmallProductRoom> room;
  constexpr int64_t m = 53, k = 7;
  for (int isa = 0; isa <= static_cast<int>(detectIsa()); ++isa)
    for (int64_t n : {16, 32, 48, 64, 80}) {
      std::vector<float> a(m * k), b(k * n), c(m * n, 1), expected = c;
      std::iota(a.begin(), a.end(), -100);
      std::iota(b.begin(), b.end(), -50);
      for (int64_t at = 0; at < m * n; ++at)
        for (int64_t l = 0; l < k; ++l)
          expected[at] += a[at / n * k + l] * b[l * n + at % n];
      multiply<float>(static_cast<IsaKind>(isa), {a.data(), m, k, k, 1},
                      {b.data(), k, n, n, 1}, {c.data(), m, n, n, 1},
                      /*accumulate=*/true, room);
      ASSERT_EQ(c, expected);
    }
}

TEST(Gemm, SharedAmongThreads) {
  std::mt19937 random(2);
  check<float>({1, 1, 257, 130, 140, 1, 1}, random, INT32_MAX, 3);
  check<float>({1, 2, 40, 515, 140, 1, 1}, random, INT32_MAX, 2);
  check<double>({7, 1, 65, 64, 200, 1, 1}, random, INT32_MAX, 3);
}

// With R of size 1, b is the same for all results, as a convolution's filters.
TEST(Gemm, WindowsInSeveralBlocks) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 12 && !HasFailure(); ++trial) {
    PerLoop sizes{};
    sizes[P] = 2, sizes[Q] = 3, sizes[S] = 2, sizes[R] = 1, sizes[I] = 7;
    sizes[J] = trial % 2 == 0 ? 16 : 277;
    sizes[L] = trial % 3 == 0 ? 131 : 9;
    check<float>(sizes, random, INT32_MAX, 1 + trial % 3);
    check<double>(sizes, random, INT32_MAX, 2);
  }
}

TEST(Gemm, StopsWhenInterrupted) {
  float one = 1, product = 0;
  int64_t descriptor[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 0};
  SerrateContext context;
  context.isInterrupted = true;
  EXPECT_NE(serrate_cpu_gemm(&context, SERRATE_F32, descriptor, &one, &one,
                             &product, 0),
            SERRATE_OK);
  EXPECT_EQ(context.message, serrate::runtime::interruptedMessage);
  EXPECT_EQ(product, 0);
  EXPECT_EQ(serrate_allocate(&context, 1), nullptr);
}

TEST(Gemm, NoMoreCallsAtOnceThanOpenBlasHasRoomFor) {
  using serrate::runtime::countBlasPermits;
  const char *debians = "OpenBLAS 0.3.21 NO_AFFINITY Zen MAX_THREADS=64";
  EXPECT_EQ(countBlasPermits(debians, 1), 4);
  EXPECT_EQ(countBlasPermits(debians, 16), 32);
  EXPECT_EQ(countBlasPermits(debians, 192), 64);
  EXPECT_EQ(countBlasPermits("OpenBLAS 0.3.30 MAX_THREADS=256", 192), 256);
  EXPECT_EQ(countBlasPermits("OpenBLAS 0.3.21 Zen SINGLE_THREADED", 192), 1);
}

TEST(Gemm, HundredsOfDevicesAtOnce) {
  constexpr int64_t n = 129;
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
