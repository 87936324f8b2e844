//===- Devices.h - Running a function on several devices --------*- C++ -*-===//

#ifndef SERRATE_TEST_RUNTIME_COMM_DEVICES_H
#define SERRATE_TEST_RUNTIME_COMM_DEVICES_H

#include "Layout/Mesh.h"
#include "Runtime/Context.h"
#include "serrate/Runtime/Cuda.h"

#include <functional>
#include <thread>

namespace serrate::test {

using DeviceBody = std::function<SerrateStatus(SerrateContext *)>;

inline SerrateStatus call(SerrateContext *context, const DeviceBody &body) {
  return runtime::callTogether(context, [&] { return body(context); });
}

struct ThreadDevices {
  explicit ThreadDevices(int64_t count) : contexts(count) {
    serrate_create_contexts(count, 1, contexts.data());
  }
  ~ThreadDevices() {
    for (SerrateContext *context : contexts)
      serrate_destroy_context(context);
  }

  void run(const DeviceBody &body) {
    std::vector<std::jthread> threads;
    for (SerrateContext *context : contexts)
      threads.emplace_back([&body, context] { call(context, body); });
  }

  std::vector<SerrateContext *> contexts;
};

/// Whether the collectives under test are those on device memory.
inline bool isOnGpu = false;
#define COLLECTIVE(name) (isOnGpu ? serrate_cuda_##name : serrate_##name)

/// A vector's elements, where the collectives under test want them. The vector
/// has their values again when this ends.
class Placed {
public:
  template <typename T>
  Placed(SerrateContext *context, std::vector<T> &values)
      : context(context), host(values.data()), data(host),
        bytes(values.size() * sizeof(T)) {
    if (isOnGpu && serrate_cuda_allocate(context, bytes, &data) == SERRATE_OK)
      serrate_cuda_copy_to_device(context, data, host, bytes);
  }
  Placed(const Placed &) = delete;
  ~Placed() {
    if (!isOnGpu || !data)
      return;
    serrate_cuda_copy_to_host(context, host, data, bytes);
    serrate_cuda_free(context, data);
  }
  operator void *() const { return data; }

private:
  SerrateContext *context;
  void *host, *data;
  int64_t bytes;
};

/// Runs `body` on `count` devices of the transport under test, and expects
/// success.
void runOnDevices(int64_t count, const DeviceBody &body);

inline std::vector<int64_t> encode(layout::AxesRef axes) {
  std::vector<int64_t> list{static_cast<int64_t>(axes.size())};
  for (layout::StridedAxis axis : axes)
    list.insert(list.end(), {axis.stride, axis.size});
  return list;
}

} // namespace serrate::test

#endif // SERRATE_TEST_RUNTIME_COMM_DEVICES_H
