//===- Tile.h - Writing a jagged result tile by tile ------------*- C++ -*-===//
//
// Each block writes an equal share of the result, however uneven the rows are.
// To learn which row each of its positions is in, it searches the offsets for
// its two ends only, marks where the rows between them start, and takes a
// running maximum. For offsets [0, 3, 3, 5, 9] and positions 2 to 6:
//
//   marks  0 2 . 3 .
//   rows   0 2 2 3 3
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_TILE_H
#define SERRATE_LIB_RUNTIME_CUDA_TILE_H

#include "Runtime/Cuda/Primitives.h"

namespace serrate::runtime::cuda {

constexpr int kThreadPositions = 8;
constexpr int kTilePositions = kThreadPositions * kBlockThreads;

/// A block's shared memory. It holds a row for each position, and then an
/// address.
struct Tile {
  /// The gaps keep neighbouring threads' runs in different banks.
  SERRATE_DEVICE long long &operator[](int i) {
    return entries[i + i / kThreadPositions];
  }

  long long entries[kTilePositions + kBlockThreads];
  long long warpMaxima[kBlockWarps];
  int64_t endRows[2];
};

/// How a result is cut into tiles. A unit is what one access moves.
struct Tiling {
  Tiling(const Device &device, int64_t positions, int64_t positionBytes,
         int64_t rows, int unitBytes)
      : unitBytes(unitBytes), positionUnits(positionBytes / unitBytes),
        units(positions * (positionBytes / unitBytes)) {
    constexpr int64_t kTileBytes = int64_t{128} * kBlockThreads;
    // Where most rows are empty, the offsets are the larger part of the work.
    int64_t tiles = greater(device.busyBlocks, rows / (4 * kTilePositions));
    tileUnits = clamp<int64_t>(divideUp(units, tiles), kBlockThreads,
                               kTileBytes / unitBytes);
    if (tileUnits >= positionUnits.value)
      tileUnits =
          lesser<int64_t>(tileUnits / positionUnits.value, kTilePositions) *
          positionUnits.value;
  }

  int64_t blocks() const { return divideUp(units, tileUnits); }

  /// This block's units. There are none if it only checks offsets.
  SERRATE_DEVICE Span blockUnits() const {
    int64_t begin = lesser(blockIndex() * tileUnits, units);
    return {begin, lesser(begin + tileUnits, units)};
  }
  SERRATE_DEVICE bool isBlockIdle() const {
    return blockIndex() * tileUnits >= units;
  }
  SERRATE_DEVICE Span blockPositions() const {
    Span span = blockUnits();
    return {positionUnits.quotient(span.begin),
            positionUnits.quotient(span.end - 1) + 1};
  }

