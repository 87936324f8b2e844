//===- Reduce.cpp - Reductions over warps and blocks ----------------------===//
//
// The terms of one output are shared among the *parts*, threads of one block,
// whose totals are merged by shuffles and then through shared memory. Where
// that leaves the GPU idle, each of several blocks takes a *slice* of the
// terms, and a second kernel merges the slices.
//
//===----------------------------------------------------------------------===//

#include "Analysis/LinalgBody.h"
#include "Analysis/Selection.h"
#include "Lowering/Core/Scalars.h"
#include "Lowering/Cuda/Grid.h"
#include "Lowering/Cuda/Kernels.h"

using namespace mlir;

namespace serrate::lowering {
namespace {

/// A reduction whose outputs and terms are only numbered.
struct Fold {
  Index outputs, terms;
  /// Whether neighbouring terms, rather than outputs, are neighbours in memory.
  bool isAlongRows = true;
  /// Whether totals merge only in the order of their terms.
  bool isOrdered = false;
  std::function<Values(const Index &output)> start;
  /// Gives a function from a term's number and the totals to the next totals.
  using Step = std::function<Values(const Index &, ValueRange)>;
  std::function<Step(const Index &output)> stepOf;
  std::function<Values(ValueRange earlier, ValueRange later)> merge;
  std::function<void(const Index &output, const Index &slice, ValueRange)>
      finish;
};

/// What one block does.
struct Shape {
  int64_t outputs, parts;
};

} // namespace

static int64_t powerOfTwoFor(int64_t count, int64_t limit) {
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::clamp<int64_t>(count, 1, limit)));
}

/// A dynamic size is usually a batch or a sequence.
static Shape chooseShape(const Fold &fold) {
  int64_t outputs = fold.outputs.constant().value_or(4096);
  int64_t terms = fold.terms.constant().value_or(1024);
  constexpr int64_t leastTerms = 4, longRow = 2048;
  int64_t maxParts = maxBlockThreads;
  if (!fold.merge ||
      (!fold.isAlongRows && outputs >= busyBlocks * maxBlockThreads / 4))
    maxParts = 1;
  else if (!fold.isAlongRows)
    maxParts /= powerOfTwoFor(outputs, warpThreads);
  else if (outputs >= busyBlocks && terms < longRow)
    maxParts = warpThreads;
  int64_t parts = powerOfTwoFor(terms / leastTerms, maxParts);
  return {std::max(powerOfTwoFor(outputs, maxBlockThreads / parts),
                   warpThreads / parts),
          parts};
}

static Index chooseSlices(Emitter &emitter, const Fold &fold, Shape shape) {
  // A second launch costs about as much as this many terms in each thread.
  constexpr int64_t worthSlicing = 64, leastTerms = 16;
  if (!fold.merge ||
      fold.terms.constant().value_or(INT64_MAX) <= worthSlicing * shape.parts ||
      fold.outputs.constant().value_or(0) >= busyBlocks / 2 * shape.outputs)
    return 1;
  Index blocks =
      larger(emitter, divideUp(emitter, fold.outputs, shape.outputs), 1);
  Index most = divide(emitter, fold.terms, leastTerms * shape.parts);
  return larger(emitter,
                smaller(emitter, divideUp(emitter, busyBlocks, blocks), most),
                1);
}

/// Merges the parts, which are `unit` threads apart, and gives the first of
/// them the result.
static void mergeParts(Emitter &emitter, const Fold &fold, Shape shape,
                       const Index &thread, Value isFirst, Values totals,
                       function_ref<void(ValueRange)> finish) {
  int64_t unit = fold.isAlongRows ? 1 : shape.outputs,
          span = unit * shape.parts;
  int64_t distance = unit;
  for (; distance < std::min(span, warpThreads); distance *= 2) {
    Values others;
    for (Value total : totals)
      others.push_back(shuffle(emitter, total, Lane::Xor, distance));
    totals = fold.merge(totals, others);
  }

  int64_t threads = shape.outputs * shape.parts;
  Value shared;
  if (distance < span) {
    shared = emitter.sharedSlots(threads * std::ssize(totals));
    for (int64_t i = 0; i < std::ssize(totals); ++i)
      emitter.store(totals[i],
                    emitter.address(shared, emitter.i64, i * threads),
                    totals[i].getType(), thread);
    barrier(emitter);
  }
  emitter.when(isFirst, [&] {
    for (int64_t other = distance; other < span; other += distance) {
      Values others;
      for (int64_t i = 0; i < std::ssize(totals); ++i)
        others.push_back(
            emitter.load(emitter.address(shared, emitter.i64, i * threads),
                         totals[i].getType(), thread + other));
      totals = fold.merge(totals, others);
    }
    finish(totals);
  });
}

