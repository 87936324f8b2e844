//===- ControlFlow.cpp - Random loops, branches and calls -----------------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>

namespace serrate::fuzz {

/// What a region yields stays within this, however often it runs.
constexpr int64_t carriedBound = 20;

/// Adds `other` to `x`: elementwise if it fits, and else as its sum.
static Tensor mix(Builder &b, const Tensor &x, Tensor other) {
  if (other.element != x.element)
    return x;
  Strings all = loopNames(iota(x.rank())), map = all;
  string add = arith("add", x.element);
  if (!std::ranges::equal(x.shape, other.shape, {}, &Dim::size, &Dim::size)) {
    map.clear();
    other = b.define(
        {}, x.element, other.bound * static_cast<double>(volume(other.shape)),
        "linalg.reduce { $0 } ins($1 : $2) outs($3 : $T) dimensions = [$4]",
        {add, other, other.type(), b.fill({}, x.element, 0),
         iota(other.rank())});
  }
  return b.generic(
      {{x, all}, {other, map}}, {{b.empty(x.shape, x.element), all}},
      string(x.rank(), 'p'), x.bound + other.bound,
      format("%r = $0 %a0, %a1 : $1\nlinalg.yield %r : $1", {add, x.element}));
}

static Tensor limit(Builder &b, const Tensor &x) {
  if (!isFloat(x.element) || x.bound <= carriedBound)
    return x;
  Strings all = loopNames(iota(x.rank()));
  return b.generic(
      {{x, all}}, {{b.empty(x.shape, x.element), all}}, string(x.rank(), 'p'),
      carriedBound,
      format("%r = arith.remf %a0, $0 : $1\nlinalg.yield %r : $1",
             {b.constant(carriedBound - 1, x.element), x.element}));
}

/// Writes a region's steps, and returns a tensor of the type of `x`.
static Tensor writeRegion(Builder &b, const Tensor &x) {
  Builder::Scope outer = b.state.scope;
  b.require(b.state.scope.depth++ < 2);
  b.state.scope.tensors.push_back(x);
  if (b.state.scope.depth <= 2)
    b.addSteps(b.between(0, 2));
  Tensor last = b.state.scope.tensors.back();
  bool fits = last.element == x.element && last.shape == x.shape;
  Tensor result = limit(b, fits && b.chance(60) ? last : mix(b, x, last));
  b.state.scope = outer;
  return result;
}

static Tensor renamed(Builder &b, const Tensor &x) {
  return {b.newName(), x.shape, x.element, carriedBound};
}

static void forLoop(Builder &b) {
  Tensor x = limit(b, b.pick()), y = limit(b, b.get(x.shape, x.element));
  Tensor first = renamed(b, x), second = renamed(b, x), result = renamed(b, x);
  Tensor other = renamed(b, x);
  b.write(
      "$0, $1 = scf.for $2 = $3 to $4 step $5 iter_args($6, $7) -> ($8, $8) {",
      {result, other, b.newName(), b.constant(0), b.scalar(b.between(0, 3)),
       b.constant(1), first.name + " = " + x.name, second.name + " = " + y.name,
       x.type()});
  Tensor next = writeRegion(b, first);
  b.write(b.chance(50) ? "scf.yield $0, $1 : $2, $2 }"
                       : "scf.yield $1, $0 : $2, $2 }",
          {next, second, x.type()});
  b.publish(other);
  b.publish(result);
}

/// As a scan over layers does: a row is read, changed and written back.
static void loopOverRows(Builder &b) {
  Tensor x = limit(b, b.pick(1));
  Tensor carried = renamed(b, x), result = renamed(b, x);
  string row = b.newName();
  b.write("$0 = scf.for $1 = $2 to $3 step $4 iter_args($5 = $6) -> ($7) {",
          {result, row, b.constant(0), b.sizeValue(x.shape[0]), b.constant(1),
           carried, x, x.type()});
  Shape shape(x.shape.begin() + 1, x.shape.end());
  Strings offsets(x.rank(), "0"), sizes = b.sizes(shape);
  offsets[0] = row;
  sizes.insert(sizes.begin(), "1");
  string slice =
      format("[$0] [$1] [$2]", {offsets, sizes, Strings(x.rank(), "1")});
  Tensor part =
      writeRegion(b, b.define(shape, x.element, carriedBound,
                              "tensor.extract_slice $0$1 : $2 to $T",
                              {b.chance(50) ? x : carried, slice, x.type()}));
  b.write("scf.yield $0 : $1 }",
          {b.value("tensor.insert_slice $0 into $1$2 : $3 into $4",
                   {part, carried, slice, part.type(), x.type()}),
           x.type()});
  b.publish(result);
}

static void growingLoop(Builder &b) {
  Tensor x = b.pick(1, 3);
  int64_t dim = b.between(0, x.rank() - 1), turns = b.between(0, 2);
  Tensor result{b.newName(), x.shape, x.element, x.bound};
  result.shape[dim].isDynamic = true;
  string carried = b.newName(), grown = b.newName();
  b.write("$0 = scf.for $1 = $2 to $3 step $4 iter_args($5 = $6) -> ($7) {",
          {result, b.newName(), b.constant(0), b.scalar(turns), b.constant(1),
           carried, b.cast(x, result.shape), result.type()});
  b.write("$0 = tensor.concat dim($1) $2, $3 : ($4, $5) -> $4\n"
          "scf.yield $0 : $4 }",
          {grown, dim, carried, x, result.type(), x.type()});
  result.shape[dim].size *= turns + 1;
  b.state.program.growsInLoop = true;
  b.publish(result);
}

/// Depends on the data, so every device must come to the same answer.
static string getCondition(Builder &b, const Tensor &x) {
  if (b.chance(50))
    return b.scalar(b.between(0, 1), "i1");
  Tensor sum = mix(b, b.fill({}, x.element, 0), x);
  return b.value("$0, $1, $2 : $3",
                 {isFloat(x.element) ? "arith.cmpf oge" : "arith.cmpi sge",
                  b.value("tensor.extract $0[] : $1", {sum, sum.type()}),
                  b.constant(0, x.element), x.element});
}

static void whileLoop(Builder &b) {
  Tensor x = limit(b, b.pick());
  Tensor before = renamed(b, x), after = renamed(b, x), result = renamed(b, x);
  string turn = b.newName(), done = b.newName();
  b.write(
      "$0, $1 = scf.while ($2 = $3, $4 = $5) : (index, $6) -> ($6, index) {",
      {result, b.newName(), turn, b.constant(0), before, x, x.type()});
  string more = b.value("arith.cmpi slt, $0, $1 : index",
                        {turn, b.scalar(b.between(0, 3))});
  b.write(
      "scf.condition($0) $1, $2 : $3, index\n} do {\n^bb0($4: $3, $5: index):",
      {b.value("arith.andi $0, $1 : i1", {more, getCondition(b, before)}),
       b.chance(30) ? writeRegion(b, before) : before, turn, x.type(), after,
       done});
  b.write("scf.yield $0, $1 : index, $2 }",
          {b.value("arith.addi $0, $1 : index", {done, b.constant(1)}),
           writeRegion(b, after), x.type()});
  b.publish(result);
}

static void branch(Builder &b) {
  Tensor x = limit(b, b.pick());
  Tensor result = renamed(b, x);
  bool isSwitch = b.chance(20);
  if (isSwitch)
    b.write("$0 = scf.index_switch $1 -> $2\ncase 1 {",
            {result, b.scalar(b.between(0, 1)), x.type()});
  else
    b.write("$0 = scf.if $1 -> ($2) {", {result, getCondition(b, x), x.type()});
  b.write("scf.yield $0 : $1\n} $2 {",
          {writeRegion(b, x), x.type(), isSwitch ? "default" : "else"});
  b.write("scf.yield $0 : $1 }", {writeRegion(b, x), x.type()});
  b.publish(result);
}

static void call(Builder &b) {
  Tensor x = b.pick();
  Tensor y = b.get(x.shape, x.element);
  std::vector<Builder::Cut> cuts = std::exchange(b.state.scope.cuts, {});
  string name = "@f" + b.newName().substr(2);
  b.state.functions +=
      format("func.func private $0(%x: $1$2, %y: $1$3) -> ($1$4) $5 {\n"
             "  %r = $6 %x, %y : $1\n  return %r : $1\n}\n",
             {name, x.type(), b.annotation(x, true), b.annotation(x, true),
              b.annotation(x, false),
              b.chance(30) && b.state.scope.manualAxes.empty()
                  ? "attributes {no_inline}"
                  : "",
              arith("sub", x.element)});
  b.state.scope.cuts = cuts;
  b.publish(b.define(x.shape, x.element, x.bound + y.bound,
                     "func.call $0($1, $2) : ($T, $T) -> $T", {name, x, y}));
}

Steps getControlFlowSteps() {
  return {forLoop, loopOverRows, growingLoop, whileLoop, branch, call};
}

} // namespace serrate::fuzz
