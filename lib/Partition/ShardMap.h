//===- ShardMap.h - Where each of a function's values is -------*- C++ -*-===//

#ifndef SERRATE_LIB_PARTITION_SHARDMAP_H
#define SERRATE_LIB_PARTITION_SHARDMAP_H

#include "Analysis/JaggedCuts.h"
#include "Sharding/DeviceBuilder.h"

#include "mlir/IR/IRMapping.h"

#include <deque>

namespace serrate {

/// Shardings are stale if they no longer fit their ops, as when a pass after
/// propagation has rebuilt one.
struct StaleShardings {
  /// Whether propagation will run again, so that finding one is not an error.
  bool willBeRepaired = false;
  bool found = false;
};

/// Maps the values of a function to those of its partitioned form, and knows
/// their shardings, global sizes and jagged cuts. Arguments named `original`
/// belong to the source function.
class ShardMap {
public:
  ShardMap(DeviceBuilder &emit, JaggedCuts &cuts, StaleShardings &stale)
      : emit(emit), cuts(cuts), stale(stale) {}

  /// Reads a decided sharding, without axes of size 1 and with one name for
  /// each jagged cut. With no attribute, the tensor is whole.
  mlir::FailureOr<const Sharding *>
  read(mlir::Attribute attr, mlir::Value original, mlir::Operation *at);
  /// Likewise the splits of a strategy's factors.
  mlir::FailureOr<const Sharding *> read(StrategyAttr attr,
                                         ErrorEmitter emitError);
  mlir::StringAttr getCutName(mlir::Value offsets, mlir::StringAttr within);

  /// Fails for a `problem` of the op that propagating again would mend.
  mlir::LogicalResult refuseStale(mlir::Operation *op,
                                  const llvm::Twine &problem);
  /// The same, for a value whose sharding is not the one that `user` needs.
  mlir::LogicalResult refuseMismatch(mlir::Operation *user,
                                     const llvm::Twine &what,
                                     const Sharding &found,
                                     const Sharding &needed);

  void setSharding(mlir::Value original, const Sharding *sharding) {
    shardings[original] = sharding;
  }
  const Sharding &getSharding(mlir::Value original) {
    return *shardings.at(original);
  }
  /// Whether the value is a tensor that some device has only a part of.
  bool isSpread(mlir::Value original) const;

  /// The type of a shard, in f32 if it holds pending terms of an f16 tensor.
  mlir::Type getLocalType(mlir::Value original);
  /// The same with the original's element type, as a signature has it.
  mlir::Type getDeclaredLocalType(mlir::Value original);
  /// Converts and casts `local` to the local type.
  void setLocal(mlir::Value original, mlir::Value local);

  mlir::OpFoldResult getGlobalSize(mlir::Value original, unsigned dim);
  void setGlobalSize(mlir::Value original, unsigned dim,
                     mlir::OpFoldResult size);

  DimCut getCut(const Split &split);
  llvm::SmallVector<DimCut> getCuts(const Sharding &sharding);
  Shard getShard(mlir::Value original);

  PieceSums getPieceSums(mlir::Value original, bool isLengths);

  /// This device's part of a tensor under another sharding.
  mlir::Value reshard(mlir::Value original, const Sharding &to);
  /// The same, made only once for all the ops that gather it by themselves.
  mlir::Value gatherOnce(mlir::Value original, const Sharding &to);

  mlir::IRMapping locals;

private:
  mlir::StringAttr getFirstName(mlir::StringAttr name);
  PieceSums getPieceSums(RowSource source, const Sharding &sharding,
                         llvm::function_ref<mlir::Value()> getLocal,
                         bool localIsLengths);
  /// Of the rows of `source`, were they split as `rows` is.
  PieceSums getPieceSums(RowSource source, Split rows);
  mlir::StringAttr describeCut(const Split &split, const JaggedCut &cut);
  void measureCuts(mlir::Value argument, const Sharding &wanted);
  mlir::Value makeLocal(const Shard &shard);

  DeviceBuilder &emit;
  JaggedCuts &cuts;
  StaleShardings &stale;
  std::deque<Sharding> storage;
  llvm::DenseMap<std::pair<mlir::Attribute, int64_t>, const Sharding *> parsed;
  llvm::DenseMap<mlir::Value, const Sharding *> shardings;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, mlir::OpFoldResult> sizes;
  llvm::DenseMap<std::tuple<mlir::Value, int, mlir::Attribute>, PieceSums> sums;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, PieceSums> keySums;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, mlir::Value> gathers;
  /// The counts of the cuts that `measureCuts` has found.
  llvm::DenseMap<mlir::Attribute, mlir::Value> measured;
  /// For a shard that was made `local` here, what was taken from it.
  llvm::DenseMap<mlir::Value, mlir::Value> knownBases;
};

} // namespace serrate

#endif // SERRATE_LIB_PARTITION_SHARDMAP_H