static void launchFold(Emitter &emitter, const Fold &fold, Shape shape,
                       const Index &slices) {
  Index groups = divideUp(emitter, fold.outputs, shape.outputs);
  Index sliceTerms = divideUp(emitter, fold.terms, slices);
  auto reduce = [&](const Index &block, const Index &thread) {
    Indices share = delinearize(emitter, block, {slices, groups});
    Indices place =
        delinearize(emitter, thread,
                    fold.isAlongRows ? Indices{shape.outputs, shape.parts}
                                     : Indices{shape.parts, shape.outputs});
    const Index &part = place[fold.isAlongRows ? 1 : 0];
    Index output = emitter.atom(share[1] * shape.outputs +
                                place[fold.isAlongRows ? 0 : 1]);
    // A thread past the last output has no terms, but joins in the shuffles.
    Value exists = emitter.compare(Predicate::slt, output, fold.outputs);
    output = smaller(emitter, output, fold.outputs - 1);

    Index begin = share[0] * sliceTerms, end = begin + sliceTerms;
    Index step = 1;
    if (fold.isOrdered) {
      Index run = divideUp(emitter, sliceTerms, shape.parts);
      begin = emitter.atom(begin + part * run);
      end = smaller(emitter, end, begin + run);
    } else {
      begin = begin + part;
      step = shape.parts;
    }
    end = smaller(emitter, end, fold.terms);
    begin = Index::of(
        emitter.select(exists, emitter.value(begin), emitter.value(end)));
    Index firstElement = output * fold.terms;
    emitter.setElement(firstElement);
    Values totals = fold.start(output);
    Fold::Step takeTerm = fold.stepOf(output);
    totals = emitter.stride(begin, end, step, totals,
                            [&](const Index &term, ValueRange carried) {
                              emitter.setElement(firstElement + term);
                              return takeTerm(term, carried);
                            });
    emitter.setElement(firstElement);
    mergeParts(
        emitter, fold, shape, thread,
        emitter.both(exists, emitter.compare(Predicate::eq, part, 0)), totals,
        [&](ValueRange merged) { fold.finish(output, share[0], merged); });
  };
  forEachBlock(emitter, groups * slices, shape.outputs * shape.parts, reduce);
}

/// `types` are those of the totals.
static void runFold(Emitter &emitter, const Fold &fold, ArrayRef<Type> types) {
  Shape shape = chooseShape(fold);
  Index slices = chooseSlices(emitter, fold, shape);
  if (slices == 1)
    return launchFold(emitter, fold, shape, 1);

  SmallVector<Tensor, 0> partial;
  for (Type type : types)
    partial.push_back(allocate(emitter, type, {fold.outputs, slices}));
  Fold first = fold, second = fold;
  first.finish = [&](const Index &output, const Index &slice,
                     ValueRange totals) {
    for (auto [total, memory] : llvm::zip_equal(totals, partial))
      write(emitter, total, memory, {output, slice});
  };
  launchFold(emitter, first, shape, slices);
  second.terms = slices;
  second.isAlongRows = true;
  second.stepOf = [&](const Index &output) {
    return [&, output](const Index &slice, ValueRange totals) {
      return fold.merge(totals, read(emitter, partial, {output, slice}));
    };
  };
  launchFold(emitter, second, chooseShape(second), 1);
}

static Values mergeSelections(Emitter &emitter, const Selection &selection,
                              ValueRange earlier, ValueRange later) {
  IRMapping known;
  known.map(selection.getAccumulators(), earlier);
  known.map(selection.getTerms(), later);
  auto lookUp = [&](ValueRange sources) -> Values {
    return llvm::map_to_vector(
        sources, [&](Value source) { return known.lookup(source); });
  };
  for (Operation *step : selection.getSteps())
    known.map(step->getResult(0),
              emitArith(emitter, step, lookUp(step->getOperands()))[0]);
  return lookUp(selection.getYielded());
}

