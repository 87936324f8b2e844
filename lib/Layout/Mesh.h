//===- Mesh.h - Devices and their coordinates -------------------*- C++ -*-===//

#ifndef SERRATE_LAYOUT_MESH_H
#define SERRATE_LAYOUT_MESH_H

#include <cstdint>
#include <span>
#include <vector>

namespace serrate::layout {

/// The most devices that a mesh may have.
inline constexpr int64_t maxDevices = int64_t{1} << 20;

/// A mesh axis, or a part of one. Devices are numbered row-major, so either is
/// one digit of the device's number.
struct StridedAxis {
  int64_t stride = 1;
  int64_t size = 1;

  int64_t coordinate(int64_t device) const { return device / stride % size; }
  bool operator==(const StridedAxis &) const = default;
};

using Axes = std::vector<StridedAxis>;
using AxesRef = std::span<const StridedAxis>;

/// The whole axes of a mesh with these sizes.
Axes meshAxes(std::span<const int64_t> sizes);

/// How many devices differ only in their coordinates on `axes`.
int64_t groupSize(AxesRef axes);

/// The device's position in its group; the first axis is the major one.
int64_t indexInGroup(AxesRef axes, int64_t device);

/// The device at position `index` in the group of `device`.
int64_t groupMember(AxesRef axes, int64_t device, int64_t index);

/// Every group over `axes`, each in the order of `indexInGroup`.
std::vector<std::vector<int64_t>> deviceGroups(AxesRef axes,
                                               int64_t deviceCount);

} // namespace serrate::layout

#endif // SERRATE_LAYOUT_MESH_H
