//===- Math.cpp - The math dialect on scalars -----------------------------===//
//
// In f32, exp, expm1, tanh, log and erf are straight-line code, which
// vectorises and is within 3 units in the last place. Upstream's forms of them
// are not, but its log1p is, and Pass.cpp has put that in by now. Everything
// else is an instruction or a call to the C library, or on a GPU to libdevice.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Scalars.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <limits>
#include <numbers>

using namespace mlir;

namespace serrate::lowering {
namespace {

using Order = LLVM::FCmpPredicate;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// ln 2 in two parts, of which the first times any exponent is exact.
constexpr double ln2High = 45426.0 / 65536;
constexpr double ln2Low = std::numbers::ln2 - ln2High;

struct Reals {
  Value number(double value) { return emitter.real(type, value); }
  Value word(int64_t value) { return emitter.integer(emitter.i32, value); }
  Value add(Value x, Value y) { return emitter.make<LLVM::FAddOp>(x, y); }
  Value subtract(Value x, Value y) { return emitter.make<LLVM::FSubOp>(x, y); }
  Value multiply(Value x, Value y) { return emitter.make<LLVM::FMulOp>(x, y); }
  Value divide(Value x, Value y) { return emitter.make<LLVM::FDivOp>(x, y); }
  Value multiplyAdd(Value x, Value y, Value z) {
    return emitter.make<LLVM::FMulAddOp>(x, y, z);
  }
  Value magnitude(Value x) { return emitter.make<LLVM::FAbsOp>(x); }
  Value withSignOf(Value x, Value sign) {
    return emitter.make<LLVM::CopySignOp>(x, sign);
  }
  Value is(Value x, Order order, double bound) {
    return emitter.make<LLVM::FCmpOp>(order, x, number(bound));
  }
  /// Both keep a NaN.
  Value atMost(Value x, double bound) {
    return emitter.select(is(x, Order::ogt, bound), number(bound), x);
  }
  Value atLeast(Value x, double bound) {
    return emitter.select(is(x, Order::olt, bound), number(bound), x);
  }
  Value bitsOf(Value x) {
    return emitter.make<LLVM::BitcastOp>(emitter.i32, x);
  }
  Value fromBits(Value bits) {
    return emitter.make<LLVM::BitcastOp>(type, bits);
  }

  /// The constant term comes first.
  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value sum = number(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = multiplyAdd(sum, x, number(coefficient));
    return sum;
  }

  Value powerOfTwo(Value exponent) {
    Value biased = emitter.make<LLVM::AddOp>(exponent, word(127));
    return fromBits(emitter.make<LLVM::ShlOp>(biased, word(23)));
  }

  /// n and q such that exp(x) = 2^n * (1 + q), for |x| < 128.
  std::pair<Value, Value> splitExponential(Value x) {
    // Adding this rounds to an integer, and leaves it in the low bits.
    Value shifter = number(0x1.8p23);
    Value shifted = multiplyAdd(x, number(std::numbers::log2e), shifter);
    Value n = subtract(shifted, shifter);
    Value rest = multiplyAdd(n, number(-ln2High), x);
    rest = multiplyAdd(n, number(-ln2Low), rest);
    Value series = polynomial(
        rest, {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040});
    Value q = multiplyAdd(multiply(rest, rest), series, rest);
    return {emitter.make<LLVM::SubOp>(bitsOf(shifted), word(0x4b400000)), q};
  }

  Value exp(Value x) {
    // Masked entries take a path with no underflow, which can be slow.
    Value vanishes = is(x, Order::olt, -104);
    auto [n, q] =
        splitExponential(emitter.select(vanishes, number(0), atMost(x, 89)));
    // 2^n alone may be out of range where the result is not.
    Value half = emitter.make<LLVM::AShrOp>(n, word(1));
    Value first = powerOfTwo(half);
    Value second = powerOfTwo(emitter.make<LLVM::SubOp>(n, half));
    return emitter.select(vanishes, number(0),
                          multiply(multiplyAdd(q, first, first), second));
  }

  /// For |x| up to 80.
  Value moderateExpm1(Value x) {
    auto [n, q] = splitExponential(x);
    Value scale = powerOfTwo(n);
    return multiplyAdd(scale, q, subtract(scale, number(1)));
  }

  Value expm1(Value x) {
    Value moderate = withSignOf(moderateExpm1(atLeast(x, -30)), x);
    Value large = exp(x);
    return emitter.select(is(x, Order::ogt, 30), large, moderate);
  }

  Value tanh(Value x) {
    Value size = atMost(magnitude(x), 10);
    Value grown = moderateExpm1(add(size, size));
    return withSignOf(divide(grown, add(grown, number(2))), x);
  }

