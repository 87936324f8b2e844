//===- AttentionTasks.cpp - An attention's work, cut up for a GPU ---------===//

#include "Lowering/Cuda/AttentionTasks.h"

#include "Lowering/Cuda/Grid.h"

using namespace mlir;

namespace serrate::lowering {

AttentionTasks::AttentionTasks(Lowering &lowering, AttentionOp op)
    : AttentionTensors(lowering, op, AttentionPlan::Reuse::Recompute),
      letters(attention.batch + 'q') {
  for (auto [letter, count] : llvm::zip(letters, getSizes(letters)))
    counts[letter] = count;
}

Indices AttentionTasks::lookUp(const Position &position, StringRef some) {
  return llvm::map_to_vector<0>(
      some, [&](char letter) { return position.lookup(letter); });
}

void AttentionTasks::locate(Position &local, StringRef some,
                            const Index &number) {
  for (auto [letter, coordinate] :
       llvm::zip_equal(some, delinearize(emitter, number, lookUp(box, some))))
    local[letter] = coordinate;
}

AttentionTasks::SpelledTensor
AttentionTasks::allocateFor(StringRef some, Type type, ArrayRef<Index> inner) {
  Indices shape = lookUp(box, some);
  llvm::append_range(shape, inner);
  return {{{}, some.str()}, allocate(emitter, type, shape)};
}

Tensor AttentionTasks::at(const SpelledTensor &boxed, const Position &local) {
  Tensor tensor = boxed.tensor;
  size_t outer = boxed.spelled.letters.size();
  for (auto [dim, letter] : llvm::enumerate(boxed.spelled.letters))
    tensor = tensor.slice(dim, local.lookup(letter), 1);
  return tensor.pick(llvm::to_vector(llvm::seq(outer, tensor.rank())));
}

Indices AttentionTasks::chooseBox(const Index &pitch) {
  constexpr int64_t chunkScores = int64_t{1} << 26;
  // The partial sums may be larger than the scores.
  Index widest = 1;
  for (const SpelledTensor &value : values)
    widest = larger(emitter, widest, getSize(value, 'e'));
  Index room =
      divide(emitter, chunkScores,
             larger(emitter, height, widest) * larger(emitter, pitch, widest));
  Indices chunks(letters.size());
  for (auto [letter, count] : llvm::reverse(llvm::zip(letters, chunks))) {
    count = divideUp(emitter, counts[letter], larger(emitter, room, 1));
    box[letter] = divideUp(emitter, counts[letter], larger(emitter, count, 1));
    room = divide(emitter, room, larger(emitter, box[letter], 1));
  }
  return chunks;
}

Index AttentionTasks::chooseSlices(const Index &jobs, int64_t blocks,
                                   const Index &most) {
  Index wanted = divideUp(emitter, blocks, larger(emitter, jobs, 1));
  return larger(emitter, smaller(emitter, wanted, most), 1);
}

AttentionTasks::AttentionTask
AttentionTasks::enterUnmasked(const Position &local, bool isInRow) {
  AttentionTask task{local, Position()};
  Value exists = emitter.integer(emitter.i1, 1);
  for (const auto &[letter, coordinate] :
       llvm::zip(letters, lookUp(local, letters))) {
    Index place = origin.lookup(letter) + coordinate;
    // The last chunk may reach past the end.
    if (box[letter] != counts[letter]) {
      exists = emitter.both(
          exists, emitter.compare(Predicate::slt, place, counts[letter]));
      place = smaller(emitter, place, counts[letter] - 1);
    }
    task.position[letter] = letter == 'q' ? place * height : place;
  }
  auto [queries, keys] =
      isInRow ? enterRow(task.position) : std::pair(sizes['q'], sizes['k']);
  Index rest = larger(emitter, queries - task.position['q'], 0);
  task.rows = choose(emitter, exists, smaller(emitter, height, rest), 0);
  task.columns = task.keys = choose(emitter, exists, keys, 0);
  return task;
}

Tensor AttentionTasks::findRange(const AttentionTask &task) {
  Position place = task.position;
  place['q'] = divide(emitter, place['q'], height);
  return at(ranges, place);
}

AttentionTasks::AttentionTask AttentionTasks::narrow(AttentionTask task,
                                                     Value takesAll) {
  if (plan.masks.empty())
    return task;
  Tensor range = findRange(task);
  Index end =
      smaller(emitter, task.keys, Index::of(read(emitter, range, Index(1))[0]));
  Index begin = smaller(
      emitter, end, sizes['k'] - Index::of(read(emitter, range, Index(0))[0]));
  // If a mask has failed a check, the range may hold anything.
  begin = larger(emitter, begin, 0);
  task.position['k'] = choose(emitter, takesAll, 0, begin);
  task.columns = choose(emitter, takesAll, task.keys, end - begin);
  return task;
}

Value AttentionTasks::isWidened(const Position &local) {
  return plan.leastPeaks.empty() ? emitter.zero(emitter.i1)
                                 : read(emitter, at(widened, local), {})[0];
}

AttentionTasks::AttentionTask
AttentionTasks::enterWeighed(const Position &local) {
  return narrow(enterUnmasked(local), isWidened(local));
}

AttentionTasks::AttentionTask AttentionTasks::enterTrip(const Position &local,
                                                        const Index &trip) {
  Value isFirst = emitter.compare(Predicate::eq, trip, 0);
  AttentionTask task =
      narrow(enterUnmasked(local), emitter.compare(Predicate::eq, trip, 1));
  task.rows =
      choose(emitter, emitter.either(isFirst, isWidened(local)), task.rows, 0);
  return task;
}

void AttentionTasks::forEachRow(
    StringRef some, const Index &mostRows,
    function_ref<AttentionTask(const Position &)> enter,
    function_ref<void(const AttentionTask &, const Index &)> body) {
  constexpr int64_t warps = maxBlockThreads / warpThreads;
  Index tasks = product(lookUp(box, some));
  Index slices =
      chooseSlices(tasks, 8 * busyBlocks, divideUp(emitter, mostRows, warps));
  forEachBlock(emitter, tasks * slices, maxBlockThreads,
               [&](const Index &block, const Index &thread) {
                 Indices share = delinearize(emitter, block, {tasks, slices});
                 Position local;
                 locate(local, some, share[0]);
                 AttentionTask task = enter(local);
                 emitter.stride(share[1] * warps +
                                    divide(emitter, thread, warpThreads),
                                task.rows, slices * warps, {},
                                [&](const Index &row, ValueRange) {
                                  body(task, row);
                                  return Values();
                                });
               });
}

void AttentionTasks::updateAtomically(LLVM::AtomicBinOp kind, Value address,
                                      const Index &operand) {
  emitter.make<LLVM::AtomicRMWOp>(kind, address, emitter.value(operand),
                                  LLVM::AtomicOrdering::monotonic, "device");
}

void AttentionTasks::findRanges() {
  box = counts;
  std::string masked = plan.maskBatch + 'q';
  ranges = allocateFor(masked, emitter.i64, {2});
  clear(ranges.tensor);
  forEachRow(
      masked, height,
      [&](const Position &local) { return enterUnmasked(local); },
      [&](const AttentionTask &task, const Index &query) {
        withQuery(task.position, query, [&](AttentionSweeps &sweeps) {
          auto [begin, end] = sweeps.findVisibleKeys(task.keys);
          Value range = addressOf(emitter, findRange(task));
          emitter.when(
              emitter.compare(Predicate::eq, getLane(emitter), 0), [&] {
                updateAtomically(LLVM::AtomicBinOp::max, range,
                                 sizes['k'] - begin);
                updateAtomically(LLVM::AtomicBinOp::max,
                                 emitter.address(range, emitter.i64, 1), end);
              });
          return Values();
        });
      });
}

} // namespace serrate::lowering
