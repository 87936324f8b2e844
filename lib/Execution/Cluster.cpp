//===- Cluster.cpp - Devices that are threads of this process -------------===//

#include "Execution/Cluster.h"

#include "Execution/ThreadTeam.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace serrate;

namespace {

constexpr int64_t maxThreadDevices = 8192;

class ThreadCluster final : public Cluster {
public:
  bool isRoot() const override { return true; }

  Expected<Contexts> createContexts(int64_t deviceCount,
                                    int64_t threadsPerDevice) override {
    if (deviceCount > maxThreadDevices)
      return makeError("the mesh has {0} devices, and at most {1} can run as "
                       "threads; 'serrate plan' takes any mesh",
                       deviceCount, maxThreadDevices);
    std::vector<SerrateContext *> contexts(deviceCount);
    if (serrate_create_contexts(deviceCount, threadsPerDevice, contexts.data()))
      return makeError("cannot create {0} devices of {1} threads", deviceCount,
                       threadsPerDevice);
    return Contexts(contexts.begin(), contexts.end());
  }

  Error agree(Error own) override { return own; }

  Error collect(ArrayRef<Array> own, Collector collector) override {
    for (auto [device, array] : enumerate(own))
      if (Error error = collector(device, array))
        return error;
    return Error::success();
  }
};

} // namespace

Cluster::~Cluster() = default;

std::unique_ptr<Cluster> serrate::createThreadCluster() {
  return std::make_unique<ThreadCluster>();
}

Error serrate::runOnThreads(size_t count, function_ref<void(size_t)> body) {
  Expected<std::unique_ptr<ThreadTeam>> others = ThreadTeam::start(count - 1);
  if (!others)
    return others.takeError();
  (*others)->run([&](size_t index) { body(index + 1); }, [&] { body(0); });
  return Error::success();
}
