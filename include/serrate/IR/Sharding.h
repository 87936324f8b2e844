//===- Sharding.h - Shardings, resolved against their mesh ------*- C++ -*-===//

#ifndef SERRATE_IR_SHARDING_H
#define SERRATE_IR_SHARDING_H

#include "serrate/IR/Attributes.h"

namespace serrate {

/// A mesh axis or a part of one. A device's coordinate on it is
/// `device / stride % size`.
struct Axis {
  int32_t meshAxis = 0;
  int32_t stride = 1;
  int32_t size = 1;

  bool operator==(const Axis &) const = default;

  /// Whether the two can't be used together, as independent coordinates.
  bool conflictsWith(Axis other) const;
};

inline bool inMeshOrder(Axis a, Axis b) {
  return std::pair(a.meshAxis, b.stride) < std::pair(b.meshAxis, a.stride);
}

/// How many devices differ only in their coordinates on `axes`.
int64_t getGroupSize(llvm::ArrayRef<Axis> axes);

/// How one dimension is split; see `SplitAttr`.
struct Split {
  llvm::SmallVector<Axis, 2> axes;
  mlir::StringAttr rows;
  bool fenceposts = false;
  /// Propagation may add minor axes.
  bool undecided = false;
  int32_t priority = 0;
  /// For each of the first axes, the one coordinate that gets all.
  llvm::SmallVector<int32_t, 0> owners;

  bool operator==(const Split &) const = default;
  bool isWhole() const { return axes.empty(); }
  bool isChunked() const { return !rows && !fenceposts && owners.empty(); }
  /// Those axes along which each device gets a part.
  llvm::ArrayRef<Axis> getDividingAxes() const {
    return llvm::ArrayRef(axes).drop_front(owners.size());
  }
};

/// See `ShardingAttr`.
struct Sharding {
  llvm::SmallVector<Split, 4> dims;
  /// In the mesh's order.
  llvm::SmallVector<Axis, 2> partial;
  Combiner combiner = Combiner::Sum;
  bool local = false;
  /// Those that propagation must not split it by, in the mesh's order.
  llvm::SmallVector<Axis, 0> replicatedAxes;

  static Sharding replicated(int64_t rank);

  bool operator==(const Sharding &) const = default;
  bool isReplicated() const;

  /// Whether `axis` conflicts with one that the sharding names.
  bool uses(Axis axis) const;

  /// The type of every device's shard, with `?` where they differ.
  mlir::RankedTensorType getLocalType(mlir::RankedTensorType global) const;
};

using ErrorEmitter = llvm::function_ref<mlir::InFlightDiagnostic()>;

/// A `serrate.mesh`. The default is one device, with no name and no axes.
class Mesh {
public:
  Mesh() = default;
  Mesh(mlir::FlatSymbolRefAttr name, llvm::ArrayRef<mlir::StringAttr> axisNames,
       llvm::ArrayRef<int64_t> axisSizes);

  /// The mesh of this name, as seen from `user`.
  static std::optional<Mesh> lookup(mlir::Operation *user,
                                    mlir::FlatSymbolRefAttr name);

  /// The mesh that a function's annotations name, or else its module's only
  /// mesh, or else one device. Reports a function that names two.
  static mlir::FailureOr<Mesh> of(mlir::Operation *function);

  mlir::FlatSymbolRefAttr getName() const { return name; }
  llvm::ArrayRef<mlir::StringAttr> getAxisNames() const { return axisNames; }
  llvm::ArrayRef<int64_t> getAxisSizes() const { return axisSizes; }
  int64_t getDeviceCount() const;
  Axis getAxis(unsigned meshAxis) const;

  /// The devices that take part together in a collective over `axes`.
  std::vector<std::vector<int64_t>>
  getReplicaGroups(llvm::ArrayRef<Axis> axes) const;

  /// Checks a sharding, placements or a spec against this mesh and a rank.
  mlir::FailureOr<Sharding> resolve(mlir::Attribute attr, int64_t rank,
                                    ErrorEmitter emitError) const;
  mlir::FailureOr<Axis> resolve(AxisAttr attr, ErrorEmitter emitError) const;

  /// These take attributes that have been verified.
  Sharding get(mlir::Attribute attr, int64_t rank) const;
  Split get(SplitAttr attr) const;
  llvm::SmallVector<Axis> get(mlir::ArrayAttr axes) const;

  ShardingAttr toAttr(const Sharding &sharding) const;
  SplitAttr toAttr(const Split &split) const;
  AxisAttr toAttr(Axis axis) const;
  mlir::ArrayAttr toAttr(llvm::ArrayRef<Axis> axes) const;

private:
  mlir::FlatSymbolRefAttr name;
  llvm::SmallVector<mlir::StringAttr, 4> axisNames;
  llvm::SmallVector<int64_t, 4> axisSizes;
};

/// The sharding that is written for a function's argument or an op's result, or
/// null. After propagation every tensor of a function with a mesh has one.
ShardingAttr getSharding(mlir::Value value);

/// A dimension that follows the chunks of another; see `serrate.shard_range`.
struct Window {
  mlir::OpFoldResult rows, scale, offset, halo, divisor;
};

/// A split, with the values that say where it cuts.
struct DimCut {
  Split split;
  std::optional<Window> window;
  /// The rows in each piece, if the split is `by` rows.
  mlir::Value counts;
};

} // namespace serrate

#endif // SERRATE_IR_SHARDING_H