/// With neither a combiner nor a selection, one thread takes all of an output.
static void runReduction(Emitter &emitter, const GridReduction &reduction,
                         std::optional<Combiner> combiner,
                         const std::optional<Selection> &selection) {
  // Outputs and terms are numbered so that the fastest loop comes last.
  SmallVector<size_t> kept = reduction.kept, reduced;
  for (size_t loop = 0; loop < reduction.loops.size(); ++loop)
    if (!llvm::is_contained(kept, loop))
      reduced.push_back(loop);
  auto isSlower = [&](size_t loop) { return loop != reduction.fastest; };
  auto putFastestLast = [&](SmallVector<size_t> &loops) {
    if (size_t *fastest = llvm::find_if_not(loops, isSlower);
        fastest != loops.end())
      std::rotate(fastest, fastest + 1, loops.end());
  };
  putFastestLast(kept);
  if (combiner)
    putFastestLast(reduced);
  auto sizesOf = [&](ArrayRef<size_t> loops) {
    return llvm::map_to_vector<0>(
        loops, [&](size_t loop) { return reduction.loops[loop]; });
  };
  auto locate = [&](const Index &number, ArrayRef<size_t> loops,
                    Indices position) {
    for (auto [loop, coordinate] :
         llvm::zip_equal(loops, delinearize(emitter, number, sizesOf(loops))))
      position[loop] = coordinate;
    return position;
  };
  Indices origin(reduction.loops.size());
  auto inResults = [&](const Index &output) {
    Indices position = locate(output, kept, origin);
    return llvm::map_to_vector<0>(reduction.kept,
                                  [&](size_t loop) { return position[loop]; });
  };
  auto types = llvm::map_to_vector(
      reduction.initial, [](const Tensor &tensor) { return tensor.element; });

  Fold fold{product(sizesOf(kept)), product(sizesOf(reduced)),
            llvm::all_of(kept, isSlower), !combiner};
  fold.stepOf = [&](const Index &output) {
    return [&, outer = locate(output, kept, origin)](const Index &term,
                                                     ValueRange totals) {
      return reduction.step(locate(term, reduced, outer), totals);
    };
  };
  // Meeting its initial value again changes no selection.
  fold.start = [&](const Index &output) -> Values {
    if (!combiner)
      return read(emitter, reduction.initial, inResults(output));
    return llvm::map_to_vector(types, [&](Type type) {
      return emitIdentity(emitter, *combiner, type);
    });
  };
  if (combiner || selection)
    fold.merge = [&](ValueRange earlier, ValueRange later) {
      if (!combiner)
        return mergeSelections(emitter, *selection, earlier, later);
      Values merged;
      for (auto [left, right] : llvm::zip_equal(earlier, later))
        merged.push_back(emitCombiner(emitter, *combiner, left, right));
      return merged;
    };
  fold.finish = [&](const Index &output, const Index &, Values totals) {
    Indices position = inResults(output);
    if (combiner)
      totals = fold.merge(read(emitter, reduction.initial, position), totals);
    for (auto [total, result] : llvm::zip_equal(totals, reduction.results))
      write(emitter, total, result, position);
  };
  runFold(emitter, fold, types);
}

void reduceOnDevice(Emitter &emitter, linalg::LinalgOp op,
                    const GridReduction &reduction) {
  std::optional<Combiner> combiner;
  std::optional<Selection> selection;
  // More would not fit in the 48 KiB that a block shares.
  constexpr size_t maxMerged = 24;
  if (op.getNumReductionLoops() != 0 && reduction.results.size() <= maxMerged &&
      !(combiner = matchCombiner(op)))
    selection = Selection::match(op);
  runReduction(emitter, reduction, combiner, selection);
}

void sumOnDevice(Emitter &emitter, const GridReduction &reduction) {
  runReduction(emitter, reduction, Combiner::Sum, std::nullopt);
}

} // namespace serrate::lowering
