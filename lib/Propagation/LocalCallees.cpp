//===- LocalCallees.cpp - Functions that are called on shards -------------===//

#include "Propagation/LocalCallees.h"

#include "IR/DeclaredRule.h"
#include "IR/Symbols.h"
#include "serrate/IR/Ops.h"

using namespace mlir;
using func::CallOp;
using func::FuncOp;

namespace serrate {

LocalCallees::LocalCallees(ModuleOp module) : module(module), symbols(module) {
  auto functions = llvm::to_vector(module.getOps<FuncOp>());
  if (functions.size() > 1)
    module.walk([&](CallOp call) {
      StringAttr name = call.getCalleeAttr().getAttr();
      if (auto callee = symbols.lookup<FuncOp>(name);
          callee && getDeclaredRule(call) && !callees.contains(name))
        callees[name].body = callee.clone();
    });
  // Callees wait until it is known whether anything still calls them.
  for (FuncOp function : llvm::reverse(functions))
    if (callees.contains(function.getNameAttr()))
      pending.push_back(function);
    else
      pending.push_front(function);
}

FuncOp LocalCallees::next() {
  while (!pending.empty()) {
    FuncOp function = pending.front();
    pending.pop_front();
    const auto *callee = callees.find(function.getNameAttr());
    if (callee == callees.end() || callee->second.copies.empty() ||
        !function.isPrivate() || isSymbolUsed(function.getNameAttr(), module))
      return function;
    symbols.erase(function);
  }
  return {};
}

LogicalResult LocalCallees::redirectCalls(const Solution &solution) {
  if (callees.empty())
    return success();
  for (const Node &node : solution.getGraph().nodes)
    if (node.kind == Node::Ruled && isa<CallOp>(node.op) &&
        failed(redirect(solution, node)))
      return failure();
  return success();
}

/// They would spread each device's own shard over all the devices.
static LogicalResult refuseAnnotations(FuncOp callee) {
  auto refuse = [&](Operation *op) -> WalkResult {
    if (!isa<ConstrainOp, ReshardOp>(op))
      return success();
    return emitError(op->getLoc())
           << "@" << callee.getName()
           << " runs on shards, by its serrate.rule, so it can't have "
              "shardings of its own";
  };
  return failure(callee.walk(refuse).wasInterrupted());
}

LogicalResult LocalCallees::redirect(const Solution &solution,
                                     const Node &node) {
  auto call = cast<CallOp>(node.op);
  StringAttr name = call.getCalleeAttr().getAttr();
  auto *found = callees.find(name);
  if (found == callees.end())
    return success();
  Callee &callee = found->second;

  const Graph &graph = solution.getGraph();
  Builder builder(call);
  unsigned arguments = call.getNumOperands();
  SmallVector<Attribute> signature(arguments + call.getNumResults(),
                                   builder.getUnitAttr());
  bool splitsStatic = false, splitsDynamic = false, splitsRows = false;
  auto note = [&](unsigned position, const TensorNode &tensor, Layout layout) {
    signature[position] = graph.mesh.toAttr(*layout);
    for (auto [size, split] :
         llvm::zip_equal(tensor.type.type.getShape(), layout->dims)) {
      if (!split.isWhole())
        (ShapedType::isDynamic(size) ? splitsDynamic : splitsStatic) = true;
      splitsRows |= split.rows || !split.owners.empty();
    }
  };
  // The caller has made an initial value pending, so that it counts once.
  for (const Use &use : graph.usesOf(node))
    note(use.operand->getOperandNumber(), graph.tensorOf(use),
         use.rule->accumulator ? solution.layoutOf(graph.resultOf(node))
                               : solution.needOf(use));
  for (const TensorNode &result : graph.resultsOf(node))
    note(arguments + cast<OpResult>(result.value).getResultNumber(), result,
         solution.layoutOf(result));
  // Dynamic sizes take any shard, so the function runs on them as it is.
  if (!splitsStatic)
    return splitsDynamic ? refuseAnnotations(*callee.body) : success();
  if ((splitsDynamic || splitsRows) && !callee.body->isExternal())
    return call.emitOpError()
           << "passes shards whose sizes are not known, so the dimensions that "
              "it splits must all be dynamic in "
           << call.getCalleeAttr();

  FuncOp &copy = callee.copies[builder.getArrayAttr(signature)];
  if (!copy) {
    copy = callee.body->clone();
    copy.setPrivate();
    copy.setName((name.getValue() + "_local").str());
    if (!copy->hasAttr(localOfAttrName))
      copy->setAttr(localOfAttrName, name);
    for (auto [position, sharding] : llvm::enumerate(signature)) {
      if (isa<UnitAttr>(sharding))
        continue;
      if (position < arguments)
        copy.setArgAttr(position, shardingAttrName, sharding);
      else
        copy.setResultAttr(position - arguments, shardingAttrName, sharding);
    }
    symbols.insert(copy);
    pending.push_front(copy);
  }
  call.setCallee(copy.getName());
  return success();
}

void LocalCallees::restoreNames() {
  for (auto &[name, callee] : callees)
    if (callee.copies.size() == 1 && !symbols.lookup(name))
      std::ignore = symbols.rename(callee.copies.begin()->second, name);
}

} // namespace serrate
