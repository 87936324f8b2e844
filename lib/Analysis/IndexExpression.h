//===- IndexExpression.h - An integer as a function of loops ----*- C++ -*-===//
//
// Front ends spell a regular index in many ways. In a body over (i, j), where
// %id is entry i of `dense<[1, 3, 5]>`,
//
//   %negative = arith.cmpi slt, %id, %zero
//   %wrapped = arith.addi %id, %size
//   %row = arith.select %negative, %wrapped, %id
//
// %row is 2 * i + 1. A read at such an index needs no gather.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_INDEXEXPRESSION_H
#define SERRATE_LIB_ANALYSIS_INDEXEXPRESSION_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

class SizeAnalysis;

/// `start + steps[0] * loop0 + steps[1] * loop1 + ...`
struct IndexExpression {
  /// None if only the run knows it. It is still the same in every iteration.
  std::optional<int64_t> start;
  llvm::SmallVector<int64_t, 4> steps;

  /// The loop that it varies with, if there is exactly one.
  std::optional<unsigned> getOnlyLoop() const;
  /// Null if the start is not known.
  mlir::AffineExpr toAffine(mlir::MLIRContext *context) const;
};

/// Follows arithmetic, casts, and the selects and clamps that the loops' bounds
/// decide, and goes on through the inputs into constants and the ops that
/// compute them. None if `value` is not shown to be linear in the op's loops.
std::optional<IndexExpression> findIndexExpression(mlir::Value value,
                                                   mlir::linalg::LinalgOp op);

/// `select(n == 1, 0, i)` is `i` if that loop runs to `n`, since it then has no
/// other value than 0. Returns the operand that a select in the op's body
/// always equals for such a reason, or null.
mlir::Value findSelectedValue(mlir::arith::SelectOp select,
                              mlir::linalg::LinalgOp op, SizeAnalysis &sizes);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_INDEXEXPRESSION_H
