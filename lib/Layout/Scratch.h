//===- Scratch.h - The memory that a reduction needs meanwhile --*- C++ -*-===//
//
// Threads read each other's buffers where they lie. Processes must first
// receive the terms that they combine. The runtime allocates room for those,
// and a plan counts it.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LAYOUT_SCRATCH_H
#define SERRATE_LAYOUT_SCRATCH_H

#include <algorithm>
#include <cstdint>

namespace serrate::layout {

/// The scratch memory of an all-reduce of several buffers.
class AllReduceScratch {
public:
  /// A large buffer is worked through in slabs of this size.
  static constexpr int64_t slabBytes = int64_t{16} << 20;

  explicit AllReduceScratch(int64_t members) : members(members) {}

  /// Returns whether the buffer is small. Those are sent whole, and together,
  /// which saves a step.
  bool add(int64_t bytes) {
    bytes = (bytes + 7) / 8 * 8;
    bool isSmall = bytes <= getSmallBytes() && packedBytes + bytes <= slabBytes;
    if (isSmall)
      packedBytes += bytes;
    else
      largestSlab = std::max(largestSlab, std::min(bytes, slabBytes));
    return isSmall;
  }

  /// For a buffer of any size up to `bytes`.
  void addAtMost(int64_t bytes) {
    if (!add(bytes))
      add(getSmallBytes());
  }

  /// Of the small buffers.
  int64_t getPackedBytes() const { return packedBytes; }

  /// Each member sends its small buffers, and then a chunk of each slab.
  int64_t getBytes() const {
    int64_t chunkBytes = (largestSlab / 8 + members - 1) / members * 8;
    return std::max(packedBytes, chunkBytes) * members;
  }

private:
  /// The copies of a small buffer from all members take up to 64 KiB.
  int64_t getSmallBytes() const { return (8 << 10) / members * 8; }

  int64_t members, packedBytes = 0, largestSlab = 0;
};

} // namespace serrate::layout

#endif // SERRATE_LAYOUT_SCRATCH_H
