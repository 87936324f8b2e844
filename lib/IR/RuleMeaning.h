//===- RuleMeaning.h - Which factors of a text rule are split ---*- C++ -*-===//
//
// A factor is split only where the same op on smaller types is right. Letters
// alone don't show that for some: "i->ij" may be a broadcast, whose pieces
// along j are all alike, or a one-hot encoding, whose pieces are not. Such a
// factor stays whole unless the rule says "; split j", or the op is a known
// idiom.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_RULEMEANING_H
#define SERRATE_LIB_IR_RULEMEANING_H

#include "serrate/IR/Rule.h"

namespace serrate {

/// What follows the tensors in a rule's text, other than sizes.
struct RuleClauses {
  llvm::SmallVector<unsigned> whole, split, shifted;
  std::optional<Combiner> combiner;
};

inline bool isScalarTensor(mlir::Type type) {
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && tensor.getRank() == 0;
}

/// Gives a kind to each factor of a rule whose tensors and sizes have been
/// read.
mlir::LogicalResult completeRule(mlir::Operation *op,
                                 mlir::TypeRange operandTypes,
                                 mlir::TypeRange resultTypes,
                                 RuleClauses clauses, Rule &rule,
                                 ErrorEmitter emitError);

} // namespace serrate

#endif // SERRATE_LIB_IR_RULEMEANING_H
