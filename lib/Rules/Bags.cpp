//===- Bags.cpp - Pooled lookups, their gradients, and repeated rows ------===//
//
// Where bags and table lie along the same axes, each id goes to the owner of
// its row. The owner pools the ids that it got of each bag, and answers with
// one entry.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Volume.h"
#include "Rules/Routes.h"
#include "Rules/Rules.h"
#include "Sharding/Halves.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

/// Both ops take the table, the ids and the offsets first.
constexpr unsigned offsetsOperand = 2;
constexpr unsigned bagFactor = rowFactor, tableFactor = 1;

namespace {

/// The tensors of a pool, and of its reverse.
struct BagRules {
  BagRules(Rule &rule, Value tableValue, bool isReverse) {
    rule.addFactor(isReverse ? FactorKind::Reduced : FactorKind::Parallel);
    rule.addFactor(isReverse ? FactorKind::Parallel : FactorKind::Reduced);
    table = bags = rule.addParallelFactors(rankOf(tableValue) - 1);
    table.dims.insert(table.dims.begin(), tableFactor);
    bags.dims.insert(bags.dims.begin(), bagFactor);
    ids = {entriesOf(offsetsOperand)};
    rule.operands = {table, ids, offsetsOver(bagFactor)};
    rule.strategies.push_back(offerRoute(tableFactor));
  }

  TensorRule table, bags, ids;
};

/// The ids of this device's part of the table, in bags. When they are routed,
/// these are *parts*: the ids that one bag has on one owner.
class LocalBags {
public:
  template <typename Op>
  LocalBags(Op op, DeviceForm &form, Value bagsValue)
      : ids(form.getOperand(1)), offsets(form.getOperand(offsetsOperand)),
        weights(op.getWeights() ? form.getLocal(op.getWeights()) : Value()),
        emit(form.getDeviceBuilder()), cut(form.getCuts(op.getTable())[0]),
        axes(cut.split.axes), rows(form.getGlobalSize(op.getTable(), 0)),
        isRouted(form.getStrategy() == routeStrategy) {
    checkShardOfOffsets(form, op.getLoc(), op.getOffsets(),
                        form.getGlobalSize(op.getIds(), 0));
    bagCount = emit.subtract(emit.sizesOf(offsets)[0], emit.index(1));
    if (isRouted) {
      Values found =
          emit.once({ids.getAsOpaquePointer(), offsets.getAsOpaquePointer(),
                     rows.getOpaqueValue(),
                     form.getMesh().toAttr(cut.split).getAsOpaquePointer()},
                    [&] {
                      return sendIds(countEntries(form, op.getIds(), 0),
                                     form.getGlobalSize(bagsValue, 0));
                    });
      parts = Route::takeFrom(found);
      Route ofIds = Route::takeFrom(found);
      ids = found[0];
      offsets = found[1];
      bagOfPart = found[2];
      if (weights)
        weights = ofIds.forth(emit, axes, emit.pickRows(weights, found[3]));
    }
    if (axes.empty())
      return;
    Value begin = emit.value(form.getRange(op.getTable(), 0).begin);
    ids =
        emit.mapVector(emit.sizesOf(ids)[0], ids, [&](Value, const Values &id) {
          return emit.value(
              emit.subtract(emit.convert(id[0], begin.getType()), begin));
        });
  }

  /// From an entry for each of these bags to one for each of the device's own.
  Value collect(Value entries) {
    if (!isRouted)
      return entries;
    SmallVector<Size> sizes = emit.sizesOf(entries);
    sizes[0] = bagCount;
    return markInBounds(emit.combineRows(
        Combiner::Sum, parts.back(emit, axes, entries),
        emit.fill(sizes, emit.zero(getElementTypeOrSelf(entries))), bagOfPart));
  }

  Value handOut(Value entries) {
    if (!isRouted)
      return entries;
    return parts.forth(emit, axes,
                       markInBounds(emit.pickRows(entries, bagOfPart)));
  }

  /// For the result of an op on `ids` and `offsets`. Only ids that this device
  /// owns are routed to it.
  Value vouchFor(Value result) const { return markInBounds(result, isRouted); }

