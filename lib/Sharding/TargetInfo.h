//===- TargetInfo.h - What a back end can run, and at what cost -*- C++ -*-===//

#ifndef SERRATE_LIB_SHARDING_TARGETINFO_H
#define SERRATE_LIB_SHARDING_TARGETINFO_H

#include "IR/Target.h"
#include "Sharding/Reshard.h"
#include "serrate/IR/Rule.h"

namespace serrate {

/// A module's `serrate.target`. The default allows all but routes.
class TargetInfo {
public:
  /// The target of a function's module, which has been verified.
  static TargetInfo of(mlir::Operation *function, const Mesh &mesh);

  bool allows(CollectiveKind kind) const {
    return (allowed >> llvm::to_underlying(kind) & 1) != 0;
  }

  bool canRoute() const {
    return allows(CollectiveKind::Route) && !staticShapes;
  }

  /// That of the dearest axis.
  double getCost(llvm::ArrayRef<Axis> axes) const;
  bool hasCosts() const { return !axisCosts.empty(); }

  /// Under `static_shapes`, leaves a rule only the splits that give all devices
  /// the same shapes.
  void restrict(mlir::Operation *op, Rule &rule) const;

  bool staticShapes = false;
  bool strict = false;

private:
  /// One bit for each `CollectiveKind`.
  uint32_t allowed = ~0U;
  /// One per mesh axis, or none.
  llvm::SmallVector<double, 4> axisCosts;
};

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_TARGETINFO_H
