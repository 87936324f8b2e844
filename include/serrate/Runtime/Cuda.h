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

/// Binds the context to the current CUDA device and to `stream`, a cudaStream_t
/// or null for the default stream, and allocates the kernels' workspace. Any
/// other function here or CUDA kernel does this with the default stream if it
/// comes first. Call it before capturing a graph. A context's work must run in
/// order, so synchronise before binding another stream.
SerrateStatus serrate_cuda_initialize(SerrateContext *context, void *stream);

/// Allocates device memory. Zero bytes give a null pointer.
SerrateStatus serrate_cuda_allocate(SerrateContext *context, int64_t bytes,
                                    void **memory);
/// Frees it, once the work enqueued so far is done.
SerrateStatus serrate_cuda_free(SerrateContext *context, void *memory);

/// Copies, ordered on the stream. A copy to or from the host is complete on
/// return, and one to the host reports errors as serrate_cuda_synchronize does.
SerrateStatus serrate_cuda_copy_to_device(SerrateContext *context, void *to,
                                          const void *from, int64_t bytes);
SerrateStatus serrate_cuda_copy_to_host(SerrateContext *context, void *to,
                                        const void *from, int64_t bytes);
SerrateStatus serrate_cuda_copy_on_device(SerrateContext *context, void *to,
                                          const void *from, int64_t bytes);

/// Waits for the stream. Returns, and forgets, the first error that a kernel
/// has found in its data since the last call.
SerrateStatus serrate_cuda_synchronize(SerrateContext *context);

#ifdef __cplusplus
}
#endif

#endif // SERRATE_RUNTIME_CUDA_H