  Value log(Value x) {
    Value isTiny = is(x, Order::olt, std::numeric_limits<float>::min());
    Value bits = bitsOf(emitter.select(isTiny, multiply(x, number(0x1p23)), x));
    // x = 2^n * m, with m from the root of a half to the root of two.
    constexpr int64_t rootHalfBits = 0x3f3504f3;
    Value exponent = emitter.make<LLVM::AShrOp>(
        emitter.make<LLVM::SubOp>(bits, word(rootHalfBits)), word(23));
    Value m = fromBits(emitter.make<LLVM::SubOp>(
        bits, emitter.make<LLVM::ShlOp>(exponent, word(23))));
    Value n = emitter.make<LLVM::SIToFPOp>(type, exponent);
    n = emitter.select(isTiny, subtract(n, number(23)), n);

    // log m = 2 atanh s, and 2s = f - sf.
    Value f = subtract(m, number(1));
    Value s = divide(f, add(m, number(1)));
    Value square = multiply(s, s);
    Value series = polynomial(square, {-2.0 / 3, -2.0 / 5, -2.0 / 7, -2.0 / 9});
    Value result = subtract(f, multiply(s, multiplyAdd(square, series, f)));
    result = multiplyAdd(n, number(ln2Low), result);
    result = multiplyAdd(n, number(ln2High), result);

    result = emitter.select(is(x, Order::oeq, infinity), x, result);
    result = emitter.select(is(x, Order::oeq, 0), number(-infinity), result);
    return emitter.select(is(x, Order::ult, 0), number(std::nan("")), result);
  }

  Value erf(Value x) {
    SmallVector<double> taylor;
    double term = 2 * std::numbers::inv_sqrtpi;
    for (int n = 0; n <= 10; ++n, term /= -n)
      taylor.push_back(term / (2 * n + 1));
    Value near = multiply(x, polynomial(multiply(x, x), taylor));

    // A least-squares fit of log erfc(1 + t) up to t = 3, weighted by erfc.
    Value size = magnitude(x);
    Value logTail =
        polynomial(subtract(atMost(size, 4), number(1)),
                   {-1.84960554, -2.63896485, -0.843143921, -0.0413910661,
                    0.0096970759, -0.0016809122, 0.000147875981});
    auto [n, q] = splitExponential(logTail);
    Value scale = powerOfTwo(n);
    Value far =
        withSignOf(subtract(number(1), multiplyAdd(scale, q, scale)), x);
    return emitter.select(is(size, Order::olt, 1), near, far);
  }

  Value callLibrary(StringRef name, ArrayRef<Value> operands) {
    return callMathLibrary(emitter, name, operands);
  }
  Value power(Value base, Value exponent) {
    return emitter.isOnDevice() ? callLibrary("pow", {base, exponent})
                                : emitter.intrinsic("pow", {base, exponent});
  }

  Emitter &emitter;
  Type type;
};

} // namespace

Value callMathLibrary(Emitter &emitter, StringRef name,
                      ArrayRef<Value> operands) {
  Type type = operands[0].getType();
  StringRef prefix = emitter.isOnDevice() ? "__nv_" : "";
  return emitter.callExternal((prefix + name + (type.isF32() ? "f" : "")).str(),
                              type, operands);
}

/// By squaring. A negative exponent truncates, as a division does.
static Value integerPower(Emitter &emitter, Value base, Value exponent) {
  Type type = base.getType();
  Value zero = emitter.zero(type), one = emitter.integer(type, 1);
  auto compare = [&](Predicate predicate, Value left, Value right) -> Value {
    return emitter.make<LLVM::ICmpOp>(predicate, left, right);
  };
  Value isWhole = compare(Predicate::sge, exponent, zero);
  emitter.require(emitter.either(isWhole, compare(Predicate::ne, base, zero)),
                  "integer division by zero");
  Value power = emitter.loop(
      type.getIntOrFloatBitWidth(), {one, base},
      [&](const Index &bit, ValueRange state) {
        Value shifted = emitter.make<LLVM::LShrOp>(
            exponent, emitter.resize(emitter.value(bit), type, false));
        Value isSet = emitter.resize(shifted, emitter.i1, false);
        Value grown = emitter.make<LLVM::MulOp>(state[0], state[1]);
        return Values{emitter.select(isSet, grown, state[0]),
                      emitter.make<LLVM::MulOp>(state[1], state[1])};
      })[0];
  Value size = emitter.make<LLVM::AbsOp>(type, base, false);
  return emitter.select(
      emitter.either(isWhole, compare(Predicate::eq, size, one)), power, zero);
}

static Value emitIntegerMath(Emitter &emitter, Operation *op,
                             ArrayRef<Value> operands) {
  auto neverPoison = [&](StringRef name) {
    return [&, name](auto) {
      return emitter.intrinsic(name, {operands[0], emitter.zero(emitter.i1)});
    };
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<math::AbsIOp>(neverPoison("abs"))
      .Case<math::CountLeadingZerosOp>(neverPoison("ctlz"))
      .Case<math::CountTrailingZerosOp>(neverPoison("cttz"))
      .Case([&](math::CtPopOp) { return emitter.intrinsic("ctpop", operands); })
      .Case([&](math::IPowIOp) {
        return integerPower(emitter, operands[0], operands[1]);
      })
      .Default(Value());
}

static Value emitSinglePrecision(Reals reals, Operation *op, Value x) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::ExpOp) { return reals.exp(x); })
      .Case([&](math::ExpM1Op) { return reals.expm1(x); })
      .Case([&](math::TanhOp) { return reals.tanh(x); })
      .Case([&](math::LogOp) { return reals.log(x); })
      .Case([&](math::ErfOp) { return reals.erf(x); })
      .Default(Value());
}

