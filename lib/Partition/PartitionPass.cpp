//===- PartitionPass.cpp - The program that every device runs -------------===//

#include "IR/DeclaredRule.h"
#include "IR/Stage.h"
#include "IR/Target.h"
#include "Partition/ManualRegion.h"
#include "Partition/RuledOp.h"
#include "Sharding/Halves.h"
#include "Sharding/TargetInfo.h"
#include "Transforms/RewritePass.h"

#include <deque>

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_PARTITIONPASS
#include "serrate/Passes.h.inc"

/// Ends the message of each error that a stale sharding can cause.
constexpr llvm::StringLiteral advice = "run --serrate-propagate on this module";

static bool isRanked(Value value) {
  return isa<RankedTensorType>(value.getType());
}

namespace {

/// Builds the local body beside the original, which rules go on reading.
class FunctionPartitioner {
public:
  FunctionPartitioner(func::FuncOp function, const Mesh &mesh, bool isCalled)
      : function(function), builder(function.getContext()),
        emit(builder, function.getLoc(), mesh), placement(emit, cuts),
        isCalled(isCalled),
        isPropagated(getStage(function->getParentOfType<ModuleOp>()) ==
                     "propagated") {}

  ~FunctionPartitioner() {
    if (built)
      built->erase();
  }

  /// Leaves the function as it is, until `commit`.
  LogicalResult run(const OpList &ops) {
    if (!function.getBody().hasOneBlock())
      return function.emitError()
             << "can't shard a function with several blocks";
    if (failed(cuts.read(function, ops)))
      return failure();
    Block *original = &function.front();
    built = builder.createBlock(&function.getBody(), function.end());
    return failure(failed(addArguments(*original, *built)) ||
                   failed(partitionBlock(*original)) ||
                   failed(checkResults(*original)));
  }

