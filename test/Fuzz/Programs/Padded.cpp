//===- Padded.cpp - Padded models, with masks that are right or wrong -----===//

#include "Fuzz/Programs/Model.h"

#include <algorithm>

namespace serrate::fuzz {
namespace {

/// The letters are b for the rows, q and k for the width, and d and e for an
/// entry's size.
class PaddedModel : ModelWriter {
public:
  using ModelWriter::ModelWriter;

  Program write() {
    b.annotatesRarely = true;
    sizes['b'] = b.sized(b.between(2, 6));
    sizes['q'] = sizes['k'] = {b.oneOf<int64_t>({2, 5, 9, 12, 19})};
    sizes['d'] = sizes['e'] = {b.between(2, 4)};
    Spelled x = takeInput();
    for (int64_t layers = b.between(1, 3); layers > 0; --layers)
      x = b.chance(10) ? readPadding(x) : addLayer(x);
    return b.finishWith(end(project(x)));
  }

private:
  Spelled takeInput() {
    int64_t rows = sizes['b'].size, width = sizes['q'].size;
    std::vector<double> lengths, entries;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t length = b.between(0, width + 1);
      lengths.push_back(static_cast<double>(length));
      total += length;
      for (int64_t at = 0; at < width; ++at)
        entries.push_back(at < length && b.chance(90) ? 1 : 0);
    }
    if (b.chance(30)) {
      given = {b.argumentByRows(shapeOf("bq"), "i64", entries), "bq"};
      return argument("bqd");
    }
    given = {b.argumentByRows(shapeOf("b"), "i64", lengths), "b"};
    if (b.chance(50))
      return argument("bqd");
    offsets = b.define({{rows + 1, sizes['b'].isDynamic}}, "i64", 1,
                       "serrate.cumsum complete $0 : $1 -> $T",
                       {given.tensor, given.tensor.type()});
    sizes['t'] = {total, true};
    Tensor values = argument("td").tensor;
    return {b.define(shapeOf("bqd"), "f64", 1,
                     "serrate.jagged_to_padded $0 offsets [$1] widths [$2] "
                     "padding $3 : $4, $5 -> $T",
                     {values, offsets, width,
                      b.constant(b.oneOf<int64_t>({0, 0, 1}), "f64"),
                      values.type(), offsets.type()}),
            "bqd"};
  }

  /// Along q or k. It is written anew each time, and now and then wrongly.
  Spelled mask(char along) {
    string letters{'b', along}, at{'%', along};
    const string numbers = format("%one = arith.constant 1 : i64\n"
                                  "%last = arith.constant $0 : i64\n",
                                  {sizes['q'].size - 1});
    Strings right{
        "%r = arith.cmpi slt, $0 , %a0 : i64",
        "%r = arith.cmpi sgt, %a0, $0 : i64",
        "%n = arith.subi %a0, %one : i64\n%r = arith.cmpi sle, $0 , %n : i64"};
    Strings wrong{
        "%r = arith.cmpi sle, $0 , %a0 : i64",
        "%r = arith.cmpi sge, $0 , %a0 : i64",
        "%n = arith.subi $0 , %one : i64\n%r = arith.cmpi slt, %n, %a0 : i64",
        "%n = arith.subi %last, $0 : i64\n%r = arith.cmpi slt, %n, %a0 : i64"};
    if (given.letters != "b") {
      right = {"%r = arith.cmpi eq, %a0, %one : i64"};
      wrong = {"%r = arith.cmpi ne, %a0, %one : i64"};
    }
    return compute(
        letters, {{given.tensor, letters.substr(0, given.letters.size())}},
        numbers + format(b.oneOf(b.chance(6) ? wrong : right), {at}), "i1");
  }

  Spelled asNumbers(const Spelled &bits) {
    return compute(bits.letters, {bits}, "%r = arith.uitofp %a0 : i1 to f64");
  }

  Spelled masked(const Spelled &x, const Spelled &bits) {
    return b.chance(50) ? where(bits, x, "0.0")
                        : apply("mulf", x, asNumbers(bits));
  }

  static Spelled rename(Spelled x, char from, char to) {
    std::ranges::replace(x.letters, from, to);
    return x;
  }

  Spelled project(const Spelled &x) {
    Spelled y = rename(multiply("bqe", x, argument("de")), 'e', 'd');
    return b.chance(30) ? apply("addf", y, argument("d")) : y;
  }

  Spelled instead(const Spelled &x, const string &special,
                  const string &number) {
    return compute(
        x.letters, {x},
        format("%s = arith.constant $0 : f64\n%n = arith.constant $1 : f64\n"
               "%is = arith.cmpf oeq, %a0, %s : f64\n"
               "%r = arith.select %is, %n, %a0 : f64",
               {special, number}));
  }

