//===- Cumsum.cu - Prefix sums on CUDA ------------------------------------===//
//
// One launch scans any shape. The input is cut into equal tiles with no regard
// to rows, so many short rows and a few long ones are the same work. Rows have
// one length, so an entry's column tells how far back its sum reaches, and no
// flags need to travel with the sums.
//
// The *tail* of a run of entries is what it adds to the entry after it: the sum
// of those in that entry's row.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/LookBack.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cuda {
namespace {

/// `Count`, here and below, is the entries of one thread.
template <int Count>
constexpr int kTileEntries = Count * kBlockThreads;

struct ScanPlan {
  int64_t entries;
  /// Whole tiles.
  int64_t blockEntries;
  Divisor columns;
  /// A row's length, cut off at a tile's, and 2^31 over that, rounded up.
  int rowLength;
  uint32_t rowReciprocal;
};

template <typename U, int Count>
struct SharedScan {
  /// The gaps keep neighbouring threads' runs in different banks. `step` is a
  /// multiple of a run's length, and apart so that it folds into the address.
  SERRATE_DEVICE U &at(unsigned i, unsigned step) {
    return sums[i + i / Count + step + step / Count];
  }
  SERRATE_DEVICE U *ownRun() { return &sums[threadIndex() * (Count + 1)]; }

  U sums[kTileEntries<Count> + kBlockThreads];
  U warpTails[kBlockWarps];
  U carry;
  Turn turn;
};

/// One thread's entries of a tile. They wait in shared memory, so that a thread
/// needs few registers and many blocks can wait for their carries at once.
template <typename U>
struct Run {
  int64_t row;
  int64_t column;
  /// The tail of the tile's entries before this run.
  U before;
};

/// The tail of the tile's first `warps` warps, for an entry in `column` that is
/// `distance` entries into the tile.
template <typename U, int Count>
SERRATE_DEVICE U tailOfWarps(const SharedScan<U, Count> &shared, int warps,
                             int64_t column, int distance) {
  U tail = 0;
  for (int warp = 0; warp < warps; ++warp)
    if (column > distance - (warp + 1) * kWarpThreads * Count)
      tail += shared.warpTails[warp];
  return tail;
}

/// Reads the tile that starts at `begin`, and leaves its warps' tails.
template <typename U, int Count>
SERRATE_DEVICE Run<U> readTile(const Cumsum &scan, const ScanPlan &plan,
                               SharedScan<U, Count> &shared, int64_t begin) {
  // Each warp fetches the runs of its own threads.
  int first = warpIndex() * kWarpThreads * Count + laneIndex();
  const auto *input = static_cast<const U *>(scan.input) + begin;
  int count = static_cast<int>(
      lesser<int64_t>(plan.entries - begin, kTileEntries<Count>));
  U fetched[Count];
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    int i = first + k * kWarpThreads;
    fetched[k] = i < count ? __ldg(input + i) : 0;
  }
#pragma unroll
  for (int k = 0; k < Count; ++k)
    shared.at(first, k * kWarpThreads) = fetched[k];
  __syncwarp();

  Run<U> run;
  int64_t entry = begin + threadIndex() * Count;
  run.row = plan.columns.quotient(entry);
  run.column = entry - run.row * scan.columns;
  int reach = static_cast<int>(lesser<int64_t>(
      plan.columns.remainder(entry + Count), kTileEntries<Count>));
  U tail = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i)
    tail += reach >= Count - i ? shared.ownRun()[i] : 0;
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    U earlier = __shfl_up_sync(kWholeWarp, tail, distance);
    if (laneIndex() >= distance && reach > distance * Count)
      tail += earlier;
  }
  if (laneIndex() == kWarpThreads - 1)
    shared.warpTails[warpIndex()] = tail;
  U earlier = __shfl_up_sync(kWholeWarp, tail, 1);
  __syncthreads();
  run.before =
      (laneIndex() == 0 ? 0 : earlier) +
      tailOfWarps(shared, warpIndex(), run.column, threadIndex() * Count);
  return run;
}

/// The tail of everything up to the end of the tile just read at `begin`, given
/// the tail before it.
template <typename U, int Count>
SERRATE_DEVICE U carryPast(const ScanPlan &plan,
                           const SharedScan<U, Count> &shared, int64_t begin,
                           U carry) {
  int64_t column = plan.columns.remainder(begin + kTileEntries<Count>);
  return tailOfWarps(shared, kBlockWarps, column, kTileEntries<Count>) +
         (column > kTileEntries<Count> ? carry : 0);
}

