//===- AttentionForms.cpp - Attention along a split sequence --------------===//

#include "Rules/AttentionForms.h"

#include "Analysis/AttentionPlan.h"
#include "Rules/Rules.h"
#include "Sharding/DeviceBuilder.h"
#include "Sharding/Halves.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

static int64_t getStaticSize(const Attention &attention, char letter) {
  auto [tensor, dim] = attention.findDim(letter);
  return shapeOf(tensor)[dim];
}

char findSpareLetter(const Attention &attention, int64_t pieces,
                     function_ref<int64_t(char)> countPieces) {
  char best = 0;
  std::tuple<bool, bool, uint64_t> bestRank;
  for (char letter : attention.batch) {
    int64_t size = getStaticSize(attention, letter);
    // A dynamic size is the largest of all.
    std::tuple rank(ShapedType::isStatic(size) &&
                        size % (pieces * countPieces(letter)) == 0,
                    attention.factors[1].has(letter),
                    static_cast<uint64_t>(size));
    if (attention.isInAllResults(letter) && (!best || rank > bestRank))
      std::tie(best, bestRank) = std::pair(letter, rank);
  }
  return best;
}

bool mirrorsQueries(const Attention &attention, ArrayRef<Axis> axes) {
  // With fewer queries on a device, the messages take longer than they save.
  constexpr int64_t fewQueries = 32;
  int64_t devices = getGroupSize(axes);
  return devices > 1 && !attention.offsets &&
         static_cast<uint64_t>(getStaticSize(attention, 'q')) / devices >=
             static_cast<uint64_t>(std::max(fewQueries, devices)) &&
         AttentionPlan(attention).isOnlyCausal(attention);
}

bool isOfKeys(const Attention &attention, const Lettered &tensor) {
  return tensor.has('k') && !tensor.has('q') &&
         llvm::none_of(attention.reads,
                       [&](const Lettered &read) { return &read == &tensor; });
}

namespace {

/// Builds copies of an op on other operands.
class LocalAttention {
public:
  LocalAttention(const Attention &attention, DeviceForm &form)
      : attention(attention), form(form), emit(form.getDeviceBuilder()) {}

  /// The op's parts, with what `take` gives for each operand.
  AttentionParts
  takeOperands(function_ref<Value(const Lettered &)> take) const {
    AttentionParts parts = attention;
    for (auto [local, original] : llvm::zip(
             llvm::concat<Lettered>(parts.factors, parts.values, parts.reads),
             attention.getOperands()))
      local.tensor = take(original);
    return parts;
  }

  /// If the read holds consecutive positions, builds those of a range anew, so
  /// that they need not be sent. Any other tensor gives null.
  Value count(const Lettered &read, Size begin, Size length) const {
    std::optional<int64_t> first;
    if (OpFoldResult found = findFirstPosition(read))
      first = getConstantIntValue(found);
    if (!first)
      return {};
    Value start = emit.value(emit.add(begin, emit.index(*first)));
    return emit.mapVector(length, {}, [&](Value at, const Values &) {
      return emit.convert(emit.apply<arith::AddIOp>(at, start),
                          getElementTypeOrSelf(read.tensor));
    });
  }

  /// `given` are reductions whose results are the last of the reads. The body
  /// yields `weights`, and each result is of that one of `elements`.
  ValueRange build(const AttentionParts &parts, ValueRange weights,
                   TypeRange elements, ValueRange given = {}) const {
    SmallVector<Type> types;
    for (auto [at, element] : llvm::enumerate(elements))
      types.push_back(RankedTensorType::get(getShape(parts, at), element));
    AttentionOp op = parts.build(emit, types);
    OpBuilder::InsertionGuard guard(emit.builder);
    Block *body = emit.builder.createBlock(&op.getRegion());
    IRMapping mapping;
    SetVector<Value> outside;
    getUsedValuesDefinedAbove(attention.op->getRegions(), outside);
    for (Value each : outside)
      mapping.map(each, form.getLocal(each));
    for (ValueRange inputs : {ValueRange(attention.body.getArguments()), given})
      for (Value each : inputs)
        mapping.map(each, body->addArgument(each.getType(), emit.loc));
    for (Operation &step : attention.body.without_terminator())
      if (!llvm::is_contained(given, step.getResult(0)))
        emit.builder.clone(step, mapping);
    emit.create<WeightsOp>(llvm::map_to_vector(
        weights, [&](Value each) { return mapping.lookup(each); }));
    for (Operation &step : llvm::make_early_inc_range(llvm::reverse(*body)))
      if (isOpTriviallyDead(&step))
        step.erase();
    return op.getResults();
  }

