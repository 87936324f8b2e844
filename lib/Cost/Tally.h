//===- Tally.h - How often each costly op runs, on what sizes ---*- C++ -*-===//

#ifndef SERRATE_REPORT_TALLY_H
#define SERRATE_REPORT_TALLY_H

#include "Analysis/Sizes.h"

#include "llvm/ADT/MapVector.h"

namespace serrate::report {

/// A number that may be unknown.
using Count = std::optional<int64_t>;

/// What happens in one execution of some code.
struct Tally {
  struct TensorBytes {
    /// The most on any device, at any time.
    Count largest = 0;
    /// Null if it is not always the same.
    PerDevice exact = nullptr;
  };

  /// How often a collective runs with some payload, or a contraction with some
  /// number of multiply-adds, in the order of first execution.
  llvm::MapVector<std::pair<mlir::Operation *, PerDevice>, Count> runs;
  /// The bytes of each tensor of dynamic shape.
  llvm::DenseMap<mlir::Value, TensorBytes> sizes;
  /// Whether some calls could not be followed, so that anything may be missing.
  bool isPartial = false;

  void addRuns(mlir::Operation *op, PerDevice amount, Count times);
  void addSize(mlir::Value tensor, TensorBytes bytes);
  void add(const Tally &other, Count times);
  size_t countUnknowns() const;
};

/// Follows the function's control flow as far as its sizes decide it.
Tally tallyFunction(mlir::FunctionOpInterface function, Sizes &sizes);

/// The most bytes that are live at once; see docs/commands.md for what counts.
/// Without a device, each tensor is as large as on any.
std::optional<double> peakBytes(mlir::FunctionOpInterface function,
                                const Tally &tally,
                                std::optional<int64_t> device = std::nullopt);

/// How `peakBytes` comes about, apart from the arguments.
struct MemoryTrace {
  /// What is live while each op of the function's own block runs.
  std::vector<std::pair<mlir::Operation *, double>> steps;
  /// By the ops that make them.
  std::vector<std::pair<mlir::Operation *, double>> liveAtPeak;
};

std::optional<MemoryTrace> traceMemory(mlir::FunctionOpInterface function,
                                       const Tally &tally);

/// A call inside more regions and calls than this is not followed.
inline constexpr size_t maxCallDepth = 256;

} // namespace serrate::report

#endif // SERRATE_REPORT_TALLY_H
