//===- Compare.h - Whether two results are the same -------------*- C++ -*-===//

#ifndef SERRATE_LIB_ARRAYS_COMPARE_H
#define SERRATE_LIB_ARRAYS_COMPARE_H

#include "Arrays/Array.h"

namespace serrate {

/// Integers must be equal. Floats may differ by
///
///   absolute + relative * (|expected| + typical)
///
/// where `typical` is the median magnitude of the expected array: a sum that
/// cancels keeps the rounding errors of its terms. A NaN matches any NaN, and
/// an infinity only itself.
struct Tolerance {
  /// Without these, the result's type or `narrowest` decides.
  std::optional<double> relative;
  std::optional<double> absolute;
  /// The least precise float type that went into the result.
  SerrateElementType narrowest = SERRATE_F64;
};

/// Of two float types, the one with fewer digits.
SerrateElementType getLessPrecise(SerrateElementType a, SerrateElementType b);

/// An error that names the worst element, if `actual` is not like `expected`.
/// It reads as the rest of a sentence that begins with the array's name.
llvm::Error compareArrays(const Array &actual, const Array &expected,
                          const Tolerance &tolerance = {});

/// The first position at which two arrays of one type hold different values.
std::optional<int64_t> findDifference(const Array &a, const Array &b);

/// The share of an array's elements that are NaN or infinite.
double getNonFiniteShare(const Array &array);

} // namespace serrate

#endif // SERRATE_LIB_ARRAYS_COMPARE_H
