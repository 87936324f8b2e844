//===- Rewrite.cpp - Writing the decisions into the IR --------------------===//

#include "Propagation/Rewrite.h"

#include "IR/Stage.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;

namespace serrate {
namespace {

class Rewriter {
public:
  Rewriter(Graph &graph, Explainer &explainer)
      : graph(graph), layouts(graph.layouts), explainer(explainer),
        builder(graph.function.getContext()),
        shardingsName(builder.getStringAttr(shardingsAttrName)),
        copies(graph.tensors.size()), isPlaced(graph.tensors.size()) {}

  void run() {
    graph.listCopies();
    for (Node &node : graph.nodes) {
      if (node.kind == Node::Ruled && graph.isDeferred(node))
        continue;
      if (node.kind == Node::Binder)
        graph.resultsOf(node)[0].layout = graph.uses[node.firstUse].need =
            graph.tensors[graph.uses[node.firstUse].tensor].layout;
      for (Use &use : graph.usesOf(node))
        rewriteUse(node, use);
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

  void rewriteUse(const Node &node, Use &use) {
    TensorNode &tensor = graph.tensors[use.tensor];
    if (use.isShapeOnly())
      sizeReaders[node.op] = use.tensor;
    Layout need = use.isShapeOnly() ? tensor.layout : use.need;
    if (need == tensor.layout && tensor.deferredDepth == 0)
      return;
    // A reshard that the user wrote is itself the change of layout.
    if (auto reshard = dyn_cast<ReshardOp>(node.op);
        reshard && tensor.deferredDepth == 0) {
      reshard.setShardingAttr(getAttr(need));
      if (!reshard.getReason())
        reshard.setReasonAttr(
            explainer.getReason(node, use, tensor, tensor.layout, need));
      return;
    }
    Value value = obtain(tensor, need, node.op, {node, use});
    if (value != use.operand->get())
      use.operand->set(value);
    // An insert's sizes are compared with those of its destination.
    auto target = dyn_cast<DestinationStyleOpInterface>(node.op);
    if (isa<OffsetSizeAndStrideOpInterface>(node.op) &&
        (!target || target.isDpsInit(use.operand)))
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
          !graph.cuts.isAvailable(*layout, parent))
        break;
      user = parent;
    }
    return user;
  }

  /// Copies are made in program order, so any in an enclosing block will do.
  static bool isVisible(Value copy, Operation *place) {
    return copy.getParentBlock()->findAncestorOpInBlock(*place) != nullptr;
  }

  Value obtain(TensorNode &tensor, Layout layout, Operation *user,
               Request request) {
    if (tensor.deferredDepth == 0 && layout == tensor.layout)
      return tensor.value;
    size_t id = &tensor - graph.tensors.data();
    for (Copy copy : copies[id])
      if (copy.layout == layout && isVisible(copy.value, user))
        return copy.value;
    Operation *place = findPlace(tensor, layout, user);
    Copy source = tensor.deferredDepth > 0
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
    copies[id].push_back({layout, reshard});
    return reshard;
  }

  /// The copy that is cheapest to start from. If a later use needs a layout of
  /// which this one is a slice, that one is made now and serves both.
  Copy findSource(TensorNode &tensor, Layout layout, Operation *place,
                  Request request) {
    RankedTensorType type = tensor.getType();
    Copy best{tensor.layout, tensor.value};
    double cost = layouts.bytesSent(type, best.layout, layout);
    for (Copy copy : copies[&tensor - graph.tensors.data()]) {
      double copyCost = layouts.bytesSent(type, copy.layout, layout);
      if (copyCost < cost && isVisible(copy.value, place))
        std::tie(best, cost) = std::pair(copy, copyCost);
    }
    for (Layout other : tensor.copies)
      if (cost > 0 && other != layout && other == layouts.resolved(other) &&
          other == layouts.meet(other, layout) &&
          graph.cuts.isAvailable(*other, place))
        return {other, obtain(tensor, other, place, request)};
    return best;
  }

