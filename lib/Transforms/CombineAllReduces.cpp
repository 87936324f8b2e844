//===- CombineAllReduces.cpp - Several small all-reduces as one -----------===//
//
// Each collective pays a latency, however little it sends. So in
//
//   %a = serrate.all_reduce sum %x ...
//   %b = math.exp %a
//   %c = serrate.all_reduce sum %y ...
//
// the first one waits for the second, and its user waits with it:
//
//   %a, %c = serrate.all_reduce sum %x, %y ...
//   %b = math.exp %a
//
//===----------------------------------------------------------------------===//

#include "Cost/CostModel.h"
#include "IR/ControlFlow.h"
#include "Transforms/Combined.h"
#include "Transforms/RewritePass.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_COMBINEALLREDUCESPASS
#include "serrate/Passes.h.inc"

namespace {

/// Holds all-reduces back, with the pure ops that use them, until something
/// that can't wait needs a result.
class AllReduceCombiner {
public:
  explicit AllReduceCombiner(SizeAnalysis &sizes) : sizes(sizes) {}

  /// Returns how many all-reduces there are fewer.
  size_t run(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (isControlFlow(&op))
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            saved += AllReduceCombiner(sizes).run(inner);
      bool isLast = !op.getNextNode();
      if (isLast || usesHeld(op)) {
        if (!isLast && isMemoryEffectFree(&op)) {
          users.push_back(&op);
          held.insert(&op);
          continue;
        }
        release(&op);
      }
      if (auto reduction = dyn_cast<AllReduceOp>(op);
          reduction && isSmall(reduction)) {
        batches[{reduction.getAxes(), reduction.getCombinerAttr(),
                 reduction.getMeshAttr(),
                 getElementTypeOrSelf(op.getResult(0))}]
            .push_back(reduction);
        held.insert(&op);
      }
    }
    return saved;
  }

private:
  /// Above this size, latency no longer matters but memory does.
  bool isSmall(AllReduceOp op) {
    constexpr double limit = 1 << 20;
    return op->getNumResults() == 1 &&
           getShardBytes(sizes.getSizedType(op.getResult(0))) <= limit;
  }

  bool usesHeld(Operation &op) {
    auto checkOperands = [&](Operation *user) {
      bool uses = llvm::any_of(user->getOperands(), [&](Value operand) {
        return held.contains(operand.getDefiningOp());
      });
      return uses ? WalkResult::interrupt() : WalkResult::advance();
    };
    return !held.empty() && op.walk(checkOperands).wasInterrupted();
  }

  void combine(ArrayRef<AllReduceOp> batch, Operation *before) {
    OpBuilder builder(before);
    AllReduceOp first = batch[0];
    if (batch.size() == 1)
      return first->moveBefore(before);
    saved += batch.size() - 1;
    SmallVector<Operation *> members(batch.begin(), batch.end());
    auto inputs = llvm::map_to_vector(
        members, [](Operation *op) { return op->getOperand(0); });
    std::string reason = describeCombined(members, "reductions");
    auto combined = AllReduceOp::create(
        builder, first.getLoc(), ValueRange(inputs).getTypes(), inputs,
        first.getMeshAttr(), first.getAxes(), first.getCombinerAttr(),
        builder.getStringAttr(reason));
    for (auto [op, result] : llvm::zip(batch, combined.getResults())) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  }

  void release(Operation *before) {
    if (llvm::any_of(batches,
                     [](auto &batch) { return batch.second.size() > 1; })) {
      for (auto &[key, batch] : batches)
        combine(batch, before);
      for (Operation *user : users)
        user->moveBefore(before);
    }
    batches.clear();
    users.clear();
    held.clear();
  }

  SizeAnalysis &sizes;
  llvm::MapVector<std::tuple<Attribute, Attribute, Attribute, Type>,
                  SmallVector<AllReduceOp>>
      batches;
  SmallVector<Operation *> users;
  DenseSet<Operation *> held;
  size_t saved = 0;
};

struct CombineAllReducesPass
    : impl::CombineAllReducesPassBase<CombineAllReducesPass> {
  LogicalResult rewrite() override {
    size_t combined = 0;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SizeAnalysis sizes(function);
      for (Block &block : function.getBody())
        combined += AllReduceCombiner(sizes).run(block);
    }
    noteChanges(combined);
    return success();
  }
};

} // namespace
} // namespace serrate
