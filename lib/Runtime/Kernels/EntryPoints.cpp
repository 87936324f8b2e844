//===- EntryPoints.cpp - From the C ABI to the kernels --------------------===//

#include "Runtime/Elements.h"
#include "Runtime/Kernels/Arguments.h"

using namespace serrate::runtime;

namespace {

/// Repeats the low `elementBytes` bytes of `bits`, with a period of one byte if
/// they are all the same.
Pattern repeat(uint64_t bits, int64_t elementBytes) {
  Pattern element{bits, static_cast<int>(clamp<int64_t>(elementBytes, 1, 8))};
  Pattern repeated;
  for (int i = 0; i < 8; ++i) {
    repeated.bits |= uint64_t{static_cast<uint8_t>(element.byteAt(i))} << 8 * i;
    if (element.byteAt(i) != element.byteAt(0))
      repeated.period = element.period;
  }
  return repeated;
}

Nesting readNesting(Arguments &arguments, const void *values,
                    const void *padded, int64_t total, int64_t positionBytes,
                    int64_t levels, const void *const *offsets,
                    const int64_t *offsetCounts, const int64_t *widths,
                    int64_t offsetBytes) {
  Nesting nesting{};
  bool hasLevels = levels >= 1 && levels <= kMaxLevels;
  arguments.require(hasLevels, "the number of levels", "1 to 5", levels);
  if (!hasLevels)
    return nesting;
  nesting.levels = static_cast<int>(levels);
  nesting.total = arguments.size("the total", total);
  nesting.positionBytes = positionBytes;
  for (int level = 0; level < kMaxLevels; ++level)
    nesting.widths[level] = 1;
  for (int level = 0; level < levels; ++level) {
    nesting.offsets[level] =
        arguments.offsets(offsets[level], offsetCounts[level], offsetBytes);
    nesting.widths[level] = arguments.size("a width", widths[level]);
  }
  arguments.tensor("the values", values, {total, positionBytes});
  const int64_t *w = nesting.widths;
  int64_t rows = nesting.offsets[0].count - 1;
  nesting.paddedBytes =
      arguments.tensor("the padded tensor", padded,
                       {rows, w[0], w[1], w[2], w[3], w[4], positionBytes});
  return nesting;
}

SerrateStatus cumsum(Processor target, SerrateContext *context, int64_t mode,
                     const void *input, int64_t rows, int64_t columns,
                     int64_t elementBytes, const int64_t *bases,
                     int64_t originRow, int64_t originColumn, void *result) {
  Arguments arguments(target, context, "cumsum");
  arguments.require(mode >= SERRATE_CUMSUM_COMPLETE &&
                        mode <= SERRATE_CUMSUM_EXCLUSIVE,
                    "the mode", "0, 1 or 2", mode);
  Cumsum scan{input,
              result,
              arguments.size("the number of rows", rows),
              arguments.size("the number of columns", columns),
              arguments.isWide("an element", elementBytes),
              mode != SERRATE_CUMSUM_INCLUSIVE,
              mode != SERRATE_CUMSUM_EXCLUSIVE,
              bases,
              originRow,
              originColumn};
  arguments.tensor("the input", input, {rows, columns, elementBytes});
  int64_t resultColumns =
      addSaturating(columns, mode == SERRATE_CUMSUM_COMPLETE ? 1 : 0);
  arguments.tensor("the result", result, {rows, resultColumns, elementBytes});
  return arguments.run(scan);
}

SerrateStatus checkOffsets(Processor target, SerrateContext *context,
                           const void *offsets, int64_t count,
                           int64_t offsetBytes, int64_t base, int64_t limit,
                           int64_t firstIndex) {
  Arguments arguments(target, context, "check_offsets");
  return arguments.run(OffsetCheck{
      arguments.indices("the offsets", offsets, count, offsetBytes),
      arguments.limit("the limit", limit), Operand::Offsets, base, firstIndex});
}

SerrateStatus jaggedToPadded(Processor target, SerrateContext *context,
                             const void *values, int64_t total,
                             int64_t innerSize, int64_t elementBytes,
                             int64_t levels, const void *const *offsets,
                             const int64_t *offsetCounts, const int64_t *widths,
                             int64_t offsetBytes, uint64_t paddingBits,
                             void *padded) {
  Arguments arguments(target, context, "jagged_to_padded");
  return arguments.run(JaggedToPadded{
      readNesting(arguments, values, padded, total,
                  arguments.positionBytes(innerSize, elementBytes), levels,
                  offsets, offsetCounts, widths, offsetBytes),
      static_cast<const char *>(values), static_cast<char *>(padded),
      repeat(paddingBits, elementBytes)});
}

SerrateStatus paddedToJagged(Processor target, SerrateContext *context,
                             const void *padded, int64_t total,
                             int64_t innerSize, int64_t elementBytes,
                             int64_t levels, const void *const *offsets,
                             const int64_t *offsetCounts, const int64_t *widths,
                             int64_t offsetBytes, void *values) {
  Arguments arguments(target, context, "padded_to_jagged");
  return arguments.run(PaddedToJagged{
      readNesting(arguments, values, padded, total,
                  arguments.positionBytes(innerSize, elementBytes), levels,
                  offsets, offsetCounts, widths, offsetBytes),
      static_cast<const char *>(padded), static_cast<char *>(values)});
}

SerrateStatus segmentReduce(Processor target, SerrateContext *context,
                            int64_t combiner, int64_t type, const void *values,
                            int64_t total, int64_t innerSize,
                            const void *offsets, int64_t offsetCount,
                            int64_t offsetBytes, int64_t width, void *result) {
  Arguments arguments(target, context, "segment_reduce");
  arguments.require(combiner >= SERRATE_SUM && combiner <= SERRATE_MIN,
                    "the combiner", "0 to 3", combiner);
  arguments.require(isElementType(type), "the element type", "0 to 8", type);
  auto elementType = static_cast<SerrateElementType>(type);
  int64_t positionBytes =
      arguments.positionBytes(innerSize, getElementBytes(elementType));
  Jagged source =
      arguments.jagged(values, total, positionBytes,
                       arguments.offsets(offsets, offsetCount, offsetBytes));
  arguments.tensor("the result", result, {source.rows(), positionBytes});
  return arguments.run(SegmentReduce{
      source, innerSize, arguments.limit("the width", width),
      static_cast<SerrateCombiner>(combiner), elementType, result});
}

SerrateStatus positions(Processor target, SerrateContext *context,
                        const void *offsets, int64_t offsetCount,
                        int64_t offsetBytes, int64_t total, int64_t resultBytes,
                        void *result) {
  Arguments arguments(target, context, "positions");
  Positions problem{arguments.offsets(offsets, offsetCount, offsetBytes),
                    arguments.size("the total", total),
                    arguments.isWide("a position", resultBytes), result};
  arguments.tensor("the result", result, {total, resultBytes});
  return arguments.run(problem);
}

SerrateStatus jaggedSelect(Processor target, SerrateContext *context,
                           const void *values, int64_t total, int64_t innerSize,
                           int64_t elementBytes, const void *offsets,
                           int64_t offsetCount, int64_t offsetBytes,
                           const void *rows, int64_t rowBytes,
                           const void *starts, int64_t startBytes,
                           int64_t width, const void *into, int64_t intoCount,
                           int64_t intoBytes, int64_t resultTotal,
                           void *result) {
  Arguments arguments(target, context, "jagged_select");
  int64_t positionBytes = arguments.positionBytes(innerSize, elementBytes);
  Jagged source =
      arguments.jagged(values, total, positionBytes,
                       arguments.offsets(offsets, offsetCount, offsetBytes));
  Indices resultOffsets = arguments.offsets(into, intoCount, intoBytes);
  int64_t resultRows = resultOffsets.count - 1;
  arguments.require(rows || resultRows <= source.rows(),
                    "the result's number of rows",
                    "at most the source's, if none are selected", resultRows);
  arguments.tensor(
      "the result", result,
      {arguments.size("the result's total", resultTotal), positionBytes});
  return arguments.run(JaggedSelect{
      source, positionBytes,
      arguments.optionalIndices("the selected rows", rows, resultRows,
                                rowBytes),
      arguments.optionalIndices("the starts", starts, resultRows, startBytes),
      arguments.limit("the width", width), resultOffsets, resultTotal,
      static_cast<char *>(result)});
}

SerrateStatus jaggedConcat(Processor target, SerrateContext *context,
                           const void *firstValues, int64_t firstTotal,
                           const void *firstOffsets, const void *secondValues,
                           int64_t secondTotal, const void *secondOffsets,
                           int64_t offsetCount, int64_t offsetBytes,
                           int64_t innerSize, int64_t elementBytes,
                           int64_t resultTotal, void *result) {
  Arguments arguments(target, context, "jagged_concat");
  int64_t positionBytes = arguments.positionBytes(innerSize, elementBytes);
  arguments.tensor(
      "the result", result,
      {arguments.size("the result's total", resultTotal), positionBytes});
  return arguments.run(JaggedConcat{
      arguments.jagged(
          firstValues, firstTotal, positionBytes,
          arguments.offsets(firstOffsets, offsetCount, offsetBytes)),
      arguments.jagged(
          secondValues, secondTotal, positionBytes,
          arguments.offsets(secondOffsets, offsetCount, offsetBytes)),
      positionBytes, resultTotal, static_cast<char *>(result)});
}

} // namespace

