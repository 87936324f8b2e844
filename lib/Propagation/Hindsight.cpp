//===- Hindsight.cpp - What one round of sweeps teaches the next ----------===//

#include "Propagation/Hindsight.h"

#include "Propagation/Choose.h"

using namespace mlir;

namespace serrate {

static bool startByRows(Graph &graph, Node &node, unsigned dim,
                        const Split &split) {
  if (node.choice || !node.pin->dims[dim].undecided ||
      !graph.resultsOf(node)[0].layout->dims[dim].isWhole())
    return false;
  Sharding start = Sharding::replicated(node.pin->dims.size());
  start.dims[dim] = split;
  node.choice = graph.layouts.get(start);
  return true;
}

bool cutArgumentsByRows(Graph &graph) {
  bool changed = false;
  DenseMap<int, std::pair<unsigned, Split>> byRows;
  for (Node &node : llvm::reverse(graph.nodes)) {
    auto found = byRows.find(node.firstResult);
    std::optional<std::pair<unsigned, Split>> wanted;
    if (node.resultCount > 0 && found != byRows.end())
      wanted = found->second;
    if (node.kind == Node::Argument && wanted)
      changed |= startByRows(graph, node, wanted->first, wanted->second);
    for (const Use &use : graph.usesOf(node)) {
      if (use.isShapeOnly())
        continue;
      for (auto [dim, split] : llvm::enumerate(
               use.need ? ArrayRef(use.need->dims) : ArrayRef<Split>()))
        if (split.rows && graph.cuts.isAvailable(split.rows, nullptr))
          byRows[use.tensor] = {dim, split};
      if (!wanted || !use.rule || wanted->second.fenceposts)
        continue;
      const DimRule &made =
          Graph::ruleOf(node, graph.resultsOf(node)[0]).dims[wanted->first];
      const auto *same = llvm::find(use.rule->dims, made);
      if (same != use.rule->dims.end() && made.factors.size() == 1 &&
          made.rowsOf < 0 &&
          node.rule->factors[made.factors[0]].kind == FactorKind::Parallel)
        byRows.try_emplace(use.tensor, same - use.rule->dims.begin(),
                           wanted->second);
    }
  }
  return changed;
}

bool proposeLeadingSplits(Graph &graph, bool enable) {
  graph.keepsLeadingSplits =
      enable && llvm::any_of(graph.nodes, [&](const Node &node) {
        return node.kind == Node::Ruled && !graph.isDeferred(node) &&
               dropsLeadingSplit(graph, node, node.choice);
      });
  return graph.keepsLeadingSplits;
}

bool proposeLandings(Graph &graph, bool enable) {
  if (enable)
    graph.listCopies();
  bool found = false;
  for (TensorNode &tensor : graph.tensors) {
    tensor.landing = nullptr;
    if (!enable || tensor.layout->partial.empty())
      continue;
    auto scatters = [&](Layout need) {
      return need->partial.empty() && graph.cuts.isAvailable(*need, nullptr) &&
             llvm::all_of(tensor.layout->partial,
                          [&](Axis axis) { return need->uses(axis); });
    };
    const auto *split = llvm::find_if(tensor.copies, scatters);
    if (split == tensor.copies.end() || llvm::all_of(tensor.copies, scatters))
      continue;
    tensor.landing = *split;
    found = true;
  }
  return found;
}

/// Whether the op adds its operands up, in the block that makes them.
static bool isSum(Graph &graph, const Node &node) {
  if (node.kind != Node::Ruled || node.resultCount != 1 ||
      node.rule->work != Work::Cheap || graph.isDeferred(node))
    return false;
  SmallVector<unsigned> operands;
  for (const Use &use : graph.usesOf(node)) {
    if (!use.rule)
      return false;
    if (!graph.tensors[use.tensor].isConstant)
      operands.push_back(use.operand->getOperandNumber());
  }
  return operands.size() > 1 &&
         passesPendingSafely(node.op, *node.rule, Combiner::Sum, operands);
}

bool proposeLifts(Graph &graph, bool enable) {
  // For a tensor, the pending one that a later sum adds to it and resolves.
  DenseMap<int, Layout> addedLater;
  bool found = false;
  for (Node &node : llvm::reverse(graph.nodes)) {
    node.lift = nullptr;
    if (!enable || node.resultCount != 1 || graph.isDeferred(node))
      continue;
    Layout resolvedHere = nullptr;
    for (const Use &use : graph.usesOf(node))
      if (const TensorNode &operand = graph.tensors[use.tensor];
          !operand.layout->partial.empty() && operand.useCount == 1 &&
          operand.layout->combiner == Combiner::Sum && use.need &&
          use.need->partial.empty())
        resolvedHere = operand.layout;
    Layout later = addedLater.lookup(node.firstResult);
    if (!(resolvedHere || later) || !isSum(graph, node))
      continue;
    node.lift = later;
    found |= later && resolvedHere && later->partial == resolvedHere->partial;
    for (const Use &use : graph.usesOf(node))
      if (graph.tensors[use.tensor].useCount == 1)
        addedLater[use.tensor] = resolvedHere ? resolvedHere : later;
  }
  return found;
}

bool proposeStarts(Graph &graph, bool enable) {
  bool found = false;
  for (Node &node : graph.nodes) {
    if (node.kind != Node::Argument)
      break;
    TensorNode &argument = graph.resultsOf(node)[0];
    Layout wanted = argument.wish;
    if (!wanted && !argument.copies.empty())
      wanted = argument.copies.front();
    node.proposal = nullptr;
    if (!enable || !wanted || argument.layout == node.pin ||
        !graph.cuts.isAvailable(*wanted, nullptr))
      continue;
    Sharding open = *argument.layout;
    for (auto [split, pinned] : llvm::zip(open.dims, node.pin->dims))
      split.undecided = pinned.undecided && split.isWhole();
    Layout start = graph.layouts.fill(graph.layouts.get(open), wanted);
    if (start != argument.layout) {
      node.proposal = start;
      found = true;
    }
  }
  return found;
}

double countBytes(Graph &graph) {
  graph.listCopies();
  double bytes = 0;
  for (const TensorNode &tensor : graph.tensors) {
    for (auto [position, copy] : llvm::enumerate(tensor.copies)) {
      double cost =
          graph.layouts.bytesSent(tensor.getType(), tensor.layout, copy);
      for (Layout earlier : ArrayRef(tensor.copies).take_front(position))
        cost = std::min(
            cost, graph.layouts.bytesSent(tensor.getType(), earlier, copy));
      bytes += cost;
    }
  }
  return bytes;
}

} // namespace serrate
