//===- Sizes.h - Each device's sizes, without running -----------*- C++ -*-===//

#ifndef SERRATE_REPORT_SIZES_H
#define SERRATE_REPORT_SIZES_H

#include "Analysis/PerDevice.h"
#include "IR/LayoutBridge.h"
#include "serrate/IR/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate::report {

/// What is known of a value: an integer's one number, or a tensor's shape.
using Fact = llvm::SmallVector<PerDevice, 4>;

/// Evaluates the integers and shapes of a partitioned program on all devices at
/// once. No tensor's contents are known, and jagged shards are estimated as if
/// they were evenly filled. The caller visits ops in the order of execution.
class Sizes {
public:
  explicit Sizes(Mesh mesh) : mesh(std::move(mesh)) {}

  /// Learns the shapes of the arguments from their shardings and examples.
  void enter(mlir::FunctionOpInterface function);

  /// Learns the results of an op that is not control flow.
  void evaluate(mlir::Operation *op);

  Fact get(mlir::Value value);
  void set(mlir::Value value, const Fact &fact) { facts[value] = fact; }
  void forget(mlir::Value value) { facts.erase(value); }

  PerDevice number(mlir::OpFoldResult value);
  PerDevice bytes(mlir::Value tensor);

  /// Appends the five numbers of the cut's window, if it has one.
  void appendWindow(const DimCut &cut,
                    llvm::SmallVectorImpl<PerDevice> &numbers);

  /// The shards of a tensor with these `serrate.global_type` and
  /// `serrate.sharding` attributes; empty if either is missing. An example
  /// gives the sizes that are dynamic.
  Fact shardShape(mlir::Attribute globalType, mlir::Attribute sharding,
                  mlir::DenseI64ArrayAttr example = {});

  const Mesh &getMesh() const { return mesh; }
  PerDeviceArena &getArena() { return arena; }

private:
  PerDevice integerResult(mlir::Operation *op);
  PerDevice rangeOf(const DimCut &cut, PerDevice size, bool wantsLength);
  void evaluateShapes(mlir::Operation *op);
  void reifyShapes(mlir::Operation *op);
  void refine(mlir::Value tensor, llvm::ArrayRef<PerDevice> shape);

  Mesh mesh;
  PerDeviceArena arena;
  llvm::DenseMap<mlir::Value, Fact> facts;
};

/// As the runtime stores it: `i1` takes a byte.
int64_t elementBytes(mlir::Type type);

/// Takes the window's numbers, if any, off the front of `numbers`. A jagged cut
/// becomes an even one.
layout::Cut toLayoutCut(const DimCut &cut, llvm::ArrayRef<int64_t> &numbers);

} // namespace serrate::report

#endif // SERRATE_REPORT_SIZES_H
