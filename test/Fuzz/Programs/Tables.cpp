//===- Tables.cpp - Steps in which the data decides what goes where -------===//

#include "Fuzz/Programs/Builder.h"

namespace serrate::fuzz {

static Tensor drawByRows(Builder &b, const Shape &shape, const string &element,
                         int64_t low, int64_t high) {
  std::vector<double> values(volume(shape));
  for (double &value : values)
    value = static_cast<double>(element == "i1" ? b.between(0, 1)
                                                : b.between(low, high));
  return b.argumentByRows(shape, element, values);
}

static Shape drawTableShape(Builder &b) {
  return {b.sized(b.between(1, 300)), b.chance(50) ? b.dim() : Dim{96}};
}

/// Some are out of range, and now and then all go to one device.
static Tensor drawIds(Builder &b, const Shape &shape, Dim rows) {
  return drawByRows(b, shape, b.chance(50) ? "i32" : "i64", -1,
                    b.chance(20) ? 1 : rows.size);
}

/// The table is so large, and lies so, that the ids are best routed.
static void lookUp(Builder &b, const string &element) {
  b.require(b.state.scope.depth == 0 && b.state.scope.manualAxes.empty());
  Shape shape = drawTableShape(b), idShape = b.shape(b.between(1, 2));
  idShape[0] = b.sized(b.between(0, 30));
  Tensor table = drawByRows(b, shape, element, -2, 2);
  Tensor ids = drawIds(b, idShape, shape[0]);
  Shape entries = idShape;
  entries.push_back(shape[1]);
  string dims =
      format("dims [-1, $0] index_dims [$1]", {ids.rank(), iota(ids.rank())});
  bool gathers = b.chance(70);
  if (gathers)
    b.publish(b.define(entries, element, 2,
                       "serrate.gather $0[$1] $2 : $3, $4 -> $T",
                       {table, ids, dims, table.type(), ids.type()}));
  if (gathers && b.chance(50))
    return;
  Combiner combiner = b.combiner(element);
  Tensor updates = drawByRows(b, entries, element, -1, 1);
  b.publish(b.define(
      shape, element, combiner.getBound(1, volume(idShape), 2),
      "serrate.scatter $0 $1 into $2[$3] $4 : $5 into $T, $6",
      {combiner.name, updates, table, ids, dims, updates.type(), ids.type()}));
}

/// Several tables of one type share their routes.
static void route(Builder &b) {
  string element = b.element();
  for (int64_t tables = b.oneOf<int64_t>({1, 1, 2, 3}); tables > 0; --tables)
    lookUp(b, element);
}

/// An optimizer's step. Some change the rows that have no gradient too.
static void updateRows(Builder &b) {
  b.require(b.state.scope.depth == 0 && b.state.scope.manualAxes.empty());
  string element = b.oneOf<string>({"f32", "f32", "f64", "i32"});
  Shape shape = drawTableShape(b);
  Tensor table = b.chance(50) ? drawByRows(b, shape, element, -2, 2)
                              : b.argument(shape, element);
  string position = std::to_string(b.state.arguments.size() - 1);
  Tensor gradient = b.fill(shape, element, b.chance(90) ? 0 : 1);
  for (int64_t lookups = b.between(1, 2); lookups > 0; --lookups) {
    Dim count = b.sized(b.between(0, 9));
    Tensor ids = drawIds(b, {count}, shape[0]);
    Tensor updates = drawByRows(b, {count, shape[1]}, element, -1, 1);
    gradient = b.define(shape, element, gradient.bound + 9,
                        "serrate.scatter sum $0 into $1[$2] dims [-1, 1] "
                        "index_dims [0] : $3 into $T, $4",
                        {updates, gradient, ids, updates.type(), ids.type()});
  }
  Strings both = loopNames({0, 1});
  auto combine = [&](const string &stem, const Tensor &a, const Tensor &c) {
    return b.generic({{a, both}, {c, both}}, {{b.empty(shape, element), both}},
                     "pp",
                     stem == "mul" ? a.bound * c.bound : a.bound + c.bound,
                     format("%r = $0 %a0, %a1 : $1\nlinalg.yield %r : $1",
                            {arith(stem, element), element}));
  };
  Tensor change = gradient;
  if (b.chance(60))
    change = combine(b.chance(70) ? "mul" : "add", gradient,
                     b.chance(50) ? gradient : table);
  Tensor updated = combine("sub", table, change);
  b.state.updates[updated.name] = position;
  b.publishLast(updated);
  if (b.chance(50)) {
    b.state.updates[gradient.name] = R"("zeros")";
    b.publishLast(gradient);
  }
}

/// Split rows of very different lengths, and how many tokens they have.
static std::pair<Tensor, Dim> drawOffsets(Builder &b) {
  b.require(b.state.scope.depth == 0 && b.state.scope.manualAxes.empty());
  Dim rows = b.sized(b.between(0, 14));
  std::vector<double> lengths(rows.size);
  int64_t total = b.chance(20) ? 2 : 0;
  for (double &length : lengths) {
    int64_t drawn = b.between(0, b.chance(30) ? 12 : 2);
    total += drawn;
    length = static_cast<double>(drawn);
  }
  string element = b.chance(50) ? "i32" : "i64";
  Tensor given = b.argumentByRows({rows}, element, lengths);
  return {b.define({{rows.size + 1, rows.isDynamic}}, element, 1,
                   "serrate.cumsum complete $0 : $1 -> $T",
                   {given, given.type()}),
          b.sized(total)};
}

static Tensor reduceRows(Builder &b, const Tensor &tokens,
                         const Tensor &offsets, const string &kind) {
  Dim rows{offsets.shape[0].size - 1, offsets.shape[0].isDynamic};
  return b.define({rows, tokens.shape[1]}, tokens.element, 12 * tokens.bound,
                  "serrate.segment_reduce $0 $1 offsets [$2] : $3, $4 -> $T",
                  {kind, tokens, offsets, tokens.type(), offsets.type()});
}

/// Bags of ids, and now and then their gradient.
static void routeBags(Builder &b) {
  for (int64_t tables = b.between(1, 2); tables > 0; --tables) {
    auto [offsets, total] = drawOffsets(b);
    Shape shape = drawTableShape(b);
    Tensor table = b.chance(60) ? drawByRows(b, shape, "f32", -2, 2)
                                : b.argument(shape, "f32");
    Tensor ids = b.indices({total}, "i64", -1, shape[0].size);
    string dims = "dims [-1, 1] index_dims [0]";
    Tensor rows = b.define({total, shape[1]}, "f32", table.bound,
                           "serrate.gather $0[$1] $2 : $3, $4 -> $T",
                           {table, ids, dims, table.type(), ids.type()});
    Tensor bags = reduceRows(b, rows, offsets, "sum");
    b.publish(bags);
    if (b.chance(50))
      continue;
    Tensor repeated = b.define(
        rows.shape, "f32", bags.bound,
        "serrate.repeat_rows $0 offsets [$1] total $2 : $3, $4 -> $T",
        {bags, offsets, b.sizeValue(total), bags.type(), offsets.type()});
    Tensor sums =
        b.define(shape, "f32", 200 * bags.bound,
                 "serrate.scatter sum $0 into $1[$2] $3 : $4 into $T, $5",
                 {repeated, b.fill(shape, "f32", 0), ids, dims, repeated.type(),
                  ids.type()});
    b.state.updates[sums.name] = R"("zeros")";
    b.publishLast(sums);
  }
}

/// Work that `balance` deals out. A scan between two products needs the old
/// order.
static void workOnTokens(Builder &b) {
  auto [offsets, total] = drawOffsets(b);
  Tensor tokens = b.argument({total, b.dim()}, "f32");
  for (int64_t products = b.between(1, 2); products > 0; --products) {
    Tensor weights = b.argument({tokens.shape[1], b.dim()}, "f32");
    Shape shape{total, weights.shape[1]};
    tokens = b.define(shape, "f32",
                      tokens.bound * weights.bound *
                          static_cast<double>(tokens.shape[1].size + 1),
                      "linalg.matmul ins($0, $1 : $2, $3) outs($4 : $T) -> $T",
                      {tokens, weights, tokens.type(), weights.type(),
                       b.fill(shape, "f32", 0)});
    if (b.chance(25))
      tokens = b.define(shape, "f32", tokens.bound,
                        "serrate.scan max $0 along 0 : $T", {tokens});
  }
  b.publish(reduceRows(b, tokens, offsets, b.chance(70) ? "sum" : "max"));
  if (b.chance(50))
    b.publish(tokens);
  b.state.balances = true;
}

/// Small weights and their gradients, enough of them for buckets.
static void moveManyWeights(Builder &b) {
  b.require(b.state.scope.depth == 0 && b.state.scope.manualAxes.empty());
  int64_t devices = b.getMesh()[0];
  auto constrain = [&](const Tensor &tensor, const string &sharding) {
    return b.define(tensor.shape, "f32", tensor.bound,
                    "serrate.constrain $0 : $T to <@mesh, $1>",
                    {tensor, sharding});
  };
  for (int64_t count = b.between(4, 7); count > 0; --count) {
    Shape shape{{devices * b.between(0, 3) + (b.chance(10) ? 1 : 0)},
                {devices * b.between(1, 2)}};
    string split = b.chance(50) ? "[{x}, {}]" : "[{}, {x}]";
    Tensor weight = constrain(b.argument(shape, "f32"), split);
    Tensor pending =
        constrain(constrain(weight, "[{}, {}]"), "[{}, {}], partial sum {x}");
    b.publish(constrain(pending, b.chance(50) ? split : "[{x}, {}]"));
  }
}

Steps getTableSteps() {
  return {route, route, updateRows, routeBags, workOnTokens, moveManyWeights};
}

Program generateTables(uint64_t seed) {
  Builder builder(seed);
  builder.annotatesRarely = builder.chance(70);
  builder.addSteps(builder.between(1, 2), getTableSteps());
  builder.addSteps(builder.oneOf<int64_t>({0, 0, 1, 2}));
  return builder.finish();
}

} // namespace serrate::fuzz
