//===- Arith.cpp - The arith dialect on scalars ---------------------------===//
//
// No result is ever poison, since a bounds check on poison checks nothing.
// Integers wrap, long shifts shift everything out, and conversions to integers
// saturate.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Scalars.h"

#include "IR/Builders.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate::lowering {
namespace {

enum class Rounding : std::uint8_t { TowardZero, Down, Up };

/// The integer ops on two operands.
struct Integers {
  Value number(int64_t value) { return emitter.integer(left.getType(), value); }
  Value compare(Predicate predicate, Value first, Value second) {
    return emitter.make<LLVM::ICmpOp>(predicate, first, second);
  }
  int64_t width() const { return left.getType().getIntOrFloatBitWidth(); }

  /// `right`, made safe: the processor traps on the least integer over -1.
  Value divisor(bool isSigned) {
    APInt known;
    if (matchPattern(right, m_ConstantInt(&known)) && known.sgt(0))
      return right;
    emitter.require(compare(Predicate::ne, right, number(0)),
                    "integer division by zero");
    if (!isSigned)
      return right;
    Value least = emitter.constant(
        IntegerAttr::get(left.getType(), APInt::getSignedMinValue(width())));
    Value leftIsLeast = compare(Predicate::eq, left, least);
    Value overflows =
        emitter.both(leftIsLeast, compare(Predicate::eq, right, number(-1)));
    return emitter.select(overflows, number(1), right);
  }

  Value remainder(bool isSigned) {
    if (isSigned)
      return emitter.make<LLVM::SRemOp>(left, divisor(true));
    return emitter.make<LLVM::URemOp>(left, divisor(false));
  }

  Value divide(bool isSigned, Rounding rounding) {
    Value by = divisor(isSigned);
    Value quotient = isSigned ? Value(emitter.make<LLVM::SDivOp>(left, by))
                              : Value(emitter.make<LLVM::UDivOp>(left, by));
    if (rounding == Rounding::TowardZero)
      return quotient;
    Value adjust =
        compare(Predicate::ne, emitter.make<LLVM::MulOp>(quotient, by), left);
    if (isSigned)
      adjust = emitter.both(
          adjust,
          compare(rounding == Rounding::Up ? Predicate::sge : Predicate::slt,
                  emitter.make<LLVM::XOrOp>(left, by), number(0)));
    Value step = number(rounding == Rounding::Up ? 1 : -1);
    return emitter.select(adjust, emitter.make<LLVM::AddOp>(quotient, step),
                          quotient);
  }

  template <typename ShiftOp>
  Value logicalShift() {
    Value fits = compare(Predicate::ule, right, number(width() - 1));
    Value shifted = emitter.make<ShiftOp>(left, right);
    return emitter.select(fits, shifted, number(0));
  }

  Value arithmeticShift() {
    return emitter.make<LLVM::AShrOp>(
        left, emitter.intrinsic("umin", {right, number(width() - 1)}));
  }

  Values multiplyExtended(bool isSigned) {
    Type wide = emitter.builder.getIntegerType(2 * width());
    Value first = emitter.resize(left, wide, isSigned);
    Value full =
        emitter.make<LLVM::MulOp>(first, emitter.resize(right, wide, isSigned));
    Value high = emitter.make<LLVM::LShrOp>(
        full, emitter.constant(IntegerAttr::get(wide, width())));
    return {emitter.resize(full, left.getType(), false),
            emitter.resize(high, left.getType(), false)};
  }

  Emitter &emitter;
  Value left, right;
};

} // namespace

