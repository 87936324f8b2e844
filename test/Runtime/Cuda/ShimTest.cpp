//===- ShimTest.cpp - What only the shim can show, and the shim itself ----===//

#include "Controls.h"
#include "Runtime/Cuda/LookBack.h"
#include "Runtime/Kernels/Harness.h"

using namespace serrate::runtime::cuda;

namespace serrate::test {

std::vector<Backend> backends() {
  std::vector<Backend> result = cpuBackends();
  result.push_back({"Shim", true});
  result.push_back({"ShimFullTiles", true, 0, true});
  return result;
}

void makeCudaEager(SerrateContext &context) {
  Device::of(context)->busyBlocks = 1;
  Device::of(context)->maxScanBlocks = 3;
}

bool sampleCudaBlocks(unsigned count) {
  shim::sampledBlocks = count;
  return true;
}

void *mapToCuda(void *storage, int64_t bytes) {
  return shim::mapToDevice(storage, bytes);
}
void unmapFromCuda(void *memory) { cudaFree(memory); }

namespace {

template <typename Body>
void runBlocks(unsigned blocks, const Body &body) {
  auto call = [](const void *erased) {
    (*static_cast<const Body *>(erased))();
  };
  shim::launch(blocks, kBlockThreads, call, &body);
}

TEST(Shim, ACallIsOneLaunchAndNothingElse) {
  Runner runner({"Shim", true});
  SerrateContext *context = &runner.context;
  const void *zeros = runner.input(Bytes(80000));
  void *result = runner.output(90000);
  int64_t count = 5;
  shim::counts = {};
  serrate_cuda_cumsum(context, 0, zeros, 2, 10000, 4, nullptr, 0, 0, result);
  serrate_cuda_cumsum(context, 0, zeros, 2000, 10, 4, nullptr, 0, 0, result);
  serrate_cuda_check_offsets(context, zeros, count, 4, 0, 0, 0);
  serrate_cuda_jagged_to_padded(context, zeros, 9, 2, 4, 1, &zeros, &count,
                                &count, 4, 0, result);
  serrate_cuda_padded_to_jagged(context, zeros, 9, 2, 4, 1, &zeros, &count,
                                &count, 4, result);
  serrate_cuda_segment_reduce(context, SERRATE_SUM, SERRATE_F32, zeros, 9, 2,
                              zeros, count, 4, 3, result);
  serrate_cuda_positions(context, zeros, count, 4, 9, 4, result);
  serrate_cuda_jagged_select(context, zeros, 9, 2, 4, zeros, count, 4, zeros, 4,
                             zeros, 4, 3, zeros, count, 4, 9, result);
  serrate_cuda_jagged_concat(context, zeros, 9, zeros, zeros, 9, zeros, count,
                             4, 2, 4, 9, result);
  EXPECT_EQ(shim::counts.launches, 9);
  EXPECT_EQ(shim::counts.allocations, 0);
  EXPECT_EQ(shim::counts.synchronizations, 0);
  EXPECT_EQ(runner.finish(SERRATE_OK).error, "");
}

TEST(Shim, MemoryErrorsAreNamed) {
  Runner runner({"Shim", true});
  void *memory = &memory;
  EXPECT_EQ(
      runner.finish(serrate_cuda_allocate(&runner.context, 1LL << 40, &memory))
          .error,
      "CUDA could not allocate 1099511627776 bytes: out of memory");
  EXPECT_EQ(memory, nullptr);
  EXPECT_EQ(runner.finish(serrate_cuda_free(&runner.context, &memory)).error,
            "cannot free device memory that this context does not own");
}

// Two blocks at a time never leave a long run of unfinished ones.
TEST(Shim, LookBackAddsBlocksUpToTheNearestRowSum) {
  auto state = std::make_unique<ScanState>();
  constexpr uint64_t kSum = (uint64_t{1} << 32) - 1;
  for (uint32_t block = 0; block < 300; ++block)
    publish<uint64_t>(*state, {block, 7},
                      {block == 5 || block == 20 ? SumKind::OfRow
                       : block == 19             ? SumKind::Missing
                                                 : SumKind::OfBlock,
                       kSum});
  for (auto [block, summed] : {std::pair{3U, 3},
                               {6, 1},
                               {21, 1},
                               {52, 32},
                               {53, 33},
                               {148, 128},
                               {149, 129},
                               {300, 280}}) {
    uint64_t carry = 0;
    runBlocks(1, [&, block = block] {
      uint64_t found = lookBack<uint64_t>(*state, {block, 7});
      if (threadIndex() == 0)
        carry = found;
    });
    EXPECT_EQ(carry, summed * kSum) << "block " << block;
  }
}

TEST(Shim, NoScanTakesAnEarlierOnesSums) {
  auto state = std::make_unique<ScanState>();
  auto kindOf = [&](uint32_t block, uint32_t scan) {
    return readSum<uint32_t>(*state, {0, scan}, static_cast<int>(block)).kind;
  };
  publish<uint32_t>(*state, {9, 0}, {SumKind::OfRow, 1});
  EXPECT_EQ(kindOf(9, 0), SumKind::OfRow);
  EXPECT_EQ(kindOf(9, 1), SumKind::Missing);

  // Short scans clear the slot long before its scan's number comes again.
  for (uint32_t scan = 0; scan < 10; ++scan)
    runBlocks(2, [&] {
      if (threadIndex() == 0)
        EXPECT_EQ(takeTurn<uint32_t>(*state).scan, scan);
    });
  EXPECT_EQ(kindOf(9, 1U << 30), SumKind::Missing);
}

TEST(Shim, DivisorsAreExact) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 100000; ++trial) {
    auto divisor = static_cast<int64_t>(random() >> (2 + random() % 62)) + 1;
    auto dividend = static_cast<int64_t>(random() >> (1 + random() % 63));
    for (int64_t n : {dividend, dividend - dividend % divisor, divisor - 1})
      ASSERT_EQ(Divisor(divisor).quotient(n), n / divisor);
  }
}

