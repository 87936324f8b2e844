//===- Jagged.cpp - Prefix sums, and ops on values and offsets ------------===//
//
// One factor, the rows, splits the offsets into fenceposts and cuts the values
// where the rows are cut. Each device then has a jagged tensor of its own.
//
//===----------------------------------------------------------------------===//

#include "Analysis/JaggedCuts.h"
#include "Rules/OffsetSlices.h"
#include "Rules/Rules.h"
#include "Sharding/DeviceBuilder.h"
#include "Sharding/Halves.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

static TensorRule join(ArrayRef<DimRule> leading, const TensorRule &trailing) {
  TensorRule tensor;
  tensor.dims.append(leading.begin(), leading.end());
  tensor.dims.append(trailing.dims);
  return tensor;
}

bool isOffsetSlice(tensor::ExtractSliceOp op) {
  Type element = op.getType().getElementType();
  int64_t last = rankOf(op.getSource()) - 1;
  if ((!element.isInteger(32) && !element.isInteger(64)) || last < 0 ||
      last > 1)
    return false;
  if (rankOf(op) <= last)
    return matchKey(op) && isUsedAsOffsets(op);
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets();
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes())) {
    bool isLast = static_cast<int64_t>(dim) == last;
    if (!(isZeroInteger(offsets[dim]) ||
          (isLast && isOneInteger(offsets[dim]))) ||
        !isOneInteger(op.getMixedStrides()[dim]) ||
        !isSizeOf(size, op.getSource(), dim, isLast ? -1 : 0))
      return false;
  }
  return isUsedAsOffsets(skipIdentities(op.getSource()));
}

LogicalResult describeOffsetSlice(tensor::ExtractSliceOp op, Rule &rule) {
  if (matchKey(op)) {
    rule.results.push_back(offsetsOver(rule.addFactor()));
    TensorRule &matrix = rule.operands.emplace_back(rule.results[0]);
    matrix.dims.insert(matrix.dims.begin(), DimRule());
  } else {
    rule.results.push_back(rule.addParallelFactors(rankOf(op)));
    rule.operands.emplace_back(rule.results[0]).dims.back().fenceposts = true;
  }
  return success();
}

LogicalResult buildOffsetSlice(tensor::ExtractSliceOp op, DeviceForm &form) {
  OpEmitter emit(form.getBuilder(), op.getLoc());
  Value source = form.getOperand(0);
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets();
  for (OpFoldResult &offset : offsets)
    if (auto value = dyn_cast<Value>(offset))
      offset = form.getLocal(value);
  SmallVector<OpFoldResult> sizes = emit.sizesOf(source);
  if (matchKey(op)) {
    sizes[0] = emit.index(1);
    form.setResult(0, emit.dropUnitDims(emit.slice(source, offsets, sizes), 0));
  } else {
    sizes.back() = emit.subtract(sizes.back(), emit.index(1));
    form.setResult(0, emit.slice(source, offsets, sizes));
  }
  return success();
}

bool isLastOffset(tensor::ExtractOp op) {
  return op.getIndices().size() == 1 &&
         (op.getType().isInteger(32) || op.getType().isInteger(64)) &&
         isSizeOf(op.getIndices()[0], op.getTensor(), 0, -1) &&
         isUsedAsOffsets(skipIdentities(op.getTensor()));
}

LogicalResult describeLastOffset(Rule &rule) {
  rule.operands.push_back(offsetsOver(rule.addFactor()));
  return success();
}

static Value combineAll(OpEmitter &emit, Value counts, Combiner combiner,
                        Type type) {
  Value combined =
      emit.reduce(counts, 0, combiner, emit.builder.getI64Type(),
                  [](OpEmitter &, ValueRange count) { return count[0]; });
  Value scalar = emit.create<tensor::ExtractOp>(combined, ValueRange());
  return emit.convert(scalar, type);
}

LogicalResult buildLastOffset(tensor::ExtractOp op, DeviceForm &form) {
  OpEmitter emit(form.getBuilder(), op.getLoc());
  form.setResult(0,
                 combineAll(emit, form.getPieceSums(op.getTensor(), false).all,
                            Combiner::Sum, op.getType()));
  return success();
}

