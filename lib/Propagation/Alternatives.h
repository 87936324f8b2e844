//===- Alternatives.h - The other ways to run a node ------------*- C++ -*-===//
//
// An alternative takes some mesh axes out of the solution's decision, and deals
// them out anew. With the one axis x, a matmul has four: x on m, on n, on k, or
// on nothing. A sum of two pending tensors may also leave x pending.
//
// Jagged cuts and owners stay as they are, since a cut has a name that only
// some places know.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_ALTERNATIVES_H
#define SERRATE_LIB_PROPAGATION_ALTERNATIVES_H

#include "Propagation/Solution.h"

namespace serrate {

/// All that is decided at one node.
struct Alternative {
  /// Empty unless the node is ruled.
  Choice choice;
  /// By use, and by result.
  llvm::SmallVector<Layout, 3> needs;
  llvm::SmallVector<Layout, 1> results;
};

class AlternativeLister {
public:
  /// Only these mesh axes are dealt out anew.
  AlternativeLister(const Solution &solution, llvm::ArrayRef<Axis> axes);

  /// The solution's own comes first. `offered` gives the layouts that an
  /// operand may have, of which those with parts of axes are worth following.
  llvm::SmallVector<Alternative, 0>
  list(const Node &node,
       llvm::function_ref<llvm::SmallVector<Layout>(const TensorNode &)>
           offered) const;

  /// What `list` depends on besides the node's rule, types and decisions.
  uint64_t getTraits(const Node &node) const {
    return traits[graph.idOf(node)];
  }

private:
  /// A node's traits have one bit for each use that may stay pending, and this.
  static constexpr uint64_t isFixed = uint64_t{1} << 63;

  uint64_t findPendingUses(const Node &node,
                           const std::vector<bool> &mayBePending) const;
  llvm::SmallVector<Layout> dealAgain(const Node &node, Layout current,
                                      bool variesPending) const;
  bool isWorthTrying(const TensorNode &tensor, Layout layout,
                     Layout current) const;
  void addChoice(const Node &node, Choice choice,
                 llvm::SmallVectorImpl<Alternative> &alternatives) const;

  const Solution &solution;
  const Graph &graph;
  llvm::ArrayRef<Axis> axes;
  std::vector<uint64_t> traits;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_ALTERNATIVES_H
