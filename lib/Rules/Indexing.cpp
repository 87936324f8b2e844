//===- Indexing.cpp - Gathers, scatters and scans -------------------------===//
//
// Gathers and scatters ignore positions out of range. A device with part of a
// table therefore only has to subtract where its part begins. Where ids and
// table lie along the same axes, the ids may instead be routed; see Routes.h.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Volume.h"
#include "Rules/Relay.h"
#include "Rules/Routes.h"
#include "Rules/Rules.h"
#include "Sharding/Halves.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace serrate {

/// The table's and the indices' dimensions, given a factor for each dimension
/// of the entries. `addIndexed` makes the factor of an indexed dimension.
template <typename Op>
static std::pair<TensorRule, TensorRule>
describeLookup(Op op, function_ref<DimRule()> addIndexed) {
  TensorRule table, indices;
  for (int64_t dim : op.getDims())
    table.dims.push_back(dim < 0 ? addIndexed() : DimRule(dim));
  for (int64_t dim : op.getIndexDims())
    indices.dims.emplace_back(dim);
  return {table, indices};
}

/// The factor of the first dimension that is indexed, along which ids may be
/// routed. It is the first after those of the entries.
static unsigned getRoutedFactor(Value entries) { return rankOf(entries); }

/// The indices, counted from the start of this device's part of the table.
/// Those that are routed stay as they are.
template <typename Op>
static SmallVector<Value> getLocalIndices(Op op, Value table, LocalForm &form,
                                          OpEmitter &emit) {
  unsigned operand = op.getIndices().getBeginOperandIndex();
  SmallVector<Value> shifted;
  for (auto [dim, target] : llvm::enumerate(op.getDims())) {
    if (target >= 0)
      continue;
    Value indices = form.getOperand(operand++);
    bool isRouted = shifted.empty() && form.getStrategy() == routeStrategy;
    if (!isRouted && !form.getSharding(table).dims[dim].isWhole()) {
      Value begin = emit.value(form.getRange(table, dim).begin);
      indices = emit.map(emit.sizesOf(indices), begin.getType(), indices, {},
                         [&](OpEmitter &inner, ValueRange index) {
                           return inner.create<arith::SubIOp>(
                               inner.convert(index[0], begin.getType()), begin);
                         });
    }
    shifted.push_back(indices);
  }
  return shifted;
}

/// Each key travels once, and so does its row.
template <typename Op>
static void estimateLookup(Op op, Value table, Value entries,
                           const Candidate &candidate, StrategyCosts &costs) {
  if (candidate.getStrategy() != routeStrategy)
    return;
  Value indices = op.getIndices()[0];
  double ids = candidate.getShardBytes(indices) /
               static_cast<double>(bytesPerElement(indices.getType()));
  double rowBytes = candidate.getShardBytes(entries) / std::max(ids, 1.0);
  ArrayRef<Axis> axes = candidate.getSplit(getRoutedFactor(entries)).axes;
  double keys = std::min(ids, candidate.getShardBytes(table) *
                                  static_cast<double>(getGroupSize(axes)) /
                                  std::max(rowBytes, 1.0));
  addRouteCosts(costs, axes, {8 * keys, rowBytes * keys});
}

namespace {

struct GatherRule : RuleFor<GatherRule, GatherOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<GatherOp>(base);
    Type element = op.getType().getElementType();
    rule.results.push_back(rule.addParallelFactors(rankOf(op)));
    auto [table, indices] = describeLookup(op, [&]() -> DimRule {
      if (!element.isSignlessIntOrIndexOrFloat())
        return {};
      return rule.addReducedFactor(element.isInteger(1) ? Combiner::Or
                                                        : Combiner::Sum);
    });
    rule.operands.push_back(table);
    rule.operands.append(op.getIndices().size(), indices);
    if (element.isSignlessIntOrIndexOrFloat() && !indices.dims.empty())
      rule.strategies.push_back(offerRoute(getRoutedFactor(op)));
    return success();
  }
  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<GatherOp>(base);
    estimateLookup(op, op.getTable(), op, candidate, costs);
  }
  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return operands == ArrayRef<unsigned>{0U};
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<GatherOp>(base);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    SmallVector<Value> indices = getLocalIndices(op, op.getTable(), form, emit);
    if (form.getStrategy() == routeStrategy) {
      form.setResult(0, routeGather(op, DeviceForm::of(form), indices));
      return success();
    }
    auto local = cast<GatherOp>(form.cloneOp());
    local.getIndicesMutable().assign(indices);
    // It is the entries of an f16 table that are extended, not the table.
    local.getResult().setType(
        local.getType().clone(getElementTypeOrSelf(local.getTable())));
    return success();
  }
};

