//===- DeviceBuilder.h - Emitting ranges and collectives --------*- C++ -*-===//

#ifndef SERRATE_LIB_SHARDING_DEVICEBUILDER_H
#define SERRATE_LIB_SHARDING_DEVICEBUILDER_H

#include "IR/DeviceForm.h"
#include "IR/Expander.h"
#include "Sharding/Reshard.h"

#include <map>

namespace serrate {

/// Emits the ops of a partitioned program, on local values. Ops are only ever
/// appended, so a value in an enclosing block can be used again.
class DeviceBuilder : public Expander {
public:
  DeviceBuilder(mlir::OpBuilder &builder, mlir::Location loc, const Mesh &mesh)
      : Expander(builder, loc), mesh(mesh) {}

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

  /// The values of the whole group, which have one size, end to end along
  /// `dim`.
  mlir::Value joinPieces(mlir::Value local, unsigned dim,
                         llvm::ArrayRef<Axis> axes);

  /// Of a tensor with one row for each device of the group, gives each device
  /// its row from all of them.
  mlir::Value swapRows(mlir::Value local, llvm::ArrayRef<Axis> axes);

  /// Gives all devices along `axes` the tensor that the one at `sender` has.
  mlir::Value broadcast(mlir::Value tensor, llvm::ArrayRef<Axis> axes,
                        Size sender);

  /// See `serrate.route`. `total` is the sum of `received`.
  mlir::Value route(mlir::Value rows, llvm::ArrayRef<Axis> axes,
                    mlir::Value sent, mlir::Value received, Size total);

  /// What `build` gave for this key before, if that can still be used.
  Values once(std::vector<const void *> key,
              llvm::function_ref<Values()> build);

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

  std::map<std::vector<const void *>, Values> built;
  llvm::DenseMap<mlir::Attribute, mlir::Value> coordinates;
  llvm::DenseMap<std::tuple<void *, mlir::Attribute, mlir::Value>, ShardRange>
      ranges;
};

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_DEVICEBUILDER_H
