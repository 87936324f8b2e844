//===- Gpus.h - Contexts on real or pretend GPUs ----------------*- C++ -*-===//

#ifndef SERRATE_TEST_RUNTIME_CUDA_GPUS_H
#define SERRATE_TEST_RUNTIME_CUDA_GPUS_H

#include "Runtime/Comm/Devices.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <optional>

namespace serrate::test {

/// The numbers of GPUs over which to spread so many devices, none if there is
/// no GPU. Each test program defines this.
std::vector<int> listGpuCounts(int64_t devices);

struct GpuDevices : ThreadDevices {
  explicit GpuDevices(int64_t count, int gpus = 1) : ThreadDevices(count) {
    isOnGpu = true;
    for (SerrateContext *context : contexts)
      EXPECT_EQ(serrate_cuda_attach(context, context->deviceIndex % gpus),
                SERRATE_OK)
          << context->message;
  }
};

/// A test on one device, which is skipped if there is no GPU.
class OnGpu : public testing::Test {
protected:
  void SetUp() override {
    bool hasGpu = !listGpuCounts(1).empty();
    // After a failure, only a fatal one keeps the test's body from running.
    ASSERT_FALSE(HasFailure());
    if (!hasGpu)
      GTEST_SKIP();
    context = devices.emplace(1).contexts[0];
  }

  std::optional<GpuDevices> devices;
  SerrateContext *context = nullptr;
};

/// A kernel as the compiler makes them. It stores `value` + the thread's index,
/// as an i32, at `output` + `step` * that index. If `message` is not null, the
/// thread whose index is `value` fails instead.
constexpr const char *kFillPtx = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry fill(.param .u64 fault, .param .u64 output, .param .u32 value,
    .param .s64 step, .param .u64 message, .param .u64 location) {
  .reg .pred %p<2>;
  .reg .b32 %r<5>;
  .reg .b64 %rd<5>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.s32 %r3, %r0, %r1, %r2;
  cvt.u64.u32 %rd0, %r3;
  ld.param.u32 %r4, [value];
  ld.param.u64 %rd1, [message];
  setp.ne.u64 %p0, %rd1, 0;
  setp.eq.u32 %p1, %r3, %r4;
  and.pred %p0, %p0, %p1;
  @%p0 bra failed;
  ld.param.u64 %rd2, [output];
  ld.param.s64 %rd3, [step];
  mad.lo.s64 %rd4, %rd0, %rd3, %rd2;
  add.s32 %r4, %r4, %r3;
  st.global.u32 [%rd4], %r4;
  ret;
failed:
  ld.param.u64 %rd2, [fault];
  atom.global.cas.b64 %rd3, [%rd2], 0, %rd1;
  setp.ne.u64 %p0, %rd3, 0;
  @%p0 ret;
  ld.param.u64 %rd4, [location];
  st.global.u64 [%rd2+8], %rd4;
  st.global.u64 [%rd2+16], %rd0;
  st.global.u64 [%rd2+24], -1;
  ret;
}
)";

struct Fill {
  SerrateStatus launch(SerrateContext *context, int64_t blocks,
                       int64_t threads = 1) const {
    int64_t arguments[] = {std::bit_cast<int64_t>(output), value, step,
                           std::bit_cast<int64_t>(message),
                           std::bit_cast<int64_t>(location)};
    return serrate_cuda_launch(context, kFillPtx, 1, "fill", blocks, threads, 5,
                               arguments);
  }

  void *output;
  int64_t value = 0;
  int64_t step = 4;
  const char *message = nullptr;
  const char *location = nullptr;
};

} // namespace serrate::test

#endif // SERRATE_TEST_RUNTIME_CUDA_GPUS_H