/// Publishes the block's own `tail`, and returns the tail before the block.
template <typename U, int Count>
SERRATE_DEVICE U exchangeTails(ScanState &state, const ScanPlan &plan,
                               SharedScan<U, Count> &shared, U tail) {
  if (warpIndex() == 0) {
    Turn turn = shared.turn;
    int64_t column = plan.columns.remainder(turn.block * plan.blockEntries);
    bool passesOn =
        column > 0 && column + plan.blockEntries < plan.columns.value;
    if (laneIndex() == 0)
      publish<U>(state, turn,
                 {passesOn ? SumKind::OfBlock : SumKind::OfRow, tail});
    U carry = column > 0 ? lookBack<U>(state, turn) : 0;
    if (laneIndex() == 0) {
      if (passesOn)
        publish<U>(state, turn, {SumKind::OfRow, carry + tail});
      shared.carry = carry;
    }
  }
  __syncthreads();
  return shared.carry;
}

/// Goes through a run again, with care, if it seemed to overflow.
template <typename U, int Count>
SERRATE_DEVICE void recordOverflow(const Launch &launch, const Cumsum &scan,
                                   int64_t row, int64_t column, U prefix) {
#pragma unroll 1
  for (int i = 0; i < Count && row < scan.rows; ++i) {
    int64_t entry = row * scan.columns + column;
    U value = static_cast<const U *>(scan.input)[entry];
    if (Fault fault = findOverflow(scan, row, column, prefix, value))
      return recordFault(launch, 0, entry, fault);
    prefix += value;
    if (++column == scan.columns) {
      ++row;
      column = prefix = 0;
    }
  }
}

/// Leaves the sums of `run` in shared memory. `start` is the row's sum so far.
template <bool MayEndRow, typename U, int Count>
SERRATE_DEVICE void sumRun(const Launch &launch, const Cumsum &scan,
                           SharedScan<U, Count> &shared, const Run<U> &run,
                           U start) {
  int rowLength = static_cast<int>(lesser<int64_t>(scan.columns, Count));
  int nextRowAt =
      static_cast<int>(lesser<int64_t>(scan.columns - run.column, Count));
  int64_t row = run.row;
  int64_t base = row < scan.rows ? scan.base(row) : 0;
  bool isSuspect = !fitsSigned<U>(base);
  U prefix = start;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (MayEndRow && i == nextRowAt) {
      nextRowAt += rowLength;
      prefix = 0;
      base = ++row < scan.rows ? scan.base(row) : 0;
      isSuspect |= !fitsSigned<U>(base);
    }
    U value = shared.ownRun()[i];
    isSuspect |= sumOverflows<U>(static_cast<U>(base) + prefix, value);
    shared.ownRun()[i] = prefix + (scan.storesTotal ? value : 0);
    prefix += value;
  }
  if (isSuspect)
    recordOverflow<U, Count>(launch, scan, run.row, run.column, start);
}

/// A complete scan shifts each row, so the stores are scalar but coalesced.
template <typename U, int Count>
SERRATE_DEVICE void writeTile(const Cumsum &scan, const ScanPlan &plan,
                              SharedScan<U, Count> &shared, int64_t begin) {
  U *result = static_cast<U *>(scan.result) + begin;
  int count = static_cast<int>(
      lesser<int64_t>(plan.entries - begin, kTileEntries<Count>));
  // With these, 32 bits are enough to count the rows that end before an entry.
  uint32_t lead = 0, reciprocal = 0;
  if (scan.storesZero && scan.storesTotal) {
    int64_t row = plan.columns.quotient(begin);
    int64_t column = begin - row * scan.columns;
    int firstEnd = static_cast<int>(
        lesser<int64_t>(scan.columns - column, kTileEntries<Count>));
    lead = plan.rowLength - firstEnd;
    reciprocal = plan.rowReciprocal;
    result += row + 1;
    if (column == 0 && threadIndex() == 0)
      result[-1] = 0;
    for (int ended = threadIndex(); firstEnd + ended * plan.rowLength < count;
         ended += kBlockThreads)
      result[firstEnd + ended * (plan.rowLength + 1)] = 0;
  }
#pragma unroll
  for (int k = 0; k < Count; ++k)
    if (int i = k * kBlockThreads + threadIndex(); i < count)
      result[i + __umulhi(2 * (lead + i), reciprocal)] =
          shared.at(threadIndex(), k * kBlockThreads);
}

