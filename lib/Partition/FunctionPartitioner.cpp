//===- FunctionPartitioner.cpp - One function's local body ----------------===//

#include "Partition/FunctionPartitioner.h"

#include "IR/Stage.h"
#include "Partition/ManualRegion.h"
#include "Partition/RelayedLoop.h"
#include "Partition/RuledOp.h"
#include "Partition/StaleAttributes.h"
#include "Sharding/Halves.h"

using namespace mlir;

namespace serrate {

static bool isRanked(Value value) {
  return isa<RankedTensorType>(value.getType());
}

FunctionPartitioner::FunctionPartitioner(func::FuncOp function,
                                         const Mesh &mesh, bool isCalled,
                                         StaleShardings &stale)
    : function(function), builder(function.getContext()),
      emit(builder, function.getLoc(), mesh), placement(emit, cuts, stale),
      isCalled(isCalled),
      isPropagated(getStage(function->getParentOfType<ModuleOp>()) ==
                   "propagated") {}

FunctionPartitioner::~FunctionPartitioner() {
  if (built)
    built->erase();
}

LogicalResult FunctionPartitioner::run(const OpList &ops) {
  if (!function.getBody().hasOneBlock())
    return function.emitError() << "can't shard a function with several blocks";
  if (failed(cuts.read(function, ops)))
    return failure();
  Block *original = &function.front();
  built = builder.createBlock(&function.getBody(), function.end());
  return failure(failed(addArguments(*original, *built)) ||
                 failed(partitionBlock(*original)) ||
                 failed(checkResults(*original)));
}

void FunctionPartitioner::commit() {
  Block *local = std::exchange(built, nullptr);
  function.front().erase();
  function.setType(builder.getFunctionType(
      local->getArgumentTypes(), local->getTerminator()->getOperandTypes()));
  function.setAllArgAttrs(argumentAttrs);
  function.setAllResultAttrs(resultAttrs);
}

/// Reads the annotation of an argument or result, and adds its global type.
FailureOr<const Sharding *>
FunctionPartitioner::readSignature(NamedAttrList &attrs, Value value,
                                   Operation *at) {
  Attribute written = attrs.get(shardingAttrName);
  auto type = cast<RankedTensorType>(value.getType());
  FailureOr<const Sharding *> sharding = placement.read(written, value, at);
  if (failed(sharding))
    return failure();
  if (isCalled && !(*sharding)->isReplicated())
    return function.emitError()
           << "a function that is called takes and returns whole tensors; "
              "--serrate-normalize moves its annotations inside";
  if (!isa_and_nonnull<ShardingAttr>(written))
    attrs.set(shardingAttrName, emit.mesh.toAttr(**sharding));
  attrs.set(globalTypeAttrName, TypeAttr::get(type));
  return sharding;
}

LogicalResult FunctionPartitioner::addArguments(Block &original, Block &local) {
  for (BlockArgument argument : original.getArguments()) {
    NamedAttrList attrs(function.getArgAttrDict(argument.getArgNumber()));
    if (isRanked(argument)) {
      auto sharding = readSignature(attrs, argument, nullptr);
      if (failed(sharding))
        return failure();
      placement.setSharding(argument, *sharding);
    }
    for (const auto &[name, cut] : cuts)
      if (cut.isArgument && cut.source.root == argument)
        JaggedCuts::describe(name, cut, attrs);
    argumentAttrs.push_back(attrs.getDictionary(builder.getContext()));
    placement.setLocal(
        argument, local.addArgument(placement.getDeclaredLocalType(argument),
                                    argument.getLoc()));
  }
  for (BlockArgument argument : original.getArguments())
    if (isRanked(argument))
      addSizeArguments(argument, local);
  return success();
}

/// A shard's size does not give that of the whole, so the caller passes it.
void FunctionPartitioner::addSizeArguments(BlockArgument argument,
                                           Block &local) {
  unsigned index = argument.getArgNumber();
  auto written =
      argumentAttrs[index].getAs<ShardingAttr>(shardingAttrName).getDims();
  for (auto [dim, split] : llvm::enumerate(written)) {
    if (split.getAxes().empty() ||
        !cast<ShapedType>(argument.getType()).isDynamicDim(dim))
      continue;
    placement.setGlobalSize(
        argument, dim,
        local.addArgument(builder.getIndexType(), argument.getLoc()));
    argumentAttrs.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
        sizeOfAttrName,
        builder.getDenseI64ArrayAttr({index, static_cast<int64_t>(dim)}))));
  }
}

