//===- Reshaping.cpp - Random reshapes, slices, pads and concats ----------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>

namespace serrate::fuzz {

static Dim merge(const Shape &parts) {
  return {volume(parts),
          std::ranges::any_of(parts, [](Dim dim) { return dim.isDynamic; })};
}

static Shape factorize(Builder &b, int64_t size, int64_t count) {
  Shape parts;
  for (; count > 1; --count) {
    Numbers divisors{1};
    for (int64_t divisor = 2; divisor <= (size == 0 ? 3 : size); ++divisor)
      if (size % divisor == 0)
        divisors.insert(divisors.end(), divisor == size ? 1 : 3, divisor);
    parts.push_back(b.sized(b.oneOf(divisors)));
    size /= parts.back().size;
  }
  parts.push_back(b.sized(size));
  return select(parts, b.shuffled(std::ssize(parts)));
}

static Tensor collapsed(Builder &b, const Tensor &x) {
  Shape shape;
  Strings groups;
  Numbers group;
  for (int64_t dim : iota(x.rank())) {
    group.push_back(dim);
    if (dim + 1 < x.rank() && b.chance(60))
      continue;
    shape.push_back(merge(select(x.shape, group)));
    groups.push_back(format("[$0]", {group}));
    group.clear();
  }
  if (!b.require(std::ssize(shape) < x.rank()))
    return x;
  return b.define(shape, x.element, x.bound,
                  "tensor.collapse_shape $0 [$1] : $2 into $T",
                  {x, groups, x.type()});
}

static Tensor expanded(Builder &b, const Tensor &x) {
  Shape shape, source;
  Strings groups;
  for (Dim dim : x.shape) {
    Shape parts = factorize(b, dim.size, b.oneOf<int64_t>({1, 2, 2, 3}));
    Numbers group;
    for (Dim part : parts) {
      group.push_back(std::ssize(shape));
      shape.push_back(part);
    }
    source.push_back(merge(parts));
    groups.push_back(format("[$0]", {group}));
  }
  if (x.rank() == 0)
    shape.assign(b.between(1, 2), {1});
  b.require(std::ssize(shape) > x.rank());
  return b.define(
      shape, x.element, x.bound,
      "tensor.expand_shape $0 [$1] output_shape [$2] : $3 into $T",
      {b.cast(x, source), groups, b.sizes(shape), typeOf(source, x.element)});
}

static void collapse(Builder &b) { b.publish(collapsed(b, b.pick(2, 5))); }
static void expand(Builder &b) { b.publish(expanded(b, b.pick())); }

static void regroup(Builder &b) {
  b.publish(b.chance(60) ? expanded(b, collapsed(b, b.pick(2)))
                         : collapsed(b, expanded(b, b.pick())));
}

static void reshape(Builder &b) {
  Tensor x = b.pick();
  Shape shape = factorize(b, volume(x.shape), b.between(1, 3));
  Strings sizes;
  for (Dim dim : shape)
    sizes.push_back(b.sizeValue(dim));
  Tensor list = b.define({{std::ssize(shape)}}, "index", 1,
                         "tensor.from_elements $0 : $T", {sizes});
  b.publish(b.define(shape, x.element, x.bound,
                     "tensor.reshape $0($1) : ($2, $3) -> $T",
                     {x, list, x.type(), list.type()}));
}

namespace {
struct Slice {
  Slice(Builder &b, const Tensor &x) {
    Strings offsets, sizes, strides;
    for (Dim dim : x.shape) {
      // The verifier refuses even offset 0 in an empty dimension.
      b.require(dim != Dim{0});
      int64_t offset = 0, stride = 1;
      bool isPart = dim.size > 0 && b.chance(65);
      if (isPart) {
        offset = b.between(0, b.chance(50) ? dim.size - 1 : dim.size / 3);
        stride = b.oneOf<int64_t>({1, 1, 1, 2, 3});
        int64_t most = (dim.size - offset - 1) / stride + 1;
        dim = b.sized(b.chance(50) ? most : b.between(b.chance(85), most));
        if (dim.size > 0 && b.chance(6)) {
          offset += (dim.size - 1) * stride;
          stride = -stride;
        }
      }
      auto write = [&](int64_t number, int64_t percent) {
        return isPart && b.chance(percent) ? b.unknown(number)
                                           : std::to_string(number);
      };
      offsets.push_back(write(offset, 30));
      sizes.push_back(b.size(dim));
      strides.push_back(write(stride, 5));
      if (dim != Dim{1} || b.chance(50))
        shape.push_back(dim);
    }
    text = format("[$0] [$1] [$2]", {offsets, sizes, strides});
  }

