//===- PartitionPass.cpp - The program that every device runs -------------===//

#include "IR/DeclaredRule.h"
#include "IR/Stage.h"
#include "IR/Target.h"
#include "Partition/FunctionPartitioner.h"
#include "Propagation/Propagate.h"
#include "Sharding/TargetInfo.h"
#include "Transforms/RewritePass.h"

#include <deque>

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_PARTITIONPASS
#include "serrate/Passes.h.inc"

namespace {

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
  FailureOr<Partitioned> partitionFunctions(ModuleOp module,
                                            StaleShardings &stale) {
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
      partitioners.emplace_back(function, meshes.emplace_back(*mesh), isCalled,
                                stale);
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
    LogicalResult outcome = propagateModule(module, getAnalysisManager());
    getAnalysisManager().invalidate({});
    return outcome;
  }

  FailureOr<Partitioned> partitionOrRepair(ModuleOp module) {
    StaleShardings stale{.willBeRepaired = getStage(module) == "propagated"};
    FailureOr<Partitioned> partitioned = partitionFunctions(module, stale);
    if (!stale.found || !stale.willBeRepaired)
      return partitioned;
    if (failed(propagateAgain(module)))
      return failure();
    stale = {};
    return partitionFunctions(module, stale);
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
    if ((getOption<Attribute>(module, "collectives") ||
         getOption<Attribute>(module, "axis_costs")) &&
        failed(runSteps(
            {createLegalizeCollectivesPass, createRemoveLeftoversPass})))
      return failure();
    for (const auto &[function, mesh] : partitioned)
      if (failed(requireStaticShapes(function, mesh)))
        return failure();
    auto expandAttention = +[] { return createExpandAttentionPass(); };
    return runSteps({createUpdateRowsPass, createCombineRoutesPass,
                     createJoinScattersPass, createResolveEarlyPass,
                     createCombineAllReducesPass, createLookUpTokensPass,
                     createExpandLookupsPass,
                     targetHasOp(module, "attention") ? createFuseAttentionPass
                                                      : expandAttention,
                     createFitMemoryPass, createSchedulePass});
  }

  LogicalResult runSteps(ArrayRef<std::unique_ptr<Pass> (*)()> passes) {
    OpPassManager steps = RewritePass::buildSteps(passes);
    return runPipeline(steps, getOperation());
  }
};

} // namespace
} // namespace serrate
