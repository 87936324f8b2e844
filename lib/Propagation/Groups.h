//===- Groups.h - Groups and barriers, as constraints -----------*- C++ -*-===//
//
// Both become constraints with a *role*, which says where their undecided
// dimensions come from. So no later stage has to know them.
//
//   %x = exp %a                          %x = exp %a
//   serrate.sharding_group %x id 7       %g = serrate.constrain %x to [?, ?]
//   return %x                            return %g
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_GROUPS_H
#define SERRATE_LIB_PROPAGATION_GROUPS_H

#include "Propagation/Graph.h"

namespace serrate {

/// Replaces a function's groups and barriers. With no mesh they are dropped.
mlir::FailureOr<ConstraintRoles>
convertToConstraints(mlir::func::FuncOp function, const Mesh &mesh,
                     const OpList &ops);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_GROUPS_H
