//===- ControlFlow.cpp - Loops and branches of any dialect ----------------===//

#include "IR/ControlFlow.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace serrate {
namespace {

class FlowFinder {
public:
  explicit FlowFinder(Rule &rule) : rule(rule) {}

  void joinSuccessors(RegionBranchOpInterface branch) {
    RegionBranchSuccessorMapping mapping;
    branch.getSuccessorOperandInputMapping(mapping);
    for (const auto &[source, targets] : mapping)
      for (Value target : targets)
        joined.unionSets(source, target.getImpl());
  }

  /// A loop that runs once or never has fewer successors, but its types must
  /// agree all the same.
  LogicalResult joinCarried(LoopLikeOpInterface loop) {
    auto yielded = loop.getYieldedValuesMutable();
    if (!yielded)
      return failure();
    Block::BlockArgListType carried = loop.getRegionIterArgs();
    for (MutableArrayRef<OpOperand> sources :
         {loop.getInitsMutable(), *yielded})
      for (auto [source, argument] : llvm::zip(sources, carried))
        joined.unionSets(&source, Value(argument).getImpl());
    if (std::optional<ResultRange> results = loop.getLoopResults())
      for (auto [result, argument] : llvm::zip(*results, carried))
        joined.unionSets(Value(result).getImpl(), Value(argument).getImpl());
    return success();
  }

  /// Lists each flow's members in the order in which the stages meet them.
  LogicalResult collect(Operation *op) {
    if (failed(addSources(op)))
      return failure();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(addTargets(block.getArguments())) ||
            failed(addSources(&block.back())))
          return failure();
    // A result that nothing is passed to is made by the op, as a token is.
    if (!llvm::all_of(op->getResults(), [&](Value result) {
          return joined.contains(result.getImpl());
        }))
      return failure();
    return addTargets(op->getResults());
  }

private:
  /// Null if the member is passed from nowhere, or to nowhere.
  Flow *findFlow(const void *member) {
    if (!joined.contains(member))
      return nullptr;
    auto [entry, isNew] =
        numbers.try_emplace(joined.getLeaderValue(member), rule.flows.size());
    return isNew ? &rule.flows.emplace_back() : &rule.flows[entry->second];
  }

  static bool mayJoin(const Flow &flow, Type type) {
    return !flow.sources.empty() && flow.sources[0]->get().getType() == type;
  }

  LogicalResult addSources(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Type type = operand.get().getType();
      Flow *flow = isa<TensorType>(type) ? findFlow(&operand) : nullptr;
      if (!flow)
        continue;
      flow->sources.push_back(&operand);
      if (!mayJoin(*flow, type))
        return failure();
    }
    return success();
  }

  LogicalResult addTargets(ValueRange values) {
    for (Value value : values) {
      if (!isa<TensorType>(value.getType()))
        continue;
      Flow *flow = findFlow(value.getImpl());
      if (!flow || !mayJoin(*flow, value.getType()))
        return failure();
      flow->targets.push_back(value);
    }
    return success();
  }

  Rule &rule;
  /// Of operands and values.
  llvm::EquivalenceClasses<const void *> joined;
  DenseMap<const void *, size_t> numbers;
};

} // namespace

LogicalResult describeControlFlow(Operation *op, Rule &rule) {
  auto isPlain = [](Region &region) {
    return region.empty() ||
           (region.hasOneBlock() && region.front().mightHaveTerminator());
  };
  // Iterations that run at once would reach their collectives in any order.
  if (!isControlFlow(op) || op->hasTrait<OpTrait::HasParallelRegion>() ||
      !llvm::all_of(op->getRegions(), isPlain))
    return failure();
  rule.operands.resize(op->getNumOperands());
  rule.results.resize(op->getNumResults());
  FlowFinder finder(rule);
  auto branch = dyn_cast<RegionBranchOpInterface>(op);
  if (branch)
    finder.joinSuccessors(branch);
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op);
      loop && failed(finder.joinCarried(loop)) && !branch)
    return failure();
  // A tensor that becomes a value of another type has a flow with no target.
  rule.isControlFlow = succeeded(finder.collect(op)) &&
                       llvm::none_of(rule.flows, [](const Flow &flow) {
                         return flow.targets.empty();
                       });
  return success(rule.isControlFlow);
}

} // namespace serrate
