//===- Runtime.h - The C ABI that compiled programs call ----------*- C -*-===//
//
// Every buffer is contiguous and row-major. A pointer to no elements may be
// null. A function that returns a status other than SERRATE_OK has left a
// message in the context and has released every device that waits for this one.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_RUNTIME_RUNTIME_H
#define SERRATE_RUNTIME_RUNTIME_H

// NOLINTBEGIN(modernize-*, readability-identifier-naming,
// performance-enum-size)
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SERRATE_EXPORT __attribute__((visibility("default")))

/// Changes when a program compiled for the old value could no longer run.
#define SERRATE_ABI_VERSION 1
#define SERRATE_MAX_RANK 32

/// The SERRATE_ABI_VERSION of the library that is loaded.
SERRATE_EXPORT int32_t serrate_abi_version(void);

typedef int32_t SerrateStatus;
enum {
  SERRATE_OK = 0,
  /// Bad data or a bad call: decreasing offsets, a shape that doesn't fit.
  SERRATE_INVALID_ARGUMENT = 1,
  SERRATE_OUT_OF_MEMORY = 2,
  /// Another device failed first, and holds the cause.
  SERRATE_PEER_FAILED = 3,
  /// CUDA or MPI reported an error.
  SERRATE_DEVICE_ERROR = 4,
  SERRATE_UNSUPPORTED = 5
};

typedef int32_t SerrateElementType;
enum {
  SERRATE_F64 = 0,
  SERRATE_F32 = 1,
  SERRATE_F16 = 2,
  SERRATE_BF16 = 3,
  /// One byte, 0 or 1.
  SERRATE_I1 = 4,
  SERRATE_I8 = 5,
  SERRATE_I16 = 6,
  SERRATE_I32 = 7,
  /// Also `index`.
  SERRATE_I64 = 8
};

/// Each means what its `arith` op does. MAX and MIN are maximumf and minimumf,
/// or signed. AVG is SUM divided by the group's size, towards zero on integers.
typedef int32_t SerrateCombiner;
enum {
  SERRATE_SUM = 0,
  SERRATE_AVG = 1,
  SERRATE_MAX = 2,
  SERRATE_MIN = 3,
  SERRATE_PRODUCT = 4,
  SERRATE_MAXNUM = 5,
  SERRATE_MINNUM = 6,
  SERRATE_UMAX = 7,
  SERRATE_UMIN = 8,
  SERRATE_AND = 9,
  SERRATE_OR = 10,
  SERRATE_XOR = 11
};

//===----------------------------------------------------------------------===//
// Contexts and entry points
//===----------------------------------------------------------------------===//

/// One device's communicator, stream, buffer pool and error. One thread uses it
/// at a time.
typedef struct SerrateContext SerrateContext;

/// A device's shard of a value. A scalar has rank 0.
typedef struct SerrateTensor {
  void *data;
  int64_t rank;
  int64_t shape[SERRATE_MAX_RANK];
} SerrateTensor;

/// A compiled function. It reads `arguments`, which need only their elements'
/// alignment, and fills in `results`. Each result's data is a block of its own
/// from serrate_allocate, which the caller frees. Run it with serrate_call.
typedef SerrateStatus (*SerrateEntryPoint)(SerrateContext *context,
                                           const SerrateTensor *arguments,
                                           SerrateTensor *results);

/// Fills `contexts` with `deviceCount` devices of this process that communicate
/// with each other. Each must be driven by a thread of its own, and its kernels
/// use up to `threadsPerDevice` threads: 0 shares out the machine's cores.
SERRATE_EXPORT SerrateStatus serrate_create_contexts(int64_t deviceCount,
                                                     int64_t threadsPerDevice,
                                                     SerrateContext **contexts);

/// Also frees every block that was allocated from `context`.
SERRATE_EXPORT void serrate_destroy_context(SerrateContext *context);

/// Runs `entry`, as every device must. If any of them fails they all do, with
/// the message of the lowest-numbered one that had an error of its own, and the
/// blocks that the call allocated return to the pool.
SERRATE_EXPORT SerrateStatus serrate_call(SerrateContext *context,
                                          SerrateEntryPoint entry,
                                          const SerrateTensor *arguments,
                                          SerrateTensor *results);

SERRATE_EXPORT int64_t serrate_device_index(const SerrateContext *context);
SERRATE_EXPORT int64_t serrate_device_count(const SerrateContext *context);

/// How many threads one kernel may use, the caller's included.
SERRATE_EXPORT int64_t serrate_thread_count(const SerrateContext *context);
SERRATE_EXPORT void serrate_set_thread_count(SerrateContext *context,
                                             int64_t count);

