//===- Structured.cpp - Random linalg ops ---------------------------------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>
#include <cmath>

namespace serrate::fuzz {

static Operand whole(const Tensor &tensor) {
  return {tensor, loopNames(iota(tensor.rank()))};
}

static Numbers without(int64_t count, const Numbers &dropped) {
  Numbers kept = iota(count);
  std::erase_if(kept,
                [&](int64_t i) { return std::ranges::count(dropped, i); });
  return kept;
}

static string reducing(int64_t count, const Numbers &reduced) {
  string iterators(count, 'p');
  for (int64_t loop : reduced)
    iterators[loop] = 'r';
  return iterators;
}

static Tensor initial(Builder &b, const Shape &shape, const string &element) {
  return b.chance(65)
             ? b.fill(shape, element, b.oneOf<int64_t>({0, 0, 0, 1, -2}))
             : b.get(shape, element);
}

static void binary(Builder &b) {
  Tensor x = b.pick();
  string stem = b.oneOf<string>({"add", "add", "sub", "mul", "mul", "max"});
  string op = arith(stem, x.element);
  int64_t form = b.between(0, 4);
  Numbers loops = form < 3 ? iota(x.rank()) : b.shuffled(x.rank());
  if (form == 4)
    loops.resize(b.between(0, x.rank()));
  Tensor y = b.get(select(x.shape, loops), x.element);
  double bound = stem == "mul" ? x.bound * y.bound : x.bound + y.bound;
  if (form == 0)
    return b.publish(
        b.define(x.shape, x.element, bound, "$0 $1, $2 : $T", {op, x, y}));
  Tensor out = b.chance(80) ? b.empty(x.shape, x.element) : x;
  if (form == 1)
    return b.publish(
        b.define(x.shape, x.element, bound,
                 "linalg.map { $0 } ins($1, $2 : $T, $T) outs($3 : $T)",
                 {op, x, y, out}));
  bool readsOutput = out.name == x.name && b.chance(60);
  b.publish(b.generic({whole(x), {y, loopNames(loops)}}, {whole(out)},
                      reducing(x.rank(), {}), bound,
                      format("%r = $0 $1, %a1 : $2\nlinalg.yield %r : $2",
                             {op, readsOutput ? "%a2" : "%a0", x.element})));
}

static void unary(Builder &b) {
  Tensor x = b.pick();
  string number = b.scalar(b.between(-2, 2), x.element);
  string body = b.oneOf<string>(
      {"%r = " + arith("add", x.element) + " %a0, $0 : $1",
       "%r = " + arith("mul", x.element) + " %a0, $0 : $1",
       "%r = " + arith("sub", x.element) + " $0, %a0 : $1",
       "%r = " + arith("max", x.element) + " %a0, $0 : $1",
       "%r = " + arith("add", x.element) + " %a0, %a0 : $1",
       "%r = arith.select $2, %a0, $0 : $1",
       isFloat(x.element)
           ? "%d = arith.addf %a0, %a0 : $1\n%two = arith.constant 2.0 : "
             "$1\n%r = arith.divf %d, %two : $1"
           : "%r = arith.xori %a0, $0 : $1"});
  b.publish(
      b.generic({whole(x)}, {whole(b.empty(x.shape, x.element))},
                reducing(x.rank(), {}), x.bound * 2 + 2,
                format(body + "\nlinalg.yield %r : $1",
                       {number, x.element, b.scalar(b.between(0, 1), "i1")})));
}

/// Turns the i64 `%w` into `%n`.
static string narrow(const string &element) {
  string conversion = isFloat(element)   ? "arith.sitofp %m : i64 to $0"
                      : element == "i64" ? "arith.maxsi %m, %m : i64"
                                         : "arith.trunci %m : i64 to $0";
  return format("%k = arith.constant 5 : i64\n%m = arith.remsi %w, %k : i64\n"
                "%n = " +
                    conversion + "\n",
                {element});
}

static void convert(Builder &b) {
  Tensor x = b.pick();
  string element = b.element();
  string body = isFloat(x.element)   ? "%w = arith.fptosi %a0 : $0 to i64\n"
                : x.element == "i64" ? "%w = arith.maxsi %a0, %a0 : i64\n"
                                     : "%w = arith.extsi %a0 : $0 to i64\n";
  b.publish(b.generic({whole(x)}, {whole(b.empty(x.shape, element))},
                      reducing(x.rank(), {}), 4,
                      format(body + narrow(element) + "linalg.yield %n : $1",
                             {x.element, element})));
}

/// A pending sum may pass this conversion.
static void extend(Builder &b) {
  Tensor x = b.pick();
  b.require(x.element.ends_with("f16"));
  b.publish(b.define(x.shape, "f32", x.bound, "arith.extf $0 : $1 to $T",
                     {x, x.type()}));
}

static void addIndex(Builder &b) {
  Tensor x = b.pick(1);
  Numbers reduced = b.chance(30) ? b.subset(x.rank()) : Numbers();
  Numbers kept = without(x.rank(), reduced);
  Tensor out = initial(b, select(x.shape, kept), x.element);
  auto count = static_cast<double>(volume(select(x.shape, reduced)));
  b.publish(b.generic(
      {whole(x)}, {{out, loopNames(kept)}}, reducing(x.rank(), reduced),
      x.bound * 4 * std::max(count, 1.0) + out.bound,
      format("%i = linalg.index $0 : index\n%w = arith.index_cast %i : index "
             "to i64\n" +
                 narrow(x.element) +
                 "%p = $1 %a0, %n : $3\n%r = $2 %p, %a1 : $3\n"
                 "linalg.yield %r : $3",
             {b.between(0, x.rank() - 1), arith("mul", x.element),
              arith("add", x.element), x.element})));
}

static void generated(Builder &b) {
  Shape shape = b.pick(1).shape;
  string element = b.element();
  Strings indices;
  for (int64_t dim : iota(std::ssize(shape)))
    indices.push_back(format("%i$0: index", {dim}));
  if (b.chance(30))
    return b.publish(b.define(shape, element, 2, "tensor.splat $0[$1] : $T",
                              {b.scalar(2, element), b.dynamicSizes(shape)}));
  b.publish(b.define(
      shape, element, 4,
      "tensor.generate $0 {\n^bb0($1):\n%s = arith.addi %i0, %i$2 : index\n"
      "%w = arith.index_cast %s : index to i64\n$3tensor.yield %n : $4\n} : $T",
      {b.dynamicSizes(shape), indices, std::ssize(shape) - 1, narrow(element),
       element}));
}

static Tensor reduceWith(Builder &b, const Tensor &x,
                         const Combiner &combiner) {
  Numbers reduced = b.subset(x.rank());
  Numbers kept = without(x.rank(), reduced);
  bool isNamed = b.chance(50);
  if (!isNamed)
    kept = select(kept, b.shuffled(std::ssize(kept)));
  Tensor out = initial(b, select(x.shape, kept), x.element);
  double bound =
      combiner.getBound(x.bound, volume(select(x.shape, reduced)), out.bound);
  if (isNamed)
    return b.define(
        out.shape, x.element, bound,
        "linalg.reduce { $0 } ins($1 : $2) outs($3 : $T) dimensions = [$4]",
        {combiner.op, x, x.type(), out, reduced});
  bool subtracts = combiner.name == "sum" && b.chance(15);
  return b.generic(
      {whole(x)}, {{out, loopNames(kept)}}, reducing(x.rank(), reduced), bound,
      format("%r = $0 %a1, %a0 : $1\nlinalg.yield %r : $1",
             {subtracts ? arith("sub", x.element) : combiner.op, x.element}));
}

static void reduce(Builder &b) {
  Tensor x = b.pick(1);
  b.publish(reduceWith(b, x, b.combiner(x.element)));
}

static void reduceNonFinite(Builder &b) {
  Shape shape = b.shape(b.between(1, 2));
  string element = b.oneOf<string>({"f32", "f64", "f16", "bf16"});
  Tensor x = b.indices(shape, element, -2, 2);
  for (double &value : b.state.program.inputs.back().values)
    value = b.chance(15) ? b.oneOf<double>({NAN, -INFINITY}) : value;
  Combiner combiner = b.combiner(element);
  b.require(combiner.name.starts_with('m') &&
            !isPending(b.state.arguments.back()));
  b.publishLast(reduceWith(b, x, combiner));
}

/// With two outputs: an argmax, or two plain reductions.
static void reduceTwice(Builder &b) {
  Tensor x = b.pick(1);
  int64_t dim = b.between(0, x.rank() - 1);
  Numbers kept = without(x.rank(), {dim});
  Shape shape = select(x.shape, kept);
  bool isArgmax = b.chance(65);
  Tensor first = initial(b, shape, x.element);
  Tensor second = b.fill(shape, isArgmax ? "i64" : x.element, 0);
  Combiner one = b.combiner(x.element), other = b.combiner(x.element);
  double bound = std::max(one.getBound(x.bound, x.shape[dim].size, first.bound),
                          other.getBound(x.bound, x.shape[dim].size, 1));
  bound = std::max({bound, x.bound, first.bound});
  string body = isArgmax ? "%i = linalg.index $0 : index\n"
                           "%w = arith.index_cast %i : index to i64\n"
                           "%c = $1, %a0, %a1 : $2\n"
                           "%r = arith.select %c, %a0, %a1 : $2\n"
                           "%s = arith.select %c, %w, %a2 : i64\n"
                         : "%r = $3 %a0, %a1 : $2\n%s = $4 %a0, %a2 : $2\n";
  first = b.generic(
      {whole(x)}, {{first, loopNames(kept)}, {second, loopNames(kept)}},
      reducing(x.rank(), {dim}), bound,
      format(body + "linalg.yield %r, %s : $2, $5",
             {dim, isFloat(x.element) ? "arith.cmpf ogt" : "arith.cmpi sgt",
              x.element, one.op, other.op, second.element}));
  second.name = first.name.substr(0, first.name.size() - 1) + "1";
  second.bound = bound;
  b.publish(first);
  b.publish(second);
}

/// `a + b + ab` may be applied in any order, but is no `arith` op.
static void reduceUnknown(Builder &b) {
  Tensor x = b.pick(1);
  if (!b.require(!isFloat(x.element)))
    return;
  Numbers reduced = b.subset(x.rank());
  Numbers kept = without(x.rank(), reduced);
  b.publish(b.generic(
      {whole(x)},
      {{initial(b, select(x.shape, kept), x.element), loopNames(kept)}},
      reducing(x.rank(), reduced), 1,
      format("%p = arith.muli %a0, %a1 : $0\n%s = arith.addi %a0, %a1 : $0\n"
             "%r = arith.addi %p, %s : $0\nlinalg.yield %r : $0",
             {x.element})));
}

static void broadcast(Builder &b) {
  Tensor x = b.pick(0, 3);
  Shape shape = x.shape;
  int64_t dim = b.between(0, x.rank());
  shape.insert(shape.begin() + dim, b.dim());
  b.publish(
      b.define(shape, x.element, x.bound,
               "linalg.broadcast ins($0 : $1) outs($2 : $T) dimensions = [$3]",
               {x, x.type(), b.empty(shape, x.element), dim}));
}

static void transpose(Builder &b) {
  Tensor x = b.pick(b.between(1, 2));
  Numbers order = b.shuffled(x.rank());
  Shape shape = select(x.shape, order);
  if (b.chance(50))
    return b.publish(b.define(
        shape, x.element, x.bound,
        "linalg.transpose ins($0 : $1) outs($2 : $T) permutation = [$3]",
        {x, x.type(), b.empty(shape, x.element), order}));
  for (int64_t &dim : order)
    dim -= b.chance(30) ? x.rank() : 0;
  b.publish(b.define(shape, x.element, x.bound,
                     "serrate.transpose $0 [$1] : $2 -> $T",
                     {x, order, x.type()}));
}

/// A copy whose map is no permutation: diagonals, constants and reversals.
static void copyThroughMap(Builder &b) {
  Tensor x = b.pick(1);
  Shape shape;
  Strings map;
  for (Dim dim : x.shape) {
    auto same = std::ranges::find(shape, dim);
    int64_t loop = std::ssize(shape), form = b.between(0, 6);
    if (form < 2 && same != shape.end()) {
      map.push_back(format("d$0", {same - shape.begin()}));
    } else if (form == 2 && dim.size > 0) {
      map.push_back(format("$0", {b.between(0, dim.size - 1)}));
    } else if (form == 3 && dim.size > 0) {
      map.push_back(format("$0 - d$1", {dim.size - 1, loop}));
      shape.push_back(b.sized(dim.size));
    } else if (form == 4 && dim.size > 0) {
      map.push_back(format("d$0 floordiv 2", {loop}));
      shape.push_back(b.sized(dim.size * 2));
    } else {
      map.push_back(format("d$0", {loop}));
      shape.push_back(dim);
    }
  }
  b.publish(b.generic({{x, map}}, {whole(b.empty(shape, x.element))},
                      reducing(std::ssize(shape), {}), x.bound,
                      "linalg.yield %a0 : " + x.element));
}

static string multiplyAdd(const string &element) {
  return format("%p = $0 %a0, %a1 : $2\n%r = $1 %a2, %p : $2\n"
                "linalg.yield %r : $2",
                {arith("mul", element), arith("add", element), element});
}

static void einsum(Builder &b) {
  Tensor x = b.pick(1, 3);
  Shape loops = x.shape;
  Numbers left = iota(x.rank()), right, kept, reduced;
  for (int64_t loop : left) {
    (b.chance(40) ? reduced : kept).push_back(loop);
    if (b.chance(std::ranges::count(reduced, loop) ? 90 : 25))
      right.push_back(loop);
  }
  if (b.chance(75)) {
    right.push_back(x.rank());
    kept.push_back(x.rank());
    loops.push_back(b.dim());
  }
  right = select(right, b.shuffled(std::ssize(right)));
  kept = select(kept, b.shuffled(std::ssize(kept)));
  Tensor y = b.get(select(loops, right), x.element);
  Tensor out = initial(b, select(loops, kept), x.element);
  auto count = static_cast<double>(volume(select(loops, reduced)));
  b.publish(
      b.generic({whole(x), {y, loopNames(right)}}, {{out, loopNames(kept)}},
                reducing(std::ssize(loops), reduced),
                x.bound * y.bound * count + out.bound, multiplyAdd(x.element)));
}

static Tensor multiply(Builder &b, const Tensor &x) {
  Shape right = x.shape, shape = x.shape;
  right.back() = shape.back() = b.dim();
  right[right.size() - 2] = x.shape.back();
  Tensor y = b.get(right, x.element), out = initial(b, shape, x.element);
  return b.define(
      shape, x.element,
      x.bound * y.bound * static_cast<double>(x.shape.back().size) + out.bound,
      "linalg.$0matmul ins($1, $2 : $3, $4) outs($5 : $T) -> $T",
      {x.rank() == 3 ? "batch_" : "", x, y, x.type(), y.type(), out});
}

static void matmul(Builder &b) { b.publish(multiply(b, b.pick(2, 3))); }

static void flattenedMatmul(Builder &b) {
  Tensor x = b.pick(3);
  int64_t merged = b.between(0, x.rank() - 2);
  Strings groups;
  for (int64_t dim = 0; dim < x.rank(); dim += dim == merged ? 2 : 1)
    groups.push_back(
        format(dim == merged ? "[$0, $1]" : "[$0]", {dim, dim + 1}));
  Dim major = x.shape[merged], minor = x.shape[merged + 1];
  Shape flat = x.shape;
  flat[merged] = {major.size * minor.size, major.isDynamic || minor.isDynamic};
  flat.erase(flat.begin() + merged + 1);
  Tensor product =
      multiply(b, b.define(flat, x.element, x.bound,
                           "tensor.collapse_shape $0 [$1] : $2 into $T",
                           {x, groups, x.type()}));
  if (merged + 2 == x.rank() || b.chance(40))
    return b.publish(product);
  Shape shape = x.shape;
  shape.back() = product.shape.back();
  b.publish(
      b.define(shape, x.element, product.bound,
               "tensor.expand_shape $0 [$1] output_shape [$2] : $3 into $T",
               {product, groups, b.sizes(shape), product.type()}));
}

/// A convolution or a pooling, along any dimensions.
static void slide(Builder &b) {
  Tensor x = b.pick(1, 3);
  Shape shape = x.shape, taps;
  Strings map = loopNames(iota(x.rank()));
  Numbers reduced;
  for (int64_t dim : b.subset(x.rank())) {
    int64_t stride = b.between(1, 3), dilation = b.oneOf<int64_t>({1, 1, 2});
    // The gradient of a kernel has more taps than outputs.
    int64_t count = b.between(1, b.chance(60) ? 4 : x.shape[dim].size),
            reach = (count - 1) * dilation;
    if (!b.require(reach < x.shape[dim].size))
      return;
    shape[dim] = b.sized((x.shape[dim].size - reach - 1) / stride + 1);
    reduced.push_back(x.rank() + std::ssize(taps));
    taps.push_back(b.sized(count));
    map[dim] =
        format("d$0 * $1 + d$2 * $3", {dim, stride, reduced.back(), dilation});
  }
  bool pools = b.chance(40);
  Combiner combiner = pools ? b.combiner(x.element) : Combiner{"sum"};
  Tensor y = pools ? b.empty(taps, x.element) : b.get(taps, x.element);
  Tensor out = initial(b, shape, x.element);
  b.publish(
      b.generic({{x, map}, {y, loopNames(reduced)}}, {whole(out)},
                reducing(x.rank() + std::ssize(taps), reduced),
                combiner.getBound(x.bound * y.bound, volume(taps), out.bound),
                pools ? format("%r = $0 %a2, %a0 : $1\nlinalg.yield %r : $1",
                               {combiner.op, x.element})
                      : multiplyAdd(x.element)));
}

static void namedWindow(Builder &b) {
  Tensor x = b.pick(3, 3);
  int64_t stride = b.between(1, 2), taps = b.between(1, 3);
  if (!b.require(taps <= x.shape[1].size && x.element != "i1"))
    return;
  string name = b.oneOf<string>({"conv_1d_nwc_wcf", "depthwise_conv_1d_nwc_wc",
                                 "pooling_nwc_sum", "pooling_nwc_max"});
  Shape shape = x.shape, filter{b.sized(taps)};
  shape[1] = b.sized((x.shape[1].size - taps) / stride + 1);
  if (name[0] != 'p')
    filter.push_back(x.shape[2]);
  if (name[0] == 'c')
    filter.push_back(shape[2] = b.dim());
  Tensor y = b.get(filter, x.element), out = initial(b, shape, x.element);
  b.publish(b.define(
      shape, x.element,
      x.bound * y.bound * static_cast<double>(taps * x.shape[2].size) +
          out.bound,
      "linalg.$0 {strides = dense<$1> : tensor<1xi64>, dilations = dense<1> : "
      "tensor<1xi64>} ins($2, $3 : $4, $5) outs($6 : $T) -> $T",
      {name, stride, x, y, x.type(), y.type(), out}));
}

static void softmax(Builder &b) {
  Tensor x = b.pick(1);
  b.require(x.element == "f32" || x.element == "f64");
  b.state.program.isExact = false;
  b.publishLast(
      b.define(x.shape, x.element, 1,
               "linalg.softmax dimension($0) ins($1 : $T) outs($2 : $T) -> $T",
               {b.between(0, x.rank() - 1), x, b.empty(x.shape, x.element)}));
}

static void constrain(Builder &b) { b.publish(b.constrain(b.pick())); }

Steps getStructuredSteps() {
  return {binary,          binary,        binary,    unary,
          unary,           convert,       addIndex,  generated,
          reduce,          reduce,        reduce,    reduceNonFinite,
          reduceTwice,     reduceUnknown, broadcast, transpose,
          copyThroughMap,  einsum,        einsum,    matmul,
          flattenedMatmul, slide,         slide,     namedWindow,
          softmax,         constrain,     extend};
}

} // namespace serrate::fuzz
