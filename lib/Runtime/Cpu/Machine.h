//===- Machine.h - The cores that a context's kernels use -------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CPU_MACHINE_H
#define SERRATE_LIB_RUNTIME_CPU_MACHINE_H

#include "Runtime/Cpu/Isa.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <vector>

namespace serrate::runtime::cpu {

/// A half-open range.
struct TaskRange {
  int64_t begin;
  int64_t end;
};

/// Part `part` of `size` items cut into `parts`, at multiples of `grain`.
inline TaskRange partOf(int64_t size, int64_t part, int64_t parts,
                        int64_t grain = 1) {
  if (parts == 1)
    return {0, size};
  int64_t step = divideUp(divideUp(size, parts), grain) * grain;
  return {lesser(size, part * step), lesser(size, (part + 1) * step)};
}

class Machine {
public:
  /// The context's machine. Its threads start when they are first needed.
  static Machine &of(SerrateContext &context);

  Machine() = default;
  Machine(const Machine &) = delete;
  Machine &operator=(const Machine &) = delete;
  ~Machine();

  /// Into how many parts to cut work that touches `bytes`.
  int64_t partsFor(int64_t bytes) const {
    return bytes < 2 * bytesPerThread
               ? 1
               : lesser(bytes / bytesPerThread, threadCount);
  }

  /// Calls `body(part)` for each part, in parallel, and waits for all.
  template <typename Body>
  void forEachPart(int64_t parts, const Body &body) {
    if (parts == 1)
      return body(0);
    run(parts, &body, [](const void *erased, int64_t part) {
      (*static_cast<const Body *>(erased))(part);
    });
  }

  IsaKind isa = detectIsa();
  /// Less work than this does not pay for waking a thread.
  int64_t bytesPerThread = int64_t{256} << 10;
  /// A result this large would not stay in the cache, so it is written past it.
  int64_t streamingBytes = int64_t{16} << 20;

private:
  using Call = void (*)(const void *body, int64_t part);

  void run(int64_t parts, const void *body, Call call);
  void runUnclaimedParts(std::unique_lock<std::mutex> &lock);
  void work();

  int64_t threadCount = 1;
  std::vector<pthread_t> workers;

  // The job. The atomics change under the mutex, but are also polled.
  std::mutex mutex;
  std::condition_variable hasWork;
  std::condition_variable isDone;
  const void *jobBody = nullptr;
  Call jobCall = nullptr;
  std::atomic<int64_t> unclaimed = 0;
  std::atomic<int64_t> unfinished = 0;
  std::atomic<bool> isStopping = false;
};

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_MACHINE_H