  /// Along k. With minus infinity, a query that has no key gets zeros.
  Spelled softmax(Spelled scores, const Spelled &keys) {
    auto low = b.oneOf<string>(
        {minusInfinity, minusInfinity, "-1.0e9", "-1.0e4", "-3.0"});
    if (b.chance(50))
      scores = where(keys, scores, low);
    else if (b.chance(92))
      scores = apply("addf", scores,
                     compute(keys.letters, {keys},
                             format("%n = arith.constant $0 : f64\n"
                                    "%z = arith.constant 0.0 : f64\n"
                                    "%r = arith.select %a0, %z, %n : f64",
                                    {low})));
    string others = scores.letters.substr(0, scores.letters.size() - 1);
    Spelled peak = reduce(others, scores, "maximumf");
    if (low == minusInfinity)
      peak = instead(peak, minusInfinity, "0.0");
    Spelled powers = compute(scores.letters, {apply("subf", scores, peak)},
                             "%r = math.exp %a0 : f64");
    Spelled sum = reduce(others, powers, "addf");
    return apply("divf", powers,
                 low == minusInfinity ? instead(sum, "0.0", "1.0") : sum);
  }

  Spelled attend(const Spelled &x) {
    Spelled keys = mask('k');
    if (b.chance(40)) {
      Spelled order = compute(
          "qk", {},
          format("%r = arith.cmpi $0, %k , %q : i64",
                 {b.oneOf<string>({"sle", "sle", "sle", "slt", "sge"})}),
          "i1");
      keys = b.chance(50) ? order : apply("andi", keys, order);
    }
    Spelled queries = project(x);
    Spelled scores = multiply("bqk", queries, rename(project(x), 'q', 'k'));
    Spelled weights =
        b.chance(75) ? softmax(scores, keys) : masked(tanh(scores), keys);
    return apply("addf", x,
                 multiply("bqd", weights, rename(project(x), 'q', 'k')));
  }

  Spelled tanh(const Spelled &x) {
    return compute(x.letters, {x}, "%r = math.tanh %a0 : f64");
  }

  Spelled sum(const Spelled &x) {
    return reduce("bd", masked(x, mask('q')), "addf");
  }

  Spelled pool(const Spelled &x) {
    Spelled keys = rename(x, 'q', 'k');
    Spelled scores = multiply("bk", keys, argument("d"));
    return multiply("bd", softmax(scores, mask('k')), keys);
  }

  Spelled addLayer(const Spelled &x) {
    switch (b.between(0, 8)) {
    case 0:
      return tanh(project(x));
    case 1:
      return masked(x, mask('q'));
    case 2:
      return apply("addf", x, argument("qd"));
    case 3:
      return apply("subf", x, sum(x));
    case 4:
      return apply("mulf", x, pool(x));
    default:
      return attend(x);
    }
  }

  Spelled readPadding(const Spelled &x) {
    int64_t width = sizes['q'].size;
    Shape shape = x.tensor.shape;
    switch (b.between(0, 3)) {
    case 0:
      return apply("subf", x, reduce(b.chance(50) ? "bd" : "qd", x, "addf"));
    case 1:
      return {b.define(shape, "f64", 1, "serrate.scan sum $0 along 1 $1 : $T",
                       {x.tensor, b.chance(50) ? "reverse" : ""}),
              "bqd"};
    default:
      // A reversal, or a window that reaches one further.
      return {b.generic(
                  {{x.tensor,
                    {"d0",
                     format(b.chance(50) ? "$0 - d1" : "(d1 + 1) mod ($0 + 1)",
                            {width - 1}),
                     "d2"}}},
                  {{b.empty(shape, "f64"), loopNames(iota(3))}}, "ppp", 1,
                  "linalg.yield %a0 : f64"),
              "bqd"};
    }
  }

  Tensor end(const Spelled &x) {
    if (!offsets.name.empty() && b.chance(40))
      return b.define(shapeOf("td"), "f64", 1,
                      "serrate.padded_to_jagged $0 offsets [$1] : $2, $3 -> $T",
                      {x.tensor, offsets, x.tensor.type(), offsets.type()});
    switch (b.between(0, 6)) {
    case 0:
      return pool(x).tensor;
    case 1:
      return where(mask('q'), x, b.chance(50) ? "0.0" : "2.0").tensor;
    case 2:
      return reduce("bd", where(mask('q'), x, minusInfinity), "maximumf")
          .tensor;
    case 3:
      // As in a weight's gradient.
      return multiply("de", masked(x, mask('q')), rename(tanh(x), 'd', 'e'))
          .tensor;
    case 4:
      return b.chance(50) ? x.tensor : reduce("bd", x, "addf").tensor;
    default:
      return sum(x).tensor;
    }
  }

  /// The lengths, or a mask of numbers.
  Spelled given;
  /// If the input is jagged.
  Tensor offsets;
  int64_t total = 0;
};

} // namespace

Program generatePadded(uint64_t seed) {
  Program program = PaddedModel(seed).write();
  program.hasKnownFlops = false;
  return program;
}

} // namespace serrate::fuzz
