//===- DetachInits.cpp - Outputs that are only overwritten ----------------===//

#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_DETACHINITSPASS
#include "serrate/Passes.h.inc"

namespace {

struct DetachInitsPass : impl::DetachInitsPassBase<DetachInitsPass> {
  LogicalResult rewrite() override {
    forEach(isNameOf<linalg::LinalgOp>, [&](Operation *candidate) {
      // Most ops have one output, which is already empty.
      if (candidate->getNumResults() == 1 &&
          candidate->getOpOperands()
              .back()
              .get()
              .getDefiningOp<tensor::EmptyOp>())
        return;
      linalg::LinalgOp op(candidate);
      for (OpOperand &init : op.getDpsInitsMutable()) {
        auto type = dyn_cast<RankedTensorType>(init.get().getType());
        if (!type || init.get().getDefiningOp<tensor::EmptyOp>() ||
            op.payloadUsesValueFromOperand(&init) ||
            !op.getMatchingIndexingMap(&init).isPermutation())
          continue;
        OpBuilder builder(op);
        init.set(tensor::EmptyOp::create(
            builder, op.getLoc(),
            tensor::getMixedSizes(builder, op.getLoc(), init.get()),
            type.getElementType(), type.getEncoding()));
        noteChange(op);
      }
    });
    return success();
  }
};

} // namespace
} // namespace serrate