static Value emitConversion(Emitter &emitter, Operation *op, Value operand) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  Type type = registerType(to);
  Type computed = isHalf(to) ? emitter.f32 : type;
  auto saturate = [&](StringRef name) -> Value {
    return emitter
        .make<LLVM::CallIntrinsicOp>(type, emitter.builder.getStringAttr(name),
                                     emitter.widen(operand, from))
        .getResult(0);
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(
          [&](auto) { return emitter.resize(operand, type, true); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>(
          [&](auto) { return emitter.resize(operand, type, false); })
      .Case([&](arith::ExtFOp) -> Value {
        Value wide = emitter.widen(operand, from);
        return to.isF32() ? wide : emitter.make<LLVM::FPExtOp>(type, wide);
      })
      .Case([&](arith::TruncFOp truncation) -> Value {
        constexpr auto nearest = arith::RoundingMode::to_nearest_even;
        if (truncation.getRoundingmode().value_or(nearest) != nearest)
          return {};
        return isHalf(to) ? emitter.narrow(operand, to)
                          : emitter.make<LLVM::FPTruncOp>(type, operand);
      })
      .Case([&](arith::SIToFPOp) {
        return emitter.narrow(emitter.make<LLVM::SIToFPOp>(computed, operand),
                              to);
      })
      .Case([&](arith::UIToFPOp) {
        return emitter.narrow(emitter.make<LLVM::UIToFPOp>(computed, operand),
                              to);
      })
      .Case([&](arith::FPToSIOp) { return saturate("llvm.fptosi.sat"); })
      .Case([&](arith::FPToUIOp) { return saturate("llvm.fptoui.sat"); })
      .Case([&](arith::BitcastOp) {
        return emitter.make<LLVM::BitcastOp>(type,
                                             emitter.narrow(operand, from));
      })
      .Default(Value());
}

static Value emitFloatBinary(Emitter &emitter, Operation *op, Value left,
                             Value right) {
  auto call = [&](StringRef name) {
    return [&, name](auto) { return emitter.intrinsic(name, {left, right}); };
  };
  // LLVM 22 loses terms when it vectorises a reduction by llvm.minnum.
  auto pickNumber = [&](LLVM::FCmpPredicate wins) {
    return [&, wins](auto) {
      Value best = emitter.select(emitter.make<LLVM::FCmpOp>(wins, left, right),
                                  left, right);
      return emitter.select(
          emitter.make<LLVM::FCmpOp>(LLVM::FCmpPredicate::uno, right, right),
          left, best);
    };
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp) {
        return emitter.make<LLVM::FAddOp>(left, right);
      })
      .Case([&](arith::SubFOp) {
        return emitter.make<LLVM::FSubOp>(left, right);
      })
      .Case([&](arith::MulFOp) {
        return emitter.make<LLVM::FMulOp>(left, right);
      })
      .Case([&](arith::DivFOp) {
        return emitter.make<LLVM::FDivOp>(left, right);
      })
      .Case([&](arith::RemFOp) -> Value {
        // NVPTX makes frem of a rounded quotient, which is not exact.
        if (emitter.isOnDevice())
          return callMathLibrary(emitter, "fmod", {left, right});
        return emitter.make<LLVM::FRemOp>(left, right);
      })
      .Case<arith::MaximumFOp>(call("maximum"))
      .Case<arith::MinimumFOp>(call("minimum"))
      .Case<arith::MaxNumFOp>(pickNumber(LLVM::FCmpPredicate::ogt))
      .Case<arith::MinNumFOp>(pickNumber(LLVM::FCmpPredicate::olt))
      .Case([&](arith::CmpFOp comparison) {
        // The two dialects number their predicates alike.
        return emitter.make<LLVM::FCmpOp>(
            static_cast<LLVM::FCmpPredicate>(comparison.getPredicate()), left,
            right);
      })
      .Default(Value());
}

static Value emitIntegerBinary(Emitter &emitter, Operation *op, Value left,
                               Value right) {
  Integers integers{emitter, left, right};
  auto call = [&](StringRef name) {
    return [&, name](auto) { return emitter.intrinsic(name, {left, right}); };
  };
  auto divide = [&](bool isSigned, Rounding rounding) {
    return [=, &integers](auto) { return integers.divide(isSigned, rounding); };
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case(
          [&](arith::AddIOp) { return emitter.make<LLVM::AddOp>(left, right); })
      .Case(
          [&](arith::SubIOp) { return emitter.make<LLVM::SubOp>(left, right); })
      .Case(
          [&](arith::MulIOp) { return emitter.make<LLVM::MulOp>(left, right); })
      .Case(
          [&](arith::AndIOp) { return emitter.make<LLVM::AndOp>(left, right); })
      .Case([&](arith::OrIOp) { return emitter.make<LLVM::OrOp>(left, right); })
      .Case(
          [&](arith::XOrIOp) { return emitter.make<LLVM::XOrOp>(left, right); })
      .Case<arith::MaxSIOp>(call("smax"))
      .Case<arith::MinSIOp>(call("smin"))
      .Case<arith::MaxUIOp>(call("umax"))
      .Case<arith::MinUIOp>(call("umin"))
      .Case<arith::DivSIOp>(divide(true, Rounding::TowardZero))
      .Case<arith::DivUIOp>(divide(false, Rounding::TowardZero))
      .Case<arith::CeilDivSIOp>(divide(true, Rounding::Up))
      .Case<arith::CeilDivUIOp>(divide(false, Rounding::Up))
      .Case<arith::FloorDivSIOp>(divide(true, Rounding::Down))
      .Case([&](arith::RemSIOp) { return integers.remainder(true); })
      .Case([&](arith::RemUIOp) { return integers.remainder(false); })
      .Case([&](arith::ShLIOp) { return integers.logicalShift<LLVM::ShlOp>(); })
      .Case(
          [&](arith::ShRUIOp) { return integers.logicalShift<LLVM::LShrOp>(); })
      .Case([&](arith::ShRSIOp) { return integers.arithmeticShift(); })
      .Case([&](arith::CmpIOp comparison) {
        return integers.compare(
            static_cast<Predicate>(comparison.getPredicate()), left, right);
      })
      .Default(Value());
}

static Value emitSingleResult(Emitter &emitter, Operation *op,
                              ArrayRef<Value> operands) {
  Type type = getElementTypeOrSelf(op->getOperands().back());
  auto wide = [&](size_t number) {
    return emitter.widen(operands[number], type);
  };
  if (isa<arith::SelectOp>(op)) {
    if (operands[1].getType() == operands[2].getType())
      return emitter.select(operands[0], operands[1], operands[2]);
    return emitter.select(operands[0], wide(1), wide(2));
  }
  if (isa<arith::NegFOp>(op))
    return emitter.make<LLVM::FNegOp>(wide(0));
  if (operands.size() == 1)
    return emitConversion(emitter, op, operands[0]);
  if (!isa<FloatType>(type))
    return emitIntegerBinary(emitter, op, operands[0], operands[1]);
  Value left = wide(0);
  return emitFloatBinary(emitter, op, left, wide(1));
}

Values emitArith(Emitter &emitter, Operation *op, ArrayRef<Value> operands) {
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))
    return Integers{emitter, operands[0], operands[1]}.multiplyExtended(
        isa<arith::MulSIExtendedOp>(op));
  if (isa<arith::AddUIExtendedOp>(op)) {
    Value sum = emitter.make<LLVM::AddOp>(operands[0], operands[1]);
    return {sum, emitter.make<LLVM::ICmpOp>(Predicate::ult, sum, operands[0])};
  }
  Value result = emitSingleResult(emitter, op, operands);
  return result ? Values{result} : Values();
}

