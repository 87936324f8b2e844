//===- RuledOp.h - Partitioning an op by its rule ---------------*- C++ -*-===//
//
// On a mesh with x = 4:
//
//   before                                     after
//   %y = linalg.matmul %a, %w {                %y = linalg.matmul %a, %w
//       strategy = <plain, [{x}, {}, {}]>}         : 16x8, 8x8 -> 16x8
//       : 64x8, 8x8 -> 64x8
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PARTITION_RULEDOP_H
#define SERRATE_LIB_PARTITION_RULEDOP_H

#include "Partition/ShardMap.h"

namespace serrate {

/// Checks that the shardings of the op's operands and results fit its strategy,
/// and builds its local form.
mlir::LogicalResult partitionRuledOp(mlir::Operation *op, const Rule &rule,
                                     ShardMap &placement, DeviceBuilder &emit);

/// Copies an op with local operands, and without what propagation wrote on it.
mlir::Operation *cloneLocally(mlir::Operation *op, ShardMap &placement,
                              DeviceBuilder &emit, bool withRegions = true);

} // namespace serrate

#endif // SERRATE_LIB_PARTITION_RULEDOP_H
