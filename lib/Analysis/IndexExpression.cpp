//===- IndexExpression.cpp - An integer as a function of loops ------------===//

#include "Analysis/IndexExpression.h"

#include "Analysis/SizeAnalysis.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/Utils/InferIntRangeCommon.h"

using namespace mlir;

namespace serrate {

using MaybeIndex = std::optional<IndexExpression>;

std::optional<unsigned> IndexExpression::getOnlyLoop() const {
  if (llvm::count(steps, 0) + 1 != std::ssize(steps))
    return std::nullopt;
  return llvm::find_if(steps, std::identity()) - steps.begin();
}

AffineExpr IndexExpression::toAffine(MLIRContext *context) const {
  if (!start)
    return {};
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (auto [loop, step] : llvm::enumerate(steps))
    sum = sum + getAffineDimExpr(loop, context) * step;
  return sum + *start;
}

/// With numbers of 32 bits, no product or sum here overflows.
static bool isSmall(int64_t number) { return llvm::isInt<32>(number); }

static bool isInvariant(const MaybeIndex &index) {
  return index && llvm::none_of(index->steps, std::identity());
}

/// `a + factor * b`
static MaybeIndex addScaled(MaybeIndex a, int64_t factor, const MaybeIndex &b) {
  if (!a || !b || !isSmall(factor))
    return std::nullopt;
  if (a->start && b->start)
    *a->start += factor * *b->start;
  else
    a->start.reset();
  for (auto [step, other] : llvm::zip_equal(a->steps, b->steps))
    step += factor * other;
  if (!isSmall(a->start.value_or(0)) || !llvm::all_of(a->steps, isSmall))
    return std::nullopt;
  return a;
}

/// A constant tensor as a function of the position in it.
static MaybeIndex fitConstant(DenseIntElementsAttr entries) {
  ArrayRef<int64_t> shape = entries.getType().getShape();
  auto values = entries.getValues<APInt>();
  auto read = [&](int64_t position) -> std::optional<int64_t> {
    APInt value = values[position];
    return value.isSignedIntN(31) ? value.trySExtValue() : std::nullopt;
  };
  if (entries.empty() || !read(0))
    return std::nullopt;
  IndexExpression fit{read(0), SmallVector<int64_t, 4>(shape.size())};
  if (entries.isSplat())
    return fit;
  // Each entry must be one step from an earlier one, along the outermost
  // dimension in which it is not the first.
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
    for (int64_t position = stride; position < stride * shape[dim];
         ++position) {
      if (!read(position))
        return std::nullopt;
      int64_t step = *read(position) - *read(position - stride);
      if (position != stride && step != fit.steps[dim])
        return std::nullopt;
      fit.steps[dim] = step;
    }
  }
  return fit;
}

namespace {

class IndexFinder {
public:
  /// Each value that is looked at takes one from `budget`.
  IndexFinder(linalg::LinalgOp op, int &budget)
      : op(op), extents(op.getStaticLoopRanges()), budget(budget) {}

  MaybeIndex find(Value value) {
    if (--budget < 0)
      return std::nullopt;
    if (std::optional<int64_t> known = getConstantIntValue(value);
        known && isSmall(*known))
      return constant(known);
    if (!op->getRegion(0).isAncestor(value.getParentRegion()))
      return constant(std::nullopt);
    if (value.getParentBlock() != op.getBlock())
      return std::nullopt;
    if (auto argument = dyn_cast<BlockArgument>(value))
      return findInput(*op.getMatchingOpOperand(argument));
    MaybeIndex found = findResult(value.getDefiningOp());
    // An integer that is narrower than an index may wrap.
    auto narrow = dyn_cast<IntegerType>(value.getType());
    if (!found || !narrow || narrow.getWidth() == 64)
      return found;
    ConstantIntRanges range = getRange(found);
    if (range.smin().isSignedIntN(narrow.getWidth()) &&
        range.smax().isSignedIntN(narrow.getWidth()) && narrow.getWidth() < 64)
      return found;
    return isInvariant(found) ? constant(std::nullopt) : std::nullopt;
  }

private:
  MaybeIndex constant(std::optional<int64_t> start) const {
    return IndexExpression{start, SmallVector<int64_t, 4>(extents.size())};
  }

  MaybeIndex loop(unsigned number) const {
    MaybeIndex index = constant(0);
    index->steps[number] = 1;
    return index;
  }

  ConstantIntRanges getRange(const MaybeIndex &index) const {
    if (!index || !index->start)
      return ConstantIntRanges::maxRange(64);
    APInt low(64, *index->start, /*isSigned=*/true), high = low;
    for (auto [step, extent] : llvm::zip_equal(index->steps, extents)) {
      APInt last(64, extent > 0 ? extent - 1 : INT64_MAX);
      APInt &end = step < 0 ? low : high;
      end = end.sadd_sat(last.smul_sat(APInt(64, step, /*isSigned=*/true)));
    }
    return ConstantIntRanges::fromSigned(low, high);
  }

