//===- ExpandLookups.cpp - Lookups for a target that lacks them -----------===//

#include "IR/LookupExpansion.h"
#include "IR/Target.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_EXPANDLOOKUPSPASS
#include "serrate/Passes.h.inc"

namespace {

struct ExpandLookupsPass : impl::ExpandLookupsPassBase<ExpandLookupsPass> {
  LogicalResult rewrite() override {
    SmallVector<Operation *> ops =
        findAll(isNameOf<SortOp, SearchOp, RepeatRowsOp, PoolOp, UnpoolOp>);
    if (targetHasOp(getOperation(), "sort"))
      llvm::erase_if(ops, isSortOrSearch);
    IRRewriter rewriter(&getContext());
    for (Operation *op : ops)
      expandLookup(rewriter, op);
    noteChanges(ops.size());
    return success();
  }
};

} // namespace
} // namespace serrate
