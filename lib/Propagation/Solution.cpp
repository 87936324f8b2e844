//===- Solution.cpp - One set of decisions for a graph --------------------===//

#include "Propagation/Solution.h"

#include "IR/DeclaredRule.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace serrate {

void Solution::setChoice(const Node &node, Choice choice) {
  choices[graph->idOf(node)] = choice;
  if (node.isJagged)
    for (const TensorRule &tensor : llvm::concat<const TensorRule>(
             node.rule->operands, node.rule->results))
      serrate::apply(*node.rule, tensor, *choice.assignment, false,
                     [&](unsigned operand, StringAttr within) {
                       return cuts.getName(node.op->getOperand(operand),
                                           within);
                     });
  for (const TensorNode &result : graph->resultsOf(node))
    setLayout(result, getResultLayout(node, result, choice));
}

void Solution::addCopies(const Node &node) {
  // Each copy is weighed as the source of each other, so few are kept.
  constexpr size_t maxCopies = 8;
  auto add = [&](const TensorNode &source, Layout copy) {
    auto &known = copies[graph->idOf(source)];
    if (copy != layoutOf(source) && known.size() < maxCopies &&
        !llvm::is_contained(known, copy))
      known.push_back(copy);
  };
  for (const Use &use : graph->usesOf(node))
    if (!use.isShapeOnly())
      forEachSource(graph->tensorOf(use), shownNeedOf(node, use), add);
}

void Solution::clearCopies() {
  for (auto &known : copies)
    known.clear();
}

Layout Solution::apply(const Node &node, const TensorRule &tensor,
                       Layout assignment, bool isResult) const {
  if (!node.isJagged)
    return graph->layouts.apply(*node.rule, tensor, assignment, isResult);
  return graph->layouts.get(serrate::apply(
      *node.rule, tensor, *assignment, isResult,
      [&](unsigned operand, StringAttr within) {
        return cuts.foreseeName(node.op->getOperand(operand), within);
      }));
}

Layout Solution::getNeed(const Node &node, const Use &use,
                         Layout assignment) const {
  if (!use.rule)
    return graph->layouts.whole(graph->tensorOf(use).getRank());
  if (use.rule->shapeOnly)
    return layoutOf(graph->tensorOf(use));
  return apply(node, *use.rule, assignment, false);
}

Layout Solution::getResultLayout(const Node &node, const TensorNode &result,
                                 Choice choice) const {
  if (choice.strategy)
    choice.assignment = graph->layouts.get(
        dropResolved(*node.rule, choice.strategy, Graph::ruleOf(node, result),
                     *choice.assignment));
  return apply(node, Graph::ruleOf(node, result), choice.assignment, true);
}

Choice Solution::getDeferredChoice(const TensorNode &tensor,
                                   Layout layout) const {
  Layouts &known = graph->layouts;
  const Rule &rule = *graph->nodes[tensor.producer].rule;
  Layout assignment = known.suggest(rule, rule.results[0], layout);
  if (!tensor.isConstant)
    return {assignment};
  // A constant is made whole unless each device can make a box around its own.
  Layout made = known.apply(rule, rule.results[0], assignment, true);
  bool isFree = known.getCost(tensor.type, made, layout) == 0;
  return {isFree ? assignment : known.whole(rule.factors.size())};
}

void Solution::forEachSource(
    const TensorNode &tensor, Layout layout,
    function_ref<void(const TensorNode &, Layout)> visit) const {
  if (!tensor.isDeferred())
    return visit(tensor, layout);
  if (tensor.isConstant)
    return;
  const Node &node = graph->nodes[tensor.producer];
  Layout assignment = getDeferredChoice(tensor, layout).assignment;
  for (const Use &use : graph->usesOf(node))
    if (!graph->tensorOf(use).isConstant)
      forEachSource(graph->tensorOf(use), getNeed(node, use, assignment),
                    visit);
}

/// The cheapest reshard from any of `sources`, or from `own`.
static double getCheapest(Layouts &layouts, SizedType type, Layout own,
                          ArrayRef<Layout> sources, Layout to) {
  double cost = layouts.getCost(type, own, to);
  for (Layout source : sources)
    cost = std::min(cost, layouts.getCost(type, source, to));
  return cost;
}

