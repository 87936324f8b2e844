//===- Process.h - Forks, exits and the GIL ---------------------*- C++ -*-===//

#ifndef SERRATE_PYTHON_EXTENSION_PROCESS_H
#define SERRATE_PYTHON_EXTENSION_PROCESS_H

#include <nanobind/nanobind.h>

#include <shared_mutex>

namespace serrate::python {

/// Lets other threads run Python for as long as it lives. Unlike nanobind's, it
/// does not abort the process if the interpreter has ended in the meantime.
class ReleasedGil {
public:
  ReleasedGil() : state(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil &) = delete;
  ReleasedGil &operator=(const ReleasedGil &) = delete;
  ~ReleasedGil();

private:
  PyThreadState *state;
};

/// Keeps the process from forking or exiting while the compiler runs. A child
/// would inherit LLVM's locks without the thread that holds them, and `exit`
/// would destroy LLVM's globals under that thread. A fork waits with the GIL,
/// so whoever holds this must not want the GIL.
std::shared_lock<std::shared_mutex> lockForCompiling();

/// Has forks and the exit wait for those locks. It is called once.
void guardCompiling();

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_PROCESS_H