  /// With `sums`, a result that is summed over the queries will be added to
  /// another, so it is kept in f32 where the op has f16 or bf16.
  ValueRange build(const AttentionParts &parts, bool sums = false) const {
    auto elements =
        llvm::map_to_vector(attention.results, [&](const Lettered &each) {
          Type element = getElementTypeOrSelf(each.tensor);
          return sums && !each.has('q') ? emit.widen(element) : element;
        });
    return build(parts, attention.getWeights(), elements);
  }

  Value combine(Combiner combiner, Value a, Value b) const {
    return emit.cast(emit.map(emit.sizesOf(a), getElementTypeOrSelf(a), {a, b},
                              {},
                              [&](OpEmitter &, ValueRange in) {
                                return emit.combine(combiner, in[0], in[1]);
                              }),
                     a.getType());
  }

  /// A tensor of which only one dimension is taken to be split.
  Shard along(Value local, unsigned dim, Size size, const DimCut &cut) const {
    Shard shard{local, emit.sizesOf(local), SmallVector<DimCut>(rankOf(local))};
    shard.shape[dim] = size;
    shard.cuts[dim] = cut;
    return shard;
  }
  Value move(const Shard &shard, unsigned dim, const DimCut &cut) const {
    SmallVector<DimCut> cuts = shard.cuts;
    cuts[dim] = cut;
    return form.move(shard, cuts);
  }

  const Attention &attention;
  DeviceForm &form;
  DeviceBuilder &emit;

private:
  static SmallVector<int64_t> getShape(const AttentionParts &parts,
                                       size_t result) {
    SmallVector<int64_t> shape;
    for (char letter : parts.results[result].letters) {
      int64_t &size =
          shape.emplace_back(letter == '_' ? 1 : ShapedType::kDynamic);
      for (const Lettered &each : llvm::concat<const Lettered>(
               parts.factors, parts.values, parts.reads))
        if (each.has(letter) &&
            (letter != 'e' || &each == &parts.values[result]))
          size =
              std::max(size, shapeOf(each.tensor)[each.letters.find(letter)]);
    }
    return shape;
  }
};

class AttentionRing : LocalAttention {
public:
  AttentionRing(const Attention &attention, DeviceForm &form)
      : LocalAttention(attention, form),
        axes(form.getSplit(getFactor(attention, 'k')).axes),
        devices(emit.index(getGroupSize(axes))),
        keys(form.getGlobalSize(attention.factors[1].tensor,
                                attention.factors[1].letters.find('k'))),
        block(getAsOpFoldResult(emit.apply<arith::DivUIOp>(
            emit.add(keys, emit.subtract(devices, emit.index(1))), devices))) {
    for (char letter : attention.batch + 'q')
      if (llvm::any_of(
              llvm::concat<const Lettered>(attention.factors, attention.reads),
              [&](const Lettered &each) { return each.has(letter); }))
        ofQuery += letter;
  }

  void run() {
    for (const AttentionPlan::Sweep &sweep : AttentionPlan(attention).sweeps)
      if (!sweep.reductions.empty())
        reduce(sweep.reductions);
    addUpResults();
  }

private:
  /// Device i has the block `i + shift`, if there is one.
  DimCut blocksFrom(Size shift) const {
    return {Split{SmallVector<Axis, 2>(axes)},
            Window{devices, block, emit.multiply(shift, block), emit.index(0),
                   emit.index(1)}};
  }

  /// At each turn, a device has the block that many places after its own.
  AttentionParts takeTurn(Value turn, bool takesValues, Size &begin) const {
    Value number = emit.apply<arith::RemUIOp>(
        emit.add(form.getCoordinate(axes), turn), devices);
    begin = emit.lesser(emit.multiply(number, block), keys);
    Size length = emit.lesser(block, emit.subtract(keys, begin));
    DenseMap<Value, Value> fetched;
    AttentionParts parts = takeOperands([&](const Lettered &each) -> Value {
      Value local = form.getLocal(each.tensor);
      size_t dim = each.letters.find('k');
      if (!each.has('k') || (each.has('e') && !takesValues))
        return local;
      if (!isOfKeys(attention, each))
        return emit.sliceAlong(local, dim, begin, length);
      Value &known = fetched[each.tensor];
      Shard shard = along(local, dim, keys, form.getCuts(each.tensor)[dim]);
      if (!known)
        known = emit.create<tensor::ConcatOp>(
            dim, ValueRange{move(shard, dim, blocksFrom(turn)),
                            move(shard, dim,
                                 blocksFrom(emit.subtract(turn, devices)))});
      return known;
    });
    parts.reads.append(reduced);
    // Whether a key may be skipped depends on the peak among all of them.
    parts.skips = false;
    return parts;
  }

