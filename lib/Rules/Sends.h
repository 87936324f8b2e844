//===- Sends.h - What local forms send by themselves ------------*- C++ -*-===//
//
// A rule's `estimateCosts` names the pattern of its local form, and these turn
// it into bytes, in time that does not depend on the size of the mesh.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RULES_SENDS_H
#define SERRATE_LIB_RULES_SENDS_H

#include "serrate/IR/Rule.h"

namespace serrate {

/// Each device sends one total to the others, and combines the earlier ones.
inline constexpr llvm::StringLiteral carryStrategy = "carry";
/// Each device sends its own result to the others, and merges them all.
inline constexpr llvm::StringLiteral mergeStrategy = "merge";
/// The devices take turns, each going on from the result of the one before.
inline constexpr llvm::StringLiteral relayStrategy = "relay";

/// Which entries of an operand's dimension a factor reads: its entry `i` reads
/// `width` of them, from `offset + i * step`. A convolution with a kernel of 3
/// has the width 3, and so a halo of 2.
struct Reach {
  int64_t count;
  /// None if it is known only at run time.
  std::optional<double> offset;
  double step = 1, width = 1;
};

/// Adds the entries of an operand's dimension that other devices read.
void addWindowCosts(const Candidate &candidate, StrategyCosts &costs,
                    mlir::Value operand, unsigned dim, unsigned factor,
                    Reach reach);

/// Adds what a carry, a merge or a relay costs for a running value that has
/// the size of `tensor`, or of one entry along its dimension `dim`. A float is
/// held in at least `minFloatBits`.
void addRunningCosts(const Candidate &candidate, StrategyCosts &costs,
                     llvm::ArrayRef<Axis> axes, mlir::Value tensor,
                     std::optional<unsigned> dim, unsigned minFloatBits);

} // namespace serrate

#endif // SERRATE_LIB_RULES_SENDS_H
