//===- Sweeps.cpp - Deciding every layout ---------------------------------===//
//
// Backward, annotations travel as wishes. Forward, each op takes the cheapest
// sharding that its operands and its wish suggest. Backward again, a slice that
// all uses of a tensor take moves up into the op that makes it. Ops that only
// check a tensor have no say in that, and follow it afterwards.
//
//===----------------------------------------------------------------------===//

#include "Propagation/Sweeps.h"

#include "Propagation/Choose.h"
#include "Propagation/Hindsight.h"
#include "Sharding/Reshard.h"

using namespace mlir;

namespace serrate {
namespace {

class Sweeps {
public:
  explicit Sweeps(Graph &graph) : graph(graph), layouts(graph.layouts) {}

  void run() {
    for (Node &node : llvm::reverse(graph.nodes))
      passWishes(node);
    settle();
    for (auto propose :
         {proposeLeadingSplits, proposeLandings, proposeLifts, proposeStarts}) {
      if (!propose(graph, true))
        continue;
      double before = countBytes(graph);
      settle();
      if (countBytes(graph) <= before)
        continue;
      propose(graph, false);
      settle();
    }
  }

private:
  void settle() {
    // A loop's body or a jagged op can change where earlier values start.
    constexpr int maxRounds = 6;
    startsChanged = true;
    for (int round = 0; startsChanged && round < maxRounds; ++round) {
      startsChanged = false;
      for (TensorNode &tensor : graph.tensors) {
        tensor.demand = nullptr;
        tensor.copies.clear();
      }
      for (FlowState &flow : graph.flows)
        flow.layout = flow.offer = nullptr;
      for (Node &node : graph.nodes)
        decide(node);
      for (Node &node : llvm::reverse(graph.nodes))
        if (!onlyChecks(node))
          refine(node);
      for (Node &node : graph.nodes)
        if (onlyChecks(node))
          decide(node);
      if (!graph.cuts.empty())
        startsChanged |= cutArgumentsByRows(graph);
    }
  }

  TensorNode &operandOf(const Node &node) {
    return graph.tensors[graph.uses[node.firstUse].tensor];
  }

  //===--------------------------------------------------------------------===//
  // Wishes
  //===--------------------------------------------------------------------===//

  /// Earlier uses are visited later, and win.
  void addWish(TensorNode &tensor, Layout wish, int wisher, float bytes) {
    if (!wish || tensor.isConstant ||
        (wish->partial.empty() &&
         llvm::all_of(wish->dims, [](const Split &s) { return s.undecided; })))
      return;
    tensor.wish = tensor.wish ? layouts.fill(wish, tensor.wish, true) : wish;
    tensor.wisher = wisher;
    tensor.wishBytes =
        std::min(bytes, static_cast<float>(estimateBytes(tensor.getType())));
  }

  void copyWish(TensorNode &to, const TensorNode &from) {
    addWish(to, from.wish, from.wisher, from.wishBytes);
  }

  /// What a wish for a result asks of an operand.
  Layout translateWish(const Node &node, const TensorNode &result,
                       const Use &use) {
    Layout &known =
        wishes[{&Graph::ruleOf(node, result), use.rule, result.wish}];
    if (known && !node.isJagged)
      return known;
    const TensorRule &rule = Graph::ruleOf(node, result);
    llvm::SmallBitVector decided(node.rule->factors.size());
    for (auto [dim, split] : llvm::zip(rule.dims, result.wish->dims))
      for (unsigned factor : dim.factors)
        decided[factor] = !split.undecided;
    Layout assignment = layouts.legalize(
        *node.rule, layouts.project(*node.rule, rule, result.wish));
    Sharding wish = *graph.getNeed(node, use, assignment);
    for (auto [dim, split] : llvm::zip(use.rule->dims, wish.dims))
      split.undecided = split.isWhole() &&
                        (dim.factors.empty() || !decided.test(dim.factors[0]));
    return known = layouts.get(wish);
  }

  void passWishes(Node &node) {
    switch (node.kind) {
    case Node::Pinned:
      if (node.resultCount == 1)
        copyWish(operandOf(node), graph.resultsOf(node)[0]);
      return addWish(operandOf(node), node.pin,
                     static_cast<int>(&node - graph.nodes.data()), HUGE_VALF);
    case Node::Binder:
      return copyWish(operandOf(node), graph.resultsOf(node)[0]);
    case Node::FlowTarget:
      return copyWish(graph.tensors[graph.flows[node.flow].target],
                      graph.resultsOf(node)[0]);
    case Node::FlowSource:
      return copyWish(operandOf(node),
                      graph.tensors[graph.flows[node.flow].target]);
    case Node::Ruled:
      if (node.rule->work == Work::Contraction)
        return;
      for (const TensorNode &result : graph.resultsOf(node))
        for (const Use &use : graph.usesOf(node))
          if (result.wish && use.rule && !use.rule->shapeOnly &&
              !graph.tensors[use.tensor].isConstant)
            addWish(graph.tensors[use.tensor], translateWish(node, result, use),
                    result.wisher, result.wishBytes);
      return;
    default:
      return;
    }
  }

