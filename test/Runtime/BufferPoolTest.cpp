#include "Runtime/Context.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

using namespace serrate::runtime;

namespace {

/// Allocates and frees at random, checking that no block disturbs another.
void churn(BufferPool &pool, unsigned seed) {
  struct Live {
    char *data;
    size_t size;
    char pattern;
  };
  std::mt19937 random(seed);
  std::vector<Live> blocks;
  for (int step = 0; step < 1000 || !blocks.empty(); ++step) {
    if (step < 1000 && (blocks.empty() || random() % 5 < 3)) {
      size_t size = random() % (size_t{1} << random() % 18);
      auto *data = static_cast<char *>(pool.allocate(size));
      ASSERT_NE(data, nullptr);
      ASSERT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0U);
      blocks.push_back({data, size, static_cast<char>(step)});
      std::fill_n(data, size, blocks.back().pattern);
      continue;
    }
    std::swap(blocks[random() % blocks.size()], blocks.back());
    auto [data, size, pattern] = blocks.back();
    ASSERT_EQ(std::count(data, data + size, pattern), std::ptrdiff_t(size));
    pool.free(data);
    blocks.pop_back();
  }
}

TEST(BufferPool, ARepeatedCallSoonTakesNothingFromTheSystem) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    BufferPool pool;
    for (int call = 0; call < 3; ++call)
      churn(pool, seed);
    size_t before = pool.getStatistics().systemAllocations;
    for (int call = 0; call < 3; ++call)
      churn(pool, seed);
    EXPECT_EQ(pool.getStatistics().systemAllocations, before);
    EXPECT_EQ(pool.getStatistics().liveBytes, 0U);
  }
}

TEST(BufferPool, GrowingSizesDoNotPileUp) {
  BufferPool pool;
  for (size_t megabytes = 1; megabytes <= 64; ++megabytes)
    pool.free(pool.allocate(megabytes << 20));
  EXPECT_LE(pool.getStatistics().reservedBytes, size_t{66} << 20);
}

TEST(BufferPool, EmptyBlocksAreDistinct) {
  BufferPool pool;
  void *first = pool.allocate(0);
  EXPECT_NE(first, nullptr);
  EXPECT_NE(first, pool.allocate(0));
}

TEST(BufferPool, FreesOnlyWhatCameAfterAMark) {
  BufferPool pool;
  void *early = pool.allocate(100);
  pool.allocate(5000);
  pool.free(early);
  size_t live = pool.getStatistics().liveBytes;
  uint64_t mark = pool.mark();
  for (size_t size : {10, 100, 1 << 22, 0})
    pool.allocate(size);
  pool.freeAllSince(mark);
  EXPECT_EQ(pool.getStatistics().liveBytes, live);
}

TEST(BufferPool, RunningOutIsAnError) {
  for (int64_t bytes : {int64_t{1} << 55, INT64_MAX, int64_t{-8}}) {
    SerrateContext context;
    EXPECT_EQ(serrate_allocate(&context, bytes), nullptr);
    EXPECT_EQ(context.status, SERRATE_OUT_OF_MEMORY);
    EXPECT_TRUE(context.message.starts_with("out of memory: cannot allocate"));
  }
}

} // namespace
