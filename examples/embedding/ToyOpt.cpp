//===- ToyOpt.cpp - Shards with Serrate, then lowers the collectives ------===//

#include "Toy.h"

#include "serrate/IR/Ops.h"
#include "serrate/Passes.h"

#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

/// A row of device numbers for each group.
static DenseIntElementsAttr
getReplicaGroups(serrate::CollectiveOpInterface op) {
  serrate::Mesh mesh = serrate::Mesh::lookup(op, op.getMeshAttr()).value();
  auto groups = mesh.getReplicaGroups(op.getGroup());
  SmallVector<int64_t> devices;
  for (const std::vector<int64_t> &group : groups)
    llvm::append_range(devices, group);
  auto type = RankedTensorType::get({std::ssize(groups), std::ssize(groups[0])},
                                    IntegerType::get(op.getContext(), 64));
  return DenseIntElementsAttr::get(type, devices);
}

namespace {

struct LowerCollectives
    : PassWrapper<LowerCollectives, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerCollectives)

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<toy::ToyDialect>();
  }

  void runOnOperation() override {
    getOperation().walk([](serrate::AllReduceOp op) {
      OpBuilder builder(op);
      for (auto [input, output] : llvm::zip(op.getInputs(), op.getOutputs()))
        output.replaceAllUsesWith(toy::AllReduceOp::create(
            builder, op.getLoc(), output.getType(), input,
            stringifyCombiner(op.getCombiner()), getReplicaGroups(op)));
      op.erase();
    });
    getOperation().walk([](serrate::AllGatherOp op) {
      OpBuilder builder(op);
      op.getResult().replaceAllUsesWith(toy::AllGatherOp::create(
          builder, op.getLoc(), op.getType(), op.getInput(), op.getDim(),
          getReplicaGroups(op)));
      op.erase();
    });
  }
};

} // namespace

static void buildToyPipeline(OpPassManager &manager) {
  serrate::SpmdPipelineOptions options;
  options.collectives = {"all_reduce", "all_gather"};
  options.staticShapes = true;
  options.strict = true;
  serrate::buildSpmdPipeline(manager, options);
  manager.addPass(std::make_unique<LowerCollectives>());
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  serrate::registerDialects(registry);
  serrate::registerPasses();
  PassPipelineRegistration<>("toy-compile", "Shard, and lower the collectives",
                             buildToyPipeline);
  return asMainReturnCode(MlirOptMain(argc, argv, "toy-opt\n", registry));
}
