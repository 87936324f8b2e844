//===- Generate.cpp - Annotations, and steps put together -----------------===//

#include "Fuzz/Programs/Builder.h"

#include <algorithm>

namespace serrate::fuzz {

string axisName(int64_t axis) { return {static_cast<char>('x' + axis)}; }

bool Builder::isManual(int64_t axis) const {
  return std::ranges::count(state.scope.manualAxes, axis) > 0;
}

Strings Builder::shuffledAxes() {
  Strings axes;
  for (int64_t axis : iota(std::ssize(mesh))) {
    if (isManual(axis))
      continue;
    int64_t size = mesh[axis];
    if (size < 4 || size % 2 != 0 || chance(70)) {
      axes.push_back(axisName(axis));
      continue;
    }
    int64_t major = chance(50) ? 2 : size / 2;
    axes.push_back(format("$0:(1)$1", {axisName(axis), major}));
    axes.push_back(format("$0:($1)$2", {axisName(axis), major, size / major}));
  }
  return select(axes, shuffled(std::ssize(axes)));
}

string Builder::pendingKind(const string &element) {
  return isFloat(element) && chance(12) ? "avg" : combiner(element).name;
}

string Builder::placements(const Tensor &tensor) {
  Strings entries;
  string kind = oneOf<string>({"sum", "sum", "max", "min", "product"});
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    if (tensor.rank() > 0 && chance(15))
      entries.push_back(format("On($0)", {between(0, mesh[axis] - 1)}));
    else if (tensor.rank() > 0 && chance(65))
      entries.push_back(
          format("Shard($0)", {between(-tensor.rank(), tensor.rank() - 1)}));
    else
      entries.push_back(chance(30) ? "Partial(" + kind + ")" : "Replicate()");
  }
  return format("#serrate.placements<@mesh, [$0]>", {entries});
}

string Builder::split(const Strings &axes, bool mayBeOpen) {
  return format(mayBeOpen && chance(60) ? "{$0, ?}$1" : "{$0}$1",
                {axes, chance(12) ? format("p$0", {between(0, 2)}) : ""});
}

string Builder::sharding(const Tensor &tensor, bool forArgument) {
  bool isInManual = !state.scope.manualAxes.empty();
  if (chance(7) && !isInManual)
    return placements(tensor);
  std::vector<Strings> axes(tensor.rank());
  Strings pending, replicated, splits;
  // Open dimensions are not cut by rows, and not `local`.
  bool mayBeOpen = chance(20);
  bool mayPend = chance(pendingPercent);
  for (const string &axis : shuffledAxes()) {
    if (mayPend && chance(60))
      pending.push_back(axis);
    else if (tensor.rank() > 0 && chance(78))
      axes[between(0, tensor.rank() - 1)].push_back(axis);
    else if (chance(30))
      replicated.push_back(axis);
  }
  bool mayBeOffsets = tensor.element == "i32" || tensor.element == "i64";
  bool hasOwners = false;
  for (int64_t dim : iota(tensor.rank())) {
    if (axes[dim].empty()) {
      splits.emplace_back(chance(mayBeOpen ? 70 : 20) ? "?" : "{}");
      continue;
    }
    bool hasOwner = !mayBeOpen && !isInManual && chance(7);
    hasOwners |= hasOwner;
    // Every axis, and every part of one, has these coordinates.
    if (hasOwner)
      axes[dim][0] +=
          std::ranges::count(mesh, 1) > 0 || chance(50) ? " = 0" : " = 1";
    string &split = splits.emplace_back(this->split(axes[dim], mayBeOpen));
    if (mayBeOpen || hasOwner)
      continue;
    int64_t size = tensor.shape[dim].size;
    bool fenceposts =
        size > 0 && chance(mayBeOffsets && tensor.rank() == 1 ? 25 : 3);
    for (const Cut &cut : state.scope.cuts) {
      if (cut.total == size - (fenceposts ? 1 : 0) &&
          (cut.isArgument ? !isInManual : !forArgument) && chance(60)) {
        split += " by " + cut.name;
        break;
      }
    }
    split += fenceposts ? " fenceposts" : "";
  }
  string rest;
  if (!pending.empty())
    rest = format(", partial $0 {$1}", {pendingKind(tensor.element), pending});
  else if (mayBeOffsets && !mayBeOpen && !hasOwners && !axes.empty() &&
           !axes.back().empty() &&
           chance(splits.back().ends_with("posts") ? 60 : 8))
    rest = format(", local {$0}", {axes.back()});
  if (!replicated.empty())
    rest += format(", replicated {$0}", {replicated});
  return format("#serrate.sharding<@mesh, [$0]$1>", {splits, rest});
}

