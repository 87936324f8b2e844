//===- Legalize.h - Keeping to what the target can run ----------*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_LEGALIZE_H
#define SERRATE_LIB_TRANSFORMS_LEGALIZE_H

#include "Sharding/TargetInfo.h"

namespace serrate {

/// Builds each collective that the target forbids out of those it allows.
mlir::LogicalResult legalizeCollectives(mlir::Block &entry, const Mesh &mesh,
                                        const TargetInfo &target);

/// Reports the first tensor with a dynamic size.
mlir::LogicalResult requireStaticShapes(mlir::Block &entry);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_LEGALIZE_H