  /// The reverse of fetching a block: its owner gets what was made of it.
  Value giveBack(Value terms, unsigned dim, Value turn) const {
    Size zero = emit.index(0);
    Size passed = emit.lesser(emit.multiply(turn, block), keys);
    auto send = [&](Size size, Size from, Size to) {
      Value own = emit.sliceAlong(terms, dim, zero,
                                  form.getRange(size, blocksFrom(from)).length);
      return move(along(own, dim, size, blocksFrom(from)), dim, blocksFrom(to));
    };
    return emit.create<tensor::ConcatOp>(
        dim, ValueRange{send(emit.subtract(keys, passed), zero,
                             emit.subtract(zero, turn)),
                        send(passed, emit.subtract(turn, devices), zero)});
  }

  SmallVector<Size> getLocalSizes(StringRef letters) const {
    return llvm::map_to_vector(letters, [&](char letter) {
      auto [tensor, dim] = attention.findDim(letter);
      return emit.sizesOf(form.getLocal(tensor))[dim];
    });
  }

  /// One round that completes some reductions across the keys.
  void reduce(ArrayRef<AcrossKeysOp> reductions) {
    Values totals, terms;
    SmallVector<Type> elements;
    for (AcrossKeysOp each : reductions) {
      terms.push_back(each);
      elements.push_back(emit.widen(each.getType()));
      totals.push_back(
          emit.fill(getLocalSizes(ofQuery),
                    emit.identity(each.getCombiner(), elements.back())));
    }
    totals =
        emit.loop(emit.index(0), devices, totals, [&](Value turn, Values sums) {
          Size begin;
          AttentionParts parts = takeTurn(turn, /*takesValues=*/false, begin);
          parts.values.clear();
          parts.results.assign(terms.size(), {{}, ofQuery});
          for (auto [sum, own, op] : llvm::zip(
                   sums, build(parts, terms, elements, known), reductions))
            sum = combine(AcrossKeysOp(op).getCombiner(), sum, own);
          return sums;
        });
    for (auto [term, total] : llvm::zip_equal(terms, totals))
      reduced.push_back({convertFloats(emit, total, term.getType()), ofQuery});
    known.append(terms);
  }

  void addUpResults() {
    Values totals;
    SmallVector<Type> elements;
    for (const Lettered &result : attention.results) {
      SmallVector<Size> sizes = serrate::getLocalSizes(form, result.tensor);
      if (isOfKeys(attention, result))
        sizes[result.letters.find('k')] =
            form.getRange(keys, blocksFrom(emit.index(0))).length;
      elements.push_back(emit.widen(getElementTypeOrSelf(result.tensor)));
      totals.push_back(emit.fill(sizes, emit.zero(elements.back())));
    }
    totals =
        emit.loop(emit.index(0), devices, totals, [&](Value turn, Values sums) {
          Size begin;
          AttentionParts parts = takeTurn(turn, /*takesValues=*/true, begin);
          ValueRange terms =
              build(parts, attention.getWeights(), elements, known);
          for (auto [at, sum, result] :
               llvm::enumerate(sums, attention.results)) {
            size_t dim = result.letters.find('k');
            if (attention.isOfQuery(at)) {
              sum = emit.cast(terms[at], sum.getType());
            } else if (result.has('k') && result.has('q')) {
              SmallVector<Size> offsets(result.letters.size(), emit.index(0));
              offsets[dim] = begin;
              sum = emit.insertSlice(terms[at], sum, offsets);
            } else {
              sum = combine(Combiner::Sum, sum,
                            result.has('k') ? giveBack(terms[at], dim, turn)
                                            : terms[at]);
            }
          }
          return sums;
        });
    for (auto [at, total, result] :
         llvm::enumerate(totals, attention.results)) {
      if (size_t dim = result.letters.find('k'); isOfKeys(attention, result))
        total = move(along(total, dim, keys, blocksFrom(emit.index(0))), dim,
                     form.getCuts(result.tensor)[dim]);
      else if (!result.has('q'))
        total = emit.allReduce(total, axes, Combiner::Sum);
      form.setResult(at, total);
    }
  }

  ArrayRef<Axis> axes;
  Size devices, keys, block;
  /// The letters of a value that is the same for all keys.
  std::string ofQuery;
  /// The reductions that earlier rounds have completed, and their results.
  Values known;
  SmallVector<Lettered> reduced;
};

} // namespace

void buildRing(const Attention &attention, DeviceForm &form) {
  AttentionRing(attention, form).run();
}

