//===- AttentionSweeps.h - An attention's body, for one query ---*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPS_ATTENTIONSWEEPS_H
#define SERRATE_LIB_LOWERING_OPS_ATTENTIONSWEEPS_H

#include "Analysis/AttentionPlan.h"
#include "Lowering/Core/Lowering.h"

namespace serrate::lowering {

/// On a GPU, the lanes of a warp share the keys, and all get the results.
class AttentionSweeps {
public:
  /// `reads` are the query's, each with one dimension that runs along the keys.
  AttentionSweeps(Lowering &lowering, const Attention &attention,
                  const AttentionPlan &plan, llvm::ArrayRef<Tensor> reads);

  /// The type in which a value waits for a later sweep.
  static mlir::Type getKeptType(mlir::Value value);

  /// The first key that no mask hides, and the one after the last. If there is
  /// none, they are `keys` and 0, or all keys if the query needs one.
  std::pair<Index, Index> findVisibleKeys(const Index &keys);

  /// Turns the scores in the query's row of each strip into weights. A weight
  /// for the whole query goes into the first column, and the plan's divisor
  /// after the last. Returns whether the peaks are high enough for keys to have
  /// been skipped.
  mlir::Value run(const Index &keys, llvm::ArrayRef<Tensor> strips,
                  llvm::ArrayRef<Tensor> kept);

private:
  using Known = llvm::DenseMap<mlir::Value, mlir::Value>;

  mlir::Value get(mlir::Value source, Known &known, const Index &key);
  void compute(llvm::ArrayRef<mlir::Operation *> steps, Known &known,
               const Index &key);
  /// `merge` combines two lanes' values of the carried one at an index.
  using Merge =
      llvm::function_ref<mlir::Value(size_t, mlir::Value, mlir::Value)>;
  Values forEachKey(const Index &keys, mlir::ValueRange carried, Merge merge,
                    Emitter::LoopBody body);
  Values forEachKeyInVectors(const Index &keys, mlir::ValueRange carried,
                             Emitter::LoopBody body);
  void sweep(const AttentionPlan::Sweep &sweep, const Index &keys);
  void storeWeights(bool isOfQuery, Known &known, const Index &key);

  Lowering &lowering;
  Emitter &emitter;
  const Attention &attention;
  const AttentionPlan &plan;
  llvm::ArrayRef<Tensor> reads, strips, kept;
  /// The values that are the same for all keys.
  Known ofQuery;
};

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_OPS_ATTENTIONSWEEPS_H
