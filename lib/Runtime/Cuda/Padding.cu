//===- Padding.cu - Jagged to padded and back on CUDA ---------------------===//

#include "Runtime/Cuda/Tile.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cuda {
namespace {

template <bool IsNested>
SERRATE_DEVICE void checkLevels(const Launch &launch, const Nesting &nesting) {
#pragma unroll
  for (int level = 0; level < (IsNested ? kMaxLevels : 1); ++level)
    if (level < nesting.levels)
      checkOffsets(launch, level, nesting.check(level));
}

int64_t countOffsets(const Nesting &nesting) {
  int64_t count = 0;
  for (int level = 0; level < nesting.levels; ++level)
    count = greater(count, nesting.offsets[level].count);
  return count;
}

SERRATE_KERNEL(4)
checkKernel(Launch launch, OffsetCheck check) {
  checkOffsets(launch, 0, check);
}

//===----------------------------------------------------------------------===//
// Jagged to padded
//
// A *line* is an innermost row of the padded tensor. A thread makes each of its
// stores from one or more loads, so narrow values still get 16-byte stores.
//===----------------------------------------------------------------------===//

constexpr int kThreadStores = 4;

struct PaddingPlan {
  Indices innermost;
  int64_t stores;
  Divisor lineStores;
  /// The lines in one row of each level.
  Divisor rowLines[kMaxLevels];
};

/// The row of the innermost offsets that `line` shows, or -1 for padding.
SERRATE_DEVICE int64_t findInnermostRow(const Nesting &nesting,
                                        const PaddingPlan &plan, int64_t line) {
  int64_t row = plan.rowLines[0].quotient(line);
  line -= row * plan.rowLines[0].value;
#pragma unroll
  for (int level = 0; level + 1 < kMaxLevels; ++level) {
    if (level + 1 >= nesting.levels)
      break;
    Span children =
        clampedRow(nesting.offsets[level], row, nesting.extent(level));
    int64_t place = plan.rowLines[level + 1].quotient(line);
    line -= place * plan.rowLines[level + 1].value;
    row = children.begin + place;
    if (row >= children.end)
      return -1;
  }
  return row;
}

template <typename Load>
SERRATE_DEVICE Load paddingAt(const Pattern &padding, int64_t offset) {
  uint64_t words[2] = {padding.bits, padding.bits};
  if (sizeof(Load) == 1 && padding.period > 1)
    words[0] = static_cast<uint8_t>(padding.byteAt(offset));
  Load load;
  memcpy(static_cast<void *>(&load), words, sizeof load);
  return load;
}

template <typename Load, typename Store, bool IsNested>
SERRATE_KERNEL(sizeof(Store) / sizeof(Load) == 16 ? 2 : 4)
padKernel(Launch launch, JaggedToPadded problem, PaddingPlan plan) {
  constexpr int kLoadBytes = sizeof(Load);
  constexpr int kStoreBytes = sizeof(Store);
  constexpr int kLoads = kStoreBytes / kLoadBytes;
  const Nesting &nesting = problem.nesting;
  int64_t first = blockIndex() * kThreadStores * kBlockThreads + threadIndex();

  // Three passes, so that the loads of each are in flight together.
  Span sources[kThreadStores] = {};
#pragma unroll
  for (int k = 0; k < kThreadStores; ++k) {
    int64_t store = first + k * kBlockThreads;
    if (store >= plan.stores)
      continue;
    int64_t line = plan.lineStores.quotient(store);
    int64_t row = IsNested ? findInnermostRow(nesting, plan, line) : line;
    if (row < 0)
      continue;
    Span values = clampedRow(plan.innermost, row, nesting.total);
    sources[k] = {values.begin * nesting.positionBytes +
                      (store - line * plan.lineStores.value) * kStoreBytes,
                  values.end * nesting.positionBytes};
  }

  Load loads[kThreadStores][kLoads];
#pragma unroll
  for (int k = 0; k < kThreadStores; ++k) {
    int available = static_cast<int>(
        clamp<int64_t>(sources[k].end - sources[k].begin, 0, kStoreBytes));
#pragma unroll
    for (int i = 0; i < kLoads; ++i)
      loads[k][i] =
          i * kLoadBytes < available
              ? __ldg(reinterpret_cast<const Load *>(problem.values +
                                                     sources[k].begin) +
                      i)
              : paddingAt<Load>(kLoads > 1 ? Pattern{problem.padding.bits}
                                           : problem.padding,
                                first + k * kBlockThreads);
  }

#pragma unroll
  for (int k = 0; k < kThreadStores; ++k) {
    Store packed;
    memcpy(static_cast<void *>(&packed), loads[k], sizeof packed);
    if (int64_t store = first + k * kBlockThreads; store < plan.stores)
      reinterpret_cast<Store *>(problem.padded)[store] = packed;
  }
  checkLevels<IsNested>(launch, nesting);
}

template <typename Load, typename Store>
SerrateStatus launchPadding(Device &device, const JaggedToPadded &problem,
                            int64_t lineBytes) {
  constexpr int64_t kStoreBytes = sizeof(Store);
  const Nesting &nesting = problem.nesting;
  PaddingPlan plan{nesting.offsets[nesting.levels - 1],
                   nesting.paddedBytes / kStoreBytes,
                   Divisor(lineBytes / kStoreBytes),
                   {}};
  if (plan.stores > 0)
    for (int level = nesting.levels - 2; level >= 0; --level)
      plan.rowLines[level] =
          Divisor(plan.rowLines[level + 1].value * nesting.widths[level]);
  int64_t blocks = divideUp(plan.stores, kThreadStores * kBlockThreads);
  return device.launch(gridFor(device, blocks, countOffsets(nesting)),
                       nesting.levels > 1 ? padKernel<Load, Store, true>
                                          : padKernel<Load, Store, false>,
                       problem, plan);
}

template <typename Load>
SerrateStatus launchPadding(Device &device, const JaggedToPadded &problem,
                            int64_t lineBytes, bool hasWideStores) {
  return hasWideStores ? launchPadding<Load, uint4>(device, problem, lineBytes)
                       : launchPadding<Load, Load>(device, problem, lineBytes);
}

//===----------------------------------------------------------------------===//
// Padded to jagged
//===----------------------------------------------------------------------===//

SERRATE_KERNEL(4)
unpadKernel(Launch launch, PaddedToJagged problem, Tiling tiling) {
  const Nesting &nesting = problem.nesting;
  int64_t width = nesting.widths[0];
  gatherTile(tiling, nesting.offsets[0], problem.values,
             [&](int64_t row, int64_t place) {
               return place < width ? problem.padded + (row * width + place) *
                                                           nesting.positionBytes
                                    : nullptr;
             });
  checkLevels<false>(launch, nesting);
}

/// Where a position is, as far up the levels as it has been followed.
struct Ancestry {
  /// An item of the present level, or -1 if the position has no source.
  int64_t item;
  /// The position's offset within that item's part of the padded tensor.
  uint64_t offset;
};

/// Moves this thread's positions up to the rows of `offsets`, given that the
/// block's items lie in `items`. Returns where they lie now.
SERRATE_DEVICE Span ascend(Tile &tile, const Indices &offsets, int64_t width,
                           uint64_t itemBytes, Span items,
                           Ancestry (&positions)[kThreadPositions]) {
  Span rows{kUnlimited, 0};
  unsigned moved = 0;
  for (int64_t begin = items.begin; begin < items.end;
       begin += kTilePositions) {
    int64_t end = lesser(begin + kTilePositions, items.end);
    Span found = findRows(tile, offsets, {begin, end});
    rows = {lesser(rows.begin, found.begin), greater(rows.end, found.end)};
#pragma unroll
    for (int k = 0; k < kThreadPositions; ++k) {
      int64_t item = positions[k].item;
      if ((moved >> k & 1) != 0 || item < begin || item >= end)
        continue;
      moved |= 1U << k;
      int64_t row = tile[static_cast<int>(item - begin)];
      int64_t place = placeInRow(offsets, row, item);
      positions[k] = {place >= 0 && place < width ? row : -1,
                      positions[k].offset + place * itemBytes};
    }
    __syncthreads();
  }
  return rows;
}

SERRATE_KERNEL(2)
unpadNestedKernel(Launch launch, const __grid_constant__ PaddedToJagged problem,
                  Tiling tiling) {
  __shared__ Tile tile;
  const Nesting &nesting = problem.nesting;
  checkLevels<true>(launch, nesting);
  if (tiling.isBlockIdle())
    return;

  Span items = tiling.blockPositions();
  Ancestry positions[kThreadPositions];
#pragma unroll
  for (int k = 0; k < kThreadPositions; ++k) {
    int64_t position = items.begin + k * kBlockThreads + threadIndex();
    positions[k] = {position < items.end ? position : -1, 0};
  }
  uint64_t itemBytes = nesting.positionBytes;
  for (int level = nesting.levels - 1; level >= 0; --level) {
    items = ascend(tile, nesting.offsets[level], nesting.widths[level],
                   itemBytes, items, positions);
    itemBytes *= nesting.widths[level];
  }
#pragma unroll
  for (int k = 0; k < kThreadPositions; ++k)
    setSource(tile, k * kBlockThreads + threadIndex(),
              positions[k].item < 0
                  ? nullptr
                  : problem.padded + positions[k].item * itemBytes +
                        positions[k].offset);
  copyTile(tile, tiling, problem.values);
}

} // namespace