struct ScatterRule : RuleFor<ScatterRule, ScatterOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<ScatterOp>(base);
    TensorRule updates;
    for (int64_t dim = 0; dim < rankOf(op.getUpdates()); ++dim)
      updates.dims.emplace_back(llvm::is_contained(op.getDims(), dim)
                                    ? rule.addFactor()
                                    : rule.addReducedFactor(op.getCombiner()));
    auto [table, indices] =
        describeLookup(op, [&]() -> DimRule { return rule.addFactor(); });
    rule.results.push_back(table);
    table.accumulator = true;
    rule.operands = {updates, table};
    rule.operands.append(op.getIndices().size(), indices);
    if (!indices.dims.empty())
      rule.strategies.push_back(offerRoute(getRoutedFactor(op.getUpdates())));
    return success();
  }
  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<ScatterOp>(base);
    estimateLookup(op, op.getInput(), op.getUpdates(), candidate, costs);
  }
  bool isLinearIn(Operation *op, ArrayRef<unsigned> operands) const {
    return cast<ScatterOp>(op).getCombiner() == Combiner::Sum &&
           operands == ArrayRef<unsigned>{0U};
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<ScatterOp>(base);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    SmallVector<Value> indices = getLocalIndices(op, op.getInput(), form, emit);
    if (form.getStrategy() == routeStrategy) {
      form.setResult(0, routeScatter(op, DeviceForm::of(form), indices));
      return success();
    }
    Type element = form.getResultType(0).getElementType();
    Value updates = convertFloats(emit, form.getOperand(0), element);
    Value table = convertFloats(emit, form.getOperand(1), element);
    auto local = cast<ScatterOp>(form.cloneOp());
    local.getIndicesMutable().assign(indices);
    local.getUpdatesMutable().assign(updates);
    local.getInputMutable().assign(table);
    return success();
  }
};

struct ScanRule : RuleFor<ScanRule, ScanOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<ScanOp>(base);
    rule.results.push_back(rule.addParallelFactors(rankOf(op)));
    rule.operands.push_back(rule.results[0]);
    rule.factors[op.getDim()].kind = FactorKind::Shifted;
    bool mayOverflow = op.getCombiner() == Combiner::Product &&
                       isa<FloatType>(getElementTypeOrSelf(op.getType()));
    rule.strategies.push_back({mayOverflow ? relayStrategy : carryStrategy,
                               {static_cast<unsigned>(op.getDim())}});
    return success();
  }
  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<ScanOp>(base);
    unsigned sumBits = op.getCombiner() == Combiner::Sum ? 32 : 0;
    addRunningCosts(candidate, costs, candidate.getSplit(op.getDim()).axes,
                    op.getInput(), op.getDim(),
                    candidate.getStrategy() == relayStrategy ? 64 : sumBits);
  }
  bool isLinearIn(Operation *op, ArrayRef<unsigned>) const {
    return cast<ScanOp>(op).getCombiner() == Combiner::Sum;
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<ScanOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    ArrayRef<Axis> axes = form.getSplit(op.getDim()).axes;
    if (form.getStrategy() == plainStrategyName) {
      form.cloneOp();
      return success();
    }
    OpEmitter emit(form.getBuilder(), op.getLoc());
    Combiner combiner = op.getCombiner();
    Value shard = form.getOperand(0);
    // The carry has as many digits, and as wide a range, as it has on one
    // device.
    Type element = getElementTypeOrSelf(shard);
    if (form.getStrategy() == relayStrategy) {
      shard = convertFloats(emit, shard, emit.builder.getF64Type());
      form.setResult(0, relayProducts(shard, op.getDim(), op.getReverse(), form,
                                      emit, axes));
      return success();
    }
    if (combiner == Combiner::Sum && (element.isF16() || element.isBF16()))
      element = emit.builder.getF32Type();
    shard = convertFloats(emit, shard, element);
    auto scanned = cast<ScanOp>(form.cloneOp());
    scanned.getInputMutable().assign(shard);
    scanned.getResult().setType(cast<TensorType>(shard.getType()));
    Value total =
        emit.reduce(shard, op.getDim(), combiner, element,
                    [](OpEmitter &, ValueRange entry) { return entry[0]; });
    Value carry = form.combineEarlier(total, axes, combiner, op.getReverse());
    form.setResult(0, emit.combineAlong(scanned, op.getDim(), combiner, carry));
    return success();
  }
};

} // namespace

void registerIndexingRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SerrateDialect *) {
    GatherOp::attachInterface<GatherRule>(*context);
    ScatterOp::attachInterface<ScatterRule>(*context);
    ScanOp::attachInterface<ScanRule>(*context);
  });
}

} // namespace serrate
