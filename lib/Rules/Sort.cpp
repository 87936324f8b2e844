//===- Sort.cpp - Sorts and searches along a split dimension --------------===//

#include "Analysis/Volume.h"
#include "IR/LookupExpansion.h"
#include "Rules/Routes.h"
#include "Rules/Rules.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

/// The split moves to another dimension, and back afterwards.
constexpr StringLiteral swapStrategy = "swap";

/// The dimension that takes over the split: the longest other one.
static unsigned findLongestOther(SortOp op) {
  auto others = llvm::to_vector(llvm::seq<unsigned>(rankOf(op.getInput())));
  llvm::erase(others, op.getDim());
  // A dynamic size is the largest of all.
  return *llvm::max_element(others, [&](unsigned a, unsigned b) {
    return static_cast<uint64_t>(shapeOf(op.getInput())[a]) <
           static_cast<uint64_t>(shapeOf(op.getInput())[b]);
  });
}

/// How many of its entries each device shows the others. With one for each
/// device, none gets more than twice its share.
static int64_t countSamples(ArrayRef<Axis> axes) {
  return std::max<int64_t>(getGroupSize(axes), 16);
}

namespace {

/// Some entries, and the position that each had in the whole tensor.
struct PlacedEntries {
  Value entries, order;
};

class SplitSort {
public:
  SplitSort(SortOp op, DeviceForm &form)
      : op(op), form(form), emit(form.getDeviceBuilder()), dim(op.getDim()),
        axes(form.getSplit(dim).axes), wide(emit.builder.getI64Type()) {}

  /// Only each device's own first entries can be among the first of all.
  PlacedEntries merge() {
    Size first = getAsOpFoldResult(form.getLocal(op.getFirst()));
    Size size = form.getGlobalSize(op.getInput(), dim), zero = emit.index(0);
    emit.require(emit.isWithin(first, emit.add(size, emit.index(1))),
                 "a sort has fewer entries than it is to give");
    Size own = getAsOpFoldResult(
        emit.lesser(first, form.getRange(op.getInput(), dim).length));
    PlacedEntries best = sortShard(emit.value(own));
    bool isPadded = !isEqualConstantIntOrValue(own, first);
    if (isPadded) {
      SmallVector<Size> sizes = emit.sizesOf(best.entries);
      SmallVector<Size> origin(sizes.size(), zero);
      sizes[dim] = first;
      best = {
          emit.insertSlice(best.entries, emit.fill(sizes, getLast()), origin),
          emit.insertSlice(
              best.order,
              emit.fill(sizes, emit.convert(emit.value(size), wide)), origin)};
    }
    best = {emit.joinPieces(best.entries, dim, axes),
            emit.joinPieces(best.order, dim, axes)};
    if (isPadded) {
      // The padding must come after true entries that equal it.
      auto byPlace = emit.create<SortOp>(best.order, dim);
      best = {reorder(best.entries, byPlace.getOrder()), byPlace.getSorted()};
    }
    return sortAgain(best, emit.value(first));
  }

  PlacedEntries swap() {
    Shard shard = form.getShard(op.getInput());
    SmallVector<DimCut> cuts = shard.cuts;
    DimCut &other = cuts[findLongestOther(op)];
    other = {Split{other.split.axes}};
    other.split.axes.append(axes.begin(), axes.end());
    cuts[dim] = {};
    auto sort =
        emit.create<SortOp>(form.move(shard, cuts), dim, op.getDescending());
    return {form.move({sort.getSorted(), shard.shape, cuts}, shard.cuts),
            form.move({sort.getOrder(), shard.shape, cuts}, shard.cuts)};
  }

