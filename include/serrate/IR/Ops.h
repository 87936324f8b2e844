//===- Ops.h - The dialect's ops --------------------------------*- C++ -*-===//

#ifndef SERRATE_IR_OPS_H
#define SERRATE_IR_OPS_H

#include "serrate/IR/Sharding.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace serrate {

/// What collectives write to, so that no pass drops, merges or reorders them.
struct NetworkResource : mlir::SideEffects::Resource::Base<NetworkResource> {
  llvm::StringRef getName() final { return "<SerrateNetwork>"; }
};

namespace detail {
bool areCompatibleTensors(mlir::TypeRange inferred, mlir::TypeRange declared);
} // namespace detail

} // namespace serrate

#include "serrate/IR/OpInterfaces.h.inc"

#define GET_OP_CLASSES
#include "serrate/IR/Ops.h.inc"

#endif // SERRATE_IR_OPS_H