  Copy makeDeferred(TensorNode &tensor, Layout layout, Operation *place,
                    Request request) {
    const Node &node = graph.nodes[tensor.producer];
    Layout choice = graph.getDeferredChoice(tensor, layout);
    Layout made = graph.getResultLayout(node, tensor, choice);
    size_t id = &tensor - graph.tensors.data();
    for (Copy copy : copies[id])
      if (copy.layout == made && isVisible(copy.value, place))
        return copy;

    SmallVector<Value, 4> operands;
    for (const Use &use : graph.usesOf(node))
      operands.push_back(obtain(graph.tensors[use.tensor],
                                graph.getNeed(node, use, choice), place,
                                request));
    Operation *op = node.op;
    builder.setInsertionPoint(place);
    if (isPlaced[id])
      op = builder.clone(*op);
    else
      op->moveBefore(place);
    isPlaced[id] = true;
    for (auto [use, operand] : llvm::zip(graph.usesOf(node), operands))
      op->setOperand(use.operand->getOperandNumber(), operand);
    annotate(op, made);
    return copies[id].emplace_back(Copy{made, op->getResult(0)});
  }

  void eraseUnusedDeferred() {
    for (size_t id = graph.tensors.size(); id-- > 0;)
      if (graph.tensors[id].deferredDepth > 0 && !isPlaced[id])
        graph.nodes[graph.tensors[id].producer].op->erase();
  }

  ShardingAttr getAttr(Layout layout) {
    ShardingAttr &attr = attrs[layout];
    if (!attr)
      attr = graph.mesh.toAttr(*layout);
    return attr;
  }

  void annotate(Operation *op, Layout layout) {
    DictionaryAttr &after = dictionaries[{op->getRawDictionaryAttrs(), layout}];
    if (!after) {
      op->setDiscardableAttr(shardingsName,
                             builder.getArrayAttr(getAttr(layout)));
      after = op->getRawDictionaryAttrs();
    } else {
      op->setDiscardableAttrs(after);
    }
  }

  void annotate(const Node &node) {
    if (node.resultCount == 0 ||
        isa<BlockArgument>(graph.resultsOf(node)[0].value))
      return;
    Operation *op = node.op;
    if (op->getNumResults() == 1)
      return annotate(op, graph.resultsOf(node)[0].layout);
    // The results of control flow come one node at a time.
    if (op != lastAnnotated)
      resultAttrs.assign(op->getNumResults(), builder.getUnitAttr());
    lastAnnotated = op;
    for (const TensorNode &result : graph.resultsOf(node))
      resultAttrs[cast<OpResult>(result.value).getResultNumber()] =
          getAttr(result.layout);
    if (&node == &graph.nodes.back() || (&node + 1)->op != op)
      op->setDiscardableAttr(shardingsName, builder.getArrayAttr(resultAttrs));
  }

  void bindByOp(StringAttr name, const JaggedCut &cut) {
    Value offsets = cut.binder;
    builder.setInsertionPointAfterValue(offsets);
    auto rows =
        RowsOp::create(builder, offsets.getLoc(), name, offsets, cut.within);
    offsets.replaceAllUsesExcept(rows, rows);
    annotate(rows, llvm::find_if(graph.tensors, [&](const TensorNode &tensor) {
                     return tensor.value == offsets;
                   })->layout);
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
            shardingAttrName, getAttr(argument.layout));
      } else if (node.kind == Node::Pinned && node.resultCount == 0) {
        const Use &use = graph.uses[node.firstUse];
        results[use.operand->getOperandNumber()].set(shardingAttrName,
                                                     getAttr(use.need));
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
      for (; name; name = graph.cuts.find(name)->within)
        used.insert(name);
    };
    for (auto [layout, attr] : attrs)
      for (const Split &split : layout->dims)
        use(split.rows);
    for (const auto &[name, cut] : graph.cuts)
      if (cut.isBound)
        use(name);
    for (const auto &[name, cut] : graph.cuts) {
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

  Graph &graph;
  Layouts &layouts;
  Explainer &explainer;
  OpBuilder builder;
  StringAttr shardingsName;
  std::vector<SmallVector<Copy, 1>> copies;
  /// Whether a deferred tensor's own op is in use, so that others are clones.
  std::vector<bool> isPlaced;
  DenseMap<Layout, ShardingAttr> attrs;
  DenseMap<std::pair<DictionaryAttr, Layout>, DictionaryAttr> dictionaries;
  /// The tensor that each op which reads only a shape was reading.
  DenseMap<Operation *, int> sizeReaders;
  Operation *lastAnnotated = nullptr;
  SmallVector<Attribute> resultAttrs;
};

} // namespace

void writeDecisions(Graph &graph, Explainer &explainer) {
  Rewriter(graph, explainer).run();
}

} // namespace serrate
