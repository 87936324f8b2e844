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

SerrateStatus serrate_cuda_probe(SerrateContext *context) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_attach(SerrateContext *context, int64_t) {
  return refuse(*context);
}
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
SerrateStatus serrate_cuda_split_argument(SerrateContext *context,
                                          const SerrateProgram *, int64_t,
                                          const SerrateTensor *,
                                          SerrateShard *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_check_argument(SerrateContext *context, int64_t,
                                          const void *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_constant(SerrateContext *context, const void *,
                                    int64_t, uint64_t, void **memory) {
  *memory = nullptr;
  return refuse(*context);
}
SerrateStatus serrate_cuda_upload(SerrateContext *context, void *, const void *,
                                  int64_t) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_launch(SerrateContext *context, const void *,
                                  uint64_t, const char *, int64_t, int64_t,
                                  int64_t, const int64_t *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_find_counter(SerrateContext *context, void **) {
  return refuse(*context);
}
void serrate_cuda_set_location(SerrateContext *, const char *) {}
SerrateStatus serrate_cuda_gemm(SerrateContext *context, SerrateElementType,
                                SerrateElementType, const int64_t *,
                                const void *, const void *, void *, int32_t) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_all_reduce(SerrateContext *context, const int64_t *,
                                      int64_t, const int64_t *,
                                      const void *const *, void *const *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_reduce_scatter(SerrateContext *context,
                                          const int64_t *, SerrateElementType,
                                          SerrateCombiner, int64_t,
                                          const int64_t *, int64_t,
                                          const void *, void *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_all_gather(SerrateContext *context, const int64_t *,
                                      int64_t, int64_t, const int64_t *,
                                      int64_t, const void *, void *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_all_to_all(SerrateContext *context, const int64_t *,
                                      int64_t, int64_t, const int64_t *,
                                      int64_t, int64_t, const void *, void *) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_permute(SerrateContext *context, const int64_t *,
                                   const int64_t *, const void *, int64_t,
                                   void *, int64_t) {
  return refuse(*context);
}
SerrateStatus serrate_cuda_route(SerrateContext *context, const int64_t *,
                                 int64_t, const int64_t *, const void *,
                                 int64_t, const int64_t *, void *, int64_t) {
  return refuse(*context);
}

SerrateStatus serrate_cuda_exchange(SerrateContext *context, int64_t, int64_t,
                                    const int64_t *, const int64_t *,
                                    const int64_t *, const int64_t *,
                                    const void *, void *) {
  return refuse(*context);
}
