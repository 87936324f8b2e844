//===- LayoutBridge.h - Shardings as Layout's arithmetic sees them -*- C++ -*-//

#ifndef SERRATE_LIB_IR_LAYOUTBRIDGE_H
#define SERRATE_LIB_IR_LAYOUTBRIDGE_H

#include "Layout/Cut.h"
#include "serrate/IR/Sharding.h"

namespace serrate {

inline layout::Axes toLayout(llvm::ArrayRef<Axis> axes) {
  layout::Axes converted;
  for (Axis axis : axes)
    converted.push_back({axis.stride, axis.size});
  return converted;
}

/// A split by rows still needs its counts.
inline layout::Cut toLayout(const Split &split) {
  layout::Cut cut;
  cut.axes = toLayout(split.axes);
  cut.fenceposts = split.fenceposts;
  cut.owners.assign(split.owners.begin(), split.owners.end());
  return cut;
}

inline std::vector<layout::Cut> toLayout(const Sharding &sharding) {
  std::vector<layout::Cut> cuts;
  for (const Split &split : sharding.dims)
    cuts.push_back(toLayout(split));
  return cuts;
}

} // namespace serrate

#endif // SERRATE_LIB_IR_LAYOUTBRIDGE_H