/// The cudaStream_t on which CUDA kernels are launched. Null by default.
SERRATE_EXPORT void *serrate_stream(const SerrateContext *context);
SERRATE_EXPORT void serrate_set_stream(SerrateContext *context, void *stream);

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

/// Fails the running call, unless it has failed already. Returns `status`.
SERRATE_EXPORT SerrateStatus serrate_fail(SerrateContext *context,
                                          SerrateStatus status,
                                          const char *message);

/// Says where the failure arose, as "file:line:column". The first call counts.
SERRATE_EXPORT void serrate_locate_error(SerrateContext *context,
                                         const char *location);

/// Why the last call failed, or "". Valid until the next call.
SERRATE_EXPORT const char *serrate_error_message(const SerrateContext *context);

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// A block of host memory aligned to 64 bytes, also for 0 bytes. Null means
/// that the context has failed with SERRATE_OUT_OF_MEMORY.
SERRATE_EXPORT void *serrate_allocate(SerrateContext *context, int64_t bytes);

/// Returns a block to the pool of the context that it came from. Ignores null.
SERRATE_EXPORT void serrate_free(SerrateContext *context, void *block);

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

typedef SerrateStatus (*SerrateLoopBody)(const void *closure, int64_t begin,
                                         int64_t end);

/// Runs `body`, which must not fail, on ranges that together are [0, count).
/// It uses as many of the context's threads as pays for work that takes as long
/// as copying `bytes`.
SERRATE_EXPORT void serrate_cpu_parallel_for(SerrateContext *context,
                                             int64_t count, int64_t bytes,
                                             SerrateLoopBody body,
                                             const void *closure);

/// Charges the time since the last mark, or since the call began, to an op.
/// Both strings must outlive the context.
SERRATE_EXPORT void serrate_profile_mark(SerrateContext *context,
                                         const char *op, const char *location);

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

/// c[p][i][j] = (accumulate ? c[p][i][j] : 0) + sum of a[p][i][l] * b[p][l][j],
/// for SERRATE_F32 or SERRATE_F64. `descriptor` is
///
///   m, n, k,
///   a's strides for i and l, b's for l and j, c's for i and j,
///   the number of batch dimensions, and for each: size, a's stride, b's, c's
///
/// Strides count elements, and need not be 1. A batch dimension whose stride in
/// c is 0 is summed over.
SERRATE_EXPORT SerrateStatus serrate_cpu_gemm(SerrateContext *context,
                                              SerrateElementType type,
                                              const int64_t *descriptor,
                                              const void *a, const void *b,
                                              void *c, int32_t accumulate);

/// One small product of serrate_cpu_gemm, on the calling thread, which may be
/// any. `descriptor` has c's strides, of which that for j must be 1, and then
/// the most rows that `b` can have. `packed` may be null. If many products read
/// the start of one `b`, it keeps that packed: it has room for 64 bytes, of
/// which the first 8 start as zero, and for those rows in whole 256 bytes.
SERRATE_EXPORT void serrate_cpu_tile_product(SerrateElementType type,
                                             const int64_t *descriptor,
                                             const void *a, const void *b,
                                             void *c, int32_t accumulate,
                                             void *packed);

/// One line of `serrate.sort`, on the calling thread, which may be any. The
/// entries of all three arrays lie `stride` apart. `scratch` has 32 bytes for
/// each of the `size` entries, of which `first` are given.
SERRATE_EXPORT void serrate_cpu_sort(SerrateElementType type,
                                     int32_t descending, int64_t size,
                                     int64_t first, int64_t stride,
                                     const void *input, void *sorted,
                                     int64_t *order, void *scratch);

/// Adds to the count below. A gemm does that itself, so this is for the
/// contractions that a program computes in another way.
SERRATE_EXPORT void serrate_count_multiply_adds(SerrateContext *context,
                                                int64_t count);

/// Twice the multiply-adds of this device's last serrate_call.
SERRATE_EXPORT double serrate_contraction_flops(const SerrateContext *context);

//===----------------------------------------------------------------------===//
// Collectives
//
// An axis list is the number of axes, then a stride and a size for each, major
// first. A device's coordinate on an axis is device / stride % size. The
// devices that differ only on the listed axes form a group, and a dimension is
// split among them into nested chunks, one axis after another.
//
// Every device calls the same collectives in the same order. Inputs and outputs
// don't overlap, and the caller allocates both.
//===----------------------------------------------------------------------===//

/// Combines `count` buffers over each group, in the order of its devices.
/// Buffer i has `descriptor[3 * i]` elements of type `descriptor[3 * i + 1]`,
/// and the combiner `descriptor[3 * i + 2]`. An output may be its own input.
SERRATE_EXPORT SerrateStatus serrate_all_reduce(
    SerrateContext *context, const int64_t *axes, int64_t count,
    const int64_t *descriptor, const void *const *inputs, void *const *outputs);

