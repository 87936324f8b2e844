//===- AttentionTensors.h - Operands and results by letter ------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPS_ATTENTIONTENSORS_H
#define SERRATE_LIB_LOWERING_OPS_ATTENTIONTENSORS_H

#include "Lowering/Ops/AttentionSweeps.h"

namespace serrate::lowering {

/// What lowering an attention takes on any target.
class AttentionTensors {
protected:
  struct SpelledTensor {
    Lettered spelled;
    Tensor tensor;
  };
  /// A coordinate for each letter. Those of `q` and `k` are the first of a
  /// range.
  using Position = llvm::SmallDenseMap<char, Index, 8>;

  /// Takes and checks the operands.
  AttentionTensors(Lowering &lowering, AttentionOp op,
                   AttentionPlan::Reuse reuse);

  /// In the type of the products. A result starts as zeros if it `isSummed`.
  void allocateResults(llvm::function_ref<bool(size_t)> isSummed);
  void bindResults();
  void clear(const Tensor &memory);

  static Index getSize(const SpelledTensor &operand, char letter);
  /// For `q`, the size is the number of blocks.
  Indices getSizes(llvm::StringRef letters);
  /// The operand from `position` on, with a dimension for each of the `free`
  /// letters. Its sizes mean nothing.
  static Tensor view(const SpelledTensor &operand, const Position &position,
                     llvm::StringRef free);
  /// Notes where the row's tokens start, and gives its queries and keys.
  std::pair<Index, Index> enterRow(Position &position);
  /// Runs `body` with the reads of the query that is `query` past `position`.
  Values withQuery(Position position, const Index &query,
                   llvm::function_ref<Values(AttentionSweeps &)> body);
  /// The multiply-adds for each score, in its products and in its sums.
  std::pair<Index, Index> countDepths() const;

  Lowering &lowering;
  Emitter &emitter;
  Attention attention;
  AttentionPlan plan;
  mlir::Type element;
  /// The queries of a block.
  int64_t height;
  /// By letter. That of all tokens is `Q`'s.
  llvm::SmallDenseMap<char, Index, 8> sizes;
  llvm::SmallVector<SpelledTensor, 0> factors, values, reads, results;

private:
  SpelledTensor take(const Lettered &spelled, Tensor tensor);
  SpelledTensor takeMatrix(const Lettered &spelled);
  void takeOffsets();

  Tensor offsets;
};

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_OPS_ATTENTIONTENSORS_H
