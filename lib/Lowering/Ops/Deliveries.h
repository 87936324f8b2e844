//===- Deliveries.h - The last loops of an entry point ----------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPS_DELIVERIES_H
#define SERRATE_LIB_LOWERING_OPS_DELIVERIES_H

#include "Lowering/Core/Lowering.h"

namespace serrate::lowering {

/// Where a SerrateTensor's fields lie in an array of them, in units of 8 bytes.
struct Descriptor {
  explicit Descriptor(size_t number)
      : data(static_cast<int64_t>(number * sizeof(SerrateTensor) / 8)),
        rank(data + offsetof(SerrateTensor, rank) / 8),
        shape(data + offsetof(SerrateTensor, shape) / 8) {}

  Index data, rank, shape;
};

/// Comes before an early write to these entries of an argument.
void keepOldEntries(Emitter &emitter, const Tensor &slice, bool isShared);

/// Hands all results to the caller. `arguments` are as they lie in its memory.
///
/// For a result that is delivered (see Analysis/Delivery.h), a device writes
/// the shard's shape and calls `serrate_await_destinations`. If it goes to a
/// new array, the descriptor then has the shard's address and that array's
/// shape.
void returnResults(Lowering &lowering, mlir::func::FuncOp function,
                   llvm::ArrayRef<Tensor> arguments, Items results,
                   mlir::Value descriptors);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_OPS_DELIVERIES_H
