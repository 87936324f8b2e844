//===- Repeats.cpp - Nodes that play the same part ------------------------===//

#include "Propagation/Repeats.h"

#include "serrate/IR/Ops.h"

#include <map>

using namespace mlir;

namespace serrate {

/// Numbers the nodes by all that their own alternatives depend on.
static std::vector<uint64_t> numberByLooks(const Solution &solution,
                                           const AlternativeLister &lister) {
  const Graph &graph = solution.getGraph();
  std::map<std::pair<uint64_t, std::vector<const void *>>, uint64_t> numbers;
  std::vector<uint64_t> looks;
  for (const Node &node : graph.nodes) {
    Choice choice = solution.choiceOf(node);
    std::vector<const void *> parts{
        node.op->getName().getAsOpaquePointer(), node.rule, node.annotation,
        choice.assignment, choice.strategy,
        node.op->getParentOfType<ManualOp>(),
        // Cuts and flows belong to their ops.
        node.isJagged || node.flow != none ? &node : nullptr};
    auto add = [&](const TensorNode &tensor, Layout layout) {
      parts.insert(parts.end(),
                   {tensor.type.type.getAsOpaquePointer(),
                    tensor.type.planned.getAsOpaquePointer(),
                    tensor.isDeferred() ? &graph : nullptr, layout});
    };
    for (const Use &use : graph.usesOf(node))
      add(graph.tensorOf(use), solution.needOf(use));
    for (const TensorNode &result : graph.resultsOf(node))
      add(result, solution.layoutOf(result));
    looks.push_back(
        numbers.try_emplace({lister.getTraits(node), parts}, numbers.size())
            .first->second);
  }
  return looks;
}

/// LLVM's hashes differ from one process to the next.
static uint64_t stir(uint64_t a, uint64_t b) {
  constexpr uint64_t oddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t mixed = (llvm::rotl(a * oddMultiplier, 29) + b + 1) * oddMultiplier;
  return mixed ^ (mixed >> 32);
}

std::vector<int> findRepeats(const Solution &solution,
                             const AlternativeLister &lister) {
  constexpr size_t maxUntiedNodes = 1000;
  // A residual connection is read twice. Few steps may cross such tensors, or
  // each layer would be known by its distance from the first.
  constexpr int rounds = 24, roundsPerCrossing = 6;
  const Graph &graph = solution.getGraph();
  std::vector<int> firsts(graph.nodes.size());
  std::iota(firsts.begin(), firsts.end(), 0);
  if (firsts.size() <= maxUntiedNodes)
    return firsts;
  std::vector<uint64_t> looks = numberByLooks(solution, lister),
                        colours = looks;
  for (int round = 1; round <= rounds; ++round) {
    std::vector<uint64_t> next = colours;
    for (auto [user, node] : llvm::enumerate(graph.nodes))
      for (auto [at, use] : llvm::enumerate(graph.usesOf(node))) {
        const TensorNode &tensor = graph.tensorOf(use);
        if (tensor.isConstant || use.isShapeOnly() ||
            (tensor.useCount > 1 && round % roundsPerCrossing != 3))
          continue;
        next[user] += stir(colours[tensor.producer], 2 * at);
        next[tensor.producer] += stir(colours[user], 2 * at + 1);
      }
    colours = std::move(next);
  }
  std::map<std::pair<uint64_t, uint64_t>, int> known;
  for (auto [first, look, colour] : llvm::zip_equal(firsts, looks, colours))
    first = known.try_emplace({look, colour}, first).first->second;
  return firsts;
}

} // namespace serrate
