//===- Sorting.cpp - Sorts and searches -----------------------------------===//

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

Steps getSortingSteps() { return {sort, sort, search}; }

} // namespace serrate::fuzz
