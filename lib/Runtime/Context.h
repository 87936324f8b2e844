//===- Context.h - What one device owns while a program runs ----*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CONTEXT_H
#define SERRATE_LIB_RUNTIME_CONTEXT_H

#include "Layout/Traffic.h"
#include "Runtime/BufferPool.h"
#include "Runtime/Comm/Courier.h"
#include "Runtime/HostCall.h"
#include "serrate/Runtime/Runtime.h"

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <string>

namespace serrate::runtime {
class Communicator;
class Transport;

/// What calls need of a device whose work runs behind the host's.
class Accelerator {
public:
  virtual ~Accelerator() = default;

  /// Waits for the work that is enqueued, and puts an error that this has found
  /// in place of the call's own, which came later.
  virtual void waitAfterFailure() = 0;

  /// As for BufferPool. A mark from before the first block is 0.
  virtual uint64_t mark() const = 0;
  virtual void freeAllSince(uint64_t mark) = 0;
  /// The most memory that has been allocated at once.
  virtual int64_t getPeakBytes() const = 0;
};

inline constexpr char interruptedMessage[] = "the call was interrupted";

/// The cores that this process may run on, shared out among `deviceCount`.
SERRATE_EXPORT int64_t getThreadsPerDevice(int64_t deviceCount);

/// Runs `body` as a call, so that its failure is every device's.
template <typename Body>
SerrateStatus callTogether(SerrateContext *context, Body body) {
  SerrateTensor closure{.data = &body};
  return serrate_call(
      context,
      [](SerrateContext *, const SerrateTensor *argument, SerrateTensor *)
          -> SerrateStatus { return (*static_cast<Body *>(argument->data))(); },
      &closure, nullptr);
}
} // namespace serrate::runtime

struct SERRATE_EXPORT SerrateContext {
  /// A lone device, with no communicator.
  SerrateContext() = default;

  /// Records the first failure of a call and poisons the communicator. Returns
  /// `failure`, so that a kernel can `return context->fail(...)`.
  SerrateStatus fail(SerrateStatus failure, std::string why);
  /// Fails the call if `isInterrupted` is set, and returns its status if so.
  SerrateStatus checkInterrupt();
  /// Adds the products of a gemm with this descriptor to `multiplyAdds`.
  void countGemm(const int64_t *descriptor);

  int64_t deviceIndex = 0;
  int64_t deviceCount = 1;
  /// Counts only the devices of this machine.
  int64_t indexOnMachine = 0;
  /// How many threads one kernel may use, the caller's included.
  int64_t threadCount = 1;
  /// A cudaStream_t.
  void *stream = nullptr;

  std::shared_ptr<serrate::runtime::Communicator> communicator;
  /// Carries the collective in progress, if that is not on host memory.
  serrate::runtime::Transport *transport = nullptr;
  /// Null if a collective is always done by the time that its call returns.
  std::shared_ptr<serrate::runtime::Courier> courier;
  /// How often `serrate_overlap_next` has been called, and whether its
  /// collective is yet to come.
  int64_t lastTicket = 0;
  bool overlapsNext = false;
  serrate::runtime::BufferPool pool;
  /// Whatever the kernels of a target keep between calls, made on first use.
  std::shared_ptr<void> cpuState;
  std::shared_ptr<serrate::runtime::Accelerator> cudaState;

  /// Computes opaque ops. Empty unless a front end makes the call.
  serrate::runtime::HostFunction hostFunction;

  /// Answers `serrate_await_destinations`. Empty unless a session makes the
  /// call.
  std::function<SerrateStatus()> awaitDestinations;
  /// The same for `serrate_keep_old_entries`.
  std::function<SerrateStatus(void *, const int64_t *, bool)> keepOldEntries;

  SerrateStatus status = SERRATE_OK;
  std::string message;
  bool isErrorLocated = false;
  /// Any thread may set this. Allocations, matrix products and interruptible
  /// code then fail, until it is cleared between two calls.
  std::atomic<bool> isInterrupted = false;

  /// Of the running call, or else of the last one.
  serrate::layout::Traffic traffic;
  double multiplyAdds = 0;

  /// Seconds by op and location, over all calls; see serrate_profile_mark.
  std::map<std::pair<const char *, const char *>, double> profile;
  std::chrono::steady_clock::time_point lastMark;
};

/// The address of `isInterrupted`, for interruptible code. This is no part of
/// the ABI, so a compiled library never calls it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" SERRATE_EXPORT const void *
serrate_interrupt_flag(const SerrateContext *context);

/// Returns when every device has come this far, and the results that it will
/// deliver have their places. This is no part of the ABI either.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" SERRATE_EXPORT SerrateStatus
serrate_await_destinations(SerrateContext *context);

/// Comes before a write to a box of an argument, so that a call that fails can
/// undo it. `box` has the bytes of an element, the rank, and then each size and
/// stride. If other devices write it too, all wait for each other.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" SERRATE_EXPORT SerrateStatus serrate_keep_old_entries(
    SerrateContext *context, void *first, const int64_t *box, int32_t isShared);

#endif // SERRATE_LIB_RUNTIME_CONTEXT_H
