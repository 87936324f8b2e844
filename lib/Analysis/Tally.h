//===- Tally.h - What happens in one execution ------------------*- C++ -*-===//
//
// `SizeAnalysis::follow` shows each op that runs to a *meter*, which notes what
// it costs. Loops, branches and calls then multiply and add these notes. For
//
//   scf.for %i = %c0 to %c3 step %c1 {
//     %sum = serrate.all_reduce sum %x on @mesh {data} : tensor<8xf32>
//
// the meter adds one run of the all-reduce with 32 bytes, and the function's
// tally has three.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_TALLY_H
#define SERRATE_LIB_ANALYSIS_TALLY_H

#include "Analysis/PerDevice.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/MapVector.h"

namespace serrate {

/// Numbers that are empty where they depend on the inputs.
using Count = std::optional<int64_t>;
using Figure = std::optional<double>;

struct Tally {
  /// A size that may differ between devices, and between a loop's iterations.
  struct Bounds {
    /// The most on any device, at any time.
    Count largest = 0;
    /// Null if it is not always the same.
    PerDevice exact = nullptr;

    void merge(Bounds other);
  };

  /// How often an op runs with some amount, such as a collective's payload or a
  /// contraction's multiply-adds, in the order of first execution.
  llvm::MapVector<std::pair<mlir::Operation *, PerDevice>, Count> runs;
  /// The time spent computing. Devices that take different branches do so at
  /// once, so the longer branch counts.
  Figure seconds = 0;
  /// The bytes of each tensor of dynamic shape, and each dynamic size.
  llvm::DenseMap<mlir::Value, Bounds> sizes;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, Bounds> extents;
  /// Whether some calls could not be followed, so that anything may be missing.
  bool isPartial = false;

  void addRuns(mlir::Operation *op, PerDevice amount, Count times);
  void addSeconds(Figure more);
  void add(const Tally &other, Count times);
  size_t countUnknowns() const;
};

/// Adds one run of an op, whose results' sizes are known by then, to a tally.
using Meter = llvm::function_ref<void(mlir::Operation *, Tally &)>;

/// A call inside more regions and calls than this is not followed.
inline constexpr size_t maxCallDepth = 256;

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_TALLY_H
