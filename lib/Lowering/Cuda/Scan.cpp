//===- Scan.cpp - Scans by threads, warps and chunks ----------------------===//
//
// A *line* runs along the scanned dimension. It gets a warp if its elements are
// neighbours in memory, and otherwise a thread. Few long lines are cut into
// chunks: each is scanned, then their ends are, and then each chunk takes in
// the end of the one before.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Accumulate.h"
#include "Lowering/Core/Scalars.h"
#include "Lowering/Cuda/Grid.h"
#include "Lowering/Cuda/Kernels.h"

using namespace mlir;

namespace serrate::lowering {
namespace {

struct Scanner {
  Value combine(Value earlier, Value later) {
    return emitCombiner(emitter, combiner, earlier, later);
  }

  /// The inclusive scan of a warp's values.
  Value scanWarp(Value value, const Index &lane) {
    for (int64_t distance = 1; distance < warpThreads; distance *= 2) {
      Value joined =
          combine(shuffle(emitter, value, Lane::Below, distance), value);
      value = emitter.select(emitter.compare(Predicate::sle, distance, lane),
                             joined, value);
    }
    return value;
  }

  /// Scans each of `chunks` runs of `length`, with `lanes` threads.
  void scanChunks(const Tensor &memory, const Tensor &source,
                  const Index &chunks, const Index &length, int64_t lanes) {
    Indices threads = memory.sizes;
    threads[along] = chunks;
    threads.push_back(lanes);
    forEachThread(emitter, product(threads), [&](const Index &number) {
      Indices position = delinearize(emitter, number, threads);
      Index lane = position.pop_back_val(), begin = position[along] * length;
      Index end = smaller(emitter, begin + length, memory.sizes[along]);
      Value identity = emitIdentity(emitter, combiner, source.element);
      auto trip = [&](const Index &first, ValueRange carried) -> Values {
        position[along] = emitter.atom(first + lane);
        Value exists = emitter.compare(Predicate::slt, position[along], end);
        emitter.setElement(Access::rowMajor(memory.sizes).at(position));
        Value value = emitter.branch(
            exists, [&] { return read(emitter, source, position); },
            [&] { return Values{identity}; })[0];
        value = emitAccumulation(emitter, combiner, carried[0],
                                 lanes > 1 ? scanWarp(value, lane) : value);
        emitter.when(exists, [&] { write(emitter, value, memory, position); });
        return {lanes > 1 ? shuffle(emitter, value, Lane::At, lanes - 1)
                          : value};
      };
      Type total = scanTotalType(combiner, source.element);
      emitter.stride(begin, end, lanes, emitIdentity(emitter, combiner, total),
                     trip);
    });
  }

  void joinChunks(const Tensor &memory, const Index &length) {
    Index size = memory.sizes[along];
    Tensor ends =
        memory.slice(along, length - 1, divide(emitter, size, length));
    Index &stride = ends.leaves[0].access.strides[along];
    stride = stride * length;
    scanChunks(ends, ends, 1, ends.sizes[along], warpThreads);

    forEachThread(emitter, product(memory.sizes), [&](const Index &number) {
      Indices position = delinearize(emitter, number, memory.sizes);
      Indices before = position;
      Index begin = divide(emitter, position[along], length) * length;
      before[along] = begin - 1;
      Value isLater = emitter.compare(Predicate::slt, 0, begin);
      Value isInner =
          emitter.compare(Predicate::slt, position[along], begin + length - 1);
      emitter.when(emitter.both(isLater, isInner), [&] {
        Value carried = read(emitter, memory, before)[0];
        write(emitter, combine(carried, read(emitter, memory, position)[0]),
              memory, position);
      });
    });
  }

  Emitter &emitter;
  Combiner combiner;
  size_t along;
};

} // namespace

void scanOnDevice(Emitter &emitter, Combiner combiner, const Tensor &memory,
                  const Tensor &source, size_t along) {
  Index size = memory.sizes[along];
  int64_t longest = size.constant().value_or(INT64_MAX);
  bool isInnermost = product(ArrayRef(memory.sizes).drop_front(along + 1)) == 1;
  int64_t lanes = isInnermost && longest >= warpThreads / 2 ? warpThreads : 1;
  Indices lines = memory.sizes;
  lines[along] = lanes;
  Index threads = product(lines);

  // Two more launches cost about as much as this many trips.
  constexpr int64_t worthCutting = 64, leastTrips = 8, maxChunks = 2048;
  constexpr int64_t enoughThreads = busyBlocks * maxBlockThreads / 4;
  Scanner scanner{emitter, combiner, along};
  // A product of later floats alone may overflow, and then meet an earlier
  // zero.
  if (combiner == Combiner::Product && isa<FloatType>(source.element))
    return scanner.scanChunks(memory, source, 1, size, 1);
  if (longest <= worthCutting * lanes ||
      threads.constant().value_or(0) >= enoughThreads / 2)
    return scanner.scanChunks(memory, source, 1, size, lanes);
  Index chunks = smaller(
      emitter, divideUp(emitter, enoughThreads, larger(emitter, threads, 1)),
      maxChunks);
  Index length =
      larger(emitter, divideUp(emitter, size, chunks), leastTrips * lanes);
  chunks = divideUp(emitter, size, length);
  scanner.scanChunks(memory, source, chunks, length, lanes);
  emitter.when(emitter.compare(Predicate::slt, 1, chunks),
               [&] { scanner.joinChunks(memory, length); });
}

} // namespace serrate::lowering