  /// The outcome of a comparison, if it is the same in every iteration.
  std::optional<bool> decide(arith::CmpIPredicate predicate,
                             const MaybeIndex &a, const MaybeIndex &b) const {
    if (!a || !b || !a->start || !b->start)
      return std::nullopt;
    return intrange::evaluatePred(
        static_cast<intrange::CmpPredicate>(predicate), getRange(a),
        getRange(b));
  }

  MaybeIndex multiply(const MaybeIndex &a, const MaybeIndex &b) const {
    if (isInvariant(a) && a->start)
      return addScaled(constant(0), *a->start, b);
    if (isInvariant(b) && b->start)
      return addScaled(constant(0), *b->start, a);
    return std::nullopt;
  }

  /// `inputs` has the expression's dimensions, and then its symbols.
  MaybeIndex evaluate(AffineExpr expr, unsigned dimCount,
                      ArrayRef<MaybeIndex> inputs) const {
    if (auto number = dyn_cast<AffineConstantExpr>(expr))
      return isSmall(number.getValue()) ? constant(number.getValue())
                                        : std::nullopt;
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return inputs[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return inputs[dimCount + symbol.getPosition()];
    auto binary = cast<AffineBinaryOpExpr>(expr);
    MaybeIndex a = evaluate(binary.getLHS(), dimCount, inputs);
    MaybeIndex b = evaluate(binary.getRHS(), dimCount, inputs);
    if (expr.getKind() == AffineExprKind::Add)
      return addScaled(a, 1, b);
    return expr.getKind() == AffineExprKind::Mul ? multiply(a, b)
                                                 : std::nullopt;
  }

  MaybeIndex findResult(Operation *scalar) {
    if (auto index = dyn_cast<linalg::IndexOp>(scalar))
      return loop(index.getDim());
    if (scalar->getNumRegions() != 0 || !isMemoryEffectFree(scalar))
      return std::nullopt;
    if (auto select = dyn_cast<arith::SelectOp>(scalar))
      if (auto test = select.getCondition().getDefiningOp<arith::CmpIOp>()) {
        MaybeIndex left = find(test.getLhs()), right = find(test.getRhs());
        if (std::optional<bool> holds =
                decide(test.getPredicate(), left, right))
          return find(*holds ? select.getTrueValue() : select.getFalseValue());
      }
    auto operands = llvm::map_to_vector<2>(
        scalar->getOperands(), [&](Value operand) { return find(operand); });
    if (MaybeIndex found = combine(scalar, operands))
      return found;
    return llvm::all_of(operands, isInvariant) ? constant(std::nullopt)
                                               : std::nullopt;
  }

  MaybeIndex combine(Operation *scalar, ArrayRef<MaybeIndex> operands) const {
    if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(scalar))
      return operands[0];
    if (isa<arith::IndexCastUIOp, arith::ExtUIOp>(scalar) &&
        getRange(operands[0]).smin().isNonNegative())
      return operands[0];
    if (isa<arith::AddIOp, arith::SubIOp>(scalar))
      return addScaled(operands[0], isa<arith::AddIOp>(scalar) ? 1 : -1,
                       operands[1]);
    if (isa<arith::MulIOp>(scalar))
      return multiply(operands[0], operands[1]);
    if (auto apply = dyn_cast<affine::AffineApplyOp>(scalar))
      return evaluate(apply.getMap().getResult(0), apply.getMap().getNumDims(),
                      operands);
    if (isa<arith::MinSIOp, arith::MaxSIOp>(scalar))
      for (int lesser : {0, 1})
        if (decide(arith::CmpIPredicate::sle, operands[lesser],
                   operands[1 - lesser]) == true)
          return operands[isa<arith::MinSIOp>(scalar) ? lesser : 1 - lesser];
    return std::nullopt;
  }

  MaybeIndex findInput(OpOperand &input) {
    if (!op.isDpsInput(&input))
      return std::nullopt;
    if (!isa<ShapedType>(input.get().getType()))
      return find(input.get());
    AffineMap map = op.getMatchingIndexingMap(&input);
    MaybeIndex entries = findEntries(input.get());
    if (!entries || !entries->start || map.getNumSymbols() != 0)
      return std::nullopt;
    auto loops = llvm::map_to_vector<4>(llvm::seq(map.getNumDims()),
                                        [&](unsigned i) { return loop(i); });
    MaybeIndex sum = constant(entries->start);
    for (auto [step, expr] : llvm::zip_equal(entries->steps, map.getResults()))
      sum = addScaled(sum, step, evaluate(expr, loops.size(), loops));
    return sum;
  }