static Value combineReals(Emitter &emitter, Combiner combiner, Value left,
                          Value right) {
  switch (combiner) {
  case Combiner::Sum:
    return emitter.make<LLVM::FAddOp>(left, right);
  case Combiner::Product:
    return emitter.make<LLVM::FMulOp>(left, right);
  case Combiner::Max:
    return emitter.make<LLVM::MaximumOp>(left, right);
  case Combiner::Min:
    return emitter.make<LLVM::MinimumOp>(left, right);
  case Combiner::MaxNum:
    return emitter.make<LLVM::MaxNumOp>(left, right);
  case Combiner::MinNum:
    return emitter.make<LLVM::MinNumOp>(left, right);
  default:
    return {};
  }
}

static Value combineIntegers(Emitter &emitter, Combiner combiner, Value left,
                             Value right) {
  switch (combiner) {
  case Combiner::Sum:
    return emitter.make<LLVM::AddOp>(left, right);
  case Combiner::Product:
    return emitter.make<LLVM::MulOp>(left, right);
  case Combiner::Max:
    return emitter.make<LLVM::SMaxOp>(left, right);
  case Combiner::Min:
    return emitter.make<LLVM::SMinOp>(left, right);
  case Combiner::UMax:
    return emitter.make<LLVM::UMaxOp>(left, right);
  case Combiner::UMin:
    return emitter.make<LLVM::UMinOp>(left, right);
  case Combiner::And:
    return emitter.make<LLVM::AndOp>(left, right);
  case Combiner::Or:
    return emitter.make<LLVM::OrOp>(left, right);
  case Combiner::Xor:
    return emitter.make<LLVM::XOrOp>(left, right);
  default:
    return {};
  }
}

Value emitCombiner(Emitter &emitter, Combiner combiner, Value left,
                   Value right) {
  auto combine =
      isa<FloatType>(left.getType()) ? combineReals : combineIntegers;
  return combine(emitter, combiner, left, right);
}

Value emitAccumulation(Emitter &emitter, Combiner combiner, Value total,
                       Value term) {
  if (term.getType() != total.getType())
    term = emitter.make<LLVM::FPExtOp>(total.getType(), term);
  return emitCombiner(emitter, combiner, total, term);
}

Value emitIdentity(Emitter &emitter, Combiner combiner, Type type) {
  // Adding +0 would lose the sign of -0.
  if (combiner == Combiner::Sum && isa<FloatType>(type))
    return emitter.real(type, -0.0);
  return emitConstant(emitter, getIdentity(combiner, type));
}

Value emitConstant(Emitter &emitter, TypedAttr value) {
  Type type = registerType(value.getType());
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return emitter.constant(IntegerAttr::get(type, integer.getValue()));
  if (type == value.getType())
    return emitter.constant(value);
  return emitter.constant(IntegerAttr::get(
      type, cast<FloatAttr>(value).getValue().bitcastToAPInt()));
}

Index emitAffine(Emitter &emitter, AffineExpr expression,
                 ArrayRef<Index> operands, unsigned dimensionCount) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto dimension = dyn_cast<AffineDimExpr>(expression))
    return operands[dimension.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return operands[dimensionCount + symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Index left = emitAffine(emitter, binary.getLHS(), operands, dimensionCount);
  Index right = emitAffine(emitter, binary.getRHS(), operands, dimensionCount);
  AffineExprKind kind = expression.getKind();
  if (kind == AffineExprKind::Add)
    return left + right;
  if (kind == AffineExprKind::Mul)
    return emitter.atom(left) * right;
  Integers integers{emitter, emitter.value(left), emitter.value(right)};
  Index quotient = Index::of(integers.divide(
      true, kind == AffineExprKind::CeilDiv ? Rounding::Up : Rounding::Down));
  return kind == AffineExprKind::Mod ? left - quotient * right : quotient;
}

} // namespace serrate::lowering
