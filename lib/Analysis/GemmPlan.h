//===- GemmPlan.h - A matrix product as calls of BLAS -----------*- C++ -*-===//
//
// Each loop of a product is a batch, row, column or depth loop, by the operands
// that use it. gemm takes any number of batch loops and one of each other kind,
// so those must merge. Where an operand's strides don't allow that, it is first
// packed into a buffer of its own. A convolution needs nothing more: its input,
// seen from the loops, is a view with overlapping windows.
//
//   out[n, y, x, f] += in[n, y + i, x + j, c] * w[i, j, c, f]
//
//   rows n, y, x    columns f    depth i, j, c
//
// The CPU's gemm takes n, y, i and j as batch loops, and reads the windows
// where they lie. For a GPU, or in another type, `in` is packed. It is then 9
// times as large, so outer loops are peeled off and a part is packed at a time.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_GEMMPLAN_H
#define SERRATE_LIB_ANALYSIS_GEMMPLAN_H

#include "Analysis/Formula.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace serrate {

struct GemmPlan {
  using Loops = llvm::SmallVector<size_t, 4>;
  struct InputMatrix {
    /// The rows of the left operand, or the columns of the right one.
    Loops free;
    /// The order of the loops in a packed copy.
    Loops layout;
    bool isPacked = false;
    /// `sum - a * b` is computed as `sum + -a * b`.
    bool isNegated = false;
  };

  /// Nothing where plain loops are better. `inputs` are indexed by the loops.
  static std::optional<GemmPlan> of(mlir::linalg::LinalgOp op,
                                    llvm::ArrayRef<FormulaOutline> inputs,
                                    bool isForGpu);

  /// The loops around the call, the outermost first. They are in no other list
  /// but the result's layout, and a loop of one trip is in none.
  Loops peeled;
  Loops batch, depth;
  std::array<InputMatrix, 2> inputs;
  /// The order of the loops in the result's buffer.
  Loops resultLayout;
  /// The types in which gemm takes its operands, and in which it sums.
  mlir::Type operandElement, element;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_GEMMPLAN_H
