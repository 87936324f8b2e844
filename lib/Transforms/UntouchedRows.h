//===- UntouchedRows.h - The rows of a table that no id names ---*- C++ -*-===//
//
// A table's gradient is zero in those rows. With g = 0, Adagrad's
//
//   sum' = sum + g * g       weight' = weight - rate * g / (sqrt(sum') + 1e-10)
//
// leaves both as they were. That takes a finite `rate`, since 0 * inf is NaN.
// Such a *factor* is the same for all rows, so a run can check it at little
// cost. A table's own entries are never taken to be finite. But those under a
// square root are taken to be no less than zero, as sums of squares are.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_UNTOUCHEDROWS_H
#define SERRATE_LIB_TRANSFORMS_UNTOUCHEDROWS_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace serrate {

/// An op that reads or combines into a table's rows at some ids.
struct RowAccess {
  static std::optional<RowAccess> of(mlir::Operation *op);

  mlir::OpOperand *table, *ids;
  /// Whether its result is the new table.
  bool writes;
};

/// An op that treats each row of some operands alone.
struct RowWise {
  /// The rows are the first dimension of `use`, or else of the op's result.
  static std::optional<RowWise> of(mlir::Operation *op,
                                   mlir::OpOperand *use = nullptr);

  llvm::SmallVector<mlir::OpOperand *, 4> operands;
  /// If not, it reduces them.
  bool keepsRows = true;
};

/// What is known of the entries in such rows.
struct Untouched {
  /// `Raised` is the sum of a positive number and of one that only a later
  /// square root shows not to be negative.
  enum class Sign : uint8_t { Unknown, NotNegative, Raised, Positive };

  static Untouched ofConstant(mlir::TypedAttr constant);
  bool isZero() const;

  /// They are those of this tensor, though perhaps in a wider type.
  mlir::Value same;
  mlir::TypedAttr constant;
  Sign sign = Sign::Unknown;
  bool isFinite = true;
  /// The operands without rows that they are computed from, and those that must
  /// be finite for all this to hold.
  llvm::SmallVector<mlir::OpOperand *, 2> inputs, factors;
};

class UntouchedRows {
public:
  /// For an op that depends on a scatter, or is one. Call this in program
  /// order.
  void follow(mlir::Operation *op);

  Untouched get(mlir::Value tensor) { return get(tensor, maxDepth); }

  /// If these rows add nothing to an op that reduces over the rows, what is
  /// known of its total.
  std::optional<Untouched> findKeptTotal(mlir::Operation *op,
                                         const RowWise &rows);

  /// How far back the ops that depend on no scatter are followed.
  static constexpr unsigned maxDepth = 8;

private:
  Untouched get(mlir::Value tensor, unsigned depth);
  Untouched evaluate(mlir::Operation *op, const RowWise &rows, unsigned depth);
  /// What the body yields, if the result holds `initial`.
  Untouched evaluateBody(mlir::linalg::LinalgOp op, const RowWise &rows,
                         const Untouched &initial, unsigned depth);

  llvm::DenseMap<mlir::Value, Untouched> known;
};

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_UNTOUCHEDROWS_H
