//===- Schedule.h - Buckets and overlap, within the memory ------*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_SCHEDULE_H
#define SERRATE_LIB_TRANSFORMS_SCHEDULE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate {

/// What `serrate-schedule` does to one partitioned function. Returns how many
/// changes it has made.
mlir::FailureOr<size_t> schedule(mlir::func::FuncOp function,
                                 std::optional<double> limit);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_SCHEDULE_H
