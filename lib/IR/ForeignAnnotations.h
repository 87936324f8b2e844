//===- ForeignAnnotations.h - Shardings of other systems --------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_FOREIGNANNOTATIONS_H
#define SERRATE_LIB_IR_FOREIGNANNOTATIONS_H

#include "IR/OpList.h"

namespace serrate {

/// Whether an op or an attribute of this name shards a program for Shardy, XLA
/// or MLIR's `shard` dialect.
bool isForeignAnnotation(llvm::StringRef name);

/// What to write in the place of such an annotation.
llvm::StringRef getReplacementAdvice(llvm::StringRef name);

/// Serrate can't read these, and a plan that ignored them would not be the one
/// that their author asked for. Reports the first of each name.
mlir::LogicalResult refuseForeignAnnotations(const OpList &ops);

} // namespace serrate

#endif // SERRATE_LIB_IR_FOREIGNANNOTATIONS_H
