//===- Expand.h - Serrate's ops, written in upstream's ----------*- C++ -*-===//
//
// Most results are a formula of their own position, which needs no loop that
// carries a tensor:
//
//   %rows = serrate.gather %table[%ids] dims [-1, 1] index_dims [0]
//
// becomes
//
//   %rows = linalg.generic ... {
//     %id = tensor.extract %ids[%i]
//     scf.if %isInside { tensor.extract %table[%id, %j] } else { %zero }
//   }
//
// An expansion writes only to tensors that it has made. Bufferization relies on
// that, since it does not analyse the ops that appear while it runs.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXPORT_EXPAND_H
#define SERRATE_LIB_EXPORT_EXPAND_H

#include "IR/Expander.h"

namespace serrate {

/// Whether `expand` takes the op.
bool isExpandable(mlir::Operation *op);
/// Builds the op's results from upstream's ops and `serrate.coordinate`.
Expander::Values expand(mlir::Operation *op, mlir::OpBuilder &builder);

Expander::Values expandJagged(mlir::Operation *op, Expander &emit);

/// Lets upstream's one-shot bufferization take Serrate's ops.
void registerBufferization(mlir::DialectRegistry &registry);

} // namespace serrate

#endif // SERRATE_LIB_EXPORT_EXPAND_H
