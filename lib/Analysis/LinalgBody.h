//===- LinalgBody.h - What a linalg op's body computes ----------*- C++ -*-===//

#ifndef SERRATE_LIB_ANALYSIS_LINALGBODY_H
#define SERRATE_LIB_ANALYSIS_LINALGBODY_H

#include "serrate/IR/Rule.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

/// The one combiner with which the body folds new terms into every output.
std::optional<Combiner> matchCombiner(mlir::linalg::LinalgOp op);

/// Whether the body only ever adds floats to one output, as in `sum + a * b`
/// or `select(mask, sum - a, sum)`, and does not otherwise read it.
bool onlyAddsTo(mlir::linalg::LinalgOp op, unsigned output);

/// The type in which a reduction keeps a result's running value: f32 for a
/// half, and f64 for a sum in f32 that may be long.
mlir::Type getTotalType(mlir::linalg::LinalgOp op, unsigned output,
                        bool mayBeLong);

Work classifyWork(mlir::linalg::LinalgOp op, bool reduces);

/// The float factors by which a body may multiply.
enum class Scaling : uint8_t { Any, AtMostOne };

/// See `RuleOpInterface::isLinearIn` and `keepsTermsFinite`.
bool isBodyLinearIn(mlir::linalg::LinalgOp op,
                    llvm::ArrayRef<unsigned> operands, Scaling scaling);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_LINALGBODY_H
