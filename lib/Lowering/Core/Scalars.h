//===- Scalars.h - One element of an arith or math op -----------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_CORE_SCALARS_H
#define SERRATE_LIB_LOWERING_CORE_SCALARS_H

#include "Lowering/Core/Emitter.h"
#include "serrate/IR/Attributes.h"

#include "mlir/IR/AffineExpr.h"

namespace serrate::lowering {

/// Each returns nothing for an op that it doesn't know. An operand or result of
/// a half type may be in f32 and not yet rounded; see Emitter::narrow.
Values emitArith(Emitter &emitter, mlir::Operation *op,
                 llvm::ArrayRef<mlir::Value> operands);
Values emitMath(Emitter &emitter, mlir::Operation *op,
                llvm::ArrayRef<mlir::Value> operands);

/// `name` is the C library's, for f64.
mlir::Value callMathLibrary(Emitter &emitter, llvm::StringRef name,
                            llvm::ArrayRef<mlir::Value> operands);

/// On integers, f32 or f64. Null if the combiner does not apply to them.
mlir::Value emitCombiner(Emitter &emitter, Combiner combiner, mlir::Value left,
                         mlir::Value right);
/// Combines `term` into a `total` that may be of a wider float type.
mlir::Value emitAccumulation(Emitter &emitter, Combiner combiner,
                             mlir::Value total, mlir::Value term);
mlir::Value emitIdentity(Emitter &emitter, Combiner combiner, mlir::Type type);

mlir::Value emitConstant(Emitter &emitter, mlir::TypedAttr value);

/// `operands` are the dimensions, then the symbols.
Index emitAffine(Emitter &emitter, mlir::AffineExpr expression,
                 llvm::ArrayRef<Index> operands, unsigned dimensionCount);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_SCALARS_H
