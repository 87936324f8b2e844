//===- InputRoles.h - What a program expects of its inputs ------*- C++ -*-===//

#ifndef SERRATE_LIB_CHECK_INPUTROLES_H
#define SERRATE_LIB_CHECK_INPUTROLES_H

#include "Arrays/Array.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate {

/// What a scalar is given that says how many values a jagged tensor has.
inline constexpr int64_t seededTotal = 101;

struct InputRole {
  enum class RoleKind : uint8_t { Plain, Indices, Total, Lengths, Offsets };
  RoleKind kind = RoleKind::Plain;

  /// What indices stay below, or the most values that all rows may hold.
  std::optional<int64_t> limit;
  /// Lengths that are summed along the last dimension only.
  bool isKeyed = false;
  /// For the rows of a concatenation, the two arguments whose rows it joins.
  llvm::SmallVector<unsigned, 2> joins;

  /// How many terms a contraction sums, if this is its weights.
  int64_t fanIn = 1;
  /// It reaches a root, a logarithm or a divisor.
  bool isPositive = false;

  bool holdsRows() const {
    return kind == RoleKind::Lengths || kind == RoleKind::Offsets;
  }
};

/// One role per argument, found by following operands back to the arguments.
/// Limits come from static types and from `inputs`, the types of the whole
/// arrays as far as they are known. Gathers must have been raised.
std::vector<InputRole> findInputRoles(mlir::func::FuncOp main,
                                      llvm::ArrayRef<ArrayType> inputs);

} // namespace serrate

#endif // SERRATE_LIB_CHECK_INPUTROLES_H
