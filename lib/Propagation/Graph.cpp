//===- Graph.cpp - A function as propagation sees it ----------------------===//

#include "Propagation/Graph.h"

#include "IR/DeviceForm.h"

using namespace mlir;

namespace serrate {
namespace {

class GraphBuilder {
public:
  explicit GraphBuilder(Graph &graph) : graph(graph) {}

  LogicalResult addFunction() {
    func::FuncOp function = graph.function;
    if (!function.getBody().hasOneBlock())
      return function.emitError()
             << "can't shard a function with several blocks; "
                "--lift-cf-to-scf turns branches into structured control flow";
    if (failed(graph.cuts.read(function)))
      return failure();
    size_t opCount = function.front().getOperations().size() +
                     function.getNumArguments() + function.getNumResults();
    graph.nodes.reserve(opCount);
    graph.tensors.reserve(opCount);
    graph.uses.reserve(3 * opCount);
    tensorIds.reserve(opCount);
    for (BlockArgument argument : function.getArguments()) {
      unsigned index = argument.getArgNumber();
      FailureOr<Layout> pin = readPin(
          function.getArgAttr(index, shardingAttrName), argument, nullptr, [&] {
            return emitError(argument.getLoc()) << "argument " << index << ": ";
          });
      if (failed(pin))
        return failure();
      if (*pin) {
        addNode(Node::Argument, function).pin = *pin;
        addResult(argument);
      }
    }
    return addBlock(function.front());
  }

  /// A cut is named after one value, so that value is made only once.
  void keepRowSources() {
    auto keep = [&](Value value) {
      for (Value root = RowSource::of(value).root;;
           value = value.getDefiningOp()->getOperand(0)) {
        TensorNode &tensor = graph.tensors[tensorIds.at(value)];
        tensor.deferredDepth = 0;
        tensor.isConstant = false;
        if (value == root)
          return;
      }
    };
    bool anyJagged = false;
    for (const Node &node : graph.nodes) {
      if (!node.isJagged && node.kind != Node::Binder)
        continue;
      anyJagged = true;
      for (const Use &use : graph.usesOf(node)) {
        if (!use.rule->local && node.kind != Node::Binder)
          continue;
        keep(use.operand->get());
      }
    }
    if (!anyJagged)
      return;
    for (const Node &node : graph.nodes)
      if (graph.isDeferred(node))
        considerDeferring(node);
  }

private:
  Node &addNode(Node::Kind kind, Operation *op) {
    Node &node = graph.nodes.emplace_back(Node{kind});
    node.op = op;
    node.firstUse = static_cast<int>(graph.uses.size());
    node.firstResult = static_cast<int>(graph.tensors.size());
    return node;
  }

  void addResult(Value value) {
    if (!isa<RankedTensorType>(value.getType()))
      return;
    tensorIds[value] = static_cast<int>(graph.tensors.size());
    graph.tensors.push_back({value, static_cast<int>(graph.nodes.size()) - 1});
    ++graph.nodes.back().resultCount;
  }

  void addUse(OpOperand &operand, const TensorRule *rule = nullptr) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      return;
    auto found = tensorIds.find(operand.get());
    if (found == tensorIds.end())
      return;
    graph.uses.push_back({&operand, found->second, rule});
    ++graph.nodes.back().useCount;
    if (graph.uses.back().isShapeOnly())
      return;
    TensorNode &tensor = graph.tensors[found->second];
    ++tensor.useCount;
    tensor.lastUser = static_cast<int>(graph.nodes.size()) - 1;
  }

