//===- Attention.cpp - Attention on the CPU, a block at a time ------------===//
//
// Analysis/AttentionPlan.h says how. Threads claim *tasks* one after another. A
// task is a position along the letters that all results have, so no two write
// to one place, and no result depends on which thread takes which.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Cuda/Attention.h"
#include "Lowering/Cuda/Grid.h"
#include "Lowering/Ops/AttentionTensors.h"

using namespace mlir;

namespace serrate::lowering {
namespace {

class HostAttention : AttentionTensors {
public:
  HostAttention(Lowering &lowering, AttentionOp op)
      : AttentionTensors(lowering, op, AttentionPlan::Reuse::Keep) {}

  void run() {
    allocateResults([&](size_t at) { return !isWrittenOnce(at); });
    if (!plan.masks.empty())
      findRanges();
    runTasks();
    bindResults();
  }

private:
  /// One thread's strips, its rows of kept values, and by factor or value the
  /// room for a matrix of keys that stays packed.
  struct Strips {
    SmallVector<Tensor, 0> strips, kept;
    llvm::MapVector<const SpelledTensor *, Tensor> packed;
  };

  /// Whether one product writes each of the result's entries.
  bool isWrittenOnce(size_t at) const {
    const Lettered &result = attention.results[at];
    return at < values.size() && result.has('q') && !attention.offsets &&
           llvm::all_of(
               attention.batch,
               [&](char letter) { return result.has(letter); });
  }

  /// Runs `body` for each query of a block, with that query's reads.
  Values forEachQuery(
      const Position &position, const Index &count, ValueRange carried,
      function_ref<Values(const Index &, AttentionSweeps &, ValueRange)> body) {
    return emitter.loop(
        count, carried, [&](const Index &query, ValueRange state) {
          return withQuery(position, query, [&](AttentionSweeps &sweeps) {
            return body(query, sweeps, state);
          });
        });
  }

  /// Heads mostly share their masks, so these are read once, beforehand.
  void findRanges() {
    std::string letters = plan.maskBatch + 'q';
    Indices shape = getSizes(letters);
    shape.push_back(2);
    ranges = {{{}, letters + 'e'}, allocate(emitter, emitter.i64, shape)};
    shape.pop_back();
    forEachInParallel(
        emitter, shape, llvm::to_vector(llvm::seq(shape.size())),
        product(shape) * sizes['k'] * height, [&](ArrayRef<Index> coordinates) {
          Position position;
          for (auto [letter, coordinate] :
               llvm::zip_equal(letters, coordinates))
            position[letter] = coordinate;
          Tensor range = view(ranges, position, "e");
          Index first = position['q'] = coordinates.back() * height;
          auto [queries, keys] = enterRow(position);
          Values ends = forEachQuery(
              position, smaller(emitter, height, queries - first),
              {emitter.value(keys), emitter.value(0)},
              [&](const Index &, AttentionSweeps &sweeps, ValueRange known) {
                auto [begin, end] = sweeps.findVisibleKeys(keys);
                return Values{
                    emitter.value(smaller(emitter, begin, Index::of(known[0]))),
                    emitter.value(larger(emitter, end, Index::of(known[1])))};
              });
          write(emitter, emitter.intrinsic("smin", ends), range, Index(0));
          write(emitter, ends[1], range, Index(1));
        });
  }

  Index addAtomically(const Tensor &counters, int64_t at, const Index &amount) {
    return Index::of(emitter.make<LLVM::AtomicRMWOp>(
        LLVM::AtomicBinOp::add,
        emitter.address(addressOf(emitter, counters), emitter.i64, at),
        emitter.value(amount), LLVM::AtomicOrdering::monotonic));
  }

