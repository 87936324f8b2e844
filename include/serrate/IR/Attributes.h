//===- Attributes.h - The dialect and its attributes ------------*- C++ -*-===//

#ifndef SERRATE_IR_ATTRIBUTES_H
#define SERRATE_IR_ATTRIBUTES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "serrate/IR/Dialect.h.inc"
#include "serrate/IR/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "serrate/IR/Attributes.h.inc"

namespace serrate {

/// Names of the attributes that the dialect's description lists.
inline constexpr llvm::StringLiteral shardingAttrName = "serrate.sharding";
inline constexpr llvm::StringLiteral shardingsAttrName = "serrate.shardings";
inline constexpr llvm::StringLiteral rowsAttrName = "serrate.rows";
inline constexpr llvm::StringLiteral lengthsAttrName = "serrate.lengths";
inline constexpr llvm::StringLiteral withinAttrName = "serrate.within";
inline constexpr llvm::StringLiteral globalTypeAttrName = "serrate.global_type";
inline constexpr llvm::StringLiteral sizeOfAttrName = "serrate.size_of";
inline constexpr llvm::StringLiteral updatesAttrName = "serrate.updates";
inline constexpr llvm::StringLiteral recomputedAttrName = "serrate.recomputed";
inline constexpr llvm::StringLiteral inFlightAttrName = "serrate.in_flight";
/// On a minimum whose first operand is data: plans go by the second.
inline constexpr llvm::StringLiteral boundedAttrName = "serrate.bounded";
inline constexpr llvm::StringLiteral inBoundsAttrName = "serrate.in_bounds";
inline constexpr llvm::StringLiteral stageAttrName = "serrate.stage";

} // namespace serrate

#endif // SERRATE_IR_ATTRIBUTES_H
