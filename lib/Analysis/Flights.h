//===- Flights.h - Collectives that go on beside later ops ------*- C++ -*-===//
//
// A collective with `serrate.in_flight` starts where it stands, and is awaited
// later. The lowering, the model of memory and the cost model all ask here
// when:
//
//   %w = serrate.all_gather %shard {serrate.in_flight = 1}
//   %h = linalg.matmul %x, %v          runs meanwhile
//   %y = linalg.matmul %h, %w          awaits %w
//
// Collectives share one queue, so they end in the order of their starts.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_FLIGHTS_H
#define SERRATE_LIB_ANALYSIS_FLIGHTS_H

#include "mlir/IR/Operation.h"

#include <deque>

namespace serrate {

/// Whether no collective may be in flight when the op starts, whichever values
/// it reads.
bool groundsFlights(mlir::Operation *op);

/// Follows the live ops of one block, in order and with the terminator.
class Flights {
public:
  /// Whether the op goes on after it has started.
  static bool takesOff(mlir::Operation *op);

  /// How many of the oldest flights must end before `op`. Those that remain are
  /// counted by `size`, which then includes `op` if it takes off.
  size_t landBefore(mlir::Operation *op);
  size_t size() const { return flights.size(); }

private:
  /// Each with the number of contractions that may still start.
  std::deque<std::pair<mlir::Operation *, int64_t>> flights;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_FLIGHTS_H
