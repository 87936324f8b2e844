//===- Reduction.h - Any reduction, by those that MPI has -------*- C++ -*-===//
//
// MPI reduces words of 8 to 64 bits, f32 and f64, and its maximum may drop a
// NaN. Other reductions are one of those between two elementwise ops:
//
//   avg of bf16     extend to f32      sum     divide, and round once
//   max of f32      to ordered i32     max     back to f32
//   umin of i32     flip the sign      min     flip the sign
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXPORT_REDUCTION_H
#define SERRATE_LIB_EXPORT_REDUCTION_H

#include "IR/Expander.h"

namespace serrate {

/// `reduce` is given only sums, products, and integers' signed or bitwise
/// reductions. It combines the tensors of `count` devices.
mlir::Value
reduceAsMpiDoes(Expander &emit, mlir::Value terms, Combiner combiner,
                int64_t count,
                llvm::function_ref<mlir::Value(mlir::Value, Combiner)> reduce);

} // namespace serrate

#endif // SERRATE_LIB_EXPORT_REDUCTION_H
