//===- LinalgBody.h - What a linalg op's body computes ----------*- C++ -*-===//

#ifndef SERRATE_LIB_RULES_LINALGBODY_H
#define SERRATE_LIB_RULES_LINALGBODY_H

#include "serrate/IR/Rule.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

/// The one combiner with which the body folds new terms into every output.
std::optional<Combiner> matchCombiner(mlir::linalg::LinalgOp op);

Work classifyWork(mlir::linalg::LinalgOp op, bool reduces);

/// See `RuleOpInterface::isLinearIn`.
bool isBodyLinearIn(mlir::linalg::LinalgOp op,
                    llvm::ArrayRef<unsigned> operands);

} // namespace serrate

#endif // SERRATE_LIB_RULES_LINALGBODY_H
