//===- UntouchedRows.cpp - The rows of a table that no id names -----------===//

#include "Transforms/UntouchedRows.h"

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

using Sign = Untouched::Sign;

std::optional<RowAccess> RowAccess::of(Operation *op) {
  if (isa<PoolOp, UnpoolOp>(op))
    return {{&op->getOpOperand(0), &op->getOpOperand(1), isa<UnpoolOp>(op)}};
  if (auto gather = dyn_cast<GatherOp>(op); gather && gather.getDims()[0] < 0)
    return {{&gather.getTableMutable(), &gather.getIndicesMutable()[0], false}};
  if (auto scatter = dyn_cast<ScatterOp>(op);
      scatter && scatter.getDims()[0] < 0)
    return {
        {&scatter.getInputMutable(), &scatter.getIndicesMutable()[0], true}};
  return std::nullopt;
}

static std::optional<RowWise> findRowsOfLoops(LinalgOp op, OpOperand *use) {
  AffineMap given = op.getMatchingIndexingMap(use);
  auto loop = given.getNumResults() > 0
                  ? dyn_cast<AffineDimExpr>(given.getResult(0))
                  : nullptr;
  if (!loop || !isMemoryEffectFree(op) ||
      llvm::any_of(op.getBlock()->getOps<linalg::IndexOp>(),
                   [&](linalg::IndexOp index) {
                     return index.getDim() == loop.getPosition();
                   }) ||
      llvm::any_of(*op.getBlock(), std::mem_fn(&Operation::getNumRegions)))
    return std::nullopt;
  RowWise rows;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!map.isFunctionOfDim(loop.getPosition()))
      continue;
    if (map.getResult(0) != loop ||
        map.dropResult(0).isFunctionOfDim(loop.getPosition()))
      return std::nullopt;
    rows.operands.push_back(&operand);
  }
  rows.keepsRows = rows.operands.back() == op.getDpsInitOperand(0);
  return rows;
}

std::optional<RowWise> RowWise::of(Operation *op, OpOperand *use) {
  if (op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResultTypes()[0]))
    return std::nullopt;
  if (auto loops = dyn_cast<LinalgOp>(op))
    return findRowsOfLoops(loops, use ? use : loops.getDpsInitOperand(0));
  SmallVector<ReassociationIndices, 4> groups;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    groups = expand.getReassociationIndices();
  else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    groups = collapse.getReassociationIndices();
  else if (isa<tensor::CastOp>(op) &&
           isa<RankedTensorType>(op->getOperandTypes()[0]))
    groups = {{0}};
  if (groups.empty() || groups[0].size() != 1)
    return std::nullopt;
  return RowWise{{&op->getOpOperand(0)}};
}

Untouched Untouched::ofConstant(TypedAttr constant) {
  Untouched entries{.constant = constant};
  if (auto number = dyn_cast<FloatAttr>(constant)) {
    double value = number.getValueAsDouble();
    entries.isFinite = std::isfinite(value);
    if (value >= 0)
      entries.sign = value > 0 ? Sign::Positive : Sign::NotNegative;
  }
  return entries;
}

bool Untouched::isZero() const {
  return constant && (matchPattern(Attribute(constant), m_AnyZeroFloat()) ||
                      matchPattern(Attribute(constant), m_Zero()));
}

static std::optional<Untouched> foldScalar(Operation *op,
                                           ArrayRef<Untouched> in) {
  auto constants = llvm::map_to_vector(
      in, [](const Untouched &each) -> Attribute { return each.constant; });
  if (llvm::is_contained(constants, Attribute()))
    return std::nullopt;
  // A fold may change its op.
  OwningOpRef<Operation *> copy(op->clone());
  SmallVector<OpFoldResult> results;
  if (failed(copy->fold(constants, results)) || results.size() != 1)
    return std::nullopt;
  if (auto value = dyn_cast<Value>(results[0])) {
    auto *same = llvm::find_if(op->getOpOperands(), [&](OpOperand &operand) {
      return operand.get() == value;
    });
    if (same == op->getOpOperands().end())
      return std::nullopt;
    return in[same->getOperandNumber()];
  }
  auto constant = dyn_cast<TypedAttr>(cast<Attribute>(results[0]));
  return constant ? std::optional(Untouched::ofConstant(constant))
                  : std::nullopt;
}

