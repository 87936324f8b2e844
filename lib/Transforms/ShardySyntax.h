//===- ShardySyntax.h - Shardy's attributes, read from text -----*- C++ -*-===//
//
// Serrate does not link Shardy, so MLIR keeps an attribute such as
//
//   #sdy.sharding<@mesh, [{"data", ?}p1, {"model":(1)2}], replicated={"pipe"}>
//
// as text. These functions read it, and report at `loc` what they can't.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_SHARDYSYNTAX_H
#define SERRATE_LIB_TRANSFORMS_SHARDYSYNTAX_H

#include "serrate/IR/Attributes.h"

namespace serrate::shardy {

struct MeshAxes {
  llvm::SmallVector<mlir::Attribute> names;
  llvm::SmallVector<int64_t> sizes;

  bool operator==(const MeshAxes &) const = default;
};

/// Gives the name to use for a mesh that a sharding names, or else spells out.
using MeshNamer = llvm::function_ref<mlir::FlatSymbolRefAttr(
    mlir::StringAttr name, const MeshAxes &axes)>;

mlir::FailureOr<MeshAxes> readMesh(mlir::Attribute attr, mlir::Location loc);

/// Reads `#sdy.sharding` or `#sdy.sharding_per_value`.
mlir::FailureOr<llvm::SmallVector<ShardingAttr>>
readShardings(mlir::Attribute attr, mlir::Location loc, MeshNamer nameMesh);

mlir::FailureOr<llvm::SmallVector<AxisAttr>>
readManualAxes(mlir::Attribute attr, mlir::Location loc);

} // namespace serrate::shardy

#endif // SERRATE_LIB_TRANSFORMS_SHARDYSYNTAX_H