SerrateStatus serrate_cpu_cumsum(SerrateContext *context, int64_t mode,
                                 const void *input, int64_t rows,
                                 int64_t columns, int64_t elementBytes,
                                 const int64_t *bases, int64_t originRow,
                                 int64_t originColumn, void *result) {
  return cumsum(Processor::Cpu, context, mode, input, rows, columns,
                elementBytes, bases, originRow, originColumn, result);
}

SerrateStatus serrate_cuda_cumsum(SerrateContext *context, int64_t mode,
                                  const void *input, int64_t rows,
                                  int64_t columns, int64_t elementBytes,
                                  const int64_t *bases, int64_t originRow,
                                  int64_t originColumn, void *result) {
  return cumsum(Processor::Cuda, context, mode, input, rows, columns,
                elementBytes, bases, originRow, originColumn, result);
}

SerrateStatus serrate_cpu_check_offsets(SerrateContext *context,
                                        const void *offsets, int64_t count,
                                        int64_t offsetBytes, int64_t base,
                                        int64_t limit, int64_t firstIndex) {
  return checkOffsets(Processor::Cpu, context, offsets, count, offsetBytes,
                      base, limit, firstIndex);
}

SerrateStatus serrate_cuda_check_offsets(SerrateContext *context,
                                         const void *offsets, int64_t count,
                                         int64_t offsetBytes, int64_t base,
                                         int64_t limit, int64_t firstIndex) {
  return checkOffsets(Processor::Cuda, context, offsets, count, offsetBytes,
                      base, limit, firstIndex);
}

