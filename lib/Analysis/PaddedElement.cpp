//===- PaddedElement.cpp - What a body computes past a row's end ----------===//

#include "Analysis/PaddedElement.h"

#include "IR/Builders.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace serrate {

static bool isZeroConstant(Attribute value) {
  return value && (matchPattern(value, m_Zero()) ||
                   matchPattern(value, m_AnyZeroFloat()));
}

static bool isMinusInfinity(Attribute value) {
  return value && matchPattern(value, m_NegInfFloat());
}

bool areSameConstant(Attribute a, Attribute b) {
  return a == b || (isZeroConstant(a) && isZeroConstant(b));
}

/// Below this, exponentials vanish even beside scores in the thousands. It
/// takes in -1e4, which BERT uses, as bf16 rounds it.
constexpr double highestCeiling = -9000;

std::optional<double> PaddedElement::getCeiling() const {
  if (kind == Low)
    return ceiling;
  auto number = dyn_cast_if_present<FloatAttr>(constant);
  if (!isFromMask || !number || !number.getValue().isFinite() ||
      number.getValueAsDouble() > highestCeiling)
    return std::nullopt;
  return number.getValueAsDouble();
}

bool PaddedElement::isSameAs(const PaddedElement &other) const {
  return kind == other.kind && dim == other.dim && ceiling == other.ceiling &&
         shift == other.shift && mayBeLess == other.mayBeLess &&
         areSameConstant(constant, other.constant);
}

bool isMaximum(std::optional<Combiner> combiner) {
  return combiner == Combiner::Max || combiner == Combiner::MaxNum;
}

/// The result of an op that has a low operand, at position `at`.
static PaddedElement followLow(Operation *op, ArrayRef<PaddedElement> in,
                               size_t at, double ceiling) {
  auto low = [](double bound) {
    return bound <= highestCeiling
               ? PaddedElement{.kind = PaddedElement::Low, .ceiling = bound}
               : PaddedElement();
  };
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return low(ceiling);
  if (isa<math::ExpOp>(op))
    return {PaddedElement::Constant, 0,
            Builder(op).getZeroAttr(op->getResult(0).getType()),
            /*needsAnEntry=*/true};
  if (in.size() < 2 || (at != 0 && isa<arith::SubFOp, arith::DivFOp>(op)))
    return {};
  const PaddedElement &other = in[in.size() - 1 - (at == in.size() - 1)];
  auto known = dyn_cast_if_present<FloatAttr>(other.constant);
  std::optional<double> number =
      known ? known.getValueAsDouble() : other.getCeiling();
  if (isa<arith::AddFOp>(op) && !other.mayBeHuge)
    return low(ceiling + std::max(number.value_or(0), 0.0));
  if (isa<arith::SubFOp>(op) && !other.mayBeHuge && (known || !number))
    return low(ceiling - std::min(number.value_or(0), 0.0));
  if (isa<arith::MulFOp, arith::DivFOp>(op) && known && number > 0)
    return low(isa<arith::MulFOp>(op) ? ceiling * *number : ceiling / *number);
  if (!isa<arith::SelectOp>(op) && !isMaximum(getCombiner(op)))
    return {};
  if (other.kind == PaddedElement::Accumulator && !isa<arith::SelectOp>(op))
    return {.kind = other.kind, .needsAnEntry = true, .ceiling = ceiling};
  return number ? low(std::max(ceiling, *number)) : PaddedElement();
}

static PaddedElement foldConstants(Operation *op, ArrayRef<PaddedElement> in) {
  auto constants = llvm::map_to_vector(
      in, [](const PaddedElement &each) { return each.constant; });
  // These would tell the sign of a zero, which is not known.
  bool readsSign =
      isa<arith::DivFOp>(op)
          ? isZeroConstant(constants[1])
          : isa<math::RsqrtOp, math::PowFOp, math::FPowIOp, math::CopySignOp,
                math::Atan2Op, arith::BitcastOp>(op) &&
                llvm::any_of(constants, isZeroConstant);
  if (readsSign)
    return {};
  // A folder may change its op.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> results;
  if (failed(copy->fold(constants, results)) || results.size() != 1)
    return {};
  if (auto value = dyn_cast<Value>(results[0])) {
    auto same = llvm::find(op->getOperands(), value);
    return same == op->operand_end() ? PaddedElement()
                                     : in[same - op->operand_begin()];
  }
  auto constant = cast<Attribute>(results[0]);
  return PaddedElement::of(isa<IntegerAttr, FloatAttr>(constant) ? constant
                                                                 : nullptr);
}