  void commit() {
    Block *local = std::exchange(built, nullptr);
    function.front().erase();
    function.setType(builder.getFunctionType(
        local->getArgumentTypes(), local->getTerminator()->getOperandTypes()));
    function.setAllArgAttrs(argumentAttrs);
    function.setAllResultAttrs(resultAttrs);
  }

private:
  /// Reads the annotation of an argument or result, and adds its global type.
  FailureOr<const Sharding *> readSignature(NamedAttrList &attrs, Value value,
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

  LogicalResult addArguments(Block &original, Block &local) {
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
  void addSizeArguments(BlockArgument argument, Block &local) {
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

  LogicalResult requireSharding(Operation *user, const Twine &what, Value value,
                                const Sharding &needed) {
    const Sharding &found = placement.getSharding(value);
    if (found == needed)
      return success();
    return reportMismatch(user, what, found, needed, emit.mesh);
  }

  LogicalResult checkResults(Block &original) {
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

  LogicalResult partitionBlock(Block &block) {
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

  LogicalResult readResults(Operation *op) {
    auto written = op->getAttrOfType<ArrayAttr>(shardingsAttrName);
    for (OpResult result : op->getResults()) {
      if (!isRanked(result))
        continue;
      if (written && written.size() != op->getNumResults())
        return op->emitOpError() << "has lost results; " << advice;
      Attribute attr = written ? written[result.getResultNumber()] : nullptr;
      if (!attr && isa<ReshardOp, ConstrainOp>(op))
        attr = op->getAttr("sharding");
      if (!attr && isPropagated &&
          llvm::any_of(op->getOperands(),
                       [&](Value value) { return placement.isSpread(value); }))
        return op->emitOpError() << "has lost its sharding; " << advice;
      FailureOr<const Sharding *> sharding = placement.read(attr, result, op);
      if (failed(sharding))
        return failure();
      placement.setSharding(result, *sharding);
    }
    return success();
  }

  LogicalResult requireWhole(Operation *op, Value value, const Twine &what) {
    if (!placement.isSpread(value))
      return success();
    return requireSharding(
        op, what, value,
        Sharding::replicated(placement.getSharding(value).dims.size()));
  }

  LogicalResult requireWholeCaptures(Operation *op) {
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
  StringAttr describeUnknownNeed(OperationName name) {
    StringAttr &reason = unknownNeeds[name];
    if (!reason)
      reason = builder.getStringAttr(name.getStringRef() +
                                     " needs sizes or entries of other shards");
    return reason;
  }

  LogicalResult partitionOp(Operation *op) {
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
    bool hasRule = (anySpread || op->getNumRegions() != 0) &&
                   succeeded(findRule(op, rule));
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

  void partitionAnnotation(Operation *op) {
    Value input = op->getOperand(0), result = op->getResult(0);
    if (auto reshard = dyn_cast<ReshardOp>(op); reshard && reshard.getReason())
      emit.reason = reshard.getReasonAttr();
    const Sharding &to = placement.getSharding(result);
    for (unsigned dim = 0; dim < to.dims.size(); ++dim)
      placement.setGlobalSize(result, dim, placement.getGlobalSize(input, dim));
    placement.setLocal(result, placement.reshard(input, to));
  }

  /// Control flow reads by itself the tensors that it does not pass on.
  LogicalResult requireWholeConditions(Operation *op, const Rule &rule) {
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
            failed(
                requireWhole(reader, operand.get(),
                             "operand " + Twine(operand.getOperandNumber()))))
          return failure();
    return success();
  }

  LogicalResult partitionControlFlow(Operation *op, const Rule &rule) {
    Operation *local = cloneLocally(op, placement, emit, false);
    DenseMap<Value, OpOperand *> firstSources;
    for (const Flow &flow : rule.flows)
      for (Value target : flow.targets)
        firstSources[target] = flow.sources[0];
    for (auto [region, localRegion] :
         llvm::zip_equal(op->getRegions(), local->getRegions())) {
      for (Block &block : region) {
        Block *localBlock =
            builder.createBlock(&localRegion, localRegion.end());
        for (BlockArgument argument : block.getArguments()) {
          if (isRanked(argument))
            placement.setSharding(
                argument,
                &placement.getSharding(firstSources.at(argument)->get()));
          placement.locals.map(argument, localBlock->addArgument(
                                             placement.getLocalType(argument),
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
        if (failed(
                requireSharding(source->getOwner(),
                                "operand " + Twine(source->getOperandNumber()),
                                source->get(), common)))
          return failure();
    }
    return success();
  }

  func::FuncOp function;
  Block *built = nullptr;
  OpBuilder builder;
  JaggedCuts cuts;
  DeviceBuilder emit;
  ShardMap placement;
  bool isCalled, isPropagated;
  DenseMap<OperationName, StringAttr> unknownNeeds;
  SmallVector<DictionaryAttr> argumentAttrs, resultAttrs;
};

/// Gives a declaration the types of the shards that it is called with.
void partitionDeclaration(func::FuncOp function) {
  auto localize = [&](Type type, NamedAttrList &attrs) -> Type {
    auto sharding = dyn_cast_or_null<ShardingAttr>(attrs.get(shardingAttrName));
    auto global = dyn_cast<RankedTensorType>(type);
    if (!sharding || !global)
      return type;
    attrs.set(globalTypeAttrName, TypeAttr::get(global));
    return Mesh::lookup(function, sharding.getMesh())
        .value_or(Mesh())
        .get(sharding, global.getRank())
        .getLocalType(global);
  };
  SmallVector<Type> arguments, results;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    NamedAttrList attrs(function.getArgAttrDict(index));
    arguments.push_back(localize(type, attrs));
    function.setArgAttrs(index, attrs.getAttrs());
  }
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    NamedAttrList attrs(function.getResultAttrDict(index));
    results.push_back(localize(type, attrs));
    function.setResultAttrs(index, attrs.getAttrs());
  }
  function.setType(
      FunctionType::get(function.getContext(), arguments, results));
}

/// A function's rule promises that each device can run it on its own shards.
LogicalResult requireRuleToHold(func::FuncOp function) {
  auto original = function->getAttrOfType<StringAttr>(localOfAttrName);
  if (!original)
    return success();
  auto report = [&](CollectiveOpInterface op) -> WalkResult {
    InFlightDiagnostic error = emitError(function.getLoc());
    error << "the body of @" << original.getValue()
          << " does not follow its serrate.rule: on the shards that the "
             "rule gives it, it needs an "
          << (isa<PermuteOp, ReduceScatterOp>(op)
                  ? "exchange of data"
                  : op->getName().stripDialect());
    if (StringAttr reason = op.getReasonAttr())
      error.attachNote(op.getLoc()) << reason.getValue();
    return error;
  };
  return failure(function.walk(report).wasInterrupted());
}

/// If the target asks for static shapes, reports the first dynamic one.
LogicalResult requireStaticShapes(func::FuncOp function, const Mesh &mesh) {
  if (!TargetInfo::of(function, mesh).staticShapes)
    return success();
  Block &entry = function.front();
  auto check = [](ValueRange values) -> WalkResult {
    for (Value value : values)
      if (auto type = dyn_cast<TensorType>(value.getType());
          type && !type.hasStaticShape())
        return emitError(value.getLoc())
               << "the target takes only static shapes, but a device would "
                  "hold "
               << type
               << " here; its sizes must be static, and each split of it even "
                  "and not by jagged rows";
    return success();
  };
  return failure(
      check(entry.getArguments()).wasInterrupted() ||
      entry.walk([&](Operation *op) { return check(op->getResults()); })
          .wasInterrupted());
}

struct PartitionPass : impl::PartitionPassBase<PartitionPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(refusePartitioned(module)) || failed(partition(module)))
      return signalPassFailure();
    setStage(module, "partitioned");
  }

  using Partitioned = SmallVector<std::pair<func::FuncOp, Mesh>>;

  /// Changes all functions, or none.
  FailureOr<Partitioned> partitionFunctions(ModuleOp module) {
    auto &ops = getAnalysis<OpList>();
    DenseSet<StringAttr> called = ops.findCalledFunctions(module);
    Partitioned partitioned;
    std::deque<Mesh> meshes;
    std::deque<FunctionPartitioner> partitioners;
    for (auto function : module.getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      FailureOr<Mesh> mesh = Mesh::of(function);
      if (failed(mesh))
        return failure();
      if (!mesh->getName())
        continue;
      bool isCalled = !function->hasAttr(localOfAttrName) &&
                      called.contains(function.getNameAttr());
      partitioners.emplace_back(function, meshes.emplace_back(*mesh), isCalled);
      if (failed(partitioners.back().run(ops)))
        return failure();
      partitioned.emplace_back(function, *mesh);
    }
    for (FunctionPartitioner &partitioner : partitioners)
      partitioner.commit();
    for (auto function : module.getOps<func::FuncOp>()) {
      function->removeDiscardableAttr(ruleAttrName);
      if (function.isExternal() && function->hasAttr(localOfAttrName))
        partitionDeclaration(function);
    }
    return partitioned;
  }

  /// The signatures and the reshards have survived whatever passes ran. With
  /// each reshard's operand held to its sharding too, what is decided anew lies
  /// between fixed ends, and sends what it did.
  LogicalResult propagateAgain(ModuleOp module) {
    module.walk([&](ReshardOp reshard) {
      Operation *source = reshard.getInput().getDefiningOp();
      ShardingAttr sharding = getSharding(reshard.getInput());
      if (!source || !sharding || source->getNumOperands() == 0)
        return;
      OpBuilder builder(reshard);
      reshard.getInputMutable().assign(ConstrainOp::create(
          builder, reshard.getLoc(), reshard.getInput(), sharding));
    });
    getAnalysisManager().invalidate({});
    OpPassManager steps(ModuleOp::getOperationName());
    steps.addPass(createPropagatePass());
    return runPipeline(steps, module);
  }

  FailureOr<Partitioned> partitionOrRepair(ModuleOp module) {
    if (getStage(module) != "propagated")
      return partitionFunctions(module);
    {
      bool isStale = false;
      ScopedDiagnosticHandler handler(&getContext(), [&](Diagnostic &error) {
        isStale |= StringRef(error.str()).ends_with(advice);
        return success(isStale);
      });
      FailureOr<Partitioned> partitioned = partitionFunctions(module);
      if (!isStale)
        return partitioned;
    }
    if (failed(propagateAgain(module)))
      return failure();
    return partitionFunctions(module);
  }

  LogicalResult partition(ModuleOp module) {
    if (getOption<StringAttr>(module, "lift_constants") &&
        failed(runSteps({createLiftConstantsPass})))
      return failure();
    FailureOr<Partitioned> all = partitionOrRepair(module);
    if (failed(all))
      return failure();
    const Partitioned &partitioned = *all;
    getAnalysisManager().invalidate({});
    if (failed(runSteps({createRemoveLeftoversPass})))
      return failure();
    for (const auto &[function, mesh] : partitioned)
      if (failed(requireRuleToHold(function)))
        return failure();
    if (module->hasAttr(targetAttrName) &&
        failed(runSteps(
            {createLegalizeCollectivesPass, createRemoveLeftoversPass})))
      return failure();
    for (const auto &[function, mesh] : partitioned)
      if (failed(requireStaticShapes(function, mesh)))
        return failure();
    return runSteps({createCombineAllReducesPass});
  }

  LogicalResult runSteps(ArrayRef<std::unique_ptr<Pass> (*)()> passes) {
    OpPassManager steps = RewritePass::buildSteps(passes);
    return runPipeline(steps, getOperation());
  }
};

} // namespace
} // namespace serrate