  /// A sample sort of a vector.
  PlacedEntries route() {
    PlacedEntries own = sortShard({});
    CountBound all = countEntries(form, op.getInput(), 0);
    Route route = Route::open(emit, axes, findPosts(own),
                              {{{emit.sizesOf(own.entries)[0]}, all}})[0];
    own = sortAgain({route.forth(emit, axes, own.entries),
                     route.forth(emit, axes, own.order)},
                    {});
    DimCut uneven{Split{SmallVector<Axis, 2>(axes),
                        emit.builder.getStringAttr("sorted")}};
    uneven.counts = emit.gatherPieces(
        emit.fill({}, emit.convert(route.receivedTotal, wide)), axes);
    SmallVector<DimCut> cuts = form.getCuts(op.getSorted());
    return {form.move({own.entries, {all.most}, {uneven}}, cuts),
            form.move({own.order, {all.most}, {uneven}}, cuts)};
  }

private:
  /// A value that no entry comes after.
  Value getLast() {
    Type element = getElementTypeOrSelf(op.getInput());
    if (auto real = dyn_cast<FloatType>(element); real && !op.getDescending())
      return emit.create<arith::ConstantOp>(emit.builder.getFloatAttr(
          real, APFloat::getQNaN(real.getFloatSemantics())));
    return emit.identity(op.getDescending() ? Combiner::Max : Combiner::Min,
                         element);
  }

  Value reorder(Value tensor, Value order) {
    auto all = llvm::to_vector(llvm::seq(rankOf(tensor))), dims = all;
    dims[dim] = -1;
    return emit.create<GatherOp>(tensor, order, dims, all);
  }

  PlacedEntries sortShard(Value first) {
    auto sort =
        emit.create<SortOp>(form.getOperand(0), dim, op.getDescending(), first);
    Value begin =
        emit.convert(emit.value(form.getRange(op.getInput(), dim).begin), wide);
    return {sort.getSorted(),
            emit.map(emit.sizesOf(sort.getOrder()), wide, sort.getOrder(), {},
                     [&](OpEmitter &, ValueRange at) {
                       return emit.combine(Combiner::Sum, at[0], begin);
                     })};
  }

  /// Equal entries must be in the order of their positions already.
  PlacedEntries sortAgain(PlacedEntries placed, Value first) {
    auto sort =
        emit.create<SortOp>(placed.entries, dim, op.getDescending(), first);
    return {sort.getSorted(), reorder(placed.order, sort.getOrder())};
  }

  /// `count` entries at even steps.
  PlacedEntries sample(PlacedEntries placed, int64_t count) {
    Size size = emit.sizesOf(placed.entries)[0];
    Value places =
        emit.mapVector(emit.index(count), {}, [&](Value at, const Values &) {
          return emit.apply<arith::DivUIOp>(emit.multiply(at, size),
                                            emit.index(count));
        });
    return {emit.pickRows(placed.entries, places),
            emit.pickRows(placed.order, places)};
  }

  /// Where the sorted entries for each device begin, and then their number.
  /// Device i gets those from the i-th *splitter* on. Positions break ties, so
  /// that equal entries are shared out too.
  Value findPosts(PlacedEntries own) {
    PlacedEntries samples = sample(own, countSamples(axes));
    samples = {emit.joinPieces(samples.entries, 0, axes),
               emit.joinPieces(samples.order, 0, axes)};
    // The samples of an empty shard are zeros, wherever that shard lies.
    auto byPlace = emit.create<SortOp>(samples.order, 0U);
    samples = sortAgain(
        {reorder(samples.entries, byPlace.getOrder()), byPlace.getSorted()},
        {});
    int64_t devices = getGroupSize(axes);
    PlacedEntries splitters = sample(samples, devices);

    Size count = emit.sizesOf(own.entries)[0], zero = emit.index(0);
    AffineMap pairs = emit.builder.getMultiDimIdentityMap(2);
    AffineMap ofOwn = pairs.dropResult(0), ofSplitter = pairs.dropResult(1);
    Value isBefore =
        emit.map({emit.index(devices), count}, emit.builder.getI1Type(),
                 {own.entries, own.order, splitters.entries, splitters.order},
                 {ofOwn, ofOwn, ofSplitter, ofSplitter},
                 [&](OpEmitter &, ValueRange in) {
                   return comesBefore(emit, {in[0], in[1]}, {in[2], in[3]},
                                      op.getDescending());
                 });
    Value before =
        emit.reduce(isBefore, 1, Combiner::Sum, emit.builder.getIndexType(),
                    [&](OpEmitter &, ValueRange holds) {
                      return emit.select(holds[0], emit.index(1), zero);
                    });
    return emit.create<tensor::ConcatOp>(
        0,
        ValueRange{emit.fill(emit.index(1), emit.value(zero)),
                   emit.slice(before, emit.index(1), emit.index(devices - 1)),
                   emit.fill(emit.index(1), emit.value(count))});
  }

