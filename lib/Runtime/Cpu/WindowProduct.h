//===- WindowProduct.h - A convolution on one thread ------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CPU_WINDOWPRODUCT_H
#define SERRATE_LIB_RUNTIME_CPU_WINDOWPRODUCT_H

#include "Runtime/Cpu/Machine.h"

#include <atomic>
#include <span>
#include <vector>

namespace serrate::runtime::cpu {

/// A loop, with its strides in two of a product's tensors.
struct SharedLoop {
  int64_t size;
  int64_t first, second;
};

/// c = a b, where the rows and the depth are each several loops that don't
/// merge into one. So a can be the overlapping windows of an image.
template <typename T>
struct WindowProduct {
  const T *a, *b;
  T *c;
  /// With their strides in a and c, in a and b, and in b and c.
  std::vector<SharedLoop> rows, depth;
  SharedLoop columns;

  /// Computes some of the rows. `room` is as for `multiply`, and large.
  void run(IsaKind isa, TaskRange range, bool accumulate,
           std::span<std::byte> room,
           const std::atomic<bool> &isInterrupted) const;
};

inline int64_t countTrips(std::span<const SharedLoop> loops) {
  int64_t count = 1;
  for (const SharedLoop &loop : loops)
    count *= loop.size;
  return count;
}

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_WINDOWPRODUCT_H
