//===- FailureTest.cpp - Failures that only the stand-in can cause --------===//

#include "Controls.h"
#include "Runtime/Cuda/Gpus.h"

namespace serrate::test {
namespace {

/// Uses every library, and every way to communicate. It leaves its blocks for a
/// failed call to free.
SerrateStatus useEverything(SerrateContext *context) {
  static const int32_t kConstant[8] = {};
  void *constant = nullptr, *a = nullptr, *b = nullptr;
  int64_t axes[] = {1, 1, 2}, shape[] = {2, 4};
  int64_t sum[] = {4, SERRATE_F32, SERRATE_SUM, 4, SERRATE_F32, SERRATE_MAX};
  int64_t product[] = {2, 2, 2, 4, 2, 2, 1, 2, 1, 0};
  if (serrate_cuda_constant(context, kConstant, 32, 1, &constant) ||
      serrate_cuda_allocate(context, 32, &a) ||
      serrate_cuda_allocate(context, 32, &b) ||
      serrate_cuda_check_argument(context, 0, a) ||
      Fill{a}.launch(context, 8) ||
      serrate_cuda_gemm(context, SERRATE_F32, SERRATE_F32, product, a, constant,
                        b, 0))
    return context->status;
  void *buffers[] = {a, b};
  if (serrate_cuda_all_reduce(context, axes, 2, sum, buffers, buffers) ||
      serrate_cuda_all_gather(context, axes, 4, 2, shape, 1, a, b) ||
      serrate_cuda_free(context, a) || serrate_cuda_free(context, b))
    return context->status;
  return serrate_cuda_synchronize(context);
}

TEST(GpuFailures, EveryStatusIsChecked) {
  for (int gpus : listGpuCounts(2)) {
    int failures = 0;
    for (bool hasFailed = true; hasFailed && !HasFailure();
         failures += hasFailed) {
      int64_t bytesBefore = shim::getLiveBytes();
      {
        GpuDevices devices(2, gpus);
        devices.run([&](SerrateContext *context) {
          // Device 0 also starts NCCL.
          if (context->deviceIndex == 0)
            shim::failCall(failures + 1);
          SerrateStatus status = useEverything(context);
          if (context->deviceIndex == 0)
            hasFailed = shim::failCall(0) == 0;
          return status;
        });
        for (SerrateContext *context : devices.contexts)
          EXPECT_EQ(context->message.find(" could not ") != std::string::npos,
                    hasFailed)
              << "call " << failures + 1 << ": " << context->message;
      }
      // A block is lost if it is its free that fails.
      EXPECT_LE(shim::getLiveBytes() - bytesBefore, 32);
    }
    EXPECT_GT(failures, 40);
  }
}

TEST(GpuFailures, ACrashEndsTheKernelsThatWaitForIt) {
  listGpuCounts(2);
  GpuDevices devices(2, 2);
  devices.run([](SerrateContext *context) {
    useEverything(context);
    if (context->deviceIndex == 1)
      shim::crashInNccl(static_cast<cudaStream_t>(context->stream));
    return useEverything(context);
  });
  for (SerrateContext *context : devices.contexts)
    EXPECT_TRUE(
        context->message.ends_with("an illegal memory access was encountered"))
        << context->message;

  shim::setGpuCount(2);
  devices.run(useEverything);
  EXPECT_EQ(devices.contexts[0]->message,
            "NCCL or a GPU has failed, so these contexts can't communicate any "
            "more; create new ones");
}

TEST(GpuFailures, ADeviceThatCannotConnectReleasesTheOthers) {
  for (int gpu : {0, 1}) {
    listGpuCounts(2);
    shim::failNcclSetUp(gpu);
    GpuDevices devices(2, 2);
    devices.run(useEverything);
    for (SerrateContext *context : devices.contexts)
      EXPECT_EQ(context->message,
                "NCCL could not connect the devices: unhandled system error");
  }
  shim::failNcclSetUp(-1);
}

TEST(GpuFailures, MissingLibraries) {
  listGpuCounts(2);
  shim::hasNccl = false;
  shim::counts = {};
  runOnDevices(2, useEverything);
  EXPECT_EQ(shim::counts.ncclCollectives + shim::counts.ncclSends, 0);
  shim::hasNccl = true;

  shim::hasBlas = false;
  GpuDevices devices(2);
  devices.run(useEverything);
  EXPECT_EQ(devices.contexts[0]->message,
            "a matrix product on CUDA needs cuBLAS: the stand-in hides it");
  shim::hasBlas = true;

  shim::setGpuCount(0);
  SerrateContext context, probe;
  serrate_cuda_attach(&context, SERRATE_CUDA_ANY_GPU);
  serrate_cuda_probe(&probe);
  EXPECT_EQ(probe.message, context.message);
  EXPECT_EQ(context.message,
            "cannot run on CUDA: no CUDA-capable device is detected");
  listGpuCounts(2);
}

TEST(GpuCalls, ARepeatedCallOnlyEnqueuesWork) {
  for (int gpus : listGpuCounts(2)) {
    GpuDevices devices(2, gpus);
    devices.run(useEverything);
    shim::counts = {};
    devices.run(useEverything);
    EXPECT_EQ(devices.contexts[0]->message, "");
    const shim::Counts &counts = shim::counts;
    EXPECT_EQ(counts.allocations + counts.moduleLoads + counts.uploads +
                  counts.downloads,
              0);
    // Each device reads its fault record, and then waits.
    EXPECT_EQ(counts.synchronizations, 4);
    EXPECT_EQ(counts.blasCalls, 2);
    EXPECT_EQ(counts.ncclCollectives, gpus == 2 ? 2 : 0);
    EXPECT_EQ(counts.ncclSends, gpus == 2 ? 4 : 0);
  }
}

TEST(GpuCalls, OnlyTheChosenGpusAreUsed) {
  listGpuCounts(2);
  // Each step is on a new thread, which has chosen no GPU.
  auto onNewThread = [](auto step) { std::thread(step).join(); };
  auto context = std::make_unique<SerrateContext>();
  onNewThread([&] { EXPECT_EQ(serrate_cuda_probe(context.get()), 0); });
  onNewThread([&] { EXPECT_EQ(serrate_cuda_attach(context.get(), 3), 0); });
  onNewThread([&] { context.reset(); });
  EXPECT_EQ(shim::listGpusInUse(), std::vector{3});
}

TEST(GpuCalls, DestroyingAContextKeepsTheThreadsGpu) {
  listGpuCounts(2);
  {
    GpuDevices devices(2, 2);
    cudaSetDevice(5);
  }
  int gpu = 0;
  cudaGetDevice(&gpu);
  EXPECT_EQ(gpu, 5);
}

TEST(GpuCalls, AnArgumentOnAnotherGpuIsRefused) {
  listGpuCounts(2);
  GpuDevices devices(2, 2);
  void *memory = nullptr;
  serrate_cuda_allocate(devices.contexts[0], 4, &memory);
  serrate_cuda_check_argument(devices.contexts[1], 3, memory);
  EXPECT_TRUE(devices.contexts[1]->message.starts_with(
      "argument 3 is in the memory of GPU 0, but device 1 runs on GPU 1"));
}

TEST(GpuCalls, AttentionIsOneCallOfCublasForEachSequence) {
  listGpuCounts(1);
  GpuDevices devices(1);
  SerrateContext *context = devices.contexts[0];
  // Queries and keys are [2, 5, 3, 4]: sequence, position, head, feature.
  std::vector<float> both(120), scores(150);
  int64_t descriptor[] = {5, 5, 4,  12, 1,  1, 12, 5, 1,
                          2, 2, 60, 60, 75, 3, 4,  4, 25};
  Placed operand(context, both), result(context, scores);
  shim::counts = {};
  serrate_cuda_gemm(context, SERRATE_F32, SERRATE_F32, descriptor, operand,
                    operand, result, 0);
  EXPECT_EQ(shim::counts.blasCalls, 2);
  EXPECT_EQ(shim::counts.launches, 0);
}

TEST(GpuCalls, ABroadcastWeightIsNeitherCopiedNorLoopedOver) {
  listGpuCounts(1);
  GpuDevices devices(1);
  SerrateContext *context = devices.contexts[0];
  // [100, 5, 3] times [3, 2].
  std::vector<float> inputs(1500), weights(6), outputs(1000);
  int64_t descriptor[] = {5, 2, 3, 3, 1, 2, 1, 2, 1, 1, 100, 15, 0, 10};
  Placed a(context, inputs), b(context, weights), c(context, outputs);
  shim::counts = {};
  serrate_cuda_gemm(context, SERRATE_F32, SERRATE_F32, descriptor, a, b, c, 0);
  EXPECT_EQ(shim::counts.blasCalls, 1);
  EXPECT_EQ(shim::counts.launches, 0);

  // [2, 3] times [100, 3, 5] needs b and c copied, but takes one call too.
  int64_t mirrored[] = {2, 5, 3, 3, 1, 5, 1, 5, 1, 1, 100, 0, 15, 10};
  serrate_cuda_gemm(context, SERRATE_F32, SERRATE_F32, mirrored, b, a, c, 0);
  EXPECT_EQ(shim::counts.blasCalls, 2);
  EXPECT_EQ(shim::counts.launches, 2);
  EXPECT_EQ(context->message, "");
}

} // namespace
} // namespace serrate::test
