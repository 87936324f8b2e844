//===- Tidy.h - Last steps on a partitioned function ------------*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_TIDY_H
#define SERRATE_LIB_TRANSFORMS_TIDY_H

#include "mlir/IR/Block.h"

namespace serrate {

/// Erases what nothing uses, collectives too, and keeps one of each index
/// constant.
void removeLeftovers(mlir::Block &entry);

/// Makes one collective of small all-reduces that don't depend on each other.
void combineAllReduces(mlir::Block &block);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_TIDY_H
