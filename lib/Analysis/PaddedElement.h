//===- PaddedElement.h - What a body computes past a row's end --*- C++ -*-===//
//
// Runs the body of a linalg op once, on what is known of its elements at some
// position past the end of a row. With a %mask that is false there,
//
//   %s = arith.select %mask, %score, %minusInfinity      is -inf
//   %e = math.exp %s                                     is 0
//   %t = arith.addf %total, %e                           is %total
//
// so the op need not visit that position.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_PADDEDELEMENT_H
#define SERRATE_LIB_ANALYSIS_PADDEDELEMENT_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace serrate {

/// Two dimensions of a tensor, or two loops of an op. Its padding is where the
/// index along `width` is at least the length of the row along `row`.
struct PaddedDims {
  bool operator==(const PaddedDims &) const = default;

  unsigned row, width;
};

struct PaddedElement {
  enum Kind : uint8_t {
    Unknown,
    Constant,
    /// A reduction's running value, as it was.
    Accumulator,
    /// The index along `dim`.
    Position,
    /// These are of the row along `dim`.
    Length,
    Begin,
    End,
  };

  /// Unknown for null.
  static PaddedElement of(mlir::Attribute value) {
    return {.kind = value ? Constant : Unknown, .constant = value};
  }

  Kind kind = Unknown;
  unsigned dim = 0;
  mlir::Attribute constant;
  /// It takes some other number to be neither infinite nor a divisor of 0, as
  /// `-inf - peak` does. In a row that has nothing but padding, that is untrue.
  bool needsAnEntry = false;
};

/// The signs of zeros don't count, since `x * 0` is taken to be 0.
bool areSameConstant(mlir::Attribute a, mlir::Attribute b);

/// The first result. Without `loops` this holds at every position.
PaddedElement evaluateBody(mlir::linalg::LinalgOp op,
                           llvm::ArrayRef<PaddedElement> operands,
                           std::optional<PaddedDims> loops);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_PADDEDELEMENT_H
