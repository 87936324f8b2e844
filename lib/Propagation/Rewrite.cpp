//===- Rewrite.cpp - Writing the decisions into the IR --------------------===//

#include "Propagation/Rewrite.h"

#include "IR/Prefetch.h"
#include "IR/Stage.h"
#include "Propagation/ManualRegions.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/Statistic.h"

#define DEBUG_TYPE "serrate-propagate"

ALWAYS_ENABLED_STATISTIC(numReshards, "Reshards inserted");

using namespace mlir;

namespace serrate {
namespace {

class Rewriter {
public:
  Rewriter(const Solution &solution, Explainer &explainer)
      : solution(solution), graph(solution.getGraph()), layouts(graph.layouts),
        explainer(explainer), builder(graph.function->getContext()),
        shardingsName(builder.getStringAttr(shardingsAttrName)),
        copies(graph.tensors.size()), isPlaced(graph.tensors.size()) {}

  void run() {
    for (const Node &node : graph.nodes) {
      if (size_t ahead = graph.idOf(node) + prefetchDistance;
          ahead < graph.nodes.size())
        prefetchOp(graph.nodes[ahead].op);
      if (node.kind == Node::Ruled && graph.isDeferred(node))
        continue;
      for (const Use &use : graph.usesOf(node))
        rewriteUse(node, use);
      if (node.isBorder())
        annotateBorder(node);
      else
        annotate(node);
      if (StringAttr reason = explainer.getOwnReason(node))
        node.op->setDiscardableAttr(reasonAttrName, reason);
    }
    writeBindersAndSignature();
    eraseUnusedDeferred();
  }

private:
  struct Copy {
    Layout layout;
    Value value;
  };
  struct Request {
    const Node &user;
    const Use &use;
  };

  void rewriteUse(const Node &node, const Use &use) {
    const TensorNode &tensor = graph.tensorOf(use);
    if (use.isShapeOnly())
      sizeReaders[node.op] = use.tensor;
    Layout need =
        use.isShapeOnly() ? solution.layoutOf(tensor) : solution.needOf(use);
    if (need == solution.layoutOf(tensor) && !tensor.isDeferred())
      return;
    // A reshard that the user wrote is itself the change of layout.
    if (auto reshard = dyn_cast<ReshardOp>(node.op);
        reshard && !tensor.isDeferred()) {
      if (!reshard.getReason())
        reshard.setReasonAttr(explainer.getReason(
            node, use, tensor, solution.layoutOf(tensor), need));
      return;
    }
    Value value = obtain(tensor, need, node.op, {node, use});
    if (value != use.operand->get())
      use.operand->set(value);
    if (!isa<OffsetSizeAndStrideOpInterface>(node.op))
      return;
    // An insert's sizes are compared with those of its destination.
    auto target = dyn_cast<DestinationStyleOpInterface>(node.op);
    if (!target || target.isDpsInit(use.operand))
      readSizesFrom(value, use.tensor, node.op);
  }

  /// A slice's rule depends on whether its sizes are those of its own operand.
  void readSizesFrom(Value copy, int tensor, Operation *slice) {
    builder.setInsertionPoint(slice);
    for (OpOperand &size : slice->getOpOperands()) {
      Operation *reader = size.get().getDefiningOp();
      if (sizeReaders.lookup_or(reader, none) != tensor ||
          reader->getOperand(0) == copy)
        continue;
      reader = builder.clone(*reader);
      reader->setOperand(0, copy);
      sizeReaders[reader] = tensor;
      size.set(reader->getResult(0));
    }
  }

  /// Where to make a copy for `user`: outside the loops that don't change it.
  Operation *findPlace(const TensorNode &tensor, Layout layout,
                       Operation *user) {
    Block *home = Value(tensor.value).getParentBlock();
    while (user->getBlock() != home) {
      Operation *parent = user->getParentOp();
      if (!isa<LoopLikeOpInterface>(parent) ||
          !solution.cuts.isAvailable(*layout, parent))
        break;
      user = parent;
    }
    return user;
  }

  /// Copies are made in program order, so any in an enclosing block will do.
  static bool isVisible(Value copy, Operation *place) {
    return copy.getParentBlock()->findAncestorOpInBlock(*place) != nullptr;
  }

  Value obtain(const TensorNode &tensor, Layout layout, Operation *user,
               Request request) {
    if (!tensor.isDeferred() && layout == solution.layoutOf(tensor))
      return tensor.value;
    size_t id = graph.idOf(tensor);
    for (Copy copy : copies[id])
      if (copy.layout == layout && isVisible(copy.value, user))
        return copy.value;
    Operation *place = findPlace(tensor, layout, user);
    Copy source = tensor.isDeferred()
                      ? makeDeferred(tensor, layout, place, request)
                      : findSource(tensor, layout, place, request);
    if (source.layout == layout)
      return source.value;
    builder.setInsertionPoint(place);
    auto reshard = ReshardOp::create(
        builder,
        explainer.getLocation(request.user, tensor, source.layout, layout),
        source.value, getAttr(layout),
        explainer.getReason(request.user, request.use, tensor, source.layout,
                            layout));
    annotate(reshard, layout);
    ++numReshards;
    copies[id].push_back({layout, reshard});
    return reshard;
  }

