//===- Sweeps.cpp - Deciding every layout in linear time ------------------===//

#include "Propagation/Sweeps.h"

#include "Propagation/Choose.h"
#include "Propagation/ManualRegions.h"
#include "Propagation/Pending.h"
#include "Propagation/Revisions.h"

#include "llvm/ADT/Statistic.h"

#define DEBUG_TYPE "serrate-propagate"

ALWAYS_ENABLED_STATISTIC(numRounds, "Rounds of sweeps over a function");

using namespace mlir;

namespace serrate {
namespace {

/// One sweep in each direction.
class Round {
public:
  Round(Solution &solution, bool isLast)
      : solution(solution), graph(solution.getGraph()), layouts(graph.layouts),
        demands(graph.tensors.size()), flows(graph.flows.size()),
        isLast(isLast) {}

  /// Returns whether a loop's body has changed the layout of what it carries,
  /// or a member that of its group.
  bool run() {
    solution.clearCopies();
    for (const Node &node : graph.nodes)
      decide(node);
    for (const Node &node : llvm::reverse(graph.nodes))
      if (!onlyChecks(node))
        refine(node);
    for (const Node &node : graph.nodes)
      if (onlyChecks(node))
        decide(node);
    return hintsChanged;
  }

private:
  struct FlowState {
    /// Null until the first target is reached.
    Layout layout = nullptr;
    /// What the sources before that have.
    Layout offer = nullptr;
  };

  void setChoice(const Node &node, Choice choice) {
    solution.setChoice(node, choice);
    for (const Use &use : graph.usesOf(node))
      solution.setNeed(use, getPendingNeed(solution, node, use, choice));
  }

  void setLayout(const Node &node, Layout layout) {
    for (const Use &use : graph.usesOf(node))
      solution.setNeed(use, layout);
    for (const TensorNode &result : graph.resultsOf(node))
      solution.setLayout(result, layout);
  }

  /// For a node with an annotation, of which `layout` is a way to fill it.
  void setAnnotatedLayout(const Node &node, Layout layout) {
    if (node.role.group != none)
      hintsChanged |= std::exchange(solution.hints.groups[node.role.group],
                                    layout) != layout;
    if (!node.isBorder())
      return setLayout(node, layout);
    Layout before = keepEvenAtBorder(graph, node, layout);
    Layout after = toBody(graph, node, before);
    if (node.kind == Node::ManualExit)
      std::swap(before, after);
    solution.setNeed(graph.uses[node.firstUse], before);
    solution.setLayout(graph.resultOf(node), after);
  }

  /// The layout of a node's operand or result, as its annotation would put it.
  /// Only chunks pass into a manual region or from one tensor to another.
  Layout toAnnotated(const Node &node, Layout layout, bool ofResult) {
    if (node.kind == (ofResult ? Node::ManualEntry : Node::ManualExit))
      return toOutside(graph, node, layout);
    return node.isBorder() || node.role.group != none ? layouts.chunked(layout)
                                                      : layout;
  }

  /// The annotation, with what earlier priorities and its group have added.
  Layout getOpenLayout(const Node &node) {
    Layout open = node.annotation;
    if (Layout floor = solution.floorOf(node))
      open = layouts.fill(open, floor, /*keepOpen=*/true);
    if (Layout shared = solution.hints.groups.lookup(node.role.group))
      open = isLast ? shared
                    : layouts.fill(open, layouts.opened(shared),
                                   /*keepOpen=*/true);
    return open;
  }

  /// Drops the jagged cuts that are unknown before `op`.
  Layout availableAt(Layout layout, Operation *op, bool keepAxes) {
    if (solution.cuts.isAvailable(*layout, op))
      return layout;
    Sharding known{layout->dims};
    for (Split &split : known.dims)
      if (split.rows && !solution.cuts.isAvailable(split.rows, op))
        split = keepAxes ? Split{split.axes} : Split{};
    return layouts.get(known);
  }

  //===--------------------------------------------------------------------===//
  // Forward
  //===--------------------------------------------------------------------===//

  void decideFlowSource(const Node &node) {
    FlowState &flow = flows[node.flow];
    const TensorNode &source = graph.operandOf(node);
    Layout have = availableAt(layouts.resolved(solution.layoutOf(source)),
                              graph.flows[node.flow].op, true);
    if (!flow.layout) {
      flow.offer = flow.offer ? layouts.extend(flow.offer, have) : have;
    } else if (have != layouts.resolved(flow.layout) && !source.isConstant) {
      // After the first round a layout only gets finer, so that rounds end.
      Layout &hint = solution.hints.carried[node.flow];
      Layout finer = hint ? layouts.extend(hint, have) : have;
      hintsChanged |= std::exchange(hint, finer) != finer;
    }
  }

