//===- HostOp.h - Calls that a front end runs itself ------------*- C++ -*-===//
//
// An op that a front end can't translate is a call of a declaration:
//
//   %y = call @aten.lgamma.default(%x, %rows, %c4) {serrate.host_op = 0}
//       : (tensor<?x4xf32>, index, index) -> tensor<?x4xf32>
//
// Its last operands are the sizes of its results, with -1 for one that depends
// on the data. It is sharded as any call is, after which these are the sizes of
// the shards. When it runs, each device hands the number and its operands back
// to the front end, which computes the results.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_HOSTOP_H
#define SERRATE_LIB_IR_HOSTOP_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace serrate {

inline constexpr llvm::StringLiteral hostOpAttrName = "serrate.host_op";

/// Null for any other op.
inline mlir::IntegerAttr getHostOpNumber(mlir::Operation *op) {
  return llvm::dyn_cast_or_null<mlir::IntegerAttr>(
      op->getDiscardableAttr(hostOpAttrName));
}

/// The number of dimensions of all of the op's results, which are ranked.
inline size_t countResultSizes(mlir::Operation *op) {
  size_t count = 0;
  for (mlir::Type type : op->getResultTypes())
    count += llvm::cast<mlir::RankedTensorType>(type).getRank();
  return count;
}

/// Visits each dimension of each result, with the operand that is its size.
inline void forEachResultSize(
    mlir::Operation *op,
    llvm::function_ref<void(mlir::OpResult, unsigned, mlir::OpOperand &)>
        visit) {
  size_t next = op->getNumOperands() - countResultSizes(op);
  for (mlir::OpResult result : op->getResults()) {
    auto type = llvm::cast<mlir::RankedTensorType>(result.getType());
    for (unsigned dim = 0; dim < type.getRank(); ++dim)
      visit(result, dim, op->getOpOperand(next++));
  }
}

} // namespace serrate

#endif // SERRATE_LIB_IR_HOSTOP_H