  /// The copy that is cheapest to start from. If a later use needs a layout of
  /// which this one is a slice, that one is made now and serves both.
  Copy findSource(const TensorNode &tensor, Layout layout, Operation *place,
                  Request request) {
    SizedType type = tensor.type;
    Copy best{solution.layoutOf(tensor), tensor.value};
    double cost = layouts.getCost(type, best.layout, layout);
    for (Copy copy : copies[graph.idOf(tensor)]) {
      double copyCost = layouts.getCost(type, copy.layout, layout);
      if (copyCost < cost && isVisible(copy.value, place))
        std::tie(best, cost) = std::pair(copy, copyCost);
    }
    for (Layout other : solution.copiesOf(tensor))
      if (cost > 0 && other != layout && other == layouts.resolved(other) &&
          other == layouts.meet(other, layout) &&
          solution.cuts.isAvailable(*other, place))
        return {other, obtain(tensor, other, place, request)};
    return best;
  }

  Copy makeDeferred(const TensorNode &tensor, Layout layout, Operation *place,
                    Request request) {
    const Node &node = graph.nodes[tensor.producer];
    Choice choice = solution.getDeferredChoice(tensor, layout);
    Layout made = solution.getResultLayout(node, tensor, choice);
    size_t id = graph.idOf(tensor);
    for (Copy copy : copies[id])
      if (copy.layout == made && isVisible(copy.value, place))
        return copy;

    SmallVector<Value, 4> operands;
    for (const Use &use : graph.usesOf(node))
      operands.push_back(obtain(graph.tensorOf(use),
                                solution.getNeed(node, use, choice.assignment),
                                place, request));
    Operation *op = node.op;
    builder.setInsertionPoint(place);
    if (isPlaced[id])
      op = builder.clone(*op);
    else
      op->moveBefore(place);
    isPlaced[id] = true;
    for (auto [use, operand] : llvm::zip(graph.usesOf(node), operands))
      op->setOperand(use.operand->getOperandNumber(), operand);
    annotate(op, made, choice);
    return copies[id].emplace_back(Copy{made, op->getResult(0)});
  }

  void eraseUnusedDeferred() {
    for (size_t id = graph.tensors.size(); id-- > 0;)
      if (graph.tensors[id].isDeferred() && !isPlaced[id])
        graph.nodes[graph.tensors[id].producer].op->erase();
  }

  ShardingAttr getAttr(Layout layout) {
    ShardingAttr &attr = attrs[layout];
    if (!attr)
      attr = graph.mesh.toAttr(*layout);
    return attr;
  }

  /// Null unless the choice splits some factor.
  StrategyAttr getAttr(Choice choice) {
    if (!choice.assignment)
      return {};
    auto [entry, isNew] =
        strategyAttrs.try_emplace({choice.assignment, choice.strategy});
    ArrayRef<Split> splits = choice.assignment->dims;
    if (isNew && !llvm::all_of(splits, std::mem_fn(&Split::isWhole)))
      entry->second = StrategyAttr::get(
          builder.getContext(), builder.getStringAttr(nameOf(choice.strategy)),
          llvm::map_to_vector(splits, [&](const Split &split) {
            return graph.mesh.toAttr(split);
          }));
    return entry->second;
  }

  static void setStrategy(Operation *op, StrategyAttr strategy) {
    if (strategy)
      op->setDiscardableAttr(strategyAttrName, strategy);
    else
      op->removeDiscardableAttr(strategyAttrName);
  }

  /// Most ops get the attributes that an earlier one got, which are reused.
  void annotate(Operation *op, Layout layout, Choice choice = {}) {
    StrategyAttr strategy = getAttr(choice);
    DictionaryAttr &after =
        dictionaries[{op->getRawDictionaryAttrs(), layout, strategy}];
    if (after)
      return op->setDiscardableAttrs(after);
    op->setDiscardableAttr(shardingsName,
                           builder.getArrayAttr(getAttr(layout)));
    setStrategy(op, strategy);
    after = op->getRawDictionaryAttrs();
  }

  void annotate(const Node &node) {
    Operation *op = node.op;
    Choice choice = solution.choiceOf(node);
    bool hasResults =
        node.resultCount > 0 && isa<OpResult>(graph.resultsOf(node)[0].value);
    if (node.kind == Node::Annotated && hasResults)
      op->setAttr("sharding", getAttr(solution.annotatedLayoutOf(node)));
    if (hasResults && op->getNumResults() == 1)
      return annotate(op, solution.layoutOf(graph.resultOf(node)), choice);
    if (node.kind == Node::Ruled)
      setStrategy(op, getAttr(choice));
    if (!hasResults)
      return;
    // The results of control flow come one node at a time.
    if (op != lastAnnotated)
      resultAttrs.assign(op->getNumResults(), builder.getUnitAttr());
    lastAnnotated = op;
    for (const TensorNode &result : graph.resultsOf(node))
      resultAttrs[cast<OpResult>(result.value).getResultNumber()] =
          getAttr(solution.layoutOf(result));
    if (&node == &graph.nodes.back() || (&node + 1)->op != op)
      op->setDiscardableAttr(shardingsName, builder.getArrayAttr(resultAttrs));
  }

