//===- Delivery.h - Results that go to the caller's memory ------*- C++ -*-===//
//
// Devices that are threads share the caller's memory. So once nothing can fail
// any more, each *delivers* its part of a result: it computes the last
// elementwise ops right into the whole array, or into the argument that the
// result replaces. An optimizer thus updates a weight and its state in one
// pass, with no copy of any, and a step that fails has still changed nothing.
//
// A slice that is written into an argument can't wait so long, since attention
// goes on to read the whole of a key-value cache. It is written *early*, and
// the old entries are put back if the call fails.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_DELIVERY_H
#define SERRATE_LIB_ANALYSIS_DELIVERY_H

#include "serrate/IR/Sharding.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate {

/// How one result leaves the entry function.
struct Delivery {
  static Delivery of(mlir::Operation *function, unsigned result);
  explicit operator bool() const { return isDelivered; }

  /// If not, each device returns a buffer, and the caller joins those.
  bool isDelivered = false;
  /// Whether its last ops may wait until then.
  bool isFused = false;
  /// The argument that it overwrites. Without one it goes to a new array.
  std::optional<unsigned> argument;
  /// If it is only some rows of that argument: the result with their numbers.
  std::optional<unsigned> rowNumbers;
};

/// The attribute of a result whose rows overwrite those rows of an argument
/// that another result names.
mlir::NamedAttribute deliverAsRows(mlir::Builder &builder, int64_t argument,
                                   int64_t rowNumbers);

/// Chooses the results of a partitioned function that are delivered. The marks
/// are for the lowering alone. With `mayOverwrite`, that includes those whose
/// `serrate.updates` names an argument.
void planDeliveries(mlir::func::FuncOp function, bool mayOverwrite);

/// For an op that writes early, whether other devices write the same memory.
std::optional<bool> findEarlyWrite(mlir::Operation *op);

/// Has all delivered results stored first, for when the operands that they
/// would keep until the end take more memory than they do.
void storeBeforeDelivering(mlir::func::FuncOp function);

/// The axes along which devices hold the same shard of a tensor, unless its
/// sharding has a part of an axis.
std::optional<llvm::SmallVector<Axis>>
findReplicaAxes(const Mesh &mesh, const Sharding &sharding);

/// Whether the op's result is a formula of its operands' elements alone, which
/// can't fail. So it may wait until the delivery.
bool canWaitForDelivery(mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_DELIVERY_H
