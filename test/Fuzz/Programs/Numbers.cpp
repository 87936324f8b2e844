//===- Numbers.cpp - Random sums of awkward numbers, with their answers ---===//
//
// The other programs compare a sharded run with an unsharded one, on small
// whole numbers. That finds no fault that both share, and no rounding or
// overflow. These programs are short, but their data is long, infinite or near
// the limit of f16, and their answers are worked out here, in f64.
//
//===----------------------------------------------------------------------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>
#include <cmath>

namespace serrate::fuzz {
namespace {

using Reals = std::vector<double>;

/// A matrix of the program, with its row-major values.
struct Matrix {
  Tensor tensor;
  Reals values;
};

enum class Data : uint8_t { Long, Extreme, NearLimit };

/// The terms of a matrix's sums lie `along` one of its dimensions. A *line* is
/// the terms of one sum.
class NumberProgram {
public:
  explicit NumberProgram(uint64_t seed) : b(seed) {}
  Program generate();

private:
  int getDigits() const {
    return element == "f32" ? 24 : element == "f16" ? 11 : 8;
  }
  double round(double value) const;
  Tensor argument(const Shape &shape, const string &type, const Reals &values,
                  bool mayBePending = false);
  Reals drawLine(int64_t length);
  Matrix drawMatrix();

  int64_t size(const Matrix &x, int64_t dim) const {
    return x.tensor.shape[dim].size;
  }
  double &at(Matrix &x, int64_t line, int64_t term) const {
    return x.values[along == 1 ? line * size(x, 1) + term
                               : term * size(x, 1) + line];
  }
  /// Adds each term of a line into the bin that `bins` gives it, if any.
  Matrix addUp(Matrix x, const Numbers &bins, Dim binCount);

  Matrix sum(const Matrix &x);
  Matrix multiplyByOnes(const Matrix &x);
  Matrix scatter(const Matrix &x);
  Matrix sumSegments(const Matrix &x);
  Matrix scan(Matrix x, bool multiplies);
  Matrix scale(Matrix x, double factor);