LogicalResult FunctionPartitioner::requireSharding(Operation *user,
                                                   const Twine &what,
                                                   Value value,
                                                   const Sharding &needed) {
  const Sharding &found = placement.getSharding(value);
  if (found == needed)
    return success();
  return placement.refuseMismatch(user, what, found, needed);
}

LogicalResult FunctionPartitioner::checkResults(Block &original) {
  Operation *terminator = original.getTerminator();
  for (auto [index, value] : llvm::enumerate(terminator->getOperands())) {
    NamedAttrList attrs(function.getResultAttrDict(index));
    if (isRanked(value)) {
      auto sharding = readSignature(attrs, value, terminator);
      if (failed(sharding) ||
          failed(requireSharding(terminator, "operand " + Twine(index), value,
                                 **sharding)))
        return failure();
    }
    resultAttrs.push_back(attrs.getDictionary(builder.getContext()));
  }
  return success();
}

LogicalResult FunctionPartitioner::partitionBlock(Block &block) {
  for (Operation &op : block.without_terminator())
    if (failed(partitionOp(&op)))
      return failure();
  Operation *terminator = block.getTerminator();
  SmallVector<Value> locals;
  emit.loc = terminator->getLoc();
  for (Value operand : terminator->getOperands()) {
    Value &local = locals.emplace_back(placement.locals.lookup(operand));
    if (block.getParentOp() == function)
      local = narrowTerms(emit, local, getElementTypeOrSelf(operand));
  }
  cloneLocally(terminator, placement, emit)->setOperands(locals);
  return success();
}

LogicalResult FunctionPartitioner::readResults(Operation *op) {
  auto written = op->getAttrOfType<ArrayAttr>(shardingsAttrName);
  for (OpResult result : op->getResults()) {
    if (!isRanked(result))
      continue;
    if (written && written.size() != op->getNumResults())
      return placement.refuseStale(op, "has lost results");
    Attribute attr = written ? written[result.getResultNumber()] : nullptr;
    if (!attr && isa<ReshardOp, ConstrainOp>(op))
      attr = op->getAttr("sharding");
    if (!attr && isPropagated &&
        llvm::any_of(op->getOperands(),
                     [&](Value value) { return placement.isSpread(value); }))
      return placement.refuseStale(op, "has lost its sharding");
    FailureOr<const Sharding *> sharding = placement.read(attr, result, op);
    if (failed(sharding))
      return failure();
    placement.setSharding(result, *sharding);
  }
  return success();
}

LogicalResult FunctionPartitioner::requireWhole(Operation *op, Value value,
                                                const Twine &what) {
  if (!placement.isSpread(value))
    return success();
  return requireSharding(
      op, what, value,
      Sharding::replicated(placement.getSharding(value).dims.size()));
}

LogicalResult FunctionPartitioner::requireWholeCaptures(Operation *op) {
  auto check = [&](Operation *inner) -> WalkResult {
    for (Value operand : inner->getOperands())
      if (failed(requireWhole(op, operand, "a tensor that its body reads")))
        return failure();
    return success();
  };
  for (Region &region : op->getRegions())
    if (region.walk(check).wasInterrupted())
      return failure();
  return success();
}

/// The reason for a collective that propagation did not foresee.
StringAttr FunctionPartitioner::describeUnknownNeed(OperationName name) {
  StringAttr &reason = unknownNeeds[name];
  if (!reason)
    reason = builder.getStringAttr(name.getStringRef() +
                                   " needs sizes or entries of other shards");
  return reason;
}

LogicalResult FunctionPartitioner::partitionOp(Operation *op) {
  if (auto manual = dyn_cast<ManualOp>(op))
    return partitionManualRegion(
        manual, placement, emit,
        [&](Operation *inner) { return partitionOp(inner); });
  if (failed(readResults(op)))
    return failure();
  emit.loc = op->getLoc();
  emit.reason = op->getAttrOfType<StringAttr>(reasonAttrName);
  if (!emit.reason)
    emit.reason = describeUnknownNeed(op->getName());
  if (isa<ReshardOp, ConstrainOp, RowsOp>(op) && isRanked(op->getResult(0))) {
    partitionAnnotation(op);
    return success();
  }
  auto isSpread = [&](Value value) { return placement.isSpread(value); };
  bool anySpread = llvm::any_of(op->getOperands(), isSpread) ||
                   llvm::any_of(op->getResults(), isSpread);
  Rule rule;
  bool hasRule =
      (anySpread || op->getNumRegions() != 0) && succeeded(findRule(op, rule));
  if (hasRule && rule.isControlFlow)
    return partitionControlFlow(op, rule);
  if (failed(requireWholeCaptures(op)))
    return failure();
  if (hasRule && anySpread)
    return partitionRuledOp(op, rule, placement, emit);
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (failed(requireWhole(op, operand, "operand " + Twine(index))))
      return failure();
  for (auto [index, result] : llvm::enumerate(op->getResults()))
    if (failed(requireWhole(op, result, "result " + Twine(index))))
      return failure();
  cloneLocally(op, placement, emit);
  return success();
}

