//===- Attention.h - Attention on a GPU -------------------------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_CUDA_ATTENTION_H
#define SERRATE_LIB_LOWERING_CUDA_ATTENTION_H

#include "Lowering/Core/Lowering.h"
#include "serrate/IR/Ops.h"

namespace serrate::lowering {

/// Whether the op had better be expanded. Only cuBLAS uses the tensor cores,
/// which win on halves unless there are keys to skip.
bool isFasterWithBlas(AttentionOp op);

void attendOnDevice(Lowering &lowering, AttentionOp op);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CUDA_ATTENTION_H
