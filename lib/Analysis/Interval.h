//===- Interval.h - Bounds on a value, read from the program ----*- C++ -*-===//

#ifndef SERRATE_LIB_ANALYSIS_INTERVAL_H
#define SERRATE_LIB_ANALYSIS_INTERVAL_H

#include "mlir/IR/Value.h"

#include <cmath>

namespace serrate {

/// Both ends are included. The value may also be a NaN.
struct Interval {
  double low = -INFINITY, high = INFINITY;
};

/// Bounds a scalar, or every element of a tensor, from the few ops that lead up
/// to it. A mask that is converted from `i1` lies in [0, 1], as does `1 -
/// mask`, and `max(count, 1)` is at least 1. Integers are taken as signed.
Interval findInterval(mlir::Value value);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_INTERVAL_H