void FunctionPartitioner::partitionAnnotation(Operation *op) {
  Value input = op->getOperand(0), result = op->getResult(0);
  if (auto reshard = dyn_cast<ReshardOp>(op); reshard && reshard.getReason())
    emit.reason = reshard.getReasonAttr();
  const Sharding &to = placement.getSharding(result);
  for (unsigned dim = 0; dim < to.dims.size(); ++dim)
    placement.setGlobalSize(result, dim, placement.getGlobalSize(input, dim));
  placement.setLocal(result, placement.reshard(input, to));
}

/// Control flow reads by itself the tensors that it does not pass on.
LogicalResult FunctionPartitioner::requireWholeConditions(Operation *op,
                                                          const Rule &rule) {
  DenseSet<OpOperand *> passed;
  for (const Flow &flow : rule.flows)
    passed.insert_range(flow.sources);
  SmallVector<Operation *> readers{op};
  for (Region &region : op->getRegions())
    for (Block &block : region)
      readers.push_back(&block.back());
  for (Operation *reader : readers)
    for (OpOperand &operand : reader->getOpOperands())
      if (!passed.contains(&operand) &&
          failed(requireWhole(reader, operand.get(),
                              "operand " + Twine(operand.getOperandNumber()))))
        return failure();
  return success();
}

LogicalResult FunctionPartitioner::partitionControlFlow(Operation *op,
                                                        const Rule &rule) {
  Operation *local = cloneLocally(op, placement, emit, false);
  DenseMap<Value, OpOperand *> firstSources;
  for (const Flow &flow : rule.flows)
    for (Value target : flow.targets)
      firstSources[target] = flow.sources[0];
  for (auto [region, localRegion] :
       llvm::zip_equal(op->getRegions(), local->getRegions())) {
    for (Block &block : region) {
      Block *localBlock = builder.createBlock(&localRegion, localRegion.end());
      for (BlockArgument argument : block.getArguments()) {
        if (isRanked(argument))
          placement.setSharding(
              argument,
              &placement.getSharding(firstSources.at(argument)->get()));
        placement.locals.map(
            argument, localBlock->addArgument(placement.getLocalType(argument),
                                              argument.getLoc()));
      }
      if (failed(partitionBlock(block)))
        return failure();
    }
  }
  builder.setInsertionPointAfter(local);
  if (failed(requireWholeConditions(op, rule)))
    return failure();
  for (const Flow &flow : rule.flows) {
    if (!isRanked(flow.targets[0]))
      continue;
    const Sharding &common = placement.getSharding(flow.targets.back());
    for (OpOperand *source : flow.sources)
      if (failed(requireSharding(source->getOwner(),
                                 "operand " + Twine(source->getOperandNumber()),
                                 source->get(), common)))
        return failure();
  }
  if (failed(checkAttributes(op, rule, local)))
    return failure();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    relayLoop(loop, cast<scf::ForOp>(local), placement, emit);
  return success();
}

/// Control flow has no factors, so each dimension stands for one here.
LogicalResult FunctionPartitioner::checkAttributes(Operation *op, Rule rule,
                                                   Operation *local) {
  SmallVector<int64_t> pieces;
  auto describe = [&](Value value) {
    if (!isRanked(value))
      return TensorRule();
    ArrayRef<Split> splits = placement.getSharding(value).dims;
    for (const Split &split : splits)
      pieces.push_back(getGroupSize(split.axes));
    return rule.addParallelFactors(std::ssize(splits));
  };
  rule.factors.clear();
  rule.operands = llvm::map_to_vector(op->getOperands(), describe);
  rule.results = llvm::map_to_vector(op->getResults(), describe);
  return reportStaleAttributes(
      op, rule, [&](unsigned factor) { return pieces[factor]; },
      {local->getIterator(), std::next(local->getIterator())});
}

} // namespace serrate
