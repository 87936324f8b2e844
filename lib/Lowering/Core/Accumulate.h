//===- Accumulate.h - Loops that keep running totals ------------*- C++ -*-===//
//
// A float total stops growing once its terms are below its last digit: in f32,
// a sum of ones ends at 2^24. So a long sum keeps its total in f64, and rounds
// it once. The terms themselves are computed as the program says. A CPU is
// twice as fast in f32, so it first adds up short blocks of terms in that.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CORE_ACCUMULATE_H
#define SERRATE_LIB_LOWERING_CORE_ACCUMULATE_H

#include "Analysis/Storage.h"
#include "Lowering/Core/Tensor.h"
#include "serrate/IR/Attributes.h"

namespace serrate::lowering {

inline bool mayBeLongSum(const Index &terms) {
  return terms.constant().value_or(INT64_MAX) > shortSumTerms;
}

/// The type in which a scan carries its running value.
mlir::Type scanTotalType(Combiner combiner, mlir::Type element);

/// A loop nest with a set of totals for each position of its `kept` loops. Each
/// set meets the positions of the other loops in row-major order.
struct Accumulation {
  using Position = llvm::ArrayRef<Index>;

  llvm::ArrayRef<Index> loops;
  llvm::ArrayRef<size_t> kept;
  /// The loop along which the most inputs are contiguous.
  std::optional<size_t> fastest;
  /// The source types of the totals.
  llvm::ArrayRef<mlir::Type> types;
  /// Which of them are f64 sums of f32 terms. `step` adds to those in f32.
  llvm::ArrayRef<bool> isLongSum;
  /// Whether all inputs are contiguous, or constant, along the last loop that
  /// is not kept.
  bool readsInOrder = false;
  /// See `workOf`.
  Index work;
  /// `start` and `finish` get a position of the kept loops, and `step` one of
  /// all loops.
  llvm::function_ref<Values(Position)> start;
  llvm::function_ref<Values(Position, mlir::ValueRange)> step;
  llvm::function_ref<void(Position, mlir::ValueRange)> finish;
};
void accumulateOnHost(Emitter &emitter, const Accumulation &accumulation);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_ACCUMULATE_H
