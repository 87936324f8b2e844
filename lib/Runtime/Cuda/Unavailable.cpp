//===- Unavailable.cpp - The CUDA ABI in a build without CUDA -------------===//

#include "Runtime/Context.h"
#include "Runtime/Kernels/Targets.h"
#include "serrate/Runtime/Cuda.h"

static SerrateStatus refuse(SerrateContext &context) {
  return context.fail(SERRATE_UNSUPPORTED,
                      "cannot run on CUDA: the runtime was built without it");
}

namespace serrate::runtime::cuda {

SerrateStatus run(SerrateContext &context, const Cumsum &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const OffsetCheck &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const JaggedToPadded &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const PaddedToJagged &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const SegmentReduce &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const Positions &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const JaggedSelect &) {
  return refuse(context);
}
SerrateStatus run(SerrateContext &context, const JaggedConcat &) {
  return refuse(context);
}

} // namespace serrate::runtime::cuda

SerrateStatus serrate_cuda_initialize(SerrateContext *context) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_allocate(SerrateContext *context, int64_t,
                                    void **memory) {
  *memory = nullptr;
  return refuse(*context);
}
SerrateStatus serrate_cuda_free(SerrateContext *context, void *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_copy_to_device(SerrateContext *context, void *,
                                          const void *, int64_t) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_copy_to_host(SerrateContext *context, void *,
                                        const void *, int64_t) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_copy_on_device(SerrateContext *context, void *,
                                          const void *, int64_t) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_synchronize(SerrateContext *context) {
  return refuse(*context);
}
