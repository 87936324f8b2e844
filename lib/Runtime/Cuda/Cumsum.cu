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

template <typename U>
constexpr int kThreadEntries = 64 / sizeof(U);
template <typename U>
constexpr int kTileEntries = kThreadEntries<U> * kBlockThreads;

struct ScanPlan {
  int64_t entries;
  /// Whole tiles.
  int64_t blockEntries;
  Divisor columns;
  bool isAligned;
};

template <typename U>
struct SharedScan {
  /// The gaps keep neighbouring threads' runs in different banks.
  SERRATE_DEVICE U &operator[](int i) {
    return sums[i + i / kThreadEntries<U>];
  }

  U sums[kTileEntries<U> + kBlockThreads];
  U warpTails[kBlockWarps];
  U carry;
  int64_t block;
};

/// One thread's entries of a tile.
template <typename U>
struct Run {
  U values[kThreadEntries<U>];
  int64_t first;
  int64_t row;
  int64_t column;
  /// The tail of the tile's entries before this run.
  U before;
};

/// The tail of the tile's first `warps` warps, for an entry in `column` that is
/// `distance` entries into the tile.
template <typename U>
SERRATE_DEVICE U tailOfWarps(const SharedScan<U> &shared, int warps,
                             int64_t column, int distance) {
  U tail = 0;
  for (int warp = 0; warp < warps; ++warp)
    if (column > distance - (warp + 1) * kWarpThreads * kThreadEntries<U>)
      tail += shared.warpTails[warp];
  return tail;
}

/// Reads the tile that starts at `begin`, and leaves its warps' tails.
template <typename U>
SERRATE_DEVICE Run<U> readTile(const Cumsum &scan, const ScanPlan &plan,
                               SharedScan<U> &shared, int64_t begin) {
  constexpr int kCount = kThreadEntries<U>;
  Run<U> run;
  run.first = begin + threadIndex() * kCount;
  run.row = plan.columns.quotient(run.first);
  run.column = run.first - run.row * scan.columns;
  const auto *input = static_cast<const U *>(scan.input);
  if (plan.isAligned && run.first + kCount <= plan.entries) {
#pragma unroll
    for (int i = 0; i < kCount; i += kCount / 4) {
      uint4 vector =
          __ldg(reinterpret_cast<const uint4 *>(input + run.first + i));
      memcpy(&run.values[i], static_cast<void *>(&vector), sizeof vector);
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      run.values[i] = run.first + i < plan.entries ? input[run.first + i] : 0;
  }

  int reach = static_cast<int>(lesser<int64_t>(
      plan.columns.remainder(run.first + kCount), kTileEntries<U>));
  U tail = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    tail += reach >= kCount - i ? run.values[i] : 0;
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    U earlier = __shfl_up_sync(kWholeWarp, tail, distance);
    if (laneIndex() >= distance && reach > distance * kCount)
      tail += earlier;
  }
  if (laneIndex() == kWarpThreads - 1)
    shared.warpTails[warpIndex()] = tail;
  U earlier = __shfl_up_sync(kWholeWarp, tail, 1);
  __syncthreads();
  run.before =
      (laneIndex() == 0 ? 0 : earlier) +
      tailOfWarps(shared, warpIndex(), run.column, threadIndex() * kCount);
  return run;
}

/// The tail of everything up to the end of the tile just read at `begin`, given
/// the tail before it.
template <typename U>
SERRATE_DEVICE U carryPast(const ScanPlan &plan, const SharedScan<U> &shared,
                           int64_t begin, U carry) {
  int64_t column = plan.columns.remainder(begin + kTileEntries<U>);
  return tailOfWarps(shared, kBlockWarps, column, kTileEntries<U>) +
         (column > kTileEntries<U> ? carry : 0);
}

/// Publishes the block's own `tail`, and returns the tail before the block.
template <typename U>
SERRATE_DEVICE U exchangeTails(ScanState &state, const ScanPlan &plan,
                               SharedScan<U> &shared, int64_t block, U tail) {
  if (warpIndex() == 0) {
    int64_t column = plan.columns.remainder(block * plan.blockEntries);
    bool passesOn =
        column > 0 && column + plan.blockEntries < plan.columns.value;
    if (laneIndex() == 0)
      publish<U>(state, block,
                 {passesOn ? SumKind::OfBlock : SumKind::OfRow, tail});
    U carry = column > 0 ? lookBack<U>(state, block) : 0;
    if (laneIndex() == 0) {
      if (passesOn)
        publish<U>(state, block, {SumKind::OfRow, carry + tail});
      shared.carry = carry;
    }
  }
  __syncthreads();
  return shared.carry;
}