/// Combines `input`, of `shape`, and keeps this device's chunk of `dimension`.
SERRATE_EXPORT SerrateStatus serrate_reduce_scatter(
    SerrateContext *context, const int64_t *axes, SerrateElementType type,
    SerrateCombiner combiner, int64_t rank, const int64_t *shape,
    int64_t dimension, const void *input, void *output);

/// Joins the group's chunks of `dimension` into `output`, of `shape`.
SERRATE_EXPORT SerrateStatus
serrate_all_gather(SerrateContext *context, const int64_t *axes,
                   int64_t elementBytes, int64_t rank, const int64_t *shape,
                   int64_t dimension, const void *input, void *output);

/// The group holds a tensor of `shape`, chunked along `gatherDimension` on
/// entry and along `splitDimension` on return.
SERRATE_EXPORT SerrateStatus serrate_all_to_all(
    SerrateContext *context, const int64_t *axes, int64_t elementBytes,
    int64_t rank, const int64_t *shape, int64_t gatherDimension,
    int64_t splitDimension, const void *input, void *output);

/// The device whose index over `fromAxes` is i sends `input` to the one of its
/// group whose index over `toAxes` is i. Both lists cover the same axes.
SERRATE_EXPORT SerrateStatus serrate_permute(
    SerrateContext *context, const int64_t *fromAxes, const int64_t *toAxes,
    const void *input, int64_t inputBytes, void *output, int64_t outputBytes);

/// `input` holds `sent[i]` rows for the i-th device of the group, for each in
/// turn, and `output` likewise gets `received[i]` rows from it. The counts must
/// add up to `inputRows` and `outputRows`.
SERRATE_EXPORT SerrateStatus
serrate_route(SerrateContext *context, const int64_t *axes, int64_t rowBytes,
              const int64_t *sent, const void *input, int64_t inputRows,
              const int64_t *received, void *output, int64_t outputRows);

/// A cut says which range of one dimension each device has. It is the seven
/// fields below, then an axis list. With SERRATE_CUT_HAS_OWNERS, a count and so
/// many coordinates follow: along each of the first axes, the one that has all.
enum {
  /// The sum of those SERRATE_CUT_IS_ and SERRATE_CUT_HAS_ flags that apply.
  SERRATE_CUT_FLAGS = 0,
  /// For a jagged cut, the address of one int64_t per device of the group: the
  /// number of rows that it has. 0 means nested chunks.
  SERRATE_CUT_COUNTS = 1,
  /// With a window, what is cut is another dimension, of ROWS entries. Its rows
  /// [b, e) stand for the indices from b * SCALE + OFFSET up to e * SCALE +
  /// OFFSET + HALO, both divided by DIVISOR, rounded up, and clipped.
  SERRATE_CUT_ROWS = 2,
  SERRATE_CUT_SCALE = 3,
  SERRATE_CUT_OFFSET = 4,
  SERRATE_CUT_HALO = 5,
  SERRATE_CUT_DIVISOR = 6,
  SERRATE_CUT_AXES = 7
};
enum {
  SERRATE_CUT_IS_FENCEPOSTS = 1,
  SERRATE_CUT_HAS_WINDOW = 2,
  SERRATE_CUT_HAS_OWNERS = 4
};

/// Sets `range` to the begin and the length of this device's part of a
/// dimension of `size`. It doesn't communicate.
SERRATE_EXPORT void serrate_shard_range(const SerrateContext *context,
                                        int64_t size, const int64_t *cut,
                                        int64_t *range);

/// Moves a tensor of `shape` between two layouts, each `rank` cuts end to end.
/// Replicas along `spreadAxes`, which `fromCuts` doesn't use, share the
/// sending.
SERRATE_EXPORT SerrateStatus serrate_exchange(
    SerrateContext *context, int64_t elementBytes, int64_t rank,
    const int64_t *shape, const int64_t *fromCuts, const int64_t *toCuts,
    const int64_t *spreadAxes, const void *input, void *output);

/// Lets the next collective go on after its call has returned, on the host or
/// on a GPU. Its buffers must stay untouched until it has been awaited. Any
/// collective without this first awaits all.
SERRATE_EXPORT void serrate_overlap_next(SerrateContext *context);

/// Awaits all such collectives but the last `remaining`.
SERRATE_EXPORT SerrateStatus serrate_await(SerrateContext *context,
                                           int64_t remaining);

/// What this device's collectives have sent in its last serrate_call.
SERRATE_EXPORT double serrate_bytes_sent(const SerrateContext *context);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif // SERRATE_RUNTIME_RUNTIME_H
