//===- RowPatch.h - A result as the rows in which it is new -----*- C++ -*-===//

#ifndef SERRATE_LIB_ANALYSIS_ROWPATCH_H
#define SERRATE_LIB_ANALYSIS_ROWPATCH_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate {

/// Whether the op gives its operand's entries, in the same order.
bool onlyReshapes(mlir::Operation *op);
mlir::Value skipReshapes(mlir::Value tensor);

/// In a partitioned function, makes each result that only puts some rows into
/// what its `serrate.updates` names just those rows. It then gains two results:
/// the rows' numbers in their shards, and for each shard the result's position,
/// the count of those rows, and the count of all its rows. Unless the
/// table is a reshaped argument, the devices deliver the rows into it.
void returnRowPatches(mlir::func::FuncOp function);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_ROWPATCH_H
