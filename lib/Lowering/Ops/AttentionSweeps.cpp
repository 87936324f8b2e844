//===- AttentionSweeps.cpp - An attention's body, for one query -----------===//

#include "Lowering/Ops/AttentionSweeps.h"

#include "Lowering/Core/Scalars.h"
#include "Lowering/Cuda/Grid.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

static Value convertScalar(Emitter &emitter, Value value, Type from, Type to) {
  return read(emitter, convert(emitter, Tensor::splat(from, {}, value), to),
              {})[0];
}

namespace {

/// The running value of a `serrate.across_keys`.
class KeyReduction {
public:
  /// A sum of more terms than 256 for each lane of a vector is kept in f64.
  KeyReduction(Emitter &emitter, AcrossKeysOp op, const Volume &keys)
      : emitter(emitter), declared(op.getType()), combiner(op.getCombiner()),
        type(isHalf(declared) ? emitter.f32 : declared),
        isLong(!keys.extents.empty() ||
               keys.factor > 256 * AttentionPlan::vectorLanes) {}

  Value start() const {
    Value identity = emitIdentity(emitter, combiner, type);
    return combiner == Combiner::Sum && isa<FloatType>(type) && isLong
               ? emitter.zero(emitter.builder.getF64Type())
               : encode(identity);
  }

  Value add(Value running, Value term) const {
    Value next = emitAccumulation(emitter, combiner, running,
                                  encode(emitter.widen(term, declared)));
    if (auto sum = next.getDefiningOp<LLVM::FAddOp>())
      sum.setFastmathFlags(LLVM::FastmathFlags::reassoc);
    return next;
  }

  Value merge(Value first, Value second) const {
    return emitCombiner(emitter, combiner, first, second);
  }

  Value finish(Value running) const {
    if (isOrdered())
      running = emitter.make<LLVM::BitcastOp>(type, flipNegative(running));
    else if (running.getType() != type)
      running = emitter.make<LLVM::FPTruncOp>(type, running);
    return emitter.narrow(running, declared);
  }

private:
  /// A maximum that keeps NaNs is a long chain of instructions for each vector.
  /// That of integers in the same order is one.
  bool isOrdered() const {
    return combiner == Combiner::Max && isa<FloatType>(type);
  }

  Value flipNegative(Value bits) const {
    Type word = bits.getType();
    Value sign = emitter.make<LLVM::AShrOp>(
        bits, emitter.integer(word, word.getIntOrFloatBitWidth() - 1));
    return emitter.make<LLVM::XOrOp>(
        bits, emitter.make<LLVM::LShrOp>(sign, emitter.integer(word, 1)));
  }

  Value encode(Value term) const {
    if (!isOrdered())
      return term;
    unsigned width = type.getIntOrFloatBitWidth();
    Type word = emitter.builder.getIntegerType(width);
    return emitter.select(
        emitter.make<LLVM::FCmpOp>(LLVM::FCmpPredicate::uno, term, term),
        emitter.integer(word, llvm::maxIntN(width)),
        flipNegative(emitter.make<LLVM::BitcastOp>(word, term)));
  }

  Emitter &emitter;
  Type declared;
  Combiner combiner;
  Type type;
  bool isLong;
};

} // namespace

AttentionSweeps::AttentionSweeps(Lowering &lowering, const Attention &attention,
                                 const AttentionPlan &plan,
                                 ArrayRef<Tensor> reads)
    : lowering(lowering), emitter(lowering.emitter), attention(attention),
      plan(plan), reads(reads) {
  for (auto [entries, entry] :
       llvm::zip(reads, attention.body.getArguments().take_back(reads.size())))
    if (!attention.varying.contains(entry))
      ofQuery[entry] = read(emitter, entries, Index(0))[0];
}

/// AVX2 can't load or store a part of a vector of narrower elements.
Type AttentionSweeps::getKeptType(Value value) {
  Type type = registerType(value.getType());
  return type.getIntOrFloatBitWidth() < 32
             ? IntegerType::get(value.getContext(), 32)
             : type;
}

