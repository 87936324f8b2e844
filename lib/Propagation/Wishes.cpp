//===- Wishes.cpp - Annotations that travel backward ----------------------===//

#include "Propagation/ManualRegions.h"

using namespace mlir;

namespace serrate {

/// Earlier uses are visited later, and win.
static void addWish(Graph &graph, int id, Wish wish) {
  TensorNode &tensor = graph.tensors[id];
  if (!wish.layout || tensor.isConstant ||
      (wish.layout->isReplicated() && wish.layout->replicatedAxes.empty() &&
       llvm::all_of(wish.layout->dims, std::mem_fn(&Split::undecided))))
    return;
  if (tensor.wish.layout)
    wish.layout = graph.layouts.fill(wish.layout, tensor.wish.layout,
                                     /*keepOpen=*/true);
  wish.bytes =
      std::min(wish.bytes, static_cast<float>(getShardBytes(tensor.type)));
  tensor.wish = wish;
}

/// What the wish for a result asks of an operand.
static Layout translateWish(Graph &graph, const Node &node,
                            const TensorNode &result, const Use &use) {
  const Rule &rule = *node.rule;
  const TensorRule &made = Graph::ruleOf(node, result);
  llvm::SmallBitVector decided(rule.factors.size()), open = decided;
  for (auto [dim, split] : llvm::zip(made.dims, result.wish.layout->dims))
    for (unsigned factor : dim.factors) {
      decided[factor] = !split.undecided;
      open[factor] = split.undecided && !split.isWhole();
    }
  Sharding wish = apply(
      rule, *use.rule, *graph.layouts.suggest(rule, made, result.wish.layout),
      /*isResult=*/false, [&](unsigned operand, StringAttr within) {
        return graph.cuts.getName(node.op->getOperand(operand), within);
      });
  for (auto [dim, split] : llvm::zip(use.rule->dims, wish.dims))
    split.undecided = split.isWhole()
                          ? dim.factors.empty() || !decided.test(dim.factors[0])
                          : split.isChunked() && open.test(dim.factors[0]);
  return graph.layouts.get(wish);
}

/// The annotation at a manual region's border, filled from the wish beyond it.
static void passThroughBorder(Graph &graph, const Node &node) {
  Wish beyond = graph.resultOf(node).wish;
  bool enters = node.kind == Node::ManualEntry;
  Layout outside = node.annotation;
  if (beyond.layout)
    outside = graph.layouts.fill(outside,
                                 enters ? toOutside(graph, node, beyond.layout)
                                        : graph.layouts.chunked(beyond.layout),
                                 /*keepOpen=*/true);
  outside = keepEvenAtBorder(graph, node, outside);
  addWish(graph, graph.uses[node.firstUse].tensor,
          {enters ? outside : toBody(graph, node, outside), graph.idOf(node),
           HUGE_VALF});
}

void spreadWishes(Graph &graph) {
  DenseMap<std::tuple<const TensorRule *, const TensorRule *, Layout>, Layout>
      translations;
  auto passThroughRule = [&](const Node &node, const TensorNode &result) {
    for (const Use &use : graph.usesOf(node)) {
      if (!use.rule || use.isShapeOnly() || graph.tensorOf(use).isConstant)
        continue;
      Layout &asked = translations[{&Graph::ruleOf(node, result), use.rule,
                                    result.wish.layout}];
      if (!asked || node.isJagged)
        asked = translateWish(graph, node, result, use);
      addWish(graph, use.tensor,
              {asked, result.wish.source, result.wish.bytes});
    }
  };
  for (const Node &node : llvm::reverse(graph.nodes)) {
    int operand = node.useCount > 0 ? graph.uses[node.firstUse].tensor : none;
    switch (node.kind) {
    case Node::Annotated:
      if (node.resultCount == 1 && node.role.passesBackward)
        addWish(graph, operand, graph.resultOf(node).wish);
      addWish(graph, operand, {node.annotation, graph.idOf(node), HUGE_VALF});
      break;
    case Node::ManualEntry:
    case Node::ManualExit:
      passThroughBorder(graph, node);
      break;
    case Node::Binder:
      addWish(graph, operand, graph.resultOf(node).wish);
      break;
    case Node::FlowTarget:
      addWish(graph, graph.flows[node.flow].target, graph.resultOf(node).wish);
      break;
    case Node::FlowSource:
      addWish(graph, operand,
              graph.tensors[graph.flows[node.flow].target].wish);
      break;
    case Node::Ruled:
      for (const TensorNode &result : graph.resultsOf(node))
        if (result.wish.layout && node.rule->work != Work::Contraction)
          passThroughRule(node, result);
      break;
    case Node::Argument:
    case Node::Opaque:
      break;
    }
  }
}

} // namespace serrate
