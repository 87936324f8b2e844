//===- Reshard.h - The steps from one sharding to another -------*- C++ -*-===//

#ifndef SERRATE_LIB_SHARDING_RESHARD_H
#define SERRATE_LIB_SHARDING_RESHARD_H

#include "serrate/IR/Sharding.h"

namespace serrate {

struct ReshardStep {
  enum Kind : uint8_t {
    ResolveLocal,
    Slice,
    ReduceScatter,
    AllReduce,
    AllGather,
    AllToAll,
    Permute,
    Exchange,
    /// Surrounds the shard with identities, which makes its axes pending.
    Surround,
    MakePartial,
    MakeLocal,
  };
  Kind kind;
  Sharding from, to;
  /// The group; for an exchange, the axes to spread the senders over.
  llvm::SmallVector<Axis, 2> axes;
  /// The dimensions that become split and joined.
  unsigned splitDim = 0, joinDim = 0;
};

/// Slices first, so that the rest handles less; then resolves what is pending;
/// then moves only what each device lacks.
llvm::SmallVector<ReshardStep, 2> planReshard(llvm::ArrayRef<int64_t> shape,
                                              Sharding from, Sharding to);

/// Axes of size 1 split nothing.
void dropUnitAxes(Sharding &sharding);

/// Dynamic dimensions count as large.
double estimateBytes(mlir::RankedTensorType type);

/// What the busiest device sends: exact for the named collectives on even
/// shards, and in time that does not depend on the size of the mesh.
double estimateBytesSent(mlir::RankedTensorType type, const Sharding &from,
                         const Sharding &to);

/// Whether each device's part under `fine` lies in its part under `coarse`.
bool isPrefix(const Split &coarse, const Split &fine);

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_RESHARD_H
