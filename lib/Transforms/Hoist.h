//===- Hoist.h - Running some ops earlier -----------------------*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_HOIST_H
#define SERRATE_LIB_TRANSFORMS_HOIST_H

#include "mlir/IR/Operation.h"

namespace serrate {

/// Moves those of `ops` that come after `anchor` before it, with all that they
/// need. Null entries are skipped. If that would move `anchor`, a call, or an
/// op that `mustStay` names, nothing moves and the result is false.
bool hoistBefore(mlir::Operation *anchor, llvm::ArrayRef<mlir::Operation *> ops,
                 llvm::function_ref<bool(mlir::Operation *)> mustStay = {});

/// Whether the op can move up with its user, and leaves nothing more in memory.
bool movesWithItsUser(mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_HOIST_H