SerrateStatus serrate_cpu_jagged_to_padded(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, uint64_t paddingBits,
    void *padded) {
  return jaggedToPadded(Processor::Cpu, context, values, total, innerSize,
                        elementBytes, levels, offsets, offsetCounts, widths,
                        offsetBytes, paddingBits, padded);
}

SerrateStatus serrate_cuda_jagged_to_padded(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, uint64_t paddingBits,
    void *padded) {
  return jaggedToPadded(Processor::Cuda, context, values, total, innerSize,
                        elementBytes, levels, offsets, offsetCounts, widths,
                        offsetBytes, paddingBits, padded);
}

SerrateStatus serrate_cpu_padded_to_jagged(
    SerrateContext *context, const void *padded, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, void *values) {
  return paddedToJagged(Processor::Cpu, context, padded, total, innerSize,
                        elementBytes, levels, offsets, offsetCounts, widths,
                        offsetBytes, values);
}

SerrateStatus serrate_cuda_padded_to_jagged(
    SerrateContext *context, const void *padded, int64_t total,
    int64_t innerSize, int64_t elementBytes, int64_t levels,
    const void *const *offsets, const int64_t *offsetCounts,
    const int64_t *widths, int64_t offsetBytes, void *values) {
  return paddedToJagged(Processor::Cuda, context, padded, total, innerSize,
                        elementBytes, levels, offsets, offsetCounts, widths,
                        offsetBytes, values);
}

