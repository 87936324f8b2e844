//===- Failure.h - LLVM's errors as exceptions ------------------*- C++ -*-===//

#ifndef SERRATE_PYTHON_EXTENSION_FAILURE_H
#define SERRATE_PYTHON_EXTENSION_FAILURE_H

#include "llvm/Support/Error.h"

namespace serrate::python {

/// Becomes serrate.Error.
struct Failure {
  std::string message;
};

inline void check(llvm::Error error) {
  if (error)
    throw Failure{llvm::toString(std::move(error))};
}

template <typename T>
T take(llvm::Expected<T> expected) {
  check(expected.takeError());
  return std::move(*expected);
}

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_FAILURE_H
