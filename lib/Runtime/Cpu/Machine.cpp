//===- Machine.cpp - The cores that a context's kernels use ---------------===//

#include "Runtime/Cpu/Machine.h"

#include "Runtime/Context.h"

#include <chrono>
#include <thread>

namespace serrate::runtime::cpu {

/// Polls before it sleeps: kernels come in bursts, and waking a thread takes
/// as long as a small one runs.
template <typename Condition>
static void await(std::unique_lock<std::mutex> &lock,
                  std::condition_variable &signal, const Condition &holds) {
  using Clock = std::chrono::steady_clock;
  lock.unlock();
  auto deadline = Clock::now() + std::chrono::microseconds(50);
  while (!holds() && Clock::now() < deadline)
    std::this_thread::yield();
  lock.lock();
  signal.wait(lock, holds);
}

Machine &Machine::of(SerrateContext &context) {
  if (!context.cpuState)
    context.cpuState = std::make_shared<Machine>();
  auto &machine = *static_cast<Machine *>(context.cpuState.get());
  machine.threadCount = greater<int64_t>(context.threadCount, 1);
  return machine;
}

Machine::~Machine() {
  {
    std::scoped_lock lock(mutex);
    isStopping = true;
  }
  hasWork.notify_all();
  for (pthread_t worker : workers)
    pthread_join(worker, nullptr);
}

void Machine::run(int64_t parts, const void *body, Call call) {
  // Unlike std::thread, this can fail quietly: the caller then does more parts.
  while (std::ssize(workers) + 1 < parts) {
    pthread_t worker;
    auto start = [](void *self) -> void * {
      static_cast<Machine *>(self)->work();
      return nullptr;
    };
    if (pthread_create(&worker, nullptr, start, this) != 0)
      break;
    workers.push_back(worker);
  }

  std::unique_lock lock(mutex);
  jobBody = body;
  jobCall = call;
  unfinished = parts;
  unclaimed = parts;
  hasWork.notify_all();
  runUnclaimedParts(lock);
  await(lock, isDone, [&] { return unfinished == 0; });
}

void Machine::runUnclaimedParts(std::unique_lock<std::mutex> &lock) {
  while (unclaimed > 0) {
    int64_t part = --unclaimed;
    lock.unlock();
    jobCall(jobBody, part);
    lock.lock();
    if (--unfinished == 0)
      isDone.notify_one();
  }
}

void Machine::work() {
  std::unique_lock lock(mutex);
  while (!isStopping) {
    runUnclaimedParts(lock);
    await(lock, hasWork, [&] { return unclaimed > 0 || isStopping; });
  }
}

} // namespace serrate::runtime::cpu

void serrate_cpu_parallel_for(SerrateContext *context, int64_t count,
                              int64_t bytes, SerrateLoopBody body,
                              const void *closure) {
  using namespace serrate::runtime::cpu;
  if (count <= 0)
    return;
  Machine &machine = Machine::of(*context);
  int64_t parts = std::min(machine.partsFor(bytes), count);
  // Long ranges end on whole vectors and cache lines.
  int64_t grain = count / parts >= 1024 ? 64 : 1;
  machine.forEachPart(parts, [&](int64_t part) {
    TaskRange range = partOf(count, part, parts, grain);
    body(closure, range.begin, range.end);
  });
}
