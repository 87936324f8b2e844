//===- HostCall.h - Calls that a front end runs itself ----------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPS_HOSTCALL_H
#define SERRATE_LIB_LOWERING_OPS_HOSTCALL_H

#include "Lowering/Core/Lowering.h"

namespace serrate::lowering {

/// Hands the operands of a call with `serrate.host_op` to serrate_call_host.
void lowerHostCall(Lowering &lowering, mlir::func::CallOp op);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_OPS_HOSTCALL_H
