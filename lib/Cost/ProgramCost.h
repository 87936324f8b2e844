//===- ProgramCost.h - What a partitioned function costs --------*- C++ -*-===//
//
// Bytes and flops are exact, and are those of the device where their total is
// largest. If a tensor of 10 rows is gathered from 4 devices twice in a loop,
//
//   %whole = serrate.all_gather %x on @mesh {data} dim 0
//       : tensor<?x8xf32> -> tensor<10x8xf32>
//
// has a count of 2, and sends 2 * 3/4 * 320 = 480 bytes. Times are estimates,
// in which each op takes as long as on its slowest device.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_COST_PROGRAMCOST_H
#define SERRATE_LIB_COST_PROGRAMCOST_H

#include "Analysis/Storage.h"
#include "Cost/CostModel.h"

namespace serrate {

/// What some collectives spend in one execution of the function. Bytes are
/// rounded to the nearest whole number.
struct Communication {
  Figure bytesSent = 0;
  /// The same if that is known, and else for evenly filled jagged rows.
  Figure expectedBytesSent = 0;
  Figure seconds = 0;

  Communication &operator+=(const Communication &other);
};

struct CollectiveCost {
  CollectiveOpInterface op;
  /// How often it runs.
  Count count = 0;
  Communication communication;
};

struct ProgramCost {
  /// In the order of first execution.
  std::vector<CollectiveCost> collectives;
  Communication communication;
  Figure contractionFlops;
  /// The peak wherever jagged rows are cut, and if they are evenly filled.
  Figure peakBytes, expectedPeakBytes;
  Figure computeSeconds;
  /// That of communicating while the device computes, which `seconds` counts
  /// only once.
  Figure hiddenSeconds;
  Figure seconds;
  /// What the model of memory reads.
  Tally tally;
  StorageAnalysis storage;
};

/// `sizes` is that of the function.
ProgramCost countCosts(const CostModel &model, SizeAnalysis &sizes);

} // namespace serrate

#endif // SERRATE_LIB_COST_PROGRAMCOST_H