  //===--------------------------------------------------------------------===//
  // Forward
  //===--------------------------------------------------------------------===//

  void setChoice(Node &node, Layout assignment) {
    node.choice = assignment;
    for (Use &use : graph.usesOf(node))
      use.need = getPendingNeed(graph, node, use, assignment);
    for (TensorNode &result : graph.resultsOf(node))
      result.layout = graph.getResultLayout(node, result, assignment);
  }

  void setLayout(Node &node, Layout layout) {
    for (Use &use : graph.usesOf(node))
      use.need = layout;
    for (TensorNode &result : graph.resultsOf(node))
      result.layout = layout;
  }

  /// Drops the jagged cuts that are unknown before `op`.
  Layout availableAt(Layout layout, Operation *op, bool keepAxes) {
    if (graph.cuts.isAvailable(*layout, op))
      return layout;
    Sharding known{layout->dims};
    for (Split &split : known.dims)
      if (split.rows && !graph.cuts.isAvailable(split.rows, op))
        split = keepAxes ? Split{split.axes} : Split{};
    return layouts.get(known);
  }

  /// With its whole dimensions undecided.
  Layout opened(Layout layout) {
    Sharding open = *layout;
    for (Split &split : open.dims)
      split.undecided = split.isWhole();
    return layouts.get(open);
  }

  void decideFlowSource(Node &node) {
    FlowState &flow = graph.flows[node.flow];
    Layout have =
        availableAt(layouts.resolved(operandOf(node).layout), flow.op, true);
    if (!flow.layout) {
      flow.offer = flow.offer ? layouts.fill(opened(flow.offer), have) : have;
    } else if (have != flow.layout && !operandOf(node).isConstant) {
      // After the first round a layout only gets finer, so that rounds end.
      Layout hint = flow.hint ? layouts.fill(opened(flow.hint), have) : have;
      startsChanged |= hint != flow.hint;
      flow.hint = hint;
    }
  }

  void decideFlowTarget(Node &node) {
    FlowState &flow = graph.flows[node.flow];
    if (!flow.layout) {
      flow.layout = flow.hint ? flow.hint : flow.offer;
      if (Layout wish = graph.tensors[flow.target].wish; wish && !flow.hint)
        flow.layout =
            layouts.fill(opened(flow.offer), availableAt(wish, flow.op, true));
    }
    setLayout(node, flow.layout);
  }

  void decide(Node &node) {
    switch (node.kind) {
    case Node::Argument:
      if (node.proposal)
        return setLayout(node, node.proposal);
      return setLayout(
          node,
          layouts.fill(node.pin, node.choice
                                     ? node.choice
                                     : layouts.whole(node.pin->dims.size())));
    case Node::FlowSource:
      return decideFlowSource(node);
    case Node::FlowTarget:
      return decideFlowTarget(node);
    case Node::Binder:
      return setLayout(node, operandOf(node).layout);
    case Node::Pinned: {
      const TensorNode &operand = operandOf(node);
      Layout offer = operand.landing ? operand.landing : operand.layout;
      setLayout(node, layouts.fill(node.pin, offer));
      break;
    }
    case Node::Opaque:
      for (Use &use : graph.usesOf(node))
        use.need = graph.getNeed(node, use, nullptr);
      for (TensorNode &result : graph.resultsOf(node))
        result.layout = layouts.whole(result.getType().getRank());
      break;
    case Node::Ruled:
      if (graph.isDeferred(node))
        return decideDeferred(node);
      setChoice(node, chooseAssignment(graph, node));
      break;
    }
    for (const Use &use : graph.usesOf(node))
      graph.noteCopy(graph.tensors[use.tensor], use.need);
  }

  /// Only notes the layout that costs nothing, as an offer to its users.
  void decideDeferred(Node &node) {
    TensorNode &result = graph.resultsOf(node)[0];
    result.layout = layouts.whole(node.rule->results[0].dims.size());
    for (const Use &use : graph.usesOf(node)) {
      const TensorNode &source = graph.tensors[use.tensor];
      if (source.isConstant || !use.rule)
        continue;
      Layout choice = layouts.legalize(
          *node.rule, layouts.project(*node.rule, *use.rule, source.layout));
      result.layout = graph.getResultLayout(node, result, choice);
      return;
    }
  }

  //===--------------------------------------------------------------------===//
  // Backward
  //===--------------------------------------------------------------------===//

