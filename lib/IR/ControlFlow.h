//===- ControlFlow.h - Loops and branches of any dialect --------*- C++ -*-===//
//
// Upstream's two interfaces say which values an op passes on to which. Those
// that are joined make a flow, and share one sharding:
//
//   %r = affine.for %i = 0 to 4 iter_args(%a = %x) -> tensor<8xf32> {
//     %y = math.exp %a : tensor<8xf32>
//     affine.yield %y : tensor<8xf32>
//   }
//
// has one flow, from %x and %y to %a and %r.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_CONTROLFLOW_H
#define SERRATE_LIB_IR_CONTROLFLOW_H

#include "serrate/IR/Ops.h"
#include "serrate/IR/Rule.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace serrate {

/// Whether the op's regions are parts of the program around it, and not the
/// body of one computation, as that of a reduction is.
inline bool isControlFlow(mlir::Operation *op) {
  return op->getNumRegions() != 0 &&
         llvm::isa<mlir::RegionBranchOpInterface, mlir::LoopLikeOpInterface,
                   ManualOp>(op);
}

/// Fills in the op's flows. Fails unless it runs one block at a time, and its
/// interfaces account for all that it returns or gives to its blocks.
mlir::LogicalResult describeControlFlow(mlir::Operation *op, Rule &rule);

} // namespace serrate

#endif // SERRATE_LIB_IR_CONTROLFLOW_H
