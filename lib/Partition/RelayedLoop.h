//===- RelayedLoop.h - A loop over a split dimension ------------*- C++ -*-===//
//
// Trip i of a scan reads row i of some tensors, and writes row i of others. If
// the rows are split, each would be sent to all devices, which would all make
// every trip. Instead the devices take turns at their own rows, and pass the
// state on:
//
//   for turn in devices:
//     state = the loop over this device's rows, or over none if it is not its
//     turn state = that of the device whose turn it was
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PARTITION_RELAYEDLOOP_H
#define SERRATE_LIB_PARTITION_RELAYEDLOOP_H

#include "Partition/ShardMap.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace serrate {

/// Rewrites the local form of a loop so, if it is of that kind and then sends
/// less.
void relayLoop(mlir::scf::ForOp original, mlir::scf::ForOp local,
               ShardMap &placement, DeviceBuilder &emit);

} // namespace serrate

#endif // SERRATE_LIB_PARTITION_RELAYEDLOOP_H
