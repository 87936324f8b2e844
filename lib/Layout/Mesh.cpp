//===- Mesh.cpp - Devices and their coordinates ---------------------------===//

#include "Layout/Mesh.h"

namespace serrate::layout {

Axes meshAxes(std::span<const int64_t> sizes) {
  Axes axes(sizes.size());
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    axes[i] = {stride, sizes[i]};
    stride *= sizes[i];
  }
  return axes;
}

int64_t groupSize(AxesRef axes) {
  int64_t size = 1;
  for (const StridedAxis &axis : axes)
    size *= axis.size;
  return size;
}

int64_t indexInGroup(AxesRef axes, int64_t device) {
  int64_t index = 0;
  for (const StridedAxis &axis : axes)
    index = index * axis.size + axis.coordinate(device);
  return index;
}

int64_t groupMember(AxesRef axes, int64_t device, int64_t index) {
  for (size_t i = axes.size(); i-- > 0;) {
    const StridedAxis &axis = axes[i];
    device += (index % axis.size - axis.coordinate(device)) * axis.stride;
    index /= axis.size;
  }
  return device;
}

std::vector<std::vector<int64_t>> deviceGroups(AxesRef axes,
                                               int64_t deviceCount) {
  std::vector<std::vector<int64_t>> groups;
  for (int64_t device = 0; device < deviceCount; ++device) {
    if (indexInGroup(axes, device) != 0)
      continue;
    std::vector<int64_t> &group = groups.emplace_back(groupSize(axes));
    for (size_t i = 0; i < group.size(); ++i)
      group[i] = groupMember(axes, device, static_cast<int64_t>(i));
  }
  return groups;
}

} // namespace serrate::layout
