//===- Stage.h - How far a module has come ----------------------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_STAGE_H
#define SERRATE_LIB_IR_STAGE_H

#include "serrate/IR/Attributes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/CastInterfaces.h"

namespace serrate {

/// Between propagation and partitioning: why an op's local form communicates.
inline constexpr llvm::StringLiteral reasonAttrName = "serrate.reason";
/// Between propagation and partitioning: how an op is to run.
inline constexpr llvm::StringLiteral strategyAttrName = "serrate.strategy";
/// Until propagation: an argument that names a jagged cut holds its offsets.
inline constexpr llvm::StringLiteral offsetsAttrName = "serrate.offsets";
/// On an argument that was a constant: the whole of that constant.
inline constexpr llvm::StringLiteral valueAttrName = "serrate.value";

/// Whether the passes added this argument, so that a user gives no input for
/// it.
inline bool isAddedArgument(mlir::FunctionOpInterface function,
                            unsigned index) {
  return function.getArgAttr(index, sizeOfAttrName) ||
         function.getArgAttr(index, valueAttrName);
}

inline llvm::StringRef getStage(mlir::ModuleOp module) {
  auto stage = module->getAttrOfType<mlir::StringAttr>(stageAttrName);
  return stage ? stage.getValue() : "";
}

inline void setStage(mlir::ModuleOp module, llvm::StringRef stage) {
  module->setAttr(stageAttrName,
                  mlir::StringAttr::get(module.getContext(), stage));
}

/// Local types would be read as global ones.
inline mlir::LogicalResult refusePartitioned(mlir::ModuleOp module) {
  if (getStage(module) != "partitioned")
    return mlir::success();
  return mlir::emitError(module.getLoc())
         << "the module is already partitioned";
}

inline mlir::LogicalResult requirePartitioned(mlir::ModuleOp module) {
  if (getStage(module) == "partitioned")
    return mlir::success();
  return mlir::emitError(module.getLoc())
         << "the module is not partitioned; run --serrate-spmd first";
}

/// Passes the attributes that other dialects have put on an op to the one that
/// was built in its place, and that computes `replacement`.
inline void inheritAttributes(mlir::Operation *old, mlir::Value replacement) {
  for (mlir::NamedAttribute attr : old->getDiscardableAttrs()) {
    llvm::StringRef name = attr.getName();
    if (name.starts_with("serrate.") || name.starts_with("linalg."))
      continue;
    mlir::Operation *heir = replacement.getDefiningOp();
    while (heir && heir->getLoc() == old->getLoc() &&
           llvm::isa<mlir::CastOpInterface>(heir))
      heir = heir->getOperand(0).getDefiningOp();
    if (heir && heir->getLoc() == old->getLoc() && !heir->hasAttr(name))
      heir->setDiscardableAttr(attr.getName(), attr.getValue());
  }
}

} // namespace serrate

#endif // SERRATE_LIB_IR_STAGE_H
