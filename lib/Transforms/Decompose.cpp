//===- Decompose.cpp - Aggregates as their parts --------------------------===//

#include "Sharding/Halves.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "serrate/Passes.h.inc"

static Value decompose(linalg::AggregatedOpInterface op) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(*op))
    return decomposeSoftmax(softmax);
  if (op->getNumResults() != 1)
    return {};
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  FailureOr<SmallVector<Value>> parts = op.decomposeOperation(builder);
  return failed(parts) ? Value()
                       : emit.cast(parts->front(), op->getResult(0).getType());
}

namespace {

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  LogicalResult rewrite() override {
    forEach<linalg::AggregatedOpInterface>(
        [&](linalg::AggregatedOpInterface op) {
          if (!isa<linalg::LinalgOp>(*op))
            replace(op, decompose(op));
        });
    return success();
  }
};

} // namespace
} // namespace serrate
