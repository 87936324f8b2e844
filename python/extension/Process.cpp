//===- Process.cpp - Forks, exits and the GIL -----------------------------===//

#include "Process.h"

#include <cstdlib>

#include <pthread.h>
#include <unistd.h>

using namespace serrate;

python::ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Before 3.14, Python ends a daemon thread that comes too late by unwinding
    // its stack. Destructors would then touch objects without the GIL.
    for (;;)
      pause();
  }
}

/// A forked child gets a new one, since its only thread holds this one under
/// the identity that it had in the parent.
static std::shared_mutex *compiling = nullptr;

std::shared_lock<std::shared_mutex> python::lockForCompiling() {
  return std::shared_lock(*compiling);
}

void python::guardCompiling() {
  compiling = new std::shared_mutex;
  pthread_atfork([] { compiling->lock(); }, [] { compiling->unlock(); },
                 [] { compiling = new std::shared_mutex; });
  // A handler that is registered last runs before any destructor. After an
  // uncaught KeyboardInterrupt, Python ends by the signal, and nothing waits.
  Py_AtExit([] {
    std::atexit([] {
      compiling->lock();
      compiling->unlock();
    });
  });
}