  /// Null for a value that is not a ranked tensor.
  FailureOr<Layout> readPin(Attribute annotation, Value value, Operation *at,
                            ErrorEmitter emitError) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type && annotation)
      return emitError() << "can't shard a tensor of unknown rank; "
                            "--serrate-infer-shapes may find it";
    if (!type)
      return Layout();
    if (!annotation)
      return graph.layouts.undecided(type.getRank());
    Layout &pin = pins[{annotation, type.getRank()}];
    if (!pin) {
      auto sharding = graph.mesh.resolve(annotation, type.getRank(), emitError);
      if (failed(sharding))
        return failure();
      pin = graph.layouts.get(*sharding);
    }
    if (failed(graph.cuts.verify(*pin, at, emitError)))
      return failure();
    return pin;
  }

  LogicalResult addPinned(OpOperand &operand, Attribute annotation,
                          ErrorEmitter emitError) {
    Operation *op = operand.getOwner();
    FailureOr<Layout> pin = readPin(annotation, operand.get(), op, emitError);
    if (failed(pin) || !*pin)
      return pin;
    addNode(Node::Pinned, op).pin = *pin;
    addUse(operand);
    for (Value result : op->getResults())
      addResult(result);
    return success();
  }

  LogicalResult addBlock(Block &block) {
    for (Operation &op : block)
      if (failed(addOp(&op)))
        return failure();
    return success();
  }

  LogicalResult addOp(Operation *op) {
    if (isa<ConstrainOp, ReshardOp>(op))
      return addPinned(op->getOpOperand(0), op->getAttr("sharding"),
                       [&] { return op->emitOpError(); });
    if (!op->getNextNode() && op->mightHaveTrait<OpTrait::IsTerminator>())
      return addTerminator(op);
    auto isTensor = llvm::IsaPred<RankedTensorType>;
    if (op->getNumRegions() == 0 &&
        llvm::none_of(op->getResultTypes(), isTensor) &&
        llvm::none_of(op->getOperandTypes(), isTensor))
      return success();

    Rule rule;
    bool hasRule = succeeded(findRule(op, rule));
    if (hasRule && rule.isControlFlow)
      return addControlFlow(op, rule);
    Node &node = addNode(hasRule ? Node::Ruled : Node::Opaque, op);
    if (hasRule) {
      graph.layouts.target.restrict(op, rule);
      node.rule = graph.layouts.intern(rule);
      node.isJagged = llvm::any_of(
          rule.operands, [](const TensorRule &tensor) { return tensor.local; });
      if (isa<RowsOp>(op))
        node.kind = Node::Binder;
    }
    for (OpOperand &operand : op->getOpOperands())
      addUse(operand, node.rule
                          ? &node.rule->operands[operand.getOperandNumber()]
                          : nullptr);
    // Tensors that a body reads by itself must be whole.
    for (Region &region : op->getRegions())
      region.walk([&](Operation *inner) {
        for (OpOperand &operand : inner->getOpOperands())
          addUse(operand);
      });
    for (Value result : op->getResults())
      addResult(result);
    if (node.kind == Node::Ruled && node.resultCount == 1)
      considerDeferring(node);
    return success();
  }

  void considerDeferring(const Node &node) {
    // Each layout copies the whole chain, so chains are kept short.
    constexpr int maxDepth = 12;
    if (node.rule->work > Work::Cheap || node.op->getNumResults() != 1)
      return;
    int depth = 0;
    bool allConstant = true, allDeferred = true;
    size_t sourceRank = 0;
    for (const Use &use : graph.usesOf(node)) {
      const TensorNode &operand = graph.tensors[use.tensor];
      if (!use.rule)
        return;
      depth = std::max<int>(depth, operand.deferredDepth);
      allConstant &= operand.isConstant;
      allDeferred &= operand.deferredDepth > 0;
      if (!operand.isConstant)
        sourceRank += llvm::count_if(use.rule->dims, [](const DimRule &dim) {
          return !dim.factors.empty();
        });
    }
    bool broadcasts =
        node.useCount > 1 && sourceRank < node.rule->factors.size();
    bool isView = node.rule->work == Work::Copy && (broadcasts || allDeferred);
    bool defers = depth < maxDepth && (allConstant || isView);
    TensorNode &result = graph.tensors[node.firstResult];
    result.deferredDepth = defers ? depth + 1 : 0;
    result.isConstant = defers && allConstant;
  }

  LogicalResult addTerminator(Operation *op) {
    if (op->getParentOp() != graph.function) {
      addFlowSources(op);
      return success();
    }
    for (OpOperand &operand : op->getOpOperands()) {
      unsigned index = operand.getOperandNumber();
      if (failed(addPinned(
              operand, graph.function.getResultAttr(index, shardingAttrName),
              [&] { return op->emitError() << "result " << index << ": "; })))
        return failure();
    }
    return success();
  }

  void addFlowSources(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      auto found = flowOf.find(&operand);
      if (found == flowOf.end())
        continue;
      addNode(Node::FlowSource, op).flow = found->second;
      addUse(operand);
    }
  }

  void addFlowTargets(Operation *op, ValueRange values) {
    for (Value value : values) {
      auto found = flowOf.find(value.getAsOpaquePointer());
      if (found == flowOf.end())
        continue;
      Node &node = addNode(Node::FlowTarget, op);
      node.flow = found->second;
      if (graph.flows[node.flow].target == none)
        graph.flows[node.flow].target = node.firstResult;
      addResult(value);
    }
  }

  LogicalResult addControlFlow(Operation *op, const Rule &rule) {
    for (const Flow &flow : rule.flows) {
      if (!isa<RankedTensorType>(flow.targets[0].getType()))
        continue;
      int id = static_cast<int>(graph.flows.size());
      graph.flows.push_back({op});
      for (OpOperand *source : flow.sources)
        flowOf[source] = id;
      for (Value target : flow.targets)
        flowOf[target.getAsOpaquePointer()] = id;
    }
    addFlowSources(op);
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        addFlowTargets(op, block.getArguments());
        if (failed(addBlock(block)))
          return failure();
      }
    }
    addFlowTargets(op, op->getResults());
    return success();
  }

  Graph &graph;
  DenseMap<Value, int> tensorIds;
  DenseMap<const void *, int> flowOf;
  DenseMap<std::pair<Attribute, int64_t>, Layout> pins;
};

} // namespace

