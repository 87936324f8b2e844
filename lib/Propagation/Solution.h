//===- Solution.h - One set of decisions for a graph ------------*- C++ -*-===//
//
// A solution gives each op a choice, each tensor a layout, and each use the
// layout that it needs. Where the last two differ, a reshard makes a *copy*:
//
//   %w : [{x}, {}]               layout [{x}, {}], copies [{}, {}]
//   %y = linalg.matmul %a, %w    choice plain, m on {x}; needs %w as [{}, {}]
//
// It is a value. To try something, copy it, change the copy and compare costs.
// What a choice would need, give and cost can be asked without making it.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_SOLUTION_H
#define SERRATE_LIB_PROPAGATION_SOLUTION_H

#include "Propagation/Graph.h"

namespace serrate {

/// How a ruled op runs.
struct Choice {
  Layout assignment = nullptr;
  /// One of its rule's; null for the plain one.
  const Strategy *strategy = nullptr;
};

/// What earlier sweeps have taught the next. See `Revisions.h`.
struct Hints {
  bool allow(const Strategy &strategy, const Node &node) const {
    return !strategy.followsData || routes || (routesBags && node.isJagged);
  }

  /// Whether ops keep their leading split, even where it is cheaper to drop it.
  bool keepsLeadingSplits = false;
  /// Whether the operand that has that split keeps its further ones too.
  bool keepsFurtherSplits = false;
  /// Whether ops may take strategies that follow the data.
  bool routes = false;
  /// The same, but only for jagged ops.
  bool routesBags = false;
  /// Whether a scatter may gather its updates, to leave no table pending.
  bool gathersUpdates = false;
  /// By pending tensor: the layout to offer its users in place of its own.
  llvm::DenseMap<int, Layout> offers;
  /// By node, for a sum: a layout whose pending axes its operands should get.
  llvm::DenseMap<int, Layout> pendingSums;
  /// By node, for an argument: the layout to start from.
  llvm::DenseMap<int, Layout> starts;
  /// By flow: what a loop's body made of the layout that it carries.
  llvm::DenseMap<int, Layout> carried;
  /// By flow: a layout whose pending reduction the loop carries unresolved.
  llvm::DenseMap<int, Layout> carriedPending;
  /// By tensor: a wish that no annotation has made.
  llvm::DenseMap<int, Layout> goals;
  /// By sharding group: the layout that its members have agreed on so far.
  llvm::DenseMap<int, Layout> groups;
  /// By node: the layout or assignment that earlier priorities have given it,
  /// with every dimension open. Empty in the first turn.
  std::vector<Layout> floors;
};

/// How often the loops around a region run it.
double countRuns(mlir::Region *region);

/// How many devices share an op's work under an assignment.
int64_t countSharingDevices(const Sharding &assignment);

class Solution {
public:
  explicit Solution(const Graph &graph)
      : cuts(graph.cuts), graph(&graph), choices(graph.nodes.size()),
        needs(graph.uses.size()), layouts(graph.tensors.size()),
        copies(graph.tensors.size()) {}

  const Graph &getGraph() const { return *graph; }
  Choice choiceOf(const Node &node) const { return choices[graph->idOf(node)]; }
  Layout needOf(const Use &use) const {
    return needs[&use - graph->uses.data()];
  }
  /// The need as earlier nodes get to know it, which a barrier may prevent.
  Layout shownNeedOf(const Node &node, const Use &use) const {
    return node.role.passesBackward ? needOf(use) : layouts[use.tensor];
  }
  Layout layoutOf(const TensorNode &tensor) const {
    return layouts[graph->idOf(tensor)];
  }
  llvm::ArrayRef<Layout> copiesOf(const TensorNode &tensor) const {
    return copies[graph->idOf(tensor)];
  }
  /// The layout that the tensor's users are to choose by.
  Layout offerOf(const TensorNode &tensor) const {
    return hints.offers.lookup_or(graph->idOf(tensor), layoutOf(tensor));
  }
  Wish wishOf(const TensorNode &tensor) const {
    Layout goal = hints.goals.lookup(graph->idOf(tensor));
    return goal ? Wish{goal, none, HUGE_VALF} : tensor.wish;
  }
  /// The layout that a node's annotation speaks of.
  Layout annotatedLayoutOf(const Node &node) const {
    return node.resultCount == 0 || node.kind == Node::ManualEntry
               ? needOf(graph->uses[node.firstUse])
               : layoutOf(graph->resultOf(node));
  }
  Layout floorOf(const Node &node) const {
    return hints.floors.empty() ? nullptr : hints.floors[graph->idOf(node)];
  }

  /// Also sets its results' layouts, and names the jagged cuts that it needs.
  void setChoice(const Node &node, Choice choice);
  void setNeed(const Use &use, Layout need) {
    needs[&use - graph->uses.data()] = need;
  }
  void setLayout(const TensorNode &tensor, Layout layout) {
    layouts[graph->idOf(tensor)] = layout;
  }
  /// Notes the copies that a node's uses need.
  void addCopies(const Node &node);
  void clearCopies();

  /// What an assignment would demand of an operand, but for anything pending.
  Layout getNeed(const Node &node, const Use &use, Layout assignment) const;
  Layout getResultLayout(const Node &node, const TensorNode &result,
                         Choice choice) const;
  /// The choice with which a deferred tensor comes closest to `layout`.
  Choice getDeferredChoice(const TensorNode &tensor, Layout layout) const;
  /// Visits the tensors that aren't deferred, and their layouts, that it takes
  /// to have `tensor` in `layout`.
  void forEachSource(
      const TensorNode &tensor, Layout layout,
      llvm::function_ref<void(const TensorNode &, Layout)> visit) const;

  /// The fewest bytes that bring a tensor into a layout, given its copies.
  double getCost(const TensorNode &tensor, Layout layout) const;
  /// What the op itself would send, compute and hold under a choice.
  StrategyCosts getOwnCosts(const Node &node, Choice choice) const;
  /// The bytes of all reshards and of all that ops send themselves, each times
  /// the trips of the loops that it is in.
  double getTotalCost() const;

  Hints hints;
  /// Whether the search has changed what the sweeps had decided.
  bool isSearched = false;
  /// Those of the graph, and those that choices have named since.
  JaggedCuts cuts;

private:
  Layout apply(const Node &node, const TensorRule &tensor, Layout assignment,
               bool isResult) const;

  const Graph *graph;
  std::vector<Choice> choices;
  std::vector<Layout> needs, layouts;
  std::vector<llvm::SmallVector<Layout, 1>> copies;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_SOLUTION_H
