//===- Indexing.cpp - Gathers, scatters and scans -------------------------===//
//
// Gathers and scatters ignore positions out of range. A device with part of a
// table therefore only has to subtract where its part begins.
//
//===----------------------------------------------------------------------===//

#include "Rules/Rules.h"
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

template <typename Op>
static LogicalResult buildLocalLookup(Op op, Value table, LocalForm &form) {
  Emitter emit(form.getBuilder(), op.getLoc());
  unsigned operand = op.getIndices().getBeginOperandIndex();
  SmallVector<Value> shifted;
  for (auto [dim, target] : llvm::enumerate(op.getDims())) {
    if (target >= 0)
      continue;
    Value indices = form.getOperand(operand++);
    if (!form.getSharding(table).dims[dim].isWhole()) {
      Value begin = emit.value(form.getRange(table, dim).begin);
      indices = emit.map(emit.sizesOf(indices), begin.getType(), indices, {},
                         [&](Emitter &inner, ValueRange index) {
                           return inner.create<arith::SubIOp>(
                               inner.convert(index[0], begin.getType()), begin);
                         });
    }
    shifted.push_back(indices);
  }
  cast<Op>(form.cloneOp()).getIndicesMutable().assign(shifted);
  return success();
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
    return success();
  }
  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return operands == ArrayRef<unsigned>{0U};
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<GatherOp>(base);
    return buildLocalLookup(op, op.getTable(), form);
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
    return success();
  }
  bool isLinearIn(Operation *op, ArrayRef<unsigned> operands) const {
    return cast<ScatterOp>(op).getCombiner() == Combiner::Sum &&
           operands == ArrayRef<unsigned>{0U};
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<ScatterOp>(base);
    return buildLocalLookup(op, op.getInput(), form);
  }
};

struct ScanRule : RuleFor<ScanRule, ScanOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<ScanOp>(base);
    rule.results.push_back(rule.addParallelFactors(rankOf(op)));
    rule.operands.push_back(rule.results[0]);
    rule.factors[op.getDim()].kind = FactorKind::Shifted;
    return success();
  }
  bool isLinearIn(Operation *op, ArrayRef<unsigned>) const {
    return cast<ScanOp>(op).getCombiner() == Combiner::Sum;
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<ScanOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    Value scanned = form.cloneOp()->getResult(0);
    ArrayRef<Axis> axes = form.getSplit(op.getDim()).axes;
    if (getGroupSize(axes) == 1)
      return success();
    Emitter emit(form.getBuilder(), op.getLoc());
    Combiner combiner = op.getCombiner();
    Value total =
        emit.reduce(form.getOperand(0), op.getDim(), combiner,
                    op.getType().getElementType(),
                    [](Emitter &, ValueRange entry) { return entry[0]; });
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