  int unitBytes;
  Divisor positionUnits;
  int64_t units;
  int64_t tileUnits;
};

/// The last row that starts at or before `position`, or -1. A warp searches
/// together, 32 ways at a time.
template <typename Offsets>
SERRATE_DEVICE int64_t searchRow(const Offsets &offsets, int64_t position) {
  int64_t low = 0;
  for (int64_t high = offsets.count - 1; low < high;) {
    int64_t step = (high - low + kWarpThreads - 1) / kWarpThreads;
    int64_t probe = low + (laneIndex() + 1) * step - 1;
    int below = __popc(
        __ballot_sync(kWholeWarp, probe < high && offsets[probe] <= position));
    low += below * step;
    high = lesser(high, low + step - 1);
  }
  return low - 1;
}

/// Replaces each of the first `count` entries by the largest up to it.
SERRATE_DEVICE void takeRunningMaximum(Tile &tile, int count) {
  int first = threadIndex() * kThreadPositions;
  int last = lesser(first + kThreadPositions, count);
  long long largest = -1;
  for (int i = first; i < last; ++i)
    largest = greater(largest, tile[i]);
  // A lane with no neighbour gets its own value back, which changes nothing.
  for (int distance = 1; distance < kWarpThreads; distance *= 2)
    largest = greater(largest, __shfl_up_sync(kWholeWarp, largest, distance));
  if (laneIndex() == kWarpThreads - 1)
    tile.warpMaxima[warpIndex()] = largest;
  largest = __shfl_up_sync(kWholeWarp, largest, 1);
  if (laneIndex() == 0)
    largest = -1;
  __syncthreads();
  for (int warp = 0; warp < warpIndex(); ++warp)
    largest = greater(largest, tile.warpMaxima[warp]);
  for (int i = first; i < last; ++i)
    tile[i] = largest = greater(largest, tile[i]);
  __syncthreads();
}

/// Fills `tile` with the last row that starts at or before each of `positions`,
/// or -1, and returns the span of those rows.
template <typename Offsets>
SERRATE_DEVICE Span findRows(Tile &tile, const Offsets &offsets,
                             Span positions) {
  int count = static_cast<int>(positions.end - positions.begin);
  for (int i = threadIndex(); i < count; i += kBlockThreads)
    tile[i] = -1;
  if (warpIndex() < 2) {
    int64_t row = searchRow(offsets, warpIndex() == 0 ? positions.begin
                                                      : positions.end - 1);
    if (laneIndex() == 0)
      tile.endRows[warpIndex()] = row;
  }
  __syncthreads();

  int64_t first = tile.endRows[0];
  int64_t last = greater(first, tile.endRows[1]);
  if (threadIndex() == 0)
    tile[0] = first;
  for (int64_t row = first + 1 + threadIndex(); row <= last;
       row += kBlockThreads) {
    int64_t start = offsets[row];
    // Only bad offsets make two rows mark one position.
    if (start > positions.begin && start < positions.end &&
        start < offsets[row + 1])
      atomicMax(&tile[static_cast<int>(start - positions.begin)],
                static_cast<long long>(row));
  }
  __syncthreads();
  takeRunningMaximum(tile, count);
  return {greater<int64_t>(first, 0), last + 1};
}

/// How far `position` is into `row`, or -1 if it is not in it.
template <typename Offsets>
SERRATE_DEVICE int64_t placeInRow(const Offsets &offsets, int64_t row,
                                  int64_t position) {
  if (row < 0)
    return -1;
  int64_t begin = offsets[row];
  int64_t end = offsets[row + 1];
  return begin >= 0 && begin <= position && position < end ? position - begin
                                                           : -1;
}

SERRATE_DEVICE void setSource(Tile &tile, int i, const char *source) {
  tile[i] = reinterpret_cast<long long>(source);
}

template <typename Unit>
SERRATE_DEVICE void copyUnits(Tile &tile, const Tiling &tiling, char *result) {
  constexpr int kInFlight = 4;
  Span units = tiling.blockUnits();
  int count = static_cast<int>(units.end - units.begin);
  int64_t skipped = tiling.positionUnits.remainder(units.begin);
  Unit *to = reinterpret_cast<Unit *>(result) + units.begin;
  for (int first = threadIndex(); first < count;
       first += kInFlight * kBlockThreads) {
    Unit loaded[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      int i = first + k * kBlockThreads;
      if (i >= count)
        continue;
      int64_t position = tiling.positionUnits.quotient(skipped + i);
      if (const auto *source =
              reinterpret_cast<const Unit *>(tile[static_cast<int>(position)]))
        loaded[k] = __ldg(
            source + (skipped + i - position * tiling.positionUnits.value));
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k)
      if (int i = first + k * kBlockThreads; i < count)
        to[i] = loaded[k];
  }
}

/// Copies each position from the source that was set for it, or zeros for null.
SERRATE_DEVICE void copyTile(Tile &tile, const Tiling &tiling, char *result) {
  __syncthreads();
  switch (tiling.unitBytes) {
  case 16:
    return copyUnits<uint4>(tile, tiling, result);
  case 8:
    return copyUnits<Word>(tile, tiling, result);
  case 4:
    return copyUnits<uint32_t>(tile, tiling, result);
  case 2:
    return copyUnits<uint16_t>(tile, tiling, result);
  default:
    return copyUnits<uint8_t>(tile, tiling, result);
  }
}

/// Writes this block's tile of a result whose rows `offsets` describes. Place j
/// of a row comes from `sourceOf(row, j)`.
template <typename Offsets, typename SourceOf>
SERRATE_DEVICE void gatherTile(const Tiling &tiling, const Offsets &offsets,
                               char *result, const SourceOf &sourceOf) {
  __shared__ Tile tile;
  if (tiling.isBlockIdle())
    return;
  Span positions = tiling.blockPositions();
  findRows(tile, offsets, positions);
  for (int i = threadIndex(); i < positions.end - positions.begin;
       i += kBlockThreads) {
    int64_t row = tile[i];
    int64_t place = placeInRow(offsets, row, positions.begin + i);
    setSource(tile, i, place < 0 ? nullptr : sourceOf(row, place));
  }
  copyTile(tile, tiling, result);
}

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_TILE_H
