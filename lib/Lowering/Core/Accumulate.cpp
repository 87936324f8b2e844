//===- Accumulate.cpp - Loops that keep running totals --------------------===//
//
// The innermost loop should walk memory in order. For the sums of a matrix's
// rows it is the summed loop, and one total lives in a register. For the sums
// of its columns it is a kept loop, and the totals of a *strip* of neighbouring
// columns live on the stack while all rows pass by.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Accumulate.h"

#include "Lowering/Core/Scalars.h"

using namespace mlir;

namespace serrate::lowering {

Type scanTotalType(Combiner combiner, Type element) {
  bool rounds = combiner == Combiner::Sum || combiner == Combiner::Product;
  return rounds && element.isF32() ? Float64Type::get(element.getContext())
                                   : element;
}

namespace {

/// An array of each of some types, in the kernel's frame.
class StackArrays {
public:
  StackArrays(Emitter &emitter, ArrayRef<Type> types, int64_t capacity)
      : emitter(emitter), types(types) {
    for (size_t i = 0; i < types.size(); ++i)
      arrays.push_back(emitter.slots(capacity));
  }

  Values load(const Index &position) const {
    Values values;
    for (auto [array, type] : llvm::zip_equal(arrays, types))
      values.push_back(emitter.load(array, type, position));
    return values;
  }

  void store(const Index &position, ValueRange values) const {
    for (auto [value, array, type] : llvm::zip_equal(values, arrays, types))
      emitter.store(value, array, type, position);
  }

private:
  Emitter &emitter;
  ArrayRef<Type> types;
  Values arrays;
};

class Accumulator {
public:
  Accumulator(Emitter &emitter, const Accumulation &job)
      : emitter(emitter), job(job), position(job.loops.size()),
        hasLongSums(llvm::is_contained(job.isLongSum, true)) {
    for (size_t loop = 0; loop < job.loops.size(); ++loop)
      if (!llvm::is_contained(job.kept, loop))
        folded.push_back(loop);
  }

  void run() {
    Indices sizes = pick(job.loops, job.kept);
    size_t across = llvm::find(job.kept, job.fastest) - job.kept.begin();
    bool usesStrips = across < job.kept.size() && !folded.empty();
    shareAmongThreads(emitter, sizes, llvm::to_vector(llvm::seq(sizes.size())),
                      job.work, [&](ArrayRef<Index> begins, Indices part) {
                        Index columns =
                            usesStrips ? std::exchange(part[across], 1) : 0;
                        forEach(emitter, part, [&](ArrayRef<Index> local) {
                          for (auto [loop, begin, offset] :
                               llvm::zip_equal(job.kept, begins, local))
                            position[loop] = begin + offset;
                          if (usesStrips)
                            inStrips(job.kept[across], columns);
                          else
                            inRegisters();
                        });
                      });
  }

private:
  static Indices pick(ArrayRef<Index> all, ArrayRef<size_t> loops) {
    return llvm::map_to_vector<0>(loops,
                                  [&](size_t loop) { return all[loop]; });
  }

  /// Runs `body` at each position of `loops`, carrying values along.
  Values fold(ArrayRef<size_t> loops, ValueRange carried,
              function_ref<Values(ValueRange)> body) {
    if (loops.empty())
      return body(carried);
    return emitter.loop(job.loops[loops.front()], carried,
                        [&](const Index &coordinate, ValueRange current) {
                          position[loops.front()] = coordinate;
                          return fold(loops.drop_front(), current, body);
                        });
  }

  /// What a block of terms starts from, given the totals before it.
  Values openBlock(Values totals) {
    for (auto [total, isLong] : llvm::zip_equal(totals, job.isLongSum))
      if (isLong)
        total = emitIdentity(emitter, Combiner::Sum, emitter.f32);
    return totals;
  }

  /// The totals after a block, given those before it.
  Values closeBlock(ValueRange totals, Values block) {
    for (auto [value, total, isLong] :
         llvm::zip_equal(block, totals, job.isLongSum))
      if (isLong)
        value = emitAccumulation(emitter, Combiner::Sum, total, value);
    return block;
  }

  /// Whether LLVM will vectorise the loop whose body is `trip`, and ends here.
  bool willVectorise(Block *trip) const {
    auto isPower = [](LLVM::CallIntrinsicOp call) {
      return call.getIntrin() == "llvm.pow";
    };
    return job.readsInOrder && !llvm::is_contained(job.isLongSum, false) &&
           trip == emitter.builder.getInsertionBlock() &&
           trip->getOps<LLVM::CallOp>().empty() &&
           llvm::none_of(trip->getOps<LLVM::CallIntrinsicOp>(), isPower);
  }

