//===- Targets.h - The kernels of each target -------------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_KERNELS_TARGETS_H
#define SERRATE_LIB_RUNTIME_KERNELS_TARGETS_H

#include "Runtime/Kernels/Problems.h"

namespace serrate::runtime {

namespace cpu {
SerrateStatus run(SerrateContext &context, const Cumsum &scan);
SerrateStatus run(SerrateContext &context, const OffsetCheck &check);
SerrateStatus run(SerrateContext &context, const JaggedToPadded &problem);
SerrateStatus run(SerrateContext &context, const PaddedToJagged &problem);
SerrateStatus run(SerrateContext &context, const SegmentReduce &problem);
SerrateStatus run(SerrateContext &context, const Positions &problem);
SerrateStatus run(SerrateContext &context, const JaggedSelect &problem);
SerrateStatus run(SerrateContext &context, const JaggedConcat &problem);
} // namespace cpu

namespace cuda {
SerrateStatus run(SerrateContext &context, const Cumsum &scan);
SerrateStatus run(SerrateContext &context, const OffsetCheck &check);
SerrateStatus run(SerrateContext &context, const JaggedToPadded &problem);
SerrateStatus run(SerrateContext &context, const PaddedToJagged &problem);
SerrateStatus run(SerrateContext &context, const SegmentReduce &problem);
SerrateStatus run(SerrateContext &context, const Positions &problem);
SerrateStatus run(SerrateContext &context, const JaggedSelect &problem);
SerrateStatus run(SerrateContext &context, const JaggedConcat &problem);
} // namespace cuda

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_KERNELS_TARGETS_H
