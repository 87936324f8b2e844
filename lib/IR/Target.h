//===- Target.h - The syntax of `serrate.target` ----------------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_TARGET_H
#define SERRATE_LIB_IR_TARGET_H

#include "serrate/IR/Sharding.h"

namespace serrate {

inline constexpr llvm::StringLiteral targetAttrName = "serrate.target";

mlir::LogicalResult verifyTarget(mlir::Operation *module, mlir::Attribute attr,
                                 ErrorEmitter emitError);

/// Reads an entry of `axis_costs`. It is zero if the attribute is no number.
double readAxisCost(mlir::Attribute attr);

} // namespace serrate

#endif // SERRATE_LIB_IR_TARGET_H