  Shape shape;
  string text;
};
} // namespace

static void extractSlice(Builder &b) {
  Tensor x = b.pick(1);
  Slice slice(b, x);
  b.publish(b.define(slice.shape, x.element, x.bound,
                     "tensor.extract_slice $0$1 : $2 to $T",
                     {x, slice.text, x.type()}));
}

static void insertSlice(Builder &b) {
  Tensor x = b.pick(1);
  Slice slice(b, x);
  Tensor part = b.get(slice.shape, x.element);
  b.publish(b.define(x.shape, x.element, std::max(x.bound, part.bound),
                     "tensor.insert_slice $0 into $1$2 : $3 into $T",
                     {part, x, slice.text, part.type()}));
}

static void pad(Builder &b) {
  Tensor x = b.pick(1);
  Shape shape = x.shape;
  Strings low, high, indices;
  for (Dim &dim : shape) {
    for (Strings *side : {&low, &high}) {
      Dim added = b.chance(45) ? Dim{0} : b.sized(b.between(0, 5));
      side->push_back(b.size(added));
      dim = {dim.size + added.size, dim.isDynamic || added.isDynamic};
    }
    indices.push_back(format("%i$0: index", {std::ssize(indices)}));
  }
  // A padding that varies has no rule.
  string varying =
      "%p = arith.constant $1 : $2\n%two = arith.constant 2 : index\n"
      "%c = arith.cmpi ult, %i0, %two : index\n"
      "%q = arith.select %c, %p, $0 : $2\ntensor.yield %q";
  string body = b.oneOf<string>(
      {"tensor.yield $0", "tensor.yield $0", "tensor.yield $0",
       "%p = arith.constant $1 : $2\ntensor.yield %p", varying});
  body = format(body, {b.scalar(b.oneOf<int64_t>({0, 0, -1}), x.element),
                       literal(1, x.element), x.element});
  b.publish(b.define(
      shape, x.element, x.bound,
      "tensor.pad $0 low[$1] high[$2] {\n^bb0($3):\n$4 : $5\n} : $6 to $T",
      {x, low, high, indices, body, x.element, x.type()}));
}

static void concat(Builder &b) {
  Tensor x = b.pick(1);
  int64_t dim = b.between(0, x.rank() - 1), count = b.between(1, 3);
  int64_t position = b.between(0, count - 1);
  Dim total;
  Strings names, types;
  double bound = 1;
  Shape shape = x.shape;
  for (int64_t i : iota(count)) {
    shape[dim] = i == position || b.chance(40) ? x.shape[dim] : b.dim();
    Tensor part = i == position ? x : b.get(shape, x.element);
    total = {total.size + shape[dim].size,
             total.isDynamic || shape[dim].isDynamic};
    bound = std::max(bound, part.bound);
    names.push_back(part.name);
    types.push_back(part.type());
  }
  shape[dim] = total;
  b.publish(b.define(shape, x.element, bound,
                     "tensor.concat dim($0) $1 : ($2) -> $T",
                     {dim, names, types}));
}

static void roll(Builder &b) {
  Tensor x = b.pick(1);
  int64_t dim = b.between(0, x.rank() - 1), size = x.shape[dim].size;
  int64_t shift = b.between(1, size - 1);
  b.require(size > 1 && volume(x.shape) > 0);
  auto take = [&](int64_t begin, int64_t end) {
    Shape shape = x.shape;
    Numbers offsets(x.rank());
    shape[dim] = {end - begin};
    offsets[dim] = begin;
    return b.define(
        shape, x.element, x.bound,
        "tensor.extract_slice $0[$1] [$2] [$3] : $4 to $T",
        {x, offsets, b.sizes(shape), Numbers(x.rank(), 1), x.type()});
  };
  Tensor head = take(0, shift), tail = take(shift, size);
  Shape shape = x.shape;
  shape[dim].isDynamic = false;
  b.publish(b.define(shape, x.element, x.bound,
                     "tensor.concat dim($0) $1, $2 : ($3, $4) -> $T",
                     {dim, tail, head, tail.type(), head.type()}));
}

static void loseRank(Builder &b) {
  Tensor x = b.pick(1);
  string type = "tensor<*x" + x.element + ">";
  Numbers order = b.shuffled(x.rank());
  string turned = b.value(
      "serrate.transpose $0 [$1] : $2 -> $2",
      {b.value("tensor.cast $0 : $1 to $2", {x, x.type(), type}), order, type});
  b.publish(b.define(select(x.shape, order), x.element, x.bound,
                     "tensor.cast $0 : $1 to $T", {turned, type}));
}

static void cast(Builder &b) {
  Tensor x = b.pick(1);
  Shape shape = x.shape;
  for (Dim &dim : shape)
    dim.isDynamic = b.chance(50);
  b.require(shape != x.shape);
  b.publish(b.cast(x, shape));
}

/// `linalg.pack` has no rule.
static void pack(Builder &b) {
  Tensor x = b.pick(1, 3);
  int64_t dim = b.between(0, x.rank() - 1), tile = b.between(2, 3);
  if (!b.require(x.shape[dim].size % tile == 0 && volume(x.shape) > 0))
    return;
  Shape shape = x.shape;
  shape[dim].size /= tile;
  shape.push_back({tile});
  b.publish(b.define(shape, x.element, x.bound,
                     "linalg.pack $0 inner_dims_pos = [$1] inner_tiles = [$2] "
                     "into $3 : $4 -> $T",
                     {x, dim, tile, b.empty(shape, x.element), x.type()}));
}

Steps getReshapingSteps() {
  return {collapse,    collapse,     expand,       expand,       regroup,
          reshape,     extractSlice, extractSlice, extractSlice, insertSlice,
          insertSlice, pad,          pad,          concat,       concat,
          cast,        pack,         roll,         loseRank};
}

} // namespace serrate::fuzz
