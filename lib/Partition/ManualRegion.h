//===- ManualRegion.h - Partitioning a manual region ------------*- C++ -*-===//

#ifndef SERRATE_LIB_PARTITION_MANUALREGION_H
#define SERRATE_LIB_PARTITION_MANUALREGION_H

#include "Partition/ShardMap.h"
#include "serrate/IR/Ops.h"

namespace serrate {

/// A shard is the same on both sides of the region's border, so the body takes
/// the region's place. Each of its ops goes to `partitionOp`.
mlir::LogicalResult partitionManualRegion(
    ManualOp op, ShardMap &placement, DeviceBuilder &emit,
    llvm::function_ref<mlir::LogicalResult(mlir::Operation *)> partitionOp);

} // namespace serrate

#endif // SERRATE_LIB_PARTITION_MANUALREGION_H
