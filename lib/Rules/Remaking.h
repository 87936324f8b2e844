//===- Remaking.h - A box, from boxes of what it is made of -----*- C++ -*-===//

#ifndef SERRATE_LIB_RULES_REMAKING_H
#define SERRATE_LIB_RULES_REMAKING_H

#include "IR/DeviceForm.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace serrate {

/// The one dimension that a slice does not cover, if it takes a run of entries
/// there whose place is known, within a known size.
std::optional<unsigned> findOnlyCutDim(mlir::tensor::ExtractSliceOp op);

/// For `fetch`: the box, built by the tensor's own op from boxes of its
/// operands. Null unless that is known to send less, which takes static sizes
/// along the one dimension that is shifted.
mlir::Value remake(DeviceForm &form, OpEmitter &emit, mlir::Value original,
                   llvm::ArrayRef<DimCut> cuts);

} // namespace serrate

#endif // SERRATE_LIB_RULES_REMAKING_H
