//===- Selection.h - Reductions that pick one of their terms ----*- C++ -*-===//
//
// An argmax only compares and selects, so what it does depends on the order of
// its operands and not on their size. Three values and a NaN give every order
// of three operands. Trying them all proves whether partial results can be
// merged, however a front end has spelled the body.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_SELECTION_H
#define SERRATE_LIB_ANALYSIS_SELECTION_H

#include "IR/Builders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

/// The part of a body that updates each running value with one new term.
class Selection {
public:
  /// Matches only if merging partial results, in order, gives the whole one.
  static std::optional<Selection> match(mlir::linalg::LinalgOp op);

  /// Folds each output's partial results, stacked along a first dimension, into
  /// its initial value.
  mlir::ValueRange merge(OpEmitter &emit, mlir::ValueRange pieces,
                         mlir::ValueRange inits) const;

  /// The body's running values, the terms that may replace them, the ops that
  /// choose between the two, and what they choose.
  mlir::ValueRange getAccumulators() const { return accumulators; }
  mlir::ValueRange getTerms() const { return terms; }
  llvm::ArrayRef<mlir::Operation *> getSteps() const { return steps; }
  mlir::ValueRange getYielded() const { return yielded; }

private:
  using State = llvm::SmallVector<double, 2>;

  bool findTerms(mlir::Block &body);
  bool findSteps(mlir::Block &body);
  State evaluate(const State &running, const State &term) const;
  bool isMergeable() const;

  llvm::SmallVector<mlir::Value, 2> accumulators, terms, yielded;
  llvm::SmallVector<mlir::Operation *> steps;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_SELECTION_H
