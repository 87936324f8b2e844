//===- Fetch.h - Getting a box of a tensor to a device ----------*- C++ -*-===//
//
// Every tensor is laid out in chunks, so each slice, pad or concat would move
// its operand a little. In `pad(u[:-2] + u[2:], 1)` that is three moves of up
// to two rows. But a device's box of the pad needs only one row from each side,
// if it is made from boxes of the slices. In the same way, a slice of `x @ w`
// is made from a slice of `w`.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RULES_FETCH_H
#define SERRATE_LIB_RULES_FETCH_H

#include "IR/DeviceForm.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace serrate {

/// Whether a slice takes all of one dimension of `whole`.
bool coversDim(mlir::OffsetSizeAndStrideOpInterface op, mlir::Value whole,
               unsigned dim);
bool isPadded(mlir::tensor::PadOp op, unsigned dim);

/// This device's copies of those sizes that are values.
llvm::SmallVector<mlir::OpFoldResult> getLocal(DeviceForm &form,
                                               OpEmitter::Sizes sizes);

mlir::Value reverse(OpEmitter &emit, mlir::Value tensor,
                    llvm::ArrayRef<unsigned> dims);

/// Makes the positions in a local op's body count from these, where not null.
void shiftIndices(mlir::linalg::LinalgOp local,
                  llvm::ArrayRef<mlir::Value> origins);

/// Keeps the entries `offset + i * stride`, for i below `size`, of one
/// dimension of a shard, without moving any.
void takeStrided(DeviceForm &form, OpEmitter &emit, Shard &shard, unsigned dim,
                 mlir::OpFoldResult offset, mlir::OpFoldResult size,
                 mlir::OpFoldResult stride);

/// Where an operand's elements are, before any slice or reshard that only
/// shifts them. Moving them from there takes one exchange, not two.
Shard locate(DeviceForm &form, OpEmitter &emit, mlir::Value original);

/// This device's box `cuts` of an operand. If it sends less, the box is made
/// anew from boxes of what the operand was made of.
mlir::Value fetch(DeviceForm &form, OpEmitter &emit, mlir::Value original,
                  llvm::ArrayRef<DimCut> cuts);

mlir::Value buildPad(DeviceForm &form, OpEmitter &emit, mlir::tensor::PadOp op,
                     llvm::ArrayRef<DimCut> cuts);

/// A device's box of a tensor into which others are copied.
struct Canvas {
  Canvas(DeviceForm &form, OpEmitter &emit, mlir::Value original,
         llvm::ArrayRef<DimCut> cuts);

  /// Copies in the part of `source` that falls into the box. Dimensions with a
  /// null offset are laid out alike in both.
  mlir::Value insert(mlir::Value box, const Shard &source,
                     OpEmitter::Sizes offsets, OpEmitter::Sizes strides);
  mlir::Value insert(mlir::Value box, mlir::Value original,
                     OpEmitter::Sizes offsets);

  DeviceForm &form;
  OpEmitter &emit;
  llvm::ArrayRef<DimCut> cuts;
  llvm::SmallVector<mlir::OpFoldResult> shape, begins, sizes;

private:
  mlir::Value
  insert(mlir::Value box, OpEmitter::Sizes sourceShape,
         OpEmitter::Sizes offsets, OpEmitter::Sizes strides,
         llvm::function_ref<mlir::Value(llvm::ArrayRef<DimCut>)> getPart);
};

} // namespace serrate

#endif // SERRATE_LIB_RULES_FETCH_H
