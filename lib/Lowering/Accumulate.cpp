//===- Accumulate.cpp - Loops that keep running totals --------------------===//
//
// The innermost loop should walk memory in order. For the sums of a matrix's
// rows it is the summed loop, and one total lives in a register. For the sums
// of its columns it is a kept loop, and the totals of a *strip* of neighbouring
// columns live on the stack while all rows pass by.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Accumulate.h"

using namespace mlir;

namespace serrate::lowering {

Type scanTotalType(Combiner combiner, Type element) {
  bool rounds = combiner == Combiner::Sum || combiner == Combiner::Product;
  return rounds && element.isF32() ? Float64Type::get(element.getContext())
                                   : element;
}

namespace {

class Accumulator {
public:
  Accumulator(Emitter &emitter, const Accumulation &job)
      : emitter(emitter), job(job), position(job.loops.size()) {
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

  void inRegisters() {
    Indices output = pick(position, job.kept);
    job.finish(output, fold(folded, job.start(output), [&](ValueRange totals) {
                 return job.step(position, totals);
               }));
  }

  /// Takes `columns` positions along `loop`, from the current one.
  void inStrips(size_t loop, const Index &columns) {
    // All totals of a strip should fit well within the first-level cache.
    constexpr int64_t slotsForAll = 1024, leastWidth = 16;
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
    Values arrays;
    for (size_t i = 0; i < job.types.size(); ++i)
      arrays.push_back(emitter.slots(capacity));
    auto load = [&](const Index &column) {
      Values totals;
      for (auto [array, type] : llvm::zip_equal(arrays, job.types))
        totals.push_back(emitter.load(array, type, column));
      return totals;
    };
    auto store = [&](const Index &column, ValueRange totals) {
      for (auto [total, array, type] :
           llvm::zip_equal(totals, arrays, job.types))
        emitter.store(total, array, type, column);
    };
    auto forEachColumn = [&](function_ref<void(const Index &)> body) {
      emitter.loop(count, [&](const Index &column) {
        position[loop] = first + column;
        body(column);
      });
    };

    forEachColumn([&](const Index &column) {
      store(column, job.start(pick(position, job.kept)));
    });
    fold(folded, {}, [&](ValueRange) {
      forEachColumn([&](const Index &column) {
        store(column, job.step(position, load(column)));
      });
      return Values();
    });
    forEachColumn([&](const Index &column) {
      job.finish(pick(position, job.kept), load(column));
    });
  }

  Emitter &emitter;
  const Accumulation &job;
  SmallVector<size_t> folded;
  Indices position;
};

} // namespace

void accumulateOnHost(Emitter &emitter, const Accumulation &accumulation) {
  Accumulator(emitter, accumulation).run();
}

} // namespace serrate::lowering