  SortOp op;
  DeviceForm &form;
  DeviceBuilder &emit;
  unsigned dim;
  ArrayRef<Axis> axes;
  Type wide;
};

struct SortRule : RuleFor<SortRule, SortOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<SortOp>(base);
    unsigned dim = op.getDim();
    TensorRule tensor = rule.addParallelFactors(rankOf(op.getInput()));
    rule.factors[dim].kind = FactorKind::Shifted;
    rule.operands.push_back(tensor);
    if (op.getFirst()) {
      tensor.dims[dim] = {};
      for (unsigned result : {0, 1})
        rule.sizes.push_back({result, dim, 0, {{1, std::nullopt}}});
      rule.strategies.push_back({mergeStrategy, {dim}});
    } else if (tensor.dims.size() > 1) {
      rule.strategies.push_back({swapStrategy, {dim}});
    } else {
      rule.strategies.push_back(
          {.name = routeStrategy, .factors = {dim}, .followsData = true});
    }
    rule.results = {tensor, tensor};
    return success();
  }

  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<SortOp>(base);
    SmallVector<Axis, 2> axes = candidate.getSplit(op.getDim()).axes;
    auto devices = static_cast<double>(getGroupSize(axes));
    double results = candidate.getShardBytes(op.getSorted()) +
                     candidate.getShardBytes(op.getOrder());
    if (candidate.getStrategy() == mergeStrategy) {
      costs.sends.push_back({axes, results * (devices - 1)});
    } else if (candidate.getStrategy() == swapStrategy) {
      costs.sends.push_back(
          {axes, (results + candidate.getShardBytes(op.getInput())) *
                     (devices - 1) / devices});
    } else if (candidate.getStrategy() == routeStrategy) {
      int64_t sampleBytes =
          countSamples(axes) * (8 + bytesPerElement(op.getInput().getType()));
      costs.sends.push_back(
          {axes, static_cast<double>(sampleBytes) * (devices - 1)});
      addRouteCosts(costs, axes, results);
    }
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    if (form.getStrategy() == plainStrategyName) {
      form.cloneOp();
      return success();
    }
    SplitSort sort(cast<SortOp>(base), DeviceForm::of(form));
    PlacedEntries sorted = form.getStrategy() == mergeStrategy  ? sort.merge()
                           : form.getStrategy() == swapStrategy ? sort.swap()
                                                                : sort.route();
    form.setResult(0, sorted.entries);
    form.setResult(1, sorted.order);
    return success();
  }
};

/// Each device counts the bounds that it holds, and the counts add up.
struct SearchRule : RuleFor<SearchRule, SearchOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<SearchOp>(base);
    TensorRule values = rule.addParallelFactors(rankOf(op)), bounds = values;
    bounds.dims.resize(rankOf(op.getBounds()));
    bounds.dims.back() = rule.addReducedFactor(Combiner::Sum);
    rule.operands = {bounds, values};
    rule.results.push_back(values);
    return success();
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    DeviceBuilder &emit = DeviceForm::of(form).getDeviceBuilder();
    if (isa<FloatType>(getElementTypeOrSelf(base->getOperand(0))) &&
        !form.getSplit(rankOf(base->getResult(0))).isWhole())
      refuseNans(emit, form.getOperand(0));
    form.cloneOp();
    return success();
  }

  /// A search that meets one goes astray, in a way that depends on its range.
  static void refuseNans(DeviceBuilder &emit, Value bounds) {
    Type bit = emit.builder.getI1Type();
    Value areNumbers = emit.map(emit.sizesOf(bounds), bit, bounds, {},
                                [&](OpEmitter &, ValueRange in) {
                                  return emit.create<arith::CmpFOp>(
                                      arith::CmpFPredicate::ORD, in[0], in[0]);
                                });
    while (rankOf(areNumbers) > 0)
      areNumbers =
          emit.reduce(areNumbers, 0, Combiner::And, bit,
                      [](OpEmitter &, ValueRange in) { return in[0]; });
    emit.require(emit.read(areNumbers, {}),
                 "bounds that are split must not hold a NaN");
  }
};

} // namespace

void registerSortRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SerrateDialect *) {
    SortOp::attachInterface<SortRule>(*context);
    SearchOp::attachInterface<SearchRule>(*context);
  });
}

} // namespace serrate
