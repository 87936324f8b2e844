//===- Ops.td - All ops of the dialect ---------------------*- tablegen -*-===//

#ifndef SERRATE_IR_OPS_TD
#define SERRATE_IR_OPS_TD

include "serrate/IR/AttentionOps.td"
include "serrate/IR/DeviceOps.td"
include "serrate/IR/JaggedOps.td"
include "serrate/IR/LookupOps.td"
include "serrate/IR/TensorOps.td"

#endif // SERRATE_IR_OPS_TD
