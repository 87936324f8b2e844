//===- Reshapes.h - Keeping dimensions apart --------------------*- C++ -*-===//
//
// Merged dimensions can be split only from the major side. With the heads
// split, a device's part of batch x heads is not a box, so merging the two
// moves data. Dimensions are therefore merged as little as possible. In
//
//   %flat = tensor.collapse_shape %x [[0, 1]] : tensor<4x6xf32> into ...
//   %y = tensor.expand_shape %flat [[0, 1]] ... into tensor<8x3xf32>
//
// all goes through one dimension of 24. Joining the two goes through 4x2x3:
//
//   %fine = tensor.expand_shape %x [[0], [1, 2]] ... into tensor<4x2x3xf32>
//   %y = tensor.collapse_shape %fine [[0, 1], [2]] ... into tensor<8x3xf32>
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_RESHAPES_H
#define SERRATE_LIB_TRANSFORMS_RESHAPES_H

#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace serrate {

inline constexpr auto isReshape =
    isNameOf<mlir::tensor::CollapseShapeOp, mlir::tensor::ExpandShapeOp,
             mlir::tensor::ReshapeOp>;

inline llvm::ArrayRef<int64_t> dimsOf(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType()).getShape();
}

/// For a reshape of a reshape, builds before it one that merges no more
/// dimensions than it must. Null if there is nothing to gain.
mlir::Value joinReshapes(mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_RESHAPES_H
