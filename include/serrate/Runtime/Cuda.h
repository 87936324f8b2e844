//===- Cuda.h - Device memory and streams -----------------------*- C -*-===//
//
// Every serrate_cuda_ function exists in every build. Without a driver, or in a
// runtime built without CUDA, each returns an error that says so.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_RUNTIME_CUDA_H
#define SERRATE_RUNTIME_CUDA_H

#include "serrate/Runtime/Runtime.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Allocates the kernels' workspace on the current CUDA device, which must be
/// current in every later call. The first use of CUDA does this too, so call it
/// only to test for a GPU, or before capturing a graph. A context's kernels
/// share the workspace: synchronise before changing its stream.
SERRATE_EXPORT SerrateStatus serrate_cuda_initialize(SerrateContext *context);

/// Allocates device memory. Zero bytes give a null pointer.
SERRATE_EXPORT SerrateStatus serrate_cuda_allocate(SerrateContext *context,
                                                   int64_t bytes,
                                                   void **memory);
/// Frees it, once the work enqueued so far is done.
SERRATE_EXPORT SerrateStatus serrate_cuda_free(SerrateContext *context,
                                               void *memory);

/// Copies, ordered on the stream. A copy to or from the host is complete on
/// return, and one to the host reports errors as serrate_cuda_synchronize does.
SERRATE_EXPORT SerrateStatus serrate_cuda_copy_to_device(
    SerrateContext *context, void *to, const void *from, int64_t bytes);
SERRATE_EXPORT SerrateStatus serrate_cuda_copy_to_host(SerrateContext *context,
                                                       void *to,
                                                       const void *from,
                                                       int64_t bytes);
SERRATE_EXPORT SerrateStatus serrate_cuda_copy_on_device(
    SerrateContext *context, void *to, const void *from, int64_t bytes);

/// Waits for the stream. Returns, and forgets, the first error that a kernel
/// has found in its data since the last call.
SERRATE_EXPORT SerrateStatus serrate_cuda_synchronize(SerrateContext *context);

#ifdef __cplusplus
}
#endif

#endif // SERRATE_RUNTIME_CUDA_H