  Builder b;
  Data data = Data::Long;
  string element;
  int64_t along = 0;
};

} // namespace

/// To the nearest value of the element type. No value here is subnormal.
double NumberProgram::round(double value) const {
  int exponent = 0;
  double digits = std::ldexp(std::frexp(value, &exponent), getDigits());
  value = std::ldexp(std::nearbyint(digits), exponent - getDigits());
  bool overflows = std::abs(value) >= (element == "f16" ? 0x1p16 : 0x1p128);
  return overflows ? value * INFINITY : value;
}

Tensor NumberProgram::argument(const Shape &shape, const string &type,
                               const Reals &values, bool mayBePending) {
  while (true) {
    Tensor tensor = b.argument(shape, type, values);
    if (mayBePending || !isPending(b.state.arguments.back()))
      return tensor;
    b.state.arguments.pop_back();
    b.state.program.inputs.pop_back();
  }
}

Reals NumberProgram::drawLine(int64_t length) {
  Reals line(length);
  if (data == Data::Long) {
    // The errors of equal terms all point one way.
    int64_t spread = b.oneOf<int64_t>({0, 1000});
    for (double &term : line)
      term = round(0.1 + 1e-4 * static_cast<double>(b.between(0, spread)));
  } else if (data == Data::Extreme) {
    for (double &term : line)
      term = b.chance(4) ? b.oneOf<double>({INFINITY, -INFINITY})
                         : static_cast<double>(b.between(-3, 3));
  } else {
    // The second half of the terms cancels the first.
    for (int64_t i = 0; i < length / 2; ++i) {
      line[i] = 2048.0 * static_cast<double>(b.between(8, 31));
      line[length - 1 - i] = (b.chance(20) ? 2048 : 0) - line[i];
    }
  }
  return line;
}

Matrix NumberProgram::drawMatrix() {
  Shape shape = {b.sized(b.between(1, 4)), b.sized(b.between(1, 4))};
  shape[along] = b.sized(data == Data::Long ? b.between(10'000, 30'000)
                                            : b.between(0, 12));
  Matrix x{{"", shape, element}, Reals(volume(shape))};
  for (int64_t line : iota(size(x, 1 - along))) {
    Reals terms = drawLine(size(x, along));
    for (int64_t term : iota(size(x, along)))
      at(x, line, term) = terms[term];
  }
  x.tensor = argument(shape, element, x.values, data != Data::Long);
  return x;
}

Matrix NumberProgram::addUp(Matrix x, const Numbers &bins, Dim binCount) {
  Matrix sums{x.tensor, {}};
  sums.tensor.shape[along] = binCount;
  sums.values.resize(volume(sums.tensor.shape));
  for (int64_t line : iota(size(x, 1 - along)))
    for (int64_t term : iota(size(x, along)))
      if (bins[term] >= 0 && bins[term] < binCount.size)
        at(sums, line, bins[term]) += at(x, line, term);
  for (double &value : sums.values)
    value = round(value);
  return sums;
}

/// In each way that a body may add a term. Some leave out the first one.
Matrix NumberProgram::sum(const Matrix &x) {
  string skipsFirst =
      "%i = linalg.index $2 : index\n%c = arith.cmpi ne, %i, $3 : index\n"
      "%s = arith.addf %a1, %a0 : $0\n%r = arith.select %c, %s, %a1 : $0";
  string body = b.oneOf<string>(
      {"%r = arith.addf %a1, %a0 : $0", "%r = arith.addf %a0, %a1 : $0",
       "%n = arith.negf %a0 : $0\n%r = arith.subf %a1, %n : $0",
       "%r = math.fma %a0, $1, %a1 : $0", skipsFirst});
  Numbers bins(size(x, along));
  if (body.find("select") != string::npos && !bins.empty())
    bins[0] = -1;
  Matrix sums = addUp(x, bins, {1});
  Shape shape = sums.tensor.shape;
  Tensor lines = b.generic(
      {{x.tensor, {"d0", "d1"}}},
      {{b.fill({shape[1 - along]}, element, 0), loopNames({1 - along})}},
      along == 1 ? "pr" : "rp", 1,
      format(body + "\nlinalg.yield %r : $0",
             {element, b.constant(1, element), along, b.constant(0)}));
  sums.tensor =
      b.define(shape, element, 1,
               "tensor.expand_shape $0 [[0, 1]] output_shape [$1] : $2 into $T",
               {lines, b.sizes(shape), lines.type()});
  return sums;
}

Matrix NumberProgram::multiplyByOnes(const Matrix &x) {
  Matrix sums = addUp(x, Numbers(size(x, along)), {1});
  Shape shape{{1}, {1}};
  shape[1 - along] = x.tensor.shape[along];
  Tensor left = x.tensor;
  Tensor right = argument(shape, element, Reals(volume(shape), 1));
  if (along == 0)
    std::swap(left, right);
  sums.tensor =
      b.define(sums.tensor.shape, element, 1,
               "linalg.matmul ins($0, $1 : $2, $3) outs($4 : $T) -> $T",
               {left, right, left.type(), right.type(),
                b.fill(sums.tensor.shape, element, 0)});
  return sums;
}

Matrix NumberProgram::scatter(const Matrix &x) {
  Dim binCount = b.sized(b.between(1, 5));
  Numbers bins(size(x, along));
  int64_t stray = b.oneOf<int64_t>({0, 10, 100});
  for (int64_t &bin : bins)
    bin = b.chance(stray) ? b.between(-1, binCount.size) : 0;
  Matrix sums = addUp(x, bins, binCount);
  Tensor indices =
      argument({x.tensor.shape[along]}, "i32", {bins.begin(), bins.end()});
  sums.tensor = b.define(
      sums.tensor.shape, element, 1,
      "serrate.scatter sum $0 into $1[$2] dims [$3] index_dims [$4] : $5 into "
      "$T, $6",
      {x.tensor, b.fill(sums.tensor.shape, element, 0), indices,
       along == 1 ? "0, -1" : "-1, 1", along, x.tensor.type(), indices.type()});
  return sums;
}

Matrix NumberProgram::sumSegments(const Matrix &x) {
  Numbers ends{0, size(x, 0)}, bins;
  for (int64_t cuts = b.between(0, 3); cuts > 0; --cuts)
    ends.push_back(b.between(0, size(x, 0)));
  std::ranges::sort(ends);
  Dim rows = b.sized(std::ssize(ends) - 1);
  for (int64_t row : iota(rows.size))
    bins.resize(ends[row + 1], row);
  Matrix sums = addUp(x, bins, rows);
  Tensor offsets = argument({{rows.size + 1, rows.isDynamic}}, "i64",
                            {ends.begin(), ends.end()});
  sums.tensor =
      b.define(sums.tensor.shape, element, 1,
               "serrate.segment_reduce sum $0 offsets [$1] : $2, $3 -> $T",
               {x.tensor, offsets, x.tensor.type(), offsets.type()});
  return sums;
}

Matrix NumberProgram::scan(Matrix x, bool multiplies) {
  bool reverse = b.chance(30);
  for (int64_t line : iota(size(x, 1 - along))) {
    double total = multiplies ? 1 : 0;
    for (int64_t step : iota(size(x, along))) {
      double &term = at(x, line, reverse ? size(x, along) - 1 - step : step);
      total = multiplies ? total * term : total + term;
      term = round(total);
    }
  }
  x.tensor.name = b.value("serrate.scan $0 $1 along $2$3 : $4",
                          {multiplies ? "product" : "sum", x.tensor, along,
                           reverse ? " reverse" : "", x.tensor.type()});
  return x;
}

/// Multiplies by `factor`, or divides by its inverse.
Matrix NumberProgram::scale(Matrix x, double factor) {
  bool divides = b.chance(50);
  double operand = divides ? 1 / factor : factor;
  Tensor other =
      std::isfinite(operand) && std::fmod(operand, 0.5) == 0 && b.chance(50)
          ? b.define({}, element, 1, "arith.constant dense<$0> : $T",
                     {std::to_string(operand)})
          : argument({}, element, {operand});
  for (double &value : x.values)
    value = round(divides ? value / operand : value * operand);
  x.tensor =
      b.generic({{x.tensor, {"d0", "d1"}}, {other, {}}},
                {{b.empty(x.tensor.shape, element), {"d0", "d1"}}}, "pp", 1,
                format("%r = arith.$0f %a0, %a1 : $1\nlinalg.yield %r : $1",
                       {divides ? "div" : "mul", element}));
  return x;
}

Program NumberProgram::generate() {
  data = b.oneOf<Data>({Data::Long, Data::Extreme, Data::NearLimit});
  element = data == Data::NearLimit
                ? "f16"
                : b.oneOf<string>({"f32", "f32", "f32", "f16", "bf16"});
  along = b.between(0, 1);
  Matrix x = drawMatrix();
  bool isLong = data == Data::Long;
  double huge = element == "f16" ? 0x1p14 : 0x1p126;
  if (int64_t kind = b.between(0, 5); kind == 0)
    x = scatter(x);
  else if (kind == 1 && along == 0)
    x = sumSegments(x);
  else if (kind == 2 && !isLong)
    x = multiplyByOnes(x);
  else if (kind == 3 && data == Data::Extreme && b.chance(60))
    x = scan(scale(x, huge), /*multiplies=*/true);
  else
    x = kind == 3 ? scan(x, /*multiplies=*/false) : sum(x);

  // A sum that is held in f32 may outlive an overflow of f16, and that is fine.
  auto isFinite = [](double value) { return std::isfinite(value); };
  bool isExact =
      b.state.body.find("product") == string::npos &&
      (data == Data::Extreme || std::ranges::all_of(x.values, isFinite));
  if (!isLong && isExact && b.chance(75)) {
    double factor = b.oneOf<double>({0, INFINITY, INFINITY, huge, 0.5, -1});
    x = scale(x, factor);
    along = 1 - along;
    if (factor != huge && b.chance(40))
      x = sum(x);
  }

  Program program = b.finishWith(x.tensor);
  program.answer = x.values;
  // Each device rounds its term of a bf16 sum.
  program.tolerance = !isLong            ? 0
                      : element == "f32" ? 1e-6
                                         : std::ldexp(2, -getDigits());
  return program;
}

Program generateNumbers(uint64_t seed) {
  return NumberProgram(seed).generate();
}

} // namespace serrate::fuzz
