//===- Attention.cpp - Attention on a GPU ---------------------------------===//
//
// It takes the steps of Analysis/AttentionPlan.h, each as a kernel.
//
// Tasks that meet in a result never add to it themselves, since their order
// would change its last bits. A kernel writes *partial* sums, in *slices* if
// that keeps more of the GPU busy, and another adds those up in a fixed order.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Cuda/Attention.h"

#include "Lowering/Core/Scalars.h"
#include "Lowering/Cuda/AttentionTasks.h"
#include "Lowering/Cuda/Grid.h"
#include "Lowering/Cuda/Kernels.h"
#include "Lowering/Cuda/TileProduct.h"

using namespace mlir;

namespace serrate::lowering {
namespace {

class DeviceAttention : AttentionTasks {
public:
  DeviceAttention(Lowering &lowering, AttentionOp op)
      : AttentionTasks(lowering, op) {}

  void run() {
    allocateResults([](size_t) { return true; });
    if (!plan.masks.empty())
      findRanges();
    Index pitch = divideUp(emitter, sizes['k'] + 1, warpThreads) * warpThreads;
    Indices chunks = chooseBox(pitch);
    for (size_t at = 0; at < plan.strips; ++at)
      strips.push_back(allocateFor(letters, element, {height, pitch}));
    forEach(emitter, chunks, [&](ArrayRef<Index> chunk) {
      for (auto [letter, number] : llvm::zip_equal(letters, chunk))
        origin[letter] = number * box[letter];
      runChunk();
    });
    bindResults();
  }

private:
  static constexpr int64_t tileRows = TileProduct::tileRows,
                           tileColumns = TileProduct::tileColumns;
  static_assert(tileRows == AttentionPlan::blockQueries);

  void runChunk() {
    if (!plan.leastPeaks.empty()) {
      widened = allocateFor(letters, emitter.i1, {});
      clear(widened.tensor);
    }
    emitter.loop(plan.leastPeaks.empty() ? 1 : 2, [&](const Index &trip) {
      for (size_t pair = 0; pair < factors.size() / 2; ++pair)
        findScores(pair, trip);
      weigh(trip);
    });
    for (size_t result = 0; result < results.size(); ++result)
      addUp(result,
            result < values.size() ? sumValues(result) : sumWeights(result));
    countMultiplyAdds();
    widened = {};
  }

  void findScores(size_t pair, const Index &trip) {
    const SpelledTensor &left = factors[2 * pair],
                        &right = factors[2 * pair + 1];
    Index tasks = product(lookUp(box, letters));
    Index slices = chooseSlices(tasks, 8 * busyBlocks,
                                divideUp(emitter, sizes['k'], tileColumns));
    forEachBlock(
        emitter, tasks * slices, TileProduct::blockThreads,
        [&](const Index &block, const Index &thread) {
          Indices share = delinearize(emitter, block, {tasks, slices});
          Position local;
          locate(local, letters, share[0]);
          AttentionTask task = enterTrip(local, trip);
          TileProduct tile(emitter, element, thread);
          auto multiply = [&](const Index &first, ValueRange) {
            Index rest = task.columns - first;
            Values scores = tile.add(
                tile.zeros(), {view(left, task.position, "qd"), 0, task.rows},
                {view(right, task.position, "kd").slice(0, first, rest), 0,
                 rest},
                getSize(left, 'd'));
            tile.store(scores, at(strips[pair], local).slice(1, first, rest),
                       task.rows, rest);
            return Values();
          };
          emitter.when(emitter.compare(Predicate::slt, 0, task.rows), [&] {
            emitter.stride(share[1] * tileColumns, task.columns,
                           slices * tileColumns, {}, multiply);
          });
        });
  }

  void weigh(const Index &trip) {
    forEachRow(
        letters, height,
        [&](const Position &local) { return enterTrip(local, trip); },
        [&](const AttentionTask &task, const Index &query) {
          auto rows = llvm::map_to_vector<0>(strips, [&](const auto &strip) {
            return at(strip, task.local).slice(0, query, 1).pick({1});
          });
          Value areHigh =
              withQuery(task.position, query, [&](AttentionSweeps &sweeps) {
                return Values{sweeps.run(task.columns, rows, {})};
              })[0];
          if (plan.leastPeaks.empty())
            return;
          Value isLow = emitter.make<LLVM::XOrOp>(
              areHigh, emitter.integer(emitter.i1, 1));
          emitter.when(
              emitter.both(isLow, emitter.compare(Predicate::slt, task.columns,
                                                  task.keys)),
              [&] {
                write(emitter, emitter.integer(emitter.i1, 1),
                      at(widened, task.local), {});
              });
        });
  }

