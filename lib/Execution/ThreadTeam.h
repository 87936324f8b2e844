//===- ThreadTeam.h - Threads that all run at once --------------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_THREADTEAM_H
#define SERRATE_LIB_EXECUTION_THREADTEAM_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace serrate {

/// Devices wait for each other, so unlike a pool's tasks each needs a thread of
/// its own. One caller uses a team at a time.
class ThreadTeam {
public:
  static llvm::Expected<std::unique_ptr<ThreadTeam>> start(size_t count);
  ~ThreadTeam();

  /// Calls `body` on each thread with its number, and `meanwhile` on this one.
  /// Returns when all have.
  void run(llvm::function_ref<void(size_t)> body,
           llvm::function_ref<void()> meanwhile = nullptr);

  /// For `meanwhile`: whether all threads have returned within this time, or
  /// one has paused.
  bool waitFor(std::chrono::milliseconds time);

  /// For `body`: waits until `meanwhile` calls `resume`, or has returned.
  /// Returns whether it is to go on.
  bool pause();
  /// These are for `meanwhile`. The second waits until all have returned.
  bool hasPaused();
  void resume();

private:
  ThreadTeam() = default;

  void work();
  void linger(std::unique_lock<std::mutex> &lock,
              llvm::function_ref<bool()> isOver) const;
  void takeAFreeCore(std::unique_lock<std::mutex> &lock);

  std::vector<pthread_t> threads;
  std::mutex mutex;
  std::condition_variable hasWork, isIdle, gateMoves;
  llvm::function_ref<void(size_t)> job;
  uint64_t round = 0;
  size_t numbered = 0, unfinished = 0;
  bool isStopping = false;
  /// For the caller, beside one for each thread.
  bool hasSpareCore = false;
  enum class Gate : uint8_t { Closed, Reached, Open, Abandoned } gate = {};
  /// Where the threads of this round have started.
  cpu_set_t takenCores{};
};

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_THREADTEAM_H
