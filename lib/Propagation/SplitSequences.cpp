//===- SplitSequences.cpp - Attention whose queries are split -------------===//

#include "Propagation/SplitSequences.h"

#include "Transforms/WrittenAttention.h"

using namespace mlir;

namespace serrate {

/// Spares the search for most of a model's products, which sum over more than
/// any head's size.
static bool mayMakeScores(const Graph &graph, const Node &node) {
  constexpr int64_t maxDepth = 512;
  const Use &first = graph.usesOf(node)[0];
  for (auto [dim, size] :
       llvm::zip(first.rule->dims, graph.tensorOf(first).type.type.getShape()))
    if (dim.factors.size() == 1 && size > maxDepth &&
        node.rule->factors[dim.factors[0]].kind == FactorKind::Reduced)
      return false;
  return true;
}

SmallVector<Operation *> findSplitSequences(const Solution &solution) {
  const Graph &graph = solution.getGraph();
  SmallVector<Operation *> seeds;
  if (!targetHasOp(graph.function->getParentOp(), "attention") ||
      graph.model.getTarget().staticShapes)
    return seeds;
  for (const Node &node : graph.nodes) {
    if (node.kind != Node::Ruled || node.rule->work != Work::Contraction ||
        node.useCount != 3 || !graph.usesOf(node)[0].rule ||
        !mayMakeScores(graph, node))
      continue;
    Layout chosen = solution.choiceOf(node).assignment;
    // The loops that only one factor has, and that the op or that factor
    // splits.
    SmallVector<unsigned> split;
    ArrayRef<Use> factors = graph.usesOf(node).take_front(2);
    for (auto [side, use] : llvm::enumerate(factors)) {
      if (!use.rule || !factors[1 - side].rule)
        continue;
      Layout offer = graph.layouts.project(
          *node.rule, *use.rule, solution.layoutOf(graph.tensorOf(use)));
      for (const DimRule &dim : use.rule->dims)
        if (dim.factors.size() == 1 &&
            !llvm::is_contained(factors[1 - side].rule->dims, dim) &&
            !(offer->dims[dim.factors[0]].isWhole() &&
              chosen->dims[dim.factors[0]].isWhole()))
          split.push_back(dim.factors[0]);
    }
    auto written = split.empty() ? nullptr : WrittenAttention::find(node.op);
    if (!written)
      continue;
    StringRef loops = written->getSeed().loops;
    if (loops.size() == chosen->dims.size() &&
        llvm::is_contained(split, loops.find('q')) &&
        chosen->dims[loops.find('d')].isWhole())
      seeds.push_back(node.op);
  }
  return seeds;
}

} // namespace serrate