  /// Runs through the innermost loop, a block at a time.
  Values addBlocks(ValueRange totals) {
    size_t loop = folded.back();
    // A stand-in for a constant that depends on what the body turns out to be.
    auto length = emitter.make<LLVM::FreezeOp>(emitter.value(shortSumTerms));
    auto addBlock = [&](const Index &done, ValueRange before) {
      auto addTerm = [&](const Index &offset, ValueRange block) {
        Block *trip = emitter.builder.getInsertionBlock();
        position[loop] = emitter.atom(done + offset);
        Values next = job.step(position, block);
        // Each lane of a vector has a running sum of its own.
        constexpr int64_t leastLanes = 16;
        if (willVectorise(trip))
          length.setOperand(emitter.value(leastLanes * shortSumTerms));
        return next;
      };
      Index count = smaller(emitter, job.loops[loop] - done, Index::of(length));
      return closeBlock(before,
                        emitter.loop(count, openBlock(before), addTerm));
    };
    return emitter.stride(0, job.loops[loop], Index::of(length), totals,
                          addBlock);
  }

  void inRegisters() {
    Indices output = pick(position, job.kept);
    auto step = [&](ValueRange totals) {
      return hasLongSums ? addBlocks(totals) : job.step(position, totals);
    };
    job.finish(output, fold(ArrayRef(folded).drop_back(hasLongSums ? 1 : 0),
                            job.start(output), step));
  }

  /// Takes `columns` positions along `loop`, from the current one.
  void inStrips(size_t loop, const Index &columns) {
    // All totals of a strip should fit well within the first-level cache.
    constexpr int64_t slotsForAll = 2048, leastWidth = 16;
    int64_t width = std::max(slotsForAll / std::ssize(job.types), leastWidth);
    Index first = position[loop];
    if (std::optional<int64_t> known = columns.constant();
        known && *known <= width)
      return inStrip(loop, first, columns, width);
    emitter.stride(0, columns, width, {}, [&](const Index &done, ValueRange) {
      inStrip(loop, first + done, smaller(emitter, columns - done, width),
              width);
      return Values();
    });
  }

  void inStrip(size_t loop, const Index &first, const Index &count,
               int64_t capacity) {
    SmallVector<Type> blockTypes(job.types);
    for (auto [type, isLong] : llvm::zip_equal(blockTypes, job.isLongSum))
      if (isLong)
        type = emitter.f32;
    StackArrays totals(emitter, job.types, capacity);
    StackArrays block =
        hasLongSums ? StackArrays(emitter, blockTypes, capacity) : totals;
    auto forEachColumn = [&](function_ref<void(const Index &)> body) {
      emitter.loop(count, [&](const Index &column) {
        position[loop] = first + column;
        body(column);
      });
    };
    auto open = [&](const Index &column, const Values &values) {
      totals.store(column, values);
      if (hasLongSums)
        block.store(column, openBlock(values));
    };
    auto close = [&](const Index &column) {
      return closeBlock(totals.load(column), block.load(column));
    };

    forEachColumn([&](const Index &column) {
      open(column, job.start(pick(position, job.kept)));
    });
    fold(folded, emitter.value(0), [&](ValueRange rowsDone) -> Values {
      forEachColumn([&](const Index &column) {
        block.store(column, job.step(position, block.load(column)));
      });
      Index rows = emitter.atom(Index::of(rowsDone[0]) + 1);
      if (hasLongSums) {
        Index inBlocks = divide(emitter, rows, shortSumTerms) * shortSumTerms;
        emitter.when(emitter.compare(Predicate::eq, rows, inBlocks), [&] {
          forEachColumn(
              [&](const Index &column) { open(column, close(column)); });
        });
      }
      return {emitter.value(rows)};
    });
    forEachColumn([&](const Index &column) {
      job.finish(pick(position, job.kept), close(column));
    });
  }

  Emitter &emitter;
  const Accumulation &job;
  SmallVector<size_t> folded;
  Indices position;
  bool hasLongSums;
};

} // namespace

void accumulateOnHost(Emitter &emitter, const Accumulation &accumulation) {
  Accumulator(emitter, accumulation).run();
}

} // namespace serrate::lowering
