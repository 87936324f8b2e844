//===- FitMemory.h - A peak below the memory limit --------------*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_FITMEMORY_H
#define SERRATE_LIB_TRANSFORMS_FITMEMORY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate {

struct MemoryFit {
  /// How many stretches it has freed.
  size_t changes = 0;
  /// Why the function is still above the limit; empty if it is not.
  std::string problem;
};

/// What `serrate-fit-memory` does to one partitioned function.
MemoryFit fitMemory(mlir::func::FuncOp function, double limit);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_FITMEMORY_H