void checkShardOfOffsets(DeviceForm &form, Location loc, Value offsets,
                         OpFoldResult limit) {
  if (form.getSharding(offsets).isReplicated())
    return;
  // The ops on one jagged tensor, and their gradients, all ask the same.
  form.getDeviceBuilder().once(
      {TypeID::get<CheckOffsetsOp>().getAsOpaquePointer(),
       offsets.getAsOpaquePointer(), limit.getOpaqueValue()},
      [&]() -> Expander::Values {
        OpEmitter emit(form.getBuilder(), loc);
        Value base = emit.create<tensor::ExtractOp>(
            form.getPieceSums(offsets, false).before, ValueRange());
        emit.create<CheckOffsetsOp>(form.getLocal(offsets), base,
                                    emit.value(form.getRange(offsets, 0).begin),
                                    limit ? emit.value(limit) : Value());
        return {base};
      });
}

namespace {

/// The two sides of padding, for an op whose offsets follow its first operand.
struct PaddingRules {
  PaddingRules(Rule &rule, unsigned levels, int64_t trailingRank) {
    SmallVector<DimRule> leading{rule.addFactor()};
    leading.resize(1 + levels);
    TensorRule trailing = rule.addParallelFactors(trailingRank);
    padded = join(leading, trailing);
    values = join(entriesOf(levels), trailing);
    rule.operands = {{}, offsetsOver(rowFactor)};
    for (unsigned level = 1; level < levels; ++level)
      rule.operands.push_back(offsetsOver(entriesOf(level)));
  }

  TensorRule padded, values;
};

/// Builds the local form of an op whose rows may be split.
class JaggedForm {
public:
  JaggedForm(Operation *op, LocalForm &form)
      : form(DeviceForm::of(form)), emit(form.getBuilder(), op->getLoc()),
        isSplit(!form.getSplit(rowFactor).isWhole()) {}

  void check(Value offsets, OpFoldResult limit) {
    checkShardOfOffsets(form, emit.loc, offsets, limit);
  }

  void checkAgainst(Value offsets, Value values) {
    check(offsets, form.getGlobalSize(values, 0));
  }

  void checkOuterLevels(ValueRange levels) {
    for (auto [outer, inner] : llvm::zip(levels, levels.drop_front()))
      check(outer, emit.subtract(form.getGlobalSize(inner, 0), emit.index(1)));
  }

  /// Clones an op with a jagged result, giving it this device's total.
  template <typename Op>
  LogicalResult cloneWithTotal(Op op, Value offsets) {
    if (!isSplit)
      return clone();
    if (op.getMixedTotal()) {
      check(offsets, getTotal(op));
    } else if (int64_t size = shapeOf(op)[0]; ShapedType::isStatic(size)) {
      check(offsets, emit.index(size));
      requireSize(offsets, size);
    } else {
      check(offsets, {});
      form.setGlobalSize(op, 0, getLastOffset(offsets));
    }
    Value total = emit.value(form.getRange(op, 0).length);
    auto local = cast<Op>(form.cloneOp());
    local.removeStaticTotalAttr();
    local.getTotalMutable().assign(total);
    return success();
  }

  LogicalResult clone() {
    form.cloneOp();
    return success();
  }

private:
  template <typename Op>
  OpFoldResult getTotal(Op op) {
    if (op.getTotal())
      return form.getLocal(op.getTotal());
    return emit.index(op.getStaticTotalAttr().getInt());
  }

  /// The largest of the pieces' last offsets. That is the last of all unless
  /// they decrease, and then only the device with the bad entry fails.
  Value getLastOffset(Value offsets) {
    Value ends = emit.create<ScanOp>(
        Combiner::Sum, form.getPieceSums(offsets, false).all, 0, false);
    return combineAll(emit, ends, Combiner::Max, emit.builder.getIndexType());
  }

  /// The last offset must fill a result that has no total but a static size.
  /// The last device says so, since any other's error is the more exact.
  void requireSize(Value offsets, int64_t size) {
    ArrayRef<Axis> axes = form.getSplit(rowFactor).axes;
    emit.create<cf::AssertOp>(
        emit.create<arith::OrIOp>(
            emit.less(form.getCoordinate(axes),
                      emit.index(getGroupSize(axes) - 1)),
            emit.equal(getLastOffset(offsets), emit.index(size))),
        "the last offset is not the size of the result");
  }

