//===- AttentionExpansion.h - An attention's body, on tensors ---*- C++ -*-===//

#ifndef SERRATE_LIB_IR_ATTENTIONEXPANSION_H
#define SERRATE_LIB_IR_ATTENTIONEXPANSION_H

#include "IR/Attention.h"

namespace serrate {

/// Builds a tensor for each value that is asked for, of an op without offsets.
/// The tensor has only the letters that the value depends on.
class AttentionExpansion {
public:
  AttentionExpansion(const Attention &attention, OpEmitter &emit);

  Lettered get(mlir::Value value);
  /// Takes `tensor` for the value, in place of what the body computes.
  void set(mlir::Value value, Lettered tensor) {
    known[value] = std::move(tensor);
  }
  mlir::Value buildResult(size_t index);

  /// The tensor with these letters, which may add some or reorder them.
  Lettered spread(const Lettered &source, llvm::StringRef letters);
  static Lettered dropUnits(OpEmitter &emit, const Lettered &source);
  /// Gives a tensor with the other letters of a result that result's type.
  mlir::Value addUnits(mlir::Value tensor, const Lettered &result);

private:
  /// A `linalg.generic`. With a combiner, that folds the terms that `body`
  /// gives over the letters which the result lacks.
  Lettered build(llvm::ArrayRef<Lettered> inputs, llvm::StringRef letters,
                 mlir::Type element, std::optional<Combiner> combiner,
                 OpEmitter::Body body);
  Lettered multiply(const Lettered &left, const Lettered &right,
                    llvm::StringRef letters, mlir::Type element);
  void buildStep(mlir::Operation *step);
  /// Those of the scores' letters that any of the tensors has.
  std::string unite(llvm::ArrayRef<Lettered> tensors) const;

  const Attention &attention;
  OpEmitter &emit;
  llvm::DenseMap<mlir::Value, Lettered> known;
};

} // namespace serrate

#endif // SERRATE_LIB_IR_ATTENTIONEXPANSION_H
