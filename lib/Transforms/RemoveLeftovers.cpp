//===- RemoveLeftovers.cpp - What partitioning built in vain --------------===//

#include "IR/ControlFlow.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Transforms/FoldUtils.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_REMOVELEFTOVERSPASS
#include "serrate/Passes.h.inc"

/// Visits the ops of a function and its control flow, but of no other body.
static void walkControlFlow(Operation *root,
                            function_ref<void(Operation *)> visit) {
  for (Region &region : root->getRegions()) {
    for (Operation &op : region.getOps()) {
      visit(&op);
      if (isControlFlow(&op))
        walkControlFlow(&op, visit);
    }
  }
}

namespace {

struct RemoveLeftoversPass
    : impl::RemoveLeftoversPassBase<RemoveLeftoversPass> {
  LogicalResult rewrite() override {
    // Without a mesh, nothing was partitioned.
    if (getOperation().getOps<MeshOp>().empty())
      return success();
    // A collective has an effect, so only its canonicalizer may erase it.
    RewritePatternSet canonicalizers(&getContext());
    for (RegisteredOperationName name : getContext().getRegisteredOperations())
      if (name.hasInterface<CollectiveOpInterface>())
        name.getCanonicalizationPatterns(canonicalizers, &getContext());
    FrozenRewritePatternSet patterns(std::move(canonicalizers));

    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<Operation *> candidates;
      SmallVector<std::pair<arith::ConstantOp, Location>> constants;
      walkControlFlow(function, [&](Operation *op) {
        auto constant = dyn_cast<arith::ConstantOp>(op);
        if (constant && constant.getType().isIndex())
          constants.emplace_back(constant, op->getLoc());
        else if (op->use_empty() && !op->hasTrait<OpTrait::IsTerminator>())
          candidates.push_back(op);
      });
      OperationFolder folder(&getContext());
      llvm::erase_if(constants, [&](auto &entry) {
        return !folder.insertKnownConstant(entry.first);
      });
      for (auto [constant, location] : constants) {
        // The folder drops the location of what it moves.
        constant->setLoc(location);
        candidates.push_back(constant);
      }
      noteChanges(candidates.size());
      if (failed(eraseDeadOps(candidates, patterns)))
        return failure();
    }
    return success();
  }
};

} // namespace
} // namespace serrate
