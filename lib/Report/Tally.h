//===- Tally.h - How often each costly op runs, on what sizes ---*- C++ -*-===//

#ifndef SERRATE_REPORT_TALLY_H
#define SERRATE_REPORT_TALLY_H

#include "Report/Sizes.h"

#include "llvm/ADT/MapVector.h"

namespace serrate::report {

/// A number that may be unknown.
using Count = std::optional<int64_t>;

/// What happens in one execution of some code.
struct Tally {
  /// How often a collective runs with some payload, or a contraction with some
  /// number of multiply-adds, in the order of first execution.
  llvm::MapVector<std::pair<mlir::Operation *, PerDevice>, Count> runs;
  /// The most bytes that each tensor of dynamic shape takes on any device.
  llvm::DenseMap<mlir::Value, Count> largestBytes;
  /// Whether some calls could not be followed, so that anything may be missing.
  bool isPartial = false;

  void addRuns(mlir::Operation *op, PerDevice amount, Count times);
  void addSize(mlir::Value tensor, Count bytes);
  void add(const Tally &other, Count times);
  size_t countUnknowns() const;
};

/// Follows the function's control flow as far as its sizes decide it.
Tally tallyFunction(mlir::FunctionOpInterface function, Sizes &sizes);

/// The most bytes that are live at once; see docs/commands.md for what counts.
std::optional<double> peakBytes(mlir::FunctionOpInterface function,
                                const Tally &tally);

/// A call inside more regions and calls than this is not followed.
inline constexpr size_t maxCallDepth = 256;

} // namespace serrate::report

#endif // SERRATE_REPORT_TALLY_H
