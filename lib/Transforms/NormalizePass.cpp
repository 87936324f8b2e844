//===- NormalizePass.cpp - From what front ends emit to what rules read ---===//

#include "IR/Stage.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_NORMALIZEPASS
#include "serrate/Passes.h.inc"

namespace {

struct NormalizePass : impl::NormalizePassBase<NormalizePass> {
  static OpPassManager buildSteps() {
    // Each step may make ops that only the steps after it rewrite.
    return RewritePass::buildSteps({
        createImportAnnotationsPass,
        createConvertTosaPass,
        createInlineCallsPass,
        createDropUnusedGlobalsPass,
        createConvertNotationsPass,
        createGeneralizePass,
        createRaiseGathersPass,
        createDetachInitsPass,
        createRaiseScansPass,
        createUnflattenPass, // It joins reshapes too.
        createRaiseScattersPass,
        createResolveIndicesPass,
        createDecomposePass,
        createRemovePaddingPass,
        createFusePaddingPass,
        createRaiseBagsPass,
        createBalanceRowsPass,
    });
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    buildSteps().getDependentDialects(registry);
  }

  void runOnOperation() override {
    OpPassManager steps = buildSteps();
    ModuleOp module = getOperation();
    if (failed(refusePartitioned(module)) || failed(runPipeline(steps, module)))
      return signalPassFailure();
    setStage(module, "normalized");
    markAnalysesPreserved<OpList>();
  }
};

} // namespace
} // namespace serrate
