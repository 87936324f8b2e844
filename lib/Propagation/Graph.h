//===- Graph.h - A function as propagation sees it --------------*- C++ -*-===//
//
// The graph is the problem: it is built once, and holds no decisions. Those are
// in a `Solution`. For
//
//   func.func @f(%x: tensor<8x4xf32>) -> (tensor<8x4xf32> {rows}) {
//     %e = tensor.empty() : tensor<8x4xf32>
//     %y = linalg.exp ins(%x) outs(%e)
//     return %y
//   }
//
// it has four nodes: the argument, two ruled ops, and the annotated result. Of
// its three tensors, %e is deferred, and %x and %y have the wish `rows`.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_GRAPH_H
#define SERRATE_LIB_PROPAGATION_GRAPH_H

#include "Analysis/JaggedCuts.h"
#include "Propagation/Layouts.h"

#include <set>

namespace serrate {

constexpr int none = -1;

/// What annotations further on would like a tensor to be.
struct Wish {
  /// Some dimensions are undecided. Null if there is no wish.
  Layout layout = nullptr;
  /// The node with the annotation.
  int source = none;
  /// The smallest size on the way there, which is where a reshard would go.
  float bytes = 0;
};

struct TensorNode {
  bool isDeferred() const { return deferredDepth > 0; }
  int64_t getRank() const { return type.type.getRank(); }

  mlir::Value value;
  SizedType type;
  int producer = none;
  int useCount = 0;
  /// The last node that reads its elements.
  int lastUser = none;
  /// Above zero if the tensor is *deferred*: a constant, a broadcast or a view
  /// of one, which is made afresh in each layout that is needed of it.
  uint8_t deferredDepth = 0;
  /// Deferred, and made from no other tensor that isn't.
  bool isConstant = false;
  Wish wish;
};

struct Use {
  bool isShapeOnly() const { return rule && rule->shapeOnly; }

  mlir::OpOperand *operand;
  int tensor;
  /// The operand's part of the rule; null if it must be whole.
  const TensorRule *rule = nullptr;
};

/// For a constraint that stands for a barrier, or for a member of a group.
struct ConstraintRole {
  int group = none;
  bool passesForward = true, passesBackward = true;
};
using ConstraintRoles = llvm::DenseMap<mlir::Operation *, ConstraintRole>;

struct Node {
  enum Kind : uint8_t {
    Argument,
    /// A constraint, or with no result one of the function's results.
    Annotated,
    Ruled,
    /// An op without a rule.
    Opaque,
    /// `serrate.rows`, which keeps any layout.
    Binder,
    /// A value that enters a `Flow`, and one that comes out of it.
    FlowSource,
    FlowTarget,
    /// A tensor that enters a manual region, and one that leaves it.
    ManualEntry,
    ManualExit,
  };

  bool isBorder() const { return kind == ManualEntry || kind == ManualExit; }

  Kind kind;
  bool isJagged = false;
  mlir::Operation *op = nullptr;
  const Rule *rule = nullptr;
  /// Undecided where the user has said nothing.
  Layout annotation = nullptr;
  ConstraintRole role;
  int flow = none;
  int firstUse = 0, useCount = 0;
  int firstResult = 0, resultCount = 0;
};

struct FlowNode {
  mlir::Operation *op;
  /// The first target, which holds the wishes of all.
  int target = none;
};

/// The nodes are in program order, so a sweep is a loop over an array.
class Graph {
public:
  Graph(mlir::func::FuncOp function, const Mesh &mesh, const CostModel &model)
      : function(function), mesh(mesh), model(model), layouts(model) {}

  /// A function that `isCalled` without a rule takes and gives whole tensors.
  mlir::LogicalResult build(SizeAnalysis &sizes, const OpList &ops,
                            const ConstraintRoles &roles, bool isCalled);

  int idOf(const Node &node) const {
    return static_cast<int>(&node - nodes.data());
  }
  int idOf(const TensorNode &tensor) const {
    return static_cast<int>(&tensor - tensors.data());
  }
  const TensorNode &tensorOf(const Use &use) const {
    return tensors[use.tensor];
  }
  llvm::ArrayRef<Use> usesOf(const Node &node) const {
    return llvm::ArrayRef(uses).slice(node.firstUse, node.useCount);
  }
  llvm::ArrayRef<TensorNode> resultsOf(const Node &node) const {
    return llvm::ArrayRef(tensors).slice(node.firstResult, node.resultCount);
  }
  /// These two are for nodes that have exactly one.
  const TensorNode &operandOf(const Node &node) const {
    return tensorOf(uses[node.firstUse]);
  }
  const TensorNode &resultOf(const Node &node) const {
    return tensors[node.firstResult];
  }
  static const TensorRule &ruleOf(const Node &node, const TensorNode &result) {
    return node.rule
        ->results[llvm::cast<mlir::OpResult>(result.value).getResultNumber()];
  }
  bool isDeferred(const Node &node) const {
    return node.resultCount == 1 && resultOf(node).isDeferred();
  }

  mlir::func::FuncOp function;
  const Mesh &mesh;
  const CostModel &model;
  /// It only remembers answers, so asking it changes nothing that can be seen.
  mutable Layouts layouts;
  /// Those that the program and its wishes name.
  JaggedCuts cuts;
  std::vector<Node> nodes;
  std::vector<Use> uses;
  std::vector<TensorNode> tensors;
  std::vector<FlowNode> flows;
  /// Those that the annotations have.
  std::set<int32_t> priorities{0};
};

/// The last step of `Graph::build`: lets annotations travel backward as wishes,
/// through the ops that don't contract.
void spreadWishes(Graph &graph);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_GRAPH_H
