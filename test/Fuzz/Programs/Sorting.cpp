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

/// The table is so large, and lies so, that the ids are best routed.
static void route(Builder &b) {
  b.require(b.state.scope.depth == 0 && b.state.scope.manualAxes.empty());
  string element = b.element();
  Shape shape{b.sized(b.between(1, 300)), b.dim()},
      idShape = b.shape(b.between(1, 2));
  idShape[0] = b.sized(b.between(0, 30));
  auto draw = [&](const Shape &of, const string &type, int64_t low,
                  int64_t high) {
    std::vector<double> values(volume(of));
    for (double &value : values)
      value = static_cast<double>(type == "i1" ? b.between(0, 1)
                                               : b.between(low, high));
    return b.argumentByRows(of, type, values);
  };
  Tensor table = draw(shape, element, -2, 2);
  // Some are out of range, and now and then all go to one device.
  Tensor ids = draw(idShape, b.chance(50) ? "i32" : "i64", -1,
                    b.chance(20) ? 1 : shape[0].size);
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
  Tensor updates = draw(entries, element, -1, 1);
  b.publish(b.define(
      shape, element, combiner.getBound(1, volume(idShape), 2),
      "serrate.scatter $0 $1 into $2[$3] $4 : $5 into $T, $6",
      {combiner.name, updates, table, ids, dims, updates.type(), ids.type()}));
}

Steps getSortingSteps() { return {sort, sort, search, route, route}; }

} // namespace serrate::fuzz
