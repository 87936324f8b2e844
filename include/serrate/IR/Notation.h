//===- Notation.h - Shardings as other systems write them -------*- C++ -*-===//

#ifndef SERRATE_IR_NOTATION_H
#define SERRATE_IR_NOTATION_H

#include "serrate/IR/Sharding.h"

namespace serrate {

enum class Notation : uint8_t {
  /// `[{data}, {}], partial sum {model}`
  Serrate,
  /// `[Shard(dim=0), Partial(sum)]`
  DTensor,
  /// `dims_mapping=[0, -1], partial(sum)=[1]`
  Paddle,
  /// `PartitionSpec('data', None, unreduced={'model'})`
  Jax,
};

/// From `serrate`, `dtensor`, `paddle` or `jax`.
std::optional<Notation> symbolizeNotation(llvm::StringRef name);

/// A sharding that the notation can't express, such as a jagged cut or a part
/// of an axis, is written in Serrate's.
std::string toString(const Sharding &sharding, const Mesh &mesh,
                     Notation notation = Notation::Serrate);

/// `{data, model}`
std::string toString(llvm::ArrayRef<Axis> axes, const Mesh &mesh);

/// Reads any of the notations, as `toString` or Python prints it. Placements
/// need no brackets: `Shard(0), R`.
mlir::FailureOr<Sharding> parsePlacements(llvm::StringRef text,
                                          const Mesh &mesh, int64_t rank,
                                          ErrorEmitter emitError);

} // namespace serrate

#endif // SERRATE_IR_NOTATION_H
