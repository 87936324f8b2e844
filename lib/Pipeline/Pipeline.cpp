//===- Pipeline.cpp - Registration, and the stages in order ---------------===//

#include "Export/Expand.h"
#include "Pipeline/Options.h"
#include "Rules/Rules.h"
#include "serrate/IR/Ops.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Pass/PassRegistry.h"

#include <deque>

using namespace mlir;

namespace serrate {

void registerDialects(DialectRegistry &registry) {
  registry
      .insert<SerrateDialect, affine::AffineDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              math::MathDialect, scf::SCFDialect, tensor::TensorDialect>();
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  registerBufferization(registry);
  registerAttentionRules(registry);
  registerBagRules(registry);
  registerBasicRules(registry);
  registerCollectiveRules(registry);
  registerIndexingRules(registry);
  registerJaggedRules(registry);
  registerLinalgRules(registry);
  registerReshapeRules(registry);
  registerSliceRules(registry);
  registerSortRules(registry);
}

void buildSpmdPipeline(OpPassManager &manager,
                       const SpmdPipelineOptions &options) {
  // Tokens have dynamic sizes, and devices must share their counts.
  if (options.staticShapes || !options.collectives.empty())
    manager.addPass(createSetOptionsPass({{"keep-padding"}}));
  manager.addPass(createNormalizePass());
  manager.addPass(createInferShapesPass());
  manager.addPass(createPropagatePass(options));
  manager.addPass(createPartitionPass());
}

namespace {

#define GEN_PASS_REGISTRATION
#include "serrate/Passes.h.inc"

struct SpmdOptions : PassPipelineOptions<SpmdOptions> {
  SpmdOptions() {
    for (const SharedOption &each : sharedOptions)
      shared.emplace_back(*this, each.flag, llvm::cl::desc(each.help),
                          each.valueName.empty() ? llvm::cl::ValueOptional
                                                 : llvm::cl::ValueRequired);
  }

  std::deque<Option<std::string>> shared;
  Option<bool> explain{*this, "explain",
                       llvm::cl::desc("Emit a remark for each decision")};
  Option<std::string> notation{*this, "notation",
                               llvm::cl::desc("How remarks write shardings"),
                               llvm::cl::init("serrate")};
  ListOption<std::string> collectives{
      *this, "collectives",
      llvm::cl::desc("The only collectives to use, or none")};
  ListOption<std::string> axisCosts{
      *this, "axis-costs",
      llvm::cl::desc("The cost of a byte along mesh axes, as in data=4")};
  Option<bool> staticShapes{
      *this, "static-shapes",
      llvm::cl::desc("Give every local tensor a static shape")};
  Option<bool> strict{*this, "strict",
                      llvm::cl::desc("Make a missing rule an error")};
};

} // namespace

void registerPasses() {
  registerStagePasses();
  static PassPipelineRegistration<SpmdOptions> pipeline(
      "serrate-spmd", "Normalize, infer shapes, propagate and partition",
      [](OpPassManager &manager, const SpmdOptions &options) {
        if (auto given = listGivenOptions(options.shared); !given.empty())
          manager.addPass(createSetOptionsPass({llvm::to_vector(given)}));
        buildSpmdPipeline(manager, {options.explain, options.notation,
                                    llvm::to_vector(options.collectives),
                                    llvm::to_vector(options.axisCosts),
                                    options.staticShapes, options.strict});
      });
}

} // namespace serrate
