//===- Interval.cpp - Bounds on a value, read from the program ------------===//

#include "Analysis/Interval.h"

#include "IR/DeviceForm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate {

/// The least interval around `numbers`. With a NaN among them, nothing is
/// known.
static Interval around(std::initializer_list<double> numbers) {
  if (llvm::any_of(numbers, [](double number) { return std::isnan(number); }))
    return {};
  auto [low, high] = std::minmax(numbers);
  return {low, high};
}

static Interval join(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

static Interval ofNumber(const APFloat &number) {
  APFloat wide = number;
  bool losesInfo = false;
  wide.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven, &losesInfo);
  return around({wide.convertToDouble()});
}

static Interval ofConstant(Attribute constant) {
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    constant = splat.getSplatValue<Attribute>();
  if (auto number = dyn_cast<FloatAttr>(constant))
    return ofNumber(number.getValue());
  if (auto number = dyn_cast<IntegerAttr>(constant))
    return around({number.getValue().signedRoundToDouble()});
  auto numbers = dyn_cast<DenseFPElementsAttr>(constant);
  if (!numbers || numbers.empty())
    return {};
  Interval all = ofNumber(*numbers.begin());
  for (const APFloat &number : numbers)
    all = join(all, ofNumber(number));
  return all;
}

namespace {

class IntervalFinder {
public:
  Interval find(Value value) {
    if (--budget < 0)
      return {};
    if (getElementTypeOrSelf(value).isInteger(1))
      return {-1, 0};
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      auto op = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
      bool isInput = op && argument.getArgNumber() < op.getNumDpsInputs();
      return isInput ? find(op->getOperand(argument.getArgNumber()))
                     : Interval();
    }
    auto result = cast<OpResult>(value);
    Operation *op = result.getOwner();
    if (Attribute constant; matchPattern(op, m_Constant(&constant)))
      return ofConstant(constant);
    if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
      if (!structured.getIndexingMapMatchingResult(result).isPermutation())
        return {};
      return find(
          structured.getBlock()->back().getOperand(result.getResultNumber()));
    }
    if (Rule rule; isa<TensorType>(value.getType()) &&
                   succeeded(findRule(op, rule)) && rule.work == Work::Copy &&
                   isa<SerrateDialect, tensor::TensorDialect>(op->getDialect()))
      return find(op->getOperand(0));
    return ofArithmetic(op);
  }

private:
  Interval ofArithmetic(Operation *op) {
    auto operand = [&](unsigned number) {
      return find(op->getOperand(number));
    };
    // These ops are monotonic in each operand, so the corners bound them.
    auto atCorners = [&](auto function) {
      return [&, function](auto) {
        Interval a = operand(0), b = operand(1);
        if (isa<arith::DivFOp>(op) && b.low <= 0 && b.high >= 0)
          return Interval();
        return around({function(a.low, b.low), function(a.low, b.high),
                       function(a.high, b.low), function(a.high, b.high)});
      };
    };
    return TypeSwitch<Operation *, Interval>(op)
        .Case<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::SIToFPOp,
              tensor::SplatOp, tensor::ExtractOp>(
            [&](auto) { return operand(0); })
        .Case<arith::UIToFPOp, arith::ExtUIOp>([&](auto) {
          if (getElementTypeOrSelf(op->getOperand(0)).isInteger(1))
            return Interval{0, 1};
          Interval source = operand(0);
          return source.low >= 0 ? source : Interval{0, INFINITY};
        })
        .Case([&](arith::SelectOp) {
          Interval first = operand(1);
          return join(first, operand(2));
        })
        .Case([&](arith::NegFOp) {
          Interval source = operand(0);
          return Interval{-source.high, -source.low};
        })
        .Case<arith::AddFOp>(atCorners(std::plus<>()))
        .Case<arith::SubFOp>(atCorners(std::minus<>()))
        .Case<arith::MulFOp>(atCorners(std::multiplies<>()))
        .Case<arith::DivFOp>(atCorners(std::divides<>()))
        .Case<arith::MaximumFOp, arith::MaxSIOp>(
            atCorners([](double a, double b) { return std::max(a, b); }))
        .Case<arith::MinimumFOp, arith::MinSIOp>(
            atCorners([](double a, double b) { return std::min(a, b); }))
        .Case<math::ExpOp, math::AbsFOp>(
            [](auto) { return Interval{0, INFINITY}; })
        .Case<math::TanhOp, math::ErfOp, math::SinOp, math::CosOp>(
            [](auto) { return Interval{-1, 1}; })
        .Default(Interval());
  }

  /// The values that may still be visited, which keeps the compiler linear.
  int budget = 64;
};

} // namespace

Interval findInterval(Value value) { return IntervalFinder().find(value); }

} // namespace serrate
