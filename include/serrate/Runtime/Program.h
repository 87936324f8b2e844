//===- Program.h - Calling what `serrate compile` has made --------*- C -*-===//
//
// Each device finds or cuts its shards of the arguments, calls serrate_run, and
// frees the data of its results with serrate_free.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_RUNTIME_PROGRAM_H
#define SERRATE_RUNTIME_PROGRAM_H

#include "serrate/Runtime/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SerrateProgram {
  /// The SERRATE_ABI_VERSION that it was compiled for. This stays the first.
  int64_t abiVersion;
  int64_t deviceCount;
  int64_t argumentCount;
  int64_t resultCount;
  /// Types and shardings, in a form that only the runtime reads.
  const int64_t *signature;
  SerrateEntryPoint entry;
} SerrateProgram;

/// One device's box of a tensor.
typedef struct SerrateShard {
  SerrateTensor local;
  /// Where the box begins in the whole tensor.
  int64_t offset[SERRATE_MAX_RANK];
  int64_t globalShape[SERRATE_MAX_RANK];
} SerrateShard;

/// Fills in all of `shard` except its data, for the context's device.
///
/// `wholes` describes every argument of the program as a whole. What is read of
/// it is the shape of this argument, if it has dynamic sizes, and the shape and
/// data of the offsets or lengths by whose rows it is cut. If neither applies,
/// it may be null.
SERRATE_EXPORT SerrateStatus serrate_locate_argument(
    SerrateContext *context, const SerrateProgram *program, int64_t index,
    const SerrateTensor *wholes, SerrateShard *shard);

/// Also copies the shard out of `wholes[index]`, into a block of host memory
/// from serrate_allocate, in the state that a `partial` or `local` sharding
/// asks.
SERRATE_EXPORT SerrateStatus serrate_split_argument(
    SerrateContext *context, const SerrateProgram *program, int64_t index,
    const SerrateTensor *wholes, SerrateShard *shard);

/// Checks the arguments' shapes and runs the program, as every device must. It
/// sets only `local` in each of `results`. Errors are as for serrate_call.
SERRATE_EXPORT SerrateStatus serrate_run(SerrateContext *context,
                                         const SerrateProgram *program,
                                         const SerrateShard *arguments,
                                         SerrateShard *results);

/// Fills in the offset and the global shape of a result of serrate_run. These
/// may depend on the other devices' data, so every device must call this.
SERRATE_EXPORT SerrateStatus
serrate_locate_result(SerrateContext *context, const SerrateProgram *program,
                      int64_t index, SerrateShard *shard);

#ifdef __cplusplus
}
#endif

#endif // SERRATE_RUNTIME_PROGRAM_H
