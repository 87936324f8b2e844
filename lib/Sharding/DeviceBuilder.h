//===- DeviceBuilder.h - Emitting ranges and collectives --------*- C++ -*-===//

#ifndef SERRATE_LIB_SHARDING_DEVICEBUILDER_H
#define SERRATE_LIB_SHARDING_DEVICEBUILDER_H

#include "IR/DeviceForm.h"
#include "Sharding/Reshard.h"

namespace serrate {

/// Emits the ops of a partitioned program, on local values. Ops are only ever
/// appended, so a value in an enclosing block can be used again.
class DeviceBuilder : public OpEmitter {
public:
  DeviceBuilder(mlir::OpBuilder &builder, mlir::Location loc, const Mesh &mesh)
      : OpEmitter(builder, loc), mesh(mesh) {}

  bool isVisible(mlir::Value value) const;

  mlir::Value getCoordinate(llvm::ArrayRef<Axis> axes);
  ShardRange getRange(Size size, const DimCut &cut);

  /// See `DeviceForm::move`.
  mlir::Value move(const Shard &shard, llvm::ArrayRef<DimCut> to,
                   llvm::ArrayRef<Axis> spread = {});

  /// A step that is one of the named collectives; `to` are the cuts after it.
  mlir::Value collective(const ReshardStep &step, const Shard &shard,
                         llvm::ArrayRef<DimCut> to);

  mlir::Value allReduce(mlir::Value local, llvm::ArrayRef<Axis> axes,
                        Combiner combiner);

  /// The values of the whole group, stacked along a new first dimension.
  mlir::Value gatherPieces(mlir::Value local, llvm::ArrayRef<Axis> axes);

  /// Combines the pieces that come before this device's, or after it.
  mlir::Value combineEarlier(mlir::Value pieces, llvm::ArrayRef<Axis> axes,
                             Combiner combiner, bool reverse = false);

  /// Makes a replicated value pending: all but the group's first device hold
  /// the identity.
  mlir::Value countOnce(mlir::Value local, llvm::ArrayRef<Axis> axes,
                        Combiner combiner);

  /// The larger box `to`, with the identity wherever the shard is not.
  mlir::Value surround(const Shard &shard, llvm::ArrayRef<DimCut> to,
                       Combiner combiner);

  /// As i64, the entries at `position` of the last dimension; zero if there are
  /// none.
  mlir::Value pickEntries(mlir::Value local, Size position);

  const Mesh &mesh;
  /// Recorded on the collectives that follow.
  mlir::StringAttr reason;

private:
  /// A result's type and dynamic sizes.
  std::pair<mlir::RankedTensorType, llvm::SmallVector<mlir::Value>>
  describeResult(const Shard &shard, Sizes sizes);

  llvm::DenseMap<mlir::Attribute, mlir::Value> coordinates;
  llvm::DenseMap<std::tuple<void *, mlir::Attribute, mlir::Value>, ShardRange>
      ranges;
};

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_DEVICEBUILDER_H
