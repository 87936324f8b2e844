//===- OffsetSlices.h - Slices that leave offsets in place ------*- C++ -*-===//
//
// One key's row of a matrix of offsets, and the beginnings or ends of all rows,
// are on each device already if the offsets are split into fenceposts. The
// last offset is the sum of the totals that the devices have shared.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RULES_OFFSETSLICES_H
#define SERRATE_LIB_RULES_OFFSETSLICES_H

#include "IR/DeviceForm.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace serrate {

bool isOffsetSlice(mlir::tensor::ExtractSliceOp op);
mlir::LogicalResult describeOffsetSlice(mlir::tensor::ExtractSliceOp op,
                                        Rule &rule);
mlir::LogicalResult buildOffsetSlice(mlir::tensor::ExtractSliceOp op,
                                     DeviceForm &form);

bool isLastOffset(mlir::tensor::ExtractOp op);
mlir::LogicalResult describeLastOffset(Rule &rule);
mlir::LogicalResult buildLastOffset(mlir::tensor::ExtractOp op,
                                    DeviceForm &form);

} // namespace serrate

#endif // SERRATE_LIB_RULES_OFFSETSLICES_H