  /// The letters of the tasks that a result has, and those that it sums over.
  std::pair<std::string, std::string> splitLetters(size_t result) const {
    std::string kept, summed;
    for (char letter : letters)
      (results[result].spelled.has(letter) ? kept : summed) += letter;
    return {kept, summed};
  }

  /// The letters of the rows and the columns of a result's partial sums.
  StringRef getInnerLetters(size_t result) const {
    if (result >= values.size())
      return "qk";
    return results[result].spelled.has('q') ? "qe" : "ke";
  }

  /// A place in the partial sums, with the `rows` and `columns` that count.
  AttentionTask enterResult(size_t result, const Position &local) {
    const Lettered &spelled = results[result].spelled;
    AttentionTask task = enterUnmasked(local, spelled.has('b'));
    Index one = smaller(emitter, task.keys, 1);
    if (getInnerLetters(result)[0] == 'k')
      task.rows = task.keys;
    else if (!spelled.has('q'))
      task.rows = one;
    task.columns = result < values.size() ? getSize(values[result], 'e')
                   : spelled.has('k')     ? task.keys
                                          : 1;
    return task;
  }

  /// Gives partial sums with the slices, rows and columns as inner dimensions.
  SpelledTensor sumValues(size_t result) {
    constexpr int64_t segmentKeys = 256;
    auto [kept, summed] = splitLetters(result);
    bool isOfQueries = results[result].spelled.has('q');
    Index rows = isOfQueries ? height : sizes['k'],
          columns = getSize(values[result], 'e');
    Index places = product(lookUp(box, kept)),
          tasks = product(lookUp(box, summed));
    Index rowTiles = divideUp(emitter, rows, tileRows),
          columnTiles = divideUp(emitter, columns, tileColumns);
    // A term is a task, or with queries for rows a segment of its keys.
    Index segments =
        isOfQueries ? divideUp(emitter, sizes['k'], segmentKeys) : 1;
    Index tiles = places * rowTiles * columnTiles, terms = tasks * segments;
    Index slices = chooseSlices(tiles, busyBlocks, terms);
    constexpr int64_t lanes = TileProduct::vectorLanes;
    SpelledTensor partial =
        allocateFor(kept, element,
                    {slices, rows, divideUp(emitter, columns, lanes) * lanes});

    auto sumTile = [&](const Index &block, const Index &thread) {
      Indices share =
          delinearize(emitter, block, {places, rowTiles, slices, columnTiles});
      Index row = share[1] * tileRows, column = share[3] * tileColumns;
      Position local;
      locate(local, kept, share[0]);
      Index rowsLeft = enterResult(result, local).rows - row;
      TileProduct tile(emitter, element, thread);
      auto addTerm = [&](const Index &term, ValueRange sums) {
        Indices which = delinearize(emitter, term, {tasks, segments});
        Position whole = local;
        locate(whole, summed, which[0]);
        AttentionTask task = enterWeighed(whole);
        Tensor strip = at(strips[result], whole);
        TileProduct::TileFactor weights;
        Index depth;
        if (isOfQueries) {
          Index first = which[1] * segmentKeys;
          task.position['k'] = task.position['k'] + first;
          weights = {strip.slice(1, first, 0), 0, task.rows};
          depth = smaller(emitter, task.columns - first, segmentKeys);
        } else {
          Index begin = task.position['k'] - row;
          weights = {strip.pick({1, 0}).slice(0, 0 - begin, 0), begin,
                     begin + task.columns};
          depth = task.rows;
        }
        Value meets = emitter.both(
            emitter.compare(Predicate::slt, larger(emitter, weights.begin, 0),
                            smaller(emitter, weights.end, tileRows)),
            emitter.compare(Predicate::slt, 0, depth));
        Tensor entries =
            view(values[result], task.position, isOfQueries ? "ek" : "eq");
        return emitter.branch(
            meets,
            [&] {
              Values next = tile.add(
                  sums, weights,
                  {entries.slice(0, column, 0), 0, columns - column}, depth);
              // Past the end of a row there is no term, not even 0 times
              // infinity.
              return attention.offsets && !results[result].spelled.has('b')
                         ? tile.selectRows(weights, next, sums)
                         : next;
            },
            [&] { return Values(sums); });
      };
      emitter.when(emitter.compare(Predicate::slt, 0, rowsLeft), [&] {
        Values sums =
            emitter.stride(share[2], terms, slices, tile.zeros(), addTerm);
        tile.store(sums,
                   at(partial, local)
                       .slice(0, share[2], 1)
                       .pick({1, 2})
                       .slice(0, row, 0)
                       .slice(1, column, 0),
                   rowsLeft, columns - column);
      });
    };
    forEachBlock(emitter, tiles * slices, TileProduct::blockThreads, sumTile);
    return partial;
  }

