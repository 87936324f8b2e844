// The MPI transport. Every rank runs these tests, and CollectivesTest.cpp's.

#include "serrate/Runtime/Mpi.h"
#include "Runtime/Comm/Devices.h"
#include "Runtime/Comm/MpiDatatype.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

using namespace serrate::layout;
using namespace serrate::test;
using serrate::runtime::mpiCountLimit;

static SerrateContext *rank = nullptr;
static std::optional<Range> pretendedCores;

/// This takes the place of the C library's, so that a small machine can pretend
/// to be a large one.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *cores) noexcept {
  CPU_ZERO_S(bytes, cores);
  if (!pretendedCores)
    return syscall(SYS_sched_getaffinity, process, bytes, cores) < 0 ? -1 : 0;
  for (int64_t core = pretendedCores->begin; core < pretendedCores->end; ++core)
    CPU_SET_S(core, bytes, cores);
  return 0;
}

void serrate::test::runOnDevices(int64_t count, const DeviceBody &body) {
  ASSERT_EQ(count, rank->deviceCount);
  EXPECT_EQ(call(rank, body), SERRATE_OK) << rank->message;
}

namespace {

SerrateStatus addUp(StridedAxis axis, std::span<int64_t> values) {
  int64_t descriptor[] = {std::ssize(values), SERRATE_I64, SERRATE_SUM};
  void *buffer = values.data();
  return serrate_all_reduce(rank, encode({&axis, 1}).data(), 1, descriptor,
                            &buffer, &buffer);
}

TEST(Mpi, EveryRankEndsWithOneErrorAndRecovers) {
  int64_t device = rank->deviceIndex, value[] = {1};
  SerrateStatus status = call(rank, [&](SerrateContext *) -> SerrateStatus {
    serrate_allocate(rank, 100);
    addUp({1, 2}, value);
    if (device >= 4)
      return rank->fail(SERRATE_UNSUPPORTED, "rank " + std::to_string(device));
    return addUp({2, 3}, value);
  });
  EXPECT_EQ(status, device == 4 ? SERRATE_UNSUPPORTED : SERRATE_PEER_FAILED);
  EXPECT_EQ(rank->message, "rank 4");
  EXPECT_EQ(rank->pool.getStatistics().liveBytes, 0U);
  runOnDevices(6, [&](SerrateContext *) { return addUp({2, 3}, value); });
  EXPECT_EQ(value[0], 6);
}

TEST(Mpi, MismatchedCollectivesFail) {
  int64_t device = rank->deviceIndex, value[] = {1};
  call(rank, [&](SerrateContext *) -> SerrateStatus {
    return device == 2 ? SERRATE_OK : addUp({1, 2}, value);
  });
  EXPECT_TRUE(rank->message.starts_with("another device left the program"));
  call(rank, [&](SerrateContext *) {
    return addUp({1, device == 2 ? 3 : 2}, value);
  });
  EXPECT_EQ(rank->message, "the devices have come to different collectives");
}

TEST(Mpi, AFailedRankReleasesTheGpusOfTheOthers) {
  if (!isOnGpu)
    GTEST_SKIP();
  std::vector<int16_t> value{1};
  auto addUpOnGpu = [&] {
    Placed placed(rank, value);
    void *buffer = placed;
    int64_t axes[] = {1, 1, 6}, descriptor[] = {1, SERRATE_I16, SERRATE_SUM};
    return serrate_cuda_all_reduce(rank, axes, 1, descriptor, &buffer, &buffer);
  };
  call(rank, [&](SerrateContext *) -> SerrateStatus {
    addUpOnGpu();
    return rank->deviceIndex == 4 ? rank->fail(SERRATE_UNSUPPORTED, "rank 4")
                                  : addUpOnGpu();
  });
  EXPECT_EQ(rank->message, "rank 4");
  runOnDevices(6, [&](SerrateContext *) { return addUpOnGpu(); });
  EXPECT_EQ(value[0], 36);
}

TEST(Mpi, ACoreIsSharedOnlyByTheRanksThatAreBoundToIt) {
  auto countThreads = [](int64_t firstCore, int64_t cores) {
    pretendedCores = {firstCore, firstCore + cores};
    SerrateContext *context = nullptr;
    serrate_create_mpi_context(MPI_COMM_WORLD, 0, &context);
    pretendedCores.reset();
    int64_t threads = serrate_thread_count(context);
    serrate_destroy_context(context);
    return threads;
  };
  int64_t device = rank->deviceIndex;
  EXPECT_EQ(countThreads(0, 24), 4) << "unbound";
  EXPECT_EQ(countThreads(0, 2), 1) << "oversubscribed";
  EXPECT_EQ(countThreads(4 * device, 4), 4) << "bound to cores";
  EXPECT_EQ(countThreads(device % 2 * 12, 12), 4) << "bound to sockets";
  EXPECT_EQ(countThreads(device < 2 ? 0 : 12, 12), device < 2 ? 6 : 3);
}

TEST(Mpi, AllReduceOfSeveralSlabs) {
  std::vector<int64_t> values((int64_t{1} << 21) + 5);
  std::iota(values.begin(), values.end(), rank->deviceIndex % 3);
  runOnDevices(6, [&](SerrateContext *) { return addUp({1, 3}, values); });
  int64_t expected = 0;
  EXPECT_TRUE(std::ranges::all_of(
      values, [&](int64_t sum) { return sum == (expected += 3); }));
}

/// It takes 5 GB, so it runs only with --gtest_also_run_disabled_tests.
TEST(Mpi, DISABLED_AMessagePastTwoGigabytes) {
  constexpr int64_t bytes = (int64_t{1} << 31) + 12345;
  Axes from{{3, 2}, {1, 3}}, to{{1, 3}, {3, 2}};
  std::vector<uint8_t> input(indexInGroup(from, rank->deviceIndex) == 1 ? bytes
                                                                        : 0);
  std::vector<uint8_t> output(indexInGroup(to, rank->deviceIndex) == 1 ? bytes
                                                                       : 0);
  for (size_t i = 0; i < input.size(); ++i)
    input[i] = i % 251;
  runOnDevices(6, [&](SerrateContext *) {
    return serrate_permute(rank, encode(from).data(), encode(to).data(),
                           input.data(), std::ssize(input), output.data(),
                           std::ssize(output));
  });
  size_t next = 0;
  EXPECT_TRUE(std::ranges::all_of(
      output, [&](uint8_t byte) { return byte == next++ % 251; }));
}

} // namespace

int main(int argc, char **argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1 && std::strcmp(argv[1], "--small-counts") == 0)
    mpiCountLimit = 3;
  isOnGpu = argc > 1 && std::strcmp(argv[1], "--cuda") == 0;
  serrate_create_mpi_context(MPI_COMM_WORLD, 1, &rank);
  if (isOnGpu)
    serrate_cuda_attach(rank, SERRATE_CUDA_ANY_GPU);
  int status = RUN_ALL_TESTS();
  serrate_destroy_context(rank);
  MPI_Finalize();
  return status;
}