void buildOnHeads(const Attention &attention, DeviceForm &form) {
  LocalAttention local(attention, form);
  DeviceBuilder &emit = local.emit;
  ArrayRef<Axis> axes = form.getSplit(getFactor(attention, 'q')).axes;
  char spare = findSpareLetter(attention, getGroupSize(axes), [&](char letter) {
    return getGroupSize(form.getSplit(getFactor(attention, letter)).axes);
  });
  auto getCuts = [&](const Lettered &tensor) {
    SmallVector<DimCut> cuts = form.getCuts(tensor.tensor);
    for (auto [letter, cut] : llvm::zip_equal(tensor.letters, cuts))
      if (letter == 'q' || letter == 'k') {
        cut = {};
      } else if (letter == spare) {
        cut = {Split{cut.split.axes}};
        cut.split.axes.append(axes.begin(), axes.end());
      }
    return cuts;
  };
  ValueRange results =
      local.build(local.takeOperands([&](const Lettered &each) {
        Shard shard = form.getShard(form.skipRecut(each.tensor));
        if (shard.shape.size() == 1)
          if (Value positions =
                  local.count(each, emit.index(0), shard.shape[0]))
            return positions;
        // The gradient takes the queries, keys and values as they have arrived.
        SmallVector<DimCut> cuts = getCuts(each);
        std::vector<const void *> identity{shard.local.getAsOpaquePointer()};
        for (const DimCut &cut : cuts)
          identity.push_back(
              form.getMesh().toAttr(cut.split).getAsOpaquePointer());
        return emit.once(std::move(identity),
                         [&] { return Values{form.move(shard, cuts)}; })[0];
      }));
  for (auto [at, value, result] : llvm::enumerate(results, attention.results)) {
    Shard shard{value, {}, getCuts(result)};
    for (size_t dim = 0; dim < shard.cuts.size(); ++dim)
      shard.shape.push_back(form.getGlobalSize(result.tensor, dim));
    form.setResult(at, form.move(shard, form.getCuts(result.tensor)));
  }
}

void buildMirrored(const Attention &attention, DeviceForm &form) {
  LocalAttention local(attention, form);
  DeviceBuilder &emit = local.emit;
  DimCut chunks{form.getSplit(getFactor(attention, 'q'))};
  auto [tensor, dim] = attention.findDim('q');
  Size queries = form.getGlobalSize(tensor, dim), one = emit.index(1);
  Size devices = emit.index(getGroupSize(chunks.split.axes));
  Size last = emit.subtract(devices, one);
  // Each device trades half of its share, but no more than the last shard is
  // sure to have, which may be `last` queries short of that share.
  Size share = emit.apply<arith::DivUIOp>(queries, devices);
  Size traded = getAsOpFoldResult(emit.value(emit.clamp(
      emit.subtract(share, last), emit.apply<arith::ShRUIOp>(share, one))));
  ShardRange own = form.getRange(queries, chunks);
  Size kept = emit.subtract(own.length, traded);
  auto [mirrorBegin, mirrorLength] = emit.findChunk(
      queries, chunks.split.axes,
      emit.value(emit.subtract(last, form.getCoordinate(chunks.split.axes))));
  Size tradedBegin = emit.subtract(emit.add(mirrorBegin, mirrorLength), traded);

  Size all = emit.multiply(traded, devices);
  DimCut reversed = chunks;
  reversed.window = {all, emit.index(-1), emit.subtract(all, one),
                     emit.index(0), one};
  auto trade = [&](Value part, unsigned along) {
    return emit.cast(
        local.move(local.along(part, along, all, chunks), along, reversed),
        part.getType());
  };
  auto build = [&](bool isTraded) {
    auto take = [&](const Lettered &each) -> Value {
      Value shard = form.getLocal(each.tensor);
      size_t along = each.letters.find('q');
      if (!each.has('q'))
        return shard;
      if (Value positions =
              local.count(each, isTraded ? tradedBegin : own.begin,
                          isTraded ? traded : kept))
        return positions;
      if (!isTraded)
        return emit.sliceAlong(shard, along, emit.index(0), kept);
      Attribute dimension =
          emit.builder.getIndexAttr(static_cast<int64_t>(along));
      return emit.once(
          {shard.getAsOpaquePointer(), dimension.getAsOpaquePointer()}, [&] {
            return Values{
                trade(emit.sliceAlong(shard, along, kept, traded), along)};
          })[0];
    };
    return local.build(local.takeOperands(take), /*sums=*/true);
  };
  ValueRange ofKept = build(false), ofTraded = build(true);
  for (auto [at, result] : llvm::enumerate(attention.results)) {
    size_t along = result.letters.find('q');
    form.setResult(
        at, result.has('q')
                ? emit.create<tensor::ConcatOp>(
                      along, ValueRange{ofKept[at], trade(ofTraded[at], along)})
                : local.combine(Combiner::Sum, ofKept[at], ofTraded[at]));
  }
}

} // namespace serrate
