//===- PaddedElement.h - What a body computes past a row's end --*- C++ -*-===//
//
// Runs the body of a linalg op once, on what is known of its elements at some
// position past the end of a row. With a %mask that is false there,
//
//   %s = arith.select %mask, %score, %minusInfinity      is -inf
//   %e = math.exp %s                                     is 0
//   %t = arith.addf %total, %e                           is %total
//
// so the op need not visit that position. With -1e9 in place of -inf, %s is
// *low*. Its exponential is 0 too, but only if the row's peak is not low
// itself.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_PADDEDELEMENT_H
#define SERRATE_LIB_ANALYSIS_PADDEDELEMENT_H

#include "serrate/IR/Attributes.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace serrate {

/// Two dimensions of a tensor, or two loops of an op. Its padding is where the
/// index along `width` is at least the length of the row along `row`.
struct PaddedDims {
  bool operator==(const PaddedDims &other) const {
    return row == other.row && width == other.width;
  }

  unsigned row, width;
  /// In a statement about them: the first assumption that it rests on, if any.
  unsigned assumption = std::numeric_limits<unsigned>::max();
};

struct PaddedElement {
  enum Kind : uint8_t {
    Unknown,
    Constant,
    /// About `ceiling`, or less: a mask's very low number, plus ordinary ones.
    Low,
    /// A reduction's running value, as it was.
    Accumulator,
    /// A key's position minus that of a query before it, and the opposite.
    Ahead,
    Behind,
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

  /// The ceiling of what a mask has made low, be it a constant or not.
  std::optional<double> getCeiling() const;

  /// Whether it is worth noting about a tensor's padding.
  bool isOfPadding() const { return kind == Constant || kind == Low; }
  /// The same position or length, along another dimension.
  PaddedElement along(std::optional<unsigned> other) const {
    PaddedElement moved = *this;
    moved.dim = other.value_or(0);
    return other ? moved : PaddedElement();
  }
  bool isSameAs(const PaddedElement &other) const;

  Kind kind = Unknown;
  unsigned dim = 0;
  mlir::Attribute constant;
  /// It takes some other number to be neither infinite nor a divisor of 0, as
  /// `-inf - peak` does. In a row that has nothing but padding, that is untrue.
  bool needsAnEntry = false;
  /// Whether it holds only because the position is masked.
  bool isFromMask = false;
  /// Whether it is computed from something low, and so may cancel that.
  bool mayBeHuge = false;
  double ceiling = 0;
  /// What has been added to a position or a length, and whether it may be less.
  int64_t shift = 0;
  bool mayBeLess = false;
};

/// A maximum may pass over low terms. It must then turn out to be above this.
inline double getLeastPeak(double ceiling) { return ceiling / 2; }
bool isMaximum(std::optional<Combiner> combiner);

/// The signs of zeros don't count, since `x * 0` is taken to be 0.
bool areSameConstant(mlir::Attribute a, mlir::Attribute b);

/// Where a body is evaluated. With neither, that is anywhere.
struct PaddedPlace {
  std::optional<PaddedDims> loops;
  /// The first loop's position is greater than the second's.
  std::optional<std::pair<unsigned, unsigned>> order;
};

/// What is known of the values of a scalar body.
class KnownElements {
public:
  PaddedElement get(mlir::Value value) const;
  void set(mlir::Value value, PaddedElement element) { known[value] = element; }
  void evaluate(mlir::Operation *step, PaddedPlace place = {});

  bool needsAnEntry = false;

private:
  llvm::DenseMap<mlir::Value, PaddedElement> known;
};

/// The first result. It is an `Accumulator` with a ceiling if a maximum has
/// passed over a low term.
PaddedElement evaluateBody(mlir::linalg::LinalgOp op,
                           llvm::ArrayRef<PaddedElement> operands,
                           PaddedPlace place = {});

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_PADDEDELEMENT_H