static Value emitRealMath(Reals reals, Operation *op,
                          ArrayRef<Value> operands) {
  Emitter &emitter = reals.emitter;
  Value x = operands[0];
  if (reals.type.isF32())
    if (Value inlined = emitSinglePrecision(reals, op, x))
      return inlined;

  StringRef name = op->getName().stripDialect();
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<math::CeilOp, math::CopySignOp, math::FloorOp, math::FmaOp,
            math::RoundEvenOp, math::RoundOp, math::SqrtOp, math::TruncOp>(
          [&](auto) { return emitter.intrinsic(name, operands); })
      .Case<math::AcosOp, math::AcoshOp, math::AsinOp, math::AsinhOp,
            math::Atan2Op, math::AtanOp, math::AtanhOp, math::CbrtOp,
            math::CosOp, math::CoshOp, math::ErfOp, math::ErfcOp, math::Exp2Op,
            math::ExpM1Op, math::ExpOp, math::Log10Op, math::Log1pOp,
            math::Log2Op, math::LogOp, math::SinOp, math::SinhOp, math::TanOp,
            math::TanhOp>(
          [&](auto) { return reals.callLibrary(name, operands); })
      .Case([&](math::AbsFOp) { return reals.magnitude(x); })
      .Case([&](math::PowFOp) { return reals.power(x, operands[1]); })
      .Case([&](math::RsqrtOp) {
        Value root = emitter.intrinsic("sqrt", x);
        return reals.divide(reals.number(1), root);
      })
      .Case([&](math::ClampFOp) {
        Value capped = emitter.intrinsic("minimum", {x, operands[2]});
        return emitter.intrinsic("maximum", {capped, operands[1]});
      })
      .Case([&](math::FPowIOp) -> Value {
        // An f32 exponent would lose the parity of a large integer.
        Type f64 = emitter.builder.getF64Type();
        Value exponent = emitter.make<LLVM::SIToFPOp>(f64, operands[1]);
        if (reals.type == f64)
          return reals.power(x, exponent);
        Value base = emitter.make<LLVM::FPExtOp>(f64, x);
        return emitter.make<LLVM::FPTruncOp>(reals.type,
                                             reals.power(base, exponent));
      })
      .Case([&](math::IsNaNOp) { return reals.is(x, Order::uno, 0); })
      .Case([&](math::IsInfOp) {
        return reals.is(reals.magnitude(x), Order::oeq, infinity);
      })
      .Case([&](math::IsFiniteOp) {
        return reals.is(reals.magnitude(x), Order::olt, infinity);
      })
      .Case([&](math::IsNormalOp) {
        auto source = cast<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
        double least = std::ldexp(
            1, APFloat::semanticsMinExponent(source.getFloatSemantics()));
        Value size = reals.magnitude(x);
        Value isFinite = reals.is(size, Order::olt, infinity);
        return emitter.both(isFinite, reals.is(size, Order::oge, least));
      })
      .Default(Value());
}

Values emitMath(Emitter &emitter, Operation *op, ArrayRef<Value> operands) {
  Values wide;
  for (auto [operand, source] : llvm::zip_equal(operands, op->getOperands()))
    wide.push_back(emitter.widen(operand, getElementTypeOrSelf(source)));
  Reals reals{emitter, wide[0].getType()};
  if (isa<math::SincosOp>(op))
    return {reals.callLibrary("sin", wide), reals.callLibrary("cos", wide)};
  Value result = isa<FloatType>(reals.type)
                     ? emitRealMath(reals, op, wide)
                     : emitIntegerMath(emitter, op, wide);
  return result ? Values{result} : Values();
}

} // namespace serrate::lowering
