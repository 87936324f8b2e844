//===- Priorities.cpp - Annotations that spread in turn -------------------===//

#include "Propagation/Priorities.h"

#include "Propagation/ManualRegions.h"
#include "Propagation/Revisions.h"

using namespace mlir;

namespace serrate {

/// A hidden dimension keeps only its manual axes, and the rest of the tensor
/// stays off its others. It lets no axes through, but wishes for nothing.
/// Nothing follows a function's result, so there it is simply undecided.
static Layout hideLater(const Graph &graph, const Node &node, Layout written,
                        int32_t turn, bool isWish) {
  Sharding shown = *written;
  Layout free = node.isBorder() ? toBody(graph, node, written) : written;
  for (auto [split, own] : llvm::zip_equal(shown.dims, free->dims)) {
    if (std::exchange(split.priority, 0) <= turn)
      continue;
    if (node.resultCount == 0) {
      split = {.undecided = true};
      continue;
    }
    llvm::append_range(shown.replicatedAxes, own.axes);
    split.axes.pop_back_n(own.axes.size());
    split = {.axes = split.axes, .undecided = isWish};
  }
  shown.local = shown.local && !shown.dims.back().isWhole();
  return graph.layouts.get(shown);
}

static std::vector<Layout> findFloors(const Solution &solution) {
  const Graph &graph = solution.getGraph();
  std::vector<Layout> floors(graph.nodes.size());
  for (auto [node, floor] : llvm::zip_equal(graph.nodes, floors)) {
    if (node.kind == Node::Ruled)
      floor = solution.choiceOf(node).assignment;
    else if (node.annotation || node.kind == Node::FlowTarget)
      floor = solution.annotatedLayoutOf(node);
    floor = floor ? graph.layouts.opened(floor) : nullptr;
  }
  return floors;
}

Solution solveByPriorities(Graph &graph) {
  if (graph.priorities.size() == 1)
    return solveBySweeps(graph, Hints());
  SmallVector<std::pair<Node *, Layout>> annotated;
  for (Node &node : graph.nodes)
    if (node.annotation)
      annotated.emplace_back(&node, node.annotation);
  Hints hints;
  for (auto turn = graph.priorities.begin();; ++turn) {
    auto show = [&](bool isWish) {
      for (auto [node, written] : annotated)
        node->annotation = hideLater(graph, *node, written, *turn, isWish);
    };
    for (TensorNode &tensor : graph.tensors)
      tensor.wish = {};
    show(/*isWish=*/true);
    spreadWishes(graph);
    show(/*isWish=*/false);
    Solution solution = solveBySweeps(graph, hints);
    if (std::next(turn) == graph.priorities.end())
      return solution;
    hints.floors = findFloors(solution);
  }
}

} // namespace serrate
