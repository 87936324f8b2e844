//===- Rule.cpp - Finding and building rules ------------------------------===//

#include "IR/ControlFlow.h"
#include "IR/DeclaredRule.h"
#include "IR/DeviceForm.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace serrate {

TensorRule Rule::addParallelFactors(int64_t rank) {
  TensorRule tensor;
  for (int64_t dim = 0; dim < rank; ++dim)
    tensor.dims.emplace_back(addFactor());
  return tensor;
}

void Rule::setSize(Operation *op, unsigned dim, OpFoldResult size) {
  SizeSum &sum = sizes.emplace_back();
  sum.dim = dim;
  if (auto value = dyn_cast<Value>(size)) {
    auto operands = op->getOperands();
    sum.terms.push_back({static_cast<unsigned>(llvm::find(operands, value) -
                                               operands.begin())});
  } else {
    sum.constant = *getConstantIntValue(size);
  }
}

static const CallbackRules::Callbacks *findCallbacks(Operation *op) {
  auto *dialect = op->getContext()->getLoadedDialect<SerrateDialect>();
  if (!dialect)
    return nullptr;
  auto &byName = dialect->getRegisteredInterface<CallbackRules>()->byName;
  auto found = byName.find(op->getName().getIdentifier());
  return found == byName.end() ? nullptr : &found->second;
}

static void keepShiftedWhole(Rule &rule) {
  for (Factor &factor : rule.factors)
    if (factor.kind == FactorKind::Shifted)
      factor.kind = FactorKind::Whole;
}

/// From `text`, or without one from the op itself.
static LogicalResult describeRule(Operation *op, StringAttr text, Rule &rule) {
  auto isUnranked = llvm::IsaPred<UnrankedTensorType>;
  if (llvm::any_of(op->getOperandTypes(), isUnranked) ||
      llvm::any_of(op->getResultTypes(), isUnranked))
    return failure();
  bool buildsItself = false;
  if (!text) {
    if (auto interface = dyn_cast<RuleOpInterface>(op)) {
      LogicalResult found = interface.describeRule(rule);
      rule.operands.resize(op->getNumOperands());
      rule.results.resize(op->getNumResults());
      return found;
    }
    if (const auto *callbacks = findCallbacks(op)) {
      text = callbacks->describe(op);
      buildsItself = callbacks->build != nullptr;
    }
  }
  if (!text)
    return describeControlFlow(op, rule);
  if (failed(parseRule(text, op, rule, [&] {
        return op->emitWarning() << "ignoring its sharding rule: ";
      })))
    return failure();
  // A callee and a callback are promised shards, not gathered operands.
  if (buildsItself || isa<CallOpInterface>(op))
    keepShiftedWhole(rule);
  return success();
}

bool hasOnlyText(Operation *op) {
  if (getDeclaredRule(op))
    return true;
  const auto *callbacks =
      isa<RuleOpInterface>(op) ? nullptr : findCallbacks(op);
  return callbacks && !callbacks->build;
}

void estimateCosts(Operation *op, const Rule &rule, const Candidate &candidate,
                   StrategyCosts &costs) {
  if (!hasOnlyText(op)) {
    if (auto interface = dyn_cast<RuleOpInterface>(op))
      interface.estimateCosts(candidate, costs);
    return;
  }
  for (auto [operand, tensor] : llvm::zip(op->getOperands(), rule.operands)) {
    StrategyCosts::Send gather;
    for (auto [index, dim] : llvm::enumerate(tensor.dims))
      for (unsigned factor : dim.factors)
        if (rule.factors[factor].kind == FactorKind::Shifted &&
            !candidate.hasWhole(operand, index))
          llvm::append_range(gather.axes, candidate.getSplit(factor).axes);
    if (gather.axes.empty())
      continue;
    gather.bytes = candidate.getShardBytes(operand) *
                   static_cast<double>(getGroupSize(gather.axes) - 1);
    costs.scratchBytes += gather.bytes;
    costs.sends.push_back(gather);
  }
}

LogicalResult buildLocalForm(Operation *op, LocalForm &form) {
  if (!getDeclaredRule(op)) {
    if (auto interface = dyn_cast<RuleOpInterface>(op))
      return interface.buildLocalForm(form);
    if (const auto *callbacks = findCallbacks(op);
        callbacks && callbacks->build)
      return callbacks->build(op, form);
  }
  form.cloneOp();
  return success();
}

LogicalResult findOwnRule(Operation *op, Rule &rule) {
  return describeRule(op, {}, rule);
}

LogicalResult findRule(Operation *op, Rule &rule) {
  return describeRule(op, getDeclaredRule(op), rule);
}

} // namespace serrate
