//===- Reshard.h - The steps from one sharding to another -------*- C++ -*-===//
//
// For an 8x8 tensor that is a pending sum over y, on a mesh of x = 2 and y = 2,
//
//   %b = serrate.reshard %a : tensor<8x8xf32> to <@mesh, [{x}, {y}]>
//
// has the steps `Slice` and `ReduceScatter`, which partitioning builds as
//
//   %rows = tensor.extract_slice %a[%begin, 0] [4, 8] [1, 1] ...
//   %b = serrate.reduce_scatter sum %rows on @mesh {y} dim 1 ...
//
//===----------------------------------------------------------------------===//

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
  /// Empty for a step that does not communicate.
  std::optional<CollectiveKind> getCollective() const;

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

/// Whether each device's part under `fine` lies in its part under `coarse`.
bool isPrefix(const Split &coarse, const Split &fine);

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_RESHARD_H
