//===- Provenance.h - Where each tensor's layout came from ------*- C++ -*-===//

#ifndef SERRATE_REPORT_PROVENANCE_H
#define SERRATE_REPORT_PROVENANCE_H

#include "Report/Details.h"

#include "mlir/IR/Value.h"

namespace serrate::report {

struct TensorOrigin {
  TensorRole role;
  mlir::Location location;
  /// The op that makes an intermediate.
  llvm::StringRef op;
  /// The global type, at the example shapes, and the sharding or null.
  mlir::Type type;
  mlir::Attribute sharding;
  /// The mesh axes that it uses, those that are pending, those that its own
  /// annotation names, and those whose causes lead back to an annotation.
  uint32_t used = 0, pending = 0, annotated = 0, explained = 0;
  /// For each mesh axis, the earlier tensor that it comes from.
  llvm::SmallVector<int, 4> causes;
  /// The operand of a reshard.
  int before = noTensor;
  Phase phase = Phase::None;
};

/// What a plan needs to know of a function from before it was partitioned.
struct Provenance {
  /// The tensor for which an op, or a value, of the partitioned function was
  /// made; or `noTensor`.
  int find(mlir::Operation *op) const {
    return madeFor.lookup_or(op, noTensor);
  }
  int find(mlir::Value value) const {
    mlir::Operation *op = value.getDefiningOp();
    return op ? find(op) : arguments.lookup_or(value, noTensor);
  }

  /// The arguments, then the intermediates in their order, then the results.
  std::vector<TensorOrigin> tensors;
  llvm::DenseMap<mlir::Operation *, int> madeFor;
  llvm::DenseMap<mlir::Value, int> arguments;
};

} // namespace serrate::report

#endif // SERRATE_REPORT_PROVENANCE_H
