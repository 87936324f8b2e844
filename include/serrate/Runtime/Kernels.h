//===- Kernels.h - The C ABI of the jagged kernels --------------*- C -*-===//
//
// Each kernel has a CPU and a CUDA form with one signature. Tensors are
// contiguous and row-major, may be null when they have no elements, and never
// overlap a result. Every element of a result is written, and no kernel goes
// out of bounds whatever its offsets hold. After an error a result holds
// unspecified values.
//
// The CUDA forms take tensors in device memory and only enqueue work on the
// context's stream. They return errors in their arguments at once, and errors
// in the data from the next serrate_cuda_synchronize.
//
// Offsets are signed integers of `offsetBytes` bytes, 4 or 8. Row b of a jagged
// tensor is values[offsets[b] : offsets[b + 1]]. It is an error for offsets to
// be negative, to decrease or to pass the end of what they index.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_RUNTIME_KERNELS_H
#define SERRATE_RUNTIME_KERNELS_H

#include "serrate/Runtime/Runtime.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// What a cumsum gives for [3, 0, 2].
enum {
  SERRATE_CUMSUM_COMPLETE = 0,  ///< [0, 3, 3, 5]
  SERRATE_CUMSUM_INCLUSIVE = 1, ///< [3, 3, 5]
  SERRATE_CUMSUM_EXCLUSIVE = 2  ///< [0, 3, 3]
};

enum {
  SERRATE_MAX_JAGGED_LEVELS = 5,
  /// As a limit or a width: there is none.
  SERRATE_UNLIMITED = -1
};

/// Scans each row of `input`, [rows, columns] of 4- or 8-byte signed integers.
///
/// A prefix that is stored and does not fit the type is an error. The last
/// three arguments place a shard in a larger scan, and affect only that check:
/// it judges bases[row] + prefix (`bases` may be null), while the wrapping
/// local prefix is stored, and its message counts from the given origin.
SERRATE_EXPORT SerrateStatus serrate_cpu_cumsum(
    SerrateContext *context, int64_t mode, const void *input, int64_t rows,
    int64_t columns, int64_t elementBytes, const int64_t *bases,
    int64_t originRow, int64_t originColumn, void *result);
SERRATE_EXPORT SerrateStatus serrate_cuda_cumsum(
    SerrateContext *context, int64_t mode, const void *input, int64_t rows,
    int64_t columns, int64_t elementBytes, const int64_t *bases,
    int64_t originRow, int64_t originColumn, void *result);

/// Fails at the first of `count` entries for which base + entry is negative,
/// decreases or passes `limit`, which may be SERRATE_UNLIMITED. The message
/// calls entry i `firstIndex + i`.
SERRATE_EXPORT SerrateStatus serrate_cpu_check_offsets(
    SerrateContext *context, const void *offsets, int64_t count,
    int64_t offsetBytes, int64_t base, int64_t limit, int64_t firstIndex);
SERRATE_EXPORT SerrateStatus serrate_cuda_check_offsets(
    SerrateContext *context, const void *offsets, int64_t count,
    int64_t offsetBytes, int64_t base, int64_t limit, int64_t firstIndex);

/// Pads `values`, [total, innerSize], to `padded`, [offsetCounts[0] - 1,
/// widths..., innerSize]. Longer rows lose their ends.
///
/// `offsets`, `offsetCounts` and `widths` are arrays in host memory with one
/// entry per level, outermost first. Elements have 1 to 8 bytes, and the
/// padding is the low `elementBytes` bytes of `paddingBits`.
SERRATE_EXPORT SerrateStatus serrate_cpu_jagged_to_padded(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, uint64_t paddingBits,
    void *padded);
SERRATE_EXPORT SerrateStatus serrate_cuda_jagged_to_padded(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, uint64_t paddingBits,
    void *padded);

/// The reverse of jagged_to_padded. Values with no source are zero.
SERRATE_EXPORT SerrateStatus serrate_cpu_padded_to_jagged(
    SerrateContext *context, const void *padded, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, void *values);
SERRATE_EXPORT SerrateStatus serrate_cuda_padded_to_jagged(
    SerrateContext *context, const void *padded, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, void *values);

