//===- SegmentReduce.cu - Reducing each row on CUDA -----------------------===//
//
// A block is rows x splits x lanes. Lanes read neighbouring vectors of one
// position, and splits take turns at the positions of one row. No atomics are
// used, so a result is the same on every run.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Primitives.h"
#include "Runtime/Kernels/Reducers.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cuda {
namespace {

struct ReductionPlan {
  /// The vectors in one position, and the blocks that share them.
  int64_t vectors;
  Divisor vectorBlocks;
  /// Base-2 logarithms.
  int laneBits;
  int splitBits;
};

/// Up to 16 bytes of elements, but no more accumulators than suit registers.
template <typename Stored>
constexpr int kVectorElements = sizeof(Stored) == 1 ? 8 : 16 / sizeof(Stored);

template <typename Stored, int Count>
using Vector =
    std::conditional_t<Count == 1, Stored,
                       std::conditional_t<sizeof(Stored) == 1, Word, uint4>>;

template <typename Reducer, int Count>
SERRATE_KERNEL(3)
reduceKernel(Launch launch, SegmentReduce problem, ReductionPlan plan,
             Reducer reducer) {
  using Stored = typename Reducer::Stored;
  using Access = Vector<Stored, Count>;
  using Accumulator = typename Reducer::Accumulator;
  __shared__ Accumulator partials[Count][kBlockThreads];
  const Jagged &source = problem.source;
  checkOffsets(launch, 0, source.check());

  int lanes = 1 << plan.laneBits;
  int splits = 1 << plan.splitBits;
  int rowBits = plan.laneBits + plan.splitBits;
  int split = threadIndex() >> plan.laneBits & (splits - 1);
  int64_t row =
      plan.vectorBlocks.quotient(blockIndex()) * (kBlockThreads >> rowBits) +
      (threadIndex() >> rowBits);
  int64_t vector = plan.vectorBlocks.remainder(blockIndex()) * lanes +
                   (threadIndex() & (lanes - 1));
  bool isActive = row < source.rows() && vector < plan.vectors;
  Span span = isActive ? clampedRow(source.offsets, row, source.total) : Span{};
  int64_t count = lesser(span.end - span.begin, problem.width);

  Accumulator sums[Count];
  typename Reducer::Total totals[Count];
  Stored elements[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i)
    totals[i] = Reducer::identity();
  for (int64_t place = split; place < count;) {
    int64_t blockEnd = lesser(count, place + kBlockTerms * splits);
#pragma unroll
    for (int i = 0; i < Count; ++i)
      sums[i] = Reducer::identity();
#pragma unroll 4
    for (; place < blockEnd; place += splits) {
      Access loaded = __ldg(reinterpret_cast<const Access *>(source.values) +
                            (span.begin + place) * plan.vectors + vector);
      memcpy(static_cast<void *>(elements), static_cast<void *>(&loaded),
             sizeof loaded);
#pragma unroll
      for (int i = 0; i < Count; ++i)
        sums[i] = Reducer::combine(sums[i], reducer.lift(elements[i]));
    }
#pragma unroll
    for (int i = 0; i < Count; ++i)
      totals[i] = Reducer::combine(totals[i], sums[i]);
  }
#pragma unroll
  for (int i = 0; i < Count; ++i)
    sums[i] = static_cast<Accumulator>(totals[i]);

  // In each round, the upper half of the splits hands its sums to the lower.
  for (int half = splits / 2; half > 0; half /= 2) {
    if (split >= half && split < 2 * half)
#pragma unroll
      for (int i = 0; i < Count; ++i)
        partials[i][threadIndex()] = sums[i];
    __syncthreads();
    if (split < half)
#pragma unroll
      for (int i = 0; i < Count; ++i)
        sums[i] = Reducer::combine(sums[i],
                                   partials[i][threadIndex() + half * lanes]);
  }

  if (!isActive || split != 0)
    return;
#pragma unroll
  for (int i = 0; i < Count; ++i)
    elements[i] = reducer.finish(sums[i], count);
  Access packed;
  memcpy(static_cast<void *>(&packed), static_cast<void *>(elements),
         sizeof packed);
  static_cast<Access *>(problem.result)[row * plan.vectors + vector] = packed;
}

/// The least n for which 2^n is at least `count`, but at most `limit`.
int bitsFor(int64_t count, int64_t limit) {
  return std::bit_width(
      static_cast<uint64_t>(clamp<int64_t>(count, 1, limit) - 1));
}

template <typename Reducer>
SerrateStatus launchReduction(Device &device, const SegmentReduce &problem,
                              Reducer reducer) {
  constexpr int kCount = kVectorElements<typename Reducer::Stored>;
  const Jagged &source = problem.source;
  bool usesVectors = problem.innerSize % kCount == 0 &&
                     commonAlignment(source.values, problem.result) == 16;
  int64_t vectors = problem.innerSize / (usesVectors ? kCount : 1);
  int laneBits = bitsFor(vectors, kWarpThreads);
  // About four positions for each thread, if the rows are even.
  int64_t length =
      lesser(source.total / greater<int64_t>(source.rows(), 1), problem.width);
  int splitBits = bitsFor(length / 4, kBlockThreads >> laneBits);

  int64_t vectorBlocks = divideUp(vectors, int64_t{1} << laneBits);
  int64_t blocks =
      divideUp(source.rows(), kBlockThreads >> (laneBits + splitBits)) *
      vectorBlocks;
  return device.launch(
      gridFor(device, blocks, source.offsets.count),
      usesVectors ? reduceKernel<Reducer, kCount> : reduceKernel<Reducer, 1>,
      problem,
      ReductionPlan{vectors, Divisor(vectorBlocks), laneBits, splitBits},
      reducer);
}

} // namespace

SerrateStatus run(SerrateContext &context, const SegmentReduce &problem) {
  Device *device = Device::of(context);
  if (!device)
    return SERRATE_DEVICE_ERROR;
  return visitReducer(problem, [&](auto reducer) {
    return launchReduction(*device, problem, reducer);
  });
}

} // namespace serrate::runtime::cuda