/// As many blocks as leave each thread enough registers.
template <typename U, int Count>
constexpr int kScanBlocks = sizeof(U) == 8 ? 3
                            : Count > 16   ? 4
                                           : 6;

template <typename U, int Count, bool HasOneTile>
SERRATE_KERNEL((HasOneTile ? kScanBlocks<U, Count> : 2))
scanKernel(Launch launch, Cumsum scan, ScanPlan plan) {
  __shared__ SharedScan<U, Count> shared;
  ScanState &state = launch.workspace->scan;
  // Blocks that start with a row need nothing from each other.
  bool isChained =
      gridDim.x > 1 && plan.columns.remainder(plan.blockEntries) != 0;
  int64_t block = blockIndex();
  if (isChained) {
    if (threadIndex() == 0)
      shared.turn = takeTurn<U>(state);
    __syncthreads();
    block = shared.turn.block;
  }
  int64_t begin = block * plan.blockEntries;
  int64_t end = lesser(begin + plan.blockEntries, plan.entries);

  U carry = 0;
  if (isChained && !HasOneTile) {
    for (int64_t tile = begin; tile < end; tile += kTileEntries<Count>) {
      readTile(scan, plan, shared, tile);
      carry = carryPast(plan, shared, tile, carry);
      __syncthreads();
    }
    carry = exchangeTails(state, plan, shared, carry);
  }
  for (int64_t tile = begin; tile < end; tile += kTileEntries<Count>) {
    Run<U> run = readTile(scan, plan, shared, tile);
    if (isChained && HasOneTile)
      carry = exchangeTails(state, plan, shared,
                            carryPast<U>(plan, shared, tile, 0));
    bool reachesCarry = run.column > threadIndex() * Count;
    U start = run.before + (reachesCarry ? carry : 0);
    if (run.column + Count > scan.columns)
      sumRun<true>(launch, scan, shared, run, start);
    else
      sumRun<false>(launch, scan, shared, run, start);
    if (!HasOneTile)
      carry = carryPast(plan, shared, tile, carry);
    __syncthreads();
    writeTile(scan, plan, shared, tile);
    if (HasOneTile)
      break;
    __syncthreads();
  }
}

/// The complete scan of rows that have no entries.
template <typename U>
SERRATE_KERNEL(4)
scanEmptyRowsKernel(Launch launch, Cumsum scan) {
  int64_t row = blockIndex() * kBlockThreads + threadIndex();
  if (row >= scan.rows)
    return;
  static_cast<U *>(scan.result)[row] = 0;
  if (!fitsSigned<U>(scan.base(row)))
    recordFault(launch, 0, row, overflowAt(scan, row, 0));
}

template <typename U, int Count>
SerrateStatus launchTiles(Device &device, const Cumsum &scan) {
  int64_t entries = scan.rows * scan.columns;
  int64_t blockTiles =
      divideUp(divideUp(entries, kTileEntries<Count>), device.maxScanBlocks);
  int64_t rowLength = lesser<int64_t>(scan.columns, kTileEntries<Count>);
  ScanPlan plan{entries, blockTiles * kTileEntries<Count>,
                Divisor(scan.columns), static_cast<int>(rowLength),
                static_cast<uint32_t>(divideUp(int64_t{1} << 31, rowLength))};
  return device.launch(divideUp(entries, plan.blockEntries),
                       blockTiles == 1 ? scanKernel<U, Count, true>
                                       : scanKernel<U, Count, false>,
                       scan, plan);
}

template <typename U>
SerrateStatus launchScan(Device &device, const Cumsum &scan) {
  if (scan.columns == 0)
    return device.launch(divideUp(scan.rows, kBlockThreads),
                         scanEmptyRowsKernel<U>, scan);
  // Small tiles finish sooner, until each multiprocessor has one. From there
  // on, large ones keep more loads in flight.
  constexpr int kFew = 64 / sizeof(U);
  return scan.rows * scan.columns <= device.busyBlocks / 4 * kTileEntries<kFew>
             ? launchTiles<U, kFew>(device, scan)
             : launchTiles<U, 2 * kFew>(device, scan);
}

} // namespace

SerrateStatus run(SerrateContext &context, const Cumsum &scan) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  if (scan.rows == 0 || scan.resultColumns() == 0)
    return SERRATE_OK;
  return scan.isWide ? launchScan<uint64_t>(*device, scan)
                     : launchScan<uint32_t>(*device, scan);
}

} // namespace serrate::runtime::cuda