  void decideFlowTarget(const Node &node) {
    FlowState &flow = flows[node.flow];
    const FlowNode &carrier = graph.flows[node.flow];
    if (!flow.layout)
      flow.layout = solution.hints.carried.lookup(node.flow);
    if (!flow.layout) {
      Layout wish = graph.tensors[carrier.target].wish.layout;
      flow.layout =
          wish ? layouts.extend(flow.offer, availableAt(wish, carrier.op, true))
               : flow.offer;
    }
    if (Layout floor = solution.floorOf(node))
      flow.layout = layouts.fill(floor, flow.layout);
    if (Layout pending = solution.hints.carriedPending.lookup(node.flow);
        pending && !flow.layout->local &&
        llvm::none_of(pending->partial,
                      [&](Axis axis) { return flow.layout->uses(axis); }))
      flow.layout =
          layouts.get({flow.layout->dims, pending->partial, pending->combiner});
    setLayout(node, flow.layout);
  }

  void decide(const Node &node) {
    switch (node.kind) {
    case Node::Argument: {
      Layout start = solution.hints.starts.lookup(graph.idOf(node));
      return setLayout(node,
                       start ? start : layouts.closed(getOpenLayout(node)));
    }
    case Node::FlowSource:
      return decideFlowSource(node);
    case Node::FlowTarget:
      return decideFlowTarget(node);
    case Node::Binder:
      return setLayout(node, solution.layoutOf(graph.operandOf(node)));
    case Node::Annotated:
    case Node::ManualEntry:
    case Node::ManualExit: {
      const TensorNode &operand = graph.operandOf(node);
      Layout offer = node.role.passesForward ? solution.offerOf(operand)
                                             : layouts.whole(operand.getRank());
      setAnnotatedLayout(
          node, layouts.fill(getOpenLayout(node),
                             toAnnotated(node, offer, /*ofResult=*/false)));
      break;
    }
    case Node::Opaque:
      for (const Use &use : graph.usesOf(node))
        solution.setNeed(use, solution.getNeed(node, use, nullptr));
      for (const TensorNode &result : graph.resultsOf(node))
        solution.setLayout(result, layouts.whole(result.getRank()));
      break;
    case Node::Ruled:
      if (graph.isDeferred(node))
        return offerDeferred(solution, node);
      setChoice(node, choose(solution, node));
      break;
    }
    solution.addCopies(node);
  }

  //===--------------------------------------------------------------------===//
  // Backward
  //===--------------------------------------------------------------------===//

  Layout &demandOf(const TensorNode &tensor) {
    return demands[graph.idOf(tensor)];
  }

  /// Splits more of the parallel factors, as far as `demand` does.
  Layout refineFor(const Node &node, const TensorNode &result, Layout demand) {
    const Rule &rule = *node.rule;
    Layout wanted = layouts.project(rule, Graph::ruleOf(node, result), demand);
    auto [current, strategy] = solution.choiceOf(node);
    for (auto [index, factor] : llvm::enumerate(rule.factors)) {
      const Split &split = wanted->dims[index];
      if (factor.kind != FactorKind::Parallel ||
          split.axes.size() <= current->dims[index].axes.size() ||
          crossesShards(rule, index, split))
        continue;
      Sharding only = Sharding::replicated(rule.factors.size());
      only.dims[index] = split;
      Layout trial = layouts.merge(current, layouts.get(only));
      if (!trial || layouts.legalize(rule, trial) != trial)
        continue;
      Layout before =
          solution.getResultLayout(node, result, {current, strategy});
      Layout after = solution.getResultLayout(node, result, {trial, strategy});
      if (llvm::all_of(llvm::seq(after->dims.size()), [&](size_t dim) {
            return before->dims[dim] == after->dims[dim] ||
                   (isPrefix(before->dims[dim], after->dims[dim]) &&
                    isPrefix(after->dims[dim], demand->dims[dim]));
          }))
        current = trial;
    }
    return current;
  }

  void refineRuled(const Node &node) {
    Choice choice = solution.choiceOf(node);
    Layout agreed = nullptr;
    for (const TensorNode &result : graph.resultsOf(node)) {
      if (!demandOf(result))
        continue;
      if (demandOf(result) == solution.layoutOf(result))
        return;
      Layout demand = availableAt(demandOf(result), node.op, false);
      Layout &refined = refinements[{&Graph::ruleOf(node, result),
                                     choice.assignment, demand}];
      if (!refined || node.isJagged)
        refined = refineFor(node, result, demand);
      if (agreed && agreed != refined)
        return;
      agreed = refined;
    }
    if (!agreed || agreed == choice.assignment)
      return;
    // Its users have counted on what the strategy leaves pending.
    auto getPending = [&](Choice candidate) {
      return solution
          .getResultLayout(node, graph.resultsOf(node)[0], candidate)
          ->partial;
    };
    std::optional<Choice> finer = chooseStrategy(solution, node, agreed);
    if (finer && (finer->strategy == choice.strategy ||
                  getPending(*finer) == getPending(choice)))
      setChoice(node, *finer);
  }