  Value ids, offsets, weights;

private:
  /// A key orders by owner, and then by bag.
  Value buildKeys(Value numbers, Size count) {
    Type index = emit.builder.getIndexType();
    Size one = emit.index(1), devices = emit.index(getGroupSize(axes));
    Value passed = emit.create<SearchOp>(listPieceBounds(emit, cut, rows, one),
                                         numbers, /*right=*/true);
    return emit.mapVector(
        count, {passed, emit.findRows(offsets, count)},
        [&](Value, const Values &in) {
          Size owner = emit.subtract(emit.convert(in[0], index), one);
          Value exists = emit.apply<arith::AndIOp>(
              emit.isWithin(owner, devices), emit.isWithin(in[1], bagCount));
          return emit.select(exists,
                             emit.add(emit.multiply(owner, bagCount), in[1]),
                             emit.multiply(devices, bagCount));
        });
  }

  /// Gives the ids that arrive, their offsets, the bag of each part that has
  /// left, the place of each id that has, and the routes of ids and of parts.
  Values sendIds(CountBound allIds, Size allBags) {
    Size count = emit.sizesOf(ids)[0], one = emit.index(1);
    Size devices = emit.index(getGroupSize(axes));
    Value numbers = emit.resizeAll(ids, emit.builder.getIndexType());
    Value bounds = emit.mapVector(
        emit.add(devices, one), {}, [&](Value owner, const Values &) {
          return emit.value(emit.multiply(owner, bagCount));
        });
    KeyRuns runs(emit, buildKeys(numbers, count), bounds);
    CountBound ownParts{emit.lesser(count, emit.multiply(bagCount, devices))};
    CountBound allParts{
        emit.lesser(allIds.most, emit.multiply(allBags, devices)),
        allIds.shares};
    SmallVector<Route, 2> routes =
        Route::open(emit, axes, {runs.keyPosts, runs.runPosts},
                    {{{count}, allIds}, {ownParts, allParts}});

    // The lowest bit says whether an id starts a part.
    Size leaving = routes[0].sentTotal, zero = emit.index(0);
    Value places = emit.slice(runs.order, zero, leaving);
    Value marked = emit.mapVector(
        leaving,
        {markInBounds(emit.pickRows(numbers, places)),
         emit.slice(runs.starts, zero, leaving)},
        [&](Value, const Values &in) {
          return emit.value(emit.add(emit.add(in[0], in[0]), in[1]));
        });
    marked = routes[0].forth(emit, axes, marked);
    Size arrived = routes[0].receivedTotal;
    Value divisor = emit.apply<arith::MaxSIOp>(bagCount, one);
    Values found{emit.mapVector(arrived, marked,
                                [&](Value, const Values &in) {
                                  return emit.apply<arith::ShRSIOp>(in[0], one);
                                }),
                 findOffsets(marked, arrived, routes[1].receivedTotal),
                 emit.mapVector(routes[1].sentTotal,
                                runs.listRunKeys(emit, routes[1].sentTotal),
                                [&](Value, const Values &key) {
                                  return emit.apply<arith::RemSIOp>(key[0],
                                                                    divisor);
                                }),
                 places};
    for (const Route &route : routes)
      route.appendTo(found);
    return found;
  }

  /// Each part begins after the ids of those before it.
  Value findOffsets(Value marked, Size count, Size partCount) {
    Size one = emit.index(1);
    Value starts = emit.mapVector(count, marked, [&](Value, const Values &in) {
      return emit.apply<arith::AndIOp>(in[0], one);
    });
    return emit.create<SearchOp>(
        emit.create<ScanOp>(Combiner::Sum, starts, 0, false),
        emit.mapVector(emit.add(partCount, one), {},
                       [](Value part, const Values &) { return part; }),
        /*right=*/true);
  }