/// Goes through a run again, with care, if it seemed to overflow.
template <typename U>
SERRATE_DEVICE void recordOverflow(const Launch &launch, const Cumsum &scan,
                                   int64_t row, int64_t column, U prefix) {
#pragma unroll 1
  for (int i = 0; i < kThreadEntries<U> && row < scan.rows; ++i) {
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
template <typename U>
SERRATE_DEVICE void sumRun(const Launch &launch, const Cumsum &scan,
                           SharedScan<U> &shared, const Run<U> &run, U start) {
  constexpr int kCount = kThreadEntries<U>;
  int rowLength = static_cast<int>(lesser<int64_t>(scan.columns, kCount));
  int nextRowAt =
      static_cast<int>(lesser<int64_t>(scan.columns - run.column, kCount));
  int64_t row = run.row;
  int64_t base = row < scan.rows ? scan.base(row) : 0;
  bool isSuspect = !fitsSigned<U>(base);
  U prefix = start;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i == nextRowAt) {
      nextRowAt += rowLength;
      prefix = 0;
      base = ++row < scan.rows ? scan.base(row) : 0;
      isSuspect |= !fitsSigned<U>(base);
    }
    isSuspect |= sumOverflows<U>(static_cast<U>(base) + prefix, run.values[i]);
    shared[threadIndex() * kCount + i] =
        prefix + (scan.storesTotal ? run.values[i] : 0);
    prefix += run.values[i];
  }
  if (isSuspect)
    recordOverflow(launch, scan, run.row, run.column, start);
}

/// A complete scan shifts each row, so the stores are scalar but coalesced.
template <typename U>
SERRATE_DEVICE void writeTile(const Cumsum &scan, const ScanPlan &plan,
                              SharedScan<U> &shared, int64_t begin) {
  auto *result = static_cast<U *>(scan.result);
  int count =
      static_cast<int>(lesser<int64_t>(plan.entries - begin, kTileEntries<U>));
#pragma unroll 4
  for (int i = threadIndex(); i < count; i += kBlockThreads) {
    int64_t at = begin + i;
    if (scan.storesZero && scan.storesTotal) {
      int64_t row = plan.columns.quotient(at);
      if (at == row * scan.columns)
        result[at + row] = 0;
      at += row + 1;
    }
    result[at] = shared[i];
  }
}

template <typename U, bool HasOneTile>
SERRATE_KERNEL(HasOneTile ? 4 : 2)
scanKernel(Launch launch, Cumsum scan, ScanPlan plan) {
  __shared__ SharedScan<U> shared;
  ScanState &state = launch.workspace->scan;
  // Blocks that start with a row need nothing from each other.
  bool isChained =
      gridDim.x > 1 && plan.columns.remainder(plan.blockEntries) != 0;
  int64_t block = blockIndex();
  if (isChained) {
    // The hardware may start blocks in any order.
    if (threadIndex() == 0)
      shared.block =
          static_cast<int64_t>(atomicAdd(&state.startedBlocks, Word{1}));
    __syncthreads();
    block = shared.block;
  }
  int64_t begin = block * plan.blockEntries;
  int64_t end = lesser(begin + plan.blockEntries, plan.entries);

  U carry = 0;
  if (isChained && !HasOneTile) {
    for (int64_t tile = begin; tile < end; tile += kTileEntries<U>) {
      readTile(scan, plan, shared, tile);
      carry = carryPast(plan, shared, tile, carry);
      __syncthreads();
    }
    carry = exchangeTails(state, plan, shared, block, carry);
  }
  for (int64_t tile = begin; tile < end; tile += kTileEntries<U>) {
    Run<U> run = readTile(scan, plan, shared, tile);
    if (isChained && HasOneTile)
      carry = exchangeTails(state, plan, shared, block,
                            carryPast<U>(plan, shared, tile, 0));
    bool reachesCarry = run.column > run.first - tile;
    sumRun<U>(launch, scan, shared, run,
              run.before + (reachesCarry ? carry : 0));
    if (!HasOneTile)
      carry = carryPast(plan, shared, tile, carry);
    __syncthreads();
    writeTile(scan, plan, shared, tile);
    if (HasOneTile)
      break;
  }
  if (isChained && warpIndex() == 0)
    leaveScan<U>(state);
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

template <typename U>
SerrateStatus launchScan(Device &device, const Cumsum &scan) {
  if (scan.columns == 0)
    return device.launch(divideUp(scan.rows, kBlockThreads),
                         scanEmptyRowsKernel<U>, scan);
  int64_t entries = scan.rows * scan.columns;
  int64_t blockTiles =
      divideUp(divideUp(entries, kTileEntries<U>), device.maxScanBlocks);
  ScanPlan plan{entries, blockTiles * kTileEntries<U>, Divisor(scan.columns),
                commonAlignment(scan.input) == 16};
  return device.launch(
      divideUp(entries, plan.blockEntries),
      blockTiles == 1 ? scanKernel<U, true> : scanKernel<U, false>, scan, plan);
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