  DeviceForm &form;
  OpEmitter emit;
  bool isSplit;
};

template <typename Op>
LogicalResult describeTotal(Op op, Rule &rule) {
  if (OpFoldResult total = op.getMixedTotal())
    rule.setSize(op, 0, total);
  return success();
}

bool isOnlyFirst(ArrayRef<unsigned> operands) {
  return operands.size() == 1 && operands[0] == 0;
}

struct CumsumRule : RuleFor<CumsumRule, CumsumOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<CumsumOp>(base);
    TensorRule tensor = rule.addParallelFactors(rankOf(op));
    rule.operands.push_back(tensor);
    tensor.dims.back().fenceposts = op.getKind() == CumsumKind::Complete;
    // An exclusive sum does not end in its total, so it can't stay `local`.
    tensor.local = op.getKind() != CumsumKind::Exclusive;
    rule.results.push_back(tensor);
    rule.strategies.push_back({carryStrategy, {tensor.dims.back().factors}});
    return success(!op.getBases());
  }

  void estimateCosts(Operation *op, const Candidate &candidate,
                     StrategyCosts &costs) const {
    Value input = op->getOperand(0);
    unsigned last = rankOf(input) - 1;
    addRunningCosts(candidate, costs, candidate.getSplit(last).axes, input,
                    last, 0);
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<CumsumOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    Value bases = form.getPieceSums(op.getInput(), true).before;
    SmallVector<Value> origin;
    for (unsigned dim = 0; dim < rankOf(op); ++dim)
      origin.push_back(emit.value(form.getRange(op.getInput(), dim).begin));
    auto local = cast<CumsumOp>(form.cloneOp());
    local.getBasesMutable().assign(bases);
    local.getOriginMutable().assign(origin);
    unsigned last = rankOf(op) - 1;
    if (op.getKind() != CumsumKind::Exclusive || form.getSplit(last).isWhole())
      return success();
    Value sums = local;
    if (getElementTypeOrSelf(sums).isInteger(64))
      sums = alsoCheckTotal(local, form.getGlobalSize(op, last), emit);
    form.setResult(0, emit.combineAlong(sums, last, Combiner::Sum, bases));
    return success();
  }

  /// An exclusive sum's total is the next shard's base, which would wrap there
  /// unseen. So it is computed here too, unless it lies past the whole row.
  static Value alsoCheckTotal(CumsumOp local, OpFoldResult rowSize,
                              OpEmitter &emit) {
    OpBuilder::InsertionGuard guard(emit.builder);
    emit.builder.setInsertionPoint(local);
    SmallVector<OpFoldResult> sizes = emit.sizesOf(local.getInput());
    Value end = emit.value(emit.subtract(emit.subtract(rowSize, emit.index(1)),
                                         local.getOrigin().back()));
    Type element = getElementTypeOrSelf(local.getType());
    local.getInputMutable().assign(
        emit.map(sizes, element, local.getInput(), {},
                 [&](OpEmitter &inner, ValueRange entry) {
                   Value here = inner.create<linalg::IndexOp>(sizes.size() - 1);
                   return inner.create<arith::SelectOp>(
                       inner.equal(here, end),
                       inner.identity(Combiner::Sum, element), entry[0]);
                 }));
    SmallVector<int64_t> shape(shapeOf(local.getInput()));
    shape.back() += ShapedType::isStatic(shape.back()) ? 1 : 0;
    local.setKind(CumsumKind::Complete);
    local.getResult().setType(local.getType().clone(shape));
    emit.builder.setInsertionPointAfter(local);
    return emit.slice(
        local, SmallVector<OpFoldResult>(sizes.size(), emit.index(0)), sizes);
  }
};

struct JaggedToPaddedRule : RuleFor<JaggedToPaddedRule, JaggedToPaddedOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<JaggedToPaddedOp>(base);
    PaddingRules sides(rule, op.getOffsets().size(),
                       rankOf(op.getValues()) - 1);
    rule.operands[0] = sides.values;
    rule.results.push_back(sides.padded);
    for (auto [level, width] : llvm::enumerate(op.getMixedWidths()))
      rule.setSize(op, level + 1, width);
    return success();
  }
  bool isLinearIn(Operation *op, ArrayRef<unsigned> operands) const {
    return isOnlyFirst(operands) &&
           isIdentity(cast<JaggedToPaddedOp>(op).getPadding(), Combiner::Sum);
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<JaggedToPaddedOp>(base);
    JaggedForm jagged(op, form);
    jagged.checkOuterLevels(op.getOffsets());
    jagged.checkAgainst(op.getOffsets().back(), op.getValues());
    OpEmitter emit(form.getBuilder(), op.getLoc());
    Value padding =
        convertFloats(emit, DeviceForm::of(form).getLocal(op.getPadding()),
                      form.getResultType(0).getElementType());
    cast<JaggedToPaddedOp>(form.cloneOp()).getPaddingMutable().assign(padding);
    return success();
  }
};