  /// A region's operands come one node at a time, and so do its results.
  void annotateBorder(const Node &node) {
    if (std::exchange(lastAnnotated, node.op) != node.op)
      resultAttrs.assign(node.op->getNumOperands(), builder.getUnitAttr());
    resultAttrs[graph.uses[node.firstUse].operand->getOperandNumber()] =
        getAttr(solution.annotatedLayoutOf(node));
    if (&node != &graph.nodes.back() && (&node + 1)->op == node.op)
      return;
    ManualOp region = regionOf(node);
    ArrayAttr all = builder.getArrayAttr(resultAttrs);
    if (node.kind == Node::ManualEntry)
      return region.setInShardingsAttr(all);
    region.setOutShardingsAttr(all);
    region->setDiscardableAttr(shardingsName, all);
  }

  void bindByOp(StringAttr name, const JaggedCut &cut) {
    Value offsets = cut.binder;
    builder.setInsertionPointAfterValue(offsets);
    auto rows =
        RowsOp::create(builder, offsets.getLoc(), name, offsets, cut.within);
    offsets.replaceAllUsesExcept(rows, rows);
    annotate(rows, solution.layoutOf(*llvm::find_if(
                       graph.tensors, [&](const TensorNode &tensor) {
                         return tensor.value == offsets;
                       })));
  }

  void writeBindersAndSignature() {
    func::FuncOp function = graph.function;
    SmallVector<NamedAttrList> arguments, results;
    for (unsigned i = 0; i < function.getNumArguments(); ++i)
      arguments.emplace_back(function.getArgAttrDict(i));
    for (unsigned i = 0; i < function.getNumResults(); ++i)
      results.emplace_back(function.getResultAttrDict(i));
    for (const Node &node : graph.nodes) {
      if (node.kind == Node::Argument) {
        const TensorNode &argument = graph.resultsOf(node)[0];
        arguments[cast<BlockArgument>(argument.value).getArgNumber()].set(
            shardingAttrName, getAttr(solution.layoutOf(argument)));
      } else if (node.kind == Node::Annotated && node.resultCount == 0) {
        const Use &use = graph.uses[node.firstUse];
        results[use.operand->getOperandNumber()].set(
            shardingAttrName, getAttr(solution.needOf(use)));
      }
    }
    writeBinders(arguments);
    auto toDictionaries = [&](ArrayRef<NamedAttrList> lists) {
      return llvm::map_to_vector(lists, [&](const NamedAttrList &list) {
        return list.getDictionary(builder.getContext());
      });
    };
    function.setAllArgAttrs(toDictionaries(arguments));
    function.setAllResultAttrs(toDictionaries(results));
  }

  /// Binds the names that some layout uses.
  void writeBinders(MutableArrayRef<NamedAttrList> arguments) {
    DenseSet<StringAttr> used;
    auto use = [&](StringAttr name) {
      for (; name; name = solution.cuts.find(name)->within)
        used.insert(name);
    };
    for (auto [layout, attr] : attrs)
      for (const Split &split : layout->dims)
        use(split.rows);
    for (const auto &[name, cut] : solution.cuts)
      if (cut.isBound)
        use(name);
    for (const auto &[name, cut] : solution.cuts) {
      if (!used.contains(name))
        continue;
      auto rows = cut.isBound ? cut.binder.getDefiningOp<RowsOp>() : RowsOp();
      if (rows)
        rows.setWithinAttr(cut.within);
      else if (cut.isArgument)
        JaggedCuts::describe(
            name, cut,
            arguments[cast<BlockArgument>(cut.source.root).getArgNumber()]);
      else
        bindByOp(name, cut);
    }
  }

  const Solution &solution;
  const Graph &graph;
  Layouts &layouts;
  Explainer &explainer;
  OpBuilder builder;
  StringAttr shardingsName;
  std::vector<SmallVector<Copy, 1>> copies;
  /// Whether a deferred tensor's own op is in use, so that others are clones.
  std::vector<bool> isPlaced;
  DenseMap<Layout, ShardingAttr> attrs;
  DenseMap<std::pair<Layout, const Strategy *>, StrategyAttr> strategyAttrs;
  DenseMap<std::tuple<DictionaryAttr, Layout, StrategyAttr>, DictionaryAttr>
      dictionaries;
  /// The tensor that each op which reads only a shape was reading.
  DenseMap<Operation *, int> sizeReaders;
  Operation *lastAnnotated = nullptr;
  SmallVector<Attribute> resultAttrs;
};

} // namespace

void writeDecisions(const Solution &solution, Explainer &explainer) {
  Rewriter(solution, explainer).run();
}

} // namespace serrate
