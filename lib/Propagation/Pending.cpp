//===- Pending.cpp - Reductions that are resolved late --------------------===//

#include "Propagation/Pending.h"

#include "Sharding/Halves.h"

using namespace mlir;

namespace serrate {

/// Whether this is the only use of a pending tensor. Passing one into a loop
/// would resolve it on every iteration.
static bool maySink(const Solution &solution, const Node &node,
                    const Use &use) {
  const TensorNode &tensor = solution.getGraph().tensorOf(use);
  return !solution.layoutOf(tensor)->partial.empty() && tensor.useCount == 1 &&
         use.rule && !use.rule->shapeOnly &&
         Value(tensor.value).getParentBlock() == node.op->getBlock();
}

Layout getPendingNeed(const Solution &solution, const Node &node,
                      const Use &use, Choice choice) {
  const Graph &graph = solution.getGraph();
  Layout taken = choice.assignment;
  Layout need = solution.getNeed(node, use, taken);
  if (!taken->partial.empty() && !graph.tensorOf(use).isConstant &&
      solution.hints.pendingSums.contains(graph.idOf(node)))
    return graph.layouts.get({need->dims, taken->partial});
  if (!maySink(solution, node, use))
    return need;
  Layout have = solution.layoutOf(graph.tensorOf(use));
  if (use.rule->accumulator)
    taken = solution.getResultLayout(node, graph.resultsOf(node)[0], choice);
  if (taken->partial.empty() || taken->combiner != have->combiner)
    return need;
  Sharding pending = *need;
  for (Axis axis : taken->partial)
    if (llvm::is_contained(have->partial, axis))
      pending.partial.push_back(axis);
  if (!pending.partial.empty())
    pending.combiner = taken->combiner;
  return graph.layouts.get(pending);
}

static double getHeldBytes(const TensorNode &tensor, const Sharding &sharding) {
  return getShardBytes(getHeldType(tensor.type.planned, sharding));
}

/// Whether a split of `factor` stays free through the next few ops, each the
/// only user of the one before, until one's result has at most `bytes`.
static bool soonShrinksTo(const Graph &graph, const Node *node, unsigned factor,
                          double bytes) {
  constexpr int maxOps = 8;
  for (int step = 0; step < maxOps; ++step) {
    const TensorNode &result = graph.resultOf(*node);
    if (node->rule->factors[factor].kind > FactorKind::Reduced)
      return false;
    if (getShardBytes(result.type) <= bytes)
      return true;
    ArrayRef<DimRule> dims = Graph::ruleOf(*node, result).dims;
    size_t dim = llvm::find(dims, DimRule(factor)) - dims.begin();
    if (dim == dims.size() || result.useCount != 1)
      return false;
    node = &graph.nodes[result.lastUser];
    if (node->kind != Node::Ruled || node->resultCount != 1)
      return false;
    const Use &use = *llvm::find_if(graph.usesOf(*node), [&](const Use &use) {
      return &graph.tensorOf(use) == &result && !use.isShapeOnly();
    });
    if (!use.rule || use.rule->dims[dim].factors.size() != 1 ||
        use.rule->dims[dim].rowsOf >= 0)
      return false;
    factor = use.rule->dims[dim].factors[0];
  }
  return false;
}

/// In `sum(pending * x)`, the terms can't be multiplied by an unknown `x`. But
/// a reduce-scatter resolves them for half the bytes of an all-reduce, and the
/// split that it leaves costs little to undo after the sum.
static Layout scatterPending(const Graph &graph, const Node &node,
                             Layout assignment, ArrayRef<Axis> axes) {
  const TensorNode &result = graph.resultOf(node);
  double smallEnough = getShardBytes(result.type) / 4;
  for (auto [position, dim, size] : llvm::enumerate(
           Graph::ruleOf(node, result).dims, result.type.type.getShape())) {
    if (dim.factors.size() != 1 || dim.rowsOf >= 0 ||
        (result.wish.layout && !result.wish.layout->dims[position].undecided))
      continue;
    Sharding trial = *assignment;
    Split &split = trial.dims[dim.factors[0]];
    llvm::append_range(split.axes, axes);
    // The example of a dynamic size need not divide, if it fills the devices.
    int64_t pieces = getGroupSize(split.axes);
    bool isEven = ShapedType::isDynamic(size)
                      ? result.type.planned.getDimSize(position) >= pieces
                      : size % pieces == 0;
    if (split.isChunked() && isEven &&
        soonShrinksTo(graph, &node, dim.factors[0], smallEnough))
      return graph.layouts.legalize(*node.rule, graph.layouts.get(trial));
  }
  return nullptr;
}

Layout sinkPending(const Solution &solution, const Node &node,
                   Layout assignment) {
  const Graph &graph = solution.getGraph();
  if (node.rule->work == Work::Contraction || node.resultCount != 1)
    return nullptr;
  Sharding sunk = *assignment;
  SmallVector<unsigned> operands;
  double bytes = 0;
  for (const Use &use : graph.usesOf(node)) {
    if (!maySink(solution, node, use) || use.rule->accumulator)
      continue;
    Layout have = solution.layoutOf(graph.tensorOf(use));
    if (operands.empty()) {
      sunk.partial = have->partial;
      sunk.combiner = have->combiner;
    }
    llvm::erase_if(sunk.partial, [&](Axis axis) {
      return assignment->uses(axis) || have->combiner != sunk.combiner ||
             !llvm::is_contained(have->partial, axis);
    });
    operands.push_back(use.operand->getOperandNumber());
    bytes += getHeldBytes(graph.tensorOf(use), *have);
  }
  if (sunk.partial.empty() || getHeldBytes(graph.resultOf(node), sunk) > bytes)
    return nullptr;
  if (passesPendingSafely(node.op, *node.rule, sunk.combiner, operands))
    return graph.layouts.get(sunk);
  return passesPending(node.op, *node.rule, sunk.combiner, operands)
             ? scatterPending(graph, node, assignment, sunk.partial)
             : nullptr;
}

Layout addHintedPending(const Solution &solution, const Node &node,
                        Layout assignment) {
  const Graph &graph = solution.getGraph();
  Layout hint = solution.hints.pendingSums.lookup(graph.idOf(node));
  if (!hint)
    return assignment;
  if (llvm::none_of(graph.usesOf(node), [&](const Use &use) {
        Layout have = solution.layoutOf(graph.tensorOf(use));
        return have->partial == hint->partial &&
               have->combiner == Combiner::Sum;
      }))
    return assignment->combiner == Combiner::Sum
               ? assignment
               : graph.layouts.resolved(assignment);
  Sharding pending{{}, hint->partial};
  auto isFree = [&](Axis axis) { return !pending.uses(axis); };
  SmallVector<Split, 4> dims = assignment->dims;
  for (Split &split : dims)
    if (!llvm::all_of(split.axes, isFree))
      split = {llvm::filter_to_vector<2>(split.axes, isFree)};
  pending.dims = dims;
  return graph.layouts.get(pending);
}

} // namespace serrate