struct PaddedToJaggedRule : RuleFor<PaddedToJaggedRule, PaddedToJaggedOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<PaddedToJaggedOp>(base);
    PaddingRules sides(rule, op.getOffsets().size(), rankOf(op) - 1);
    rule.operands[0] = sides.padded;
    rule.results.push_back(sides.values);
    return describeTotal(op, rule);
  }
  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return isOnlyFirst(operands);
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<PaddedToJaggedOp>(base);
    JaggedForm jagged(op, form);
    jagged.checkOuterLevels(op.getOffsets());
    return jagged.cloneWithTotal(op, op.getOffsets().back());
  }
};

struct SegmentReduceRule : RuleFor<SegmentReduceRule, SegmentReduceOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    DimRule rows = rule.addFactor();
    TensorRule trailing = rule.addParallelFactors(rankOf(op->getResult(0)) - 1);
    rule.operands = {join(entriesOf(1), trailing), offsetsOver(rows)};
    rule.results.push_back(join(rows, trailing));
    return success();
  }
  bool isLinearIn(Operation *base, ArrayRef<unsigned> operands) const {
    auto op = cast<SegmentReduceOp>(base);
    return isOnlyFirst(operands) &&
           (op.getKind() == SegmentKind::Sum ||
            (op.getKind() == SegmentKind::Mean &&
             isa<FloatType>(op.getType().getElementType())));
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<SegmentReduceOp>(base);
    JaggedForm jagged(op, form);
    jagged.checkAgainst(op.getOffsets(), op.getValues());
    return jagged.clone();
  }
};

struct PositionsRule : RuleFor<PositionsRule, PositionsOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    rule.operands.push_back(offsetsOver(rule.addFactor()));
    rule.results.push_back({entriesOf(0)});
    return describeTotal(cast<PositionsOp>(op), rule);
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<PositionsOp>(base);
    return JaggedForm(op, form).cloneWithTotal(op, op.getOffsets());
  }
};

struct SelectRule : RuleFor<SelectRule, JaggedSelectOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<JaggedSelectOp>(base);
    DimRule rows = rule.addFactor();
    TensorRule trailing = rule.addParallelFactors(rankOf(op) - 1);
    // Any row may be selected, so then every device needs them all.
    if (op.getRows())
      rule.operands = {join(DimRule(), trailing), {DimRule()}};
    else
      rule.operands = {join(entriesOf(1), trailing), offsetsOver(rows)};
    rule.operands.push_back(offsetsOver(rows));
    for (Value perRow : {op.getRows(), op.getStarts()})
      if (perRow)
        rule.operands.push_back({rows});
    rule.results.push_back(join(entriesOf(2), trailing));
    return describeTotal(op, rule);
  }
  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return isOnlyFirst(operands);
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<JaggedSelectOp>(base);
    JaggedForm jagged(op, form);
    jagged.checkAgainst(op.getOffsets(), op.getValues());
    return jagged.cloneWithTotal(op, op.getInto());
  }
};

struct JaggedConcatRule : RuleFor<JaggedConcatRule, JaggedConcatOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<JaggedConcatOp>(base);
    TensorRule offsets = offsetsOver(rule.addFactor());
    TensorRule trailing = rule.addParallelFactors(rankOf(op) - 1);
    rule.operands = {join(entriesOf(1), trailing), offsets,
                     join(entriesOf(3), trailing), offsets, offsets};
    rule.results.push_back(join(entriesOf(4), trailing));
    return describeTotal(op, rule);
  }
  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return operands == ArrayRef<unsigned>{0, 2};
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<JaggedConcatOp>(base);
    JaggedForm jagged(op, form);
    jagged.checkAgainst(op.getFirstOffsets(), op.getFirst());
    jagged.checkAgainst(op.getSecondOffsets(), op.getSecond());
    return jagged.cloneWithTotal(op, op.getInto());
  }
};

} // namespace

void registerJaggedRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SerrateDialect *) {
    CumsumOp::attachInterface<CumsumRule>(*context);
    JaggedToPaddedOp::attachInterface<JaggedToPaddedRule>(*context);
    PaddedToJaggedOp::attachInterface<PaddedToJaggedRule>(*context);
    SegmentReduceOp::attachInterface<SegmentReduceRule>(*context);
    PositionsOp::attachInterface<PositionsRule>(*context);
    JaggedSelectOp::attachInterface<SelectRule>(*context);
    JaggedConcatOp::attachInterface<JaggedConcatRule>(*context);
  });
}

} // namespace serrate
