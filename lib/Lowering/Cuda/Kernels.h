//===- Kernels.h - Loops over tensors, laid out on a GPU --------*- C++ -*-===//
//
// Each result depends on the data and the sizes alone, never on the order in
// which threads run: the replicas of a tensor must be equal to the last bit.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CUDA_KERNELS_H
#define SERRATE_LIB_LOWERING_CUDA_KERNELS_H

#include "Lowering/Core/Tensor.h"
#include "serrate/IR/Attributes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate::lowering {

/// Gives a thread to each position along the `independent` dimensions, which
/// runs through the others in order.
void forEachOnDevice(Emitter &emitter, llvm::ArrayRef<Index> sizes,
                     llvm::ArrayRef<size_t> independent,
                     llvm::function_ref<void(llvm::ArrayRef<Index>)> body);

/// `assign`, where no two elements of `memory` lie in one place.
void assignOnDevice(Emitter &emitter, const Tensor &memory,
                    const Tensor &source);

struct GridReduction {
  llvm::ArrayRef<Index> loops;
  /// The loops that are the results' dimensions.
  llvm::SmallVector<size_t> kept;
  /// The loop along which the most inputs are contiguous.
  std::optional<size_t> fastest;
  /// In the types that the results accumulate in.
  llvm::ArrayRef<Tensor> initial;
  llvm::ArrayRef<Tensor> results;
  /// The accumulators after the term at a position of the loops.
  llvm::function_ref<Values(llvm::ArrayRef<Index>, mlir::ValueRange)> step;
};
void reduceOnDevice(Emitter &emitter, mlir::linalg::LinalgOp op,
                    const GridReduction &reduction);
/// For a reduction whose step adds its term.
void sumOnDevice(Emitter &emitter, const GridReduction &reduction);

/// Stores in `memory` the inclusive scan of `source` along a dimension.
void scanOnDevice(Emitter &emitter, Combiner combiner, const Tensor &memory,
                  const Tensor &source, size_t along);

struct Scatter {
  using Apply =
      llvm::function_ref<void(llvm::ArrayRef<Index> position, mlir::Value)>;

  Combiner combiner;
  /// Exclusive. It may be replaced by a formula.
  Tensor &table;
  /// Of the updates.
  llvm::ArrayRef<Index> sizes;
  llvm::ArrayRef<int64_t> dims, indexDims;
  /// The most updates that can meet in one entry.
  Index turns;
  /// Applies the update at a position, unless it falls outside the table.
  llvm::function_ref<void(llvm::ArrayRef<Index>, Apply)> visit;
};
/// Gives each update a thread. Returns false, having emitted nothing, where the
/// updates of an entry must take turns, or are too few to gain.
bool scatterInParallel(Emitter &emitter, const Scatter &scatter);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CUDA_KERNELS_H
