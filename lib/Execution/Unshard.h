//===- Unshard.h - The program to check a sharded one against ---*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_UNSHARD_H
#define SERRATE_LIB_EXECUTION_UNSHARD_H

#include "mlir/IR/BuiltinOps.h"

namespace serrate {

/// Leaves a program in which no tensor is split by choice. Usually that runs on
/// one device. But a manual region means what its devices compute together, so
/// a program with one is partitioned: the regions keep their manual axes, and
/// every tensor outside them is whole on every device.
mlir::LogicalResult unshard(mlir::ModuleOp module);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_UNSHARD_H
