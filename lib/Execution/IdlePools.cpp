//===- IdlePools.cpp - Memory that sessions share between calls -----------===//

#include "Execution/IdlePools.h"

#include "llvm/ADT/STLExtras.h"

#include <atomic>
#include <pthread.h>

using namespace serrate;

IdlePools &IdlePools::get() {
  // A forked child starts afresh, as the thread with the mutex is not there.
  static std::atomic<IdlePools *> all = [] {
    pthread_atfork(nullptr, nullptr, [] { all = new IdlePools; });
    return new IdlePools;
  }();
  return *all;
}

std::shared_ptr<IdlePools> IdlePools::getForSession() {
  return {&get(), [](IdlePools *shared) { shared->clear(); }};
}

void IdlePools::clear() {
  std::scoped_lock lock(mutex);
  pools.clear();
}

void IdlePools::lend(const Contexts &contexts) {
  std::scoped_lock lock(mutex);
  for (const auto &context : contexts)
    if (!pools.empty())
      context->pool = pools.pop_back_val();
}

void IdlePools::takeBack(const Contexts &contexts) {
  std::scoped_lock lock(mutex);
  for (const auto &context : llvm::reverse(contexts))
    pools.push_back(std::exchange(context->pool, runtime::BufferPool()));
}
