//===- NormalizePass.cpp - From what front ends emit to what rules read ---===//

#include "IR/ForeignAnnotations.h"
#include "IR/Stage.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_NORMALIZEPASS
#include "serrate/Passes.h.inc"

namespace {

struct NormalizePass : impl::NormalizePassBase<NormalizePass> {
  void runOnOperation() override {
    // Each step may make ops that only the steps after it rewrite.
    OpPassManager steps = RewritePass::buildSteps({
        createInlineCallsPass,
        createDropUnusedGlobalsPass,
        createConvertNotationsPass,
        createGeneralizePass,
        createRaiseGathersPass,
        createDetachInitsPass,
        createRaiseScansPass,
        createUnflattenPass, // It joins reshapes too.
        createRaiseScattersPass,
        createDecomposePass,
        createFusePaddingPass,
    });
    ModuleOp module = getOperation();
    if (failed(refusePartitioned(module)) ||
        failed(refuseForeignAnnotations(getAnalysis<OpList>())) ||
        failed(runPipeline(steps, module)))
      return signalPassFailure();
    setStage(module, "normalized");
    markAnalysesPreserved<OpList>();
  }
};

} // namespace
} // namespace serrate
