//===- Cluster.cpp - Devices that are threads of this process -------------===//

#include "Driver/Cluster.h"

#include "llvm/ADT/STLExtras.h"

#include <pthread.h>

#include <cstring>
#include <shared_mutex>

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

struct Gate {
  function_ref<void(size_t)> body;
  std::shared_mutex closed;
  bool haveAllStarted = false;
};

struct Worker {
  Gate *gate;
  size_t index;
  pthread_t thread;
};

void *work(void *argument) {
  auto *worker = static_cast<Worker *>(argument);
  std::shared_lock passed(worker->gate->closed);
  if (worker->gate->haveAllStarted)
    worker->gate->body(worker->index);
  return nullptr;
}

} // namespace

Cluster::~Cluster() = default;

std::unique_ptr<Cluster> serrate::createThreadCluster() {
  return std::make_unique<ThreadCluster>();
}

Error serrate::runOnThreads(size_t count, function_ref<void(size_t)> body) {
  // Not std::thread, which can report a failure only with an exception.
  Gate gate{body};
  gate.closed.lock();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{16} << 20);
  std::vector<Worker> workers(count);
  size_t started = 1;
  int failure = 0;
  for (; started < count; ++started) {
    Worker &worker = workers[started] = {&gate, started, {}};
    failure = pthread_create(&worker.thread, &attributes, work, &worker);
    if (failure != 0)
      break;
  }
  pthread_attr_destroy(&attributes);
  gate.haveAllStarted = failure == 0;
  gate.closed.unlock();

  if (failure == 0)
    body(0);
  for (size_t index = 1; index < started; ++index)
    pthread_join(workers[index].thread, nullptr);
  if (failure != 0)
    return makeError("cannot start a thread for each of {0} devices, only {1}: "
                     "{2}",
                     count, started, std::strerror(failure));
  return Error::success();
}