LogicalResult Graph::build() {
  GraphBuilder builder(*this);
  if (failed(builder.addFunction()))
    return failure();
  builder.keepRowSources();
  return success();
}

Layout Graph::apply(const Node &node, const TensorRule &tensor,
                    Layout assignment, bool isResult) {
  if (!node.isJagged)
    return layouts.apply(*node.rule, tensor, assignment, isResult);
  return layouts.get(serrate::apply(*node.rule, tensor, *assignment, isResult,
                                    [&](unsigned operand, StringAttr within) {
                                      return cuts.getName(
                                          node.op->getOperand(operand), within);
                                    }));
}

Layout Graph::getNeed(const Node &node, const Use &use, Layout assignment) {
  const TensorNode &tensor = tensors[use.tensor];
  if (!use.rule)
    return layouts.whole(tensor.getType().getRank());
  if (use.rule->shapeOnly)
    return tensor.layout;
  return apply(node, *use.rule, assignment, false);
}

Layout Graph::getResultLayout(const Node &node, const TensorNode &result,
                              Layout assignment) {
  return apply(node, ruleOf(node, result), assignment, true);
}

Layout Graph::getDeferredChoice(const TensorNode &tensor, Layout layout) {
  const Node &node = nodes[tensor.producer];
  const TensorRule &rule = node.rule->results[0];
  Layout choice =
      layouts.legalize(*node.rule, layouts.project(*node.rule, rule, layout));
  if (!tensor.isConstant)
    return choice;
  // A constant is made whole unless each device can make a box around its own.
  Layout made = layouts.apply(*node.rule, rule, choice, true);
  bool isFree =
      made == layout || layouts.bytesSent(tensor.getType(), made, layout) == 0;
  return isFree ? choice : layouts.whole(choice->dims.size());
}

void Graph::forEachSource(TensorNode &tensor, Layout layout,
                          function_ref<void(TensorNode &, Layout)> visit) {
  if (tensor.deferredDepth == 0)
    return visit(tensor, layout);
  if (tensor.isConstant)
    return;
  const Node &node = nodes[tensor.producer];
  Layout choice = getDeferredChoice(tensor, layout);
  for (const Use &use : usesOf(node))
    if (!tensors[use.tensor].isConstant)
      forEachSource(tensors[use.tensor], getNeed(node, use, choice), visit);
}

void Graph::noteCopy(TensorNode &tensor, Layout layout) {
  constexpr size_t maxCopies = 8;
  if (layout == tensor.layout && tensor.deferredDepth == 0)
    return;
  forEachSource(tensor, layout, [](TensorNode &source, Layout copy) {
    if (copy != source.layout && source.copies.size() < maxCopies &&
        !llvm::is_contained(source.copies, copy))
      source.copies.push_back(copy);
  });
}

void Graph::listCopies() {
  for (TensorNode &tensor : tensors)
    tensor.copies.clear();
  for (const Node &node : nodes)
    if (!isDeferred(node) && node.kind != Node::Binder)
      for (const Use &use : usesOf(node))
        if (!use.isShapeOnly())
          noteCopy(tensors[use.tensor], use.need);
}

double Graph::getCost(const TensorNode &tensor, Layout layout) {
  if (tensor.isConstant || tensor.layout == layout)
    return 0;
  if (tensor.deferredDepth == 0) {
    double cost = layouts.bytesSent(tensor.getType(), tensor.layout, layout);
    for (Layout copy : tensor.copies)
      cost = std::min(cost, layouts.bytesSent(tensor.getType(), copy, layout));
    return cost;
  }
  const Node &node = nodes[tensor.producer];
  Layout choice = getDeferredChoice(tensor, layout);
  double cost = layouts.bytesSent(
      tensor.getType(), getResultLayout(node, tensor, choice), layout);
  for (const Use &use : usesOf(node))
    cost += getCost(tensors[use.tensor], getNeed(node, use, choice));
  return cost;
}

} // namespace serrate