/// Past a row's end, a position is at least the row's length.
static PaddedElement compareWithLength(arith::CmpIOp op,
                                       ArrayRef<PaddedElement> in,
                                       PaddedDims loops) {
  using enum arith::CmpIPredicate;
  bool isPositionFirst = in[0].kind == PaddedElement::Position;
  PaddedElement position = in[!isPositionFirst], length = in[isPositionFirst];
  if (position.kind != PaddedElement::Position || position.dim != loops.width ||
      length.kind != PaddedElement::Length || length.dim != loops.row)
    return {};
  arith::CmpIPredicate predicate = op.getPredicate();
  // Whether it is true of an equal pair, as of one whose position is less.
  bool takesEqual = isPositionFirst ? predicate == sle || predicate == sgt
                                    : predicate == sge || predicate == slt;
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate) ||
      position.shift - length.shift < takesEqual)
    return {};
  bool isInside = isPositionFirst == (predicate == slt || predicate == sle);
  return {.kind = PaddedElement::Constant,
          .constant = BoolAttr::get(op.getContext(), !isInside),
          .isFromMask = true};
}

static PaddedElement subtractPositions(ArrayRef<PaddedElement> in,
                                       PaddedPlace place) {
  if (in[0].kind != PaddedElement::Position ||
      in[1].kind != PaddedElement::Position || in[0].shift != in[1].shift)
    return {};
  return {.kind = place.order == std::pair(in[0].dim, in[1].dim)
                      ? PaddedElement::Ahead
                  : place.order == std::pair(in[1].dim, in[0].dim)
                      ? PaddedElement::Behind
                      : PaddedElement::Unknown};
}

/// A small number, added to a position or a length or taken from it.
static PaddedElement addNumber(Operation *op, ArrayRef<PaddedElement> in) {
  constexpr int64_t small = 1 << 20;
  bool isSwapped = isa<arith::AddIOp>(op) && in[0].constant;
  PaddedElement sum = in[isSwapped];
  auto number = dyn_cast_if_present<IntegerAttr>(in[!isSwapped].constant);
  if (!number || !number.getValue().isSignedIntN(llvm::Log2_64(small)) ||
      (sum.kind != PaddedElement::Position &&
       sum.kind != PaddedElement::Length))
    return {};
  sum.shift +=
      number.getValue().getSExtValue() * (isa<arith::AddIOp>(op) ? 1 : -1);
  return std::abs(sum.shift) < small ? sum : PaddedElement();
}

/// For two positions, or for their difference and a number.
static PaddedElement compareInOrder(arith::CmpIOp op,
                                    ArrayRef<PaddedElement> in,
                                    PaddedPlace place) {
  using enum arith::CmpIPredicate;
  auto number = dyn_cast_if_present<IntegerAttr>(in[1].constant);
  PaddedElement::Kind kind =
      (number ? in[0] : subtractPositions(in, place)).kind;
  if ((kind != PaddedElement::Ahead && kind != PaddedElement::Behind) ||
      !llvm::is_contained({slt, sle, sgt, sge}, op.getPredicate()))
    return {};
  auto holdsAt = [&](int64_t distance) {
    return arith::applyCmpPredicate(
        op.getPredicate(),
        APInt(64, kind == PaddedElement::Ahead ? distance : -distance,
              /*isSigned=*/true),
        number ? number.getValue().sextOrTrunc(64) : APInt(64, 0));
  };
  if (holdsAt(1) != holdsAt(llvm::maxIntN(64)))
    return {};
  return {.kind = PaddedElement::Constant,
          .constant = BoolAttr::get(op.getContext(), holdsAt(1)),
          .isFromMask = true};
}

/// Whether the op leaves the accumulator among its operands as it is.
static bool keepsAccumulator(Operation *op, ArrayRef<PaddedElement> in) {
  auto isCarried = [&](size_t at) {
    return at < in.size() && in[at].kind == PaddedElement::Accumulator;
  };
  if (isa<math::FmaOp>(op))
    return isCarried(2) &&
           (isZeroConstant(in[0].constant) || isZeroConstant(in[1].constant));
  if (isa<arith::SubFOp, arith::SubIOp>(op))
    return isCarried(0) && isZeroConstant(in[1].constant);
  std::optional<Combiner> combiner = getCombiner(op);
  return combiner && (isCarried(0) || isCarried(1)) &&
         areSameConstant(in[isCarried(0)].constant,
                         getIdentity(*combiner, op->getResult(0).getType()));
}

/// The result, if one constant operand decides it.
static PaddedElement absorb(Operation *op, ArrayRef<PaddedElement> in) {
  for (auto [at, each] : llvm::enumerate(in)) {
    Attribute constant = each.constant;
    if (!constant)
      continue;
    if (isa<arith::MulFOp, arith::MulIOp, arith::AndIOp>(op)
            ? isZeroConstant(constant)
            : isa<arith::OrIOp>(op) &&
                  cast<IntegerAttr>(constant).getValue().isAllOnes())
      return each;
    if (isa<arith::DivFOp>(op) ? at == 0 && isZeroConstant(constant)
                               : isMinusInfinity(constant) &&
                                     (isa<arith::AddFOp>(op) ||
                                      (isa<arith::SubFOp>(op) && at == 0)))
      return {PaddedElement::Constant, 0, constant, /*needsAnEntry=*/true};
  }
  return {};
}