  /// Splits more of the parallel factors, as far as `demand` does.
  Layout refineFor(const Node &node, const TensorNode &result, Layout demand) {
    const Rule &rule = *node.rule;
    Layout wanted = layouts.project(rule, Graph::ruleOf(node, result), demand);
    Layout current = node.choice;
    for (auto [index, factor] : llvm::enumerate(rule.factors)) {
      const Split &split = wanted->dims[index];
      if (factor.kind != FactorKind::Parallel ||
          split.axes.size() <= current->dims[index].axes.size())
        continue;
      // An uneven reshape would have to exchange.
      if (sharesDimension(rule, index) &&
          (ShapedType::isDynamic(factor.size) ||
           factor.size % getGroupSize(split.axes) != 0))
        continue;
      Sharding only = Sharding::replicated(rule.factors.size());
      only.dims[index] = split;
      Layout trial = layouts.merge(current, layouts.get(only));
      if (!trial || layouts.legalize(rule, trial) != trial)
        continue;
      Layout before = graph.getResultLayout(node, result, current);
      Layout after = graph.getResultLayout(node, result, trial);
      if (llvm::all_of(llvm::seq(after->dims.size()), [&](size_t dim) {
            return before->dims[dim] == after->dims[dim] ||
                   (isPrefix(before->dims[dim], after->dims[dim]) &&
                    isPrefix(after->dims[dim], demand->dims[dim]));
          }))
        current = trial;
    }
    return current;
  }

  void refineRuled(Node &node) {
    Layout agreed = nullptr;
    for (const TensorNode &result : graph.resultsOf(node)) {
      if (!result.demand)
        continue;
      if (result.demand == result.layout)
        return;
      Layout demand = availableAt(result.demand, node.op, false);
      Layout &refined =
          refinements[{&Graph::ruleOf(node, result), node.choice, demand}];
      if (!refined || node.isJagged)
        refined = refineFor(node, result, demand);
      if (agreed && agreed != refined)
        return;
      agreed = refined;
    }
    if (agreed && agreed != node.choice)
      setChoice(node, agreed);
  }

  /// Splits undecided dimensions further, as far as all uses do.
  void refinePinned(Node &node, Operation *at) {
    TensorNode &result = graph.resultsOf(node)[0];
    if (!result.demand || result.demand == result.layout)
      return;
    Layout demand = availableAt(result.demand, at, false);
    Sharding open = *result.layout;
    for (auto [split, pinned] : llvm::zip(open.dims, node.pin->dims))
      if (pinned.undecided && split.isWhole())
        split.undecided = true;
    Sharding refined = *layouts.fill(layouts.get(open), demand);
    if (demand->local && node.pin->dims.back().undecided &&
        refined.partial.empty() && refined.dims == demand->dims)
      refined.local = true;
    setLayout(node, layouts.get(refined));
  }

  /// Whether nothing but assertions depends on the op's results. A broadcast
  /// operand does not show where its source has moved, so can't be followed.
  bool onlyChecks(const Node &node) {
    if (node.kind != Node::Ruled || node.resultCount == 0 ||
        graph.isDeferred(node))
      return false;
    auto isDemanded = [](const TensorNode &result) { return result.demand; };
    return llvm::none_of(graph.resultsOf(node), isDemanded) &&
           llvm::none_of(graph.usesOf(node), [&](const Use &use) {
             const TensorNode &operand = graph.tensors[use.tensor];
             return operand.deferredDepth > 0 && !operand.isConstant &&
                    !use.isShapeOnly();
           });
  }

  void refine(Node &node) {
    if (node.kind == Node::Ruled && graph.isDeferred(node))
      return;
    if (node.kind == Node::Ruled)
      refineRuled(node);
    else if (node.kind == Node::Argument)
      refinePinned(node, nullptr);
    else if (node.kind == Node::Pinned && node.resultCount == 1)
      refinePinned(node, node.op);
    else if (node.kind == Node::FlowSource)
      setLayout(node, graph.flows[node.flow].layout);

    for (const Use &use : graph.usesOf(node)) {
      Layout need = node.kind == Node::Binder ? graph.resultsOf(node)[0].demand
                                              : use.need;
      if (!need || use.isShapeOnly())
        continue;
      graph.forEachSource(graph.tensors[use.tensor], need,
                          [&](TensorNode &tensor, Layout layout) {
                            tensor.demand =
                                tensor.demand
                                    ? layouts.meet(tensor.demand, layout)
                                    : layout;
                          });
    }
  }

  Graph &graph;
  Layouts &layouts;
  bool startsChanged = false;
  DenseMap<std::tuple<const TensorRule *, const TensorRule *, Layout>, Layout>
      wishes;
  DenseMap<std::tuple<const TensorRule *, Layout, Layout>, Layout> refinements;
};

} // namespace

void decideLayouts(Graph &graph) { Sweeps(graph).run(); }

} // namespace serrate