Value AttentionSweeps::get(Value source, Known &known, const Index &key) {
  if (source.getParentBlock() != &attention.body)
    return lowering.scalar(source);
  if (Value value = known.lookup_or(source, ofQuery.lookup(source)))
    return value;
  Value value;
  if (auto entry = dyn_cast<BlockArgument>(source)) {
    size_t number = entry.getArgNumber(), scores = attention.getScores().size();
    value =
        read(emitter,
             number < scores ? convert(emitter, strips[number], entry.getType())
                             : reads[number - scores],
             key)[0];
  } else {
    value =
        read(emitter, kept[llvm::find(plan.kept, source) - plan.kept.begin()],
             key)[0];
    value = emitter.resize(value, registerType(source.getType()), false);
  }
  return known[source] = value;
}

void AttentionSweeps::compute(ArrayRef<Operation *> steps, Known &known,
                              const Index &key) {
  for (Operation *step : steps) {
    llvm::SaveAndRestore place(emitter.location, step->getLoc());
    auto constant = dyn_cast<arith::ConstantOp>(step);
    Values operands = llvm::map_to_vector(
        step->getOperands(), [&](Value each) { return get(each, known, key); });
    Values results = constant
                         ? Values{emitConstant(emitter, constant.getValue())}
                         : lowering.emitScalar(step, operands);
    for (auto [source, value] : llvm::zip_equal(step->getResults(), results))
      known[source] = value;
  }
}

Values AttentionSweeps::forEachKey(const Index &keys, ValueRange carried,
                                   Merge merge, Emitter::LoopBody body) {
  if (!emitter.isOnDevice())
    return forEachKeyInVectors(keys, carried, body);
  Values totals =
      emitter.stride(getLane(emitter), keys, warpThreads, carried, body);
  for (int64_t distance = 1; distance < warpThreads; distance *= 2)
    for (auto [at, total] : llvm::enumerate(totals))
      total = merge(at, total, shuffle(emitter, total, Lane::Xor, distance));
  return totals;
}

/// Rows may be as short as a few vectors, so the last keys are a vector with a
/// mask. The others have a loop of their own, since masks are slow with AVX2.
Values AttentionSweeps::forEachKeyInVectors(const Index &keys,
                                            ValueRange carried,
                                            Emitter::LoopBody body) {
  constexpr int64_t lanes = AttentionPlan::vectorLanes;
  OpBuilder &builder = emitter.builder;
  auto loop = [&](const Index &first, Value count, ValueRange initial,
                  bool isMasked) {
    Block *last = nullptr;
    Values results = emitter.stride(0, Index::of(count), 1, initial,
                                    [&](const Index &key, ValueRange state) {
                                      Values next = body(first + key, state);
                                      last = builder.getInsertionBlock();
                                      return next;
                                    });
    // With the lanes given, a position of 64 bits does not halve them.
    auto vectorize = LLVM::LoopVectorizeAttr::get(
        builder.getContext(), /*disable=*/builder.getBoolAttr(false),
        /*predicateEnable=*/builder.getBoolAttr(isMasked),
        /*scalableEnable=*/{}, builder.getI32IntegerAttr(lanes), {}, {}, {});
    auto interleave = LLVM::LoopInterleaveAttr::get(
        builder.getContext(), builder.getI32IntegerAttr(1));
    cast<LLVM::BrOp>(last->back())
        .setLoopAnnotationAttr(LLVM::LoopAnnotationAttr::get(
            builder.getContext(), {}, vectorize, interleave, {}, {}, {}, {}, {},
            {}, {}, {}, {}, {}, {}, {}));
    return results;
  };
  auto keepBits = [&](int64_t bits) {
    Value all = emitter.value(keys);
    return emitter.make<LLVM::AndOp>(all, emitter.value(bits));
  };
  Value whole = keepBits(-lanes);
  Values state = loop(0, whole, carried, /*isMasked=*/false);
  return loop(Index::of(whole), keepBits(lanes - 1), state, /*isMasked=*/true);
}

