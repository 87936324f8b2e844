//===- Explainer.h - Reasons and remarks ------------------------*- C++ -*-===//
//
// A reason speaks of the op and the tensor as the user knows them, where their
// locations tell, and of the annotations that led to it:
//
//   linear in layers.0.up at model.py:30 needs its weight replicated, but it is
//   [{data}, {}], following the annotations of layers.0.up.weight and tokens
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_EXPLAINER_H
#define SERRATE_LIB_PROPAGATION_EXPLAINER_H

#include "Propagation/Solution.h"
#include "serrate/IR/Notation.h"

namespace serrate {

/// Puts a solution's decisions into words.
class Explainer {
public:
  /// Traces each mesh axis of each tensor back to an annotation.
  Explainer(const Solution &solution, Notation notation);

  /// Why `tensor` goes from one layout to another for a node's use.
  mlir::StringAttr getReason(const Node &user, const Use &use,
                             const TensorNode &tensor, Layout from, Layout to);

  /// Where that reshard is shown: at the user, unless it finishes a reduction
  /// that was begun in a named module.
  mlir::Location getLocation(const Node &user, const TensorNode &tensor,
                             Layout from, Layout to);

  /// Why the node's local form may communicate; null if it does not.
  mlir::StringAttr getOwnReason(const Node &node);

  void remarkOnDecision(const Node &node);
  /// A remark, or an error if the target is strict.
  mlir::LogicalResult reportMissingRule(const Node &node);

private:
  llvm::MutableArrayRef<int> originsOf(const TensorNode &tensor);
  int findOriginInOperands(const Node &node, size_t axis);
  void traceOrigins(const Node &node);
  void traceReduction(const Node &node);
  void printCauses(llvm::raw_ostream &os, const Node &user,
                   const TensorNode &tensor, uint32_t meshAxes);
  std::string describeOperand(const Node &user, const Use &use,
                              const TensorNode &tensor) const;
  const std::string &describe(Layout layout);
  const std::string &describeAnnotation(int node);

  const Solution &solution;
  const Graph &graph;
  Notation notation;
  /// Per tensor and mesh axis, the node whose annotation put the axis there.
  std::vector<int> origins;
  /// Per pending tensor, where its reduction was begun.
  std::vector<mlir::LocationAttr> reductions;
  llvm::DenseMap<Layout, std::string> layoutTexts;
  llvm::DenseMap<int, std::string> annotationTexts;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_EXPLAINER_H