static Untouched addUntouched(const Untouched &a, const Untouched &b) {
  if (a.isZero() || b.isZero())
    return a.isZero() ? b : a;
  Untouched sum{.isFinite = a.isFinite && b.isFinite};
  auto isNotNegative = [](Sign sign) {
    return sign == Sign::NotNegative || sign == Sign::Positive;
  };
  if (isNotNegative(a.sign) && isNotNegative(b.sign))
    sum.sign = std::max(a.sign, b.sign);
  else if ((a.sign == Sign::Positive && !b.constant) ||
           (b.sign == Sign::Positive && !a.constant))
    sum.sign = Sign::Raised;
  return sum;
}

static Untouched narrowUntouched(Untouched entries, Type type) {
  if (entries.same && getElementTypeOrSelf(entries.same) != type)
    entries.same = {};
  // A small positive number becomes zero.
  if (type.isF16())
    entries.sign = Sign::Unknown;
  entries.constant = {};
  return entries;
}

static Untouched evaluateScalar(Operation *op, ArrayRef<Untouched> in) {
  if (std::optional<Untouched> folded = foldScalar(op, in))
    return *folded;
  Untouched other{.isFinite =
                      llvm::all_of(in, std::mem_fn(&Untouched::isFinite))};
  Type type = op->getResult(0).getType();
  auto zero = [&] {
    return Untouched::ofConstant(Builder(op).getZeroAttr(type));
  };
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return addUntouched(in[0], in[1]);
  if (isa<arith::SubFOp, arith::SubIOp>(op))
    return in[1].isZero() ? in[0] : other;
  if (isa<arith::MulFOp, arith::MulIOp>(op)) {
    for (unsigned side : {0, 1})
      if (in[side].constant &&
          matchPattern(Attribute(in[side].constant), m_OneFloat()))
        return in[1 - side];
    return other.isFinite && (in[0].isZero() || in[1].isZero()) ? zero()
                                                                : other;
  }
  if (isa<arith::DivFOp>(op)) {
    other.isFinite = in[0].isFinite &&
                     (in[1].sign == Sign::Positive ||
                      (in[1].constant && in[1].isFinite && !in[1].isZero()));
    return other.isFinite && in[0].isZero() ? zero() : other;
  }
  if (isa<math::SqrtOp, math::RsqrtOp>(op)) {
    if (!in[0].inputs.empty())
      return {.isFinite = false};
    bool isPositive = in[0].sign >= Sign::Raised;
    if (isa<math::RsqrtOp>(op))
      return {.sign = Sign::NotNegative, .isFinite = isPositive};
    return {.sign = isPositive ? Sign::Positive : Sign::NotNegative,
            .isFinite = false};
  }
  if (isa<arith::MaximumFOp, arith::MaxNumFOp>(op))
    for (unsigned side : {0, 1})
      if (in[side].sign == Sign::Positive)
        other.sign = in[1 - side].sign == Sign::Unknown ||
                             in[1 - side].sign == Sign::Raised
                         ? Sign::Raised
                         : Sign::Positive;
  if (isa<arith::ExtFOp>(op))
    return {in[0].same, {}, in[0].sign, in[0].isFinite};
  if (isa<arith::TruncFOp>(op))
    return narrowUntouched(in[0], type);
  if (isa<arith::SelectOp>(op) && in[0].constant)
    return in[in[0].isZero() ? 2 : 1];
  other.isFinite &=
      isa<arith::ArithDialect>(op->getDialect()) && !isa<arith::RemFOp>(op);
  return other;
}

/// Also notes the operands without rows that the result depends on.
static Untouched evaluateAndTrack(Operation *op, ArrayRef<Untouched> in) {
  Untouched result = evaluateScalar(op, in);
  SetVector<OpOperand *> inputs, factors;
  bool absorbs = isa<arith::MulFOp, arith::DivFOp>(op) && result.isZero();
  for (const Untouched &each : in) {
    factors.insert_range(each.factors);
    if (absorbs || !result.constant)
      (absorbs ? factors : inputs).insert_range(each.inputs);
  }
  result.inputs.assign(inputs.begin(), inputs.end());
  result.factors.assign(factors.begin(), factors.end());
  result.isFinite |= !isa<FloatType>(op->getResult(0).getType());
  return result;
}

