//===- TargetInfo.h - What a back end can run, and at what cost -*- C++ -*-===//

#ifndef SERRATE_LIB_SHARDING_TARGETINFO_H
#define SERRATE_LIB_SHARDING_TARGETINFO_H

#include "IR/Target.h"
#include "Sharding/Reshard.h"
#include "serrate/IR/Rule.h"

namespace serrate {

/// A module's `serrate.target`. The default allows everything.
class TargetInfo {
public:
  /// The target of a function's module, which has been verified.
  static TargetInfo of(mlir::Operation *function, const Mesh &mesh);

  /// Steps that don't communicate are always allowed.
  bool allows(ReshardStep::Kind kind) const {
    return (forbidden >> kind & 1) == 0;
  }
  bool allowsAll() const { return forbidden == 0; }

  /// That of the dearest axis.
  double getCost(llvm::ArrayRef<Axis> axes) const;
  bool hasCosts() const { return !axisCosts.empty(); }

  /// As `estimateBytesSent`, for the collectives that stand in for forbidden
  /// ones, and with each step weighed by its costliest axis.
  double estimateCost(mlir::RankedTensorType type, const Sharding &from,
                      const Sharding &to) const;

  /// Under `static_shapes`, leaves a rule only the splits that give all devices
  /// the same shapes.
  void restrict(mlir::Operation *op, Rule &rule) const;

  bool staticShapes = false;
  bool strict = false;

private:
  uint32_t forbidden = 0;
  /// One per mesh axis, or none.
  llvm::SmallVector<double, 4> axisCosts;
};

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_TARGETINFO_H
