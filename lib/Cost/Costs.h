//===- Costs.h - What one op sends and computes -----------------*- C++ -*-===//

#ifndef SERRATE_REPORT_COSTS_H
#define SERRATE_REPORT_COSTS_H

#include "Analysis/Sizes.h"
#include "Layout/Traffic.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace serrate::report {

/// The bytes that count: the operand or result of a
/// collective with a formula, and otherwise what leaves each device.
PerDevice payloadBytes(CollectiveOpInterface op, Sizes &sizes);

/// What a device sends for each byte of `payloadBytes`.
layout::Traffic trafficPerByte(CollectiveOpInterface op);

/// Whether the op sums products over a loop: a matmul, einsum or convolution.
bool isContraction(mlir::linalg::LinalgOp op);

/// The number of points in the op's loops.
PerDevice iterationCount(mlir::linalg::LinalgOp op, Sizes &sizes);

} // namespace serrate::report

#endif // SERRATE_REPORT_COSTS_H