static Untouched readWithoutRows(OpOperand &operand) {
  if (TypedAttr constant = getSplatValue(operand.get()))
    return Untouched::ofConstant(constant);
  if (!isa<FloatType>(getElementTypeOrSelf(operand.get())))
    return {};
  return {.inputs = {&operand}};
}

Untouched UntouchedRows::evaluateBody(LinalgOp op, const RowWise &rows,
                                      const Untouched &initial,
                                      unsigned depth) {
  DenseMap<Value, Untouched> scalars;
  auto read = [&](OpOperand &operand) {
    auto found = scalars.find(operand.get());
    return found != scalars.end() ? found->second : readWithoutRows(operand);
  };
  OpOperand *init = op.getDpsInitOperand(0);
  for (OpOperand *input : op.getDpsInputOperands()) {
    Untouched entries = llvm::is_contained(rows.operands, input)
                            ? get(input->get(), depth)
                            : readWithoutRows(*input);
    if (op.getMatchingIndexingMap(input) != op.getMatchingIndexingMap(init))
      entries.same = {};
    scalars[op.getMatchingBlockArgument(input)] = entries;
  }
  scalars[op.getMatchingBlockArgument(init)] = initial;
  for (Operation &scalar : op.getBlock()->without_terminator()) {
    Untouched result{.isFinite = false};
    if (scalar.getNumResults() == 1 && !isa<linalg::IndexOp>(scalar))
      result = evaluateAndTrack(
          &scalar, llvm::map_to_vector<3>(scalar.getOpOperands(), read));
    for (Value each : scalar.getResults())
      scalars[each] = result;
  }
  return read(op.getBlock()->back().getOpOperand(0));
}

Untouched UntouchedRows::evaluate(Operation *op, const RowWise &rows,
                                  unsigned depth) {
  Untouched last = get(rows.operands.back()->get(), depth);
  auto loops = dyn_cast<LinalgOp>(op);
  if (!loops) {
    if (!isa<tensor::CastOp>(op))
      last.same = {};
    return last;
  }
  Untouched yielded = evaluateBody(loops, rows, last, depth);
  if (loops.getMatchingIndexingMap(rows.operands.back()).isPermutation())
    return yielded;
  // Each step of a reduction must leave its initial value as it is.
  bool isKept = (last.isZero() && yielded.isZero()) ||
                (last.constant && yielded.constant == last.constant);
  return isKept ? yielded : Untouched{.isFinite = false};
}

Untouched UntouchedRows::get(Value tensor, unsigned depth) {
  if (auto found = known.find(tensor); found != known.end())
    return found->second;
  if (TypedAttr constant = getSplatValue(tensor))
    return Untouched::ofConstant(constant);
  Operation *op = tensor.getDefiningOp();
  std::optional<RowWise> rows = op ? RowWise::of(op) : std::nullopt;
  Untouched entries{.isFinite = !isa<FloatType>(getElementTypeOrSelf(tensor))};
  if (rows && depth > 0)
    entries = evaluate(op, *rows, depth - 1);
  if (!entries.same && !entries.constant)
    entries.same = tensor;
  return known[tensor] = entries;
}

void UntouchedRows::follow(Operation *op) {
  std::optional<RowAccess> access = RowAccess::of(op);
  Untouched entries = access ? get(access->table->get())
                             : evaluate(op, RowWise::of(op).value(), maxDepth);
  known[op->getResult(0)] = entries;
}

std::optional<Untouched> UntouchedRows::findKeptTotal(Operation *op,
                                                      const RowWise &rows) {
  Untouched before{.same = op->getResult(0), .isFinite = false};
  Untouched after = evaluateBody(cast<LinalgOp>(op), rows, before, maxDepth);
  return after.same == before.same ? std::optional(after) : std::nullopt;
}

} // namespace serrate
