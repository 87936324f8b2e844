//===- Graph.cpp - A function as propagation sees it ----------------------===//

#include "Propagation/Graph.h"

#include "IR/DeviceForm.h"
#include "IR/Prefetch.h"
#include "Propagation/KnownRules.h"
#include "Propagation/ManualRegions.h"

using namespace mlir;

namespace serrate {
namespace {

/// Finds a value's tensor. Its slots hold only numbers, so it takes a quarter
/// of a `DenseMap`'s memory, and stays in the cache while the ops pass through
/// it.
class TensorIndex {
public:
  explicit TensorIndex(const std::vector<TensorNode> &tensors)
      : tensors(tensors) {
    reserve(16);
  }

  void reserve(size_t count) {
    if (2 * count <= slots.size())
      return;
    slots.assign(llvm::PowerOf2Ceil(2 * count), none);
    for (size_t id = 0; id < added; ++id)
      insert(id);
  }
  void addLastTensor() {
    reserve(tensors.size());
    insert(added++);
  }
  /// `none` if the value has no tensor.
  int find(Value value) const {
    size_t slot = getFirstSlot(value);
    while (slots[slot] != none && tensors[slots[slot]].value != value)
      slot = wrap(slot + 1);
    return slots[slot];
  }

private:
  size_t wrap(size_t slot) const { return slot & (slots.size() - 1); }
  size_t getFirstSlot(Value value) const {
    constexpr uint64_t oddMultiplier = 0x9e3779b97f4a7c15;
    return wrap(reinterpret_cast<uintptr_t>(value.getImpl()) * oddMultiplier >>
                32);
  }
  void insert(size_t id) {
    size_t slot = getFirstSlot(tensors[id].value);
    while (slots[slot] != none)
      slot = wrap(slot + 1);
    slots[slot] = static_cast<int>(id);
  }

  const std::vector<TensorNode> &tensors;
  std::vector<int> slots;
  size_t added = 0;
};

class GraphBuilder {
public:
  GraphBuilder(Graph &graph, SizeAnalysis &sizes, const ConstraintRoles &roles)
      : graph(graph), sizes(sizes), roles(roles), tensorIds(graph.tensors) {}

  LogicalResult addFunction(const OpList &ops) {
    func::FuncOp function = graph.function;
    if (!function.getBody().hasOneBlock())
      return function.emitError()
             << "can't shard a function with several blocks; "
                "--lift-cf-to-scf turns branches into structured control flow";
    if (failed(graph.cuts.read(function, ops)))
      return failure();
    // Room for all of a module's ops in each of its functions would be
    // quadratic.
    size_t opCount = function.getNumArguments() + function.getNumResults();
    if (llvm::hasSingleElement(function->getBlock()->getOps<func::FuncOp>()))
      opCount += ops.entries.size();
    graph.nodes.reserve(opCount);
    graph.tensors.reserve(opCount);
    graph.uses.reserve(3 * opCount);
    tensorIds.reserve(opCount);
    for (BlockArgument argument : function.getArguments()) {
      unsigned index = argument.getArgNumber();
      FailureOr<Layout> layout = readAnnotation(
          function.getArgAttr(index, shardingAttrName), argument, nullptr, [&] {
            return emitError(argument.getLoc()) << "argument " << index << ": ";
          });
      if (failed(layout))
        return failure();
      if (*layout) {
        addNode(Node::Argument, function).annotation = *layout;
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
        TensorNode &tensor = graph.tensors[tensorIds.find(value)];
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
    graph.tensors.push_back({value, sizes.getSizedType(value),
                             static_cast<int>(graph.nodes.size()) - 1});
    tensorIds.addLastTensor();
    ++graph.nodes.back().resultCount;
  }

  void addUse(OpOperand &operand, const TensorRule *rule = nullptr) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      return;
    int id = tensorIds.find(operand.get());
    if (id == none)
      return;
    graph.uses.push_back({&operand, id, rule});
    ++graph.nodes.back().useCount;
    if (graph.uses.back().isShapeOnly())
      return;
    TensorNode &tensor = graph.tensors[id];
    ++tensor.useCount;
    tensor.lastUser = static_cast<int>(graph.nodes.size()) - 1;
  }

  /// Null for a value that is not a ranked tensor.
  FailureOr<Layout> readAnnotation(Attribute annotation, Value value,
                                   Operation *at, ErrorEmitter emitError) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type && annotation)
      return emitError() << "can't shard a tensor of unknown rank; "
                            "--serrate-infer-shapes may find it";
    if (!type)
      return Layout();
    if (!annotation)
      return graph.layouts.undecided(type.getRank());
    Layout &layout = annotations[{annotation, type.getRank()}];
    if (!layout) {
      auto sharding = graph.mesh.resolve(annotation, type.getRank(), emitError);
      if (failed(sharding))
        return failure();
      layout = graph.layouts.get(*sharding);
      for (const Split &split : layout->dims)
        graph.priorities.insert(split.priority);
    }
    if (failed(graph.cuts.verify(*layout, at, emitError)) ||
        (at && failed(checkInManualBody(graph, at, *layout, emitError))))
      return failure();
    return layout;
  }

  LogicalResult addAnnotated(OpOperand &operand, Attribute annotation,
                             ErrorEmitter emitError) {
    Operation *op = operand.getOwner();
    FailureOr<Layout> layout =
        readAnnotation(annotation, operand.get(), op, emitError);
    if (failed(layout) || !*layout)
      return layout;
    Node &node = addNode(Node::Annotated, op);
    node.annotation = *layout;
    node.role = roles.lookup(op);
    addUse(operand);
    for (Value result : op->getResults())
      addResult(result);
    return success();
  }

