//===- KnownIntegers.h - Indices that need no input -------------*- C++ -*-===//
//
// A front end may spell `i // 2` with thirty ops, or hide a range in one column
// of a tensor of indices. This works such entries out one by one, and looks
// only at those that each depends on.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_KNOWNINTEGERS_H
#define SERRATE_LIB_ANALYSIS_KNOWNINTEGERS_H

#include "mlir/IR/Value.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace serrate {

using MaybeInteger = std::optional<int64_t>;

/// The result of an op on integers, sign-extended, if it has one for these.
MaybeInteger applyInteger(mlir::InferIntRangeInterface op,
                          llvm::ArrayRef<int64_t> numbers);

class KnownIntegers {
public:
  /// All entries in row-major order. Empty if any is not known, or if finding
  /// them has taken too long.
  std::vector<int64_t> getAll(mlir::Value tensor);

  /// A scalar's value if another one, such as a loop's variable, is `number`.
  MaybeInteger get(mlir::Value scalar, mlir::Value given, int64_t number);

private:
  using Position = llvm::SmallVector<int64_t, 4>;

  /// One run of a body.
  struct Iteration {
    mlir::Operation *op = nullptr;
    Position position;
    llvm::SmallDenseMap<mlir::Value, int64_t, 16> known{0};
  };

  MaybeInteger getEntry(mlir::Value tensor, const Position &position);
  MaybeInteger computeEntry(mlir::Value tensor, const Position &position);
  MaybeInteger getScalar(mlir::Value scalar, Iteration &iteration);
  MaybeInteger computeScalar(mlir::Value scalar, Iteration &iteration);
  bool runScatter(mlir::Operation *op);

  std::pair<mlir::Value, int64_t> assumed;
  /// By tensor and row-major position.
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, int64_t> entries;
  llvm::DenseSet<mlir::Operation *> scattered;
  /// The steps that are left, about a second's worth, and the room on the
  /// stack.
  int64_t budget = 1 << 22, depth = 256;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_KNOWNINTEGERS_H