SerrateStatus run(SerrateContext &context, const OffsetCheck &check) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  return device->launch(gridFor(*device, 0, check.offsets.count), checkKernel,
                        check);
}

SerrateStatus run(SerrateContext &context, const JaggedToPadded &problem) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  const Nesting &nesting = problem.nesting;
  int64_t lineBytes =
      nesting.paddedBytes == 0
          ? 0
          : nesting.widths[nesting.levels - 1] * nesting.positionBytes;
  int loadBytes =
      commonAlignment(problem.values, problem.padded, nesting.positionBytes);
  bool hasWideStores = commonAlignment(problem.padded, lineBytes) == 16;
  // Only single bytes can be padded with part of an element.
  if (loadBytes % problem.padding.period != 0)
    return launchPadding<uint8_t>(*device, problem, lineBytes, false);
  switch (loadBytes) {
  case 16:
    return launchPadding<uint4>(*device, problem, lineBytes, true);
  case 8:
    return launchPadding<Word>(*device, problem, lineBytes, hasWideStores);
  case 4:
    return launchPadding<uint32_t>(*device, problem, lineBytes, hasWideStores);
  case 2:
    return launchPadding<uint16_t>(*device, problem, lineBytes, hasWideStores);
  default:
    return launchPadding<uint8_t>(*device, problem, lineBytes, hasWideStores);
  }
}

SerrateStatus run(SerrateContext &context, const PaddedToJagged &problem) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  const Nesting &nesting = problem.nesting;
  int64_t entries = countOffsets(nesting);
  Tiling tiling(
      *device, nesting.total, nesting.positionBytes, entries,
      commonAlignment(problem.values, problem.padded, nesting.positionBytes));
  return device->launch(gridFor(*device, tiling.blocks(), entries),
                        nesting.levels > 1 ? unpadNestedKernel : unpadKernel,
                        problem, tiling);
}

} // namespace serrate::runtime::cuda
