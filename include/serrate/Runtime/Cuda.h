//===- Cuda.h - Programs that run on GPUs -------------------------*- C -*-===//
//
// Every serrate_cuda_ function exists in every build. Without a driver, or in a
// runtime built without CUDA, each returns an error that says so.
//
// Work is enqueued on the context's stream, and a function waits for it only
// where it says so. Tensors are in device memory. All else that is passed by
// address (shapes, descriptors, cuts and their counts, lists of pointers) is in
// host memory, and is read before the function returns.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_RUNTIME_CUDA_H
#define SERRATE_RUNTIME_CUDA_H

#include "serrate/Runtime/Program.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SERRATE_CUDA_ANY_GPU = -1 };

/// Fails unless there is a driver and a GPU. It uses no GPU, so the context can
/// still be attached to any.
SERRATE_EXPORT SerrateStatus serrate_cuda_probe(SerrateContext *context);

/// Gives the context a GPU, and a stream of its own unless one has been set.
/// This must be its first use of CUDA. From then on every call makes that GPU
/// the thread's current one. SERRATE_CUDA_ANY_GPU deals out the visible GPUs in
/// turn, by the device's index. Several contexts may share a GPU.
SERRATE_EXPORT SerrateStatus serrate_cuda_attach(SerrateContext *context,
                                                 int64_t gpu);

/// Allocates the kernels' workspace on the current CUDA device, which must be
/// current in every later call, unless the context is attached. The first use
/// of CUDA does this too, so call it only before capturing a graph. A context's
/// kernels share the workspace: synchronise before changing its stream.
SERRATE_EXPORT SerrateStatus serrate_cuda_initialize(SerrateContext *context);

/// Allocates device memory from the context's pool. Zero bytes give a null
/// pointer. A serrate_call that fails frees the blocks that it allocated.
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

/// serrate_split_argument, into a block from serrate_cuda_allocate. A program
/// compiled for CUDA takes and gives its tensors, even of rank 0, in such
/// blocks, and its scalars in host memory.
SERRATE_EXPORT SerrateStatus serrate_cuda_split_argument(
    SerrateContext *context, const SerrateProgram *program, int64_t index,
    const SerrateTensor *wholes, SerrateShard *shard);

//===----------------------------------------------------------------------===//
// What compiled programs call
//===----------------------------------------------------------------------===//

/// Fails unless the context's GPU can read argument `index` at `data`. Null,
/// as for a tensor with no elements, passes.
SERRATE_EXPORT SerrateStatus serrate_cuda_check_argument(
    SerrateContext *context, int64_t index, const void *data);

/// Finds a copy of `data` on the device, which must be neither written nor
/// freed. The context uploads it once, and knows it again by its address and
/// `digest`, a hash of its contents.
SERRATE_EXPORT SerrateStatus serrate_cuda_constant(SerrateContext *context,
                                                   const void *data,
                                                   int64_t bytes,
                                                   uint64_t digest,
                                                   void **memory);

/// serrate_cuda_copy_to_device, which for up to 2 KiB does not wait: `from` has
/// been read on return, and `to` is written in the stream's order.
SERRATE_EXPORT SerrateStatus serrate_cuda_upload(SerrateContext *context,
                                                 void *to, const void *from,
                                                 int64_t bytes);

/// A generated kernel reports an error through the int64_t words that its first
/// parameter points to, which are 0 until then. It leaves alone an earlier
/// kernel's error. It then stays within bounds, as must later kernels, whatever
/// their operands hold.
enum {
  /// The host's address of a text, in which each {} is the next of NUMBERS.
  SERRATE_CUDA_FAULT_MESSAGE = 0,
  /// The host's address of "file:line:column", or 0.
  SERRATE_CUDA_FAULT_LOCATION = 1,
  SERRATE_CUDA_FAULT_NUMBERS = 2,
  /// Unless 0, a {} in the text stands for itself.
  SERRATE_CUDA_FAULT_IS_LITERAL = 8,
  /// With the words from here on, threads agree whose error is the first.
  SERRATE_CUDA_FAULT_SCRATCH = 9,
  SERRATE_CUDA_FAULT_WORDS = 16
};