class ShimCatches : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(ShimCatches, ADivergentBarrier) {
  auto kernel = [] {
    if (threadIndex() < 40)
      __syncthreads();
  };
  EXPECT_DEATH(runBlocks(1, kernel), "divergent barrier");
}

#ifdef SERRATE_SHIM_ASAN
TEST_F(ShimCatches, AnOverrun) {
  std::vector<int> result(kBlockThreads - 1);
  auto kernel = [data = result.data()] { data[threadIndex()] = 1; };
  EXPECT_DEATH(runBlocks(1, kernel), "heap-buffer-overflow");
}
#endif

#ifdef SERRATE_SHIM_UBSAN
TEST_F(ShimCatches, AMisalignedVector) {
  uint4 vectors[3] = {};
  auto *odd = reinterpret_cast<uint4 *>(&vectors[1].y);
  EXPECT_DEATH(runBlocks(1, [&] { vectors[0] = __ldg(odd); }), "misaligned");
}
#endif

#ifdef SERRATE_SHIM_TSAN
void exitAfter(unsigned blocks, void (*kernel)()) {
  runBlocks(blocks, kernel);
  std::exit(0);
}

TEST_F(ShimCatches, AMissingBarrier) {
  auto kernel = [] {
    __shared__ volatile int64_t cells[kBlockThreads];
    cells[threadIndex()] = 1;
    static_cast<void>(+cells[threadIndex() ^ 1]);
  };
  EXPECT_DEATH(exitAfter(1, kernel), "data race");
}

TEST_F(ShimCatches, TwoBlocksWritingOneElement) {
  auto kernel = [] {
    static volatile int64_t result[kBlockThreads];
    result[threadIndex()] = 1;
  };
  EXPECT_DEATH(exitAfter(2, kernel), "data race");
}
#endif

} // namespace
} // namespace serrate::test