  DeviceBuilder &emit;
  DimCut cut;
  SmallVector<Axis, 2> axes;
  Size rows, bagCount;
  bool isRouted;
  Route parts;
  Value bagOfPart;
};

/// Every id travels, but only one entry for each part.
template <typename Op>
void estimateBags(Op op, Value bags, const Candidate &candidate,
                  StrategyCosts &costs) {
  if (candidate.getStrategy() != routeStrategy)
    return;
  ArrayRef<Axis> axes = candidate.getSplit(tableFactor).axes;
  double ids = candidate.getShardBytes(op.getIds()) /
               static_cast<double>(bytesPerElement(op.getIds().getType()));
  auto count = static_cast<double>(
      llvm::divideCeilSigned(candidate.getShape(bags)[0],
                             getGroupSize(candidate.getSplit(bagFactor).axes)));
  double parts = std::min(ids, count * static_cast<double>(getGroupSize(axes)));
  double weights =
      op.getWeights() ? candidate.getShardBytes(op.getWeights()) : 0;
  addRouteCosts(costs, axes,
                {8 * ids + weights,
                 parts * candidate.getShardBytes(bags) / std::max(count, 1.0)});
}

/// One device's share of a sum may overflow f16, though the whole does not.
Type getSumType(DeviceForm &form) {
  Type element = form.getResultType(0).getElementType();
  return element.isF16() && form.getStrategy() == routeStrategy
             ? form.getBuilder().getF32Type()
             : element;
}

struct PoolRule : RuleFor<PoolRule, PoolOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<PoolOp>(base);
    BagRules tensors(rule, op.getTable(), /*isReverse=*/false);
    if (op.getWeights())
      rule.operands.push_back(tensors.ids);
    rule.results.push_back(tensors.bags);
    return success();
  }
  void estimateCosts(Operation *op, const Candidate &candidate,
                     StrategyCosts &costs) const {
    estimateBags(cast<PoolOp>(op), op->getResult(0), candidate, costs);
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<PoolOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    DeviceBuilder &emit = form.getDeviceBuilder();
    LocalBags bags(op, form, op);
    Type element = getSumType(form);
    SmallVector<int64_t> shape(shapeOf(form.getOperand(0)));
    shape[0] = shapeOf(bags.offsets)[0];
    shape[0] -= ShapedType::isStatic(shape[0]) ? 1 : 0;
    form.setResult(0,
                   bags.collect(bags.vouchFor(emit.create<PoolOp>(
                       RankedTensorType::get(shape, element),
                       form.getOperand(0), bags.ids, bags.offsets,
                       bags.weights ? convertFloats(emit, bags.weights, element)
                                    : Value()))));
    return success();
  }
};

struct UnpoolRule : RuleFor<UnpoolRule, UnpoolOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<UnpoolOp>(base);
    BagRules tensors(rule, op.getTable(), /*isReverse=*/true);
    rule.operands[0].accumulator = true;
    rule.operands.push_back(tensors.bags);
    if (op.getWeights())
      rule.operands.push_back(tensors.ids);
    rule.results.push_back(tensors.table);
    return success();
  }
  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<UnpoolOp>(base);
    estimateBags(op, op.getBags(), candidate, costs);
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<UnpoolOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    DeviceBuilder &emit = form.getDeviceBuilder();
    LocalBags bags(op, form, op.getBags());
    auto asResult = [&](Value tensor) {
      return tensor ? convertFloats(emit, tensor,
                                    form.getResultType(0).getElementType())
                    : tensor;
    };
    Value entries = asResult(bags.handOut(form.getLocal(op.getBags())));
    Value table = asResult(form.getOperand(0));
    form.setResult(0, bags.vouchFor(emit.create<UnpoolOp>(
                          table, bags.ids, bags.offsets, entries,
                          asResult(bags.weights))));
    return success();
  }
};

struct RepeatRowsRule : RuleFor<RepeatRowsRule, RepeatRowsOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<RepeatRowsOp>(base);
    TensorRule tensor = rule.addParallelFactors(rankOf(op));
    rule.operands = {tensor, offsetsOver(bagFactor)};
    tensor.dims[0] = entriesOf(1);
    rule.results.push_back(tensor);
    rule.setSize(op, 0, op.getTotal());
    return success();
  }
  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return operands == ArrayRef<unsigned>{0U};
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<RepeatRowsOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    checkShardOfOffsets(form, op.getLoc(), op.getOffsets(),
                        form.getGlobalSize(op, 0));
    Value total = form.getDeviceBuilder().value(form.getRange(op, 0).length);
    auto local = cast<RepeatRowsOp>(form.cloneOp());
    local.getTotalMutable().assign(total);
    local.getResult().setType(
        local.getType().clone(getElementTypeOrSelf(local.getInput())));
    return success();
  }
};

} // namespace

void registerBagRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SerrateDialect *) {
    PoolOp::attachInterface<PoolRule>(*context);
    UnpoolOp::attachInterface<UnpoolRule>(*context);
    RepeatRowsOp::attachInterface<RepeatRowsRule>(*context);
  });
}

} // namespace serrate
