//===- Rewrites.h - The steps of normalization ------------------*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_REWRITES_H
#define SERRATE_LIB_TRANSFORMS_REWRITES_H

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"

namespace serrate {

/// Inlines what can be, and moves the annotations of other callees inside them.
mlir::LogicalResult inlineCalls(mlir::ModuleOp module);

// Each of these builds a replacement before the op and returns it, or returns
// null and leaves everything as it was.

/// For a reshape of a reshape: one that merges no more dimensions than it must.
mlir::Value joinReshapes(mlir::Operation *op);

/// For an op on flattened dimensions: the op on the original ones, flattened.
mlir::Value unflatten(mlir::linalg::LinalgOp op);

/// For an op whose body reads tensors: one that takes them as operands.
mlir::Operation *raiseExtracts(mlir::linalg::LinalgOp op);

/// For loops that combine values into a table.
mlir::Value raiseScatter(mlir::scf::ForOp loop);

/// For a reduction over a window that covers all earlier entries.
mlir::Value raiseScan(mlir::linalg::LinalgOp op);

/// Makes the reductions and unpaddings of a padded tensor read its values.
void fusePadding(mlir::Operation *root);

/// A `linalg.generic` with the op's body, before the op.
mlir::linalg::GenericOp
cloneAsGeneric(mlir::linalg::LinalgOp op, mlir::ValueRange inputs,
               mlir::ValueRange inits, llvm::ArrayRef<mlir::AffineMap> maps,
               llvm::ArrayRef<mlir::utils::IteratorType> iterators);

/// The combiner, if all that the body does is fold its first input into its
/// only output.
std::optional<Combiner> matchPlainReduction(mlir::linalg::LinalgOp op);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_REWRITES_H
