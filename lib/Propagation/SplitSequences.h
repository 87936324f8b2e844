//===- SplitSequences.h - Attention whose queries are split -----*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_SPLITSEQUENCES_H
#define SERRATE_LIB_PROPAGATION_SPLITSEQUENCES_H

#include "Propagation/Solution.h"

namespace serrate {

/// The products that start attention which is written out, and whose queries
/// the solution has split. As one op, such attention has better strategies than
/// its parts have one by one.
llvm::SmallVector<mlir::Operation *>
findSplitSequences(const Solution &solution);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_SPLITSEQUENCES_H
