//===- Manual.cpp - Random manual regions ---------------------------------===//

#include "Fuzz/Programs/Builder.h"

#include <regex>

namespace serrate::fuzz {
namespace {

struct ManualAxis {
  string name;
  int64_t size;
};

} // namespace

/// A random dimension that is static and a multiple of `pieces`, or -1.
static int64_t findEvenDim(Builder &b, const Shape &shape, int64_t pieces) {
  for (int64_t dim : b.shuffled(std::ssize(shape)))
    if (!shape[dim].isDynamic && shape[dim].size % pieces == 0)
      return dim;
  return -1;
}

static string borderSharding(Builder &b, std::vector<Strings> axes,
                             const string &rest = "") {
  Strings splits;
  for (Strings &split : axes) {
    if (b.chance(80))
      split.emplace_back("?");
    splits.push_back(format("{$0}", {split}));
  }
  return format("<@mesh, [$0]$1>", {splits, rest});
}

static Tensor allReduce(Builder &b, const Tensor &x, const ManualAxis &axis) {
  Combiner combiner = b.combiner(x.element);
  return b.define(x.shape, x.element, combiner.getBound(x.bound, axis.size, 1),
                  "serrate.all_reduce $0 $1 on @mesh {$2} : $T",
                  {combiner.name, x, axis.name});
}

/// A collective along the axis, or else the device's coordinate on it.
static Tensor useAxis(Builder &b, const Tensor &x, const ManualAxis &axis) {
  int64_t split = findEvenDim(b, x.shape, axis.size);
  int64_t concat = findEvenDim(b, x.shape, 1);
  bool splits = split >= 0 && b.chance(50);
  bool joins = concat >= 0 && b.chance(50) && !(splits && split == concat);
  Shape shape = x.shape;
  if (splits)
    shape[split].size /= axis.size;
  if (joins)
    shape[concat].size *= axis.size;
  if (!splits && !joins) {
    if (b.chance(50) || !x.element.starts_with('i'))
      return allReduce(b, x, axis);
    string own = b.value(
        "arith.index_cast $0 : index to $1",
        {b.value("serrate.coordinate on @mesh {$0}", {axis.name}), x.element});
    Tensor filled = b.define(shape, x.element, 8, "tensor.splat $0[$1] : $T",
                             {own, b.dynamicSizes(shape)});
    return b.define(shape, x.element, x.bound + filled.bound,
                    "arith.addi $0, $1 : $T", {x, filled});
  }
  string op = "all_gather $0 on @mesh {$1} dim $3";
  if (splits)
    op = joins ? "all_to_all $0 on @mesh {$1} split $2 concat $3"
               : "reduce_scatter sum $0 on @mesh {$1} dim $2";
  Strings sizes = b.dynamicSizes(shape);
  return b.define(
      shape, x.element, x.bound * static_cast<double>(joins ? 1 : axis.size),
      "serrate." + op + "$4 : $5 -> $T",
      {x, axis.name, split, concat,
       sizes.empty() ? "" : format(" sizes [$0]", {sizes}), x.type()});
}

static void manualRegion(Builder &b) {
  Tensor x = b.pick();
  Builder::Scope outer = b.state.scope;
  Tensor shard{b.newName(), x.shape, x.element, x.bound};
  b.state.scope = {.depth = outer.depth + 1, .manualAxes = outer.manualAxes};
  std::vector<ManualAxis> axes;
  std::vector<Strings> in(x.rank());
  Strings names;
  for (int64_t axis : b.shuffled(std::ssize(b.getMesh()))) {
    if (b.isManual(axis) || (!axes.empty() && b.chance(65)))
      continue;
    axes.push_back({axisName(axis), b.getMesh()[axis]});
    names.push_back(axisName(axis));
    b.state.scope.manualAxes.push_back(axis);
    if (int64_t dim = findEvenDim(b, shard.shape, axes.back().size); dim >= 0) {
      shard.shape[dim].size /= axes.back().size;
      in[dim].push_back(names.back());
    }
  }
  if (!b.require(!axes.empty() && outer.depth < 2))
    return;

  string before = std::exchange(b.state.body, "");
  size_t firstArgument = b.state.arguments.size();
  b.state.scope.tensors.push_back(shard);
  if (b.chance(60))
    b.publish(useAxis(b, shard, b.oneOf(axes)));
  b.addSteps(b.between(0, 2));
  Tensor last = b.state.scope.tensors.back();
  if (b.chance(40))
    last = useAxis(b, last, b.oneOf(axes));

  // Each axis joins the devices' results, or leaves or makes them one sum.
  Tensor result{b.newName(), last.shape, last.element};
  std::vector<Strings> out(last.rank());
  Strings pending;
  double terms = 1;
  for (const ManualAxis &axis : axes) {
    if (int64_t dim = findEvenDim(b, last.shape, 1); dim >= 0 && b.chance(70)) {
      result.shape[dim].size *= axis.size;
      out[dim].push_back(axis.name);
    } else if (b.chance(40)) {
      pending.push_back(axis.name);
      terms *= static_cast<double>(axis.size);
    } else {
      last = allReduce(b, last, axis);
    }
  }

  // The body sees nothing outside, so the arguments that it made are passed in.
  Strings operands{x.name}, types{x.type()}, shardings{borderSharding(b, in)};
  Strings parameters{shard.name + ": " + shard.type()};
  string body = b.state.body;
  for (size_t i = firstArgument; i < b.state.arguments.size(); ++i) {
    const string &text = b.state.arguments[i];
    size_t colon = text.find(':');
    operands.push_back(text.substr(0, colon));
    types.push_back(text.substr(colon + 2, text.find(" {") - colon - 2));
    size_t rank = b.state.program.inputs[i].shape.size();
    shardings.push_back(types.back().starts_with("tensor")
                            ? borderSharding(b, std::vector<Strings>(rank))
                            : "unit");
    string name = b.newName();
    parameters.push_back(name + ": " + types.back());
    body = std::regex_replace(body, std::regex(operands.back() + "\\b"), name);
    last.name = last.name == operands.back() ? name : last.name;
  }
  b.state.body = before;
  b.state.scope = outer;
  string sum = pending.empty() ? "" : format(", partial sum {$0}", {pending});
  b.publish(b.define(
      result.shape, result.element, last.bound * terms,
      "serrate.manual($0) on @mesh {$1} in [$2] out [$3] {\n  ^bb0($4):\n$5"
      "  serrate.yield $6 : $7\n  } : ($8) -> $T",
      {operands, names, shardings, borderSharding(b, out, sum), parameters,
       body, last, last.type(), types}));
}

Steps getManualSteps() { return {manualRegion}; }

} // namespace serrate::fuzz
