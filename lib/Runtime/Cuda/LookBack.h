//===- LookBack.h - Carrying a scan from block to block ---------*- C++ -*-===//
//
// A block publishes its own sum at once, and then adds up those of the blocks
// before it until it meets one that includes everything earlier in the row. A
// block waits only for blocks that have started, so it cannot deadlock.
//
// Each sum carries the number of its scan, so a scan need not clear the slots
// for the next. That would take a second launch, or a fence in every block.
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

/// A block's place in the order in which the blocks have started, which may be
/// any, and the number of its scan.
struct Turn {
  uint32_t block;
  uint32_t scan;
};

/// Each 32 bits of a sum share a word with its kind and scan, so no fence is
/// needed.
template <typename U>
constexpr int kSlotWords = sizeof(U) / 4;

SERRATE_DEVICE uint32_t tagOf(Turn turn, SumKind kind) {
  return turn.scan << 2 | static_cast<uint32_t>(kind);
}

/// One thread of each block calls this.
template <typename U>
SERRATE_DEVICE Turn takeTurn(ScanState &state) {
  Word ticket = atomicAdd(&state.nextTurn, Word{1});
  Turn turn{static_cast<uint32_t>(ticket), static_cast<uint32_t>(ticket >> 32)};
  if (turn.block + 1 == gridDim.x) {
    storeSignal(&state.nextTurn, Word{turn.scan + 1} << 32);
    // The numbers come round again, so no slot may stay unwritten for long.
    if (uint32_t stale = turn.scan % kScanWords;
        stale >= gridDim.x * kSlotWords<U>)
      storeSignal(&state.slots[stale], 0);
  }
  return turn;
}

template <typename U>
SERRATE_DEVICE void publish(ScanState &state, Turn turn, PublishedSum<U> sum) {
  for (int i = 0; i < kSlotWords<U>; ++i)
    storeSignal(&state.slots[turn.block * kSlotWords<U> + i],
                Word{tagOf(turn, sum.kind)} << 32 |
                    static_cast<uint32_t>(Word{sum.value} >> 32 * i));
}

template <typename U>
SERRATE_DEVICE PublishedSum<U> readSum(const ScanState &state, Turn turn,
                                       int block) {
  if (block < 0)
    return {SumKind::OfRow, 0};
  Word low = loadSignal(&state.slots[block * kSlotWords<U>]);
  Word high =
      kSlotWords<U> == 1 ? low : loadSignal(&state.slots[block * 2 + 1]);
  auto kind = static_cast<SumKind>(low >> 32 & 3);
  if (low >> 32 != high >> 32 || low >> 32 != tagOf(turn, kind))
    kind = SumKind::Missing;
  return {kind, static_cast<U>(high << 32 | static_cast<uint32_t>(low))};
}

/// The sum of the row before the block. A whole warp calls this.
template <typename U>
SERRATE_DEVICE U lookBack(const ScanState &state, Turn turn) {
  U carry = 0;
  for (int nearest = static_cast<int>(turn.block) - 1;;) {
    PublishedSum<U> sum = readSum<U>(state, turn, nearest - laneIndex());
    unsigned ofRow = __ballot_sync(kWholeWarp, sum.kind == SumKind::OfRow);
    // The lanes up to the first that has a row's sum.
    unsigned needed = ofRow ^ (ofRow - 1);
    if (__ballot_sync(kWholeWarp, sum.kind == SumKind::Missing) & needed) {
      __nanosleep(100);
      continue;
    }
    carry += (needed >> laneIndex() & 1) != 0 ? sum.value : 0;
    if (ofRow != 0)
      break;
    nearest -= kWarpThreads;
  }
  for (int distance = 1; distance < kWarpThreads; distance *= 2)
    carry += __shfl_xor_sync(kWholeWarp, carry, distance);
  return carry;
}

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_LOOKBACK_H
