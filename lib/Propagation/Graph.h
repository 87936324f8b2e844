//===- Graph.h - A function as propagation sees it --------------*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_GRAPH_H
#define SERRATE_LIB_PROPAGATION_GRAPH_H

#include "Analysis/JaggedCuts.h"
#include "Propagation/Layouts.h"

namespace serrate {

constexpr int none = -1;

struct TensorNode {
  mlir::RankedTensorType getType() const {
    return llvm::cast<mlir::RankedTensorType>(value.getType());
  }

  mlir::Value value;
  int producer = none;
  int useCount = 0;
  /// The last node that reads its elements.
  int lastUser = none;
  /// Above zero if the tensor is *deferred*: a constant, a broadcast or a view
  /// of one, which is made afresh in each layout that is needed of it.
  uint8_t deferredDepth = 0;
  /// Deferred, and made from no other tensor that isn't.
  bool isConstant = false;

  Layout layout = nullptr;
  /// What annotations further on would like; some dimensions are undecided.
  Layout wish = nullptr;
  /// The node with that annotation.
  int wisher = none;
  /// The smallest size on the way there, which is where a reshard would go.
  float wishBytes = 0;
  /// The finest layout from which all its uses are slices.
  Layout demand = nullptr;
  /// If it is pending, the layout to offer its users in place of its own.
  Layout landing = nullptr;
  /// The other layouts that earlier uses have asked for.
  llvm::SmallVector<Layout, 1> copies;
};

struct Use {
  mlir::OpOperand *operand;
  int tensor;
  /// The operand's part of the rule; null if it must be whole.
  const TensorRule *rule = nullptr;
  Layout need = nullptr;

  bool isShapeOnly() const { return rule && rule->shapeOnly; }
};

struct Node {
  enum Kind : uint8_t {
    Argument,
    /// A constraint, or with no result one of the function's results.
    Pinned,
    Ruled,
    /// An op without a rule.
    Opaque,
    /// `serrate.rows`, which keeps any layout.
    Binder,
    FlowSource,
    FlowTarget,
  };

  Kind kind;
  bool isJagged = false;
  mlir::Operation *op = nullptr;
  const Rule *rule = nullptr;
  /// The annotation; undecided where there is none.
  Layout pin = nullptr;
  /// For a ruled node its assignment; for an argument, where to start from.
  Layout choice = nullptr;
  /// For a sum, a layout whose pending axes all its operands should get.
  Layout lift = nullptr;
  /// For an argument, a start that is on trial.
  Layout proposal = nullptr;
  int flow = none;
  int firstUse = 0, useCount = 0;
  int firstResult = 0, resultCount = 0;
};

struct FlowState {
  mlir::Operation *op;
  /// Null until the first target is reached.
  Layout layout = nullptr;
  /// What the sources before that have.
  Layout offer = nullptr;
  /// What a loop's body made of the layout in an earlier round.
  Layout hint = nullptr;
  /// The first target, which holds the wishes of all.
  int target = none;
};

/// The nodes are in program order, so a sweep is a loop over an array.
class Graph {
public:
  Graph(mlir::func::FuncOp function, const Mesh &mesh)
      : function(function), mesh(mesh) {}

  mlir::LogicalResult build();

  llvm::MutableArrayRef<Use> usesOf(const Node &node) {
    return llvm::MutableArrayRef(uses).slice(node.firstUse, node.useCount);
  }
  llvm::MutableArrayRef<TensorNode> resultsOf(const Node &node) {
    return llvm::MutableArrayRef(tensors).slice(node.firstResult,
                                                node.resultCount);
  }
  static const TensorRule &ruleOf(const Node &node, const TensorNode &result) {
    return node.rule
        ->results[llvm::cast<mlir::OpResult>(result.value).getResultNumber()];
  }
  bool isDeferred(const Node &node) const {
    return node.resultCount == 1 && tensors[node.firstResult].deferredDepth > 0;
  }

  /// What an assignment demands of an operand, apart from anything pending.
  Layout getNeed(const Node &node, const Use &use, Layout assignment);
  Layout getResultLayout(const Node &node, const TensorNode &result,
                         Layout assignment);
  /// The assignment with which a deferred tensor comes closest to `layout`.
  Layout getDeferredChoice(const TensorNode &tensor, Layout layout);

  /// Visits the real tensors, and their layouts, that a use comes down to.
  void forEachSource(TensorNode &tensor, Layout layout,
                     llvm::function_ref<void(TensorNode &, Layout)> visit);
  void noteCopy(TensorNode &tensor, Layout layout);
  /// Replaces each tensor's `copies` by the layouts that its uses finally need.
  void listCopies();

  /// The fewest bytes that bring a tensor into a layout, given its copies.
  double getCost(const TensorNode &tensor, Layout layout);

  mlir::func::FuncOp function;
  const Mesh &mesh;
  Layouts layouts;
  JaggedCuts cuts;
  std::vector<Node> nodes;
  std::vector<Use> uses;
  std::vector<TensorNode> tensors;
  std::vector<FlowState> flows;
  /// Whether ops keep their leading split, even where it is cheaper to drop it.
  bool keepsLeadingSplits = false;

private:
  Layout apply(const Node &node, const TensorRule &tensor, Layout assignment,
               bool isResult);
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_GRAPH_H
