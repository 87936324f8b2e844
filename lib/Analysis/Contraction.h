//===- Contraction.h - Ops that add up products -----------------*- C++ -*-===//
//
// A contraction is a matmul, an einsum or a convolution, however it is spelled.
// Normalizing, propagation, the cost model and the lowering all ask here.
//
// A linalg op is known by its body, which must add a product of two values that
// vary to its running value. Each of these does one multiply-add at each point
// of its loops:
//
//   %p = arith.mulf %a, %b        %p = arith.mulf %a, %b
//   %s = arith.addf %sum, %p      %q = arith.select %mask, %p, %zero
//   linalg.yield %s               %s = arith.subf %sum, %q
//                                 linalg.yield %s
//
// Any other op is known by its rule, which is read as an einsum that takes its
// operands from left to right. "mk,kn->mn" does m*k*n multiply-adds, and
// "bd,dh,he->be" does b*d*h and then b*h*e. A rule may state its flops instead.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_CONTRACTION_H
#define SERRATE_LIB_ANALYSIS_CONTRACTION_H

#include "Analysis/Volume.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace serrate {

bool isContraction(mlir::Operation *op);

/// The multiply-adds of one execution are the sum of these. There are none for
/// an op whose regions or callee hold contractions, which count for themselves.
llvm::SmallVector<Volume, 1> countMultiplyAdds(mlir::Operation *op);

/// The number of points in some of the op's loops.
Volume countPoints(mlir::linalg::LinalgOp op, llvm::ArrayRef<size_t> loops);

/// Whether BLAS can compute the contraction: it only adds or subtracts the
/// product of the floats in its two inputs.
bool isMatrixProduct(mlir::linalg::LinalgOp op);

/// For a matrix product, whether it is `sum - a * b`.
bool subtractsProducts(mlir::linalg::LinalgOp op);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_CONTRACTION_H
