//===- Grid.h - A group of devices as axes of a shard.grid ------*- C++ -*-===//
//
// A grid has no parts of axes, and MLIR 22 forms the right MPI groups only if
// at most one of its axes lies outside the group. So a group may need a grid of
// its own. On `<a = 2, b = 3, c = 4>`, the group `{c:(2)2}` is axis 1 of 12x2.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXPORT_GRID_H
#define SERRATE_LIB_EXPORT_GRID_H

#include "serrate/IR/Sharding.h"

namespace serrate {

struct GridDimension {
  int64_t size = 1;
  /// Its position in the group, if it is one of the group's axes.
  std::optional<size_t> member;
  /// Otherwise, the mesh's axes and parts of axes that it merges.
  llvm::SmallVector<Axis> others;
};

/// The fewest dimensions in which each axis of the group is one, major first.
inline llvm::SmallVector<GridDimension> makeGrid(const Mesh &mesh,
                                                 llvm::ArrayRef<Axis> group) {
  llvm::SmallVector<GridDimension> grid;
  auto addOther = [&](Axis axis) {
    if (axis.size == 1)
      return;
    if (grid.empty() || grid.back().member)
      grid.emplace_back();
    grid.back().size *= axis.size;
    grid.back().others.push_back(axis);
  };
  auto sorted = llvm::to_vector(group);
  llvm::sort(sorted, inMeshOrder);
  for (unsigned number = 0; number < mesh.getAxisSizes().size(); ++number) {
    Axis rest = mesh.getAxis(number);
    for (Axis axis : sorted) {
      if (axis.meshAxis != rest.meshAxis)
        continue;
      int32_t span = axis.stride * axis.size;
      addOther({rest.meshAxis, span, rest.stride * rest.size / span});
      grid.push_back({axis.size, llvm::find(group, axis) - group.begin()});
      rest.size = axis.stride / rest.stride;
    }
    addOther(rest);
  }
  return grid;
}

} // namespace serrate

#endif // SERRATE_LIB_EXPORT_GRID_H
