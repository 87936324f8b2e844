//===- Delivery.h - Results that go straight to the caller's memory -*- C++
//-*-===//
//
// Devices that are threads share the caller's memory. So once nothing can fail
// any more, each *delivers* its part of a result: it computes the last
// elementwise ops right into the whole array, or into the argument that the
// result replaces. An optimizer thus updates a weight and its state in one
// pass, with no copy of any, and a step that fails has still changed nothing.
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
};

/// Chooses the results of a partitioned function that are delivered. The marks
/// are for the lowering alone. With `mayOverwrite`, that includes those whose
/// `serrate.updates` names an argument.
void planDeliveries(mlir::func::FuncOp function, bool mayOverwrite);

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
