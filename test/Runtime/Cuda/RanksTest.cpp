//===- RanksTest.cpp - NCCL between MPI ranks, on the stand-in ------------===//

#include "Controls.h"
#include "Runtime/Comm/Devices.h"

#include <gtest/gtest.h>
#include <mpi.h>

namespace serrate::test {
namespace {

/// Rank 1's GPU is held up until a message from rank 0 has arrived, and rank 0
/// waits for that GPU. The message is too long to leave in the call that sends
/// it, so it moves only if rank 0 lets MPI progress as it waits.
TEST(NcclRanks, MessagesMoveWhileARankWaitsForItsGpu) {
  runOnDevices(6, [](SerrateContext *context) {
    std::vector<int32_t> value{1};
    Placed placed(context, value);
    auto addUp = [&] {
      void *buffer = placed;
      int64_t axes[] = {1, 1, 6}, descriptor[] = {1, SERRATE_I32, SERRATE_SUM};
      serrate_cuda_all_reduce(context, axes, 1, descriptor, &buffer, &buffer);
    };
    // The first collective connects the ranks, and waits for their GPUs.
    addUp();
    bool hasArrived = false;
    if (context->deviceIndex == 1)
      shim::holdStream(static_cast<cudaStream_t>(context->stream),
                       [&] { return hasArrived; });
    addUp();

    constexpr int kBytes = 1 << 22;
    std::vector<char> message(kBytes);
    MPI_Request request = MPI_REQUEST_NULL;
    if (context->deviceIndex == 0)
      MPI_Isend(message.data(), kBytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                &request);
    if (context->deviceIndex == 1)
      MPI_Recv(message.data(), kBytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
    hasArrived = true;
    SerrateStatus status =
        serrate_cuda_copy_to_host(context, value.data(), placed, 4);
    if (context->deviceIndex == 0)
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(value[0], 36);
    return status;
  });
}

} // namespace
} // namespace serrate::test
