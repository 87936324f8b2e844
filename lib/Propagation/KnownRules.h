//===- KnownRules.h - One rule for all the ops that are alike ---*- C++ -*-===//
//
// Each layer of a model repeats the ops of the one before:
//
//   %a = linalg.map { arith.addf } ins(%x, %y : tensor<8x4xf32>, ...
//   %b = linalg.map { arith.addf } ins(%z, %a : tensor<8x4xf32>, ...
//
// To see that these two are alike takes far less than to describe the second.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_KNOWNRULES_H
#define SERRATE_LIB_PROPAGATION_KNOWNRULES_H

#include "serrate/IR/Rule.h"

#include "llvm/ADT/StringMap.h"

namespace serrate {

/// The ops that it has been asked about must stay as they are while it lives.
class KnownRules {
public:
  /// Where the rule of all ops with this one's name, types, attributes and body
  /// is kept; it is null at first. There is no such place for an op whose rule
  /// may depend on more, or whose body has to do with any value outside it.
  const Rule **findPlace(mlir::Operation *op);

private:
  void add(const void *word) {
    key.push_back(reinterpret_cast<uintptr_t>(word));
  }
  void addOp(mlir::Operation &op);
  bool addBody(mlir::Block &body);

  llvm::DenseMap<mlir::OperationName, bool> isSelfContained;
  llvm::StringMap<const Rule *> rules;
  llvm::SmallVector<uintptr_t, 64> key;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_KNOWNRULES_H
