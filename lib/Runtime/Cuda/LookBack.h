//===- LookBack.h - Carrying a scan from block to block ---------*- C++ -*-===//
//
// A block publishes its own sum at once, and then adds up those of the blocks
// before it until it meets one that includes everything earlier in the row. A
// block waits only for blocks that have started, so it cannot deadlock.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_LOOKBACK_H
#define SERRATE_LIB_RUNTIME_CUDA_LOOKBACK_H

#include "Runtime/Cuda/Primitives.h"

namespace serrate::runtime::cuda {

enum class SumKind : uint8_t { Missing, OfBlock, OfRow };

template <typename U>
struct PublishedSum {
  SumKind kind;
  U value;
};

/// Each 32 bits of a sum share a word with its kind, so no fence is needed.
template <typename U>
constexpr int kSlotWords = sizeof(U) / 4;

template <typename U>
SERRATE_DEVICE void publish(ScanState &state, int64_t block,
                            PublishedSum<U> sum) {
  for (int i = 0; i < kSlotWords<U>; ++i)
    storeSignal(&state.slots[block * kSlotWords<U> + i],
                static_cast<Word>(sum.kind) << 32 |
                    static_cast<uint32_t>(Word{sum.value} >> 32 * i));
}

template <typename U>
SERRATE_DEVICE PublishedSum<U> readSum(const ScanState &state, int64_t block) {
  if (block < 0)
    return {SumKind::OfRow, 0};
  Word low = loadSignal(&state.slots[block * kSlotWords<U>]);
  Word high =
      kSlotWords<U> == 1 ? low : loadSignal(&state.slots[block * 2 + 1]);
  if (low >> 32 != high >> 32)
    return {SumKind::Missing, 0};
  return {static_cast<SumKind>(low >> 32),
          static_cast<U>(high << 32 | static_cast<uint32_t>(low))};
}

/// The sum of the row before `block`. A whole warp calls this.
template <typename U>
SERRATE_DEVICE U lookBack(const ScanState &state, int64_t block) {
  U carry = 0;
  for (int64_t nearest = block - 1;;) {
    PublishedSum<U> sum = readSum<U>(state, nearest - laneIndex());
    unsigned ofRow = __ballot_sync(kWholeWarp, sum.kind == SumKind::OfRow);
    // The lanes up to the first that has a row's sum.
    unsigned needed = ofRow ^ (ofRow - 1);
    if (__ballot_sync(kWholeWarp, sum.kind == SumKind::Missing) & needed) {
      __nanosleep(20);
      continue;
    }
    U part = (needed >> laneIndex() & 1) != 0 ? sum.value : 0;
    for (int distance = 1; distance < kWarpThreads; distance *= 2)
      part += __shfl_xor_sync(kWholeWarp, part, distance);
    carry += part;
    if (ofRow != 0)
      return carry;
    nearest -= kWarpThreads;
  }
}

/// Says that this block has done with `state`. The last one clears it, which
/// saves the next scan a launch. A whole warp calls this.
template <typename U>
SERRATE_DEVICE void leaveScan(ScanState &state) {
  bool isLast = false;
  if (laneIndex() == 0) {
    __threadfence();
    isLast = atomicAdd(&state.finishedBlocks, Word{1}) + 1 == gridDim.x;
  }
  if (__ballot_sync(kWholeWarp, isLast) == 0)
    return;
  __syncwarp();
  __threadfence();
  int words = static_cast<int>(gridDim.x) * kSlotWords<U>;
  for (int i = laneIndex(); i < words; i += kWarpThreads)
    storeSignal(&state.slots[i], 0);
  if (laneIndex() == 0) {
    storeSignal(&state.startedBlocks, 0);
    storeSignal(&state.finishedBlocks, 0);
  }
}

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_LOOKBACK_H
