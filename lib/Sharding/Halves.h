//===- Halves.h - Sums of f16 are held in f32 -------------------*- C++ -*-===//
//
// A device's term of a sum may be far larger than the sum, and f16 ends at
// 65,504. So while an f16 tensor is a pending sum or product, its shards are
// f32. For a matmul whose contraction is split, each device runs
//
//   %term = linalg.matmul ins(%a, %b : ...xf16) outs(%zero : tensor<4x4xf32>)
//   %sum = serrate.all_reduce sum %term ...
//   %result = linalg.generic ... { arith.truncf ... : f32 to f16 }
//
// bf16 has the range of f32, and stays as it is.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_SHARDING_HALVES_H
#define SERRATE_LIB_SHARDING_HALVES_H

#include "IR/Builders.h"
#include "serrate/IR/Sharding.h"

namespace mlir::linalg {
class LinalgOp;
class SoftmaxOp;
} // namespace mlir::linalg

namespace serrate {

/// `type`, with the elements that its shards hold under `sharding`.
mlir::RankedTensorType getHeldType(mlir::RankedTensorType type,
                                   const Sharding &sharding);

/// Whether the op means the same, but for rounding, with f32 in place of f16.
/// That is not known of an embedder's op, or of a call.
bool canComputeWide(mlir::Operation *op);

/// Extends or rounds a float, or a tensor of floats, unless it is of `element`.
mlir::Value convertFloats(OpEmitter &emit, mlir::Value value,
                          mlir::Type element);

/// Rounds a device's terms to f16 where they leave Serrate's hands. One that is
/// too large is a run-time error, since it would spoil a sum that may fit.
mlir::Value narrowTerms(OpEmitter &emit, mlir::Value terms, mlir::Type element);

/// Makes the op compute its `half` results in f32. Inputs may be in f32
/// already, though the body does not yet take them so.
void widenStructured(OpEmitter &emit, mlir::linalg::LinalgOp op,
                     mlir::Type half);

/// Upstream's decomposition, built before the op; null if it has none. It is in
/// f32 for f16, which can't hold the sum of the exponentials of a long row.
mlir::Value decomposeSoftmax(mlir::linalg::SoftmaxOp op);

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_HALVES_H
