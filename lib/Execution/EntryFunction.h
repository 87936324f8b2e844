//===- EntryFunction.h - What a program takes and gives ---------*- C++ -*-===//
//
// Failures are reported as diagnostics.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXECUTION_ENTRYFUNCTION_H
#define SERRATE_LIB_EXECUTION_ENTRYFUNCTION_H

#include "Analysis/Delivery.h"
#include "Arrays/Array.h"
#include "Runtime/Signature.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace serrate {

/// A dimension that is cut `by` rows.
struct JaggedDimension {
  bool isResult;
  size_t index;
  size_t dimension;
  std::string rows;
};

/// What the runtime doesn't need to know about an argument or a result.
struct PortDetails {
  bool isScalar = false;
  bool isUnsigned = false;
  const Float8Format *float8 = nullptr;
  /// Its type and sharding, as the IR writes them.
  std::string text;
  /// For a result.
  Delivery delivery;
};

/// An array of this shape, with the elements of an argument or a result.
inline ArrayType getArrayType(const runtime::Port &port,
                              const PortDetails &details,
                              std::vector<int64_t> shape = {}) {
  return {port.type, std::move(shape), details.isUnsigned, details.float8};
}

struct Interface {
  /// The entry function, as in `@main`.
  std::string function;
  runtime::Signature signature;
  std::vector<PortDetails> arguments;
  std::vector<PortDetails> results;
  std::vector<JaggedDimension> jaggedDimensions;
};

/// The entry function, after a check that arrays can hold its arguments.
mlir::FailureOr<mlir::func::FuncOp> findMain(mlir::ModuleOp module);
bool isPartitioned(mlir::ModuleOp module);

/// None for a type that no array can hold.
std::optional<SerrateElementType> getRuntimeType(mlir::Type element);

/// A module that is not partitioned runs on one device.
mlir::FailureOr<Interface> describeMain(mlir::ModuleOp module);

/// The arguments that a caller gives, without the sizes that partitioning adds,
/// each with its type on one device.
llvm::SmallVector<mlir::Type> getGlobalArgumentTypes(mlir::func::FuncOp main);

/// The types of `inputs`, if there is one that fits each argument.
llvm::Expected<std::vector<ArrayType>> matchInputs(mlir::func::FuncOp main,
                                                   ArraySource &inputs);

/// Gives each unranked argument the rank of its input.
mlir::LogicalResult bindRanks(mlir::ModuleOp module,
                              llvm::ArrayRef<ArrayType> inputs);

/// A copy of a module that is not partitioned, normalized, with all the sizes
/// that follow from these inputs'. Null if they contradict each other.
mlir::OwningOpRef<mlir::ModuleOp> specialize(mlir::ModuleOp module,
                                             llvm::ArrayRef<ArrayType> inputs);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_ENTRYFUNCTION_H