double Solution::getCost(const TensorNode &tensor, Layout layout) const {
  if (tensor.isConstant || layoutOf(tensor) == layout)
    return 0;
  if (!tensor.isDeferred())
    return getCheapest(graph->layouts, tensor.type, layoutOf(tensor),
                       copiesOf(tensor), layout);
  const Node &node = graph->nodes[tensor.producer];
  Choice choice = getDeferredChoice(tensor, layout);
  double cost = graph->layouts.getCost(
      tensor.type, getResultLayout(node, tensor, choice), layout);
  for (const Use &use : graph->usesOf(node))
    cost +=
        getCost(graph->tensorOf(use), getNeed(node, use, choice.assignment));
  return cost;
}

namespace {

/// What a rule gets to know of a choice, to say what it costs.
class WeighedChoice final : public Candidate {
public:
  WeighedChoice(const Solution &solution, const Node &node, Choice choice)
      : solution(solution), graph(solution.getGraph()), node(node),
        choice(choice) {}

  StringRef getStrategy() const override { return nameOf(choice.strategy); }
  const Split &getSplit(unsigned factor) const override {
    return choice.assignment->dims[factor];
  }
  ArrayRef<int64_t> getShape(Value tensor) const override {
    return find(tensor).type.planned.getShape();
  }
  double getShardBytes(Value tensor) const override {
    const Use *use = findUse(tensor);
    Layout layout = use ? solution.getNeed(node, *use, choice.assignment)
                        : solution.getResultLayout(node, find(tensor), choice);
    return serrate::getShardBytes(find(tensor).type, layout->dims);
  }
  bool hasWhole(Value operand, unsigned dim) const override {
    Layout layout = solution.layoutOf(find(operand));
    return layout->dims[dim].isWhole() && layout->partial.empty();
  }

private:
  /// An op may have thousands of operands, and its rule asks of them in order.
  const Use *findUse(Value tensor) const {
    ArrayRef<Use> uses = graph.usesOf(node);
    for (size_t tries = 0; tries < uses.size(); ++tries) {
      if (uses[next].operand->get() == tensor)
        return &uses[next];
      next = (next + 1) % uses.size();
    }
    return nullptr;
  }
  const TensorNode &find(Value tensor) const {
    for (const TensorNode &result : graph.resultsOf(node))
      if (result.value == tensor)
        return result;
    return graph.tensorOf(*findUse(tensor));
  }

  const Solution &solution;
  const Graph &graph;
  const Node &node;
  Choice choice;
  mutable size_t next = 0;
};

} // namespace

StrategyCosts Solution::getOwnCosts(const Node &node, Choice choice) const {
  StrategyCosts costs;
  // A contraction with strategies may even out its work under the plain one.
  if (!choice.strategy &&
      (node.rule->work != Work::Contraction || node.rule->strategies.empty()) &&
      !graph->layouts.crossesShards(*node.rule, choice.assignment))
    return costs;
  estimateCosts(node.op, *node.rule, WeighedChoice(*this, node, choice), costs);
  return costs;
}

double countRuns(Region *region) {
  constexpr double unknownTrips = 8;
  double runs = 1;
  for (; !isa<func::FuncOp>(region->getParentOp());
       region = region->getParentRegion())
    if (auto loop = dyn_cast<LoopLikeOpInterface>(region->getParentOp())) {
      std::optional<APInt> trips = loop.getStaticTripCount();
      runs *= trips ? std::max(trips->roundToDouble(), 1.0) : unknownTrips;
    }
  return runs;
}

int64_t countSharingDevices(const Sharding &assignment) {
  SmallVector<Axis, 4> used;
  for (const Split &split : assignment.dims)
    for (Axis axis : split.getDividingAxes())
      if (!llvm::is_contained(used, axis))
        used.push_back(axis);
  return getGroupSize(used);
}

double Solution::getTotalCost() const {
  double cost = 0;
  for (const TensorNode &tensor : graph->tensors)
    for (auto [position, copy] : llvm::enumerate(copiesOf(tensor)))
      cost += getCheapest(graph->layouts, tensor.type, layoutOf(tensor),
                          copiesOf(tensor).take_front(position), copy) *
              countRuns(Value(tensor.value).getParentRegion());
  for (const Node &node : graph->nodes)
    if (choiceOf(node).assignment)
      if (StrategyCosts own = getOwnCosts(node, choiceOf(node));
          !own.sends.empty())
        cost += graph->model.sends(own).weightedBytes *
                countRuns(node.op->getParentRegion());
  return cost;
}

} // namespace serrate