std::pair<Index, Index> AttentionSweeps::findVisibleKeys(const Index &keys) {
  auto isHidden = [&](const KeyMask &mask, Value value) -> Value {
    if (!isa<FloatType>(mask.value.getType()))
      return emitter.make<LLVM::ICmpOp>(
          mask.hides == KeyMask::Hides::IfTrue ? Predicate::ne : Predicate::eq,
          value, emitter.zero(value.getType()));
    value = emitter.widen(value, mask.value.getType());
    bool isLow = mask.hides == KeyMask::Hides::IfLow;
    return emitter.make<LLVM::FCmpOp>(
        isLow ? LLVM::FCmpPredicate::ole : LLVM::FCmpPredicate::oeq, value,
        emitter.real(value.getType(), isLow ? KeyMask::low : 0));
  };
  Value none = emitter.value(keys), zero = emitter.value(0);
  auto merge = [&](size_t at, Value first, Value second) {
    return emitter.intrinsic(at == 0 ? "smin" : "smax", {first, second});
  };
  Values ends = forEachKey(
      keys, {none, zero}, merge, [&](const Index &key, ValueRange in) {
        Known known;
        compute(plan.maskSteps, known, key);
        Value hidden = emitter.zero(emitter.i1);
        for (const KeyMask &mask : plan.masks)
          hidden = emitter.either(hidden,
                                  isHidden(mask, get(mask.value, known, key)));
        return Values{
            merge(0, in[0], emitter.select(hidden, none, emitter.value(key))),
            merge(1, in[1],
                  emitter.select(hidden, zero, emitter.value(key + 1)))};
      });
  Index begin = Index::of(ends[0]), end = Index::of(ends[1]);
  if (!plan.needsAKey)
    return {begin, end};
  Value isBlind = emitter.compare(Predicate::eq, end, 0);
  return {choose(emitter, isBlind, 0, begin),
          choose(emitter, isBlind, keys, end)};
}

void AttentionSweeps::storeWeights(bool isOfQuery, Known &known,
                                   const Index &key) {
  // A weight may overwrite the score that another one is.
  Values weights;
  for (auto [at, weight] : llvm::enumerate(plan.weights))
    weights.push_back(attention.isOfQuery(at) == isOfQuery
                          ? convertScalar(emitter, get(weight, known, key),
                                          weight.getType(), strips[at].element)
                          : Value());
  for (auto [weight, strip] : llvm::zip(weights, strips))
    if (weight)
      write(emitter, weight, strip, key);
}

void AttentionSweeps::sweep(const AttentionPlan::Sweep &sweep,
                            const Index &keys) {
  compute(sweep.before, ofQuery, 0);
  const AttentionPlan::Sweep *weighing = &plan.sweeps[plan.weighingSweep];
  if (&sweep > weighing)
    return;
  SmallVector<KeyReduction> reductions;
  Values totals;
  for (AcrossKeysOp op : sweep.reductions)
    totals.push_back(
        reductions.emplace_back(emitter, op, countLetters(attention, "k"))
            .start());
  auto merge = [&](size_t at, Value first, Value second) {
    return reductions[at].merge(first, second);
  };
  totals = forEachKey(
      keys, totals, merge, [&](const Index &key, ValueRange running) {
        Known known;
        compute(sweep.steps, known, key);
        for (auto [source, row] : llvm::zip_equal(plan.kept, kept))
          if (llvm::is_contained(sweep.steps, source.getDefiningOp()))
            write(emitter, emitter.resize(known[source], row.element, false),
                  row, key);
        Values next;
        for (auto [op, reduction, total] :
             llvm::zip_equal(sweep.reductions, reductions, running))
          next.push_back(
              reduction.add(total, get(op->getOperand(0), known, key)));
        if (&sweep == weighing)
          storeWeights(/*isOfQuery=*/false, known, key);
        return next;
      });
  for (auto [op, reduction, total] :
       llvm::zip_equal(sweep.reductions, reductions, totals))
    ofQuery[op->getResult(0)] = reduction.finish(total);
}

Value AttentionSweeps::run(const Index &keys, ArrayRef<Tensor> rows,
                           ArrayRef<Tensor> keptRows) {
  strips = rows;
  kept = keptRows;
  for (const AttentionPlan::Sweep &each : plan.sweeps)
    sweep(each, keys);
  // The first column is the first lane's.
  Index lane = emitter.isOnDevice() ? getLane(emitter) : 0;
  emitter.when(emitter.compare(Predicate::eq, lane, 0),
               [&] { storeWeights(/*isOfQuery=*/true, ofQuery, 0); });
  if (plan.divisor)
    write(emitter, get(plan.divisor, ofQuery, 0), strips[0], keys);
  Value areHigh = emitter.integer(emitter.i1, 1);
  for (auto [source, least] : plan.leastPeaks) {
    Value peak = emitter.widen(ofQuery[source], source.getType());
    areHigh = emitter.both(areHigh, emitter.make<LLVM::FCmpOp>(
                                        LLVM::FCmpPredicate::ogt, peak,
                                        emitter.real(peak.getType(), least)));
  }
  return areHigh;
}

} // namespace serrate::lowering