  /// A tensor's entries, with its dimensions in the place of loops.
  MaybeIndex findEntries(Value tensor) {
    auto type = dyn_cast<RankedTensorType>(tensor.getType());
    Operation *source = tensor.getDefiningOp();
    if (--budget < 0 || !type || !source ||
        !type.getElementType().isSignlessIntOrIndex())
      return std::nullopt;
    if (DenseIntElementsAttr entries;
        matchPattern(tensor, m_Constant(&entries)))
      return fitConstant(entries);
    if (isa<tensor::CastOp>(source))
      return findEntries(source->getOperand(0));
    if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(source))
      return findReshaped(source->getOperand(0), type.getShape());
    auto producer = dyn_cast<linalg::LinalgOp>(source);
    if (!producer)
      return std::nullopt;
    auto result = cast<OpResult>(tensor);
    AffineMap map = producer.getIndexingMapMatchingResult(result);
    if (!map.isPermutation())
      return std::nullopt;
    MaybeIndex entries =
        IndexFinder(producer, budget)
            .find(producer.getBlock()->getTerminator()->getOperand(
                result.getResultNumber()));
    if (entries)
      entries->steps = applyPermutationMap<int64_t>(map, entries->steps);
    return entries;
  }

  /// A reshape keeps entries that grow evenly in row-major order.
  MaybeIndex findReshaped(Value source, ArrayRef<int64_t> shape) {
    ArrayRef<int64_t> from = cast<ShapedType>(source.getType()).getShape();
    MaybeIndex entries = findEntries(source);
    if (!entries)
      return std::nullopt;
    // A size that is dynamic or huge gives a step that fits no other.
    auto advance = [](int64_t step, int64_t size) {
      return step == 0 || (isSmall(step) && isSmall(size)) ? step * size
                                                           : INT64_MAX;
    };
    std::optional<int64_t> innermost;
    int64_t next = 0;
    for (auto [step, size] : llvm::reverse(llvm::zip(entries->steps, from))) {
      if (size == 1)
        continue;
      if (innermost && step != next)
        return std::nullopt;
      innermost = innermost.value_or(step);
      next = advance(step, size);
    }
    next = innermost.value_or(0);
    entries->steps.assign(shape.size(), 0);
    for (auto [step, size] : llvm::reverse(llvm::zip(entries->steps, shape)))
      if (size != 1)
        step = std::exchange(next, advance(next, size));
    return llvm::all_of(entries->steps, isSmall) ? entries : std::nullopt;
  }

  linalg::LinalgOp op;
  SmallVector<int64_t, 4> extents;
  int &budget;
};

} // namespace

MaybeIndex findIndexExpression(Value value, linalg::LinalgOp op) {
  int budget = 256;
  return IndexFinder(op, budget).find(value);
}

static bool runsTo(linalg::LinalgOp op, unsigned loop, SymbolicSize size,
                   SizeAnalysis &sizes) {
  Value operand;
  unsigned dim = 0;
  return succeeded(op.mapIterationSpaceDimToOperandDim(loop, operand, dim)) &&
         sizes.getSize(operand, dim) == size;
}

Value findSelectedValue(arith::SelectOp select, linalg::LinalgOp op,
                        SizeAnalysis &sizes) {
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || (test.getPredicate() != arith::CmpIPredicate::eq &&
                test.getPredicate() != arith::CmpIPredicate::ne))
    return {};
  Value size = test.getLhs(), one = test.getRhs();
  if (getConstantIntValue(size))
    std::swap(size, one);
  if (auto widened = size.getDefiningOp<arith::IndexCastOp>();
      widened && size.getType().isInteger(64))
    size = widened.getIn();
  MaybeIndex difference =
      addScaled(findIndexExpression(select.getTrueValue(), op), -1,
                findIndexExpression(select.getFalseValue(), op));
  if (!isConstantIntValue(one, 1) || !size.getType().isIndex() || !difference ||
      difference->start != 0)
    return {};
  // The sizes' relations don't reach into a body.
  auto asked = size.getDefiningOp<tensor::DimOp>();
  auto type =
      asked ? dyn_cast<RankedTensorType>(asked.getSource().getType()) : nullptr;
  int64_t dim = type ? asked.getConstantIndex().value_or(-1) : -1;
  SymbolicSize extent = dim >= 0 && dim < type.getRank()
                            ? sizes.getSize(asked.getSource(), dim)
                            : sizes.getIndex(size);
  for (auto [loop, step] : llvm::enumerate(difference->steps))
    if (step != 0 && !runsTo(op, loop, extent, sizes))
      return {};
  return test.getPredicate() == arith::CmpIPredicate::eq
             ? select.getFalseValue()
             : select.getTrueValue();
}

} // namespace serrate
