//===- LookupExpansion.h - Sorts and bags, in simpler ops -------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_LOOKUPEXPANSION_H
#define SERRATE_LIB_IR_LOOKUPEXPANSION_H

#include "IR/Expander.h"

#include "mlir/IR/PatternMatch.h"

namespace serrate {

/// Whether the op exists only to be sharded, so that no back end knows it.
inline bool isBagOp(mlir::Operation *op) {
  return llvm::isa<PoolOp, UnpoolOp, RepeatRowsOp>(op);
}

inline bool isSortOrSearch(mlir::Operation *op) {
  return llvm::isa<SortOp, SearchOp>(op);
}

/// Whether a sort puts one entry before another, each given with its position.
mlir::Value comesBefore(Expander &emit, std::pair<mlir::Value, mlir::Value> a,
                        std::pair<mlir::Value, mlir::Value> b, bool descending);

/// Replaces an op of either kind by gathers, scatters, scans and linalg's ops.
void expandLookup(mlir::RewriterBase &rewriter, mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_IR_LOOKUPEXPANSION_H