  void runTasks() {
    std::string owned, summed;
    for (char letter : attention.batch + 'q')
      (attention.isInAllResults(letter) ? owned : summed) += letter;
    Indices ownedSizes = getSizes(owned), summedSizes = getSizes(summed);
    Index tasks = emitter.atom(product(ownedSizes));
    // Fewer scores than this do not pay for waking a thread.
    constexpr int64_t scoresPerThread = 8 << 10, bytesPerThread = 1 << 20;
    Index scores = product(getSizes(attention.batch)) * sizes['q'] * sizes['k'];
    Index threads = smaller(
        emitter,
        smaller(emitter, tasks, divideUp(emitter, scores + 1, scoresPerThread)),
        Index::of(emitter.callExternal("serrate_thread_count", emitter.i64,
                                       emitter.context)));
    constexpr int64_t lanes = AttentionPlan::vectorLanes;
    Index pitch = (divideUp(emitter, sizes['k'], lanes) + 1) * lanes;
    Strips all;
    for (size_t at = 0; at < plan.strips; ++at)
      all.strips.push_back(
          allocate(emitter, element, {threads, height, pitch}));
    for (Value value : plan.kept)
      all.kept.push_back(allocate(emitter, AttentionSweeps::getKeptType(value),
                                  {threads, pitch}));
    for (const SpelledTensor &matrix :
         llvm::concat<SpelledTensor>(factors, values)) {
      if (!matrix.spelled.has('k') ||
          !AttentionPlan::keepsKeysPacked(attention))
        continue;
      constexpr int64_t panel = AttentionPlan::panelEntries;
      Index columns =
          matrix.spelled.has('d') ? sizes['k'] : getSize(matrix, 'e');
      all.packed[&matrix] = allocate(
          emitter, element,
          {threads,
           (countPackedRows(matrix) * divideUp(emitter, columns, panel) + 1) *
               panel});
    }
    // The next task, and the multiply-adds so far.
    Tensor counters = Tensor::wrap(emitter, emitter.i64, {2}, emitter.slots(2),
                                   Ownership::Borrowed, Place::Host);
    for (int64_t at : {0, 1})
      write(emitter, emitter.value(0), counters, Index(at));

    auto work = [&](const Index &thread, const Index &) {
      Strips own;
      for (const Tensor &strip : all.strips)
        own.strips.push_back(strip.slice(0, thread, 1).pick({1, 2}));
      for (const Tensor &row : all.kept)
        own.kept.push_back(row.slice(0, thread, 1).pick({1}));
      for (const auto &[matrix, rooms] : all.packed) {
        Tensor &room = own.packed[matrix] = rooms.slice(0, thread, 1).pick({1});
        emitter.store(emitter.value(0), addressOf(emitter, room), emitter.i64,
                      0);
      }
      // No thread takes more turns than this, even if it gets all tasks.
      emitter.loop(tasks, [&](const Index &) {
        Index task = addAtomically(counters, 0, 1);
        emitter.returnIf(emitter.compare(Predicate::sle, tasks, task));
        Position position;
        for (auto [letter, coordinate] :
             llvm::zip_equal(owned, delinearize(emitter, task, ownedSizes)))
          position[letter] = coordinate;
        forEach(emitter, summedSizes, [&](ArrayRef<Index> coordinates) {
          for (auto [letter, coordinate] : llvm::zip_equal(summed, coordinates))
            position[letter] = coordinate;
          runBlock(position, own, counters);
        });
      });
    };
    emitter.parallelKernel(threads, threads * bytesPerThread, work);
    emitter.callExternal(
        "serrate_count_multiply_adds", {},
        {emitter.context, read(emitter, counters, Index(1))[0]});
  }

  Index countPackedRows(const SpelledTensor &matrix) {
    return matrix.spelled.has('d') ? getSize(matrix, 'd') : sizes['k'];
  }

  /// c = a b, or c + a b, for views with two dimensions. b is the view of
  /// `matrix` along `letters`.
  void multiply(const Tensor &a, const SpelledTensor &matrix, StringRef letters,
                const Position &position, const Tensor &c, Indices shape,
                bool accumulates, const Strips &scratch) {
    Tensor b = view(matrix, position, letters);
    for (const Tensor *each : {&a, &std::as_const(b), &c})
      shape.append(each->strides());
    shape.push_back(countPackedRows(matrix));
    const auto *room = scratch.packed.find(&matrix);
    emitter.callExternal("serrate_cpu_tile_product", {},
                         {emitter.integer(emitter.i32, floatTypeCode(element)),
                          emitter.array(shape), addressOf(emitter, a),
                          addressOf(emitter, b), addressOf(emitter, c),
                          emitter.integer(emitter.i32, accumulates),
                          room == scratch.packed.end()
                              ? emitter.make<LLVM::ZeroOp>(emitter.pointer)
                              : addressOf(emitter, room->second)});
  }

  /// `position` has the number of the block for `q`.
  void runBlock(Position position, const Strips &scratch,
                const Tensor &counters) {
    Tensor range = plan.masks.empty() ? Tensor() : view(ranges, position, "e");
    Index first = position['q'] = position['q'] * height;
    auto [queries, keys] = enterRow(position);
    emitter.when(emitter.compare(Predicate::slt, first, queries), [&] {
      emitter.stopIfInterrupted();
      Index rows = smaller(emitter, height, queries - first), columns = keys;
      if (range.element) {
        Index begin = Index::of(read(emitter, range, Index(0))[0]);
        position['k'] = begin;
        columns =
            emitter.atom(Index::of(read(emitter, range, Index(1))[0]) - begin);
      }
      auto [depth, width] = countDepths();
      auto weighAndCount = [&] {
        addAtomically(counters, 1, rows * columns * depth);
        return weigh(position, rows, columns, scratch);
      };
      if (plan.leastPeaks.empty()) {
        weighAndCount();
      } else {
        // If a peak is low, a second trip takes all keys.
        Values state = emitter.loop(
            2,
            {emitter.value(position['k']), emitter.value(columns),
             emitter.zero(emitter.i1)},
            [&](const Index &, ValueRange in) {
              position['k'] = Index::of(in[0]);
              columns = Index::of(in[1]);
              Value isDone = emitter.branch(
                  in[2], [&] { return Values{in[2]}; },
                  [&] {
                    Value areHigh = weighAndCount();
                    return Values{emitter.either(
                        areHigh,
                        emitter.compare(Predicate::eq, columns, keys))};
                  })[0];
              return Values{
                  emitter.value(choose(emitter, isDone, position['k'], 0)),
                  emitter.value(choose(emitter, isDone, columns, keys)),
                  isDone};
            });
        position['k'] = Index::of(state[0]);
        columns = Index::of(state[1]);
      }
      addAtomically(counters, 1, rows * columns * width);
      for (size_t at = 0; at < results.size(); ++at)
        addUp(at, position, rows, columns, scratch);
    });
  }