/// Launches the kernel `name` of `image`: a fatbin, a cubin or PTX that ends in
/// a null, aligned to 8 bytes. The context loads it once, and knows it again as
/// it does a constant. The grid and its blocks have one dimension, and with no
/// blocks nothing happens.
///
/// Each parameter after the first is the low bytes of one of `arguments`.
SERRATE_EXPORT SerrateStatus
serrate_cuda_launch(SerrateContext *context, const void *image, uint64_t digest,
                    const char *name, int64_t blocks, int64_t blockThreads,
                    int64_t argumentCount, const int64_t *arguments);

/// Gives the address on the GPU of an int64_t to which kernels may add their
/// multiply-adds. The next synchronisation counts those for the call.
SERRATE_EXPORT SerrateStatus serrate_cuda_find_counter(SerrateContext *context,
                                                       void **counter);

/// Gives the errors that the next kernels of Kernels.h find in their data a
/// location, which may be null. It must last until the next synchronisation.
SERRATE_EXPORT void serrate_cuda_set_location(SerrateContext *context,
                                              const char *location);

/// serrate_cpu_gemm, for `a` and `b` of any float `type`. That of `c` is the
/// same or, for f16 and bf16, SERRATE_F32. Sums are in f32 or f64, never TF32.
SERRATE_EXPORT SerrateStatus serrate_cuda_gemm(SerrateContext *context,
                                               SerrateElementType type,
                                               SerrateElementType resultType,
                                               const int64_t *descriptor,
                                               const void *a, const void *b,
                                               void *c, int32_t accumulate);

/// The collectives of Runtime.h, with which they share one order. Each waits
/// for the group's other devices to call it, but not for their GPUs. Where NCCL
/// sums or multiplies f32 or f64, it chooses the order.
SERRATE_EXPORT SerrateStatus serrate_cuda_all_reduce(
    SerrateContext *context, const int64_t *axes, int64_t count,
    const int64_t *descriptor, const void *const *inputs, void *const *outputs);
SERRATE_EXPORT SerrateStatus serrate_cuda_reduce_scatter(
    SerrateContext *context, const int64_t *axes, SerrateElementType type,
    SerrateCombiner combiner, int64_t rank, const int64_t *shape,
    int64_t dimension, const void *input, void *output);
SERRATE_EXPORT SerrateStatus serrate_cuda_all_gather(
    SerrateContext *context, const int64_t *axes, int64_t elementBytes,
    int64_t rank, const int64_t *shape, int64_t dimension, const void *input,
    void *output);
SERRATE_EXPORT SerrateStatus serrate_cuda_all_to_all(
    SerrateContext *context, const int64_t *axes, int64_t elementBytes,
    int64_t rank, const int64_t *shape, int64_t gatherDimension,
    int64_t splitDimension, const void *input, void *output);
SERRATE_EXPORT SerrateStatus serrate_cuda_permute(
    SerrateContext *context, const int64_t *fromAxes, const int64_t *toAxes,
    const void *input, int64_t inputBytes, void *output, int64_t outputBytes);
SERRATE_EXPORT SerrateStatus serrate_cuda_route(
    SerrateContext *context, const int64_t *axes, int64_t rowBytes,
    const int64_t *sent, const void *input, int64_t inputRows,
    const int64_t *received, void *output, int64_t outputRows);
SERRATE_EXPORT SerrateStatus serrate_cuda_exchange(
    SerrateContext *context, int64_t elementBytes, int64_t rank,
    const int64_t *shape, const int64_t *fromCuts, const int64_t *toCuts,
    const int64_t *spreadAxes, const void *input, void *output);

#ifdef __cplusplus
}
#endif

#endif // SERRATE_RUNTIME_CUDA_H
