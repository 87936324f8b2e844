//===- Sorting.cpp - Sorts, searches, and lookups that may be routed ------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>

namespace serrate::fuzz {

static void sort(Builder &b) {
  Tensor x = b.chance(40)
                 ? b.argument({b.sized(b.between(0, 400))}, b.element())
                 : b.pick(1, 3);
  int64_t dim = b.between(0, x.rank() - 1);
  Shape shape = x.shape;
  string options = b.chance(50) ? "descending " : "";
  if (b.chance(40)) {
    shape[dim] = b.sized(b.between(0, std::min<int64_t>(shape[dim].size, 9)));
    options += "first " + b.sizeValue(shape[dim]);
  }
  string name = b.newName();
  Tensor sorted{name + "#0", shape, x.element, x.bound},
      order{name + "#1", shape, "i64"};
  b.require(x.element != "i1");
  b.write("$0:2 = serrate.sort $1 along $2 $3 : $4 -> $5, $6",
          {name, x, dim, options, x.type(), sorted.type(), order.type()});
  b.publish(order);
  b.publish(sorted);
}

static void search(Builder &b) {
  Tensor values = b.pick(0, 3);
  Shape shape{b.dim()};
  if (values.rank() > 1 && b.chance(50)) {
    shape = values.shape;
    shape.back() = b.dim();
  }
  std::vector<double> entries(volume(shape));
  for (double &entry : entries)
    entry = static_cast<double>(b.between(-2, 2));
  std::ranges::sort(entries);
  Tensor bounds = b.argument(shape, values.element, entries);
  b.require(values.element != "i1");
  b.publish(b.define(values.shape, "i64", 1,
                     "serrate.search $0 for $1 $2 : $3, $4 -> $T",
                     {bounds, values, b.chance(50) ? "right" : "",
                      bounds.type(), values.type()}));
}

static Tensor drawByRows(Builder &b, const Shape &shape, const string &element,
                         int64_t low, int64_t high) {
  std::vector<double> values(volume(shape));
  for (double &value : values)
    value = static_cast<double>(element == "i1" ? b.between(0, 1)
                                                : b.between(low, high));
  return b.argumentByRows(shape, element, values);
}

/// Some are out of range, and now and then all go to one device.
static Tensor drawIds(Builder &b, const Shape &shape, Dim rows) {
  return drawByRows(b, shape, b.chance(50) ? "i32" : "i64", -1,
                    b.chance(20) ? 1 : rows.size);
}

/// The table is so large, and lies so, that the ids are best routed.
static void lookUp(Builder &b, const string &element) {
  b.require(b.state.scope.depth == 0 && b.state.scope.manualAxes.empty());
  Shape shape{b.sized(b.between(1, 300)), b.dim()},
      idShape = b.shape(b.between(1, 2));
  idShape[0] = b.sized(b.between(0, 30));
  Tensor table = drawByRows(b, shape, element, -2, 2);
  Tensor ids = drawIds(b, idShape, shape[0]);
  Shape entries = idShape;
  entries.push_back(shape[1]);
  string dims =
      format("dims [-1, $0] index_dims [$1]", {ids.rank(), iota(ids.rank())});
  if (b.chance(70))
    b.publish(b.define(entries, element, 2,
                       "serrate.gather $0[$1] $2 : $3, $4 -> $T",
                       {table, ids, dims, table.type(), ids.type()}));
  if (b.chance(50))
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
  Shape shape{b.sized(b.between(1, 300)), b.dim()};
  Tensor table = b.chance(50) ? drawByRows(b, shape, element, -2, 2)
                              : b.argument(shape, element);
  string position = std::to_string(b.state.arguments.size() - 1);
  Tensor gradient = b.fill(shape, element, b.chance(90) ? 0 : 1);
  for (int64_t lookups = b.between(1, 2); lookups > 0; --lookups) {
    Dim count = b.sized(b.between(0, 9));
    Tensor ids = drawIds(b, {count}, shape[0]);
    Tensor updates = drawByRows(b, {count, shape[1]}, element, -1, 1);
    gradient = b.define(shape, element, gradient.bound + 9,
        "serrate.scatter sum $0 into $1[$2] dims [-1, 1] index_dims [0] : $3 into $T, $4",
        {updates, gradient, ids, updates.type(), ids.type()});
  }
  Strings both = loopNames({0, 1});
  auto combine = [&](const string &stem, const Tensor &a, const Tensor &c) {
    return b.generic({{a, both}, {c, both}}, {{b.empty(shape, element), both}}, "pp",
                     stem == "mul" ? a.bound * c.bound : a.bound + c.bound,
                     format("%r = $0 %a0, %a1 : $1\nlinalg.yield %r : $1", {arith(stem, element), element}));
  };
  Tensor change = gradient;
  if (b.chance(60))
    change = combine(b.chance(70) ? "mul" : "add", gradient, b.chance(50) ? gradient : table);
  Tensor updated = combine("sub", table, change);
  b.state.updates[updated.name] = position;
  b.publishLast(updated);
  if (b.chance(50)) {
    b.state.updates[gradient.name] = R"("zeros")";
    b.publishLast(gradient);
  }
}

Steps getSortingSteps() { return {sort, sort, search, route, route, updateRows}; }

} // namespace serrate::fuzz
