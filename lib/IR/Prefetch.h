//===- Prefetch.h - Fetching ops before they are visited --------*- C++ -*-===//
//
// A model's ops don't fit in a cache, and each is several allocations: the op,
// its body's block, and the ops in that. A loop that does little with each op
// mostly waits for those, one after another, unless it asks for them early.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_PREFETCH_H
#define SERRATE_LIB_IR_PREFETCH_H

#include "mlir/IR/Operation.h"

namespace serrate {

/// How many ops ahead a loop should ask for each link of that chain.
inline constexpr size_t prefetchDistance = 4;

/// Reads nothing, so the op may be null or erased.
inline void prefetchOp(const mlir::Operation *op) {
  // Its first result lies just before an op, and its operands after it.
  constexpr uintptr_t line = 64, before = 16, lines = 5;
  for (uintptr_t index = 0; index < lines; ++index)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void *>(
        reinterpret_cast<uintptr_t>(op) - before + index * line));
}

/// Null for an op without one.
inline mlir::Block *findFirstBlock(mlir::Operation *op) {
  return op && op->getNumRegions() != 0 && !op->getRegion(0).empty()
             ? &op->getRegion(0).front()
             : nullptr;
}

/// Asks for the next link of three coming ops, of which any may be null. Those
/// that are `near` and `nearest` must not have been erased.
inline void prefetchWithBodies(const mlir::Operation *far,
                               mlir::Operation *near,
                               mlir::Operation *nearest) {
  prefetchOp(far);
  if (mlir::Block *body = findFirstBlock(near)) {
    __builtin_prefetch(body);
    __builtin_prefetch(&body->getOperations());
  }
  if (mlir::Block *body = findFirstBlock(nearest); body && !body->empty()) {
    for (mlir::Operation *inner : {&body->front(), &body->back()}) {
      __builtin_prefetch(inner);
      __builtin_prefetch(inner + 1);
    }
  }
}

} // namespace serrate

#endif // SERRATE_LIB_IR_PREFETCH_H
