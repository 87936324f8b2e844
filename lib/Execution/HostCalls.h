//===- HostCalls.h - Opaque ops, as functions of arrays ---------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_HOSTCALLS_H
#define SERRATE_LIB_EXECUTION_HOSTCALLS_H

#include "Arrays/Array.h"

namespace serrate {

struct StridedArray;

/// Computes the op with this `serrate.host_op` for one device, on that device's
/// thread. The operands are copies, which it may change or keep.
using HostOps = std::function<llvm::Expected<std::vector<StridedArray>>(
    int64_t device, int64_t deviceCount, int64_t number,
    std::vector<Array> operands)>;

/// Makes `ops` run the opaque ops of the context's later calls.
void setHostOps(SerrateContext &context, HostOps ops);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_HOSTCALLS_H
