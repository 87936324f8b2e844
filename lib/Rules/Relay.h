//===- Relay.h - Devices that take turns ------------------------*- C++ -*-===//

#ifndef SERRATE_LIB_RULES_RELAY_H
#define SERRATE_LIB_RULES_RELAY_H

#include "IR/DeviceForm.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

/// Lets the devices along `axes` take turns at the reduction `local`, each
/// starting from the outputs of the one before. All get the last one's.
llvm::SmallVector<mlir::Value> relayReduction(mlir::linalg::LinalgOp local,
                                              DeviceForm &form, OpEmitter &emit,
                                              llvm::ArrayRef<Axis> axes);

/// This device's part of the running products of a tensor whose dimension `dim`
/// is split along `axes`. The product of one shard alone may overflow, though a
/// zero before it makes every true product zero. So each device waits for the
/// running product of those before it, and starts from that.
mlir::Value relayProducts(mlir::Value shard, unsigned dim, bool reverse,
                          DeviceForm &form, OpEmitter &emit,
                          llvm::ArrayRef<Axis> axes);

} // namespace serrate

#endif // SERRATE_LIB_RULES_RELAY_H
