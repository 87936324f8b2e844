//===- Sort.cpp - Sorts on the CPU, and searches --------------------------===//

#include "Lowering/Core/Lowering.h"
#include "Lowering/Cuda/Grid.h"

#include "serrate/IR/Ops.h"

using namespace mlir;

namespace serrate::lowering {

/// Each thread sorts whole lines, with scratch memory of its own.
static void lower(Lowering &lowering, SortOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor input = contiguous(emitter, lowering.tensor(op.getInput()));
  Indices sizes = input.sizes;
  size_t dim = op.getDim();
  Index size = sizes[dim];
  if (op.getFirst()) {
    sizes[dim] = lowering.index(op.getFirst());
    emitter.require(emitter.compare(Predicate::ule, sizes[dim], size),
                    "a sort has {} entries, and can't give {}",
                    {size, sizes[dim]});
  }
  Tensor sorted = allocate(emitter, input.element, sizes);
  Tensor order = allocate(emitter, emitter.i64, sizes);
  Indices others = sizes;
  others[dim] = 1;
  Index lines = emitter.atom(product(others));
  constexpr int64_t bytesPerComparison = 64;
  Index threads =
      smaller(emitter, lines,
              Index::of(emitter.callExternal("serrate_thread_count",
                                             emitter.i64, emitter.context)));
  Tensor scratch = allocate(emitter, emitter.builder.getI8Type(),
                            {threads, size * sortScratchBytes});
  Index share = divideUp(emitter, lines, larger(emitter, threads, 1));
  auto sortLines = [&](const Index &firstThread, const Index &count) {
    Index begin = smaller(emitter, firstThread * share, lines);
    emitter.loop(
        smaller(emitter, count * share, lines - begin), [&](const Index &line) {
          Indices position = delinearize(emitter, begin + line, others);
          auto startOf = [&](Tensor tensor) {
            for (auto [d, at] : llvm::enumerate(position))
              tensor = tensor.slice(d, at, 1);
            return addressOf(emitter, tensor);
          };
          auto type = elementTypeCode(lowering, op, input.element);
          emitter.callExternal(
              "serrate_cpu_sort", {},
              {emitter.integer(emitter.i32, type),
               emitter.integer(emitter.i32, op.getDescending()),
               emitter.value(size), emitter.value(sizes[dim]),
               emitter.value(product(ArrayRef(sizes).drop_front(dim + 1))),
               startOf(input), startOf(sorted), startOf(order),
               addressOf(emitter, scratch.slice(0, firstThread, 1))});
        });
  };
  emitter.parallelKernel(threads, lines * size * bytesPerComparison, sortLines);
  lowering.bind(op.getSorted(), sorted);
  lowering.bind(op.getOrder(), order);
}

/// Halves a range of the bounds, which is its first entry and its size. It
/// probes the entries that PyTorch does, so the two agree even among NaNs.
static Values halve(Emitter &emitter, const Tensor &bounds, Indices position,
                    Value value, bool right, ValueRange range) {
  Value one = emitter.value(1);
  Index first = Index::of(range[0]), count = Index::of(range[1]);
  Index middle = first + Index::of(emitter.make<LLVM::LShrOp>(range[1], one));
  position.push_back(smaller(emitter, middle, bounds.sizes.back() - 1));
  Value bound =
      emitter.widen(read(emitter, bounds, position)[0], bounds.element);
  using Real = LLVM::FCmpPredicate;
  Value isPassed =
      isa<FloatType>(bounds.element)
          ? Value(emitter.make<LLVM::FCmpOp>(right ? Real::ule : Real::ult,
                                             bound, value))
          : emitter.make<LLVM::ICmpOp>(right ? Predicate::sle : Predicate::slt,
                                       bound, value);
  isPassed = emitter.both(isPassed, emitter.compare(Predicate::slt, 0, count));
  Value next = emitter.value(middle + 1), fewer = emitter.value(count - 1);
  return {emitter.select(isPassed, next, range[0]),
          emitter.make<LLVM::LShrOp>(emitter.select(isPassed, fewer, range[1]),
                                     one)};
}

/// Searches for the values at all these positions in step with each other.
static void search(Emitter &emitter, const Tensor &bounds, const Tensor &values,
                   ArrayRef<Indices> positions, bool right,
                   const Tensor &places) {
  Value size = emitter.value(bounds.sizes.back());
  Values sought, ranges;
  for (const Indices &at : positions) {
    sought.push_back(
        emitter.widen(read(emitter, values, at)[0], values.element));
    ranges.append({emitter.value(0), size});
  }
  Value leadingZeros = emitter.make<LLVM::CountLeadingZerosOp>(size, false);
  ranges =
      emitter.loop(Index(64) - Index::of(leadingZeros), ranges,
                   [&](const Index &, ValueRange wider) {
                     Values halved;
                     for (auto [lane, at] : llvm::enumerate(positions))
                       halved.append(halve(
                           emitter, bounds,
                           Indices(ArrayRef(at).take_front(bounds.rank() - 1)),
                           sought[lane], right, wider.slice(2 * lane, 2)));
                     return halved;
                   });
  for (auto [lane, at] : llvm::enumerate(positions))
    write(emitter, ranges[2 * lane], places, at);
}

static void lower(Lowering &lowering, SearchOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor bounds = contiguous(emitter, lowering.tensor(op.getBounds()));
  Tensor values = contiguous(emitter, lowering.tensor(op.getValues()));
  for (size_t d = 0; d + 1 < bounds.rank(); ++d)
    lowering.expectSize(values, d, bounds.sizes[d], "the values");
  Tensor places = allocate(emitter, emitter.i64, values.sizes);
  // Each probe waits for the one before, so a CPU does several searches at
  // once.
  constexpr int64_t cpuLanes = 8, bytesPerSearch = 256;
  Indices groups = values.sizes;
  bool hasLanes = emitter.home == Place::Host && !groups.empty();
  if (hasLanes)
    groups.back() = divideUp(emitter, groups.back(), cpuLanes);
  forEachInParallel(
      emitter, groups, llvm::to_vector(llvm::seq(values.rank())),
      product(values.sizes) * bytesPerSearch, [&](ArrayRef<Index> group) {
        SmallVector<Indices, 0> positions(hasLanes ? cpuLanes : 1,
                                          Indices(group));
        // The last group repeats its last value.
        for (int64_t lane = 0; hasLanes && lane < cpuLanes; ++lane)
          positions[lane].back() = smaller(
              emitter, group.back() * cpuLanes + lane, values.sizes.back() - 1);
        search(emitter, bounds, values, positions, op.getRight(), places);
      });
  lowering.bind(op.getResult(), places);
}

bool lowerSortOrSearch(Lowering &lowering, Operation *op) {
  if (auto sort = dyn_cast<SortOp>(op))
    lower(lowering, sort);
  else if (auto search = dyn_cast<SearchOp>(op))
    lower(lowering, search);
  return isa<SortOp, SearchOp>(op);
}

} // namespace serrate::lowering
