//===- Rows.cu - Numbering, selecting and joining rows on CUDA ------------===//

#include "Runtime/Cuda/Tile.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cuda {
namespace {

SERRATE_KERNEL(4)
positionsKernel(Launch launch, Positions problem, Tiling tiling) {
  __shared__ Tile tile;
  checkOffsets(launch, 0, problem.check());
  if (tiling.isBlockIdle())
    return;
  Span positions = tiling.blockPositions();
  findRows(tile, problem.offsets, positions);
  for (int64_t at = positions.begin + threadIndex(); at < positions.end;
       at += kBlockThreads) {
    int64_t row = tile[static_cast<int>(at - positions.begin)];
    int64_t place = greater<int64_t>(placeInRow(problem.offsets, row, at), 0);
    if (problem.isWide)
      static_cast<int64_t *>(problem.result)[at] = place;
    else
      static_cast<int32_t *>(problem.result)[at] = static_cast<int32_t>(place);
  }
}

SERRATE_KERNEL(4)
selectKernel(Launch launch, JaggedSelect select, Tiling tiling) {
  const Jagged &source = select.source;
  gatherTile(tiling, select.into, select.result,
             [&](int64_t resultRow, int64_t place) -> const char * {
               int64_t row = select.row(resultRow);
               if (place >= select.width || row < 0 || row >= source.rows())
                 return nullptr;
               Span span = clampedRow(source.offsets, row, source.total);
               place = addSaturating(place, select.start(resultRow));
               if (place < 0 || place >= span.end - span.begin)
                 return nullptr;
               return source.values +
                      (span.begin + place) * select.positionBytes;
             });
  checkOffsets(launch, 0, source.check());
  checkEntries(launch, 1, select, select.rows.count);
  checkOffsets(launch, 2, select.checkInto());
}

SERRATE_KERNEL(4)
concatKernel(Launch launch, JaggedConcat concat, Tiling tiling) {
  const Jagged &first = concat.first;
  const Jagged &second = concat.second;
  gatherTile(tiling, concat.joined(), concat.result,
             [&](int64_t row, int64_t place) -> const char * {
               Span span = clampedRow(first.offsets, row, first.total);
               const char *values = first.values;
               if (place >= span.end - span.begin) {
                 place -= span.end - span.begin;
                 span = clampedRow(second.offsets, row, second.total);
                 values = second.values;
               }
               if (place >= span.end - span.begin)
                 return nullptr;
               return values + (span.begin + place) * concat.positionBytes;
             });
  checkOffsets(launch, 0, first.check());
  checkOffsets(launch, 1, second.check(Operand::SecondOffsets));
  if (blockIndex() == 0 && threadIndex() == 0)
    if (Fault fault = findOverfill(concat))
      recordFault(launch, 2, 0, fault);
}

} // namespace

SerrateStatus run(SerrateContext &context, const Positions &problem) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  int bytes = problem.isWide ? 8 : 4;
  Tiling tiling(*device, problem.total, bytes, problem.offsets.count, bytes);
  return device->launch(
      gridFor(*device, tiling.blocks(), problem.offsets.count), positionsKernel,
      problem, tiling);
}

SerrateStatus run(SerrateContext &context, const JaggedSelect &problem) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  Tiling tiling(*device, problem.resultTotal, problem.positionBytes,
                problem.into.count,
                commonAlignment(problem.source.values, problem.result,
                                problem.positionBytes));
  int64_t entries = greater(problem.into.count, problem.source.offsets.count);
  return device->launch(gridFor(*device, tiling.blocks(), entries),
                        selectKernel, problem, tiling);
}

SerrateStatus run(SerrateContext &context, const JaggedConcat &problem) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  int64_t entries = problem.first.offsets.count;
  Tiling tiling(*device, problem.resultTotal, problem.positionBytes, entries,
                commonAlignment(problem.first.values, problem.second.values,
                                problem.result, problem.positionBytes));
  return device->launch(gridFor(*device, tiling.blocks(), entries),
                        concatKernel, problem, tiling);
}

} // namespace serrate::runtime::cuda
