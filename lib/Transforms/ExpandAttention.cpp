//===- ExpandAttention.cpp - Attention for a target that lacks it ---------===//

#include "IR/Attention.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_EXPANDATTENTIONPASS
#include "serrate/Passes.h.inc"

namespace {

struct ExpandAttentionPass
    : impl::ExpandAttentionPassBase<ExpandAttentionPass> {
  using Base::Base;

  LogicalResult rewrite() override {
    SmallVector<Operation *> ops = findAll(isNameOf<AttentionOp>);
    IRRewriter rewriter(&getContext());
    for (Operation *op : ops)
      expandAttention(rewriter, cast<AttentionOp>(op), maxScores);
    noteChanges(ops.size());
    return success();
  }
};

} // namespace
} // namespace serrate
