//===- ScatterSum.h - Accurate sums into a table, on the CPU ----*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPS_SCATTERSUM_H
#define SERRATE_LIB_LOWERING_OPS_SCATTERSUM_H

#include "Lowering/Core/Tensor.h"

namespace serrate::lowering {

struct ScatterSum {
  using Position = llvm::ArrayRef<Index>;

  /// Exclusive, and of the same float type as the updates.
  const Tensor &table;
  const Tensor &updates;
  /// As in `serrate.scatter`.
  llvm::ArrayRef<int64_t> dims, indexDims;
  /// Calls its second argument with the position in the table that an update
  /// goes to, unless that lies outside.
  llvm::function_ref<void(Position, llvm::function_ref<void(Position)>)> locate;
};
void scatterSumOnHost(Emitter &emitter, const ScatterSum &scatter);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_OPS_SCATTERSUM_H
