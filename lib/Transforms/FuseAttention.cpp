//===- FuseAttention.cpp - Attention that stores no scores ----------------===//
//
// This runs on the program of one device. Where the keys or the depth are
// split, a collective lies between the ops, and they stay as they are.
//
//===----------------------------------------------------------------------===//

#include "IR/Stage.h"
#include "IR/Target.h"
#include "Transforms/RewritePass.h"
#include "Transforms/WrittenAttention.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_FUSEATTENTIONPASS
#include "serrate/Passes.h.inc"

FailureOr<size_t> fuseAttention(Operation *module,
                                ArrayRef<Operation *> seeds) {
  bool skips = !isSwitchedOn(module, "keep_padding");
  // The old ops are erased at the end, so that the list of them stays valid.
  DenseSet<Operation *> taken;
  llvm::MapVector<Operation *, SetVector<Operation *>> unused;
  for (Operation *seed : seeds) {
    auto written =
        taken.contains(seed) ? nullptr : WrittenAttention::find(seed);
    auto function = seed->getParentOfType<func::FuncOp>();
    if (!written || !function || !written->isWorthFusing())
      continue;
    auto raised = written->raise(skips);
    if (raised.empty())
      continue;
    for (auto &[op, replaced] : raised) {
      inheritAttributes(replaced[0].getDefiningOp(), op.getResult(0));
      for (auto [old, result] : llvm::zip_equal(replaced, op.getResults())) {
        old.replaceAllUsesWith(result);
        taken.insert(old.getDefiningOp());
        unused[function].insert(old.getDefiningOp());
      }
    }
    for (const auto &term : written->getTerms()) {
      if (!term->needsScores)
        continue;
      taken.insert(term->of.tensor.getDefiningOp());
      for (Operation *user : term->of.tensor.getUsers())
        if (user->use_empty())
          unused[function].insert(user);
    }
  }
  size_t changes = 0;
  for (const SetVector<Operation *> &ops : llvm::make_second_range(unused)) {
    changes += ops.size();
    if (failed(eraseDeadOps(ops.getArrayRef())))
      return failure();
  }
  return changes;
}

namespace {

struct FuseAttentionPass : impl::FuseAttentionPassBase<FuseAttentionPass> {
  LogicalResult rewrite() override {
    FailureOr<size_t> changes =
        fuseAttention(getOperation(), findAll(isNameOf<linalg::LinalgOp>));
    noteChanges(changes.value_or(0));
    return changes;
  }
};

} // namespace
} // namespace serrate
