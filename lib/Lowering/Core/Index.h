//===- Index.h - Sizes, strides and positions as polynomials ----*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_CORE_INDEX_H
#define SERRATE_LIB_LOWERING_CORE_INDEX_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace serrate::lowering {

/// A polynomial in run-time i64 values. Arithmetic on it emits no code, and
/// equality can prove, say, that a tensor of dynamic sizes is contiguous.
/// Coefficients wrap, as the emitted code does.
class Index {
public:
  struct ScaledValue {
    uint64_t coefficient;
    llvm::SmallVector<mlir::Value, 2> factors;
  };

  Index(int64_t constant = 0) { add({static_cast<uint64_t>(constant), {}}); }

  /// The value of an i64, which is a constant if an op says so.
  static Index of(mlir::Value value);

  llvm::ArrayRef<ScaledValue> getTerms() const { return terms; }

  std::optional<int64_t> constant() const {
    if (terms.empty())
      return 0;
    if (terms.size() == 1 && terms[0].factors.empty())
      return static_cast<int64_t>(terms[0].coefficient);
    return std::nullopt;
  }

  friend Index operator+(Index left, const Index &right) {
    for (const ScaledValue &term : right.terms)
      left.add(term);
    return left;
  }

  friend Index operator*(const Index &left, const Index &right) {
    Index result;
    for (const ScaledValue &first : left.terms)
      for (ScaledValue term : right.terms) {
        term.coefficient *= first.coefficient;
        term.factors.append(first.factors);
        result.add(term);
      }
    return result;
  }

  friend Index operator-(const Index &left, const Index &right) {
    return left + right * -1;
  }

  /// True only where the two are equal on every run.
  friend bool operator==(const Index &left, const Index &right) {
    return std::ranges::is_permutation(
        left.terms, right.terms,
        [](const ScaledValue &first, const ScaledValue &second) {
          return first.coefficient == second.coefficient &&
                 areAlike(first, second);
        });
  }

private:
  static bool areAlike(const ScaledValue &first, const ScaledValue &second) {
    return std::ranges::is_permutation(first.factors, second.factors);
  }

  void add(const ScaledValue &term) {
    auto *like = llvm::find_if(
        terms, [&](const ScaledValue &other) { return areAlike(term, other); });
    if (like == terms.end()) {
      if (term.coefficient != 0)
        terms.push_back(term);
      return;
    }
    like->coefficient += term.coefficient;
    if (like->coefficient == 0)
      terms.erase(like);
  }

  /// In order of arrival: sorting by address would make the output vary.
  llvm::SmallVector<ScaledValue, 1> terms;
};

using Indices = llvm::SmallVector<Index, 0>;

inline Index product(llvm::ArrayRef<Index> factors) {
  Index result = 1;
  for (const Index &factor : factors)
    result = result * factor;
  return result;
}

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_INDEX_H
