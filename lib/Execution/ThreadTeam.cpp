//===- ThreadTeam.cpp - Threads that all run at once ----------------------===//

#include "Execution/ThreadTeam.h"

#include "Arrays/Array.h"

#include "llvm/Support/Threading.h"

#include <cstring>
#include <utility>

using namespace llvm;
using namespace serrate;

Expected<std::unique_ptr<ThreadTeam>> ThreadTeam::start(size_t count) {
  std::unique_ptr<ThreadTeam> team(new ThreadTeam());
  team->hasSpareCore = count < hardware_concurrency().compute_thread_count();
  auto work = [](void *self) -> void * {
    static_cast<ThreadTeam *>(self)->work();
    return nullptr;
  };
  // Not std::thread, which can report a failure only with an exception.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{16} << 20);
  int failure = 0;
  while (failure == 0 && team->threads.size() < count) {
    pthread_t thread;
    failure = pthread_create(&thread, &attributes, work, team.get());
    if (failure == 0)
      team->threads.push_back(thread);
  }
  pthread_attr_destroy(&attributes);
  if (failure != 0)
    return makeError("cannot start a thread for each device, only {0}: {1}",
                     team->threads.size(), std::strerror(failure));
  return team;
}

ThreadTeam::~ThreadTeam() {
  {
    std::scoped_lock lock(mutex);
    isStopping = true;
  }
  hasWork.notify_all();
  for (pthread_t thread : threads)
    pthread_join(thread, nullptr);
}

void ThreadTeam::run(function_ref<void(size_t)> body,
                     function_ref<void()> meanwhile) {
  std::unique_lock lock(mutex);
  job = body;
  unfinished = threads.size();
  ++round;
  gate = Gate::Closed;
  CPU_ZERO(&takenCores);
  lock.unlock();
  hasWork.notify_all();
  if (meanwhile)
    meanwhile();
  lock.lock();
  if (gate != Gate::Open)
    gate = Gate::Abandoned;
  gateMoves.notify_all();
  isIdle.wait(lock, [&] { return unfinished == 0; });
}

/// To wake a thread takes a good part of a small call. So where each has a core
/// of its own, it stays awake for a moment.
void ThreadTeam::linger(std::unique_lock<std::mutex> &lock,
                        function_ref<bool()> isOver) const {
  using Clock = std::chrono::steady_clock;
  Clock::time_point end = Clock::now() + std::chrono::microseconds(200);
  while (hasSpareCore && !isOver() && Clock::now() < end) {
    lock.unlock();
    sched_yield();
    while (!lock.try_lock())
      sched_yield();
  }
}

bool ThreadTeam::waitFor(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex);
  auto isOver = [&] { return unfinished == 0 || gate == Gate::Reached; };
  linger(lock, isOver);
  return isIdle.wait_for(lock, time, isOver);
}

bool ThreadTeam::pause() {
  std::unique_lock lock(mutex);
  if (gate == Gate::Closed)
    gate = Gate::Reached;
  isIdle.notify_one();
  gateMoves.wait(lock, [&] { return gate != Gate::Reached; });
  return gate == Gate::Open;
}

bool ThreadTeam::hasPaused() {
  std::scoped_lock lock(mutex);
  return gate == Gate::Reached;
}

void ThreadTeam::resume() {
  std::unique_lock lock(mutex);
  gate = Gate::Open;
  gateMoves.notify_all();
  isIdle.wait(lock, [&] { return unfinished == 0; });
}

/// The caller still has its core when it wakes the team. So Linux may put two
/// threads on another, and leave them there for milliseconds. This unlocks.
void ThreadTeam::takeAFreeCore(std::unique_lock<std::mutex> &lock) {
  int core = sched_getcpu();
  cpu_set_t allowed, chosen;
  CPU_ZERO(&chosen);
  if (core >= 0 && CPU_ISSET(core, &takenCores) &&
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
      std::cmp_less_equal(threads.size(), CPU_COUNT(&allowed)))
    for (int other = 0; other < CPU_SETSIZE; ++other)
      if (CPU_ISSET(other, &allowed) && !CPU_ISSET(other, &takenCores)) {
        CPU_SET(core = other, &chosen);
        break;
      }
  CPU_SET(core, &takenCores);
  lock.unlock();
  // It only moves there, and is then free to go anywhere again.
  if (CPU_COUNT(&chosen) != 0 &&
      sched_setaffinity(0, sizeof chosen, &chosen) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
  else if (threads.size() > 1)
    // A thread that waits behind this one can then move.
    sched_yield();
}

void ThreadTeam::work() {
  std::unique_lock lock(mutex);
  size_t number = numbered++;
  for (uint64_t done = 0;; ++done) {
    auto isCalled = [&] { return isStopping || round > done; };
    linger(lock, isCalled);
    hasWork.wait(lock, isCalled);
    if (isStopping)
      return;
    takeAFreeCore(lock);
    job(number);
    lock.lock();
    if (--unfinished == 0)
      isIdle.notify_one();
  }
}