/// Reduces each row of `values`, [total, innerSize], to one position of
/// `result`, [offsetCount - 1, innerSize]. Only a row's first `width` values
/// count, unless that is SERRATE_UNLIMITED.
///
/// `combiner` is SERRATE_SUM, SERRATE_AVG, SERRATE_MAX or SERRATE_MIN, and
/// `type` a SerrateElementType. An empty row gives 0 as its sum and mean, and
/// the identity as its maximum and minimum. f16 and bf16 accumulate in f32. A
/// sum of integers wraps, while their mean is exact and rounded towards zero.
SERRATE_EXPORT SerrateStatus serrate_cpu_segment_reduce(
    SerrateContext *context, int64_t combiner, int64_t type, const void *values,
    int64_t total, int64_t innerSize, const void *offsets, int64_t offsetCount,
    int64_t offsetBytes, int64_t width, void *result);
SERRATE_EXPORT SerrateStatus serrate_cuda_segment_reduce(
    SerrateContext *context, int64_t combiner, int64_t type, const void *values,
    int64_t total, int64_t innerSize, const void *offsets, int64_t offsetCount,
    int64_t offsetBytes, int64_t width, void *result);

/// Gives each of `total` values its position within its row, or 0 if it is in
/// none, as an integer of `resultBytes` bytes, 4 or 8.
SERRATE_EXPORT SerrateStatus serrate_cpu_positions(
    SerrateContext *context, const void *offsets, int64_t offsetCount,
    int64_t offsetBytes, int64_t total, int64_t resultBytes, void *result);
SERRATE_EXPORT SerrateStatus serrate_cuda_positions(
    SerrateContext *context, const void *offsets, int64_t offsetCount,
    int64_t offsetBytes, int64_t total, int64_t resultBytes, void *result);

/// Fills `result`, [resultTotal, innerSize], whose offsets are `into`, with a
/// part of a row of `values` for each of its rows:
///
///   result[into[b] + j] = values[offsets[rows[b]] + starts[b] + j]
///
/// Null `rows` are 0, 1, 2, ..., and null `starts` are zeros. The result is
/// zero where that lies outside the source row, where j is `width` or more
/// (unless that is SERRATE_UNLIMITED), and outside every row. A row that does
/// not exist is an error.
SERRATE_EXPORT SerrateStatus serrate_cpu_jagged_select(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, const void *offsets,
    int64_t offsetCount, int64_t offsetBytes, const void *rows,
    int64_t rowBytes, const void *starts, int64_t startBytes, int64_t width,
    const void *into, int64_t intoCount, int64_t intoBytes, int64_t resultTotal,
    void *result);
SERRATE_EXPORT SerrateStatus serrate_cuda_jagged_select(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, const void *offsets,
    int64_t offsetCount, int64_t offsetBytes, const void *rows,
    int64_t rowBytes, const void *starts, int64_t startBytes, int64_t width,
    const void *into, int64_t intoCount, int64_t intoBytes, int64_t resultTotal,
    void *result);

/// Makes each row of `result`, [resultTotal, innerSize], from that row of the
/// first tensor and then of the second. The rows are packed from position 0,
/// and zeros follow them. It is an error if they do not fit.
SERRATE_EXPORT SerrateStatus serrate_cpu_jagged_concat(
    SerrateContext *context, const void *firstValues, int64_t firstTotal,
    const void *firstOffsets, const void *secondValues, int64_t secondTotal,
    const void *secondOffsets, int64_t offsetCount, int64_t offsetBytes,
    int64_t innerSize, int64_t elementBytes, int64_t resultTotal, void *result);
SERRATE_EXPORT SerrateStatus serrate_cuda_jagged_concat(
    SerrateContext *context, const void *firstValues, int64_t firstTotal,
    const void *firstOffsets, const void *secondValues, int64_t secondTotal,
    const void *secondOffsets, int64_t offsetCount, int64_t offsetBytes,
    int64_t innerSize, int64_t elementBytes, int64_t resultTotal, void *result);

#ifdef __cplusplus
}
#endif

#endif // SERRATE_RUNTIME_KERNELS_H
