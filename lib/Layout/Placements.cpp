//===- Placements.cpp - DTensor's per-axis view of a layout ---------------===//

#include "Layout/Placements.h"

namespace serrate::layout {

std::optional<AxisOrder>
resolvePlacements(std::span<const Placement> placements,
                  std::span<const int64_t> meshSizes, int64_t rank,
                  std::string &error) {
  using std::to_string;
  if (placements.size() != meshSizes.size()) {
    error = "expected one placement per mesh axis (" +
            to_string(meshSizes.size()) + "), but got " +
            to_string(placements.size());
    return std::nullopt;
  }
  AxisOrder order(rank);
  for (size_t axis = placements.size(); axis-- > 0;) {
    auto [dim, splitFactor] = placements[axis];
    if (!dim)
      continue;
    if (*dim < -rank || *dim >= rank) {
      error = "placement " + to_string(axis) + " shards dimension " +
              to_string(*dim) + ", which is out of range for rank " +
              to_string(rank);
      return std::nullopt;
    }
    std::vector<int64_t> &later = order[*dim < 0 ? *dim + rank : *dim];
    auto position = later.begin();
    int64_t pieces = 1;
    while (pieces < splitFactor && position != later.end())
      pieces *= meshSizes[*position++];
    if (pieces != splitFactor) {
      error = "placement " + to_string(axis) + " has split factor " +
              to_string(splitFactor) +
              ", which is no order of mesh axes: it must be the product of "
              "the sizes of later axes that shard the same dimension first";
      return std::nullopt;
    }
    later.insert(position, static_cast<int64_t>(axis));
  }
  return order;
}

std::vector<Placement> toPlacements(const AxisOrder &order,
                                    std::span<const int64_t> meshSizes) {
  std::vector<Placement> placements(meshSizes.size());
  for (size_t dim = 0; dim < order.size(); ++dim) {
    const std::vector<int64_t> &axes = order[dim];
    for (size_t i = 0; i < axes.size(); ++i) {
      Placement &placement = placements[axes[i]];
      placement.dim = dim;
      for (size_t major = 0; major < i; ++major)
        if (axes[major] > axes[i])
          placement.splitFactor *= meshSizes[axes[major]];
    }
  }
  return placements;
}

} // namespace serrate::layout