/// Whether the select is `x < 0 ? other : x`, as for an index from the end.
static bool replacesNegative(Operation *select) {
  auto test = select->getOperand(0).getDefiningOp<arith::CmpIOp>();
  return test && test.getPredicate() == arith::CmpIPredicate::slt &&
         test.getLhs() == select->getOperand(2) &&
         matchPattern(test.getRhs(), m_Zero());
}

static PaddedElement evaluateStep(Operation *op, ArrayRef<PaddedElement> in,
                                  PaddedPlace place) {
  using enum PaddedElement::Kind;
  if (op->getNumResults() != 1 || op->getNumRegions() != 0 ||
      !op->getResult(0).getType().isSignlessIntOrIndexOrFloat())
    return {};
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return {.kind = Position, .dim = static_cast<unsigned>(index.getDim())};
  if (llvm::all_of(in, [](auto each) { return each.kind == Constant; }))
    return foldConstants(op, in);
  if (isa<arith::SelectOp>(op)) {
    if (in[0].constant)
      return in[isZeroConstant(in[0].constant) ? 2 : 1];
    if (in[1].isSameAs(in[2]))
      return in[1];
    if (PaddedElement last = in[2]; last.kind == Length && last.shift == -1 &&
                                    !last.mayBeLess && replacesNegative(op)) {
      last.needsAnEntry = true;
      return last;
    }
  }
  if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op)) {
    Type type = op->getResult(0).getType();
    unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    // No tensor is so wide that its positions wrap, but a length is any number.
    bool fits = in[0].kind == Position ? bits >= 32 : bits == 64;
    return in[0].kind >= Position && fits ? in[0] : PaddedElement();
  }
  if (isa<arith::SubIOp>(op) && in[0].kind == End && in[1].kind == Begin &&
      in[0].dim == in[1].dim)
    return {.kind = Length, .dim = in[0].dim};
  if (keepsAccumulator(op, in))
    return {.kind = Accumulator};
  if (isa<arith::SubIOp>(op) && in[1].kind == Position)
    return subtractPositions(in, place);
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return addNumber(op, in);
  if (isa<arith::MinSIOp>(op) &&
      (in[0].kind == Length || in[1].kind == Length)) {
    PaddedElement least = in[in[0].kind != Length];
    least.mayBeLess = true;
    return least;
  }
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
    PaddedElement ordered = compareInOrder(comparison, in, place);
    return ordered.constant || !place.loops
               ? ordered
               : compareWithLength(comparison, in, *place.loops);
  }
  if (PaddedElement decided = absorb(op, in); decided.constant)
    return decided;
  for (auto [at, each] : llvm::enumerate(in))
    if (std::optional<double> ceiling = each.getCeiling())
      return followLow(op, in, at, *ceiling);
  return {};
}

PaddedElement KnownElements::get(Value value) const {
  Attribute constant;
  if (value.getType().isSignlessIntOrIndexOrFloat() &&
      matchPattern(value, m_Constant(&constant)) &&
      isa<IntegerAttr, FloatAttr>(constant))
    return PaddedElement::of(constant);
  return known.lookup(value);
}

void KnownElements::evaluate(Operation *step, PaddedPlace place) {
  auto in = llvm::map_to_vector(step->getOperands(),
                                [&](Value each) { return get(each); });
  PaddedElement result = evaluateStep(step, in, place);
  needsAnEntry |= result.needsAnEntry;
  for (const PaddedElement &each : in) {
    needsAnEntry |= each.needsAnEntry;
    result.isFromMask |= each.isFromMask;
    if (result.kind == PaddedElement::Unknown)
      result.mayBeHuge |=
          (each.mayBeHuge || each.getCeiling()) && !isa<math::ExpOp>(step);
    else if (result.kind == each.kind &&
             each.kind == PaddedElement::Accumulator && each.ceiling != 0)
      result.ceiling = result.ceiling == 0
                           ? each.ceiling
                           : std::max(result.ceiling, each.ceiling);
  }
  for (Value each : step->getResults())
    if (result.kind != PaddedElement::Unknown || isa<FloatType>(each.getType()))
      known[each] = result;
}

PaddedElement evaluateBody(linalg::LinalgOp op,
                           ArrayRef<PaddedElement> operands,
                           PaddedPlace place) {
  Block &body = *op.getBlock();
  KnownElements known;
  for (auto [argument, element] : llvm::zip(body.getArguments(), operands))
    known.set(argument, element);
  for (Operation &step : body.without_terminator())
    known.evaluate(&step, place);
  PaddedElement result = known.get(body.back().getOperand(0));
  result.needsAnEntry |= known.needsAnEntry;
  return result;
}

} // namespace serrate
