// The thread transport: many devices, and what happens when some fail.

#include "Runtime/Comm/Devices.h"

#include <gtest/gtest.h>

#include <array>

using namespace serrate::layout;
using namespace serrate::test;

void serrate::test::runOnDevices(int64_t count, const DeviceBody &body) {
  ThreadDevices devices(count);
  devices.run(body);
  for (SerrateContext *context : devices.contexts)
    EXPECT_EQ(context->status, SERRATE_OK) << context->message;
}

namespace {

SerrateStatus addUp(SerrateContext *context, const Axes &axes, int64_t *values,
                    int64_t count = 1) {
  int64_t descriptor[] = {count, SERRATE_I64, SERRATE_SUM};
  void *buffer = values;
  return serrate_all_reduce(context, encode(axes).data(), 1, descriptor,
                            &buffer, &buffer);
}

TEST(Threads, HundredsOfDevices) {
  runOnDevices(512, [](SerrateContext *context) {
    for (int round = 0; round < 3; ++round) {
      int64_t value = context->deviceIndex;
      addUp(context, {{1, 16}}, &value);
      addUp(context, {{16, 32}}, &value);
      addUp(context, {{1, 512}}, &value);
      EXPECT_EQ(value, 512 * (512 * 511 / 2));
    }
    return context->status;
  });
}

TEST(Threads, AFailureEndsTheCollectivesThatGoOnBesideIt) {
  ThreadDevices devices(4);
  for (SerrateContext *context : devices.contexts)
    context->courier = serrate::runtime::createThreadCourier();
  for (int64_t failing : {0, 3, 4, 2, 4}) {
    // The buffers outlive the call, as those of the pool do.
    std::vector<std::array<int64_t, 3>> values(4, {1, 2, 3});
    devices.run([&](SerrateContext *context) -> SerrateStatus {
      for (int64_t &value : values[context->deviceIndex]) {
        if (value == 2 && context->deviceIndex == failing)
          return serrate_fail(context, SERRATE_INVALID_ARGUMENT, "bad data");
        serrate_overlap_next(context);
        addUp(context, {{1, 4}}, &value);
      }
      return serrate_await(context, 0);
    });
    for (SerrateContext *context : devices.contexts) {
      EXPECT_EQ(context->message, failing < 4 ? "bad data" : "");
      EXPECT_EQ(values[context->deviceIndex][2], failing < 4 ? 3 : 12);
    }
  }
}

TEST(Threads, EveryDeviceEndsWithTheLowestOwnErrorAndRecovers) {
  ThreadDevices devices(8);
  for (int trial = 0; trial < 50; ++trial) {
    devices.run([](SerrateContext *context) -> SerrateStatus {
      int64_t device = context->deviceIndex, value = 1;
      serrate_allocate(context, 1000);
      if (device == 7)
        return serrate_fail(context, SERRATE_INVALID_ARGUMENT, "early");
      // Device 3 gets past this however soon device 7 fails.
      if (SerrateStatus status = addUp(context, {{1, 4}}, &value))
        return status;
      if (device != 3)
        return addUp(context, {{4, 2}}, &value);
      serrate_fail(context, SERRATE_UNSUPPORTED, "late");
      serrate_locate_error(context, "a.mlir:1:2");
      serrate_locate_error(context, "caller.mlir:3:4");
      return SERRATE_UNSUPPORTED;
    });
    for (SerrateContext *context : devices.contexts) {
      EXPECT_STREQ(serrate_error_message(context), "a.mlir:1:2: late");
      EXPECT_EQ(context->status, context->deviceIndex == 3
                                     ? SERRATE_UNSUPPORTED
                                     : SERRATE_PEER_FAILED);
      EXPECT_EQ(context->pool.getStatistics().liveBytes, 0U);
    }
    devices.run([](SerrateContext *context) {
      int64_t value = 1;
      EXPECT_EQ(addUp(context, {{1, 4}}, &value), SERRATE_OK);
      EXPECT_EQ(value, 4);
      return context->status;
    });
  }
}

std::string getError(const DeviceBody &body) {
  ThreadDevices devices(2);
  devices.run(body);
  EXPECT_NE(devices.contexts[0]->status, SERRATE_OK);
  EXPECT_NE(devices.contexts[1]->status, SERRATE_OK);
  return devices.contexts[0]->message;
}

TEST(Threads, MismatchedCollectivesFail) {
  int64_t values[2][2] = {};
  EXPECT_EQ(getError([&](SerrateContext *context) -> SerrateStatus {
              if (context->deviceIndex == 0)
                return SERRATE_OK;
              return addUp(context, {{1, 2}}, values[1]);
            }),
            "another device left the program without joining this collective");
  EXPECT_TRUE(getError([&](SerrateContext *context) {
                int64_t device = context->deviceIndex;
                return addUp(context, {{1, 2}}, values[device], 1 + device);
              }).starts_with("the devices of a collective disagree"));
  EXPECT_EQ(getError([&](SerrateContext *context) {
              return addUp(context, {{1, 4}}, values[context->deviceIndex]);
            }),
            "a mesh axis of size 4 and stride 1 does not fit 2 devices");
}

} // namespace
