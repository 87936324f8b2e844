//===- PropagatePass.cpp - The sweeps, and then the search ----------------===//
//
// The pass lies here, above partitioning, since a search partitions what it has
// found to learn what that costs.
//
//===----------------------------------------------------------------------===//

#include "IR/ForeignAnnotations.h"
#include "IR/Stage.h"
#include "Pipeline/Trials.h"
#include "Propagation/Propagate.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_PROPAGATEPASS
#include "serrate/Passes.h.inc"

namespace {

struct PropagatePass : impl::PropagatePassBase<PropagatePass> {
  using PropagatePassBase::PropagatePassBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<Notation> style = symbolizeNotation(notation);
    if (!style) {
      emitError(module.getLoc())
          << "unknown notation '" << notation.getValue()
          << "'; expected serrate, dtensor, paddle or jax";
      return signalPassFailure();
    }
    if (failed(refusePartitioned(module)) ||
        failed(refuseForeignAnnotations(getAnalysis<OpList>())) ||
        failed(recordTarget(module)))
      return signalPassFailure();
    Trials trials;
    if (isSwitchedOn(module, "search"))
      trials.run(module);
    auto improve = [&](Solution &solution, SizeAnalysis &sizes) {
      trials.adoptWinner(solution, sizes);
    };
    if (failed(propagateModule(module, getAnalysisManager(),
                               {explain, *style, improve})))
      signalPassFailure();
  }

  /// Options replace the fields that the module has.
  LogicalResult recordTarget(ModuleOp module) {
    Builder builder(module);
    NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
    if (!collectives.empty()) {
      SmallVector<StringRef> names(collectives.begin(), collectives.end());
      llvm::erase(names, "none");
      fields.set("collectives", builder.getStrArrayAttr(names));
    }
    NamedAttrList costs;
    for (StringRef entry : axisCosts) {
      auto [axis, number] = entry.rsplit('=');
      double cost = 0;
      if (axis.empty() || number.getAsDouble(cost))
        return emitError(module.getLoc())
               << "expected a cost such as data=4, but got '" << entry << "'";
      costs.set(axis, builder.getF64FloatAttr(cost));
    }
    if (!costs.empty())
      fields.set("axis_costs", costs.getDictionary(&getContext()));
    if (staticShapes)
      fields.set("static_shapes", builder.getUnitAttr());
    if (strict)
      fields.set("strict", builder.getUnitAttr());
    if (fields.empty())
      return success();
    DictionaryAttr target = fields.getDictionary(&getContext());
    module->setAttr(targetAttrName, target);
    return verifyTarget(module, target, [&] {
      return emitError(module.getLoc()) << "in the target's options: ";
    });
  }
};

} // namespace
} // namespace serrate