  /// Fills the strips with weights. Returns whether all peaks are high.
  Value weigh(const Position &position, const Index &rows, const Index &columns,
              const Strips &scratch) {
    for (size_t at = 0; at < factors.size(); at += 2)
      multiply(view(factors[at], position, "qd"), factors[at + 1], "dk",
               position, scratch.strips[at / 2],
               {rows, columns, getSize(factors[at], 'd')},
               /*accumulates=*/false, scratch);
    return forEachQuery(
        position, rows, emitter.integer(emitter.i1, 1),
        [&](const Index &query, AttentionSweeps &sweeps, ValueRange areHigh) {
          auto own =
              llvm::map_to_vector<0>(scratch.strips, [&](const Tensor &strip) {
                return strip.slice(0, query, 1).pick({1});
              });
          return Values{
              emitter.both(areHigh[0], sweeps.run(columns, own, scratch.kept))};
        })[0];
  }

  /// Each row's divisor follows its weights. Returns whether all is finite.
  Value divideRows(const Tensor &matrix, const Index &rows, const Index &width,
                   const Tensor &weights, const Index &keys) {
    Value infinity = emitter.real(element, HUGE_VAL);
    return emitter.loop(
        rows, emitter.integer(emitter.i1, 1),
        [&](const Index &row, ValueRange soFar) {
          Value divisor = read(emitter, weights, {row, keys})[0];
          return emitter.loop(
              width, soFar, [&](const Index &column, ValueRange areFinite) {
                Value entry = emitter.make<LLVM::FDivOp>(
                    read(emitter, matrix, {row, column})[0], divisor);
                write(emitter, entry, matrix, {row, column});
                return Values{emitter.both(
                    areFinite[0],
                    emitter.make<LLVM::FCmpOp>(LLVM::FCmpPredicate::olt,
                                               emitter.intrinsic("fabs", entry),
                                               infinity))};
              });
        })[0];
  }

  void addUp(size_t at, const Position &position, const Index &rows,
             const Index &columns, const Strips &scratch) {
    const Tensor &weights = scratch.strips[at];
    const SpelledTensor &result = results[at];
    if (at >= values.size()) {
      Tensor sums = view(result, position, "qk");
      forEach(emitter, {rows, attention.isOfQuery(at) ? 1 : columns},
              [&](ArrayRef<Index> place) {
                Values terms = read(emitter, {sums, weights}, place);
                write(emitter, emitter.make<LLVM::FAddOp>(terms[0], terms[1]),
                      sums, place);
              });
    } else if (Index width = getSize(values[at], 'e');
               result.spelled.has('q')) {
      Tensor sums = view(result, position, "qe");
      auto sumUp = [&](bool accumulates) {
        multiply(weights, values[at], "ke", position, sums,
                 {rows, width, columns}, accumulates, scratch);
      };
      sumUp(!isWrittenOnce(at));
      if (!plan.divisor)
        return;
      // Huge values may overflow before they are divided, and a sum over no
      // keys has a divisor of 0. Then the weights are divided after all.
      Value areFinite = divideRows(sums, rows, width, weights, columns);
      emitter.when(
          emitter.make<LLVM::XOrOp>(areFinite, emitter.integer(emitter.i1, 1)),
          [&] {
            divideRows(weights, rows, columns, weights, columns);
            sumUp(/*accumulates=*/false);
          });
    } else {
      multiply(weights.pick({1, 0}), values[at], "qe", position,
               view(result, position, "ke"), {columns, width, rows},
               /*accumulates=*/true, scratch);
    }
  }

  /// For each block, its first key and the one after its last.
  SpelledTensor ranges;
};

} // namespace

bool lowerAttention(Lowering &lowering, Operation *op) {
  auto attention = dyn_cast<AttentionOp>(op);
  if (!attention)
    return false;
  if (lowering.emitter.home == Place::Device)
    attendOnDevice(lowering, attention);
  else
    HostAttention(lowering, attention).run();
  return true;
}

} // namespace serrate::lowering
