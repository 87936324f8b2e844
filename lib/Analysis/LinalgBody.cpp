//===- LinalgBody.cpp - What a linalg op's body computes ------------------===//

#include "Analysis/LinalgBody.h"

#include "Analysis/Contraction.h"
#include "Analysis/Interval.h"
#include "IR/Builders.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace serrate {

std::optional<Combiner> matchCombiner(linalg::LinalgOp op) {
  std::optional<Combiner> common;
  for (auto [accumulator, yielded] :
       llvm::zip(op.getRegionOutputArgs(),
                 op.getBlock()->getTerminator()->getOperands())) {
    // With one use each, no term can depend on a running value.
    Operation *step = yielded.getDefiningOp();
    if (!step || !accumulator.hasOneUse() || !yielded.hasOneUse() ||
        *accumulator.user_begin() != step)
      return std::nullopt;
    std::optional<Combiner> combiner = getCombiner(step);
    if (isa<arith::SubFOp, arith::SubIOp>(step) &&
        step->getOperand(0) == accumulator && !yielded.getType().isInteger(1))
      combiner = Combiner::Sum;
    if (!combiner || (common && common != combiner) ||
        !yielded.getType().isIntOrIndexOrFloat())
      return std::nullopt;
    common = combiner;
  }
  return common;
}

bool onlyAddsTo(linalg::LinalgOp op, unsigned output) {
  Block &body = *op.getBlock();
  // The values that are the output plus some terms.
  llvm::SmallSetVector<Value, 4> sums;
  sums.insert(op.getRegionOutputArgs()[output]);
  auto extendsSum = [&](Operation *step) {
    auto isSum = [&](unsigned operand) {
      return sums.contains(step->getOperand(operand));
    };
    if (isa<arith::AddFOp>(step))
      return isSum(0) != isSum(1);
    if (isa<arith::SubFOp>(step))
      return isSum(0) && !isSum(1);
    if (isa<math::FmaOp>(step))
      return !isSum(0) && !isSum(1) && isSum(2);
    return isa<arith::SelectOp>(step) && isSum(1) && isSum(2);
  };
  for (Operation &step : body)
    if (extendsSum(&step))
      sums.insert(step.getResult(0));
  OpOperand &yielded = body.getTerminator()->getOpOperand(output);
  for (Value sum : sums)
    for (OpOperand &use : sum.getUses())
      if (&use != &yielded &&
          (use.getOwner()->getBlock() != &body || !extendsSum(use.getOwner())))
        return false;
  return sums.size() > 1 && sums.contains(yielded.get());
}

Type getTotalType(linalg::LinalgOp op, unsigned output, bool mayBeLong) {
  Type type = getElementTypeOrSelf(op->getResult(output));
  if ((type.isF16() || type.isBF16()) && op.getNumReductionLoops() != 0)
    type = Float32Type::get(op.getContext());
  return type.isF32() && mayBeLong && onlyAddsTo(op, output)
             ? Float64Type::get(op.getContext())
             : type;
}

Work classifyWork(linalg::LinalgOp op, bool reduces) {
  Block &body = *op.getBlock();
  // With one input, as in a sum of squares, the work is no more than reading
  // it.
  if (reduces)
    return op.getNumDpsInputs() > 1 && isContraction(op) ? Work::Contraction
                                                         : Work::Ordinary;
  if (op->getNumResults() != 1)
    return Work::Ordinary;
  if (llvm::hasSingleElement(body) && op.getNumDpsInputs() == 1 &&
      isa<TensorType>(op->getOperand(0).getType()) &&
      body.back().getOperand(0) == body.getArgument(0))
    return Work::Copy;
  return llvm::all_of(body.without_terminator(),
                      [](Operation &op) { return isMemoryEffectFree(&op); })
             ? Work::Cheap
             : Work::Ordinary;
}

namespace {
/// How a scalar depends on the operands in question.
enum class Degree : uint8_t { Constant, Zero, Linear, Other };
} // namespace

static Degree degreeOfResult(Operation &op, ArrayRef<Degree> operands) {
  if (llvm::is_contained(operands, Degree::Other))
    return Degree::Other;
  if (!llvm::is_contained(operands, Degree::Linear))
    return Degree::Constant;
  auto linearIf = [](bool holds) {
    return holds ? Degree::Linear : Degree::Other;
  };
  if (isa<arith::AddFOp, arith::AddIOp, arith::SubFOp, arith::SubIOp,
          arith::NegFOp, arith::ExtFOp>(op))
    return linearIf(!llvm::is_contained(operands, Degree::Constant));
  if (isa<arith::MulFOp, arith::MulIOp>(op))
    return linearIf(llvm::count(operands, Degree::Linear) == 1);
  if (isa<arith::DivFOp>(op))
    return linearIf(operands[1] == Degree::Constant);
  if (isa<arith::SelectOp>(op))
    return linearIf(
        operands[0] != Degree::Linear &&
        !llvm::is_contained(operands.drop_front(), Degree::Constant));
  return Degree::Other;
}

/// Whether an op that is linear can't make a term larger than it was.
static bool neverMagnifies(Operation &op, ArrayRef<Degree> operands) {
  if (isa<arith::MulFOp>(op)) {
    Interval factor =
        findInterval(op.getOperand(operands[0] == Degree::Linear ? 1 : 0));
    return factor.low >= -1 && factor.high <= 1;
  }
  if (isa<arith::DivFOp>(op)) {
    Interval divisor = findInterval(op.getOperand(1));
    return divisor.low >= 1 || divisor.high <= -1;
  }
  return true;
}

bool isBodyLinearIn(linalg::LinalgOp op, ArrayRef<unsigned> operands,
                    Scaling scaling) {
  bool reduces = op.getNumReductionLoops() != 0;
  if (reduces && matchCombiner(op) != Combiner::Sum)
    return false;
  Block &body = *op.getBlock();
  llvm::SmallDenseSet<Value, 8> linear;
  auto degreeOf = [&](Value value) {
    if (linear.contains(value))
      return Degree::Linear;
    if (auto argument = dyn_cast<BlockArgument>(value);
        argument && argument.getOwner() == &body) {
      OpOperand &operand = op->getOpOperand(argument.getArgNumber());
      // An accumulator is made pending itself.
      if (llvm::is_contained(operands, operand.getOperandNumber()) ||
          (reduces && op.isDpsInit(&operand)))
        return Degree::Linear;
      value = operand.get();
    }
    return isIdentity(value, Combiner::Sum) ? Degree::Zero : Degree::Constant;
  };
  for (Operation &scalarOp : body.without_terminator()) {
    auto given = llvm::map_to_vector(scalarOp.getOperands(), degreeOf);
    Degree degree = degreeOfResult(scalarOp, given);
    // An assertion or a nested region would see one device's term.
    if (degree == Degree::Other || scalarOp.getNumRegions() != 0)
      return false;
    if (degree != Degree::Linear)
      continue;
    if (scaling == Scaling::AtMostOne && !neverMagnifies(scalarOp, given))
      return false;
    linear.insert(scalarOp.getResult(0));
  }
  return llvm::all_of(body.getTerminator()->getOperands(), [&](Value yielded) {
    return degreeOf(yielded) == Degree::Linear;
  });
}

} // namespace serrate
