//===- Courier.cpp - A thread that carries collectives --------------------===//
//
// MPI's own nonblocking collectives advance only inside its calls, so they
// would stand still during a matrix product.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Comm/Courier.h"

#include "Runtime/Context.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace serrate::runtime {

Courier::~Courier() = default;

namespace {

class ThreadCourier final : public Courier {
public:
  ~ThreadCourier() override {
    if (!thread.joinable())
      return;
    {
      std::scoped_lock lock(mutex);
      isClosed = true;
    }
    changed.notify_all();
    thread.join();
  }

  SerrateStatus start(SerrateContext &context, int64_t ticket,
                      Job job) override {
    if (!thread.joinable()) {
      own.deviceIndex = context.deviceIndex;
      own.deviceCount = context.deviceCount;
      own.communicator = context.communicator;
      thread = std::thread([this] { serve(); });
    }
    std::scoped_lock lock(mutex);
    jobs.emplace_back(ticket, std::move(job));
    changed.notify_all();
    return SERRATE_OK;
  }

  SerrateStatus await(SerrateContext &context, int64_t ticket) override {
    std::unique_lock lock(mutex);
    changed.wait(lock,
                 [&] { return jobs.empty() || jobs.front().first > ticket; });
    if (!hasFailed)
      return SERRATE_OK;
    changed.wait(lock, [&] { return jobs.empty(); });
    hasFailed = false;
    SerrateStatus status = std::exchange(own.status, SERRATE_OK);
    lock.unlock();
    return context.fail(status, own.message);
  }

private:
  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return isClosed || !jobs.empty(); });
      if (jobs.empty())
        return;
      Job job = std::move(jobs.front().second);
      // A device that has failed joins no further collective.
      bool runs = !hasFailed;
      lock.unlock();
      bool fails = runs && job(own) != SERRATE_OK;
      lock.lock();
      hasFailed |= fails;
      if (hasFailed)
        jobs.clear();
      else
        jobs.pop_front();
      changed.notify_all();
    }
  }

  /// The jobs' scratch memory and their error, which the caller's context could
  /// not take while it is in use.
  SerrateContext own;
  std::mutex mutex;
  std::condition_variable changed;
  /// The first stays until it is done.
  std::deque<std::pair<int64_t, Job>> jobs;
  bool hasFailed = false, isClosed = false;
  std::thread thread;
};

} // namespace

std::unique_ptr<Courier> createThreadCourier() {
  return std::make_unique<ThreadCourier>();
}

} // namespace serrate::runtime
