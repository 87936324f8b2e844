//===- PaddedDims.h - Following two dimensions through an op ----*- C++ -*-===//

#ifndef SERRATE_LIB_ANALYSIS_PADDEDDIMS_H
#define SERRATE_LIB_ANALYSIS_PADDEDDIMS_H

#include "Analysis/PaddedElement.h"

namespace serrate {

/// For an op that only moves elements: where each dimension of the operand
/// goes, if it does so whole. Otherwise none.
using DimTargets = llvm::SmallVector<std::optional<unsigned>>;

/// The loop that each dimension of the operand runs along, if any.
DimTargets getLoops(mlir::linalg::LinalgOp op, mlir::OpOperand &operand);
std::optional<unsigned> findDim(const DimTargets &targets, unsigned target);

/// Where both dimensions go, and where both come from.
std::optional<PaddedDims> toTargets(const DimTargets &targets, PaddedDims dims);
std::optional<PaddedDims> fromTargets(const DimTargets &targets,
                                      PaddedDims dims);

/// Empty unless the value is a ranked tensor.
llvm::ArrayRef<int64_t> getRankedShape(mlir::Value value);

/// The op if it has one result, and operands that run along loops or have a
/// size of 1.
mlir::linalg::LinalgOp asPlainLoops(mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_PADDEDDIMS_H