  LogicalResult addBorder(Node::Kind kind, MutableArrayRef<OpOperand> operands,
                          ArrayAttr annotations, ValueRange results) {
    for (auto [operand, annotation, result] :
         llvm::zip_equal(operands, annotations, results)) {
      if (isa<UnitAttr>(annotation))
        continue;
      Node &node = addNode(kind, operand.getOwner());
      ManualOp region = regionOf(node);
      FailureOr<Layout> written = readAnnotation(
          annotation, result, region, [&] { return region.emitOpError(); });
      if (failed(written))
        return failure();
      // The body's types are fixed, so no manual axis may be added.
      Sharding outside = **written;
      llvm::append_range(outside.replicatedAxes,
                         graph.mesh.get(region.getAxes()));
      node.annotation = graph.layouts.get(outside);
      addUse(operand);
      addResult(result);
    }
    return success();
  }

  LogicalResult addManualRegion(ManualOp op) {
    Block &body = op.getBody().front();
    return failure(
        failed(checkManualBody(graph, op)) ||
        failed(addBorder(Node::ManualEntry, op->getOpOperands(),
                         op.getInShardings(), body.getArguments())) ||
        llvm::any_of(body.without_terminator(),
                     [&](Operation &inner) { return failed(addOp(&inner)); }) ||
        failed(addBorder(Node::ManualExit, body.back().getOpOperands(),
                         op.getOutShardings(), op.getResults())));
  }

  LogicalResult addBlock(Block &block) {
    // Adding an op takes about as long as fetching one, so one step ahead for
    // each link is enough.
    auto after = [](Operation *op) { return op ? op->getNextNode() : nullptr; };
    for (Operation &op : block) {
      Operation *nearest = after(&op), *near = after(nearest);
      prefetchWithBodies(after(near), near, nearest);
      if (failed(addOp(&op)))
        return failure();
    }
    return success();
  }

  LogicalResult addOp(Operation *op) {
    if (isa<ConstrainOp, ReshardOp>(op))
      return addAnnotated(op->getOpOperand(0), op->getAttr("sharding"),
                          [&] { return op->emitOpError(); });
    if (auto manual = dyn_cast<ManualOp>(op))
      return addManualRegion(manual);
    if (!op->getNextNode() && op->mightHaveTrait<OpTrait::IsTerminator>())
      return addTerminator(op);
    auto isTensor = llvm::IsaPred<RankedTensorType>;
    if (op->getNumRegions() == 0 &&
        llvm::none_of(op->getResultTypes(), isTensor) &&
        llvm::none_of(op->getOperandTypes(), isTensor))
      return success();

    const Rule **shared = knownRules.findPlace(op);
    const Rule *known = shared ? *shared : nullptr;
    if (Rule rule; !known && succeeded(findRule(op, rule))) {
      if (rule.isControlFlow)
        return addControlFlow(op, rule);
      graph.model.getTarget().restrict(op, rule);
      known = graph.layouts.intern(rule);
      if (shared)
        *shared = known;
    }
    Node &node = addNode(known ? Node::Ruled : Node::Opaque, op);
    if (known) {
      node.rule = known;
      node.isJagged =
          llvm::any_of(known->operands,
                       [](const TensorRule &tensor) { return tensor.local; });
      if (isa<RowsOp>(op))
        node.kind = Node::Binder;
    }
    for (OpOperand &operand : op->getOpOperands())
      addUse(operand, node.rule
                          ? &node.rule->operands[operand.getOperandNumber()]
                          : nullptr);
    // Tensors that a body reads by itself must be whole.
    auto addCaptures = [&](Operation *inner) -> WalkResult {
      if (isa<ManualOp>(inner) || roles.contains(inner))
        return inner->emitError() << "an annotation can't be followed inside '"
                                  << op->getName() << "'";
      for (OpOperand &operand : inner->getOpOperands())
        addUse(operand);
      return success();
    };
    for (Region &region : op->getRegions())
      if (!shared && region.walk(addCaptures).wasInterrupted())
        return failure();
    for (Value result : op->getResults())
      addResult(result);
    if (node.kind == Node::Ruled && node.resultCount == 1)
      considerDeferring(node);
    return success();
  }

  void considerDeferring(const Node &node) {
    // Each layout copies the whole chain, so chains are kept short.
    constexpr int maxDepth = 12;
    if (node.rule->work > Work::Cheap || node.op->getNumResults() != 1 ||
        !node.rule->strategies.empty())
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
      allDeferred &= operand.isDeferred();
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
      if (failed(addAnnotated(
              operand, graph.function.getResultAttr(index, shardingAttrName),
              [&] { return op->emitError() << "result " << index << ": "; })))
        return failure();
    }
    return success();
  }

  void addFlowSources(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      auto found = flowOf.find(&operand);
      if (!isa<RankedTensorType>(operand.get().getType()))
        continue;
      // A tensor that is not passed on, such as a condition, is read whole.
      if (found == flowOf.end())
        addNode(Node::Opaque, op);
      else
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
  SizeAnalysis &sizes;
  const ConstraintRoles &roles;
  TensorIndex tensorIds;
  KnownRules knownRules;
  DenseMap<const void *, int> flowOf;
  DenseMap<std::pair<Attribute, int64_t>, Layout> annotations;
};

} // namespace

LogicalResult Graph::build(SizeAnalysis &sizes, const OpList &ops,
                           const ConstraintRoles &roles, bool isCalled) {
  GraphBuilder builder(*this, sizes, roles);
  if (failed(builder.addFunction(ops)))
    return failure();
  builder.keepRowSources();
  if (isCalled)
    for (Node &node : nodes)
      if (node.kind == Node::Argument ||
          (node.kind == Node::Annotated && node.resultCount == 0))
        node.annotation = layouts.closed(node.annotation);
  spreadWishes(*this);
  return success();
}

} // namespace serrate