  /// The same for a result that sums the weights themselves.
  SpelledTensor sumWeights(size_t result) {
    const Lettered &spelled = results[result].spelled;
    bool isOfQuery = attention.isOfQuery(result);
    std::string keptLetters = splitLetters(result).first;
    SpelledTensor partial = allocateFor(
        keptLetters, element,
        {1, spelled.has('q') ? height : 1, spelled.has('k') ? sizes['k'] : 1});

    Indices loops = lookUp(box, letters);
    loops.append({height, isOfQuery ? 1 : sizes['k']});
    SmallVector<size_t> kept,
        dims = llvm::to_vector(llvm::seq(keptLetters.size()));
    for (auto [loop, letter] : llvm::enumerate(letters + "qk"))
      if (spelled.has(letter)) {
        kept.push_back(loop);
        if (loop >= letters.size())
          dims.push_back(keptLetters.size() + 1 + loop - letters.size());
      }
    Tensor sums = partial.tensor.pick(dims);
    auto step = [&](ArrayRef<Index> place, ValueRange totals) {
      Position local;
      for (auto [letter, coordinate] : llvm::zip(letters, place))
        local[letter] = coordinate;
      AttentionTask task = enterWeighed(local);
      Index row = place[letters.size()];
      Index column = isOfQuery ? 0 : place.back() - task.position['k'];
      Value exists =
          emitter.both(emitter.compare(Predicate::slt, row, task.rows),
                       emitter.compare(Predicate::ult, column,
                                       isOfQuery ? 1 : task.columns));
      return emitter.branch(
          exists,
          [&] {
            return Values{emitAccumulation(
                emitter, Combiner::Sum, totals[0],
                read(emitter, at(strips[result], local), {row, column})[0])};
          },
          [&] { return Values(totals); });
    };
    sumOnDevice(emitter,
                {loops, kept, loops.size() - 1,
                 Tensor::splat(element, sums.sizes, emitter.zero(element)),
                 sums, step});
    return partial;
  }

  void addUp(size_t result, const SpelledTensor &partial) {
    ArrayRef<Index> inner = ArrayRef(partial.tensor.sizes).take_back(3);
    forEachRow(
        partial.spelled.letters, inner[1],
        [&](const Position &local) { return enterResult(result, local); },
        [&](const AttentionTask &task, const Index &row) {
          Tensor slices = at(partial, task.local);
          Tensor sums =
              view(results[result], task.position, getInnerLetters(result));
          emitter.stride(getLane(emitter), task.columns, warpThreads, {},
                         [&](const Index &column, ValueRange) {
                           Values total = emitter.loop(
                               inner[0], read(emitter, sums, {row, column}),
                               [&](const Index &slice, ValueRange soFar) {
                                 return Values{emitter.make<LLVM::FAddOp>(
                                     soFar[0], read(emitter, slices,
                                                    {slice, row, column})[0])};
                               });
                           write(emitter, total[0], sums, {row, column});
                           return Values();
                         });
        });
  }

  /// Only the GPU knows which keys were skipped.
  void countMultiplyAdds() {
    Value slot = emitter.slots(1);
    emitter.callRuntime("serrate_cuda_find_counter", slot);
    Value counter = emitter.load(slot, emitter.pointer, 0);
    auto [depth, width] = countDepths();
    forEachThread(
        emitter, product(lookUp(box, letters)), [&](const Index &number) {
          Position local;
          locate(local, letters, number);
          AttentionTask task = enterWeighed(local);
          Index firstTrip =
              choose(emitter, isWidened(local), enterTrip(local, 0).columns, 0);
          updateAtomically(
              LLVM::AtomicBinOp::add, counter,
              task.rows * (task.columns * (depth + width) + firstTrip * depth));
        });
  }

  SmallVector<SpelledTensor, 0> strips;
};

} // namespace

bool isFasterWithBlas(AttentionOp op) {
  Attention attention(op);
  return !attention.offsets && AttentionPlan(attention).masks.empty() &&
         llvm::all_of(attention.factors, [](const Lettered &factor) {
           return isHalf(getElementTypeOrSelf(factor.tensor));
         });
}

void attendOnDevice(Lowering &lowering, AttentionOp op) {
  DeviceAttention(lowering, op).run();
}

} // namespace serrate::lowering