/// Now and then a constraint, a barrier, or a group with tensors of its shape.
Tensor Builder::annotateAgain(const Tensor &tensor) {
  if (chance(8)) {
    int64_t id = nextName++;
    write("serrate.sharding_group $0 id $1 : $2", {tensor, id, tensor.type()});
    for (const Tensor &other : state.scope.tensors)
      if (other.shape == tensor.shape && chance(70))
        write("serrate.sharding_group $0 id $1 : $2",
              {other, id, other.type()});
  }
  if (chance(4))
    return define(tensor.shape, tensor.element, tensor.bound,
                  "serrate.propagation_barrier $0 allow $1 : $T",
                  {tensor, oneOf<string>({"none", "forward", "backward"})});
  return chance(15) ? constrain(tensor) : tensor;
}

string Builder::annotation(const Tensor &tensor, bool forArgument) {
  if (!chance(annotatesRarely ? 8 : forArgument ? 72 : 50))
    return "";
  return " {serrate.sharding = " + sharding(tensor, forArgument) + "}";
}

void Builder::addSteps(int64_t count, const Steps &only) {
  static const std::vector<Steps> families = {
      getStructuredSteps(), getStructuredSteps(), getStructuredSteps(),
      getReshapingSteps(),  getReshapingSteps(),  getReshapingSteps(),
      getIndexingSteps(),   getJaggedSteps(),     getControlFlowSteps(),
      getManualSteps(),     getSortingSteps(),    getTableSteps()};
  bool wasSound = isSound;
  for (int64_t tries = 0; count > 0 && tries < 100; ++tries) {
    State before = state;
    isSound = true;
    bool staysJagged = !state.scope.rows.empty() && chance(45);
    oneOf(!only.empty() ? only
          : staysJagged ? getJaggedSteps()
                        : oneOf(families))(*this);
    if (isSound)
      --count;
    else
      state = before;
  }
  isSound = wasSound;
}

static bool isUsed(const string &body, const string &name) {
  for (size_t at = 0; (at = body.find(name, at)) != string::npos;) {
    at += name.size();
    if (!std::isdigit(body[at]) && body.compare(at, 2, " =") != 0)
      return true;
  }
  return false;
}

Program Builder::finish() {
  std::vector<Tensor> results = state.last;
  for (const Tensor &tensor : state.scope.tensors)
    if (!isUsed(state.body, tensor.name) || chance(6) ||
        &tensor == &state.scope.tensors.back())
      results.push_back(tensor);
  return assemble(results, /*mayPend=*/true);
}

Program Builder::finishWith(const Tensor &result) {
  return assemble({result}, /*mayPend=*/false);
}

Program Builder::assemble(const std::vector<Tensor> &results, bool mayPend) {
  Strings axes, names, types, annotated;
  for (int64_t axis : iota(std::ssize(mesh)))
    axes.push_back(format("$0 = $1", {axisName(axis), mesh[axis]}));
  for (const Tensor &result : results) {
    names.push_back(result.name);
    types.push_back(result.type());
    string attributes = annotation(result, false);
    if (!mayPend && isPending(attributes))
      attributes.clear();
    if (state.updates.contains(result.name))
      attributes = (attributes.empty()
                        ? " {"
                        : attributes.substr(0, attributes.size() - 1) + ", ") +
                   "serrate.updates = " + state.updates[result.name] + "}";
    annotated.push_back(result.type() + attributes);
  }
  state.program.text =
      format("serrate.mesh @mesh <$0>\n$1func.func @main($2) -> ($3) {\n$4"
             "  return $5 : $6\n}\n",
             {axes, state.functions, state.arguments, annotated, state.body,
              names, types});
  Strings target;
  if (chance(10)) {
    Strings all{R"("all_reduce")", R"("reduce_scatter")", R"("all_gather")",
                R"("all_to_all")", R"("exchange")"};
    Numbers allowed = shuffled(std::ssize(all));
    allowed.resize(between(1, 3));
    target.push_back(format("collectives = [$0]", {select(all, allowed)}));
  }
  if (state.balances || chance(25))
    target.emplace_back("balance");
  if (!target.empty())
    state.program.text =
        format("module attributes {serrate.target = {$0}} {\n$1}\n",
               {target, state.program.text});
  return state.program;
}

Program generate(uint64_t seed) {
  Builder builder(seed);
  builder.addSteps(builder.oneOf<int64_t>({1, 2, 2, 3, 3, 4, 5, 6, 9}));
  return builder.finish();
}

} // namespace serrate::fuzz