SerrateStatus serrate_cpu_segment_reduce(
    SerrateContext *context, int64_t combiner, int64_t type, const void *values,
    int64_t total, int64_t innerSize, const void *offsets, int64_t offsetCount,
    int64_t offsetBytes, int64_t width, void *result) {
  return segmentReduce(Processor::Cpu, context, combiner, type, values, total,
                       innerSize, offsets, offsetCount, offsetBytes, width,
                       result);
}

SerrateStatus serrate_cuda_segment_reduce(
    SerrateContext *context, int64_t combiner, int64_t type, const void *values,
    int64_t total, int64_t innerSize, const void *offsets, int64_t offsetCount,
    int64_t offsetBytes, int64_t width, void *result) {
  return segmentReduce(Processor::Cuda, context, combiner, type, values, total,
                       innerSize, offsets, offsetCount, offsetBytes, width,
                       result);
}

SerrateStatus serrate_cpu_positions(SerrateContext *context,
                                    const void *offsets, int64_t offsetCount,
                                    int64_t offsetBytes, int64_t total,
                                    int64_t resultBytes, void *result) {
  return positions(Processor::Cpu, context, offsets, offsetCount, offsetBytes,
                   total, resultBytes, result);
}

SerrateStatus serrate_cuda_positions(SerrateContext *context,
                                     const void *offsets, int64_t offsetCount,
                                     int64_t offsetBytes, int64_t total,
                                     int64_t resultBytes, void *result) {
  return positions(Processor::Cuda, context, offsets, offsetCount, offsetBytes,
                   total, resultBytes, result);
}

SerrateStatus serrate_cpu_jagged_select(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, const void *offsets,
    int64_t offsetCount, int64_t offsetBytes, const void *rows,
    int64_t rowBytes, const void *starts, int64_t startBytes, int64_t width,
    const void *into, int64_t intoCount, int64_t intoBytes, int64_t resultTotal,
    void *result) {
  return jaggedSelect(Processor::Cpu, context, values, total, innerSize,
                      elementBytes, offsets, offsetCount, offsetBytes, rows,
                      rowBytes, starts, startBytes, width, into, intoCount,
                      intoBytes, resultTotal, result);
}

SerrateStatus serrate_cuda_jagged_select(
    SerrateContext *context, const void *values, int64_t total,
    int64_t innerSize, int64_t elementBytes, const void *offsets,
    int64_t offsetCount, int64_t offsetBytes, const void *rows,
    int64_t rowBytes, const void *starts, int64_t startBytes, int64_t width,
    const void *into, int64_t intoCount, int64_t intoBytes, int64_t resultTotal,
    void *result) {
  return jaggedSelect(Processor::Cuda, context, values, total, innerSize,
                      elementBytes, offsets, offsetCount, offsetBytes, rows,
                      rowBytes, starts, startBytes, width, into, intoCount,
                      intoBytes, resultTotal, result);
}

SerrateStatus serrate_cpu_jagged_concat(
    SerrateContext *context, const void *firstValues, int64_t firstTotal,
    const void *firstOffsets, const void *secondValues, int64_t secondTotal,
    const void *secondOffsets, int64_t offsetCount, int64_t offsetBytes,
    int64_t innerSize, int64_t elementBytes, int64_t resultTotal,
    void *result) {
  return jaggedConcat(Processor::Cpu, context, firstValues, firstTotal,
                      firstOffsets, secondValues, secondTotal, secondOffsets,
                      offsetCount, offsetBytes, innerSize, elementBytes,
                      resultTotal, result);
}

SerrateStatus serrate_cuda_jagged_concat(
    SerrateContext *context, const void *firstValues, int64_t firstTotal,
    const void *firstOffsets, const void *secondValues, int64_t secondTotal,
    const void *secondOffsets, int64_t offsetCount, int64_t offsetBytes,
    int64_t innerSize, int64_t elementBytes, int64_t resultTotal,
    void *result) {
  return jaggedConcat(Processor::Cuda, context, firstValues, firstTotal,
                      firstOffsets, secondValues, secondTotal, secondOffsets,
                      offsetCount, offsetBytes, innerSize, elementBytes,
                      resultTotal, result);
}