  /// Splits undecided dimensions further, as far as all uses do.
  void refineAnnotated(const Node &node, Operation *at) {
    const TensorNode &result = graph.resultOf(node);
    Layout have = solution.annotatedLayoutOf(node);
    if (node.role.group != none)
      setLayout(node, have = solution.hints.groups.at(node.role.group));
    if (!demandOf(result) || demandOf(result) == solution.layoutOf(result) ||
        (node.role.group != none && isLast))
      return;
    Layout demand = toAnnotated(node, availableAt(demandOf(result), at, false),
                                /*ofResult=*/true);
    Sharding refined = *layouts.extend(have, demand, node.annotation);
    if (demand->local && node.annotation->dims.back().undecided &&
        refined.partial.empty() && refined.dims == demand->dims)
      refined.local = true;
    setAnnotatedLayout(node, layouts.get(refined));
  }

  /// Whether nothing but assertions depends on the op's results. A broadcast
  /// operand does not show where its source has moved, so can't be followed.
  bool onlyChecks(const Node &node) {
    if (node.kind != Node::Ruled || node.resultCount == 0 ||
        graph.isDeferred(node))
      return false;
    auto isDemanded = [&](const TensorNode &result) {
      return demandOf(result) != nullptr;
    };
    return llvm::none_of(graph.resultsOf(node), isDemanded) &&
           llvm::none_of(graph.usesOf(node), [&](const Use &use) {
             const TensorNode &operand = graph.tensorOf(use);
             return operand.isDeferred() && !operand.isConstant &&
                    !use.isShapeOnly();
           });
  }

  void refine(const Node &node) {
    if (node.kind == Node::Ruled && graph.isDeferred(node))
      return;
    if (node.kind == Node::Ruled)
      refineRuled(node);
    else if (node.kind == Node::Argument)
      refineAnnotated(node, nullptr);
    else if (node.annotation && node.resultCount == 1)
      refineAnnotated(node, node.op);
    else if (node.kind == Node::FlowSource)
      setLayout(node, flows[node.flow].layout);

    auto addDemand = [&](const TensorNode &tensor, Layout layout) {
      Layout &demand = demandOf(tensor);
      demand = demand ? layouts.meet(demand, layout) : layout;
    };
    for (const Use &use : graph.usesOf(node)) {
      Layout need = node.kind == Node::Binder ? demandOf(graph.resultOf(node))
                                              : solution.shownNeedOf(node, use);
      if (need && !use.isShapeOnly())
        solution.forEachSource(graph.tensorOf(use), need, addDemand);
    }
  }

  Solution &solution;
  const Graph &graph;
  Layouts &layouts;
  std::vector<Layout> demands;
  std::vector<FlowState> flows;
  /// In the last round groups stay as they are, so that their members agree.
  bool isLast;
  bool hintsChanged = false;
  DenseMap<std::tuple<const TensorRule *, Layout, Layout>, Layout> refinements;
};

} // namespace

void offerDeferred(Solution &solution, const Node &node) {
  const Graph &graph = solution.getGraph();
  const TensorNode &result = graph.resultOf(node);
  for (const Use &use : graph.usesOf(node)) {
    const TensorNode &source = graph.tensorOf(use);
    if (source.isConstant || !use.rule)
      continue;
    Layout assignment =
        graph.layouts.suggest(*node.rule, *use.rule, solution.layoutOf(source));
    return solution.setLayout(
        result, solution.getResultLayout(node, result, {assignment}));
  }
  solution.setLayout(result, graph.layouts.whole(result.getRank()));
}

void sweep(Solution &solution) {
  // A loop's body, a group or a jagged op can change where earlier values
  // start.
  constexpr int maxRounds = 6;
  bool startsChanged = true;
  for (int round = 0; startsChanged && round < maxRounds; ++round) {
    ++numRounds;
    startsChanged = Round(solution, round + 1 == maxRounds).run();
    if (!solution.cuts.empty())
      startsChanged |= cutArgumentsByRows(solution, solution.hints);
  }
  // The backward sweep has changed layouts that binders and copies had taken.
  findCopies(solution);
}

void findCopies(Solution &solution) {
  const Graph &graph = solution.getGraph();
  solution.clearCopies();
  for (const Node &node : graph.nodes) {
    if (node.kind == Node::Binder) {
      Layout layout = solution.layoutOf(graph.operandOf(node));
      solution.setNeed(graph.uses[node.firstUse], layout);
      solution.setLayout(graph.resultOf(node), layout);
    } else if (!graph.isDeferred(node)) {
      solution.addCopies(node);
    }
  }
}

} // namespace serrate
