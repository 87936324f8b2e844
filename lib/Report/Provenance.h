//===- Provenance.h - Where each tensor's layout came from ------*- C++ -*-===//
//
// Partitioning forgets the global types and shardings of intermediate tensors,
// so they are recorded before it. While it runs, each op's location carries the
// number of its record, which so passes to the local ops that are made for it.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_REPORT_PROVENANCE_H
#define SERRATE_REPORT_PROVENANCE_H

#include "Report/Details.h"
#include "serrate/IR/Sharding.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate::report {

class Provenance {
public:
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
  };

  /// Before propagation, which fills in what the annotations leave open.
  void noteAnnotations(mlir::FunctionOpInterface function);

  /// Before partitioning. Of a partitioned function, only the signature counts.
  void record(mlir::FunctionOpInterface function, const Mesh &mesh,
              bool isPartitioned);

  /// After partitioning: gives the ops their own locations back.
  void finish(mlir::FunctionOpInterface function);

  /// The arguments, then the intermediates in their order, then the results.
  llvm::ArrayRef<TensorOrigin> getTensors() const { return tensors; }

  /// The tensor for which an op, or a value, of the partitioned function was
  /// made; or `noTensor`.
  int find(mlir::Operation *op) const {
    return madeFor.lookup_or(op, noTensor);
  }
  int find(mlir::Value value) const;

private:
  class Recorder;

  mlir::StringAttr functionName;
  std::vector<TensorOrigin> tensors;
  llvm::SmallVector<mlir::Attribute> argumentAnnotations;
  llvm::DenseMap<mlir::Operation *, int> madeFor;
};

} // namespace serrate::report

#endif // SERRATE_REPORT_PROVENANCE_H
