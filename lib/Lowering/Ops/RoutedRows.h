//===- RoutedRows.h - Several tensors in one route --------------*- C++ -*-===//
//
// A *message* is a vector that holds, for each device in turn, that device's
// rows of each part.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_OPS_ROUTEDROWS_H
#define SERRATE_LIB_LOWERING_OPS_ROUTEDROWS_H

#include "Lowering/Core/Tensor.h"

namespace serrate::lowering {

/// One side of a route. Both are contiguous, and the counts are on the host.
struct RoutedRows {
  /// The elements of one row.
  Index getWidth() const {
    return product(llvm::ArrayRef(rows.sizes).drop_front());
  }

  Tensor rows, counts;
};

/// The run fails unless the counts of each part add up to its rows.
RoutedRows allocateMessage(Emitter &emitter, llvm::ArrayRef<RoutedRows> parts);

void packMessage(Emitter &emitter, llvm::ArrayRef<RoutedRows> parts,
                 const RoutedRows &message);
void unpackMessage(Emitter &emitter, llvm::ArrayRef<RoutedRows> parts,
                   const RoutedRows &message);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_OPS_ROUTEDROWS_H
