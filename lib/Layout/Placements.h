//===- Placements.h - DTensor's per-axis view of a layout -------*- C++ -*-===//

#ifndef SERRATE_LAYOUT_PLACEMENTS_H
#define SERRATE_LAYOUT_PLACEMENTS_H

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace serrate::layout {

/// What one mesh axis splits. `Replicate` and `Partial` split nothing.
struct Placement {
  /// Negative dimensions count from the end.
  std::optional<int64_t> dim;
  /// The number of pieces that later mesh axes cut `dim` into before this one
  /// does: 1 for `Shard`, more for `_StridedShard`.
  int64_t splitFactor = 1;
};

/// For each dimension, the mesh axes that split it, major to minor.
using AxisOrder = std::vector<std::vector<int64_t>>;

/// Fails, with the cause in `error`, unless the placements are such an order.
std::optional<AxisOrder>
resolvePlacements(std::span<const Placement> placements,
                  std::span<const int64_t> meshSizes, int64_t rank,
                  std::string &error);

/// The inverse of `resolvePlacements`.
std::vector<Placement> toPlacements(const AxisOrder &order,
                                    std::span<const int64_t> meshSizes);

} // namespace serrate::layout

#endif // SERRATE_LAYOUT_PLACEMENTS_H
