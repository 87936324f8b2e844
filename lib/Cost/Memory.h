//===- Memory.h - The most bytes that are live at once ----------*- C++ -*-===//
//
// `StorageAnalysis` says when each buffer is allocated and freed, and a tally
// how large its dynamic dimensions get. This adds them up.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_COST_MEMORY_H
#define SERRATE_LIB_COST_MEMORY_H

#include "Analysis/SizeAnalysis.h"
#include "Analysis/Storage.h"
#include "Analysis/Tally.h"

namespace serrate {

/// The arguments, the constants, and the most that buffers take at once.
/// Without a device, each dimension is as large as on any.
Figure peakBytes(mlir::FunctionOpInterface function,
                 const StorageAnalysis &storage, const Tally &tally,
                 std::optional<int64_t> device = std::nullopt);

/// The peak wherever jagged rows are cut. `tally` comes in for evenly filled
/// rows, and leaves as the one that has this peak.
Figure followToWorstPeak(SizeAnalysis &sizes, const StorageAnalysis &storage,
                         Tally &tally);

/// How `peakBytes` comes about, apart from the arguments.
struct MemoryTrace {
  /// The most that is live during each op of the function's own region, for
  /// those that allocate.
  std::vector<std::pair<mlir::Operation *, double>> steps;
  /// By the ops that make them.
  std::vector<std::pair<mlir::Operation *, double>> liveAtPeak;
};

std::optional<MemoryTrace> traceMemory(mlir::FunctionOpInterface function,
                                       const StorageAnalysis &storage,
                                       const Tally &tally);

} // namespace serrate

#endif // SERRATE_LIB_COST_MEMORY_H
