//===- DeviceForm.h - Local forms that communicate --------------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_DEVICEFORM_H
#define SERRATE_LIB_IR_DEVICEFORM_H

#include "IR/Builders.h"
#include "serrate/IR/Rule.h"

namespace serrate {

class DeviceBuilder;

/// A device's part of a tensor, and where that part lies.
struct Shard {
  mlir::Value local;
  llvm::SmallVector<mlir::OpFoldResult> shape;
  llvm::SmallVector<DimCut> cuts;
};

/// What each piece adds to a prefix sum along a split last dimension.
struct PieceSums {
  /// As i64: one entry per piece, then one per row if the tensor has rows.
  mlir::Value all;
  /// Their sum over the pieces before this device's.
  mlir::Value before;
};

/// The rest of what partitioning offers, to the built-in rules only.
class DeviceForm : public LocalForm {
public:
  static DeviceForm &of(LocalForm &form) {
    return static_cast<DeviceForm &>(form);
  }

  /// It builds at the op's place, and gives collectives the op's reason.
  virtual DeviceBuilder &getDeviceBuilder() = 0;

  using LocalForm::getRange;
  virtual ShardRange getRange(mlir::OpFoldResult size, const DimCut &cut) = 0;

  virtual mlir::Value getLocal(mlir::Value original) = 0;
  virtual llvm::SmallVector<DimCut> getCuts(mlir::Value original) = 0;

  virtual Shard getShard(mlir::Value original) = 0;

  /// The operand of a reshard that a `move` makes needless, or else `original`.
  virtual mlir::Value skipRecut(mlir::Value original) = 0;

  /// This device's box of `to`: a slice if every device has its own already,
  /// or else an exchange.
  virtual mlir::Value move(const Shard &shard, llvm::ArrayRef<DimCut> to) = 0;

  virtual mlir::Value getCoordinate(llvm::ArrayRef<Axis> axes) = 0;

  /// The values of the whole group, stacked along a new first dimension.
  virtual mlir::Value gatherPieces(mlir::Value local,
                                   llvm::ArrayRef<Axis> axes) = 0;

  /// The combination of the values that earlier devices of the group hold, or
  /// with `reverse` later ones.
  virtual mlir::Value combineEarlier(mlir::Value local,
                                     llvm::ArrayRef<Axis> axes,
                                     Combiner combiner, bool reverse) = 0;

  /// Of a `local` tensor, or with `isLengths` of the operand of a cumsum.
  virtual PieceSums getPieceSums(mlir::Value original, bool isLengths) = 0;

  /// For a result whose global size is in the data.
  virtual void setGlobalSize(mlir::Value original, unsigned dim,
                             mlir::OpFoldResult size) = 0;
};

/// Fills `rule` from the op's interface. Fails if the op has no rule, or has an
/// operand or result of unknown rank.
mlir::LogicalResult findRule(mlir::Operation *op, Rule &rule);

} // namespace serrate

#endif // SERRATE_LIB_IR_DEVICEFORM_H
